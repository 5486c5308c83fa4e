package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

const (
	logColumns = `logs (host TEXT, line BIGINT, at TIMESTAMPTZ, level TEXT, service TEXT, millis BIGINT, ` +
		`message TEXT, PRIMARY KEY (host, line))`
	logCheck = `SELECT count(*), sum(millis)::BIGINT, sum(length(message))::BIGINT FROM logs WHERE level <> 'debug'`

	clickHouseLogs = `logs (host LowCardinality(String), line Int64, at DateTime64(6, 'UTC'), ` +
		`level LowCardinality(String), service LowCardinality(String), millis Int64, message String) ` +
		`ENGINE = ReplacingMergeTree ORDER BY (host, line)`
)

// logData is the same rows in two formats, and their answer to logCheck.
type logData struct {
	rows        int
	csv, ndjson []byte
	answer      [3]int64
}

// makeLogs interleaves the lines of a thousand hosts in time order, as a collector would see them.
func makeLogs(s setup) logData {
	random := rand.New(rand.NewPCG(s.seed, 0))
	levels := []string{"info", "info", "info", "debug", "warn", "error"}
	d := logData{rows: s.scaled(2_000_000), csv: []byte("host,line,at,level,service,millis,message\n")}
	var lines [1000]int
	at := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	for range d.rows {
		host := random.IntN(len(lines))
		lines[host]++
		at = at.Add(time.Duration(random.IntN(2000)) * time.Microsecond)
		level, millis := levels[random.IntN(len(levels))], random.Int64N(5000)
		message := fmt.Sprintf("GET /api/v1/items/%d finished with status %d for user %06x",
			random.IntN(100_000), 200+100*random.IntN(4), random.IntN(1<<24))
		fields := []any{host, lines[host], at.Format(time.RFC3339Nano), level, random.IntN(40), millis, message}
		d.csv = fmt.Appendf(d.csv, "node-%04d,%d,%s,%s,svc-%d,%d,%s\n", fields...)
		d.ndjson = fmt.Appendf(d.ndjson,
			`{"host":"node-%04d","line":%d,"at":"%s","level":"%s","service":"svc-%d","millis":%d,"message":"%s"}`+
				"\n", fields...)
		if level != "debug" {
			d.answer = [3]int64{d.answer[0] + 1, d.answer[1] + millis, d.answer[2] + int64(len(message))}
		}
	}
	return d
}

// logLoader is one way to load the rows, atomically and durably, into an empty keyed table.
type logLoader struct {
	name         string
	create, load func() error
	ask          func(got *[3]int64) error
	// tidy does the work that was put off, which must not slow whoever runs next,
	// and returns the table's size on disk.
	tidy func() (bytes int64, err error)

	acknowledged contender
	bytes        int64
}

// run returns the time until the first answer.
func (l *logLoader) run(want [3]int64) (time.Duration, error) {
	if err := l.create(); err != nil {
		return 0, err
	}
	loading, err := timed(l.load)
	if err != nil {
		return 0, err
	}
	var got [3]int64
	asking, err := timed(func() error { return l.ask(&got) })
	if err == nil {
		l.bytes, err = l.tidy()
	}
	l.acknowledged.name, l.acknowledged.times = l.name, append(l.acknowledged.times, loading)
	return loading + asking, errors.Join(err, expect(got, want))
}

func startLoadPeers(ctx context.Context, s setup) (*postgres, *embedded, error) {
	p, err := startPostgres(ctx)
	if err != nil {
		return nil, nil, err
	}
	c, err := startClickHouse(ctx, s)
	if err != nil {
		return nil, nil, errors.Join(err, p.stop())
	}
	return p, c, nil
}

func benchLoad(ctx context.Context, s setup, h *server) (err error) {
	data := makeLogs(s)
	var loaders []*logLoader
	if s.peers {
		p, c, startErr := startLoadPeers(ctx, s)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, c.stop(), p.stop()) }()
		loaders = append(loaders, copyLogs(ctx, p, data.csv), insertLogs(s, c, "CSVWithNames", data.csv),
			insertLogs(s, c, "JSONEachRow", data.ndjson))
	}
	loaders = append(loaders, uploadLogs(ctx, h, "CSV", client.CSV, data.csv),
		uploadLogs(ctx, h, "NDJSON", client.NDJSON, data.ndjson))
	var acknowledged, answered []*contender
	for _, l := range loaders {
		acknowledged = append(acknowledged, &l.acknowledged)
		answered = append(answered, &contender{
			name: l.name, run: func() (time.Duration, error) { return l.run(data.answer) },
		})
	}
	if err := race(s.runs, answered...); err != nil {
		return err
	}
	sizes := "\tMB\tratio\t\n"
	for _, l := range loaders {
		sizes += fmt.Sprintf("%s\t%.1f\t%.3f\t\n",
			l.name, float64(l.bytes)/1e6, float64(l.bytes)/float64(loaders[0].bytes))
	}
	return errors.Join(
		printTable(fmt.Sprintf("%d keyed log rows (%d MB of CSV), until acknowledged", data.rows, len(data.csv)/1e6),
			acknowledged...),
		printTable("Until the first fresh aggregate returns", answered...), printCells("On disk", sizes))
}

