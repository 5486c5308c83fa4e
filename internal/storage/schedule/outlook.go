package schedule

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// outlook is the pipeline as one goal's query sees it.
type outlook struct {
	Verdict
	tables []*table
	// stops are the cuts at which the query can stop, and cheapest is the first that its staleness allows now.
	stops    []stop
	cheapest stop
	// allowances has one for each table, if the plan works towards the goal's target.
	allowances []allowance
}

// stop is a cut, with the layout there of each of a goal's tables.
type stop struct {
	Cut
	layouts []cost.Layout
}

func (s stop) reading() (r cost.Reading) {
	for _, l := range s.layouts {
		r = r.Plus(l.Reading())
	}
	return r
}

func (p *planner) look(g Goal) *outlook {
	o := &outlook{Verdict: Verdict{Goal: g, Standing: Met}}
	var ids []schema.TableID
	for _, name := range g.Tables {
		if t := p.byName[schema.FoldCase(name)]; t != nil {
			o.tables, ids = append(o.tables, t), append(ids, t.ID)
		} else if o.Broken == "" {
			o.Broken = fmt.Sprintf("there is no table %q", name)
		}
	}
	if o.Broken != "" {
		o.tables, o.Standing, o.Why = nil, AtRisk, o.Broken
		return o
	}
	key := fmt.Sprint(ids)
	if p.stops[key] == nil {
		p.stops[key] = stops(p.Cuts, o.tables)
	}
	o.stops = p.stops[key]
	o.cheapest = o.stops[slices.IndexFunc(o.stops, func(s stop) bool { return p.usableUntil(o, s).After(p.Now) })]
	o.Predicted = g.Model.Time(o.cheapest.reading())
	return o
}

func stops(cuts []Cut, tables []*table) (stops []stop) {
	layouts, added := make([]cost.Layout, len(tables)), make([]int, len(tables))
	for _, cut := range cuts {
		common := true
		for i, t := range tables {
			l, size := &layouts[i], cut.Unsorted[t.ID]
			for ; added[i] < len(t.Runs) && t.Runs[added[i]].Through <= cut.Seq; added[i]++ {
				l.Add(t.Runs[added[i]])
			}
			l.Table, l.Unsorted, l.UnsortedBytes = t.Table.Table, l.Unsorted+size.Rows, l.UnsortedBytes+size.Bytes
			common = common && cut.Seq >= t.Version && (added[i] == len(t.Runs) || !t.Runs[added[i]].Straddles(cut.Seq))
		}
		if common {
			stops = append(stops, stop{cut, slices.Clone(layouts)})
		}
	}
	return stops
}

// forever is as long as anything is planned for.
const forever = 100 * 365 * 24 * time.Hour

func seconds(s float64) time.Duration {
	return time.Duration(min(s, forever.Seconds()) * float64(time.Second))
}

// usableUntil returns when a stop will be too stale for a goal.
func (p *planner) usableUntil(o *outlook, s stop) time.Time {
	if s.LeftOut.IsZero() {
		return p.Now.Add(forever)
	}
	return p.after(s.LeftOut, min(o.MaxStaleness, forever))
}

// lastWithin returns the last stop at which a measure of the goal's i-th table is within a limit.
func (o *outlook) lastWithin(i int, measure func(cost.Layout) float64, limit float64) (s stop, ok bool) {
	for _, s := range slices.Backward(o.stops) {
		if measure(s.layouts[i]) <= limit {
			return s, true
		}
	}
	return stop{}, false
}

// deadline returns when the goal's query will have to read more rows of some kind than a limit, if no step is taken.
func (p *planner) deadline(o *outlook, i int, measure func(cost.Layout) float64, limit float64) time.Time {
	switch s, ok := o.lastWithin(i, measure, limit); {
	case !ok:
		return p.Now
	case s.LeftOut.IsZero():
		coming := o.tables[i].flow.secondsFor(math.Max(1, limit-measure(s.layouts[i])))
		return p.Now.Add(seconds(coming + o.MaxStaleness.Seconds()))
	default:
		return p.usableUntil(o, s)
	}
}

func unsortedRows(l cost.Layout) float64 { return float64(l.Unsorted) }
func unfoldedRows(l cost.Layout) float64 { return float64(l.Updates + l.Unsorted) }
func updateRuns(l cost.Layout) float64   { return float64(l.Runs) }
