package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	scheduler = "scheduler"
	// The first 1/warmUp of a trial does not count for the errors of predictions.
	warmUp = 6
)

var (
	trialTime = flag.Duration("trial", 4*time.Minute,
		"how long each pipeline is under load in goals and overload, at scale 1")
	tightness = flag.Float64("interactive", 3,
		"the target of the interactive client in goals, as a multiple of its idle time")
	pipelines = flag.String("pipelines", scheduler+",always-fold,never-fold", "those that goals compares")
)

func (s setup) trialTime() time.Duration { return time.Duration(float64(*trialTime) * min(1, s.scale)) }

// trial is what came of one pipeline's time under load.
type trial struct {
	pipeline string
	began    time.Time
	// replies has those of each asker.
	replies [][]reply
	truth   *history
	steps   []client.Step
	written float64
	cpu     time.Duration
}

// benchGoals has three clients query a table under sustained upserts, with the scheduler and with two fixed rules.
func benchGoals(ctx context.Context, s setup) error {
	askers := newAskers()
	values, err := prepareGoals(ctx, s, askers)
	if err != nil {
		return err
	}
	rule, err := buildIn(ctx, ".", s.dir, "./rule")
	if err != nil {
		return err
	}
	var trials []*trial
	for pipeline := range strings.SplitSeq(*pipelines, ",") {
		h, err := newServer(s)
		if err == nil {
			err = os.CopyFS(h.dir, os.DirFS(filepath.Join(s.dir, "folded")))
		}
		if err != nil {
			return err
		}
		if pipeline != scheduler {
			h.command = []string{rule, pipeline, h.dir, h.Server}
		}
		if err := h.start(ctx); err != nil {
			return err
		}
		t := &trial{pipeline: pipeline}
		if err := errors.Join(t.run(ctx, s, h, askers, values), h.stop()); err != nil {
			return fmt.Errorf("%s: %w", pipeline, err)
		}
		trials = append(trials, t)
	}
	return errors.Join(printTrials(s, len(values), askers, trials), printPredictions(s, askers, trials[0]),
		os.RemoveAll(filepath.Join(s.dir, "folded")))
}

// prepareGoals leaves a folded table in the directory "folded", and times each asker's query on it.
func prepareGoals(ctx context.Context, s setup, askers []*asker) (values []int32, err error) {
	h, err := startServer(ctx, s)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, h.end(), os.Rename(h.dir, filepath.Join(s.dir, "folded"))) }()
	r := newReadings(s, h, s.scaled(20_000_000))
	if err := r.fill(ctx); err != nil {
		return nil, err
	}
	for _, a := range askers {
		idle := &contender{name: a.name, run: func() (time.Duration, error) {
			answer, err := a.ask(ctx, h, r.random)
			return answer.took, err
		}}
		if err := race(3*s.runs, idle); err != nil {
			return nil, err
		}
		a.idle = idle.median()
	}
	// Those runs, with no target, are not to count as goals.
	goals, err := h.Goals(ctx)
	for _, g := range goals {
		err = errors.Join(err, h.DropGoal(ctx, g.Name))
	}
	return r.values, err
}

func (t *trial) run(ctx context.Context, s setup, h *server, askers []*asker, values []int32) (err error) {
	if t.truth, err = newHistory(ctx, h, values); err != nil {
		return err
	}
	// The first query after a start verifies all the files.
	if _, err := h.Exec(ctx, "SELECT count(*) FROM readings"); err != nil {
		return err
	}
	t.began, t.replies = time.Now(), make([][]reply, len(askers))
	until := t.began.Add(s.trialTime())
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return t.truth.upsert(running, h, s.seed, until) })
	for i, a := range askers {
		group.Go(func() (err error) {
			t.replies[i], err = a.keepAsking(running, h, rand.New(rand.NewPCG(s.seed, uint64(2+i))), until)
			return err
		})
	}
	group.Go(func() error { return t.collectSteps(running, h, until) })
	if err := group.Wait(); err != nil {
		return err
	}
	metrics, err := h.metrics(ctx)
	for name, value := range metrics {
		if strings.HasPrefix(name, "hitherto_pipeline_written_bytes_total") {
			t.written += value
		}
	}
	for i, a := range askers {
		err = errors.Join(err, a.audit(t.replies[i], t.truth))
	}
	t.cpu, _ = cpuTime(h.process.Process.Pid) // it is 0 where the system does not tell
	return err
}

