package schedule

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// Terms are what a table is kept to. The times run from an upload to the end of the step that takes it.
type Terms struct {
	UpdateRuns                          int
	SortWithin, MergeWithin, FoldWithin time.Duration
}

// rhythm is terms as a steady routine, by which their load is reckoned. Its times are seconds.
type rhythm struct {
	runs                   int
	sortWithin, foldWithin float64
	// sortEvery and foldEvery are from one start to the next. They are not positive if the steps would be too slow.
	sortEvery, foldEvery float64
}

func (r rhythm) tightest(o rhythm) rhythm {
	return rhythm{
		min(r.runs, o.runs), min(r.sortWithin, o.sortWithin), min(r.foldWithin, o.foldWithin),
		min(r.sortEvery, o.sortEvery), min(r.foldEvery, o.foldEvery),
	}
}

// linear is a step's seconds as a function of the bytes of its updates.
type linear struct{ fixed, perByte float64 }

func linearize(model cost.Step, w cost.Work) linear {
	const many = 1e9
	w.Bytes = 0
	fixed := model.Time(w).Seconds()
	w.Bytes = many
	return linear{fixed, (model.Time(w).Seconds() - fixed) / many}
}

// after returns the seconds that the step takes for what a flow brings in some seconds.
func (l linear) after(f flow, period float64) float64 {
	return l.fixed + l.perByte*f.bytes*min(period, forever.Seconds())
}

// lazy returns the rhythm of a table for which nobody is waiting.
func (t *table) lazy() rhythm {
	every := max(foldGathering.Seconds(), min(foldPatience*t.fold.fixed, t.base/foldShare/max(1, t.flow.bytes)))
	return rhythm{MaxFanIn, sortAge.Seconds(), every, sortAge.Seconds(), every}
}

// leftOutShare is the most of its period that a goal's fold may leave out for being unsorted.
const leftOutShare = 1.0 / 8

func (r rhythm) leftOut() float64 { return max(1, r.foldWithin*leftOutShare) }

// rhythm returns what it takes to keep a table within an allowance.
func (t *table) rhythm(a allowance, staleness time.Duration) rhythm {
	r := rhythm{runs: a.runs}
	r.sortWithin = t.flow.secondsFor(a.unsorted) + staleness.Seconds()
	r.foldWithin = t.flow.secondsFor(a.unfolded) + staleness.Seconds()
	r.sortWithin = min(r.sortWithin, max(1, r.foldWithin))
	every := func(within float64, step linear) float64 {
		if math.IsInf(within, 1) {
			return within
		}
		took := step.after(t.flow, within)
		if t.flow.gap >= 2*took {
			return max(within-took, t.flow.gap) // even if it is late, it is done well before the next upload
		}
		return within - took
	}
	r.sortEvery = every(min(r.sortWithin, r.leftOut()), t.sort) // at worst, when folds follow each other closely
	r.foldEvery = every(r.foldWithin*(1-leftOutShare), t.sharedFold)
	return r
}

// load returns how many workers are kept busy, on average, by tables with these rhythms.
func (p *planner) load(rhythmOf func(*table) rhythm) (load float64) {
	sortEvery := math.Inf(1)
	for _, t := range p.changing {
		sortEvery = min(sortEvery, rhythmOf(t).sortEvery)
	}
	for _, t := range p.changing {
		r := rhythmOf(t)
		if r.sortEvery <= 0 || r.foldEvery <= 0 {
			return math.Inf(1)
		}
		sorts, folds := max(sortEvery, t.flow.gap), max(r.foldEvery, t.flow.gap)
		if math.IsInf(sorts, 1) {
			continue
		}
		load += t.sort.after(t.flow, sorts)/sorts + t.fold.after(t.flow, folds)/folds
		if made, kept := folds/sorts, float64(r.runs); made > kept {
			// With room for k runs, each byte is merged about log_k times of those that are made.
			load += t.merge.fixed/(sorts*kept/2) + t.merge.perByte*t.flow.bytes*math.Log(made)/math.Log(kept)
		}
	}
	return load
}

// admit takes on the targets of goals, from the most important, for as long as the workers can keep up.
func (p *planner) admit() {
	// Even when uploads alone are too much, a goal that adds next to nothing is kept.
	const trifle = 0.02
	lazy := p.load((*table).lazy)
	room := max(p.Capacity, lazy+trifle)
	// Uploads that are refused do not show in the load.
	swamped := lazy > p.Capacity || len(Refuse(p.State, 1)) > 0
	for _, o := range p.goals {
		if o.Broken != "" || o.TargetLatency == 0 {
			continue
		}
		if floor := o.floor(); floor > o.TargetLatency {
			o.Standing, o.Why = AtRisk, "it takes about "+duration.Approx(floor)+" even when all is folded"
			continue
		}
		allowances := o.allow()
		with := func(others func(*table) rhythm) func(*table) rhythm {
			return func(t *table) rhythm {
				if i := slices.Index(o.tables, t); i >= 0 {
					return others(t).tightest(t.rhythm(allowances[i], o.MaxStaleness))
				}
				return others(t)
			}
		}
		together := with(func(t *table) rhythm { return t.kept })
		switch {
		case p.load(together) <= room:
			for _, t := range o.tables {
				t.kept = together(t)
			}
			o.allowances = allowances
		case p.load(with((*table).lazy)) <= room && len(p.admitted()) > 0:
			o.Standing, o.Why, p.overloaded = GivenUp, "the workers cannot keep up with it as well as with "+
				p.admitted()[0].Name, true
			if more := len(p.admitted()) - 1; more > 0 {
				o.Why += fmt.Sprintf(" and %d more", more)
			}
		case swamped:
			o.Standing, o.Why, p.overloaded = GivenUp, "the uploads alone keep the workers busy", true
		default:
			o.Standing, o.Why =
				AtRisk, "no schedule keeps up with it at this rate of uploads; allow it more staleness or more time"
		}
	}
}

func (p *planner) admitted() []*outlook {
	return slices.DeleteFunc(slices.Clone(p.goals), func(o *outlook) bool { return o.allowances == nil })
}

// terms returns those that a table's rhythm comes to, given that all tables are sorted together.
func (t *table) terms(sortWithin float64) Terms {
	r := t.kept
	merge := min(r.foldWithin, float64(r.runs)*max(sortWithin, t.flow.gap))
	return Terms{r.runs, seconds(sortWithin), seconds(merge), seconds(r.foldWithin)}
}
