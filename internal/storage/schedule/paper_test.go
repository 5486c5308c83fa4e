package schedule_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// These follow LazyBase's sections.

const (
	million = 1_000_000
	ms      = time.Millisecond
	second  = time.Second
	minute  = time.Minute
)

// Section 2: users of one table want different mixes of freshness and speed, and each gets theirs.
func TestEachUserGetsTheirMix(t *testing.T) {
	w := newLongWorld(t)
	readings := w.keyed("readings", 20*million, 10_000)
	users := []*client{
		w.client(0, second, readings), w.client(30*second, 130*ms, readings), w.client(10*minute, 70*ms, readings),
	}
	w.warmUp(minute)
	w.run(20 * minute)
	for _, c := range users {
		within(w, "the targets met by "+c.SQL, c.met(), 0.999, 1)
	}
	// Always folding would take over 400.
	within(w, "folds", len(w.steps(schedule.Fold, readings)), 40, 80)
}

// Section 3.3: a goal's latency bounds the update files.
func TestLatencyBoundsTheUpdateFiles(t *testing.T) {
	w := newWorld(t)
	quick, patient := w.logTable("quick", 100), w.logTable("patient", 100)
	c := w.client(2*second, 6*ms, quick)
	w.client(2*second, second, patient).every = minute
	w.warmUp(3 * minute)
	w.run(5 * minute)
	within(w, "the targets met", c.met(), 0.99, 1)
	within(w, "the files allowed for the quick goal", w.plan.Terms[quick.ID].UpdateRuns, 2, 6)
	within(w, "those that it had", quick.mostRuns, 2, 8)
	within(w, "the files allowed for the patient goal", w.plan.Terms[patient.ID].UpdateRuns, schedule.MaxFanIn,
		schedule.MaxFanIn)
}

// Section 3.3: its staleness says how soon new data must be transformed. Section 3.4: that is done no sooner.
func TestStalenessSetsThePaceOfFolds(t *testing.T) {
	for _, staleness := range []time.Duration{15 * second, minute, 3 * minute} {
		t.Run(staleness.String(), func(t *testing.T) {
			w := newLongWorld(t)
			readings := w.keyed("readings", 20*million, 10_000)
			c := w.client(staleness, 80*ms, readings) // no time for any update
			w.warmUp(2 * staleness)
			w.run(10 * staleness)
			within(w, "the targets met", c.met(), 0.999, 1)
			within(w, "the time allowed for folding", w.plan.Terms[readings.ID].FoldWithin, staleness, staleness)
			within(w, "folds", len(w.steps(schedule.Fold, readings)), 10, 12+int(100*second/staleness))
		})
	}
}

// Section 3.4: the models of the steps say how many workers each gets.
func TestFoldsGetTheWorkersThatTheyNeed(t *testing.T) {
	for staleness, want := range map[time.Duration][2]int{5 * minute: {1, 1}, 20 * second: {2, 8}} {
		t.Run(staleness.String(), func(t *testing.T) {
			w := newLongWorld(t)
			w.workers, w.capacity = 8, 8
			readings := w.keyed("readings", 100*million, 10_000) // one worker folds it in 13 s
			c := w.client(staleness, 400*ms, readings)
			w.warmUp(5 * minute)
			w.run(10 * minute)
			within(w, "the targets met", c.met(), 0.99, 1)
			folds := w.steps(schedule.Fold, readings)
			within(w, "workers", slices.MaxFunc(folds, func(a, b job) int { return a.Workers - b.Workers }).Workers,
				want[0], want[1])
		})
	}
}

// Section 4.2: the time of a step is measured on the worker, so a slow one starts sooner.
func TestScheduleFollowsTheMachine(t *testing.T) {
	w := newLongWorld(t)
	readings := w.keyed("readings", 20*million, 10_000)
	c := w.client(minute, 80*ms, readings)
	leads := map[float64]time.Duration{}
	for _, w.slowness = range []float64{0.25, 4} {
		w.warmUp(10 * minute)
		w.run(10 * minute)
		within(w, "the targets met", c.met(), 0.999, 1)
		last := w.steps(schedule.Fold, readings)[0]
		leads[w.slowness] = last.Due.Sub(last.Start)
	}
	within(w, "the lead of a quick fold", leads[0.25], 600*ms, 2*second)
	within(w, "the lead of a slow fold", leads[4], 10*second, 25*second)
}
