package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// benchErase deletes one source's rows from a table, and as many from one that is ten times as large.
// They are spread over all of its time, and so over all of its files.
func benchErase(ctx context.Context, s setup, h *server) error {
	each := s.scaled(100_000)
	var deletes, counts []*contender
	for _, rows := range []int{100 * each, 1000 * each} {
		table, gone := fmt.Sprint("logs", rows), 0
		if err := fillToErase(ctx, h, table, rows, each, s.runs); err != nil {
			return err
		}
		name := fmt.Sprintf("of %d rows", rows)
		deletes = append(deletes, repeating(name, 1, func() error {
			done, err := h.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE host = 'leaver-%d'", table, gone))
			gone++
			return errors.Join(err, expect(done.Affected, int64(each)))
		}))
		counts = append(counts, repeating(name, 1, func() error {
			var left int64
			err := h.scan(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE host = 'leaver-%d'", table, gone-1), &left)
			return errors.Join(err, expect(left, 0))
		}))
	}
	if err := h.Pause(ctx); err != nil {
		return err
	}
	if err := race(s.runs, deletes[0], counts[0], deletes[1], counts[1]); err != nil {
		return err
	}
	err := errors.Join(printTable(fmt.Sprintf("Deleting a source's %d rows", each), deletes...),
		printTable("The first query after that", counts...))
	larger := fmt.Sprint("logs", 1000*each)
	for _, sql := range []string{"DROP COLUMN level", "RENAME COLUMN bytes TO size"} {
		took, failure := timed(func() error { return h.execAll(ctx, "ALTER TABLE "+larger+" "+sql) })
		err = errors.Join(err, failure)
		fmt.Printf("%s: %.1f ms\n", sql, milliseconds(took))
	}
	took, failure := timed(func() error {
		_, err := h.Purge(ctx, larger, false)
		return err
	})
	fmt.Printf("A purge of the larger table, which rewrites all of it: %.1f s\n", took.Seconds())
	return errors.Join(err, failure)
}

// fillToErase makes a table of 1,000 hosts, and of some leavers with so many rows each.
func fillToErase(ctx context.Context, h *server, table string, rows, each, leavers int) error {
	err := h.execAll(ctx, "CREATE TABLE "+table+" (host TEXT, time TIMESTAMPTZ, level TEXT, bytes BIGINT) "+
		"WITH (source = 'host', time = 'time')")
	const step = 1_000_000
	for from := 0; from < rows && err == nil; {
		err = h.execAll(ctx, fmt.Sprintf(`INSERT INTO %s SELECT
			if(i %% %[2]d < %d, 'leaver-' || i %% %[2]d, 'node-' || hash(i) %% 1000), to_timestamp(1.7e9 + i // 100),
			['info', 'debug', 'warning'][1 + i %% 3], (hash(i, 1) %% 9999)::BIGINT FROM range(%[4]d, %d) r(i)`,
			table, rows/each, leavers, from, min(from+step, rows)))
		refused, ok := errors.AsType[*client.Error](err)
		if ok && refused.Status == http.StatusTooManyRequests {
			err = nil
			time.Sleep(time.Second)
			continue
		}
		from += step
	}
	return errors.Join(err, h.Flush(ctx, client.Authority))
}
