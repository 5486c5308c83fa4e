package series

import (
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/gallop"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// filter tests pages, a term at a time.
type filter struct {
	table *schema.Table
	row   []schema.Value
}

// isQuick reports whether apply needs no call for each row.
func isQuick(p schema.Predicate, t *schema.Table) bool {
	if p.Op == schema.And {
		return !slices.ContainsFunc(p.Terms, func(term schema.Predicate) bool { return !isQuick(term, t) })
	}
	return p.IsLeaf() && p.Other == nil && (isRange(&p) || p.Column.Column == t.SortOrder()[0])
}

// isRange reports whether a leaf compares a column with a value that is a word.
func isRange(p *schema.Predicate) bool {
	if p.Op < schema.Eq || p.Op > schema.Le || p.Op == schema.Ne || p.Other != nil {
		return false
	}
	v := p.Values[0]
	return !v.IsNull() && !v.Type.HasBytes() && (v.Type != schema.Double || !math.IsNaN(v.Float()))
}

// apply returns the page's live rows that satisfy a predicate, in the memory of that list.
func (f *filter) apply(p *schema.Predicate, page storage.Page) []int32 {
	switch {
	case p.Op == schema.And:
		for i := range p.Terms {
			page.Live = f.apply(&p.Terms[i], page)
		}
		return page.Live
	case p.Op == schema.Or || p.Other != nil:
		f.row = slices.Grow(f.row[:0], len(f.table.Columns))[:len(f.table.Columns)]
		refs := p.Refs()
		return slices.DeleteFunc(page.Live, func(row int32) bool {
			for _, ref := range refs {
				f.row[ref.Column] = page.Vectors[ref.Column].At(int(row))
			}
			return p.Eval(f.row) != schema.True
		})
	}
	v := &page.Vectors[p.Column.Column]
	if isRange(p) {
		return inRange(p, v, withoutNulls(v, page.Live))
	}
	kept := page.Live[:0]
	for rows := page.Live; len(rows) > 0; {
		n := stretch(v, rows, page.Sorted && p.Column.Column == f.table.SortOrder()[0])
		if p.Test(v.At(int(rows[0]))) == schema.True {
			kept = append(kept, rows[:n]...)
		}
		rows = rows[n:]
	}
	return kept
}

// stretch counts the first of some rows that have one value. With sorted, no later row has it too.
func stretch(v *schema.Vector, rows []int32, sorted bool) int {
	same := func(i int) bool { return v.Compare(int(rows[i]), v, int(rows[0])) == 0 }
	if sorted {
		return gallop.Search(1, len(rows), same)
	}
	n := 1
	for n < len(rows) && same(n) {
		n++
	}
	return n
}

// withoutNulls reuses the memory of the rows.
func withoutNulls(v *schema.Vector, rows []int32) []int32 {
	if len(v.Nulls) == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(row int32) bool { return v.IsNull(int(row)) })
}

// inRange has no branch that depends on a value, as a threshold would be mispredicted.
func inRange(p *schema.Predicate, v *schema.Vector, rows []int32) []int32 {
	low, high := int64(math.MinInt64), int64(math.MaxInt64)
	bound, isFloat := p.Values[0].Word, v.Type == schema.Double
	if isFloat {
		bound = schema.FloatRank(bound)
	}
	switch {
	case p.Op == schema.Lt && bound == low, p.Op == schema.Gt && bound == high:
		return rows[:0]
	case p.Op == schema.Eq:
		low, high = bound, bound
	case p.Op == schema.Lt:
		high = bound - 1
	case p.Op == schema.Le:
		high = bound
	case p.Op == schema.Gt:
		low = bound + 1
	default:
		low = bound
	}
	n, words, width := 0, v.Words, uint64(high-low)
	for _, row := range rows {
		word := words[row]
		if isFloat {
			word = schema.FloatRank(word)
		}
		rows[n] = row
		if uint64(word-low) <= width {
			n++
		}
	}
	return rows[:n]
}
