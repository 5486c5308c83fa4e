package series

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Rest keeps a query's answer from the groups of its Summary: its HAVING, select list, ORDER BY and LIMIT.
//
// Under a LIMIT it keeps a few more rows than it shows. Any other group that changes is compared with the last of
// those, and all are gone through only when too few are left.
type Rest struct {
	*sqltree.Standing
	summary *Summary
	// wanted counts the rows to show, and those of the OFFSET.
	wanted int
	// kept has, in order, the rows of all groups that pass HAVING and are not after the bar, which may be nil.
	kept    []*Row
	byGroup map[*group]*Row
	bar     *Row
	// unsorted is set while kept may be out of order, or have rows that are gone.
	unsorted bool
	shown    []*Row
	changed  []*Row

	x         Evaluator
	candidate Row
}

// Row is one of an answer.
type Row struct {
	Cells []schema.Value
	// Place is the caller's own.
	Place int

	group *group
	order []schema.Value
	// rank is not greater than that of any later row.
	rank int64
	// times is how often it is there, which is 0 once it is gone.
	times int64
}

// NewRest returns one that shows at most so many rows. Call Forget after use.
func NewRest(s *Summary, q *sqltree.Standing, most int) *Rest {
	if q.Limit >= 0 {
		most = min(most, q.Limit)
	}
	candidate := Row{order: make([]schema.Value, len(q.Order))}
	return &Rest{Standing: q, summary: s, wanted: q.Offset + most, candidate: candidate}
}

// Rows returns the answer. Equal rows of a query that is not Grouped are the same Row.
func (r *Rest) Rows() []*Row { return r.shown }

// Update takes what the Summary has just settled. Unless other rows are then shown, or in another order, it returns
// those whose cells may have changed. Some of those may not be shown.
// It reports false if only the engine can compute the answer just now.
func (r *Rest) Update() (changed []*Row, reshaped, ok bool) {
	s := r.summary
	r.sort()
	if r.byGroup == nil || r.bar != nil && len(r.kept) < r.wanted {
		r.Forget()
		r.byGroup, s.rests, reshaped = map[*group]*Row{}, append(s.rests, r), true
		for _, g := range s.groups {
			r.consider(g, s.valuesOf(g))
		}
		r.sort()
	}
	if r.x.Declined {
		r.Forget()
		return nil, false, false
	}
	return r.changed, r.show() || reshaped, true
}

// Forget has it take nothing more from the Summary, and start over at the next Update.
func (r *Rest) Forget() {
	for g := range r.byGroup {
		g.kept--
	}
	r.kept, r.byGroup, r.bar, r.changed, r.x.Declined = nil, nil, nil, nil, false
	r.summary.rests = slices.DeleteFunc(r.summary.rests, func(other *Rest) bool { return other == r })
}

func (r *Rest) drop(row *Row) {
	row.times, r.unsorted = 0, true
	row.group.kept--
	delete(r.byGroup, row.group)
}

func (r *Rest) consider(g *group, values []schema.Value) {
	c, x := &r.candidate, &r.x
	c.group, c.times, x.Inputs, x.aggregates = g, values[0].Word, g.keys, values
	if r.Grouped && (c.times > 0 || len(r.Keys) == 0) {
		c.times = 1
	}
	for i := 0; c.times > 0 && i < len(r.Order); i++ {
		c.order[i] = x.Eval(r.Order[i].Scalar)
	}
	if len(r.Order) > 0 {
		c.rank = rankOf(&c.order[0], r.Order[0].Ordering)
	}
	belongs := c.times > 0 && (r.bar == nil || r.compare(c, r.bar) <= 0) &&
		(r.Having == nil || isTrue(x.Eval(r.Having)))
	var row *Row
	if g.kept > 0 {
		row = r.byGroup[g]
	}
	switch {
	case !belongs && row != nil:
		r.drop(row)
		return
	case !belongs:
		return
	case row == nil:
		values := make([]schema.Value, len(r.Cells)+len(r.Order))
		row = &Row{Cells: values[:len(r.Cells)], order: values[len(r.Cells):], group: g}
		r.kept, r.byGroup[g], r.unsorted = append(r.kept, row), row, true
		g.kept++
	}
	r.unsorted = r.unsorted || row.times != c.times || len(r.Order) > 0
	row.times, row.rank, r.changed = c.times, c.rank, append(r.changed, row)
	copy(row.order, c.order)
	for i, cell := range r.Cells {
		row.Cells[i] = x.Eval(cell)
	}
	if spare := 2*r.wanted + 4; len(r.byGroup) > 2*spare {
		r.trim(spare)
	}
}

func rankOf(v *schema.Value, by sqltree.Ordering) int64 {
	rank := v.Word
	switch {
	case v.IsNull() && by.NullsFirst:
		return math.MinInt64
	case v.IsNull():
		return math.MaxInt64
	case v.Type.HasBytes():
		return 0
	case v.Type == schema.Double:
		rank = schema.FloatRank(rank)
	}
	if by.Descending {
		return ^rank
	}
	return rank
}

// compare breaks ties by the keys, so that rows which the query does not order stay where they are.
func (r *Rest) compare(a, b *Row) int {
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	for i := range r.Order {
		if order := compare(a.order[i], b.order[i], r.Order[i].Ordering); order != 0 {
			return order
		}
	}
	return strings.Compare(a.group.key, b.group.key)
}

func (r *Rest) sort() {
	if r.unsorted {
		r.kept = slices.DeleteFunc(r.kept, func(row *Row) bool { return row.times == 0 })
		if !slices.IsSortedFunc(r.kept, r.compare) {
			slices.SortFunc(r.kept, r.compare)
		}
	}
}

// trim keeps only so many rows, and sets the bar at the last.
func (r *Rest) trim(rows int) {
	r.sort()
	for _, row := range r.kept[rows:] {
		r.drop(row)
	}
	last := r.kept[rows-1]
	r.kept, r.bar = slices.Delete(r.kept, rows, len(r.kept)), &Row{group: last.group, rank: last.rank}
	r.bar.order = slices.Clone(last.order)
}

// show reports whether the rows of the answer are others.
func (r *Rest) show() (others bool) {
	if !r.unsorted && len(r.kept) > 0 {
		return false
	}
	skip, limit, n := int64(r.Offset), r.wanted-r.Offset, 0
	for _, row := range r.kept {
		for times := row.times - skip; times > 0 && n < limit; times-- {
			if n == len(r.shown) {
				r.shown = append(r.shown, nil)
			}
			others, r.shown[n] = others || r.shown[n] != row, row
			n++
		}
		skip = max(0, skip-row.times)
	}
	others = others || n < len(r.shown)
	r.shown, r.unsorted = slices.Delete(r.shown, n, len(r.shown)), false
	return others
}
