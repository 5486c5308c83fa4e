package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

const (
	logColumns = `logs (host TEXT, line BIGINT, at TIMESTAMPTZ, level TEXT, service TEXT, millis BIGINT, message TEXT, PRIMARY KEY (host, line))`
	logCheck   = `SELECT count(*), sum(millis)::BIGINT, sum(length(message))::BIGINT FROM logs WHERE level <> 'debug'`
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
		message := fmt.Sprintf("GET /api/v1/items/%d finished with status %d for user %06x", random.IntN(100_000), 200+100*random.IntN(4), random.IntN(1<<24))
		fields := []any{host, lines[host], at.Format(time.RFC3339Nano), level, random.IntN(40), millis, message}
		d.csv = fmt.Appendf(d.csv, "node-%04d,%d,%s,%s,svc-%d,%d,%s\n", fields...)
		d.ndjson = fmt.Appendf(d.ndjson, `{"host":"node-%04d","line":%d,"at":"%s","level":"%s","service":"svc-%d","millis":%d,"message":"%s"}`+"\n", fields...)
		if level != "debug" {
			d.answer = [3]int64{d.answer[0] + 1, d.answer[1] + millis, d.answer[2] + int64(len(message))}
		}
	}
	return d
}

// benchLoad times one atomic, durable load into an empty keyed table, until it is acknowledged.
func benchLoad(ctx context.Context, s setup) (err error) {
	data := makeLogs(s)
	h, err := startServer(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	var contenders []*contender
	if s.peers {
		p, startErr := startPostgres(ctx)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, p.stop()) }()
		contenders = append(contenders, &contender{
			name: "PostgreSQL " + p.PgConn().ParameterStatus("server_version")[:2] + ", COPY of CSV",
			run:  func() (time.Duration, error) { return copyLogs(ctx, p, data) },
		})
	}
	acknowledged := func(f client.Format, body []byte) func() (time.Duration, error) {
		return func() (time.Duration, error) { return uploadLogs(ctx, h, f, body, data.answer) }
	}
	contenders = append(contenders,
		&contender{name: "Hitherto, CSV", run: acknowledged(client.CSV, data.csv)},
		&contender{name: "Hitherto, NDJSON", run: acknowledged(client.NDJSON, data.ndjson)})
	if err := race(s.runs, contenders...); err != nil {
		return err
	}
	return printTable(fmt.Sprintf("%d keyed log rows (%d MB of CSV), until acknowledged", data.rows, len(data.csv)/1e6), contenders...)
}

func uploadLogs(ctx context.Context, h *server, f client.Format, body []byte, want [3]int64) (time.Duration, error) {
	if err := h.execAll(ctx, "DROP TABLE IF EXISTS logs", "CREATE TABLE "+logColumns+" WITH (source = 'host', time = 'at')"); err != nil {
		return 0, err
	}
	took, err := timed(func() error {
		_, err := h.Upload(ctx, client.Upload{Parts: []client.Part{{Table: "logs", Format: f, Body: bytes.NewReader(body)}}})
		return err
	})
	var got [3]int64
	if err == nil {
		_, err = h.queryRow(ctx, client.Query{SQL: logCheck}, &got[0], &got[1], &got[2])
	}
	if err != nil {
		return 0, err
	}
	// The work that was put off must not slow whoever runs next.
	return took, errors.Join(expect(got, want), h.Flush(ctx, client.Authority))
}

func copyLogs(ctx context.Context, p *postgres, data logData) (time.Duration, error) {
	if _, err := p.Exec(ctx, "CREATE TABLE "+logColumns); err != nil {
		return 0, err
	}
	took, err := timed(func() error {
		_, err := p.PgConn().CopyFrom(ctx, bytes.NewReader(data.csv), "COPY logs FROM STDIN (FORMAT csv, HEADER)")
		return err
	})
	var got [3]int64
	if err == nil {
		err = p.QueryRow(ctx, logCheck).Scan(&got[0], &got[1], &got[2])
	}
	for _, sql := range []string{"DROP TABLE logs", "CHECKPOINT"} {
		if err == nil {
			_, err = p.Exec(ctx, sql)
		}
	}
	if err != nil {
		return 0, err
	}
	return took, expect(got, data.answer)
}