func uploadLogs(ctx context.Context, h *server, name string, f client.Format, body []byte) *logLoader {
	return &logLoader{
		name: "Hitherto, " + name,
		create: func() error {
			return h.execAll(ctx, "DROP TABLE IF EXISTS logs",
				"CREATE TABLE "+logColumns+" WITH (source = 'host', time = 'at')")
		},
		load: func() error {
			_, err := h.Upload(ctx, client.Upload{
				Parts: []client.Part{{Table: "logs", Format: f, Body: bytes.NewReader(body)}},
			})
			return err
		},
		ask: func(got *[3]int64) error { return h.scan(ctx, logCheck, &got[0], &got[1], &got[2]) },
		tidy: func() (bytes int64, err error) {
			if err = h.Flush(ctx, client.Authority); err == nil {
				err = h.scan(ctx, "SELECT sum(bytes)::BIGINT FROM hitherto.storage", &bytes)
			}
			return bytes, err
		},
	}
}

func copyLogs(ctx context.Context, p *postgres, csv []byte) *logLoader {
	_, rows, _ := bytes.Cut(csv, []byte("\n"))
	return &logLoader{
		name:   "PostgreSQL " + p.PgConn().ParameterStatus("server_version")[:2] + ", COPY of CSV",
		create: func() error { return p.tidy(ctx, "CREATE TABLE "+logColumns) },
		load:   func() error { return p.copyCSV(ctx, "logs", bytes.NewReader(rows)) },
		ask:    func(got *[3]int64) error { return p.QueryRow(ctx, logCheck).Scan(&got[0], &got[1], &got[2]) },
		tidy: func() (bytes int64, err error) {
			err = p.QueryRow(ctx, "SELECT pg_total_relation_size('logs')").Scan(&bytes)
			return bytes, errors.Join(err, p.tidy(ctx, "DROP TABLE logs"))
		},
	}
}

// insertLogs has ClickHouse read a file that is in the kernel's cache.
func insertLogs(s setup, c *embedded, format string, body []byte) *logLoader {
	path := filepath.Join(s.dir, "logs."+format)
	write := sync.OnceValue(func() error { return writeSynced(path, bytes.NewReader(body)) })
	return &logLoader{
		name: "ClickHouse, " + format,
		create: func() error {
			_, err := c.ask("CREATE TABLE " + clickHouseLogs + clickHouseDurable)
			return errors.Join(err, write())
		},
		load: func() error {
			_, err := c.ask(insertFile("logs", path, format))
			return err
		},
		ask: func(got *[3]int64) error { return c.askFinal(logCheck, "logs", got) },
		tidy: func() (bytes int64, err error) {
			answer, err := c.ask("OPTIMIZE TABLE logs FINAL",
				"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'logs'")
			if err == nil {
				_, err = c.ask("DROP TABLE logs SYNC")
			}
			if err != nil {
				return 0, err
			}
			return strconv.ParseInt(answer, 10, 64)
		},
	}
}

func insertFile(table, path, format string) string {
	const settings = "SETTINGS date_time_input_format = 'best_effort'"
	return fmt.Sprintf("INSERT INTO %s SELECT * FROM file('%s', %s) %s", table, path, format, settings)
}

// askFinal puts a query to ClickHouse. Only FINAL gives a keyed table's answer.
func (e *embedded) askFinal(sql, table string, got *[3]int64) error {
	answer, err := e.ask(
		strings.NewReplacer("FROM "+table, "FROM "+table+" FINAL", "bit_xor", "groupBitXor").Replace(sql))
	if err == nil {
		_, err = fmt.Sscanf(answer, "%d,%d,%d", &got[0], &got[1], &got[2])
	}
	return err
}
