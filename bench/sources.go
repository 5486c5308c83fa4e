package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// benchSources measures a very large fleet: its memory, and the analysis of queries that are hard on it.
func benchSources(ctx context.Context, s setup) error {
	if err := withGrid(ctx, s, 10, 10, func(g *grid) error { return g.measureMemory(ctx) }); err != nil {
		return err
	}
	machines := s.scaled(1_000_000)
	return withGrid(ctx, s, machines, machines, func(g *grid) error {
		if err := g.measureMemory(ctx); err != nil {
			return err
		}
		return g.measureAnalysis(ctx, s.runs)
	})
}

// measureMemory gives each source an open stream, as an agent would. It then restarts the
// server, so that what the uploads and the pipeline needed for a while is not counted.
func (g *grid) measureMemory(ctx context.Context) error {
	machines := len(g.idle) - 1
	for first := 1; first <= machines; first += 100_000 {
		body := []byte("source,through\n")
		for m := first; m <= min(machines, first+99_999); m++ {
			body = fmt.Appendf(body, "%s,%s\n", machine(m), time.Now().UTC().Format(time.RFC3339Nano))
		}
		if err := g.upload(ctx, client.Upload{Stream: "agent", Interval: time.Hour}, "_through", body); err != nil {
			return err
		}
	}
	if err := errors.Join(g.Flush(ctx, client.Authority), g.restart(ctx)); err != nil {
		return err
	}
	silent := repeating("the silent sources", 1, func() error {
		var count int
		q := client.Query{SQL: "SELECT count(*) FROM hitherto.sources WHERE state = 'silent'"}
		summary, err := g.queryRow(ctx, q, &count)
		if err != nil {
			return err
		}
		return errors.Join(expect(count, 0), expect(summary.Report.Relevant, machines))
	})
	if err := race(25, silent); err != nil {
		return err
	}
	peak, _ := peakMemory(g.process.Process.Pid)
	fmt.Printf("\nWith %d sources, a query for the silent ones takes %.0f ms, with its report on all.\n",
		machines, milliseconds(silent.median()))
	fmt.Printf("From its start through %d of those, the whole server took at most %d MB.\n",
		len(silent.times), peak/1e6)
	return nil
}

func joined(n int, separator string, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i + 1)
	}
	return strings.Join(items, separator)
}

func (g *grid) measureAnalysis(ctx context.Context, runs int) error {
	chain, names := map[string]bool{}, map[string]bool{}
	for m, i := 1, 0; i < 12; m, i = g.neighbour[m], i+1 {
		chain[machine(m)] = true
	}
	table := "\trelevant\tms of analysis\tms in all\t\n"
	for _, c := range []struct {
		name, sql string
		relevant  map[string]bool
	}{
		{
			"2^40 disjuncts, in a join", "SELECT count(*) FROM routing r JOIN activity a ON a.mach_id = r.neighbor " +
				"WHERE r.mach_id = 'Tao1' AND " + joined(40, " AND ", func(i int) string {
				return fmt.Sprintf("(r.neighbor <> 'x%d' OR a.event_time > '%d-01-01')", i, 1980+i)
			}), map[string]bool{machine(1): true, machine(g.neighbour[1]): true},
		},
		{"a 12-way join", "SELECT count(*) FROM routing r0 " + joined(11, " ", func(i int) string {
			return fmt.Sprintf("JOIN routing r%d ON r%[1]d.mach_id = r%d.neighbor", i, i-1)
		}) + " WHERE r0.mach_id = 'Tao1'", chain},
		{
			"a list of 10,000 names",
			"SELECT count(*) FROM activity WHERE mach_id IN (" + joined(10_000, ", ", func(i int) string {
				names[machine(7*i)] = true
				return "'" + machine(7*i) + "'"
			}) + ")", names,
		},
	} {
		var analysis contender
		whole := repeating(c.name, 1, func() error {
			// The comment makes each text new, so that none is parsed already.
			summary, err := g.queryRow(ctx, client.Query{SQL: fmt.Sprint(c.sql, " -- ", len(analysis.times))}, new(int))
			analysis.times = append(analysis.times, time.Duration(summary.Stats.ReportMS*float64(time.Millisecond)))
			return err
		})
		if err := errors.Join(race(runs, whole), g.wantListed(ctx, c.sql, c.relevant)); err != nil {
			return err
		}
		table += fmt.Sprintf("%s\t%d\t%.0f\t%.0f\t\n", c.name, len(c.relevant), milliseconds(analysis.median()),
			milliseconds(whole.median()))
	}
	return printCells("Hard queries. Each report lists just the relevant sources", table)
}
