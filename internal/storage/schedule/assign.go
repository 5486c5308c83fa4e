package schedule

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// assign turns the wants into steps, and starts those that are ready and can have a worker.
func (p *planner) assign() (start, next []Step) {
	byID := map[schema.TableID]*table{}
	for _, t := range p.tables {
		byID[t.ID] = t
	}
	// Any number of expiries start at once, so these are only the steps that take runs and workers.
	var combining []Step
	for _, task := range p.queue() {
		w := p.wants[task]
		step := Step{Task: task, After: w.after, Start: later(w.start, p.Now), Due: w.due, Why: w.why}
		if slices.Contains(p.Failed, task) || !p.pickRuns(&step, w, byID[task.Table], combining) {
			continue
		}
		if w.start.After(p.Now) || !p.staff(&step, w, byID[task.Table], combining) {
			next = append(next, step)
		} else if start = append(start, step); step.Combines() {
			combining = append(combining, step)
		}
	}
	return start, next
}

// foldDelay is how long a fold lets its table's merges go first. They can follow each other for ever.
const foldDelay = 2 * time.Second

// queue returns the wanted tasks, in the order in which they may take runs and workers.
func (p *planner) queue() []Task {
	tasks := slices.SortedFunc(maps.Keys(p.wants), func(a, b Task) int {
		return cmp.Or(p.compare(p.wants[a], p.wants[b]), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Table, b.Table))
	})
	for i, task := range tasks {
		_, merges := p.wants[Task{Merge, task.Table}]
		if task.Kind != Fold || !merges || p.Now.Sub(p.wants[task].start) < foldDelay {
			continue
		}
		if merge := slices.Index(tasks[:i], Task{Merge, task.Table}); merge >= 0 {
			copy(tasks[merge+1:], tasks[merge:i])
			tasks[merge] = task
		}
	}
	return tasks
}

// pickRuns gives a step its input, and reports whether there is any that no other step has.
func (p *planner) pickRuns(step *Step, w want, t *table, starting []Step) bool {
	switch step.Kind {
	case Merge:
		step.Runs = p.window(t, starting, false)
		if step.Runs == nil && w.motive == forBound {
			step.Runs = p.window(t, starting, true)
		}
	case Fold:
		if w.motive > forTarget && len(t.sharedCuts) > 0 {
			w.upTo = slices.Min(t.sharedCuts)
		}
		step.Runs = t.foldable(w.upTo)
		if w.alone && step.Runs == nil {
			step.Runs = t.Runs[:1]
			return !p.Busy(step.Task)
		}
		if i := slices.IndexFunc(step.Runs, func(run manifest.Run) bool { return taken(run, starting) }); i >= 0 {
			step.Runs = step.Runs[:i]
		}
		// It is better to wait for a merge than to rewrite the authority for the little that comes before it.
		merge := Task{Merge, t.ID}
		merging := p.Busy(merge) || slices.ContainsFunc(starting, func(s Step) bool { return s.Task == merge })
		return len(updates(step.Runs)) > 0 && (!merging || 2*cost.WorkOn(step.Runs).Bytes >= cost.WorkOn(t.Runs).Bytes)
	default:
		return !p.Busy(step.Task)
	}
	return step.Runs != nil
}

func taken(run manifest.Run, steps []Step) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.takes(run) })
}

// staff gives a step its workers, and reports whether there are any.
func (p *planner) staff(step *Step, w want, t *table, starting []Step) bool {
	idle := p.idle(starting)
	switch {
	case step.Kind == Sort || step.Kind == Expire:
		return true
	case w.motive > forTarget:
		// One is kept for whatever comes due.
		return idle > min(1, p.Workers-1)
	case step.Kind == Merge:
		// One merge can always run, or long folds would let files pile up.
		return idle > 0 ||
			!slices.ContainsFunc(slices.Concat(p.Running, starting), func(s Step) bool { return s.Kind == Merge })
	}
	// Sharing a fold adds work, so it gets no more workers than it needs to be on time.
	most := min(idle, p.mostShares(t))
	for step.Workers = 1; step.Workers < most && p.Now.Add(p.Predict(*step)).After(w.due); {
		step.Workers++
	}
	return idle > 0
}

// mostShares returns how many workers a table's fold can have. More than the capacity would leave queries no core.
func (p *planner) mostShares(t *table) int {
	return min(p.Workers, int(math.Ceil(p.Capacity)), len(t.authority().Files))
}

// foldable returns the input of a fold that stops at a cut, unless that is 0.
// It returns nil if there is no update to take.
func (t Table) foldable(upTo schema.Seq) []manifest.Run {
	if len(t.Stretches) == 0 || !t.Stretches[0].First {
		return nil
	}
	runs := t.Stretches[0].Runs
	for len(updates(runs)) > MaxFanIn || upTo > 0 && len(runs) > 0 && runs[len(runs)-1].Through > upTo {
		runs = runs[:len(runs)-1]
	}
	if len(updates(runs)) == 0 {
		return nil
	}
	return runs
}

// window returns the runs that are best merged: those that cost least for each run that they save.
// It leaves alone what other steps are starting on, what cannot be read and, unless it is forced,
// the cuts that goals need.
func (p *planner) window(t *table, starting []Step, forced bool) (best []manifest.Run) {
	model, least := p.Model(Task{Merge, t.ID}), math.Inf(1)
	for _, stretch := range t.Stretches {
		runs := stretch.Updates()
		bytes, free := make([]float64, len(runs)), make([]bool, len(runs))
		for i, run := range runs {
			bytes[i], free[i] = float64(run.RawBytes()), !taken(run, starting) &&
				!slices.ContainsFunc(run.Files, p.Unreadable)
		}
		// joins reports whether a run may be merged with the one before it.
		joins := func(i int) bool {
			return i > 0 && free[i] && free[i-1] &&
				(forced || !slices.ContainsFunc(t.cuts, func(cut schema.Seq) bool {
					return runs[i-1].Through <= cut && cut <= runs[i].After
				}))
		}
		for last := range runs {
			work := cost.Work{Runs: 1, Bytes: bytes[last]}
			for first := last; work.Runs < MaxFanIn && joins(first); {
				first--
				work.Runs, work.Bytes = work.Runs+1, work.Bytes+bytes[first]
				// A run that has been merged again and again has cost more than its size. Counting
				// that in has it handed on to its elder, where it would else be rewritten for ever.
				spent := 1.0
				if first > 0 {
					spent = max(1, float64(runs[first].Level)/2)
				}
				if each := model.Time(work).Seconds() * spent / float64(work.Runs-1); each < least {
					best, least = runs[first:last+1], each
				}
			}
		}
	}
	return best
}
