package schedule

import (
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// State is what a policy knows.
type State struct {
	Now time.Time
	// Sorted is the last upload that has left the log.
	Sorted   schema.Seq
	Unsorted Backlog
	// Cuts are ascending, and end with the head.
	Cuts   []Cut
	Tables []Table
	Goals  []Goal

	// Running steps are in progress, and Failed tasks are not to be tried again just yet.
	Running []Step
	Failed  []Task
	// Unreadable reports whether a file is known to be missing or damaged.
	Unreadable func(tablefile.File) bool
	// Workers limits the steps at any one time, and Capacity how many are busy on average.
	Workers  int
	Capacity float64
	// Queue is how many steps may be Queued. A plan goes through all tables,
	// so with many it would take longer than the short step that it is made for.
	Queue int
	// Crowd is as in cost.Work, for a sort that starts now.
	Crowd float64
	Model func(Task) cost.Step
}

// Backlog describes the unsorted uploads.
type Backlog struct {
	Uploads int
	Bytes   int64
	Since   time.Time
}

// Size is an amount of rows in the log.
type Size struct{ Rows, Bytes int64 }

// Plus returns the sum.
func (s Size) Plus(other Size) Size { return Size{s.Rows + other.Rows, s.Bytes + other.Bytes} }

// Cut is a place where a query can stop, unless a run of its tables straddles it.
type Cut struct {
	Seq schema.Seq
	// LeftOut is when the next upload was acknowledged. It is zero at the head.
	LeftOut time.Time
	// Unsorted has the rows in the log since the cut before.
	Unsorted map[schema.TableID]Size
}

// Table is one table's part of a State.
type Table struct {
	*schema.Table
	Runs []manifest.Run
	// Stretches holds every run that a step may take.
	Stretches []Stretch
	Unsorted  Size
	// Expiries are those that no fold has carried out yet.
	Expiries schema.Expiries
	Arrivals Arrivals
	// History is how long it keeps its past.
	History time.Duration
}

// authority returns the table's, which has no files if nothing is folded yet.
func (t Table) authority() manifest.Run {
	if len(t.Runs) > 0 && t.Runs[0].Stage == manifest.Authority {
		return t.Runs[0]
	}
	return manifest.Run{}
}

// Stretch is adjacent, idle runs of one table, oldest first, that may be combined.
type Stretch struct {
	Runs []manifest.Run
	// First is set if no older run of the table exists, so that the stretch can be folded.
	First bool
}

// Updates returns the stretch's runs other than the authority.
func (s Stretch) Updates() []manifest.Run { return updates(s.Runs) }

func updates(runs []manifest.Run) []manifest.Run {
	if len(runs) > 0 && runs[0].Stage == manifest.Authority {
		return runs[1:]
	}
	return runs
}

// Stretches divides a table's runs at those that running steps take. The runs of the sources are
// also divided at each cut where a query might stop, since a snapshot needs their recency as of exactly that cut.
func Stretches(m *manifest.Manifest, table schema.TableID, running []Step) (stretches []Stretch) {
	var cuts []schema.Seq
	if table == schema.Streams.ID {
		cuts = slices.Sorted(maps.Keys(m.Cuts()))
	}
	open, runs := false, m.Runs[table]
	for i, run := range runs {
		if slices.ContainsFunc(running, func(s Step) bool { return s.takes(run) }) {
			open = false
			continue
		}
		if open {
			next, _ := slices.BinarySearch(cuts, runs[i-1].Through)
			open = next == len(cuts) || cuts[next] > run.After
		}
		if !open {
			stretches, open = append(stretches, Stretch{First: i == 0}), true
		}
		last := &stretches[len(stretches)-1]
		last.Runs = append(last.Runs, run)
	}
	return stretches
}

// Busy reports whether a task is in progress.
func (s State) Busy(task Task) bool {
	return slices.ContainsFunc(s.Running, func(step Step) bool { return step.Task == task })
}

// Quiet reports whether nothing is in progress or unsorted, and no goal can be waiting for a step.
func (s State) Quiet() bool {
	unfolded := func(t Table) bool { return !t.IsSystem() && len(updates(t.Runs)) > 0 }
	return len(s.Running)+s.Unsorted.Uploads == 0 && (len(s.Goals) == 0 || !slices.ContainsFunc(s.Tables, unfolded))
}

// idle returns how many workers have no merge or fold. A sort needs none, or long folds would hold up the log.
func (s State) idle(starting []Step) int {
	idle := s.Workers
	for _, steps := range [][]Step{s.Running, starting} {
		for i := range steps {
			if steps[i].Combines() {
				idle -= max(1, steps[i].Workers)
			}
		}
	}
	return idle
}

// Predict returns how long a step will take. For a sort, that is until all of the backlog is sorted.
func (s State) Predict(step Step) time.Duration { return s.Model(step.Task).Time(s.work(step)) }

func (s State) work(step Step) cost.Work {
	if step.Kind == Sort {
		sizes := map[schema.TableID]Size{}
		for _, t := range s.Tables {
			if t.Unsorted.Rows > 0 {
				sizes[t.ID] = t.Unsorted
			}
		}
		return SortWork(s.Model, sizes, s.Workers, s.Crowd)
	}
	return step.Work()
}

// Backlog returns how long one worker would take to sort and fold all of a table's updates.
func (s State) Backlog(t Table) (work time.Duration) {
	if t.Unsorted.Rows > 0 {
		work = s.Model(Task{Sort, t.ID}).Time(cost.Work{Bytes: float64(t.Unsorted.Bytes)})
	}
	if fold := t.wholeFold(); fold.Runs > 0 {
		work += s.Model(Task{Fold, t.ID}).Time(fold)
	}
	return work
}

// wholeFold returns the work of folding all of a table's updates, once they are sorted.
func (t Table) wholeFold() cost.Work {
	fold := cost.WorkOn(t.Runs)
	if t.Unsorted.Rows > 0 {
		if fold.Runs, fold.Bytes = fold.Runs+1, fold.Bytes+float64(t.Unsorted.Bytes); t.Keyed() {
			fold.Base = float64(t.authority().RawBytes())
		}
	}
	return fold
}

// Work returns that of a merge or fold.
func (s Step) Work() cost.Work {
	work := cost.WorkOn(s.Runs)
	work.Shares = s.Workers
	return work
}

// SortWork returns that of a sort of so much of each table. The tables are sorted side by side, and committed together.
func SortWork(model func(Task) cost.Step, sizes map[schema.TableID]Size, workers int, crowd float64) cost.Work {
	var longest, total time.Duration
	for table, size := range sizes {
		took := model(Task{Sort, table}).Time(cost.Work{Bytes: float64(size.Bytes), Crowd: crowd})
		longest, total = max(longest, took), total+took
	}
	return cost.Work{Runs: len(sizes), Parts: max(longest, total/time.Duration(workers))}
}

// after returns when so much time will have passed since an instant. If that seems
// to be in the future, the clock was set back, which must not stall the pipeline.
func (s State) after(since time.Time, wait time.Duration) time.Time {
	if since.After(s.Now) {
		return s.Now
	}
	return since.Add(wait)
}
