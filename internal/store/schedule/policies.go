package schedule

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// MaxFanIn is the most update runs that one step takes, which bounds its memory.
const MaxFanIn = 16

// The thresholds of the default policy.
const (
	sortBytes = 32 << 20
	sortAge   = 2 * time.Second
	mergeRuns = 4
	// A fold may rewrite the whole authority, so it waits until the updates are a
	// quarter of that and have had time to gather, or are old.
	foldShare  = 4
	foldSettle = 30 * time.Second
	foldAge    = 10 * time.Minute
)

// Default sorts soon, merges runs of one level four at a time, and folds when that pays.
func Default(s State) []Step {
	var steps []Step
	if u := s.Unsorted; !s.Sorting && u.Uploads > 0 && (u.Bytes >= sortBytes || waited(s.Now, u.Since, sortAge)) {
		steps = append(steps, Step{Kind: Sort})
	}
	for _, stretch := range s.Stretches {
		if stretch.First && worthFolding(stretch, s.Now) {
			steps = append(steps, fold(stretch))
			continue
		}
		for runs := stretch.Updates(); len(runs) > 0; {
			// A run of a lower level that was left behind by a merge joins in.
			n := 1
			for n < min(len(runs), MaxFanIn) && runs[n].Level >= runs[n-1].Level {
				n++
			}
			if n >= mergeRuns {
				steps = append(steps, Step{Merge, runs[:n]})
			}
			runs = runs[n:]
		}
	}
	return steps
}

// Settle is Default for a process that is about to end: it does not wait for more uploads to gather.
func Settle(s State) []Step {
	s.Now = s.Now.Add(foldSettle)
	return Default(s)
}

// waited is also true if the clock was set back, which must not stall the pipeline.
func waited(now, since time.Time, age time.Duration) bool { return now.Sub(since).Abs() >= age }

func worthFolding(s Stretch, now time.Time) bool {
	updates := s.Updates()
	if len(updates) == 0 {
		return false
	}
	updated := rows(updates)
	large := updated*foldShare >= rows(s.Runs)-updated
	return waited(now, updates[0].Since, foldAge) || large && waited(now, updates[0].Since, foldSettle)
}

func rows(runs []catalog.Run) int64 {
	var total int64
	for _, run := range runs {
		n, _ := run.Size()
		total += n
	}
	return total
}

func fold(s Stretch) Step {
	return Step{Fold, s.Runs[:len(s.Runs)-max(0, len(s.Updates())-MaxFanIn)]}
}

// Flush returns the policy that takes every upload up to through to a stage, and then asks for nothing.
func Flush(to catalog.Stage, through schema.Seq) Policy {
	return func(s State) []Step {
		if s.Sorted < through {
			if s.Sorting {
				return nil
			}
			return []Step{{Kind: Sort}}
		}
		var steps []Step
		for _, stretch := range s.Stretches {
			updates := stretch.Updates()
			switch {
			case to == catalog.Sorted || len(updates) == 0:
			case to == catalog.Authority && len(updates) <= MaxFanIn:
				if stretch.First {
					steps = append(steps, fold(stretch))
				}
			case len(updates) > 1 || updates[0].Stage == catalog.Sorted:
				for runs := range slices.Chunk(updates, MaxFanIn) {
					steps = append(steps, Step{Merge, runs})
				}
			}
		}
		return steps
	}
}
