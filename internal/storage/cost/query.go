package cost

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Reading is the work of reading tables at one cut.
type Reading struct {
	// Files and Rows count all stages, and Rows counts versions and deletes.
	Files, Rows float64
	// Branches counts the parts that updates add to the engine's plan.
	Branches float64
	// Checked counts the authority's rows that an update may replace, which are read through deletion bitmaps.
	// Unmarked counts the updates whose keys have yet to be looked up for those.
	Checked, Unmarked float64
	// Versions counts the updates of keyed tables, and Unsorted the rows that are still in the log.
	Versions, Unsorted float64
	// Unconverted is the bytes of those that have yet to be written out for the engine.
	Unconverted float64
}

// Plus returns the work of both readings.
func (r Reading) Plus(o Reading) Reading {
	return Reading{
		r.Files + o.Files, r.Rows + o.Rows, r.Branches + o.Branches, r.Checked + o.Checked, r.Unmarked + o.Unmarked,
		r.Versions + o.Versions, r.Unsorted + o.Unsorted, r.Unconverted + o.Unconverted,
	}
}

func (r Reading) amounts() amounts {
	return amounts{1, r.Files, r.Rows, r.Branches, r.Checked, r.Unmarked, r.Versions, r.Unsorted, r.Unconverted}
}

// The first guess is a scan of one column. A query that is quicker than that filters by key, and so has
// less to do for updates too. One that is slower does more with each row, which updates do not add to.
var queryForm = form{leader: 2, ceiling: 0, terms: [maxTerms]term{
	{price: 1.5e-3, doubt: 0.7},
	{price: 100e-6, doubt: 0.5},
	{price: 3e-9, doubt: 3},
	{price: 700e-6, doubt: 0.7},
	{price: 5e-9, doubt: 1, follows: true},
	{price: 300e-9, doubt: 1, follows: true},
	{price: 100e-9, doubt: 1.2, follows: true},
	{price: 30e-9, doubt: 1},
	{price: 8e-9, doubt: 0.7},
}}

// Query is the model of one shape of query.
type Query struct {
	fit    fit
	prices amounts
	// Margin is the factor by which a run is hardly ever slower than predicted, for work like that which it has seen.
	Margin float64
	// Runs counts those that it has learned from.
	Runs int64
}

func newQuery(f fit) Query {
	return Query{f, queryForm.prices(&f.Log), queryMargin(float64(f.Overrun)), f.Runs}
}

func queryMargin(variance float64) float64 {
	const deviations, least, most = 2.5, 1.3, 2.5
	return max(least, min(most, math.Exp(deviations*math.Sqrt(variance))))
}

// Guess returns the model of a query that has never run.
func Guess() Query { return newQuery(fit{}) }

// Time predicts a query's.
func (q Query) Time(r Reading) time.Duration { return duration(q.prices.dot(r.amounts())) }

// Extra returns the seconds that some more work adds to a query.
func (q Query) Extra(r Reading) float64 { return q.prices.dot(r.amounts()) - q.prices[0] }

// Fits reports whether a query is all but sure to take no longer than a target.
// That takes more room for work unlike any that was seen.
func (q Query) Fits(r Reading, target time.Duration) bool {
	_, slopes := queryForm.linearize(&q.fit.Log, r.amounts())
	_, variance := q.fit.spread(slopes)
	return float64(q.Time(r))*queryMargin(float64(q.fit.Overrun)+variance-noise*noise) <= float64(target)
}

// Layout sums up where one table's rows are, at a cut. Add its runs in their order.
type Layout struct {
	Table *schema.Table
	// Runs and Updates count the runs after the authority, and their rows.
	Runs    int
	Updates int64
	// Unsorted and UnsortedBytes measure the rows that are still in the log.
	Unsorted, UnsortedBytes int64

	authority   manifest.Run
	reach       manifest.Reach
	files, rows int64
}

// Add adds a run.
func (l *Layout) Add(run manifest.Run) {
	rows, _ := run.Size()
	if l.files, l.rows = l.files+int64(len(run.Files)), l.rows+rows; run.Stage == manifest.Authority {
		l.authority = run
		return
	}
	l.Runs, l.Updates, l.reach = l.Runs+1, l.Updates+rows, l.reach.With(l.authority.ReachOf(run))
}

// Reading returns the work for a query that finds the bitmaps ready, and nothing converted.
func (l Layout) Reading() Reading {
	r := Reading{
		Files: float64(l.files), Rows: float64(l.rows + l.Unsorted), Unsorted: float64(l.Unsorted),
		Unconverted: float64(l.UnsortedBytes),
	}
	reached := l.authority.Files[l.reach.From:l.reach.To]
	if l.Unsorted > 0 {
		r.Files, r.Branches, reached = r.Files+1, 1, l.authority.Files
	}
	if !l.Table.Keyed() {
		return r
	}
	if r.Versions = float64(l.Updates + l.Unsorted); l.Updates > 0 {
		r.Branches++
	}
	if r.Versions > 0 {
		r.Branches++
	}
	for _, f := range reached {
		r.Checked += float64(f.Rows)
	}
	return r
}
