package schedule_test

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const tick = 100 * time.Millisecond

// TestMain spares the collector, which with so small a heap would take a third of the time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1000)
	m.Run()
}

// world is a store with its users, on a simulated clock. It has a real manifest and real models, but no rows.
type world struct {
	*testing.T
	now    time.Time
	random *rand.Rand

	// policy replaces the scheduler, if it is set.
	policy   schedule.Policy
	workers  int
	capacity float64
	// slowness multiplies the time of every step.
	slowness float64
	// failed tasks have just failed, for as long as they are listed.
	failed []schedule.Task
	// pause is the time between two plans while no step ends. A pipeline's is from a tick to a second.
	pause time.Duration

	tables   []*table
	clients  []*client
	manifest *manifest.Manifest
	log      []upload
	jobs     []job
	models   cost.Book
	habits   schedule.Habits
	declared []schedule.Goal

	plan     schedule.Plan
	refusals schedule.Refusals
	done     []job
	// mostLogBytes is the longest that the log has been.
	mostLogBytes int64
}

type upload struct {
	seq    schema.Seq
	at     time.Time
	sizes  map[schema.TableID]schedule.Size
	expiry map[schema.TableID]schema.Expiry
	// afterCut is set if there is a cut just before it.
	afterCut bool
}

func newWorld(t *testing.T) *world {
	if testing.Short() {
		t.Skip("a world has no goroutines for the race detector to check")
	}
	t.Parallel()
	return &world{
		T: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), random: rand.New(rand.NewPCG(1, 2)), workers: 2,
		capacity: 1, slowness: 1, pause: tick,
		manifest: &manifest.Manifest{Sorted: 1, Tables: schema.NewTables(), Runs: map[schema.TableID][]manifest.Run{}},
	}
}

// newLongWorld is for a scenario whose steps are many seconds apart. Planning is nearly all that a world costs.
func newLongWorld(t *testing.T) *world {
	w := newWorld(t)
	w.pause = 5 * tick
	return w
}

func (w *world) run(period time.Duration) {
	for n := range period / tick {
		w.now = w.now.Add(tick)
		running := len(w.jobs)
		w.finishJobs()
		w.takeUploads()
		for _, c := range w.clients {
			w.ask(c)
		}
		if n*tick%w.pause > 0 && len(w.jobs) == running {
			continue
		}
		state := w.state()
		w.plan, w.refusals, w.mostLogBytes = schedule.NewPlan(state), schedule.Refuse(state, 1), max(w.mostLogBytes,
			state.Unsorted.Bytes)
		if w.policy != nil {
			w.plan.Start = w.policy(state)
		}
		for _, step := range w.plan.Start {
			w.start(step)
		}
	}
}

// warmUp runs, and then clears all counts.
func (w *world) warmUp(period time.Duration) {
	w.run(period)
	w.done, w.mostLogBytes = nil, 0
	for _, t := range w.tables {
		t.tally = tally{}
	}
	for _, c := range w.clients {
		c.times = nil
	}
}

// vary returns a time as one run has it.
func (w *world) vary(seconds float64) time.Duration {
	return time.Duration(seconds * math.Exp(0.08*w.random.NormFloat64()) * float64(time.Second))
}

func (w *world) head() schema.Seq { return w.manifest.Sorted + schema.Seq(len(w.log)) }

func (w *world) commit(u upload) {
	u.seq, u.at, u.afterCut = w.head()+1, w.now, true
	for _, earlier := range slices.Backward(w.log) {
		if earlier.afterCut {
			u.afterCut = w.now.Sub(earlier.at).Abs() >= time.Second ||
				slices.ContainsFunc(w.jobs, func(j job) bool { return j.sortsTo == w.head() })
			break
		}
	}
	w.log = append(w.log, u)
}

