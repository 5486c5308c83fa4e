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

// dialectQueries each give one value that both systems print alike.
// They need what the engine does not do as PostgreSQL does.
var dialectQueries = [][2]string{
	{"an average of integers", "SELECT avg(bytes) FROM requests"},
	{"arithmetic on floats", "SELECT sum(load * 100 + 1) FROM requests"},
	{
		"buckets of five minutes", "SELECT count(*) FROM (SELECT floor(extract(epoch FROM seen) / 300) * 300, " +
			"avg(load) FROM requests GROUP BY 1) b",
	},
	{
		"days in a time zone",
		"SELECT count(*) FROM (SELECT date_trunc('day', seen), count(*) FROM requests GROUP BY 1) d",
	},
	{"a path in JSON", "SELECT count(*) FROM requests WHERE labels -> 'disk' ->> 'sda' = '5'"},
	{"a part of a text, by a pattern", `SELECT count(DISTINCT substring(message FROM '(\d+)ms')) FROM requests`},
	{"a numeric division for each row", "SELECT sum(bytes / 1024.0) FROM requests"},
}

func fillRequests(ctx context.Context, conn *pgx.Conn, rows int) error {
	_, err := conn.Exec(ctx, "SET TimeZone = 'Europe/London'; CREATE TABLE requests (seen TIMESTAMPTZ, bytes BIGINT, "+
		"load FLOAT8, message TEXT, labels JSONB)")
	if err != nil {
		return err
	}
	_, err = conn.CopyFrom(ctx, pgx.Identifier{"requests"}, []string{"seen", "bytes", "load", "message", "labels"},
		pgx.CopyFromSlice(rows, func(i int) ([]any, error) {
			n := mix(uint64(i))
			return []any{
				time.Unix(1772355600+int64(i), 0), int64(n % 1_000_000), float64(n>>20%256) / 64,
				fmt.Sprintf("request %d took %dms", i, n>>30%500),
				fmt.Sprintf(`{"disk": {"sda": %d}, "id": %d}`, n>>40%10, i),
			}, nil
		}))
	return err
}

// benchDialect runs the same SQL over the PostgreSQL protocol on both, and checks that the answers agree.
func benchDialect(ctx context.Context, s setup, r rivals) error {
	rows, names, conns := s.scaled(3_000_000), []string{"Hitherto"}, []*pgx.Conn{r.ours}
	if err := errors.Join(fillRequests(ctx, r.ours, rows), r.Flush(ctx, client.Authority)); err != nil {
		return err
	}
	if r.peer != nil {
		if err := errors.Join(fillRequests(ctx, r.peer.Conn, rows), r.peer.freeze(ctx)); err != nil {
			return err
		}
		names, conns = append(names, "PostgreSQL"), append(conns, r.peer.Conn)
	}
	for _, q := range dialectQueries {
		var first string
		var contenders []*contender
		for i, conn := range conns {
			contenders = append(contenders, repeating(names[i], 1, func() error {
				var got string
				err := conn.QueryRow(ctx, q[1], pgx.QueryExecModeSimpleProtocol).Scan(&got)
				first = cmp.Or(first, got)
				return errors.Join(err, expect(got, first))
			}))
		}
		if err := compare(fmt.Sprintf("%s, of %d rows", q[0], rows), s.runs, contenders...); err != nil {
			return err
		}
	}
	return nil
}
