package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "how long soak lasts, at scale 1")

// gauges are what must stay level. Each may end higher than it was by a share, and by some more.
var gauges = []struct {
	name, metric string
	unit, slack  float64
}{
	{"memory MB", "process_resident_memory_bytes", 1e6, 10},
	{"engine's memory MB", "hitherto_engine_process_resident_memory_bytes", 1e6, 10},
	{"engine's open files", "hitherto_engine_process_open_fds", 1, 10},
	{"open files", "process_open_fds", 1, 10},
	{"goroutines", "go_goroutines", 1, 10},
	{"files on disk", "", 1, 10},
}

const soakGrowth = 0.1

// benchSoak kills the server at random for the first half of its time.
// A leak shows in the second, since each kill would hide one.
func benchSoak(ctx context.Context, s setup, h *server) error {
	long := max(4*time.Second, time.Duration(float64(*soakTime)*min(1, s.scale)))
	f, err := newSoakFleet(ctx, h, s.scaled(10_000), min(5*time.Second, long/8))
	if err != nil {
		return err
	}
	began := time.Now()
	group, running := errgroup.WithContext(ctx)
	loaded, stop := context.WithDeadline(running, began.Add(long))
	defer stop()
	f.start(running, loaded, group)
	var kills int
	var samples [4][][]float64
	group.Go(func() error {
		random := rand.New(rand.NewPCG(s.seed, 0))
		for nextKill := began.Add(long / 40); loaded.Err() == nil; time.Sleep(long / 240) {
			now := time.Now()
			if now.After(nextKill) && now.Before(began.Add(long*9/20)) {
				_ = h.process.Process.Kill() // Wait reports only that it was killed
				_ = h.process.Wait()
				if err := h.start(ctx); err != nil {
					return err
				}
				kills, nextKill = kills+1, time.Now().Add(time.Duration(random.Float64()*float64(long)/20))
			}
			sample, err := h.gauge(ctx)
			if err != nil {
				return err
			}
			quarter := min(3, 4*time.Since(began)/long)
			samples[quarter] = append(samples[quarter], sample)
		}
		return nil
	})
	if err := errors.Join(group.Wait(), f.audit(ctx)); err != nil {
		return err
	}
	return printSoak(fmt.Sprintf("%s, with %d kills. %s", long, kills, f), samples, s.scale >= 1)
}

func (h *server) gauge(ctx context.Context) ([]float64, error) {
	metrics, err := h.metrics(ctx)
	if err != nil {
		return nil, err
	}
	// Files come and go meanwhile.
	_ = filepath.WalkDir(h.dir, func(string, fs.DirEntry, error) error {
		metrics[""]++
		return nil
	})
	sample := make([]float64, len(gauges))
	for i, g := range gauges {
		sample[i] = metrics[g.metric] / g.unit
	}
	return sample, nil
}

func printSoak(title string, samples [4][][]float64, judge bool) (err error) {
	table := "median, and most\tfirst quarter\tsecond\tthird\tlast\t\n"
	for i, g := range gauges {
		var medians []float64
		table += g.name + "\t"
		for _, quarter := range samples {
			var values []float64
			for _, sample := range quarter {
				values = append(values, sample[i])
			}
			medians = append(medians, quantile(values, 0.5))
			table += fmt.Sprintf("%.0f, %.0f\t", quantile(values, 0.5), quantile(values, 1))
		}
		table += "\n"
		if judge && medians[3] > medians[2]*(1+soakGrowth)+g.slack {
			err = errors.Join(err, fmt.Errorf("%s went from %.0f to %.0f", g.name, medians[2], medians[3]))
		}
	}
	return errors.Join(printCells(title, table), err)
}
