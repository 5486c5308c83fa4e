package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	schedulers = 3
	executors  = 24

	cutScheduler = "sched-2"
	deadMachine  = "exec-17"
	firstJob     = 4600
	mysteryJob   = 4711

	interval = 5 * time.Second
	// cutInterval is cutScheduler's. It is short so that nobody has to wait long for three to be missed.
	cutInterval = 250 * time.Millisecond
)

// The schedulers' agents make their own tables.
var tables = []string{
	`CREATE TABLE running (machine TEXT, job BIGINT, since TIMESTAMPTZ, PRIMARY KEY (machine, job))
		WITH (source = 'machine', sources = 'exec-%', time = 'since')`,
	`CREATE TABLE files (machine TEXT, inode BIGINT, bytes BIGINT, PRIMARY KEY (machine, inode))
		WITH (source = 'machine', sources = 'exec-%')`,
	`CREATE TABLE power (machine TEXT PRIMARY KEY, watts BIGINT) WITH (source = 'machine', sources = 'exec-%')`,
}

// grid is the machines that are alive.
type grid struct {
	client                *client.Client
	schedulers, executors []*machine
	random                *rand.Rand
	// nextJob counts across all schedulers, so that a number alone names a job.
	nextJob int
}

func newGrid(c *client.Client, dir string) *grid {
	g := &grid{client: c, random: rand.New(rand.NewPCG(1, 2)), nextJob: firstJob}
	newMachine := func(name, format, table string) *machine {
		return &machine{name: name, dir: filepath.Join(dir, name), format: format, table: table, interval: interval}
	}
	for i := range schedulers {
		g.schedulers = append(g.schedulers, newMachine(fmt.Sprintf("sched-%d", i+1), "htcondor", "condor_events"))
	}
	for i := range executors {
		if name := fmt.Sprintf("exec-%02d", i+1); name != deadMachine {
			g.executors = append(g.executors, newMachine(name, "json", "running"))
		}
	}
	g.named(cutScheduler).interval = cutInterval
	return g
}

func (g *grid) machines() []*machine { return slices.Concat(g.schedulers, g.executors) }

func (g *grid) named(name string) *machine {
	all := g.machines()
	return all[slices.IndexFunc(all, func(m *machine) bool { return m.name == name })]
}

// prepare makes the tables, and logs the jobs before the mystery job.
func (g *grid) prepare(ctx context.Context) error {
	err := g.execAll(ctx, tables...)
	for err == nil && g.nextJob < mysteryJob {
		err = g.runAnywhere(time.Now().Add(-time.Duration(mysteryJob-g.nextJob) * time.Minute))
	}
	if err != nil {
		return err
	}
	return g.stageDeath(ctx)
}

func (g *grid) execAll(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := g.client.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// whileReporting runs an agent on each machine for as long as work takes. If one fails, work's context ends.
func (g *grid) whileReporting(ctx context.Context, log *slog.Logger, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, m := range g.machines() {
		group.Go(func() error {
			defer context.AfterFunc(ctx, m.link.mend)() // an agent sends what it has before it stops
			return m.runAgent(ctx, g.client.Server, log)
		})
	}
	group.Go(func() error {
		defer stop()
		return work(ctx)
	})
	return group.Wait()
}

const (
	condorTime = "2006-01-02 15:04:05Z"
	// condorEvents takes the job, its time, owner and execute machine.
	condorEvents = `000 (%[1]d.000.000) %[2]s Job submitted from host: <192.0.2.1:9618>
...
028 (%[1]d.000.000) %[2]s Job ad information event triggered.
Owner = %[3]q
...
001 (%[1]d.000.000) %[2]s Job executing on host: <192.0.2.2:9618?alias=%[4]s>
...
`
)

// run makes the next job happen: one machine logs that it was submitted, and another that it runs.
func (g *grid) run(scheduler, executor *machine, at time.Time) error {
	job, owner := g.nextJob, []string{"physics", "genomics", "climate"}[g.random.IntN(3)]
	g.nextJob++
	return errors.Join(
		scheduler.log(fmt.Sprintf(condorEvents, job, at.UTC().Format(condorTime), owner, executor.name)),
		executor.log(fmt.Sprintf(`{"job": %d, "since": %q}`+"\n", job, at.Format(time.RFC3339))))
}

// runAnywhere gives the machines their turns.
func (g *grid) runAnywhere(at time.Time) error {
	return g.run(g.schedulers[g.nextJob%len(g.schedulers)], g.executors[g.nextJob%len(g.executors)], at)
}

// runEverywhere gives each execute machine a job, from the schedulers that are not cut off.
func (g *grid) runEverywhere() (err error) {
	connected := slices.DeleteFunc(slices.Clone(g.schedulers), func(m *machine) bool { return m.name == cutScheduler })
	for i, executor := range g.executors {
		err = errors.Join(err, g.run(connected[i%len(connected)], executor, time.Now()))
	}
	return err
}

// await returns once a query has so many rows.
func (g *grid) await(ctx context.Context, count int, sql string, params ...any) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		rows, err := g.client.Query(ctx, client.Query{SQL: sql, Params: params, Report: "off"})
		found := 0
		if err == nil {
			for rows.Next() {
				found++
			}
			_, err = rows.Summary()
		}
		if err != nil {
			return fmt.Errorf("wait for the agents: %w", err)
		} else if found >= count {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// awaitJobs returns once all jobs are known to run, and all but so many to have been submitted.
func (g *grid) awaitJobs(ctx context.Context, unreported int) error {
	jobs := g.nextJob - firstJob
	if err := g.await(ctx, jobs, "SELECT job FROM running"); err != nil {
		return err
	}
	return g.await(ctx, jobs-unreported, "SELECT cluster FROM condor_jobs")
}
