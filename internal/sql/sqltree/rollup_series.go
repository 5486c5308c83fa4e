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

// The functions of the sketches in a rollup's parts.
const (
	Moments   Function = "moments"
	Quantiles Function = "quantiles"
)

var partialFunctions = map[partialForm]Function{
	countedRows: Count, counted: Count, summed: Sum, least: Min, greatest: Max, moments: Moments, quantiles: Quantiles,
}

// Series returns one whose items are the parts, or nil unless the rollup groups all rows by columns,
// and aggregates columns of integers and floats.
func (r *Rollup) Series() *Series {
	s, plain := &Series{Table: r.Table, Grouped: true, Limit: -1}, !r.IsFiltered()
	typeOf := func(column int) schema.Type {
		if column == schema.None {
			return schema.Null
		}
		return r.Table.Columns[column].Type
	}
	for place, part := range r.Parts[:r.Keys] {
		item, t := Item{Column: part.Column}, typeOf(part.Column)
		if place == 0 && r.Width > 1 {
			item = Item{Bucket, part.Column, r.Width, r.Origin}
		}
		plain = plain && (t == schema.Timestamp || item.Function == Itself && slices.Contains(plainKeys, t))
		s.Items = append(s.Items, item)
	}
	for _, p := range r.partials {
		item := Item{Function: partialFunctions[p.partialForm], Column: schema.None}
		if len(p.arguments) > 0 && len(columnPath(p.arguments[0])) == 1 {
			item.Column = r.Table.Find(columnPath(p.arguments[0])[0])
		}
		t := typeOf(item.Column)
		plain = plain && item.Function != "" && p.filter == nil &&
			(p.partialForm == countedRows || t == schema.BigInt || t == schema.Double)
		s.Items = append(s.Items, item)
	}
	if !plain {
		return nil
	}
	return s
}

var plainKeys = []schema.Type{schema.Text, schema.BigInt, schema.Boolean}
