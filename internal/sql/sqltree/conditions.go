package sqltree

import (
	"slices"
	"sort"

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
					return q.underived(leaf, occurrence)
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
	if kept && leaf.Other == nil && leaf.Op != schema.Opaque {
		return leaf
	}
	return schema.AllOf()
}

// underived returns what a leaf says of the stored columns of an occurrence. So a range of hours is one of times.
func (q Query) underived(leaf schema.Predicate, occurrence int) schema.Predicate {
	leaf = keptIf(leaf.Column.Occurrence == occurrence, leaf)
	if !leaf.IsLeaf() || !IsDerived(leaf.Column) {
		return leaf
	}
	d, end := q.Derived[leaf.Column.Column-firstDerived], 4*longest
	if IsDerived(d.Of) && q.Derived[d.Of.Column-firstDerived].kind == secondsType {
		end /= second
	}
	if leaf.Op < schema.Eq || leaf.Op > schema.Le || leaf.Op == schema.Ne || leaf.Values[0].IsNull() {
		return schema.AllOf()
	}
	value, limit := leaf.Values[0].Word, 4*longest
	if d.kind == secondsType {
		limit /= second
	}
	var bounds []schema.Predicate
	if leaf.Op != schema.Lt && leaf.Op != schema.Le && 0 < value && value < limit {
		bounds = append(bounds, q.underived(schema.Against(d.Of, schema.Ge, timeAt(d.Earliest(value))), occurrence))
	}
	if leaf.Op != schema.Gt && leaf.Op != schema.Ge {
		past := int64(sort.Search(int(end), func(t int) bool { return d.Least(int64(t)) > value }))
		if past < end {
			bounds = append(bounds, q.underived(schema.Against(d.Of, schema.Lt, timeAt(past)), occurrence))
		}
	}
	return schema.AllOf(bounds...)
}
