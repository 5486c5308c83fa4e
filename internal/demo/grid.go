package demo

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	schedulers      = 3
	executors       = 24
	filesPerMachine = 125_000

	interval = 30 * time.Second

	slowScheduler = "sched-2"
	deadMachine   = "exec-17"
	mysteryJob    = 4711
)

var tables = []string{
	`CREATE TABLE submitted (scheduler TEXT, job BIGINT, owner TEXT, time TIMESTAMPTZ, PRIMARY KEY (scheduler, job))
		WITH (source = 'scheduler', sources = 'sched-%', time = 'time')`,
	`CREATE TABLE running (machine TEXT, job BIGINT, since TIMESTAMPTZ, PRIMARY KEY (machine, job))
		WITH (source = 'machine', sources = 'exec-%', time = 'since')`,
	`CREATE TABLE files (machine TEXT, inode BIGINT, bytes BIGINT, PRIMARY KEY (machine, inode))
		WITH (source = 'machine', sources = 'exec-%')`,
}

// machine is a simulated source. It reports each event only once that is lag old.
type machine struct {
	name    string
	lag     time.Duration
	table   string
	pending []event
	batch   int64
}

type event struct {
	at  time.Time
	row string
}

type grid struct {
	client   *client.Client
	machines []*machine
	random   *rand.Rand
}

func newGrid(c *client.Client) *grid {
	g := &grid{client: c, random: rand.New(rand.NewPCG(1, 2))}
	add := func(name, table string) {
		g.machines = append(g.machines, &machine{name: name, table: table, lag: time.Duration(1+g.random.IntN(8)) * time.Second})
	}
	for i := range schedulers {
		add(fmt.Sprintf("sched-%d", i+1), "submitted")
	}
	for i := range executors {
		add(fmt.Sprintf("exec-%02d", i+1), "running")
	}
	g.named("exec-09").lag, g.named("exec-21").lag = 35*time.Second, 50*time.Second
	g.named(slowScheduler).lag, g.named(deadMachine).lag = 6*time.Minute, 69*time.Hour

	now := time.Now()
	for job := 4600; job < mysteryJob; job++ {
		scheduler, executor := g.machines[g.random.IntN(schedulers)], g.machines[schedulers+g.random.IntN(executors)]
		g.run(job, scheduler, executor, now.Add(-time.Duration(10+mysteryJob-job)*time.Minute))
	}
	g.run(mysteryJob, g.named(slowScheduler), g.named("exec-05"), now.Add(-2*time.Minute))
	return g
}

func (g *grid) named(name string) *machine {
	return g.machines[slices.IndexFunc(g.machines, func(m *machine) bool { return m.name == name })]
}

// run makes a job happen: one machine knows that it was submitted, and another that it runs.
func (g *grid) run(job int, scheduler, executor *machine, at time.Time) {
	owner := []string{"physics", "genomics", "climate"}[g.random.IntN(3)]
	started := at.Add(20 * time.Second)
	scheduler.pending = append(scheduler.pending, event{at, fmt.Sprintf(`{"job": %d, "owner": %q, "time": %d}`, job, owner, at.Unix())})
	executor.pending = append(executor.pending, event{started, fmt.Sprintf(`{"job": %d, "since": %d}`, job, started.Unix())})
}

// report uploads what a machine has got round to, with any other parts.
func (g *grid) report(ctx context.Context, m *machine, parts ...client.Part) error {
	through := time.Now().Add(-m.lag)
	var rows bytes.Buffer
	m.pending = slices.DeleteFunc(m.pending, func(e event) bool {
		if e.at.After(through) {
			return false
		}
		rows.WriteString(e.row + "\n")
		return true
	})
	m.batch++
	_, err := g.client.Upload(ctx, client.Upload{
		Source: m.name, Through: through, Interval: interval, Stream: "demo", Batch: m.batch,
		Parts: append(parts, client.Part{Table: m.table, Format: client.NDJSON, Body: &rows}),
	})
	return err
}

// reportAll has every machine report. Each execute machine adds every step-th of
// its files, unless step is 0. The dead machine reports only the first time.
func (g *grid) reportAll(ctx context.Context, step int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, m := range g.machines {
		if m.name == deadMachine && m.batch > 0 {
			continue
		}
		random := rand.New(rand.NewPCG(g.random.Uint64(), 0))
		group.Go(func() error {
			if m.table != "running" || step == 0 {
				return g.report(ctx, m)
			}
			rows := []byte("inode,bytes\n")
			for inode := random.IntN(step); inode < filesPerMachine; inode += step {
				rows = append(strconv.AppendInt(rows, int64(inode), 10), ',')
				rows = append(strconv.AppendInt(rows, random.Int64N(1<<22), 10), '\n')
			}
			return g.report(ctx, m, client.Part{Table: "files", Format: client.CSV, Body: bytes.NewReader(rows)})
		})
	}
	return group.Wait()
}
