package schedule_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

func (w *world) expect(c *client, standing schedule.Standing, why string) {
	w.Helper()
	v := w.verdict(c)
	if v.Standing != standing || !strings.Contains(v.Why, why) {
		w.Errorf("%s is %s (%s), want %s (%s)", v.Name, v.Standing, v.Why, standing, why)
	}
}

func TestLazyButBoundedWhereNobodyWaits(t *testing.T) {
	w := newLongWorld(t)
	readings := w.keyed("readings", 100*million, 1000)
	w.warmUp(30 * minute)
	w.run(time.Hour)
	within(w, "sorts", len(w.steps(schedule.Sort, nil)), 340, 360)
	within(w, "folds", len(w.steps(schedule.Fold, readings)), 2, 3)
	within(w, "update files", readings.mostRuns, 2, schedule.MaxFanIn+1)
	within(w, "the sources' files", w.updateRuns(schema.Streams.ID), 0, 4*schedule.MaxFanIn)
	merged := 0.0
	for _, j := range w.steps(schedule.Merge, readings) {
		merged += j.Work().Bytes
	}
	within(w, "the times that a row is merged", merged/float64(readings.accepted*rowBytes), 0.5, 2.5)

	readings.rate = 0
	w.run(30 * minute)
	if w.updateRuns(readings.ID)+len(w.log)+len(w.jobs)+len(w.plan.Next) > 0 {
		t.Errorf("it has not come to rest: %+v", w.plan.Next)
	}
}

func TestLogAndDiskAreBoundedUnderHeavyUploads(t *testing.T) {
	w := newWorld(t)
	readings := w.keyed("readings", 20*million, 500_000)
	var most float64
	for range 600 {
		w.run(second)
		most = max(most, cost.WorkOn(w.manifest.Runs[readings.ID]).Bytes)
	}
	within(w, "refused rows", readings.refused, 0, 0)
	within(w, "the log's bytes", w.mostLogBytes, 0, 64<<20)
	within(w, "the updates, over the authority", most/(20*million*rowBytes), 0.5, 1.25)
}

func TestFreshAndQuickGoalIsSortedOften(t *testing.T) {
	w := newWorld(t)
	events := w.logTable("events", 50_000)
	events.Retain = minute
	c := w.client(0, 20*ms, events)
	w.warmUp(3 * minute)
	w.run(5 * minute)
	within(w, "the targets met", c.met(), 0.99, 1)
	within(w, "the time allowed for sorting", w.plan.Terms[events.ID].SortWithin, 200*ms, 3*second)
}

func TestStaleGoalSortsOnlyForItsFolds(t *testing.T) {
	w := newWorld(t)
	readings := w.keyed("readings", 20*million, 10_000)
	c := w.client(30*second, 80*ms, readings)
	w.warmUp(3 * minute)
	w.run(10 * minute)
	folds := len(w.steps(schedule.Fold, readings))
	within(w, "the targets met", c.met(), 0.999, 1)
	within(w, "folds", folds, 20, 28)
	within(w, "sorts, besides the log's own every ten seconds", len(w.steps(schedule.Sort, nil))-60, 0, folds)
}

func TestLowestPriorityIsGivenUpFirst(t *testing.T) {
	w := newWorld(t)
	var goals []*client
	for i, name := range []string{"low", "middle", "high"} {
		// Each keeps a worker busy for about 40% of the time.
		goals = append(goals, w.declare(name, i, w.client(12*second, 80*ms, w.keyed(name, 20*million, 1000))))
	}
	automatic := w.client(12*second, 80*ms, w.keyed("other", 20*million, 1000))
	w.workers = 4
	w.warmUp(5 * minute)
	w.run(5 * minute)
	w.expect(goals[0], schedule.GivenUp, "as well as with high and 1 more")
	w.expect(automatic, schedule.GivenUp, "as well as with high and 1 more")
	for _, c := range goals[1:] {
		w.expect(c, schedule.Met, "")
		within(w, "the targets met by "+c.SQL, c.met(), 0.99, 1)
	}

	goals[2].tables[0].rate = 0
	w.warmUp(2 * minute)
	w.run(2 * minute)
	w.expect(goals[0], schedule.Met, "")
	within(w, "the targets met, once there is room", goals[0].met(), 0.99, 1)
}

