package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
)

// These are the most versions that a lookup reads, by keys and by text. For more, the engine is quicker.
const (
	maxLookupRows = 2048
	maxSearchRows = 16384
)

// alternatives returns lists of tests. A row of the answer passes all the tests of just one.
func (p *lookupPlan) alternatives(params []schema.Value, clocks schema.Clocks) (lists [][]schema.Predicate, ok bool) {
	tests := make([]schema.Predicate, 0, len(p.Terms))
	var subtree []schema.Predicate
	for _, term := range p.Terms {
		value, ok := term.Value(p.tables[0], params, clocks)
		switch column := (schema.Ref{Column: term.Column}); {
		case !ok || term.Op == schema.Holds && subtree != nil:
			return nil, false
		case term.Op == schema.Holds:
			itself, first, end := schema.Subtree(column, value)
			subtree = []schema.Predicate{itself, first, end}
		default:
			tests = append(tests, schema.Against(column, term.Op, value))
		}
	}
	if subtree == nil {
		return [][]schema.Predicate{tests}, true
	}
	return [][]schema.Predicate{slices.Concat(tests, subtree[:1]), slices.Concat(tests, subtree[1:])}, true
}

// find returns nil if the engine is needed. An error is left for that to meet, and to report.
func (p *lookupPlan) find(ctx context.Context, s *snapshot, params []schema.Value) *foundRows {
	alternatives, ok := p.alternatives(params, s.zone.Clocks())
	if !ok {
		return nil
	}
	l := storage.Lookup{Table: p.tables[0], Vectors: p.vectors, Most: maxLookupRows}
	var within []schema.Predicate
	// A lookup reads the store past Scan, so it has to keep to the snapshot's limit itself.
	if limit := s.stored.Limit(); limit.Sifts(l.Table) {
		if p.Columns == nil || l.Table.IsSystem() {
			return nil
		}
		l.Vectors = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(l.Vectors), l.Table.Source))))
		within = append(within, limit.SourceTest(l.Table.Source))
	}
	if p.Columns == nil {
		return count(s, l, alternatives)
	}
	found := &foundRows{columns: p.Columns}
	for _, tests := range alternatives {
		batch, rows := p.candidates(ctx, s, l, tests, params)
		if batch == nil {
			return nil
		}
		found.left = slices.Grow(found.left, len(rows))
		for _, row := range rows {
			if passes(batch, row, tests) && passes(batch, row, within) {
				found.left = append(found.left, foundRow{batch, row})
			}
		}
	}
	if len(alternatives) > 1 && p.Search < 0 {
		slices.SortFunc(found.left, func(a, b foundRow) int {
			return l.Table.SortOrder().Compare(a.batch, a.row, b.batch, b.row)
		})
	}
	if p.Limit >= 0 {
		limit := params[p.Limit]
		if limit.Type != schema.BigInt || limit.Word < 0 || limit.Word > 1<<60 {
			return nil
		}
		found.left = found.left[:min(int64(len(found.left)), limit.Word)]
	}
	return found
}

func (p *lookupPlan) candidates(
	ctx context.Context, s *snapshot, l storage.Lookup, tests []schema.Predicate, params []schema.Value,
) (batch *schema.Batch, rows []int) {
	if p.Search < 0 {
		l.Keys, _ = l.Table.SortOrder().RangeOf(tests)
		batch, rows, _ = s.stored.Lookup(l, s.cut)
	} else if params[p.Search].Type == schema.Text {
		q, err := fulltext.Parse(string(params[p.Search].Bytes))
		if err != nil {
			return nil, nil
		}
		l.Most = maxSearchRows
		batch, rows, _ = s.stored.Search(ctx, l, q, s.cut)
	}
	return batch, rows
}

func passes(b *schema.Batch, row int, tests []schema.Predicate) bool {
	for i := range tests {
		if tests[i].Test(b.Vectors[tests[i].Column.Column].At(row)) != schema.True {
			return false
		}
	}
	return true
}

func count(s *snapshot, l storage.Lookup, alternatives [][]schema.Predicate) *foundRows {
	var total, n int64
	for _, tests := range alternatives {
		var ok bool
		if l.Keys, ok = l.Table.SortOrder().RangeOf(tests); ok {
			n, ok, _ = s.stored.Count(l, s.cut)
		}
		if !ok {
			return nil
		}
		total += n
	}
	batch := &schema.Batch{Vectors: []schema.Vector{{Type: schema.BigInt, Words: []int64{total}}}}
	return &foundRows{columns: []int{0}, left: []foundRow{{batch, 0}}}
}
