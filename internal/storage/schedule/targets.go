package schedule

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// lead is how long before it is due that a step starts:
// what it may take at worst, and a little for the plan to be made.
func lead(model cost.Step, work cost.Work) time.Duration {
	return seconds(model.Time(work).Seconds()*model.Margin(work)) + 200*time.Millisecond
}

// wantTarget asks for each step just in time to keep a goal's tables within its allowances.
func (p *planner) wantTarget(o *outlook, place int) {
	for i, a := range o.allowances {
		t := o.tables[i]
		r := t.rhythm(a, o.MaxStaleness)
		by := func(step Step, due, notBefore time.Time, why string) {
			if due.Sub(p.Now) < forever/2 {
				start := later(due.Add(-lead(p.Model(step.Task), p.work(step))), notBefore)
				p.want(step.Task, want{
					motive: forTarget, place: place, start: start, due: due, after: step.After,
					why: fmt.Sprintf("goal %s %s", o.Name, why), upTo: p.meetingPlace(o, t),
				})
			}
		}
		if t.Unsorted.Rows > 0 {
			due := p.deadline(o, i, unsortedRows, a.unsorted)
			if !math.IsInf(a.unfolded, 1) {
				due = earlier(due, later(p.nextFold(o, i, r), p.after(p.Unsorted.Since, seconds(r.leftOut()))))
			}
			by(Step{Task: Task{Kind: Sort}}, due, p.rested(p.Unsorted.Since, min(r.sortEvery, r.sortWithin)),
				"needs "+t.Name+" sorted")
		}
		if t.layout.Runs >= a.runs && a.unfolded > 0 {
			due := p.deadline(o, i, updateRuns, float64(a.runs-1))
			by(Step{Task: Task{Merge, t.ID}, Runs: p.window(t, nil, false)}, due, time.Time{},
				fmt.Sprintf("has time for %d update files", a.runs))
		}
		runs := t.foldable(0)
		if runs != nil && !math.IsInf(a.unfolded, 1) {
			why := fmt.Sprintf("has time for %.0f unfolded rows", a.unfolded)
			if a.unfolded == 0 {
				why = "has no time for updates"
			}
			notBefore := p.rested(updates(runs)[0].Since, min(r.foldEvery, r.foldWithin, foldGathering.Seconds()))
			fold, due := Step{Task: Task{Fold, t.ID}, Runs: runs}, p.deadline(o, i, unfoldedRows, a.unfolded)
			if other, ok := p.exposing(o, i); ok {
				fold.After, due = other.Table, earlier(due, other.Start.Add(p.Predict(other)))
			}
			by(fold, due, notBefore, why)
		}
	}
}

// nextFold returns when the next fold of a goal's i-th table has to start, if it is to take all that is there.
// A fold takes only what is sorted, and for its sake no sort is needed sooner.
func (p *planner) nextFold(o *outlook, i int, r rhythm) time.Time {
	t := o.tables[i]
	task, due := Task{Fold, t.ID}, p.deadline(o, i, unfoldedRows, o.allowances[i].unfolded)
	if _, exposed := p.exposing(o, i); exposed {
		return p.Now
	} else if running := slices.IndexFunc(p.Running, func(s Step) bool { return s.Task == task }); running >= 0 {
		due = p.after(p.Running[running].Start, seconds(r.foldWithin-r.leftOut()))
	}
	return due.Add(-lead(p.Model(task), t.wholeFold()))
}

// exposing returns a fold in progress, on another of a goal's tables,
// after which its query would find too many updates in the i-th.
func (p *planner) exposing(o *outlook, i int) (fold Step, ok bool) {
	for _, step := range p.Running {
		if step.Kind == Fold &&
			slices.ContainsFunc(o.tables, func(t *table) bool { return t.ID == step.Table && t != o.tables[i] }) {
			return step, unfoldedRows(p.firstCommon(o).layouts[i]) > o.allowances[i].unfolded
		}
	}
	return fold, false
}

// rested keeps a step from running at more than twice the pace for which its goal was admitted, whatever goes wrong.
func (p *planner) rested(since time.Time, every float64) time.Time {
	return p.after(since, seconds(max(0, every/2)))
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// meetingPlace returns the cut to which a fold should take a table, to join the goal's other tables there.
// It is 0 if those are not ahead, or that cut would soon be too stale.
func (p *planner) meetingPlace(o *outlook, t *table) schema.Seq {
	s := p.firstCommon(o)
	runs := updates(t.Runs)
	if len(o.tables) < 2 || len(runs) == 0 || runs[0].Through > s.Seq ||
		p.usableUntil(o, s).Sub(p.Now) < o.MaxStaleness/2 {
		return 0
	}
	return s.Seq
}

// firstCommon returns the first stop that a goal will have left, once the folds in progress are done.
func (p *planner) firstCommon(o *outlook) stop {
	var folded schema.Seq
	for _, t := range o.tables {
		folded = max(folded, t.authority().Through)
		for _, step := range p.Running {
			if step.Task == (Task{Fold, t.ID}) {
				folded = max(folded, step.through())
			}
		}
	}
	return o.stops[slices.IndexFunc(o.stops, func(s stop) bool { return s.Seq >= folded })]
}

// keepCuts marks the cuts at which a stale goal stops to spare itself updates. A step across one would take that away.
func (p *planner) keepCuts(o *outlook) {
	if o.Broken != "" {
		return
	}
	useful := func(s stop) bool { return !s.LeftOut.IsZero() && p.usableUntil(o, s).After(p.Now) }
	var kept []stop
	if len(o.tables) > 1 {
		kept = append(kept, p.firstCommon(o))
	}
	for i, a := range o.allowances {
		if s, ok := o.lastWithin(i, unfoldedRows, a.unfolded); ok {
			kept = append(kept, s)
		}
	}
	for _, s := range kept {
		for _, t := range o.tables {
			if !useful(s) {
				break
			}
			t.cuts = append(t.cuts, s.Seq)
			if len(o.tables) > 1 && o.allowances != nil {
				t.sharedCuts = append(t.sharedCuts, s.Seq)
			}
		}
	}
}
