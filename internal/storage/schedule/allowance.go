package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// allowance is the most of a table that a goal's query can find at each stage, and still be quick enough.
type allowance struct {
	unsorted, unfolded float64
	runs               int
}

const (
	// A goal that allows this much staleness need read nothing unsorted, since sorts that far apart cost little.
	easySort = 2 * time.Second
	// quickSort is the seconds that uploads wait even if sorts follow each other closely.
	quickSort = 0.5
	leastRuns = 2
)

// folded returns the work of reading a table once it is folded, taking its updates to replace rows and not add to them.
func (t *table) folded() cost.Reading {
	rows := t.authorityRows
	all := t.layout.Updates + t.Unsorted.Rows
	if !t.Keyed() || rows == 0 {
		rows += all
	}
	return cost.Reading{Files: float64(max(1, len(t.authority().Files))), Rows: float64(rows)}
}

// changing reports whether a table has, or is getting, anything but its authority.
func (t *table) changing() bool { return t.layout.Runs > 0 || t.Unsorted.Rows > 0 || t.flow.rows > 0 }

// floor returns the time of a goal's query if all its tables were folded.
func (o *outlook) floor() time.Duration {
	var r cost.Reading
	for _, t := range o.tables {
		r = r.Plus(t.folded())
	}
	return o.Model.Time(r)
}

// spare returns the seconds that a goal's query has left once it has spent some. Its model's margin
// is kept if it can be. But folding without end is too high a price for the last of that.
func (o *outlook) spare(spent float64) float64 {
	const leastMargin, share = 1.5, 2
	target := o.TargetLatency.Seconds()
	return max(target/o.Model.Margin-spent, (target/leastMargin-spent)/share)
}

// entry returns what a table's first update costs a query, which then has to check the authority against the updates.
func (o *outlook) entry(t *table) float64 {
	if !t.Keyed() {
		return 0
	}
	rows := float64(t.authorityRows)
	return o.Model.Extra(cost.Reading{Branches: 2, Checked: rows})
}

// allow decides which tables a goal's query has time to find updates in, starting
// with those where that costs least. It shares what is left equally among them.
func (o *outlook) allow() []allowance {
	var open []*table
	spent, files := o.floor().Seconds(), o.Model.Extra(cost.Reading{Files: leastRuns})
	for _, t := range slices.SortedFunc(slices.Values(o.tables), func(a, b *table) int {
		return cmp.Compare(o.entry(a), o.entry(b))
	}) {
		if t.changing() && (!t.Keyed() || o.spare(spent+o.entry(t)) >= files*float64(len(open)+1)) {
			open, spent = append(open, t), spent+o.entry(t)
		}
	}
	allowances := make([]allowance, len(o.tables))
	for i, t := range o.tables {
		if allowances[i].runs = MaxFanIn; slices.Contains(open, t) {
			allowances[i] = o.allowFor(t, max(0, o.spare(spent))/float64(len(open)))
		}
	}
	return allowances
}

// allowFor spends some seconds on a table's updates. Folds are the dear steps, so
// files and unsorted rows get a modest share, and all the rest goes to unfolded rows.
func (o *outlook) allowFor(t *table, spare float64) allowance {
	file := o.Model.Extra(cost.Reading{Files: 1})
	a := allowance{runs: int(max(leastRuns, min(MaxFanIn, spare/4/file))), unfolded: math.Inf(1)}
	spare = max(0, spare-float64(a.runs)*file)

	if o.MaxStaleness < easySort {
		first := o.Model.Extra(cost.Reading{Files: 1, Branches: 1})
		each := o.Model.Extra(cost.Reading{Unsorted: 1, Unconverted: t.rowBytes()})
		share := spare
		if t.Keyed() {
			needed := first + each*t.flow.rows*max(0, quickSort-o.MaxStaleness.Seconds())
			share = min(spare*3/4, max(spare/3, needed))
		}
		a.unsorted, spare = math.Floor(max(0, share-first)/each), spare-share
	}
	if t.Keyed() {
		a.unfolded = math.Floor(spare / o.Model.Extra(cost.Reading{Rows: 1, Versions: 1}))
		a.unsorted = min(a.unsorted, a.unfolded)
	}
	return a
}

// rowBytes returns the size of a row in the log.
func (t *table) rowBytes() float64 {
	switch {
	case t.Unsorted.Rows > 0:
		return float64(t.Unsorted.Bytes) / float64(t.Unsorted.Rows)
	case t.flow.rows > 0:
		return t.flow.bytes / t.flow.rows
	}
	return float64(8 * len(t.Columns))
}
