package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Condition returns a predicate over one table. Its rows that do not satisfy it have no part in the answer.
func (q Query) Condition(t *schema.Table) schema.Predicate {
	var mentions []schema.Predicate
	var visit func(b *Block, outer []schema.Predicate)
	visit = func(b *Block, outer []schema.Predicate) {
		// What the blocks around ask of the columns that this one supplies, it asks too.
		asked := slices.Clone(b.Where)
		for _, p := range outer {
			asked = append(asked, p.MapLeaves(func(leaf schema.Predicate) schema.Predicate {
				own, supplied := b.Supplies[leaf.Column]
				leaf.Column = own
				return keptIf(supplied, leaf)
			}))
		}
		for _, occurrence := range b.Occurrences {
			if q.Occurrences[occurrence].Table == t {
				own := schema.AllOf(asked...).MapLeaves(func(leaf schema.Predicate) schema.Predicate {
					return keptIf(leaf.Column.Occurrence == occurrence, leaf)
				})
				mentions = append(mentions, own)
			}
		}
		for _, inner := range b.Inner {
			if len(inner.Supplies) > 0 {
				visit(inner, asked)
			} else {
				visit(inner, nil)
			}
		}
	}
	if visit(q.Root, nil); len(mentions) == 0 {
		return schema.AllOf()
	}
	return schema.AnyOf(mentions...)
}

// keptIf returns a leaf that tests one column, or else a predicate that is true.
func keptIf(kept bool, leaf schema.Predicate) schema.Predicate {
	if kept && leaf.Other == nil && leaf.Op != schema.Opaque && !IsDerived(leaf.Column) {
		return leaf
	}
	return schema.AllOf()
}
