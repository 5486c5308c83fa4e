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

const breadthSources = 5

func (b *breadth) create(ctx context.Context, table string) error {
	sql := "CREATE TABLE " + table + " (host TEXT, time TIMESTAMPTZ"
	for i := 2; i < b.columns; i++ {
		sql += fmt.Sprintf(", c%d %s", i, []string{"BIGINT", "DOUBLE", "TEXT"}[i%3])
	}
	return b.execAll(ctx, sql+") WITH (source = 'host', time = 'time', retain = '1d')")
}

// body returns rows from a time on.
func (b *breadth) body(rows int, from time.Time) []byte {
	random, body := rand.New(rand.NewPCG(b.seed, uint64(rows))), []byte("time")
	for i := 2; i < b.columns; i++ {
		body = fmt.Appendf(body, ",c%d", i)
	}
	for row := range rows {
		body = from.Add(time.Duration(row)*time.Microsecond).AppendFormat(append(body, '\n'), time.RFC3339Nano)
		for i := 2; i < b.columns; i++ {
			body = strconv.AppendInt(append(body, ','), random.Int64N(100_000), 10)
		}
	}
	return append(body, '\n')
}

// sendToAll has some sources send rows to each table.
func (b *breadth) sendToAll(ctx context.Context, sources int, body []byte) (err error) {
	for i := 0; i < sources*b.tables && err == nil; i++ {
		err = b.upload(ctx, client.Upload{Source: fmt.Sprint("m", i/b.tables)}, fmt.Sprint("t", i%b.tables), body)
	}
	return err
}

func (b *breadth) flushing(ctx context.Context, to client.Stage) func() error {
	return func() error { return b.Flush(ctx, to) }
}

func (b *breadth) getting(ctx context.Context, path string) func() error {
	return func() error {
		body, err := b.request(ctx, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, body)
		return errors.Join(err, body.Close())
	}
}

// counting checks how many rows an answer has.
func (b *breadth) counting(ctx context.Context, sql string, want int) func() error {
	return func() error {
		rows, err := b.Query(ctx, client.Query{SQL: sql})
		if err != nil {
			return err
		}
		defer rows.Close()
		got := 0
		for rows.Next() {
			got++
		}
		_, err = rows.Summary()
		return errors.Join(err, expect(got, want))
	}
}

// fill pauses the pipeline, so that a request is not charged for a step.
func (b *breadth) fill(ctx context.Context) {
	b.do(func() error { return b.Pause(ctx) })
	b.once("CREATE TABLE", float64(b.tables), func() (err error) {
		for i := 0; i < b.tables && err == nil; i++ {
			err = b.create(ctx, fmt.Sprint("t", i))
		}
		return err
	})
	body := b.body(b.rows, time.Now().Add(-time.Minute))
	b.once("an upload", float64(breadthSources*b.tables), func() error { return b.sendToAll(ctx, breadthSources, body) })
	b.each("status, with all unsorted", b.getting(ctx, "/v1/status"))
	b.each("hitherto.storage, with all unsorted",
		b.counting(ctx, "FROM hitherto.storage WHERE table_name LIKE 't%'", b.tables))
	b.once("sorting all", 1, b.flushing(ctx, client.Sorted))
	b.once("folding all", 1, b.flushing(ctx, client.Authority))
}

func (b *breadth) ask(ctx context.Context) {
	for _, path := range []string{"/v1/status", "/metrics", "/v1/sources", "/v1/tables/t0"} {
		b.each(path, b.getting(ctx, path))
	}
	for _, q := range []struct {
		sql  string
		rows int
	}{
		{"SHOW TABLES", b.tables},
		{"DESCRIBE t0", b.columns},
		{"FROM hitherto.sources", breadthSources},
		{"FROM hitherto.source_tables", breadthSources * b.tables},
		{"FROM hitherto.storage WHERE table_name LIKE 't%'", b.tables},
		{"SELECT host, max(c3) FROM t0 GROUP BY 1", breadthSources},
		{"FROM t0 LIMIT 5", 5},
		{"FROM t0 ORDER BY c3 LIMIT 10", min(10, breadthSources*b.rows)},
		{"FROM t0 ORDER BY time DESC LIMIT 10", min(10, breadthSources*b.rows)},
	} {
		b.each(q.sql, b.counting(ctx, q.sql, q.rows))
	}
	for _, q := range []struct {
		name, sql string
		rows      int
	}{
		{"pg_class", "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace " +
			"WHERE nspname = 'public' AND relkind = 'r'", b.tables},
		{"information_schema.columns", "SELECT table_name, column_name, data_type FROM information_schema.columns " +
			"WHERE table_schema = 'public'", b.tables * b.columns},
		{"SELECT * by PostgreSQL's protocol", "SELECT * FROM t0 LIMIT 5", 5},
	} {
		b.each(q.name, func() error {
			results, err := b.conn.PgConn().Exec(ctx, q.sql).ReadAll()
			if err != nil {
				return err
			}
			return expect(len(results[0].Rows), q.rows)
		})
	}
	b.each("a backup", b.getting(ctx, "/v1/backup"))
	old := b.body(1, time.Now().AddDate(0, 0, -2)) // which maintain sees expire
	b.each("an upload to all tables at once", func() error {
		u := client.Upload{Source: "m0"}
		for i := range b.tables {
			u.Parts = append(u.Parts, client.Part{Table: fmt.Sprint("t", i), Body: bytes.NewReader(old)})
		}
		_, err := b.Upload(ctx, u)
		return err
	})
	b.each("making, writing, altering and dropping a table", func() error {
		return errors.Join(b.create(ctx, "passing"), b.upload(ctx, client.Upload{Source: "m0"}, "passing", old),
			b.execAll(ctx, "ALTER TABLE passing ADD COLUMN more TEXT", "DROP TABLE passing"))
	})
}

func (b *breadth) maintain(ctx context.Context) {
	b.do(b.flushing(ctx, client.Sorted))
	b.once("expiring some rows of each table", 1, b.flushing(ctx, client.Authority))
	b.do(b.counting(ctx, "SELECT 1 FROM t0", breadthSources*b.rows))
	b.do(func() error { return b.Resume(ctx) })
	wait := time.Duration(b.scaled(15_000)) * time.Millisecond
	waiting := func() error { return bell.Sleep(ctx, wait) }
	b.once(idleName, wait.Seconds(), waiting)
	sending := func() error { return errors.Join(b.Pause(ctx), b.sendToAll(ctx, 1, b.body(1, time.Now()))) }
	b.do(sending)
	// It sorts an upload within ten seconds.
	b.once("the scheduler, after an upload to each table", 1, func() error {
		return errors.Join(b.Resume(ctx), waiting())
	})
	b.do(sending)
	b.once("a start, with an unsorted upload for each table", 1, func() error { return b.restart(ctx) })
}
