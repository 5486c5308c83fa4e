package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// benchBacklog has a cluster with one worker, and one with two,
// sort and fold uploads that gathered while they were paused.
func benchBacklog(ctx context.Context, s setup, backends *clustertest.Backends) (err error) {
	const uploadRows = 100_000
	rows := s.scaled(10_000_000)
	var contenders []*contender
	table := "\t" + strings.Join(parts[:], "\t") + "\t\n"
	used := make([]spending, 2)
	for i, name := range []string{"one worker", "two workers"} {
		c, failure := startCluster(ctx, s, backends, 1, i+1)
		defer func() { err = errors.Join(err, c.stop()) }()
		if failure != nil {
			return failure
		}
		h := c.servers[0]
		r := newReadings(s, h, rows)
		if err := r.fill(ctx); err != nil {
			return err
		}
		contenders = append(contenders, &contender{name: name, run: func() (time.Duration, error) {
			for some := range slices.Chunk(r.random.Perm(rows), uploadRows) {
				if err := r.put(ctx, some); err != nil {
					return 0, err
				}
			}
			before := c.cpu()
			took, err := timed(func() error { return h.Flush(ctx, client.Authority) })
			used[i].add(spending{cpu: c.cpu()}, spending{cpu: before})
			var sum int64
			unanswered := h.scan(ctx, scanQuery, &sum)
			return took, errors.Join(err, unanswered, expect(sum, r.sum))
		}})
	}
	if err := race(s.runs, contenders...); err != nil {
		return err
	}
	for i, c := range contenders {
		table += c.name + "\t"
		for _, cpu := range used[i].cpu {
			table += fmt.Sprintf("%.2f\t", cpu.Seconds()/c.total().Seconds())
		}
		table += "\n"
	}
	return errors.Join(
		printTable(fmt.Sprintf("A new value for each of %d rows, in random order, from the log to the authority", rows),
			contenders...),
		printCells("The cores that were busy", table))
}
