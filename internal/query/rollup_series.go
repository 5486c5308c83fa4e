package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// rollupForSeries returns the mention for which a series query can read a rollup, or nil if it fits none.
// It declines one that only the engine can merge.
func (r *Runner) rollupForSeries(ctx context.Context, a *Answer, q *sqltree.Series, where schema.Predicate) (
	*rolled, []sqltree.ItemParts, error,
) {
	s := &a.snapshot
	all, err := r.candidates(ctx, s, true)
	if len(all) == 0 {
		return nil, nil, err
	}
	found, err := r.fitRollups(ctx, s, a.request, all)
	if err != nil {
		return nil, nil, err
	} else if found != nil {
		parts, ok := found[0].PartsOf(q, where)
		if !ok || a.request.planOnly { // the engine's plan says more
			return nil, nil, series.ErrDeclined
		}
		return found[0], parts, nil
	}
	if !slices.ContainsFunc(all, candidate.IsFiltered) {
		return nil, nil, nil
	}
	// The values that the template leaves out may be those in a rollup's condition.
	typed := *s
	typed.params = nil
	if typed.query, err = r.parsed.get(s.session, a.request.SQL); err == nil {
		found, err = r.fitRollups(ctx, &typed, a.request, all)
	}
	if found != nil {
		err = series.ErrDeclined
	}
	return nil, nil, err
}

// mergeSeries answers such a query.
func (r *Runner) mergeSeries(
	ctx context.Context, a *Answer, q series.Query, m *rolled, parts []sqltree.ItemParts,
) (series.Answer, error) {
	whole := schema.AllOf(q.Where, m.Whole)
	planned, err := a.snapshot.scan(ctx, storage.Want{Table: m.Table, Where: whole, Unopened: true}, &a.Stats)
	if err == nil {
		m.rest, m.wanted = scan{Scan: planned, table: m.Table}, m.Condition(whole)
		err = r.takePartials(ctx, &a.snapshot, m, true)
	}
	if err != nil {
		return series.Answer{}, err
	} else if len(m.rest.only) > 0 {
		return series.Answer{}, series.ErrDeclined
	}
	input := series.Rolled{Partials: m.partialPages, Parts: parts, Rest: []series.Rows{{Scan: planned, Where: whole}}}
	// With no zone, only a range has ends.
	for _, bound := range m.Whole.Terms {
		edge := schema.AllOf(q.Where, bound.Not())
		planned, err := a.snapshot.scan(ctx, storage.Want{Table: m.Table, Where: edge}, &Stats{})
		if err != nil {
			return series.Answer{}, err
		}
		input.Rest = append(input.Rest, series.Rows{Scan: planned, Where: edge})
	}
	a.Stats.Rollups = []string{m.view}
	return q.Merge(ctx, input)
}

func (m *rolled) partialPages(yield func(storage.Page, error) bool) {
	var page storage.Page
	for i := range m.partials {
		p := &m.partials[i]
		b, err := p.Read(p.file, m.rollup.stored, p.maker)
		if err == nil {
			page.Batch, page.Live = b, m.appendWanted(page.Live[:0], p, b, 0, p.rows)
		}
		if !yield(page, err) || err != nil {
			return
		}
	}
}