func TestGoalsThatCannotBeMetCostLittle(t *testing.T) {
	w := newWorld(t)
	readings := w.keyed("readings", 20*million, 10_000)
	tooQuick, tooFresh := w.client(minute, 10*ms, readings), w.client(0, 80*ms, readings)
	tooQuick.every, tooFresh.every = 10*second, 10*second
	missing := w.declare("missing", 9, &client{Query: schedule.Query{Tables: []string{"gone"}}})
	w.warmUp(5 * minute)
	w.run(10 * minute)
	w.expect(tooQuick, schedule.AtRisk, "even when all is folded")
	w.expect(tooFresh, schedule.AtRisk, "allow it more staleness or more time")
	w.expect(missing, schedule.AtRisk, `there is no table "gone"`)
	within(w, "folds", len(w.steps(schedule.Fold, readings)), 1, 10)
}

func TestJoinKeepsACommonCut(t *testing.T) {
	w := newLongWorld(t)
	files, hosts := w.keyed("files", 20*million, 10_000), w.keyed("hosts", 5*million, 2000)
	join := w.client(minute, 90*ms, files, hosts)
	w.warmUp(3 * minute)
	w.run(20 * minute)
	within(w, "the targets met", join.met(), 0.999, 1)
	within(w, "folds", len(w.steps(schedule.Fold, files)), 20, 45)
}

func TestBurstsAreFoldedOnce(t *testing.T) {
	w := newWorld(t)
	inventory := w.keyed("inventory", 20*million, 5000)
	inventory.every = 5 * minute
	c := w.client(30*second, 80*ms, inventory)
	w.warmUp(9 * minute)
	w.run(30 * minute)
	within(w, "the targets met", c.met(), 0.999, 1)
	within(w, "folds", len(w.steps(schedule.Fold, inventory)), 6, 6)
}

func TestFrequentQueriesEarnFoldsWithoutATarget(t *testing.T) {
	w := newLongWorld(t)
	busy, quiet := w.keyed("busy", 20*million, 10_000), w.keyed("quiet", 20*million, 10_000)
	often, seldom := w.client(0, 0, busy), w.client(0, 0, quiet)
	seldom.every = 2 * minute
	w.warmUp(10 * minute)
	w.run(20 * minute)
	within(w, "the folds of the quiet table", len(w.steps(schedule.Fold, quiet)), 2, 3)
	within(w, "the folds of the busy table", len(w.steps(schedule.Fold, busy)), 15, 50)
	within(w, "the time of its query", often.median(), 0, 200*ms)
}

func TestHabitsBecomeGoalsAndExpire(t *testing.T) {
	w := newLongWorld(t)
	readings := w.keyed("readings", 20*million, 1000)
	c := w.client(30*second, 80*ms, readings)
	c.every = 20 * second
	w.run(30 * second)
	within(w, "goals after two runs", len(w.plan.Verdicts), 0, 0)
	w.warmUp(2 * minute)
	w.run(10 * minute)
	v := w.verdict(c)
	if !v.Automatic || !strings.HasPrefix(v.Name, schedule.AutomaticPrefix) {
		t.Errorf("the goal is %+v", v)
	}
	within(w, "the targets met", c.met(), 1, 1)

	c.every = 0
	w.run(9 * minute)
	within(w, "goals after 9 minutes", len(w.plan.Verdicts), 1, 1)
	w.warmUp(2 * minute)
	w.run(10 * minute)
	within(w, "goals after that", len(w.plan.Verdicts), 0, 0)
	within(w, "folds", len(w.steps(schedule.Fold, readings)), 1, 3)
}

func TestOverloadIsRefusedAndDrains(t *testing.T) {
	for _, slowness := range []float64{3, 10} {
		t.Run(fmt.Sprint(slowness), func(t *testing.T) {
			w := newWorld(t)
			w.slowness = slowness
			readings := w.keyed("readings", 20*million, 2*million)
			c := w.client(15*second, 80*ms, readings)
			w.warmUp(3 * minute)
			w.run(10 * minute)
			for range 600 {
				if w.run(tick); len(w.refusals) > 0 {
					break
				}
			}
			w.expect(c, schedule.GivenUp, "the uploads alone")
			within(w, "the share of rows that is taken",
				float64(readings.accepted)/float64(readings.accepted+readings.refused), 0.1/slowness, 0.5)
			within(w, "update files", readings.mostRuns, 0, 4*schedule.MaxFanIn+1)
			within(w, "the log's bytes", w.mostLogBytes, 0, 256<<20)

			readings.rate = 1000
			w.warmUp(10 * minute)
			w.run(5 * minute)
			within(w, "rows refused afterwards", readings.refused, 0, 0)
			within(w, "the updates' bytes", cost.WorkOn(w.manifest.Runs[readings.ID]).Bytes, 0, 32<<20)
		})
	}
}

