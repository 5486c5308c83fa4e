package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// benchWatches measures how soon an upload reaches the clients of many compiled watches.
// The scale sets the number of watches and the length of a run, but not the rate of updates.
// The runs follow each other without a break.
func benchWatches(ctx context.Context, s setup, h *server) error {
	// All watches start in the middle of their bounds, and need a while to reach their steady rate.
	warmUp, length := max(1, s.scaled(4)), s.runs*s.scaled(10)
	f := newFloor(s.seed, warmUp+length)
	if err := f.open(ctx, h); err != nil {
		return err
	}

	baskets := f.newBaskets(s.scaled(10_000))
	a := newAudience(ctx, baskets)
	defer a.leave() //nolint:errcheck // it is called again, unless something else fails first
	took, err := timed(func() error { return a.subscribe(h) })
	if err != nil {
		return err
	}
	var started usage
	idle, err := h.waitUntilCompiled(ctx, len(baskets))
	if err = errors.Join(err, started.read(h)); err != nil {
		return err
	}
	peak, _ := peakMemory(h.process.Process.Pid)
	fmt.Printf("\n%d watches of %d items were set up in %.1f s. The server and its engine had used %.1f s of a core, "+
		"and at most %d MB.\n", len(baskets), basketItems, took.Seconds(), started.server.Seconds(), peak/1e6)

	// The clients stand for other machines, whose collections would not take the server's cores.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))

	var before, after usage
	first := warmUp * uploadsPerSecond
	if err := f.run(ctx, h, first, func() error { return before.read(h) }); err != nil {
		return err
	}
	if err := after.read(h); err != nil {
		return err
	}
	a.waitForQuiet()
	busy, err := h.metrics(ctx)
	if err := errors.Join(err, a.leave()); err != nil {
		return err
	}
	compiled, runs := busy[compiledMetric], busy[runsMetric]-idle[runsMetric]
	if compiled != idle[compiledMetric] || runs != 0 {
		return fmt.Errorf("%.0f of %d watches stayed compiled, and the updates ran %.0f queries",
			compiled, len(baskets), runs)
	}
	d, err := audit(f, baskets, before.at)
	if err != nil {
		return err
	}
	seconds := after.at.Sub(before.at).Seconds()
	fmt.Printf(
		"For %.1f s: %.0f updates a second, in uploads of %d rows, and %.0f pushes a second. No query was run.\n",
		seconds, float64((len(f.uploads)-first)*uploadRows)/seconds, uploadRows, float64(len(d.namedSent))/seconds)
	fmt.Printf("Every push was right for its seq, and every watch ended within its bound. %d pushes were needless.\n",
		d.needless)
	fmt.Printf("The server used %.2f cores and ended with %.0f MB; the benchmark used %.2f cores.\n",
		(after.server-before.server).Seconds()/seconds, busy["process_resident_memory_bytes"]/1e6,
		(after.bench-before.bench).Seconds()/seconds)
	return printDelays(d, f.uploads[first:])
}

func printDelays(d delays, uploads []*priceUpload) error {
	var late, acknowledged []time.Duration
	for _, u := range uploads {
		late, acknowledged = append(late, u.sent.Sub(u.due)), append(acknowledged, u.acknowledged.Sub(u.sent))
	}
	table := "\tcount\tmedian ms\t99th percentile\tmost\t\n"
	row := func(name string, times []time.Duration) {
		if n := len(times); n > 0 {
			slices.Sort(times)
			table += fmt.Sprintf("%s\t%d\t%.1f\t%.1f\t%.1f\t\n",
				name, n, milliseconds(times[n/2]), milliseconds(times[n*99/100]), milliseconds(times[n-1]))
		}
	}
	row("push, from sending the upload that broke the bound", d.causeSent)
	row("from its acknowledgement", d.causeAcknowledged)
	row("push, from sending the upload that it names", d.namedSent)
	row("from its acknowledgement", d.namedAcknowledged)
	row("out of the bound and back, before any push", d.excursions)
	row("upload, from sending to acknowledgement", acknowledged)
	row("upload, from its time in the schedule to sending", late)
	return printCells("Delays. The first line is the time from upload to push", table)
}

// usage is the processor time used up to an instant.
type usage struct {
	at            time.Time
	server, bench time.Duration
}

func (u *usage) read(h *server) (err error) {
	u.at = time.Now()
	if u.server, err = cpuTime(h.process.Process.Pid); err == nil {
		u.bench, err = cpuTime(os.Getpid())
		u.bench -= u.server // which is its child
	}
	return err
}

const (
	compiledMetric = `hitherto_watch_queries{route="compiled"}`
	runsMetric     = "hitherto_watch_runs_total"
)

func (h *server) waitUntilCompiled(ctx context.Context, watches int) (metrics map[string]float64, err error) {
	err = waitUntil(ctx, func() (err error) {
		metrics, err = h.metrics(ctx)
		if err == nil && metrics[compiledMetric] != float64(watches) {
			err = fmt.Errorf("only %.0f of %d watches are compiled", metrics[compiledMetric], watches)
		}
		return err
	})
	return metrics, err
}

// metrics returns the samples of /metrics by their names, with labels.
func (h *server) metrics(ctx context.Context) (map[string]float64, error) {
	body, err := h.request(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(body)
	samples := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		var name string
		var value float64
		if n, _ := fmt.Sscan(line, &name, &value); n == 2 {
			samples[name] = value
		}
	}
	_, ok := samples[runsMetric]
	if !ok && err == nil {
		err = errors.New("/metrics has no " + runsMetric)
	}
	return samples, errors.Join(err, body.Close())
}
