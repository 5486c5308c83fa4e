package series

import (
	"cmp"
	"context"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Rolled is a query's rows, most of which a rollup has added up.
type Rolled struct {
	// Partials has those that satisfy the query's condition. Parts says where each item is in them.
	Partials storage.Piece
	Parts    []sqltree.ItemParts
	// Rest has the other rows.
	Rest []Rows
}

// Rows is those of a scan that satisfy a condition.
type Rows struct {
	*storage.Scan
	Where schema.Predicate
}

// Merge is Run for a query that has groups, and a rollup.
func (q Query) Merge(ctx context.Context, rolled Rolled) (a Answer, err error) {
	all, err := read(ctx, q, schema.AllOf(), []storage.Piece{rolled.Partials}, func() *merger {
		return &merger{groups: q.newGroups(), parts: rolled.Parts}
	})
	if err != nil || all[0].tooLarge {
		return a, cmp.Or(err, ErrDeclined)
	}
	parts := []*groups{all[0].groups}
	for _, rows := range rolled.Rest {
		pieces, err := q.pieces(rows.Scan, rows.Where)
		if err != nil {
			return a, err
		}
		more, err := read(ctx, q, rows.Where, pieces, q.newGroups)
		if err != nil {
			return a, err
		}
		parts = append(parts, more...)
	}
	if a.Batch, err = q.joined(parts); err != nil {
		return a, err
	}
	return q.ordered(a.Batch), nil
}

// merger is the sink for partials.
type merger struct {
	*groups
	parts []sqltree.ItemParts
	// tooLarge is set by a sum of integers that is no BIGINT.
	tooLarge bool
	words    []int64
}

func (m *merger) add(page storage.Page) {
	vectorOf := func(i int) *schema.Vector { return &page.Vectors[m.parts[i].Value] }
	m.eachRow(page, vectorOf)
	for i, item := range m.items {
		if !item.IsAggregate() {
			continue
		}
		a, part := &m.aggregates[i], m.parts[i]
		if item.Function != sqltree.Count {
			m.values.keepValues(&m.page, vectorOf(i))
			a.add(&m.values, m.wordsOf(vectorOf(i)))
		}
		if part.Count == schema.None {
			continue
		}
		counts := page.Vectors[part.Count].Words
		for k, row := range page.Live {
			s := &a.states[m.page.numbers[k]]
			s.count += counts[row]
			if item.Function != sqltree.Count && counts[row] > 0 {
				s.count-- // the partial has been counted as one value
			}
		}
	}
}

// wordsOf narrows the sums of integers, which are stored as DECIMALs.
func (m *merger) wordsOf(v *schema.Vector) []int64 {
	if !v.Type.HasBytes() {
		return v.Words
	}
	m.words = m.words[:0]
	for row := range v.Len() {
		var word int64
		if !v.IsNull(row) {
			sum := v.At(row).Int128()
			word = int64(sum.Low)
			m.tooLarge = m.tooLarge || sum.High != word>>63
		}
		m.words = append(m.words, word)
	}
	return m.words
}
