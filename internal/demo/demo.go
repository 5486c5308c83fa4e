// Package demo simulates a small compute grid against a real server, and shows
// with real queries what recency reports and staleness are for.
package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Demo is a grid and its audience. Its first error sticks, and skips the rest of the story.
type Demo struct {
	*grid
	out io.Writer
	err error
}

// New returns a demo that uses an empty server.
func New(c *client.Client, out io.Writer) *Demo {
	return &Demo{grid: newGrid(c), out: out}
}

// Tell sets up the grid and shows the scenes.
func (d *Demo) Tell(ctx context.Context) error {
	d.say("A grid of %d schedulers and %d execute machines reports its jobs and files to a Hitherto server.", schedulers, executors)
	d.say("Some machines are slow, and one is dead.")
	for _, sql := range tables {
		d.do(func() error {
			_, err := d.client.Exec(ctx, sql)
			return err
		})
	}
	d.do(func() error { return d.reportAll(ctx, 1) })
	d.mysteryJob(ctx)
	d.oneMachine(ctx)
	d.freshAndStale(ctx)
	return d.err
}

func (d *Demo) mysteryJob(ctx context.Context) {
	const unsubmitted = "SELECT job, machine FROM running WHERE job NOT IN (SELECT job FROM submitted)"
	submission := fmt.Sprintf("SELECT scheduler, owner FROM submitted WHERE job = %d", mysteryJob)
	d.say("\n1. A job seems to run without having been submitted\n")
	d.ask(ctx, unsubmitted, 0)
	d.say("An intruder? Ask for its submission, and read the report:\n")
	d.ask(ctx, submission, 0)
	d.say("Only a scheduler could change that answer, and %s has not yet reported the minutes in which", slowScheduler)
	d.say("the job began. The answer is not wrong, but early. Once %s has caught up:\n", slowScheduler)
	d.named(slowScheduler).lag = 2 * time.Second
	d.do(func() error { return d.report(ctx, d.named(slowScheduler)) })
	d.ask(ctx, submission, 0)
}

func (d *Demo) oneMachine(ctx context.Context) {
	d.say("2. A question about one machine lists only that machine\n")
	d.ask(ctx, "SELECT count(*) AS jobs FROM running WHERE machine = 'exec-05'", 0)
	d.say("%s is dead, but it cannot change this answer, so it is not in the report.\n", deadMachine)
}

func (d *Demo) freshAndStale(ctx context.Context) {
	const total = "SELECT count(*) AS files, sum(bytes) AS bytes FROM files"
	d.say("3. One query, fresh and stale\n")
	d.say("The pipeline folds all files into their fastest form. Then, while it is held, a twentieth of them change.\n")
	d.do(func() error { return d.client.Pause(ctx) })
	d.do(func() error { return d.client.Flush(ctx, client.Authority) })
	d.do(func() error { return d.reportAll(ctx, 20) })
	// The first query verifies and prepares files, which would flatter the second.
	d.do(func() error {
		_, err := d.client.Exec(ctx, total)
		return err
	})
	fresh, stale := d.ask(ctx, total, 0), d.ask(ctx, total, 5*time.Minute)
	d.do(func() error { return d.client.Resume(ctx) })
	d.say("Fresh took %.0f ms, and stale %.0f ms. Each is the exact answer as of its own snapshot, and each report is too.",
		fresh.Stats.ElapsedMS, stale.Stats.ElapsedMS)
}

// KeepReporting has the machines go on until ctx ends.
func (d *Demo) KeepReporting(ctx context.Context) error {
	for job := mysteryJob + 1; ; job++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(2 * time.Second):
		}
		d.run(job, d.machines[job%schedulers], d.machines[schedulers+job%executors], time.Now())
		if err := d.reportAll(ctx, 0); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func (d *Demo) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func (d *Demo) say(format string, args ...any) {
	d.do(func() error {
		_, err := fmt.Fprintf(d.out, format+"\n", args...)
		return err
	})
}

// ask shows a query and its answer as hitherto query would.
func (d *Demo) ask(ctx context.Context, sql string, maxStaleness time.Duration) (summary client.Summary) {
	flag := ""
	if maxStaleness > 0 {
		flag = fmt.Sprintf(" --max-staleness %.0fm", maxStaleness.Minutes())
	}
	d.say("$ hitherto query%s %q", flag, sql)
	var count int64
	d.do(func() error {
		rows, err := d.client.Query(ctx, client.Query{SQL: sql, MaxStaleness: maxStaleness})
		if err != nil {
			return err
		}
		defer rows.Close()
		if count, err = terminal.Table(d.out, rows); err == nil {
			summary, err = rows.Summary()
		}
		return err
	})
	d.say("%s", terminal.Summary(summary, count, time.Now(), false))
	return summary
}
