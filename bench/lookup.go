package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
)

const (
	lookupFiles  = 64
	lookupsInRun = 20_000
	// lookupCache is what the server keeps for lookups.
	// PostgreSQL is given as much, and both have the kernel's cache behind it.
	lookupCache = "--shared_buffers=128MB"
)

// pairs is a table of integers. Its keys ascend with random gaps, and its values are random.
type pairs struct {
	rows int
	// changed has the values that are not the first.
	changed map[int]int64
}

func mix(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

func (p *pairs) key(row int) int64 { return int64(row)<<20 + int64(mix(uint64(row))%(1<<20)) }

func (p *pairs) value(row int) int64 {
	if v, ok := p.changed[row]; ok {
		return v
	}
	return int64(mix(^uint64(row)))
}

// copyTo sends so many rows, each of which is chosen by pick.
func (p *pairs) copyTo(ctx context.Context, conn *pgx.Conn, table string, n int, pick func(i int) int) error {
	_, err := conn.CopyFrom(ctx, pgx.Identifier{table}, []string{"k", "v"},
		pgx.CopyFromSlice(n, func(i int) ([]any, error) {
			row := pick(i)
			return []any{p.key(row), p.value(row)}, nil
		}))
	return err
}

func (p *pairs) create(ctx context.Context, conn *pgx.Conn, table string) error {
	const step = 10_000_000
	_, err := conn.Exec(ctx, "CREATE TABLE "+table+" (k BIGINT PRIMARY KEY, v BIGINT)")
	for from := 0; from < p.rows && err == nil; from += step {
		err = p.copyTo(ctx, conn, table, min(step, p.rows-from), func(i int) int { return from + i })
	}
	return err
}

// contender looks up random keys one after another. pgx prepares the statement.
func (p *pairs) contender(ctx context.Context, s setup, name string, conn *pgx.Conn, table string) *contender {
	random, sql := rand.New(rand.NewPCG(s.seed, 1)), "SELECT v FROM "+table+" WHERE k = $1"
	return repeating(name, s.scaled(lookupsInRun), func() error {
		var v int64
		row := random.IntN(p.rows)
		return errors.Join(conn.QueryRow(ctx, sql, p.key(row)).Scan(&v), expect(v, p.value(row)))
	})
}

// benchLookup asks for random keys over the PostgreSQL protocol:
// of a folded table, of one with update files, and of PostgreSQL.
func benchLookup(ctx context.Context, s setup, r rivals) error {
	h, conn := r.server, r.ours
	folded, updated := &pairs{rows: s.scaled(50_000_000)}, &pairs{rows: s.scaled(50_000_000), changed: map[int]int64{}}
	err := errors.Join(folded.create(ctx, conn, "folded"), folded.create(ctx, conn, "updated"),
		updated.change(ctx, s, h, conn))
	if err != nil {
		return err
	}
	contenders := []*contender{
		folded.contender(ctx, s, "Hitherto", conn, "folded"),
		updated.contender(ctx, s, fmt.Sprintf("Hitherto, with %d update files", lookupFiles), conn, "updated"),
	}
	if r.peer != nil {
		if err := errors.Join(folded.create(ctx, r.peer.Conn, "folded"), r.peer.freeze(ctx)); err != nil {
			return err
		}
		contenders = append(contenders, folded.contender(ctx, s, "PostgreSQL", r.peer.Conn, "folded"))
	}
	const title = "%d lookups of random keys among %d; the most is of the first run, with cold caches"
	return compare(fmt.Sprintf(title, s.scaled(lookupsInRun), folded.rows), 3*s.runs, contenders...)
}

// change folds everything, and then gives 1% of the keys of the table "updated" new values, in files that stay apart.
func (p *pairs) change(ctx context.Context, s setup, h *server, conn *pgx.Conn) error {
	err := errors.Join(h.Flush(ctx, client.Authority), h.Pause(ctx))
	random := rand.New(rand.NewPCG(s.seed, 0))
	for i := 0; i < lookupFiles && err == nil; i++ {
		err = errors.Join(p.copyTo(ctx, conn, "updated", 1+p.rows/100/lookupFiles, func(int) int {
			row := random.IntN(p.rows)
			p.changed[row] = random.Int64()
			return row
		}), h.Flush(ctx, client.Sorted))
	}
	var files int
	if err == nil {
		_, err = h.queryRow(ctx, client.Query{
			SQL: "SELECT count(*) FROM hitherto.storage WHERE table_name = 'updated' AND stage = 'sorted'",
		}, &files)
	}
	return errors.Join(err, expect(files, lookupFiles))
}
