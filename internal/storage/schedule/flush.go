package schedule

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Flush returns the policy that takes every upload up to through to a stage, and then asks for nothing.
func Flush(to manifest.Stage, through schema.Seq) Policy {
	return func(s State) (steps []Step) {
		sort := Task{Kind: Sort}
		if s.Sorted < through {
			if s.Busy(sort) {
				return nil
			}
			return []Step{{Task: sort, Why: flushAsked}}
		}
		// Or uploads would be refused during a long fold.
		if len(s.Running) > 0 && s.Unsorted.Bytes >= sortBytes && !s.Busy(sort) {
			steps = append(steps, Step{Task: sort, Why: "the upload log is long"})
		}
		var waiting []Step
		for _, t := range s.Tables {
			for _, step := range s.flushSteps(t, to, through) {
				if max(1, step.Workers) <= s.idle(steps) {
					steps = append(steps, step)
				} else {
					waiting = append(waiting, step)
				}
			}
		}
		return s.withQueue(steps, waiting)
	}
}

const flushAsked = "a flush was asked for"

// flushSteps returns the merges and folds that would bring a table nearer to a stage.
func (s State) flushSteps(t Table, to manifest.Stage, through schema.Seq) (steps []Step) {
	for _, stretch := range t.Stretches {
		later := slices.IndexFunc(stretch.Runs, func(run manifest.Run) bool { return run.After >= through })
		if later >= 0 {
			stretch.Runs = stretch.Runs[:later]
		}
		fold := Step{Task: Task{Fold, t.ID}, Runs: stretch.Runs, Why: flushAsked}
		switch updates := stretch.Updates(); {
		case to == manifest.Authority && len(updates) == 0 && len(stretch.Runs) > 0 &&
			!t.isTidy(stretch.Runs[0], s.Now):
			steps = append(steps, fold)
		case to == manifest.Sorted || len(updates) == 0:
		case to == manifest.Authority && len(updates) <= MaxFanIn:
			if fold.Workers = min(s.Workers, len(t.authority().Files)); stretch.First {
				steps = append(steps, fold)
			}
		case len(updates) > 1 || updates[0].Stage == manifest.Sorted:
			for runs := range slices.Chunk(updates, MaxFanIn) {
				steps = append(steps, Step{Task: Task{Merge, t.ID}, Runs: runs, Why: flushAsked})
			}
		}
	}
	return steps
}

// isTidy reports whether an authority has the files that its table wants, and no history that it does not.
func (t Table) isTidy(authority manifest.Run, now time.Time) bool {
	first, lapses := authority.History().FirstLapse(t.History)
	return authority.Suits(t.Table) && (!lapses || first.After(now))
}

// PurgeOnce returns the policy that takes the history from a table's authority, and rewrites the files which hold
// dropped columns.
func PurgeOnce(id schema.TableID) Policy {
	asked := false
	return func(s State) (steps []Step) {
		for _, t := range s.Tables {
			holds := func(f tablefile.File) bool { return f.HoldsDropped(t.Table) }
			if !asked && t.ID == id &&
				(slices.ContainsFunc(t.authority().Files, holds) || len(t.authority().History().Files) > 0) {
				steps = append(steps, Step{
					Task: Task{Fold, id}, Runs: t.Runs[:1], Purge: true, Why: "a purge was asked for",
				})
			}
		}
		asked = true
		return steps
	}
}

// ExpireOnce returns the policy that expires the sorted rows that are past their table's retention, with no wait.
func ExpireOnce() Policy {
	asked := false
	return func(s State) (steps []Step) {
		for _, t := range s.Tables {
			if asked || t.LeastRetention() == 0 {
				continue
			}
			first, ok := t.firstExpiry()
			if ok && first.Before(s.Now) {
				steps = append(steps, Step{Task: Task{Expire, t.ID}, Why: flushAsked})
			}
		}
		asked = true
		return steps
	}
}

// Settle is Default for a process that is about to end: it has no goals, and does not wait for more uploads to gather.
func Settle(s State) []Step {
	s.Now, s.Goals = s.Now.Add(foldGathering), nil
	return slices.DeleteFunc(Default(s), func(step Step) bool {
		return step.Kind == Expire || step.Kind == Fold && len(updates(step.Runs)) == 0
	})
}
