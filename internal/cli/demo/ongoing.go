package demo

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay"
)

// After the scenes the grid can go on, so that each page of the console has something to show.

const (
	// awaitedMachine is expected, and never reports.
	awaitedMachine = "storage-1"
	usualWatts     = 350
)

// relayHolds has one for each relay. There are more than the server feeds itself, so that some feed others.
var relayHolds = []wire.Hold{
	{Tolerance: 1}, {Tolerance: 2}, {Tolerance: 2}, {Tolerance: 3}, {Tolerance: 5}, {Tolerance: 8},
	{Tolerance: 0.5, Where: "machine LIKE 'exec-0%'"},
}

func (d *demo) goOn(ctx context.Context, o Options) {
	d.do(func() error { return d.furnish(ctx) })
	for _, hold := range relayHolds {
		hold.Table, hold.Column = "power", "watts"
		d.do(func() error {
			return o.StartRelay(relay.Config{Server: d.client.Server, Fanout: 2, Holds: []wire.Hold{hold}})
		})
	}
	d.say("\nThe grid goes on until Ctrl-C, now with a goal, two views and %d relays. Its logs are in %s.",
		len(relayHolds), o.Dir)
	d.say("Open the console at http://%s, or try 'hitherto sources' or 'hitherto query'.", d.client.Server)
	d.do(func() error { return d.keepRunning(ctx) })
}

func (g *grid) furnish(ctx context.Context) error {
	return errors.Join(
		g.client.Expect(ctx, awaitedMachine),
		g.client.AddView(ctx, client.View{
			Name: "grid_power", SQL: totalPower, Tolerance: client.Tolerance{Amount: powerTolerance},
		}),
		g.client.AddView(ctx, client.View{
			Name: "jobs_by_owner", SQL: "SELECT owner, count(*) AS jobs FROM condor_jobs GROUP BY owner ORDER BY owner",
			Tolerance: client.Tolerance{Amount: 5, Percent: true},
		}),
		g.client.AddGoal(ctx, client.Goal{
			Name: "disk_usage", SQL: "SELECT machine, count(*) AS files, sum(bytes) AS bytes FROM files GROUP " +
				"BY machine ORDER BY bytes DESC",
			MaxStaleness: time.Minute, TargetLatency: 150 * time.Millisecond,
		}))
}

// keepRunning starts jobs, and changes files and power readings, until ctx ends.
func (g *grid) keepRunning(ctx context.Context) (err error) {
	jobs, files, power := time.Tick(2*time.Second), time.Tick(3*time.Second), time.Tick(125*time.Millisecond)
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case now := <-jobs:
			err = g.runAnywhere(now)
		case <-files:
			err = g.stageFiles(ctx, 200)
		case <-power:
			// The pull towards the usual keeps a reading from wandering off over the hours.
			m := g.executors[g.random.IntN(len(g.executors))]
			err = g.changePower(ctx, m, g.random.IntN(81)-40+(usualWatts-m.watts)/20)
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Ctrl-C is how it ends, and may interrupt an upload
	}
	return err
}