func (t *trial) collectSteps(ctx context.Context, h *server, until time.Time) error {
	for time.Now().Before(until) {
		time.Sleep(min(2*time.Second, time.Until(until)))
		status, err := h.Status(ctx)
		if err != nil {
			return err
		}
		for _, step := range status.Done {
			if !slices.Contains(t.steps, step) {
				t.steps = append(t.steps, step)
			}
		}
	}
	return nil
}

// quantile returns NaN for no numbers.
func quantile(numbers []float64, q float64) float64 {
	if len(numbers) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(numbers))[int(q*float64(len(numbers)-1)+0.5)]
}

func printTrials(s setup, rows int, askers []*asker, trials []*trial) error {
	clients := "pipeline\tclient\tidle ms\ttarget ms\tqueries\tmet\tmedian ms\t99% ms\tmedian staleness s\t\n"
	totals := "pipeline\ttargets met\tfolds\tMB written\tratio to the first\tcores busy\t\n"
	for _, t := range trials {
		var asked, allMet, folds int
		for i, a := range askers {
			var met int
			var times, stale []float64
			for _, r := range t.replies[i] {
				times, stale = append(times, milliseconds(r.took)), append(stale, r.Snapshot.StalenessSeconds)
				if r.took <= a.target() {
					met++
				}
			}
			asked, allMet = asked+len(times), allMet+met
			clients += fmt.Sprintf("%s\t%s\t%.0f\t%.0f\t%d\t%.1f%%\t%.0f\t%.0f\t%.1f\t\n",
				t.pipeline, a.name, milliseconds(a.idle), milliseconds(a.target()),
				len(times), 100*float64(met)/float64(len(times)), quantile(times, 0.5), quantile(times, 0.99),
				quantile(stale, 0.5))
		}
		for _, step := range t.steps {
			if step.Kind == "fold" && step.Table == "readings" {
				folds++
			}
		}
		totals += fmt.Sprintf("%s\t%.1f%%\t%d\t%.0f\t%.2f\t%.2f\t\n",
			t.pipeline, 100*float64(allMet)/float64(asked), folds,
			t.written/1e6, t.written/trials[0].written, t.cpu.Seconds()/s.trialTime().Seconds())
	}
	title := fmt.Sprintf("%d rows, %.0f upserts a second, for %s. Every answer was right, and within its staleness",
		rows, float64(rows)*upsertShare, s.trialTime())
	return errors.Join(printCells(title, clients), printCells("In all", totals))
}

func printPredictions(s setup, askers []*asker, t *trial) error {
	warm, table := t.began.Add(s.trialTime()/warmUp), "\truns\tmedian error\t90%\t\n"
	add := func(name string, misses []float64) {
		table += fmt.Sprintf("%s\t%d\t%.0f%%\t%.0f%%\t\n",
			name, len(misses), 100*quantile(misses, 0.5), 100*quantile(misses, 0.9))
	}
	var queries, steps []float64
	for i, a := range askers {
		var misses []float64
		for _, r := range t.replies[i] {
			if r.sent.After(warm) {
				misses = append(misses, math.Abs(r.Stats.PredictedMS/r.Stats.ElapsedMS-1))
			}
		}
		add(a.name, misses)
		queries = append(queries, misses...)
	}
	add("all queries", queries)
	for _, kind := range []string{"sort", "merge", "fold"} {
		var misses []float64
		for _, step := range t.steps {
			if step.Kind == kind && step.Start.After(warm) && (kind == "sort" || step.Table == "readings") {
				misses = append(misses, math.Abs(step.PredictedMS/step.ElapsedMS-1))
			}
		}
		add(kind, misses)
		steps = append(steps, misses...)
	}
	add("all steps", steps)
	return printCells("The errors of predictions, with the "+t.pipeline, table)
}
