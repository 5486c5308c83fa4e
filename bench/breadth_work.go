package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
)

const (
	breadthSources = 5
	storedTables   = "SELECT table_name, sum(bytes) FROM hitherto.storage WHERE table_name LIKE 't%' GROUP BY 1"
)

func (h *shaped) create(ctx context.Context, table string) error {
	sql := "CREATE TABLE " + table + " (host TEXT, time TIMESTAMPTZ"
	for i := 2; i < h.columns; i++ {
		sql += fmt.Sprintf(", c%d %s", i, []string{"BIGINT", "DOUBLE", "TEXT"}[i%3])
	}
	return h.execAll(ctx, sql+") WITH (source = 'host', time = 'time', retain = '1d')")
}

// body returns rows from a time on.
func (h *shaped) body(seed uint64, rows int, from time.Time) []byte {
	random, body := rand.New(rand.NewPCG(seed, uint64(rows))), []byte("time")
	for i := 2; i < h.columns; i++ {
		body = fmt.Appendf(body, ",c%d", i)
	}
	for row := range rows {
		body = from.Add(time.Duration(row)*time.Microsecond).AppendFormat(append(body, '\n'), time.RFC3339Nano)
		for i := 2; i < h.columns; i++ {
			body = strconv.AppendInt(append(body, ','), random.Int64N(100_000), 10)
		}
	}
	return append(body, '\n')
}

// sendToEach has a source make an upload for each table.
func (h *shaped) sendToEach(ctx context.Context, source int, body []byte) (err error) {
	for i := 0; i < h.tables && err == nil; i++ {
		err = h.upload(ctx, client.Upload{Source: fmt.Sprint("m", source)}, fmt.Sprint("t", i), body)
	}
	return err
}

// sendToAll makes one upload with a row for each.
func (h *shaped) sendToAll(ctx context.Context, at time.Time) error {
	u, row := client.Upload{Source: "m0"}, h.body(0, 1, at)
	for i := range h.tables {
		u.Parts = append(u.Parts, client.Part{Table: fmt.Sprint("t", i), Body: bytes.NewReader(row)})
	}
	_, err := h.Upload(ctx, u)
	return err
}

func flushing(ctx context.Context, to client.Stage) work {
	return func(h *shaped) error { return h.Flush(ctx, to) }
}

func getting(ctx context.Context, path string) work {
	return func(h *shaped) error {
		body, err := h.request(ctx, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, body)
		return errors.Join(err, body.Close())
	}
}

// counting checks how many rows an answer has.
func counting(ctx context.Context, sql string, want func(*shaped) int) work {
	return func(h *shaped) error {
		rows, err := h.Query(ctx, client.Query{SQL: sql})
		if err != nil {
			return err
		}
		defer rows.Close()
		got := 0
		for rows.Next() {
			got++
		}
		_, err = rows.Summary()
		return errors.Join(err, expect(got, want(h)))
	}
}

func tablesOf(h *shaped) int { return h.tables }

func sourcesOf(*shaped) int { return breadthSources }

// fill pauses the pipeline, so that a request is not charged for a step.
// Each source's rows are sorted and folded by themselves, so that both servers take the same steps.
func (b *breadth) fill(ctx context.Context) {
	b.do(func(h *shaped) error { return h.Pause(ctx) })
	b.once("CREATE TABLE", tablesOf, func(h *shaped) (err error) {
		for i := 0; i < h.tables && err == nil; i++ {
			err = h.create(ctx, fmt.Sprint("t", i))
		}
		return err
	})
	from := time.Now().Add(-time.Minute)
	for source := range breadthSources {
		b.once("an upload", tablesOf, func(h *shaped) error {
			return h.sendToEach(ctx, source, h.body(b.seed+uint64(source), h.rows, from))
		})
		b.once("/v1/status, with unsorted rows", nil, getting(ctx, "/v1/status"))
		b.once("sorting all", nil, flushing(ctx, client.Sorted))
		b.once("folding all", nil, flushing(ctx, client.Authority))
	}
}

