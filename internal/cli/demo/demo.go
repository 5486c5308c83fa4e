// Package demo runs a small compute grid, with real logs, agents and a real server,
// and shows with real queries what final answers, recency reports, staleness and watches are for.
package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Options say where the demo runs.
type Options struct {
	// Client is for an empty server.
	Client *client.Client
	// Dir gets a directory for each machine.
	Dir string
	Out io.Writer
	// Log is the agents'.
	Log *slog.Logger
	// KeepRunning has the grid go on after the scenes, until the context ends.
	KeepRunning bool
	// StartRelay is needed only then. Whoever gives it stops the relays.
	StartRelay func(relay.Config) error
}

// demo is a grid and its audience. Its first error sticks, and skips the rest of the story.
type demo struct {
	*grid
	out io.Writer
	err error
}

// Run sets up the grid and shows the scenes.
func Run(ctx context.Context, o Options) error {
	d := &demo{grid: newGrid(o.Client, o.Dir), out: o.Out}
	d.say("A simulated grid of %d schedulers and %d execute machines reports to a Hitherto server. "+
		"The schedulers write", schedulers, executors)
	d.say("HTCondor job logs and the others JSON logs, in real files, and a real agent follows each.")
	d.say("The exception is %s: a staged upload makes it seem to have died days ago.", deadMachine)
	if d.do(func() error { return d.prepare(ctx) }); d.err != nil {
		return d.err
	}
	began := time.Now().Format(time.RFC3339Nano)
	return d.whileReporting(ctx, o.Log, func(ctx context.Context) error {
		d.do(func() error {
			return d.await(ctx, len(d.machines()), "FROM hitherto.sources WHERE recency >= $1::TIMESTAMPTZ", began)
		})
		d.do(func() error {
			return d.execAll(ctx, "ALTER TABLE condor_events SET (sources = 'sched-%')",
				"ALTER TABLE condor_jobs SET (sources = 'sched-%')")
		})
		d.mysteryJob(ctx)
		d.oneMachine(ctx)
		d.freshAndStale(ctx)
		d.watchPower(ctx)
		if o.KeepRunning {
			d.goOn(ctx, o)
		}
		return d.err
	})
}

func (d *demo) mysteryJob(ctx context.Context) {
	const unsubmitted = "SELECT job, machine FROM running WHERE job NOT IN (SELECT cluster FROM condor_jobs)"
	submission := fmt.Sprintf("SELECT source, owner FROM condor_jobs WHERE cluster = %d", mysteryJob)
	scheduler := d.named(cutScheduler)
	scheduler.link.cut()
	d.do(func() error {
		return d.await(ctx, 1, "FROM hitherto.sources WHERE source = $1 AND state = 'silent'", cutScheduler)
	})
	d.do(func() error { return d.run(scheduler, d.named("exec-05"), time.Now()) })
	count := fmt.Sprintf("SELECT count(*) AS events FROM condor_events WHERE time < '%s'",
		time.Now().Add(time.Second).Format(time.RFC3339))
	// Every agent then has rows to send, and so reports without waiting for its next heartbeat.
	d.do(d.runEverywhere)
	d.do(func() error { return d.awaitJobs(ctx, 1) })
	d.do(func() error {
		return d.await(ctx, schedulers-1, "FROM recency($$"+count+"$$) WHERE NOT pending")
	})
	d.say("\n1. Can this number be used yet?\n")
	d.ask(ctx, client.Query{SQL: count})
	d.say("The demo has cut the link of %s. Meanwhile a job seems to run without having been submitted:\n",
		cutScheduler)
	d.ask(ctx, client.Query{SQL: unsubmitted})
	d.say("An intruder? Ask for its submission, and read the report:\n")
	d.ask(ctx, client.Query{SQL: submission})
	d.say("Only a scheduler could change that answer, and %s is behind. The answer is not wrong, but early.",
		cutScheduler)
	d.say("Once the link is back, its agent catches up, and the count is final:\n")
	scheduler.link.mend()
	d.ask(ctx, client.Query{SQL: count, WaitFinal: true, Timeout: time.Minute})
	d.do(func() error { return d.awaitJobs(ctx, 0) })
	d.ask(ctx, client.Query{SQL: submission})
}

func (d *demo) oneMachine(ctx context.Context) {
	d.say("2. A question about one machine lists only that machine\n")
	d.ask(ctx, client.Query{SQL: "SELECT count(*) AS jobs FROM running WHERE machine = 'exec-05'"})
	d.say("%s is dead, but it cannot change this answer, so it is not in the report.\n", deadMachine)
}

func (d *demo) freshAndStale(ctx context.Context) {
	const total = "SELECT count(*) AS files, sum(bytes) AS bytes FROM files"
	d.say("3. One query, fresh and stale\n")
	d.say("The demo makes up an inventory of %d million files, and uploads it directly, not through the agents.",
		executors*filesPerMachine/1_000_000)
	d.say("The pipeline folds it into its fastest form. Then, while that is held, a twentieth of the files change.\n")
	d.do(func() error { return d.stageFiles(ctx, 1) })
	d.do(func() error { return d.client.Pause(ctx) })
	d.do(func() error { return d.client.Flush(ctx, client.Authority) })
	d.do(func() error { return d.stageFiles(ctx, 20) })
	// The first query verifies and prepares files, which would flatter the second.
	d.do(func() error {
		_, err := d.client.Exec(ctx, total)
		return err
	})
	fresh := d.ask(ctx, client.Query{SQL: total})
	stale := d.ask(ctx, client.Query{SQL: total, MaxStaleness: 5 * time.Minute})
	d.do(func() error { return d.client.Resume(ctx) })
	d.say("Fresh took %.0f ms, and stale %.0f ms. Each is the exact answer as of its own snapshot, "+
		"and each report is too.",
		fresh.Stats.ElapsedMS, stale.Stats.ElapsedMS)
}

func (d *demo) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func (d *demo) say(format string, args ...any) {
	d.do(func() error {
		_, err := fmt.Fprintf(d.out, format+"\n", args...)
		return err
	})
}

// ask shows a query and its answer as hitherto query would.
func (d *demo) ask(ctx context.Context, q client.Query) (summary client.Summary) {
	flag := ""
	if q.WaitFinal {
		flag = " --wait-final"
	} else if q.MaxStaleness > 0 {
		flag = fmt.Sprintf(" --max-staleness %.0fm", q.MaxStaleness.Minutes())
	}
	d.say("$ hitherto query%s %q", flag, q.SQL)
	var count int64
	d.do(func() error {
		rows, err := d.client.Query(ctx, q)
		if err != nil {
			return err
		}
		defer rows.Close()
		if count, err = terminal.Table(d.out, rows, nil); err == nil {
			summary, err = rows.Summary()
		}
		return err
	})
	d.say("%s", terminal.Summary(summary, count, time.Now(), false))
	return summary
}
