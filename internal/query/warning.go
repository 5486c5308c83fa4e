package query

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// A warning is a report that nobody asked for, so it must cost next to nothing,
// and makes do with what the engine gives in time.
// A query is analysed only if something is wrong with some source of its tables, which one checkup tells all queries.

const (
	// warningGrace is how long an analysis may go on once the first rows are ready, or as long as those took.
	warningGrace = 25 * time.Millisecond
	// A checkup holds for checkupLife, or until the next upload if there are fewer sources than largeFleet.
	checkupLife = time.Second
	largeFleet  = 2000
	maxCheckups = 1024
)

func (r *Request) warns() bool { return r.Warn && r.Report.Mode == report.Off }

func alarming(r *recency.Report) bool {
	return !r.Final && (r.Exceptional.Count+r.NeverReported.Count > 0 || r.Rejected > 0)
}

// checkup is the report on all the sources of a table.
type checkup struct {
	report.Report
	scope recency.Scope
	// ownerless counts the rejects that matter whichever sources do.
	ownerless int64
	seq       schema.Seq
	asOf      time.Time
}

type checkupKey struct {
	table *schema.Table
	rule  recency.OutlierRule
	limit schema.Limit
}

func (a *Answer) checkup(t *schema.Table) *checkup {
	s, key := &a.snapshot, checkupKey{t, a.request.Report.Outliers, a.snapshot.stored.Limit()}
	c, _ := s.checkups.Get(key)
	if c != nil && a.Snapshot.AsOf.Sub(c.asOf).Abs() < checkupLife && (c.seq == s.cut.Seq || c.Known >= largeFleet) {
		return c
	}
	var nobody, everyone recency.Scope
	nobody.Name(recency.AllRows(t), recency.Set{})
	if t.Source == schema.None {
		everyone = nobody
	} else {
		everyone.Admit(recency.AllRows(t), s.cut.Sources.Everyone())
	}
	fleet, asOf := s.fleet(), recency.At(a.Snapshot.AsOf)
	c = &checkup{
		scope: everyone, ownerless: fleet.Report(nobody, key.rule, 0, asOf).Rejected, seq: s.cut.Seq,
		asOf: a.Snapshot.AsOf,
	}
	c.Report = report.Report{Report: fleet.Report(everyone, key.rule, 0, asOf), Mode: report.All}
	s.checkups.Add(key, c)
	return c
}

// ailing returns the checkup of one of the query's tables that is alarming, or nil.
func (a *Answer) ailing() *checkup {
	for _, t := range a.snapshot.tables {
		if !t.IsSystem() && !a.snapshot.isLocal(t) {
			if c := a.checkup(t); alarming(&c.Report.Report) {
				return c
			}
		}
	}
	return nil
}

// warn fills in the answer's Warning, if one is wanted. If ctx ends first, it takes more sources for relevant.
func (a *Answer) warn(ctx context.Context, request Request) {
	s := &a.snapshot
	if !request.warns() {
		return
	}
	c := a.ailing()
	if c == nil {
		return
	}
	// The table's own stands if the analysis fails.
	a.Warning = &c.Report
	if request.Engine == Trino { // a probe would have to fetch the files
		s.reporter.Connect = noEngine
	}
	relevant, err := s.relevant(ctx, request, report.Joint, false)
	if err != nil {
		s.reporter.Connect = noEngine
		relevant, err = s.relevant(context.WithoutCancel(ctx), request, report.Joint, false)
	}
	if err == nil && !relevant.Equal(c.scope) {
		a.Warning = s.warningOf(relevant, request.Report.Outliers)
	}
}

func noEngine(context.Context) (report.Session, error) { return nil, errNoEngine }

// warningOf leaves out the names that no source has: to ask for a key that is not there is no cause for alarm.
func (s *snapshot) warningOf(relevant relevance.Result, rule recency.OutlierRule) *report.Report {
	relevant.Set = relevant.Set.Known()
	if r := s.reporter.Describe(relevant, report.Options{Outliers: rule}); alarming(&r.Report) {
		return r
	}
	return nil
}

// warnOfLookup spares most lookups the analysis, whose work grows with the number of sources.
func (r *Runner) warnOfLookup(ctx context.Context, plan *lookupPlan, a *Answer, params []schema.Value) {
	c, t := a.ailing(), plan.tables[0]
	if c == nil {
		return
	}
	if t.Sources == "" &&
		!slices.ContainsFunc(plan.Terms, func(term sqltree.Term) bool { return term.Column == t.Source }) {
		a.Warning = &c.Report
		return
	}
	for _, term := range plan.Terms {
		// In a shared table, any source can replace the row.
		if term.Column == t.Source && term.Op == schema.Eq && t.Kind() != schema.Shared && c.ownerless == 0 {
			name, _ := term.Value(t, params, a.Clocks())
			if a.snapshot.fleet().Untroubled(name.Bytes, t, recency.At(a.Snapshot.AsOf)) {
				return
			}
		}
	}
	request := a.request
	a.snapshot.reporter, request.Params = r.reporter(a, 0), params
	a.snapshot.reporter.Connect = noEngine
	a.warn(ctx, request)
}