func TestOneStallRefusesNothing(t *testing.T) {
	w := newWorld(t)
	events := w.logTable("events", 100)
	w.slowness = 3000 // the first runs are taken at their word
	w.run(35 * second)
	w.slowness = 1
	w.run(5 * minute)
	within(w, "refused rows", events.refused, 0, 0)
	within(w, "unsorted uploads", len(w.log), 0, 110)
}

func TestFailingTableHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	damaged, sound := w.keyed("damaged", million, 100), w.keyed("sound", 20*million, 1000)
	w.failed = []schedule.Task{{Kind: schedule.Fold, Table: damaged.ID}}
	w.declare("first", 1, w.client(10*second, 6*ms, damaged))
	c := w.client(30*second, 80*ms, sound)
	w.warmUp(2 * minute)
	w.run(10 * minute)
	within(w, "the targets met", c.met(), 0.999, 1)
	within(w, "the update files of the table that cannot be folded", damaged.mostRuns, 0, schedule.MaxFanIn+1)
	within(w, "refused rows", damaged.refused, 0, 0)
}

func TestClockThatIsSetBackStallsNothing(t *testing.T) {
	w := newWorld(t)
	readings := w.keyed("readings", million, 1000)
	w.run(25 * second)
	w.now, readings.rate = w.now.Add(-24*time.Hour), 0
	w.run(minute)
	within(w, "what is not folded", len(w.log)+w.updateRuns(readings.ID), 0, 0)
}

func TestOldRowsGoByWholeFiles(t *testing.T) {
	w := newLongWorld(t)
	events := w.logTable("events", 20_000)
	events.Retain, events.every = 30*minute, second
	w.run(30 * minute)
	within(w, "early expiries", len(w.steps(schedule.Expire, events)), 0, 0)
	w.warmUp(minute)
	w.run(30 * minute)
	grain := manifest.ExpiryGrain(events.Retain)
	within(w, "expiries", len(w.steps(schedule.Expire, events)), 95, int(30*minute/grain)+1)
	rows, _ := w.manifest.Runs[events.ID][0].Size()
	within(w, "the minutes of rows that are kept", float64(rows)/20_000/60, 28, 32)
	most := slices.MaxFunc(w.steps(schedule.Fold, events), func(a, b job) int {
		return int(a.Work().Base - b.Work().Base)
	})
	within(w, "the rows that a fold rewrites", most.Work().Base/rowBytes, 0, 2*fileRows)
}

func TestRandomWorldsStayValidAndBounded(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			for range seed {
				w.random.Uint64()
			}
			pick := func(choices ...int64) int64 { return choices[w.random.IntN(len(choices))] }
			w.workers = int(pick(1, 2, 6))
			for i := range 3 {
				w.keyed(fmt.Sprint("keyed", i), pick(1000, million, 30*million), 0)
			}
			w.logTable("log", 0).Retain = 2 * minute
			for range 4 {
				w.random.Shuffle(len(w.tables), func(i, j int) { w.tables[i], w.tables[j] = w.tables[j], w.tables[i] })
				w.client(time.Duration(pick(0, 5, 60))*second, time.Duration(pick(0, 20, 200))*ms,
					slices.Clone(w.tables[:pick(1, 2)])...)
			}
			for range 6 {
				for _, t := range w.tables {
					t.rate, t.every = pick(0, 10, 5000, 50_000), time.Duration(pick(1, 10, 200))*tick
				}
				w.run(minute)
			}
			for _, t := range w.tables {
				within(w, "the update files of "+t.Name, t.mostRuns, 0, 2*schedule.MaxFanIn)
				within(w, "its refused rows", t.refused, 0, 0)
			}
		})
	}
}
