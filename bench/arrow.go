package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
)

//go:embed peers/frames.py
var framesScript string

// fillReadings returns what frames.py should find in the rows.
func fillReadings(ctx context.Context, conn *pgx.Conn, rows int) (want string, err error) {
	_, err = conn.Exec(ctx,
		"CREATE TABLE readings (host TEXT, seen TIMESTAMPTZ, bytes BIGINT, load FLOAT8, up BOOLEAN)")
	if err != nil {
		return "", err
	}
	const first, perCopy = 1772355600, 1_000_000
	var bytes, sixtyFourths, up uint64
	for from := 0; from < rows && err == nil; from += perCopy {
		_, err = conn.CopyFrom(ctx, pgx.Identifier{"readings"}, []string{"host", "seen", "bytes", "load", "up"},
			pgx.CopyFromSlice(min(perCopy, rows-from), func(i int) ([]any, error) {
				i += from
				n := mix(uint64(i))
				bytes, sixtyFourths, up = bytes+n%1_000_000, sixtyFourths+n>>20%256, up+n>>30%2
				return []any{
					fmt.Sprintf("host-%03d", i%1000), time.Unix(first+int64(i), 0), int64(n % 1_000_000),
					float64(n>>20%256) / 64, n>>30%2 == 1,
				}, nil
			}))
	}
	return fmt.Sprint(rows, min(rows, 1000), first+rows-1, bytes, sixtyFourths, up), err
}

// benchArrow times a whole table on its way into a pandas DataFrame. Python's own start is left out.
func benchArrow(ctx context.Context, s setup, r rivals) error {
	rows := s.scaled(10_000_000)
	want, err := fillReadings(ctx, r.ours, rows)
	if err = errors.Join(err, r.Flush(ctx, client.Authority)); err != nil {
		return err
	}
	frames := func(name, way, address string) *contender {
		return &contender{name: name, run: func() (time.Duration, error) {
			python := exec.CommandContext(ctx, "python3", "-c", framesScript, way, address)
			python.Stderr = os.Stderr
			out, err := python.Output()
			if err != nil {
				return 0, fmt.Errorf("python3, with pandas, pyarrow and psycopg: %w", err)
			}
			seconds, got, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
			took, err := time.ParseDuration(seconds)
			return took, errors.Join(err, expect(got, want))
		}}
	}
	contenders := []*contender{frames("Hitherto, by Arrow", "arrow", r.Server)}
	if r.peer != nil {
		if _, err := fillReadings(ctx, r.peer.Conn, rows); err != nil {
			return err
		}
		if err := r.peer.freeze(ctx); err != nil {
			return err
		}
		address := r.peer.Config().ConnString()
		contenders = append(contenders,
			frames("PostgreSQL, by psycopg", "psycopg", address),
			frames("PostgreSQL, by psycopg's COPY", "copy", address))
	}
	return compare(fmt.Sprintf("%d rows into pandas", rows), s.runs, contenders...)
}
