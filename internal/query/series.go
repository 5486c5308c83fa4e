package query

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// seriesPlan answers a query by package series. Like a lookup's, it is made from a run on the engine.
type seriesPlan struct {
	*sqltree.Series
	// query has parameters for the values in the WHERE, and so many in all.
	query   parsed
	params  int
	table   *schema.Table
	columns []engine.Column
}

// planSeries remembers the plan for a query that the engine has started, if it can have one.
func (r *Runner) planSeries(ctx context.Context, a *Answer) {
	s := &a.snapshot
	if len(s.tables) != 1 || len(s.query.views) > 0 || len(s.locals) > 0 || s.query.tree.Series(s.tables[0]) == nil {
		return
	}
	form, params := whereTemplate(a.request.SQL, a.request.Params)
	plan, known := r.series.Peek(form)
	if form == "" || known && plan.table == s.tables[0] {
		return
	}
	// The answer's own session is busy with its rows.
	session, err := s.session.Beside(ctx)
	if err != nil {
		return
	}
	defer session.Close()
	if query, err := r.parsed.get(session, form); err == nil {
		r.series.Add(form, &seriesPlan{query.tree.Series(s.tables[0]), query, len(params), s.tables[0], a.Columns})
	}
}

// runSeries returns series.ErrDeclined unless it has a plan for the request, and that serves.
func (r *Runner) runSeries(ctx context.Context, request Request) (_ *Answer, err error) {
	form, params := whereTemplate(request.SQL, request.Params)
	plan, _ := r.series.Get(form)
	if plan == nil || plan.Series == nil || len(params) != plan.params || request.Unpruned {
		return nil, series.ErrDeclined
	}
	a, now, err := r.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.timing.end(false, err)
			a.Close()
		}
	}()
	s := &a.snapshot
	s.query, s.params, s.tables, s.now = plan.query, params, []*schema.Table{plan.table}, schema.TimeValue(time.Now())
	if s.lookup(plan.table.Name) != plan.table || s.zone != nil &&
		slices.ContainsFunc(plan.Items, func(item sqltree.Item) bool { return item.Function == sqltree.Bucket }) {
		return nil, series.ErrDeclined
	}
	where, ok := plan.Condition(sqltree.Environment{Table: s.lookup, Params: params, Now: s.now, Clocks: a.Clocks()})
	if !ok {
		return nil, series.ErrDeclined
	}
	if err := s.checkPrivate(); err != nil {
		return nil, err
	}
	if err := r.take(a, request, now); err != nil {
		return nil, err
	}
	s.plan = s.reporter.Plan(ctx, s.question(request))
	// The last rows are a matter for the store, and the engine is quick enough on those.
	if s.plan.Last(plan.table) != nil {
		return nil, series.ErrDeclined
	}
	answer, err := series.Query{
		Series: plan.Series, Table: plan.table, Where: where, Now: s.now.Time(), GiveWay: a.timing.giveWay,
		Scan: func(where schema.Predicate) (*storage.Scan, error) {
			a.Stats.Files, a.Stats.Skipped = FileCounts{}, 0
			return s.scan(ctx, storage.Want{Table: plan.table, Where: where}, &a.Stats)
		},
	}.Run(ctx)
	if err != nil {
		return nil, err
	}
	rows := &foundRows{left: make([]foundRow, len(answer.Rows))}
	for i, row := range answer.Rows {
		rows.left[i] = foundRow{answer.Batch, int(row)}
	}
	for i := range plan.Items {
		rows.columns = append(rows.columns, i)
	}
	a.Rows, a.Columns, a.Stats.Series = rows, plan.columns, true
	s.reporter.Connect = s.gatherBeside
	return a, a.start(ctx, request, func() error { return nil })
}

// gatherBeside is beside for a snapshot whose tables are read only if the report needs rows.
func (s *snapshot) gatherBeside(ctx context.Context) (report.Session, error) {
	s.scans = nil
	if err := s.gather(ctx, &Stats{}); err != nil {
		return nil, err
	}
	return s.beside(ctx)
}
