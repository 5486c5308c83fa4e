package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// Plan is what the scheduler makes of a State.
type Plan struct {
	// Start has the steps to start now. Next has those that it foresees, soonest first.
	Start, Next []Step
	// Verdicts has one for each goal, from the most important.
	Verdicts []Verdict
	Terms    map[schema.TableID]Terms
}

// NewPlan plans.
func NewPlan(s State) Plan {
	p := newPlanner(s)
	p.admit()
	for _, t := range p.tables {
		p.wantBounds(t)
		p.wantExpiry(t)
	}
	p.wantLogBounds()
	for place, o := range p.goals {
		p.wantTarget(o, place)
		p.keepCuts(o)
	}
	if !p.overloaded {
		p.wantSavings()
	}

	plan := Plan{Terms: map[schema.TableID]Terms{}}
	plan.Start, plan.Next = p.assign()
	for _, o := range p.goals {
		plan.Verdicts = append(plan.Verdicts, o.verdict())
	}
	sortWithin := sortAge.Seconds()
	for _, t := range p.changing {
		sortWithin = min(sortWithin, t.kept.sortWithin)
	}
	for _, t := range p.tables {
		plan.Terms[t.ID] = t.terms(min(sortWithin, t.kept.sortWithin))
	}
	return plan
}

type planner struct {
	State
	tables, changing []*table
	byName           map[string]*table
	// goals are in the order of their rank. Those with the same tables share their stops.
	goals []*outlook
	stops map[string][]stop
	// overloaded is set if a goal was given up.
	overloaded bool
	wants      map[Task]want
}

// table is a Table, and what the planner has worked out about it.
type table struct {
	Table
	flow          flow
	layout        cost.Layout
	authorityRows int64
	// base is the bytes of the authority that a fold is likely to rewrite.
	base float64
	// sharedFold is a fold by all the workers that it can have.
	sort, merge, fold, sharedFold linear

	// kept is the rhythm that the admitted goals come to.
	kept rhythm
	// cuts are those that no merge should straddle, and shared ones no fold either.
	cuts, sharedCuts []schema.Seq
}

func newPlanner(s State) *planner {
	p := &planner{State: s, byName: map[string]*table{}, stops: map[string][]stop{}, wants: map[Task]want{}}
	for _, t := range s.Tables {
		t := p.newTable(t)
		if p.tables, p.byName[schema.FoldCase(t.Name)] = append(p.tables, t), t; t.changing() {
			p.changing = append(p.changing, t)
		}
	}
	for _, g := range slices.SortedFunc(slices.Values(s.Goals), rank) {
		p.goals = append(p.goals, p.look(g))
	}
	return p
}

func (p *planner) newTable(from Table) *table {
	t := &table{Table: from, flow: from.Arrivals.at(p.Now), layout: cost.Layout{Table: from.Table}}
	for _, run := range t.Runs {
		t.layout.Add(run)
	}
	t.base = cost.WorkOn(t.Runs).Base
	if t.layout.Runs == 0 && t.Keyed() {
		t.base = float64(t.authority().RawBytes()) // with no updates to go by, they may be anywhere
	}
	t.authorityRows, _ = t.authority().Size()
	t.sort = linearize(p.Model(Task{Sort, t.ID}), cost.Work{})
	t.merge = linearize(p.Model(Task{Merge, t.ID}), cost.Work{Runs: 4})
	t.fold = linearize(p.Model(Task{Fold, t.ID}), cost.Work{Runs: 4, Base: t.base})
	t.sharedFold = linearize(p.Model(Task{Fold, t.ID}), cost.Work{Runs: 4, Base: t.base, Shares: p.mostShares(t)})
	t.kept = t.lazy()
	return t
}

func (o *outlook) verdict() Verdict {
	v := o.Verdict
	if v.Standing == Met && v.TargetLatency > 0 && v.Predicted > v.TargetLatency {
		v.Standing, v.Why = AtRisk, "the pipeline has yet to catch up"
		return v
	}
	return o.Verdict
}

// motive is why a step is wanted. Of those that are ready, the least goes first.
type motive int

const (
	// forBound keeps files, disk or the time of a restart within limits.
	forBound motive = iota
	forTarget
	// forSaving saves queries more time than it takes.
	forSaving
	// forTidiness has waited so long that it hardly costs anything.
	forTidiness
)

// want is a reason to do a task from some time on.
type want struct {
	motive motive
	// place is the goal's rank.
	place      int
	start, due time.Time
	why        string
	// upTo is where a fold should stop, or 0, and after is as in a Step.
	upTo  schema.Seq
	after schema.TableID
	// alone is set for a fold that needs no updates.
	alone bool
}

// compare puts what is ready first, by importance, and the rest by time.
func (p *planner) compare(a, b want) int {
	if a.start.After(p.Now) || b.start.After(p.Now) {
		return a.start.Compare(b.start)
	}
	return cmp.Or(cmp.Compare(a.motive, b.motive), cmp.Compare(a.place, b.place), a.due.Compare(b.due))
}

// want keeps the most pressing reason for each task.
func (p *planner) want(task Task, w want) {
	if w.due.IsZero() {
		w.due = p.Now.Add(forever)
	}
	old, ok := p.wants[task]
	if !ok || p.compare(w, old) < 0 {
		p.wants[task] = w
	}
}
