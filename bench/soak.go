package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

var (
	soakTime  = flag.Duration("soak", 30*time.Minute, "how long soak lasts, at scale 1")
	soakTrace = flag.Bool("soak-trace", false, "print each sample that soak takes")
)

const (
	soakBudget = "1GB"
	// soakCap is the most bytes that the server and its engine may have resident, each at its own peak.
	soakCap    = 1.5e9
	soakGrowth = 0.1
)

// gauges are what must stay level. Each may end higher than it was by soakGrowth, and by some slack.
var gauges = []struct {
	name, metric string
	unit, slack  float64
}{
	{"memory MB", "process_resident_memory_bytes", 1e6, 10},
	{"engine's memory MB", "hitherto_engine_process_resident_memory_bytes", 1e6, 10},
	{"open files", "process_open_fds", 1, 10},
	{"engine's open files", "hitherto_engine_process_open_fds", 1, 10},
	{"goroutines", "go_goroutines", 1, 10},
	{"files on disk", "disk files", 1, 10},
	{"disk MB", "disk bytes", 1e6, 10},
}

// soakRecord is what has been seen of the server.
type soakRecord struct {
	// quarters has the samples of the gauges.
	quarters [4][][]float64
	kills    int
	peak     int64
	// cores is its share of one in the second half.
	cores float64
}

func benchSoak(ctx context.Context, s setup) (err error) {
	// A smaller scale shortens it by far more, since CI has only seconds.
	long := max(3*time.Second, time.Duration(float64(*soakTime)*min(1, s.scale*s.scale)))
	f, err := startSoakFleet(ctx, s, long)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.stop()) }()
	group, running := errgroup.WithContext(ctx)
	loaded, stop := context.WithTimeout(running, long)
	defer stop()
	f.start(running, loaded, group)
	var r soakRecord
	group.Go(func() error { return r.observe(ctx, loaded, f, rand.New(rand.NewPCG(s.seed, 0))) })
	if err := group.Wait(); err != nil {
		return err
	}
	title := fmt.Sprintf("%s, with %d kills. %s.\nThe server and its engine had at most %d MB, and took %.2f of a core",
		long, r.kills, f, r.peak/1e6, r.cores)
	err = printCells(title, r.table())
	if err != nil || s.scale < 1 {
		return err
	}
	return errors.Join(r.checkLevel(), f.checkAlerts(ctx))
}

// observe kills the server at random in the first quarter. A leak shows only later, since each kill would hide one.
func (r *soakRecord) observe(ctx, loaded context.Context, f *soakFleet, random *rand.Rand) error {
	began, nextKill := time.Now(), f.long/40
	var usedAtHalf time.Duration
	for bell.Sleep(loaded, max(f.long/900, 50*time.Millisecond)) == nil {
		pid, passed := f.process.Process.Pid, time.Since(began)
		sample, err := f.gauge(ctx)
		used, usedErr := cpuTime(pid)
		peak, _ := peakMemory(pid) // cpuTime fails too if it is not known
		if r.peak = max(r.peak, peak); r.peak > soakCap {
			err = fmt.Errorf("the server and its engine had %d MB after %s", r.peak/1e6, passed)
		}
		if err := errors.Join(err, usedErr); err != nil {
			return err
		}
		quarter := min(3, 4*passed/f.long)
		if r.quarters[quarter] = append(r.quarters[quarter], sample); quarter < 2 {
			usedAtHalf = used
		}
		r.cores = float64(used-usedAtHalf) / float64(f.long/2)
		if quarter == 0 && passed > nextKill {
			if err := f.kill(ctx); err != nil {
				return err
			}
			pause := max(time.Second, time.Duration(random.Int64N(int64(f.long/20))))
			r.kills, nextKill = r.kills+1, time.Since(began)+pause
		}
	}
	return nil
}

func (h *server) gauge(ctx context.Context) ([]float64, error) {
	metrics, err := h.metrics(ctx)
	if err != nil {
		return nil, err
	}
	files, bytes := directorySize(h.dir)
	metrics["disk files"], metrics["disk bytes"] = float64(files), float64(bytes)
	sample := make([]float64, len(gauges))
	for i, g := range gauges {
		sample[i] = metrics[g.metric] / g.unit
	}
	if *soakTrace {
		fmt.Fprintf(os.Stderr, "%s %.0f\n", time.Now().Format(time.TimeOnly), sample)
	}
	return sample, nil
}

func (r *soakRecord) quantile(gauge, quarter int, q float64) float64 {
	var values []float64
	for _, sample := range r.quarters[quarter] {
		values = append(values, sample[gauge])
	}
	return quantile(values, q)
}

func (r *soakRecord) table() string {
	table := "median, and most\tfirst quarter\tsecond\tthird\tlast\t\n"
	for i, g := range gauges {
		table += g.name + "\t"
		for quarter := range r.quarters {
			table += fmt.Sprintf("%.0f, %.0f\t", r.quantile(i, quarter, 0.5), r.quantile(i, quarter, 1))
		}
		table += "\n"
	}
	return table
}

func (r *soakRecord) checkLevel() (err error) {
	for i, g := range gauges {
		third, last := r.quantile(i, 2, 0.5), r.quantile(i, 3, 0.5)
		if last > third*(1+soakGrowth)+g.slack {
			err = errors.Join(err, fmt.Errorf("%s went from %.0f to %.0f", g.name, third, last))
		}
	}
	return err
}
