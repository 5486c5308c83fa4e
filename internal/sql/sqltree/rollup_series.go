package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// ItemParts has the places of the parts of a rollup from which an item of a Series is made. Either may be None.
type ItemParts struct{ Value, Count int }

// IsFiltered reports whether the rollup leaves out some rows.
func (r *Rollup) IsFiltered() bool { return len(r.conditions) > 0 }

// PartsOf returns those of each item of the query that fits, if that is a Series whose condition the keys can decide.
func (f *Fit) PartsOf(s *Series, where schema.Predicate) (parts []ItemParts, ok bool) {
	isExpression := func(place int) bool { return place < f.Keys && f.Parts[place].Column == schema.None }
	comparesColumns := false
	where.MapLeaves(func(leaf schema.Predicate) schema.Predicate {
		comparesColumns = comparesColumns || leaf.Other != nil
		return leaf
	})
	if f.IsFiltered() || f.zoned || comparesColumns || len(s.Paths) > 0 || slices.ContainsFunc(f.Used, isExpression) {
		return nil, false
	}
	ok = true
	for _, item := range s.Items {
		place := func(form partialForm) int {
			wanted := partial{partialForm: form}
			if item.Column != schema.None {
				wanted.arguments = []node{columnNamed(f.Table.Columns[item.Column].Name)}
			}
			i := slices.IndexFunc(f.partials, wanted.is)
			ok = ok && i >= 0
			return f.Keys + i
		}
		own := ItemParts{schema.None, schema.None}
		switch {
		case item.Function == CompletenessFunction:
		case !item.IsAggregate():
			own.Value = f.keyOf(item.Column)
		case item.Column == schema.None:
			own.Count = place(countedRows)
		case item.Function == Count:
			own.Count = place(counted)
		case item.Function == Min:
			own.Value = place(least)
		case item.Function == Max:
			own.Value = place(greatest)
		default:
			own = ItemParts{place(summed), place(counted)}
		}
		parts = append(parts, own)
	}
	return parts, ok
}
