package schedule

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// A step pays once its absence has cost the goals' queries as much time as it would take. That is
// the rule for when to stop renting and buy: whatever comes next, it costs at most twice the best
// that could have been done. So a query with no target gets faster too, if it is run often enough.

// leastWait keeps steps that take next to nothing from running after every upload.
const leastWait = 2 * time.Second

// losses is the seconds that queries have lost for want of each task.
type losses map[Task]float64

func (p *planner) wantSavings() {
	lost := losses{}
	for _, o := range p.goals {
		for i, t := range o.tables {
			p.addLosses(lost, o, t, o.cheapest.layouts[i])
		}
	}
	pays := func(step Step, since time.Time, price float64) {
		if lost[step.Task] >= price {
			p.want(step.Task, want{
				motive: forSaving, start: p.after(since, leastWait), why: "it saves queries more time than it takes",
			})
		}
	}
	// Rows have to be sorted anyway. Doing it early costs only a step of its own, and its run's part in a merge.
	sortPrice := p.Model(Task{Kind: Sort}).Time(cost.Work{}).Seconds()
	for _, t := range p.changing {
		if t.Unsorted.Rows > 0 {
			sortPrice += t.sort.fixed + t.merge.fixed/4
		}
		if runs := p.window(t, nil, false); runs != nil {
			merge := Step{Task: Task{Merge, t.ID}, Runs: runs}
			// It saves only the files that it takes.
			pays(merge, runs[0].Since, p.Predict(merge).Seconds()*float64(t.layout.Runs-1)/float64(len(runs)-1))
		}
		if runs := t.foldable(0); runs != nil {
			fold := Step{Task: Task{Fold, t.ID}, Runs: runs}
			pays(fold, updates(runs)[0].Since, p.Predict(fold).Seconds())
		}
	}
	if p.Unsorted.Uploads > 0 {
		pays(Step{Task: Task{Kind: Sort}}, p.Unsorted.Since, sortPrice)
	}
}

// addLosses adds those of a goal that reads a table with some layout.
func (p *planner) addLosses(lost losses, o *outlook, t *table, l cost.Layout) {
	r := l.Reading()
	// paying is how long the goal has had to read what came at some time.
	paying := func(since time.Time) float64 { return max(0, p.Now.Sub(since).Seconds()-o.MaxStaleness.Seconds()) }
	// What grows with the uploads has cost half as much on average, unless they have stopped.
	grown := func(since time.Time, now cost.Reading) float64 {
		return o.Rate * o.Model.Extra(now) * (paying(since) + min(paying(since), t.flow.gap)) / 2
	}
	if l.Unsorted > 0 {
		lost[Task{Kind: Sort}] += grown(p.Unsorted.Since, cost.Reading{Unsorted: r.Unsorted})
		// Queries convert each row, but no more than once between them.
		lost[Task{Kind: Sort}] += min(1,
			o.Rate*paying(p.Unsorted.Since)) * o.Model.Extra(cost.Reading{Unconverted: r.Unconverted})
	}
	if l.Runs == 0 {
		return
	}
	runs := updates(t.Runs)
	if l.Runs > 1 {
		lost[Task{Merge, t.ID}] += grown(runs[1].Since, cost.Reading{Files: float64(l.Runs - 1)})
	}
	fold := Task{Fold, t.ID}
	lost[fold] += grown(runs[0].Since, cost.Reading{Versions: r.Versions - min(r.Versions, r.Unsorted)})
	// The cost of having any update at all is saved only until the query meets the next.
	clean := max(0, o.MaxStaleness.Seconds()+t.flow.gap-t.fold.fixed)
	lost[fold] += o.Rate * o.Model.Extra(cost.Reading{
		Files: 1, Branches: r.Branches, Checked: r.Checked,
	}) * min(paying(runs[0].Since), clean)
}
