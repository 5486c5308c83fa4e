package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

const (
	// A probe sends so many rows, at random times that are so far apart on average.
	probeRows  = 100
	probePause = 10 * time.Millisecond
	// Each beatEvery-th of its uploads is a heartbeat instead.
	beatEvery = 4
)

var probingTime = flag.Duration("probing", 8*time.Second, "how long each of the trials of priorities lasts")

// probing is a state in which a server is probed.
type probing struct {
	name string
	// flood is empty for an idle server.
	flood, probe client.Priority

	uploads, beats []time.Duration
	// These are the flood's.
	took           time.Duration
	taken, refused int64
}

// prober sends small uploads, one at a time, on a connection of its own.
type prober struct {
	server *server
	random *rand.Rand
	body   []byte
	stored int64
}

// probe counts the time of an upload from its first try to its receipt.
func (p *prober) probe(ctx context.Context, t *probing, until time.Time) error {
	for n := 1; time.Now().Before(until) && ctx.Err() == nil; n++ {
		time.Sleep(time.Duration(p.random.Int64N(int64(2 * probePause))))
		send, times := p.upload, &t.uploads
		if n%beatEvery == 0 {
			send, times = p.beat, &t.beats
		}
		took, err := timed(func() error { return send(ctx, t.probe) })
		if *times = append(*times, took); err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) beat(ctx context.Context, _ client.Priority) error {
	_, err := p.server.Upload(ctx, client.Upload{Source: "probe", Tables: []string{"alarms"}})
	return err
}

func (p *prober) upload(ctx context.Context, priority client.Priority) error {
	for p.stored += probeRows; ; {
		err := p.server.upload(ctx, client.Upload{Source: "probe", Priority: priority}, "alarms", p.body)
		refused, ok := errors.AsType[*client.Error](err)
		if !ok || refused.Status != http.StatusTooManyRequests {
			return err
		}
		time.Sleep(refused.RetryAfter)
	}
}

// run has the flood offer an upload every so often. It leaves the server with nothing to do.
func (t *probing) run(ctx context.Context, f *flood, p *prober, every, length time.Duration) error {
	began, taken, refused := time.Now(), f.acknowledged.Load(), f.refused.Load()
	group, running := errgroup.WithContext(ctx)
	if f.priority = t.flood; t.flood != "" {
		group.Go(func() error { return f.offer(running, 1<<62, every, began.Add(length)) })
	}
	group.Go(func() error { return p.probe(running, t, began.Add(length)) })
	err := group.Wait()
	t.took += time.Since(began)
	t.taken, t.refused = t.taken+f.acknowledged.Load()-taken, t.refused+f.refused.Load()-refused
	if err != nil {
		return err
	}
	// Each trial then starts from the same table, and the next one's idle server is idle.
	if _, err := f.check(ctx); err != nil {
		return err
	}
	return f.empty(ctx)
}

func (f *flood) empty(ctx context.Context) error {
	if f.acknowledged.Swap(0) == 0 {
		return nil
	}
	return errors.Join(f.server.execAll(ctx, "TRUNCATE readings"), f.server.Flush(ctx, client.Authority))
}

// benchPriorities times small uploads on an idle server, and beside twice as many rows as it can take and fold.
func benchPriorities(ctx context.Context, s setup, h *server) error {
	f := newFlood(s, h, 32)
	each, err := f.measure(ctx, 100)
	if err == nil {
		err = errors.Join(f.empty(ctx),
			h.execAll(ctx, "CREATE TABLE alarms (host TEXT, sensor BIGINT, value BIGINT) WITH (source = 'host')"))
	}
	if err != nil {
		return err
	}
	own := &server{Client: &client.Client{Server: h.Server, HTTP: &http.Client{Transport: &http.Transport{}}}}
	defer own.HTTP.CloseIdleConnections()
	p := &prober{server: own, random: rand.New(rand.NewPCG(s.seed, 1)), body: []byte("sensor,value\n")}
	for i := range probeRows {
		p.body = fmt.Appendf(p.body, "%d,%d\n", i, p.random.Int64N(1_000_000))
	}
	trials := []*probing{
		{name: "idle", probe: client.High},
		{name: "high beside low", flood: client.Low, probe: client.High},
		{name: "normal beside normal", flood: client.Normal, probe: client.Normal},
	}
	length := max(time.Duration(s.scale*float64(*probingTime)), 200*time.Millisecond)
	for range s.runs {
		for _, t := range trials {
			if err := t.run(ctx, f, p, each/2, length); err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
		}
	}
	var stored int64
	if err := errors.Join(h.scan(ctx, "SELECT count(*) FROM alarms", &stored), expect(stored, p.stored)); err != nil {
		return err
	}
	return printProbings(fmt.Sprintf("Uploads of %d rows, beside %.0f rows a second: twice what the server took and "+
		"folded. All acknowledged rows are there", probeRows, 2*float64(f.rows)/each.Seconds()), f.rows, trials)
}

func printProbings(title string, floodRows int64, trials []*probing) error {
	at := func(times []time.Duration, share float64) float64 {
		if len(times) == 0 {
			return 0
		}
		return milliseconds(slices.Sorted(slices.Values(times))[int(share*float64(len(times)-1))])
	}
	table := "\tuploads\tmedian ms\t99th ms\tratio\theartbeats' median\t99th\tflood's rows a second\t429s\t\n"
	for _, t := range trials {
		table += fmt.Sprintf("%s\t%d\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.0f\t%d\t\n", t.name, len(t.uploads),
			at(t.uploads, 0.5), at(t.uploads, 0.99), at(t.uploads, 0.99)/at(trials[0].uploads, 0.99),
			at(t.beats, 0.5), at(t.beats, 0.99), float64(t.taken*floodRows)/t.took.Seconds(), t.refused)
	}
	return printCells(title, table)
}

func benchClusterPriorities(ctx context.Context, s setup, backends *clustertest.Backends) error {
	c, err := startCluster(ctx, s, backends, 1, 1)
	if err == nil {
		err = benchPriorities(ctx, s, c.servers[0])
	}
	return errors.Join(err, c.stop())
}
