package query

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

const (
	maxPlans = 1024
	// To teach the query's model costs more than a lookup, so after the first few only one in lessonEvery does.
	firstLessons, lessonEvery = 8, 1024
)

// lookupPlan answers a query for a key, a short range of keys, or the few rows that match a search, without the engine.
//
// It is made from a run on the engine. So the engine has found any fault in the query, and named its columns.
// Whatever a lookup cannot do, with a value or a snapshot, is left to the engine too.
type lookupPlan struct {
	*sqltree.Lookup
	query   parsed
	shape   cost.Shape
	name    string
	tables  []*schema.Table
	params  int
	columns []engine.Column
	// vectors lists those of a batch that it needs.
	vectors []int

	runs, predicted atomic.Int64
}

func (r *Runner) isPlanned(template string, t *schema.Table) bool {
	plan, known := r.plans.Peek(template)
	return known && plan.tables[0] == t
}

// planLookup returns the plan for a query that the engine is about to run, and its template, or nil.
func (r *Runner) planLookup(s *snapshot, request Request) (*lookupPlan, string) {
	if len(s.tables) != 1 || len(s.query.views) > 0 || len(s.locals) > 0 || s.query.tree.Lookup(s.tables[0]) == nil {
		return nil, ""
	}
	t := s.tables[0]
	form, params := template(request.SQL, request.Params, everywhere)
	if form == "" || r.isPlanned(form, t) {
		return nil, ""
	}
	query, err := r.parsed.get(s.session, form)
	if err != nil {
		return nil, ""
	}
	plan := &lookupPlan{
		Lookup: query.tree.Lookup(t), query: query, shape: cost.Shape(s.query.tree.Shape),
		name: schema.FoldCase(t.Name), tables: s.tables, params: len(params), vectors: slices.Clone(t.Key),
	}
	if plan.Lookup == nil || plan.Constants {
		return nil, ""
	}
	for _, column := range plan.Columns {
		if column == schema.SeqColumn {
			column = len(t.Columns)
		}
		plan.vectors = append(plan.vectors, column)
	}
	for _, term := range plan.Terms {
		plan.vectors = append(plan.vectors, term.Column)
	}
	slices.Sort(plan.vectors)
	plan.vectors = slices.Compact(plan.vectors)
	return plan, form
}

// Lookup answers a request if it has a plan for that, and else returns nil.
// It reads the freshest snapshot, which costs it hardly more than any.
func (r *Runner) Lookup(ctx context.Context, request Request) *Answer {
	params := request.Params
	plan, known := r.plans.Get(request.SQL)
	if !known {
		var form string
		form, params = template(request.SQL, params, everywhere)
		plan, _ = r.plans.Get(form)
	}
	if plan == nil || len(params) != plan.params || request.Engine == Trino || request.Wait != (Wait{}) ||
		request.AsOf != nil || request.Uncommitted != nil || request.Local != nil && request.Local(plan.name) != nil {
		return nil
	}
	a := &Answer{
		Columns: plan.columns, request: request, snapshot: snapshot{Private: request.Private},
		timing: timing{began: time.Now()},
	}
	zone, err := r.engine.Zone(ctx, request.TimeZone)
	if err != nil {
		return nil
	}
	now, lag, err := r.reach(ctx, request)
	if err != nil {
		return nil
	}
	s := &a.snapshot
	s.lag, s.zone, s.checkups = lag, zone, r.checkups
	r.lease(s)
	defer s.stored.Leave()
	if s.query, s.tables, s.cut = plan.query, plan.tables, s.stored.Head(); s.Pin.Held() {
		s.cut = s.Pin.cut
	}
	if s.stored.Head().Tables.ByID(plan.tables[0].ID) != plan.tables[0] || request.After > s.cut.Seq ||
		s.stored.Require(request.After) != nil || s.checkPrivate() != nil {
		return nil
	}
	rows := plan.find(ctx, s, params)
	if rows == nil {
		return nil
	}
	a.Rows, a.Snapshot, a.Stats.LookedUp = rows, r.describeCut(s, now), true
	if !r.limit.Sifts(s.tables[0]) {
		for _, run := range s.stored.Runs(s.tables[0], s.cut) {
			a.Stats.Files.add(run.Stage, len(run.Files))
		}
	}
	if request.Report.Mode != report.Off && !r.reportWithoutEngine(ctx, a, params) {
		return nil
	}
	if request.warns() {
		r.warnOfLookup(ctx, plan, a, params)
	}
	r.learn(plan, a)
	request.Pin.take(a)
	return a
}

var errNoEngine = errors.New("a lookup has no engine")

// reportWithoutEngine reports false if the analysis wants to read rows.
func (r *Runner) reportWithoutEngine(ctx context.Context, a *Answer, params []schema.Value) bool {
	enough, request := true, a.request
	a.snapshot.reporter, request.Params = r.reporter(a, 0), params
	a.snapshot.reporter.Connect = func(context.Context) (report.Session, error) {
		enough = false
		return nil, errNoEngine
	}
	return a.report(ctx, request) == nil && enough
}

// learn keeps the query's model true for a goal that is declared on it.
// A lookup never becomes a goal by itself, as the pipeline can hardly speed it.
func (r *Runner) learn(plan *lookupPlan, a *Answer) {
	n := plan.runs.Add(1)
	if n <= firstLessons || n%lessonEvery == 0 {
		took, model := time.Since(a.timing.began), r.store.Models().Query(plan.shape)
		options := a.snapshot.options(Request{}, r.store.Now(), model)
		r.store.Models().LearnQuery(plan.shape, options[len(options)-1].reading, took)
		plan.predicted.Store(int64(options[len(options)-1].predicted))
	}
	a.Stats.Predicted = time.Duration(plan.predicted.Load())
}
