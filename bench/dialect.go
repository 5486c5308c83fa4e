package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
)

// dialectQueries each give one value that both systems print alike. They need what the engine does not do as PostgreSQL does.
var dialectQueries = [][2]string{
	{"an average of integers", "SELECT avg(bytes) FROM requests"},
	{"arithmetic on floats", "SELECT sum(load * 100 + 1) FROM requests"},
	{"buckets of five minutes", "SELECT count(*) FROM (SELECT floor(extract(epoch FROM seen) / 300) * 300, avg(load) FROM requests GROUP BY 1) b"},
	{"days in a time zone", "SELECT count(*) FROM (SELECT date_trunc('day', seen), count(*) FROM requests GROUP BY 1) d"},
	{"a path in JSON", "SELECT count(*) FROM requests WHERE labels -> 'disk' ->> 'sda' = '5'"},
	{"a part of a text, by a pattern", `SELECT count(DISTINCT substring(message FROM '(\d+)ms')) FROM requests`},
	{"a numeric division for each row", "SELECT sum(bytes / 1024.0) FROM requests"},
}

func fillRequests(ctx context.Context, conn *pgx.Conn, rows int) error {
	_, err := conn.Exec(ctx, "SET TimeZone = 'Europe/London'; CREATE TABLE requests (seen TIMESTAMPTZ, bytes BIGINT, load FLOAT8, message TEXT, labels JSONB)")
	if err != nil {
		return err
	}
	_, err = conn.CopyFrom(ctx, pgx.Identifier{"requests"}, []string{"seen", "bytes", "load", "message", "labels"}, pgx.CopyFromSlice(rows, func(i int) ([]any, error) {
		n := mix(uint64(i))
		return []any{
			time.Unix(1772355600+int64(i), 0), int64(n % 1_000_000), float64(n>>20%256) / 64,
			fmt.Sprintf("request %d took %dms", i, n>>30%500), fmt.Sprintf(`{"disk": {"sda": %d}, "id": %d}`, n>>40%10, i),
		}, nil
	}))
	return err
}

// benchDialect runs the same SQL over the PostgreSQL protocol on both, and checks that the answers agree.
func benchDialect(ctx context.Context, s setup) (err error) {
	h, conn, err := startWithProtocol(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	rows, names, conns := s.scaled(3_000_000), []string{"Hitherto"}, []*pgx.Conn{conn}
	if err = errors.Join(fillRequests(ctx, conn, rows), h.Flush(ctx, client.Authority)); err != nil {
		return err
	}
	if s.peers {
		var peer *postgres
		if peer, err = startPostgres(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, peer.stop()) }()
		if err = errors.Join(fillRequests(ctx, peer.Conn, rows), peer.settle(ctx, "VACUUM (FREEZE, ANALYZE)")); err != nil {
			return err
		}
		names, conns = append(names, "PostgreSQL"), append(conns, peer.Conn)
	}
	for _, q := range dialectQueries {
		var first string
		var contenders []*contender
		for i, conn := range conns {
			contenders = append(contenders, &contender{name: names[i], run: func() (time.Duration, error) {
				return timed(func() error {
					var got string
					err := conn.QueryRow(ctx, q[1], pgx.QueryExecModeSimpleProtocol).Scan(&got)
					first = cmp.Or(first, got)
					return errors.Join(err, expect(got, first))
				})
			}})
		}
		if err := race(s.runs, contenders...); err != nil {
			return err
		}
		if err := printTable(fmt.Sprintf("%s, of %d rows", q[0], rows), contenders...); err != nil {
			return err
		}
	}
	return nil
}
