package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

// benchAgent measures the agent alone, against a sink that discards: on a backlog, and with nothing to do.
func benchAgent(ctx context.Context, s setup) error {
	binary, err := build(ctx, s.dir, "hitherto-agent", "CGO_ENABLED=0")
	if err != nil {
		return err
	}
	if err := measureBacklog(ctx, s, binary); err != nil {
		return err
	}
	return measureIdle(ctx, s, binary)
}

// writeJSONLog writes lines of about 150 bytes, and returns their size.
func writeJSONLog(path string, lines int, random *rand.Rand) (size int, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	w := bufio.NewWriter(file)
	levels := []string{"info", "info", "info", "debug", "warn", "error"}
	at := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	for range lines {
		at = at.Add(time.Duration(random.IntN(2000)) * time.Microsecond)
		n, _ := fmt.Fprintf(w,
			`{"time":"%s","level":"%s","service":"svc-%d","status":%d,"millis":%d,"message":"GET /api/v1/items/%d `+
				`for user %06x"}`+"\n", // Flush has the error
			at.Format(time.RFC3339Nano), levels[random.IntN(len(levels))], random.IntN(40), 200+100*random.IntN(4),
			random.IntN(5000), random.IntN(100_000), random.IntN(1<<24))
		size += n
	}
	// Otherwise the file would be written back while the first shipper runs.
	return size, errors.Join(w.Flush(), file.Sync(), file.Close())
}

func measureBacklog(ctx context.Context, s setup, binary string) (err error) {
	lines, path := s.scaled(2_000_000), filepath.Join(s.dir, "backlog.log")
	size, err := writeJSONLog(path, lines, rand.New(rand.NewPCG(s.seed, 0)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(path)) }()

	var contenders []*contender
	costs := map[string][]shipment{}
	enter := func(name string, p shipper) {
		contenders = append(contenders, &contender{name: name, run: func() (time.Duration, error) {
			cost, err := p.ship(ctx, s, path, lines, nil)
			costs[name] = append(costs[name], cost)
			return cost.took, err
		}})
	}
	if s.peers {
		rsyslog, err := rsyslogShipper()
		if err != nil {
			return err
		}
		enter("rsyslog, imfile to omfwd", rsyslog)
	}
	enter("hitherto-agent", agentShipper(binary, false))
	enter("hitherto-agent, with zstd", agentShipper(binary, true))
	const title = "%d JSON lines (%d MB), from the start of the process until the last has arrived"
	if err := compare(fmt.Sprintf(title, lines, size/1e6), s.runs, contenders...); err != nil {
		return err
	}
	table := "\tlines a second\tmedian CPU seconds\tpeak MB\t\n"
	for _, c := range contenders {
		var cpu contender
		var peak int64
		for _, cost := range costs[c.name] {
			cpu.times, peak = append(cpu.times, cost.cpu), max(peak, cost.peakBytes)
		}
		table += fmt.Sprintf("%s\t%.0f\t%.2f\t%d\t\n",
			c.name, float64(lines)/c.median().Seconds(), cpu.median().Seconds(), peak/1e6)
	}
	return printCells("What that cost the sender", table)
}

func measureIdle(ctx context.Context, s setup, binary string) (err error) {
	const files, linesEach = 1000, 10
	dir, err := os.MkdirTemp(s.dir, "idle-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	random := rand.New(rand.NewPCG(s.seed, 1))
	for i := range files {
		if _, err := writeJSONLog(filepath.Join(dir, fmt.Sprint(i, ".log")), linesEach, random); err != nil {
			return err
		}
	}
	span := time.Duration(min(s.scaled(30), 30)) * time.Second
	var used time.Duration
	cost, err := agentShipper(binary, false).ship(ctx, s, filepath.Join(dir, "*.log"), files*linesEach,
		func(pid int) error {
			before, err := cpuTime(pid)
			if err != nil {
				return err
			}
			if err := bell.Sleep(ctx, span); err != nil {
				return err
			}
			after, err := cpuTime(pid)
			used = after - before
			return err
		})
	if err == nil {
		fmt.Printf(
			"\nIdle on %d files for %s, the agent used %.2f%% of one core. From its start it took at most %d MB.\n",
			files, span, 100*used.Seconds()/span.Seconds(), cost.peakBytes/1e6)
	}
	return err
}