func (b *breadth) ask(ctx context.Context) {
	for _, path := range []string{"/v1/status", "/metrics", "/v1/sources", "/v1/tables/t0", "/v1/backup"} {
		b.each(path, getting(ctx, path))
	}
	query := func(sql string, rows func(*shaped) int) { b.each(sql, counting(ctx, sql, rows)) }
	query("SHOW TABLES", tablesOf)
	query("DESCRIBE t0", func(h *shaped) int { return h.columns })
	query("FROM hitherto.sources", sourcesOf)
	query("FROM hitherto.source_tables", func(h *shaped) int { return breadthSources * h.tables })
	query(storedTables, tablesOf)
	query("SELECT host, max(c3) FROM t0 GROUP BY 1", sourcesOf)
	// Every table has at least a row of each source.
	query("FROM t0 LIMIT 5", sourcesOf)
	query("FROM t0 ORDER BY c3 LIMIT 5", sourcesOf)
	query("FROM t0 ORDER BY time DESC LIMIT 5", sourcesOf)

	session := func(name, sql string, rows func(*shaped) int) {
		b.each(name, func(h *shaped) error {
			results, err := h.conn.PgConn().Exec(ctx, sql).ReadAll()
			if err != nil {
				return err
			}
			return expect(len(results[0].Rows), rows(h))
		})
	}
	session("pg_class", "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "+
		"WHERE nspname = 'public' AND relkind = 'r'", tablesOf)
	session("information_schema.columns", "SELECT table_name, column_name, data_type FROM information_schema.columns "+
		"WHERE table_schema = 'public'", func(h *shaped) int { return h.tables * h.columns })
	session("SELECT * on PostgreSQL's port", "SELECT * FROM t0 LIMIT 5", sourcesOf)

	b.each("making, writing, altering and dropping a table", func(h *shaped) error {
		return errors.Join(h.create(ctx, "passing"),
			h.upload(ctx, client.Upload{Source: "m0"}, "passing", h.body(0, 1, time.Now())),
			h.execAll(ctx, "ALTER TABLE passing ADD COLUMN more TEXT", "DROP TABLE passing"))
	})
}

func (b *breadth) maintain(ctx context.Context) {
	for range b.scaled(b.runs) {
		b.once("an upload to all tables at once", nil, func(h *shaped) error {
			return h.sendToAll(ctx, time.Now().AddDate(0, 0, -2))
		})
		b.do(flushing(ctx, client.Sorted))
		b.once("expiring a row of each table", nil, flushing(ctx, client.Authority))
	}
	b.do(counting(ctx, "SELECT 1 FROM t0", func(h *shaped) int { return breadthSources * h.rows }))
	resume := func(h *shaped) error { return h.Resume(ctx) }
	send := func(h *shaped) error { return h.sendToAll(ctx, time.Now()) }
	b.do(flushing(ctx, client.Authority))
	b.do(resume)
	b.wait(ctx, idleName, 20*time.Second)
	b.do(send)
	// It sorts an upload after ten seconds, and folds it after thirty.
	b.wait(ctx, "a second of the scheduler's, after such an upload", 45*time.Second)
	b.do(send)
	b.once("a start, with such an upload unsorted", nil, func(h *shaped) error { return h.restart(ctx) })
}

// wait measures what both servers do by themselves, for each second.
func (b *breadth) wait(ctx context.Context, name string, long time.Duration) {
	long = max(20*time.Millisecond, time.Duration(float64(long)*min(1, b.scale*b.scale)))
	records := map[*shaped]func(float64) error{}
	for _, h := range b.both {
		records[h] = b.meter(h, name)
	}
	if b.err == nil {
		b.err = bell.Sleep(ctx, long)
	}
	b.do(func(h *shaped) error { return records[h](long.Seconds()) })
}
