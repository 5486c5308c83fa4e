package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// named are the numbers of the machines that the paper's queries name. In a small grid some do not exist.
var named = []int{1, 10, 100, 1000, 10_000, 100_000}

func machine(number int) string { return fmt.Sprint("Tao", number) }

// grid is the data of TRAC's section 5.2: each machine has as many rows of activity, and one neighbour.
type grid struct {
	*server
	// idle counts each machine's idle rows. Machines are numbered from 1.
	idle, neighbour []int
}

func newGrid(ctx context.Context, h *server, seed uint64, machines, rows int) (*grid, error) {
	g := &grid{h, make([]int, machines+1), make([]int, machines+1)}
	err := h.execAll(ctx,
		`CREATE TABLE activity (mach_id TEXT, value TEXT CHECK (value IN ('idle', 'busy')), event_time TIMESTAMPTZ,
			PRIMARY KEY (mach_id, event_time)) WITH (source = 'mach_id', time = 'event_time')`,
		"CREATE TABLE routing (mach_id TEXT PRIMARY KEY, neighbor TEXT) WITH (source = 'mach_id')")
	random, now := rand.New(rand.NewPCG(seed, 0)), time.Now()
	var activity, routing []byte
	for m := 1; m <= machines && err == nil; m++ {
		// Most machines are under a minute behind, and one in a thousand is dead.
		last := now.Add(-time.Duration(random.Int64N(int64(time.Minute))))
		if random.IntN(1000) == 0 {
			last = last.Add(-72 * time.Hour)
		}
		for i := range rows / machines {
			value := "busy"
			if random.IntN(2) == 0 {
				value = "idle"
				g.idle[m]++
			}
			activity = fmt.Appendf(activity, "%s,%s,%s\n",
				machine(m), value, last.Add(-time.Duration(i)*time.Second).UTC().Format(time.RFC3339Nano))
		}
		g.neighbour[m] = 1 + random.IntN(machines)
		routing = fmt.Appendf(routing, "%s,%s\n", machine(m), machine(g.neighbour[m]))
		if len(activity) > 20<<20 || m == machines {
			err = errors.Join(
				h.upload(ctx, client.Upload{}, "activity", append([]byte("mach_id,value,event_time\n"), activity...)),
				h.upload(ctx, client.Upload{}, "routing", append([]byte("mach_id,neighbor\n"), routing...)))
			activity, routing = activity[:0], routing[:0]
		}
	}
	return g, errors.Join(err, h.Flush(ctx, client.Authority))
}

// paperQuery is one of Q1 to Q4, with its answer and its relevant sources.
type paperQuery struct {
	name, sql string
	join      bool
	count     int
	relevant  map[string]bool
}

func (g *grid) paperQuery(name string, join, negated bool) paperQuery {
	var list []string
	q := paperQuery{name: name, join: join, relevant: map[string]bool{}}
	for _, m := range named {
		if list = append(list, "'"+machine(m)+"'"); !negated {
			q.relevant[machine(m)] = true
		}
	}
	in := map[bool]string{false: "IN", true: "NOT IN"}[negated] + " (" + strings.Join(list, ", ") + ")"
	q.sql = "SELECT count(*) FROM activity a WHERE a.mach_id " + in + " AND a.value = 'idle'"
	if join {
		q.sql = "SELECT count(*) FROM routing r, activity a WHERE r.mach_id " + in +
			" AND r.neighbor = a.mach_id AND a.value = 'idle'"
	}
	for m := 1; m < len(g.idle); m++ {
		if counted := m; slices.Contains(named, m) != negated {
			if join {
				counted = g.neighbour[m]
			}
			q.count += g.idle[counted]
			q.relevant[machine(m)], q.relevant[machine(counted)] = true, true
		}
	}
	return q
}

// wantListed fails unless a query's joint report lists just these sources.
func (h *server) wantListed(ctx context.Context, sql string, want map[string]bool) error {
	summary, err := h.queryRow(ctx, client.Query{SQL: sql, List: -1}, new(int))
	if err != nil {
		return err
	}
	r, listed := summary.Report, map[string]bool{}
	for _, s := range slices.Concat(r.Normal.Sources, r.Exceptional.Sources, r.NeverReported.Sources) {
		listed[s.Source] = true
	}
	if !maps.Equal(listed, want) {
		return fmt.Errorf("the report of %.60s lists %d sources, which are not the %d relevant ones",
			sql, len(listed), len(want))
	}
	return nil
}

// measure returns a row of the table: a query's time with no report, and what each mode adds.
func (g *grid) measure(ctx context.Context, q paperQuery, runs int) (string, error) {
	var modes []*contender
	for _, mode := range []string{"off", "joint", "all"} {
		modes = append(modes, repeating(mode, 1, func() error {
			var count int
			_, err := g.queryRow(ctx, client.Query{SQL: q.sql, Report: mode}, &count)
			return errors.Join(err, expect(count, q.count))
		}))
	}
	if err := errors.Join(g.wantListed(ctx, q.sql, q.relevant), race(runs, modes...)); err != nil {
		return "", fmt.Errorf("%s: %w", q.name, err)
	}
	off, joint, all := milliseconds(modes[0].median()), milliseconds(modes[1].over(modes[0])),
		milliseconds(modes[2].over(modes[0]))
	allowed := max(off/10, 1)
	if q.join {
		allowed = max(off/2, 2)
	}
	return fmt.Sprintf("%d\t%s\t%d\t%.1f\t%+.1f\t%+.0f%%\t%+.1f\t%v\t\n",
		len(g.idle)-1, q.name, len(q.relevant), off, joint, 100*joint/off, all, joint <= allowed), nil
}

// benchRecency repeats TRAC's experiment: what a report adds to four queries, from few sources to many.
func benchRecency(ctx context.Context, s setup) error {
	rows := s.scaled(10_000_000)
	table := "sources\tquery\trelevant\tms, no report\tjoint adds\t\tall adds\twithin target\t\n"
	for machines := 10; machines*10 <= rows; machines *= 10 {
		if err := withGrid(ctx, s, machines, rows, func(g *grid) error {
			for _, q := range []paperQuery{
				g.paperQuery("Q1", false, false), g.paperQuery("Q2", false, true), g.paperQuery("Q3", true, false),
				g.paperQuery("Q4", true, true),
			} {
				row, err := g.measure(ctx, q, 5*s.runs)
				if table += row; err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return printCells(fmt.Sprintf("Reports on %d rows. Each joint report lists just the relevant sources", rows), table)
}

func withGrid(ctx context.Context, s setup, machines, rows int, work func(*grid) error) error {
	h, err := startServer(ctx, s)
	if err != nil {
		return err
	}
	g, err := newGrid(ctx, h, s.seed, machines, rows)
	if err == nil {
		err = work(g)
	}
	return errors.Join(err, h.stop())
}