func (w *world) cuts() (cuts []schedule.Cut) {
	sorted := w.manifest.Cuts()
	for _, seq := range slices.Sorted(maps.Keys(sorted)) {
		cuts = append(cuts, schedule.Cut{Seq: seq, LeftOut: sorted[seq]})
	}
	from := 0
	for i, u := range w.log {
		if u.afterCut {
			cuts, from = append(cuts, schedule.Cut{Seq: u.seq - 1, LeftOut: u.at, Unsorted: sizesIn(w.log[from:i])}), i
		}
	}
	return append(cuts, schedule.Cut{Seq: w.head(), Unsorted: sizesIn(w.log[from:])})
}

func sizesIn(uploads []upload) map[schema.TableID]schedule.Size {
	sizes := map[schema.TableID]schedule.Size{}
	for _, u := range uploads {
		for id, size := range u.sizes {
			sizes[id] = sizes[id].Plus(size)
		}
	}
	return sizes
}

func expiriesIn(uploads []upload, id schema.TableID) (expiries schema.Expiries) {
	for _, u := range uploads {
		if e, ok := u.expiry[id]; ok {
			e.Seq = u.seq
			expiries = expiries.With(e)
		}
	}
	return expiries
}

func stepKey(task schedule.Task) cost.StepKey {
	return cost.StepKey{Kind: string(task.Kind), Table: task.Table}
}

func (w *world) stepModel(task schedule.Task) cost.Step { return w.models.Step(stepKey(task)) }

func (w *world) state() schedule.State {
	s := schedule.State{
		Now: w.now, Sorted: w.manifest.Sorted, Cuts: w.cuts(), Goals: w.habits.Goals(w.declared, w.now),
		Failed: w.failed, Unreadable: func(tablefile.File) bool { return false },
		Workers: w.workers, Capacity: w.capacity, Model: w.stepModel,
	}
	for i := range s.Goals {
		s.Goals[i].Model = w.models.Query(s.Goals[i].Shape)
	}
	for _, j := range w.jobs {
		s.Running = append(s.Running, j.Step)
	}
	sizes := sizesIn(w.log)
	for _, t := range append([]*table{{Table: schema.Streams}}, w.tables...) {
		runs := w.manifest.Runs[t.ID]
		s.Tables = append(s.Tables, schedule.Table{
			Table: t.Table, Runs: runs, Stretches: schedule.Stretches(w.manifest, t.ID, s.Running),
			Unsorted: sizes[t.ID], Expiries: manifest.Expiries(runs).With(expiriesIn(w.log, t.ID)...),
			Arrivals: t.arrivals,
		})
		s.Unsorted.Bytes += sizes[t.ID].Bytes
		t.mostRuns = max(t.mostRuns, w.updateRuns(t.ID))
	}
	if s.Unsorted.Uploads = len(w.log); len(w.log) > 0 {
		s.Unsorted.Since = w.log[0].at
	}
	return s
}

func (w *world) updateRuns(id schema.TableID) int {
	runs := w.manifest.Runs[id]
	return len(schedule.Stretch{Runs: runs}.Updates())
}

// steps returns those of a kind that are done, on a table.
func (w *world) steps(kind schedule.Kind, t *table) []job {
	return slices.DeleteFunc(slices.Clone(w.done), func(j job) bool {
		return j.Kind != kind || kind != schedule.Sort && j.Table != t.ID
	})
}

func (w *world) verdict(c *client) schedule.Verdict {
	w.Helper()
	i := slices.IndexFunc(w.plan.Verdicts, func(v schedule.Verdict) bool { return v.Demand == c.Demand })
	if i < 0 {
		w.Fatalf("%s is no goal", c.SQL)
	}
	return w.plan.Verdicts[i]
}

func within[T int | int64 | float64 | time.Duration](w *world, what string, got, least, most T) {
	w.Helper()
	w.Logf("%s: %v", what, got)
	if cmp.Less(got, least) || got > most { // NaN is less than all
		w.Errorf("%s should be from %v to %v", what, least, most)
	}
}
