// Package schedule decides which pipeline steps run, when, and on how many workers.
//
// It follows LazyBase. A goal's latency, through its query's model, bounds what the query may
// find unsorted or unfolded. Its staleness says how soon that has to be so. The models of the
// steps then say when each must start, and none starts sooner unless it pays for itself.
//
// All of it is pure: a Plan follows from a State. And it only affects speed: whatever
// valid steps a Policy asks for, the answer at each seq stays the same.
package schedule

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// MaxFanIn is the most update runs that one step takes, which bounds its memory.
const MaxFanIn = 16

// Policy returns the steps to start now, and then those that are Queued.
// They must not share a run with each other, or with a step in progress.
type Policy func(State) []Step

// Default is the scheduler.
func Default(s State) []Step {
	plan := NewPlan(s)
	var ready []Step
	for _, step := range plan.Next {
		if !step.Start.After(s.Now) {
			ready = append(ready, step)
		}
	}
	return s.withQueue(plan.Start, ready)
}

// ShortStep is the time below which a step mostly waits for the disk, and so is in no query's way.
const ShortStep = 50 * time.Millisecond

// withQueue adds the first of the merges and folds that lack only a worker, as long as they are short.
func (s State) withQueue(steps []Step, ready []Step) []Step {
	busy, most := map[schema.TableID]bool{}, len(steps)+s.Queue
	for _, step := range slices.Concat(s.Running, steps) {
		busy[step.Table] = true
	}
	for _, step := range ready {
		if len(steps) == most || step.After != 0 || s.Predict(step) >= ShortStep {
			break
		}
		if !busy[step.Table] {
			step.Queued, step.Workers, busy[step.Table] = true, 1, true
			steps = append(steps, step)
		}
	}
	return steps
}

// Kind is a kind of step.
type Kind string

// The kinds. An expiry is an upload that hides a table's old rows, until a fold removes them.
const (
	Sort   Kind = "sort"
	Merge  Kind = "merge"
	Fold   Kind = "fold"
	Expire Kind = "expire"
)

// Task is a kind of step on one table. A sort takes the oldest unsorted uploads of all tables, and names none.
type Task struct {
	Kind  Kind
	Table schema.TableID
}

// Combines reports whether it is a merge or a fold, which takes runs and a worker.
func (t Task) Combines() bool { return t.Kind == Merge || t.Kind == Fold }

// Step is one piece of work.
type Step struct {
	Task
	// Runs are the input of a merge or fold: adjacent runs of one table.
	// A fold's start at the table's first, and a merge's leave out the authority.
	Runs []manifest.Run
	// Workers is how many share a fold. 0 means one.
	Workers int
	// After is a table whose fold is in progress, or 0. This one commits only once that has ended,
	// since whichever is first takes away the cut at which a join finds both tables folded.
	After schema.TableID
	// Purge has a fold let go of the history, and rewrite the files that hold dropped columns too.
	Purge bool
	// Queued is set if it is to start only when another merge or fold has ended. See State.Queue.
	Queued bool `json:"-"`

	// Start is when it is to start, or did. Until Due, it can give way to queries that are in a hurry.
	Start, Due time.Time
	Why        string
}

// takes reports whether a run is the step's input, or its output.
func (s Step) takes(run manifest.Run) bool {
	return len(s.Runs) > 0 && s.Table == run.Table && s.Runs[0].After < run.Through && run.Through <= s.through()
}

func (s Step) through() schema.Seq { return s.Runs[len(s.Runs)-1].Through }
