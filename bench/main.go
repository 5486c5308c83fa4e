// Command bench measures a real Hitherto server, or agent, beside its peers, in one run.
//
//	go run -C bench . [-scale 1] [-runs 5] [-peers=false] WORKLOAD...
//
// Each workload makes its data from a seed, fails unless every system gives the
// answer that the data implies, and runs the systems in turn.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// setup is what all workloads are given.
type setup struct {
	scale float64
	runs  int
	seed  uint64
	peers bool
	// dir holds all data, and binary is the server.
	dir, binary string
	// other is another build of the server, or "".
	other string
	// keep, unless it is "", is where the data of each server is left.
	keep string
}

func (s setup) scaled(n int) int { return max(1, int(float64(n)*s.scale)) }

type workload func(context.Context, setup) error

var workloads = map[string]workload{
	"agent":          benchAgent,
	"alerts":         benchAlerts,
	"arrow":          besidePostgres(benchArrow),
	"breadth":        benchBreadth,
	"cluster":        benchCluster,
	"coherency":      benchCoherency,
	"collectors":     benchCollectors,
	"curve":          onServer(benchCurve),
	"dialect":        besidePostgres(benchDialect),
	"engine":         onServer(benchEngine),
	"erase":          onServer(benchErase),
	"files":          benchFiles,
	"fleet":          besideClickHouse(benchFleet),
	"goals":          benchGoals,
	"history":        onServer(benchHistory),
	"verdict":        onServer(benchVerdict),
	"json":           besideClickHouse(benchJSON),
	"overload":       onServer(benchOverload),
	"load":           onServer(benchLoad),
	"lookup":         besidePostgres(benchLookup, lookupCache),
	"pairs":          besidePostgres(benchPairs),
	"priorities":     onServer(benchPriorities),
	"text":           benchText,
	"upserts":        besidePostgres(benchUpserts),
	"scan":           besideClickHouse(benchScan),
	"recency":        benchRecency,
	"rollups":        besideClickHouse(benchRollups),
	"rollup-uploads": onServer(benchRollupUploads),
	"soak":           benchSoak,
	"sources":        benchSources,
	"trees":          besidePostgres(benchTrees),
	"watches":        onServer(benchWatches),
	"windows":        benchWindows,
}

func main() {
	var s setup
	flag.Float64Var(&s.scale, "scale", 1, "multiply the number of rows by this")
	flag.IntVar(&s.runs, "runs", 5, "how many times each system runs")
	flag.Uint64Var(&s.seed, "seed", 1, "the seed of the data")
	flag.BoolVar(&s.peers, "peers", true, "also run the peers that need installing")
	flag.StringVar(&s.binary, "binary", "", "the build of hitherto to measure, instead of this checkout's")
	flag.StringVar(&s.keep, "keep", "", "a directory to leave the server's data in; fleet and json print their SQL too")
	flag.StringVar(&s.other, "other", "", "another build of hitherto, as the peer for engine")
	flag.Parse()
	if flag.NArg() == 0 || s.runs < 1 ||
		slices.ContainsFunc(flag.Args(), func(name string) bool { return workloads[name] == nil }) {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] WORKLOAD..., from", slices.Sorted(maps.Keys(workloads)))
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(s, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(s setup, names []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.dir, err = os.MkdirTemp(s.keep, "hitherto-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	if s.binary == "" && !slices.Equal(names, []string{"coherency"}) { // a simulation needs no server
		if s.binary, err = build(ctx, s.dir, "hitherto"); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := workloads[name](ctx, s); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
