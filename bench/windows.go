package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
)

const (
	windowWatches = 200
	// reruns is how many watches that do not compile follow those.
	reruns = 10
)

// benchWindows measures how well watches over sliding windows keep their bounds, on a server that has one core.
// The scale sets the length of the windows and of a run, and the runs follow each other without a break.
func benchWindows(ctx context.Context, s setup) error {
	h, err := newServer(s)
	if err != nil {
		return err
	}
	if runtime.NumCPU() > 1 { // which leaves the first to the clients
		h.command = append([]string{"taskset", "--cpu-list", fmt.Sprint(runtime.NumCPU() - 1)}, h.command...)
	}
	if err := h.start(ctx); err != nil {
		return err
	}
	return errors.Join(followWindows(ctx, s, h), h.stop())
}

func followWindows(ctx context.Context, s setup, h *server) error {
	t := newWebFleet(s.seed, time.Duration(s.scaled(300))*time.Second)
	if err := t.open(ctx, h); err != nil {
		return err
	}
	if err := followPanels(ctx, h, t, t.newPanels(windowWatches, false), s.runs*s.scaled(10)); err != nil {
		return err
	}
	fmt.Print("\nWith avg(DISTINCT 1) as a factor, which keeps them from compiling:")
	return followPanels(ctx, h, t, t.newPanels(reruns, true), s.runs*s.scaled(3))
}

// followPanels watches some for so many seconds, and audits them.
func followPanels(ctx context.Context, h *server, t *webFleet, panels []*panel, seconds int) error {
	stopTraffic := t.start(ctx, h)
	defer stopTraffic() //nolint:errcheck // it is called again, unless something else fails first
	a := newAudience(ctx, panels)
	defer a.leave() //nolint:errcheck // likewise
	took, err := timed(func() error { return a.subscribe(h) })
	if err != nil {
		return err
	}
	time.Sleep(3 * time.Second)

	runtime.GC() // the clients stand for other machines, whose collections would not hold pushes up
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after usage
	idle, err := h.metrics(ctx)
	if err = errors.Join(err, before.read(h)); err != nil {
		return err
	}
	time.Sleep(time.Duration(seconds) * time.Second)
	busy, err := h.metrics(ctx)
	err = errors.Join(err, after.read(h))
	time.Sleep(time.Second) // for the pushes that are on their way
	if err = errors.Join(err, a.leave(), stopTraffic()); err != nil {
		return err
	}
	debug.SetGCPercent(100)
	v, err := auditPanels(t, panels, before.at, after.at)
	if err != nil {
		return err
	}

	length := after.at.Sub(before.at).Seconds()
	grown := func(metric string) float64 { return busy[metric] - idle[metric] }
	fmt.Printf("\n%d different watches over up to %s of %d rows a second were set up in %.1f s.\n",
		len(panels), t.span, trafficRows*trafficUploads, took.Seconds())
	fmt.Printf("For %.1f s, %.0f were compiled, %.0f queries were run, and there were %.0f pushes a second. "+
		"Each was right for its seq and instant.\n",
		length, busy[compiledMetric], grown(runsMetric), float64(v.pushes)/length)
	fmt.Printf("The server used %.2f cores and ended with %.0f MB; the benchmark used %.2f cores.\n",
		(after.server-before.server).Seconds()/length, busy["process_resident_memory_bytes"]/1e6,
		(after.bench-before.bench).Seconds()/length)
	slices.Sort(v.fidelities)
	own := 1 - grown("hitherto_watch_out_of_bound_seconds_total")/grown("hitherto_watch_seconds_total")
	fmt.Printf("Fidelity, from the sending of each upload to the arrival of each push: %.4f, "+
		"and %.4f for the worst watch. The server's own metric gives %.4f.\n", v.fidelity(), v.fidelities[0], own)
	return nil
}
