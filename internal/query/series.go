package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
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
	// Series is nil for a query that is known to be none.
	*sqltree.Series
	// query has parameters for the values in the WHERE, and so many in all.
	query   parsed
	params  int
	table   *schema.Table
	columns []engine.Column
	// rest is the SQL of the Series' Rest, if it has one.
	rest string
	// pause counts the next runs that are left to the engine untried.
	pause atomic.Int64
}

// After a run has found too many groups, so many are spared the attempt.
const pauseRuns = 16

// planSeries remembers the plan for a query that the engine has started.
func (r *Runner) planSeries(ctx context.Context, a *Answer) {
	s := &a.snapshot
	if len(s.tables) != 1 || len(s.query.views) > 0 || len(s.locals) > 0 {
		return
	}
	t := s.tables[0]
	form, params := template(a.request.SQL, a.request.Params, compared)
	plan, known := r.series.Peek(form)
	if form == "" || known && plan.table == t {
		return
	}
	plan = &seriesPlan{params: len(params), table: t, columns: a.Columns}
	if s.query.tree.Series(t) == nil || plan.read(ctx, r, s.session, form) == nil {
		r.series.Add(form, plan)
	}
}

// read parses the template beside a session that is busy with its rows.
func (p *seriesPlan) read(ctx context.Context, r *Runner, busy *engine.Session, form string) error {
	session, err := busy.Beside(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	if p.query, err = r.parsed.get(session, form); err != nil {
		return err
	}
	p.Series = p.query.tree.Series(p.table)
	if p.Series != nil && p.HasRest {
		p.rest, err = p.Rest(session)
	}
	return err
}

// runSeries returns series.ErrDeclined unless it has a plan for the request, and that serves.
func (r *Runner) runSeries(ctx context.Context, request Request) (_ *Answer, err error) {
	form, params := template(request.SQL, request.Params, compared)
	plan, _ := r.series.Get(form)
	if plan == nil || plan.Series == nil || len(params) != plan.params || request.Unpruned || plan.pause.Add(-1) >= 0 {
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
	s.query, s.params, s.tables = plan.query, params, []*schema.Table{plan.table}
	s.now = schema.TimeValue(cmp.Or(a.request.Now, time.Now()))
	if s.lookup(plan.table.Name) != plan.table || s.zone != nil &&
		slices.ContainsFunc(plan.Items, func(item sqltree.Item) bool { return item.Function == sqltree.Bucket }) {
		return nil, series.ErrDeclined
	}
	where, ok := plan.Condition(sqltree.Environment{Params: params, Now: s.now, Clocks: a.Clocks()})
	if !ok {
		return nil, series.ErrDeclined
	}
	if err := s.checkPrivate(); err != nil {
		return nil, err
	}
	if err := r.take(ctx, a, request, now); err != nil {
		return nil, err
	}
	s.plan = s.reporter.Plan(ctx, s.question(request))
	// The last rows are a matter for the store, and the engine is quick enough on those.
	if s.plan.Last(plan.table) != nil {
		return nil, series.ErrDeclined
	}
	rolled, parts, err := r.rollupForSeries(ctx, a, plan.Series, where)
	if err != nil {
		return nil, err
	} else if request.planOnly {
		return a, nil
	}
	a.claim = &series.Claim{Shared: r.seriesBytes}
	q := series.Query{
		Series: counting(plan.Series), Where: where, Now: s.now.Time(), GiveWay: a.timing.giveWay, Claim: a.claim,
		Scan: func(where schema.Predicate) (*storage.Scan, error) {
			a.Stats.Files, a.Stats.Skipped = FileCounts{}, 0
			return s.scan(ctx, storage.Want{Table: plan.table, Where: where}, &a.Stats)
		},
	}
	var answer series.Answer
	if rolled == nil {
		answer, err = q.Run(ctx)
	} else {
		answer, err = r.mergeSeries(ctx, a, q, rolled, parts)
	}
	if errors.Is(err, series.ErrTooMany) {
		plan.pause.Store(pauseRuns)
	}
	if err != nil {
		return nil, err
	}
	a.Stats.Series, s.reporter.Connect = true, s.gatherBeside
	if err := s.fillShares(ctx, request, plan.Series, answer.Batch); err != nil {
		return nil, err
	}
	if plan.HasRest {
		err = plan.runRest(ctx, a, answer.Batch)
	} else {
		a.Rows = rowsOf(answer)
	}
	if err != nil {
		return nil, err
	}
	a.Columns = plan.columns
	return a, a.start(ctx, request, func() error { return nil })
}

func rowsOf(answer series.Answer) *foundRows {
	rows := &foundRows{left: make([]foundRow, len(answer.Rows))}
	for i, row := range answer.Rows {
		rows.left[i] = foundRow{answer.Batch, int(row)}
	}
	for i := range answer.Batch.Vectors {
		rows.columns = append(rows.columns, i)
	}
	return rows
}

// runRest lends the groups to the engine, under the table's name.
func (p *seriesPlan) runRest(ctx context.Context, a *Answer, groups *schema.Batch) error {
	rows := &schema.Rowset{Len: groups.Vectors[0].Len()}
	for i, v := range groups.Vectors {
		rows.Columns = append(rows.Columns, schema.Column{Name: p.Name(i), Type: v.Type})
	}
	rows.Read = func(from, to int, columns []int) ([]schema.Vector, int, error) {
		page := make([]schema.Vector, len(columns))
		for i, column := range columns {
			page[i].Type = groups.Vectors[column].Type
			page[i].AppendRange(&groups.Vectors[column], from, to)
		}
		return page, to, nil
	}
	with := fmt.Sprintf("WITH %s AS (FROM %s) ", schema.QuoteName(p.table.Name), a.snapshot.session.ReadRows(rows))
	err := a.runRewritten(ctx, with+p.rest, nil)
	sameType := func(got, want engine.Column) bool { return got.Type == want.Type }
	if engine.Unbound(err) || err == nil && !slices.EqualFunc(a.Columns, p.columns, sameType) {
		return series.ErrDeclined
	}
	return err
}

// gatherBeside is beside for a snapshot whose tables are read only if the report needs rows.
func (s *snapshot) gatherBeside(ctx context.Context) (report.Session, error) {
	s.scans = nil
	if err := s.gather(ctx, &Stats{}); err != nil {
		return nil, err
	}
	return s.beside(ctx)
}
