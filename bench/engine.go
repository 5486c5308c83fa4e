package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

// benchEngine times what it costs that the engine is a process, and what its death costs the uploads.
func benchEngine(ctx context.Context, s setup, h *server) error {
	if s.other == "" {
		return compareEngines(ctx, s, h)
	}
	own := s
	own.binary, own.dir = s.other, filepath.Join(s.dir, "other")
	return onServer(func(ctx context.Context, _ setup, other *server) error {
		return compareEngines(ctx, s, h, other)
	})(ctx, own)
}

func compareEngines(ctx context.Context, s setup, servers ...*server) error {
	rows, small := s.scaled(1_000_000), s.scaled(200)
	builds := []string{"this build", "the other build"}
	for _, h := range servers {
		if err := h.execAll(ctx,
			"CREATE TABLE small (host TEXT PRIMARY KEY, load DOUBLE) WITH (source = 'host')",
			"INSERT INTO small SELECT 'h' || range, range / 7 FROM range(100)",
			"CREATE TABLE large (n BIGINT, time TIMESTAMPTZ, host TEXT, load DOUBLE)",
			fmt.Sprintf("INSERT INTO large SELECT range, to_timestamp(range), 'h' || range %% 1000, "+
				"range / 8 FROM range(%d)", rows),
			"CREATE TABLE beats (n BIGINT)",
		); err != nil {
			return err
		}
		if err := h.Flush(ctx, client.Authority); err != nil {
			return err
		}
	}
	var answer bytes.Buffer
	for _, q := range []struct {
		title, sql  string
		rows, times int
	}{
		{fmt.Sprint("a small query, times ", small), "SELECT count(*), avg(load) FROM small WHERE load > 1", 1, small},
		{"the same, but no series query", "SELECT count(*), avg(load + 0) FROM small WHERE load > 1", 1, small},
		{"the same with now()", "SELECT count(*), now() FROM small WHERE load > 1", 1, small},
		{fmt.Sprintf("an answer of %d rows", rows), "FROM large", rows, 1},
	} {
		var contenders []*contender
		for i, h := range servers {
			contenders = append(contenders, repeating(builds[i], q.times, func() error {
				err := h.fetch(ctx, &answer, q.sql)
				return errors.Join(err, expect(bytes.Count(answer.Bytes(), []byte("],["))+1, q.rows))
			}))
		}
		if err := compare(q.title, 3*s.runs, contenders...); err != nil {
			return err
		}
	}
	return servers[0].uploadThroughDeaths(ctx, s)
}

// uploadThroughDeaths keeps uploading while queries fail in each way, and gives the longest wait.
func (h *server) uploadThroughDeaths(ctx context.Context, s setup) error {
	const deep = "repeat('[', 100000) || repeat(']', 100000)"
	failures := []struct{ name, sql string }{
		{"a value of 2 GB", "SELECT repeat('x', 2000000000)"},
		{"JSON nested 100,000 deep", "SELECT json_contains(" + deep + ", " + deep + ")"},
		{"kill -9", "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1"},
		{"a cross join into list()", "SELECT list(a.range + b.range) FROM range(100000) a, range(100000) b"},
		{"many values of 100 MB", "SELECT sum(len(repeat('x', 100000000 + range))) FROM range(100)"},
	}
	if s.scale < 1 { // the last ones take seconds
		failures = failures[:3]
	}
	table, sent := "\tuploads\tlongest wait ms\tthe query's error\t\n", 0
	for _, f := range failures {
		var failure error
		var group errgroup.Group
		failed := make(chan struct{})
		group.Go(func() error {
			defer close(failed)
			_, failure = h.Exec(ctx, f.sql)
			return nil
		})
		var longest time.Duration
		before := sent
		group.Go(func() error {
			for {
				took, err := timed(func() error { return h.upload(ctx, client.Upload{}, "beats", []byte("n\n1\n")) })
				if sent, longest = sent+1, max(longest, took); err != nil {
					return err
				}
				select {
				case <-failed:
					return nil
				default:
				}
			}
		})
		if f.name == "kill -9" {
			time.Sleep(500 * time.Millisecond)
			for _, engine := range children(h.process.Process.Pid) {
				group.Go(func() error { return syscall.Kill(engine, syscall.SIGKILL) })
			}
		}
		var stored int
		err := group.Wait()
		if err == nil {
			err = h.scan(ctx, "SELECT count(*) FROM beats", &stored)
		}
		if err := errors.Join(err, expect(stored, sent), expect(failure != nil, true)); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		table += fmt.Sprintf("%s\t%d\t%.1f\t%.60s\t\n", f.name, sent-before, milliseconds(longest), failure)
	}
	return printCells("uploads while a query fails", table)
}
