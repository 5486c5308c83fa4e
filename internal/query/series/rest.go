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
	byGroup map[int32]*Row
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

	group int32
	key   string
	// stale is set while its cells are out of date. They are computed only once it is shown.
	stale bool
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
// those whose cells may have changed.
// It reports false if only the engine can compute the answer just now.
func (r *Rest) Update() (changed []*Row, reshaped, ok bool) {
	s := r.summary
	r.sort()
	if r.byGroup == nil || r.bar != nil && len(r.kept) < r.wanted {
		r.Forget()
		r.byGroup, s.rests, reshaped = map[int32]*Row{}, append(s.rests, r), true
		for _, g := range s.numbers {
			r.consider(g, s.valuesOf(g))
		}
		r.sort()
	}
	reshaped = r.show() || reshaped
	if r.computeCells(); r.x.Declined {
		r.Forget()
		return nil, false, false
	}
	return r.changed, reshaped, true
}

func (r *Rest) computeCells() {
	r.changed = r.changed[:0]
	for _, row := range r.shown {
		if !row.stale {
			continue
		}
		r.x.Inputs, r.x.aggregates = r.summary.keysOf(row.group), r.summary.valuesOf(row.group)
		for i, cell := range r.Cells {
			row.Cells[i] = r.x.Eval(cell)
		}
		row.stale, r.changed = false, append(r.changed, row)
	}
}

// Forget has it take nothing more from the Summary, and start over at the next Update.
func (r *Rest) Forget() {
	for g := range r.byGroup {
		r.summary.kept[g]--
	}
	r.kept, r.byGroup, r.bar, r.changed, r.x.Declined = nil, nil, nil, nil, false
	r.summary.rests = slices.DeleteFunc(r.summary.rests, func(other *Rest) bool { return other == r })
}

func (r *Rest) drop(row *Row) {
	row.times, r.unsorted = 0, true
	r.summary.kept[row.group]--
	delete(r.byGroup, row.group)
}

func (r *Rest) consider(g int32, values []schema.Value) {
	s, c := r.summary, &r.candidate
	var row *Row
	if s.kept[g] > 0 {
		row = r.byGroup[g]
	}
	switch belongs := r.belongs(g, values); {
	case !belongs && row != nil:
		r.drop(row)
		return
	case !belongs:
		return
	case row == nil:
		values := make([]schema.Value, len(r.Cells)+len(r.Order))
		row = &Row{Cells: values[:len(r.Cells)], order: values[len(r.Cells):], group: g, key: c.key}
		r.kept, r.byGroup[g], r.unsorted = append(r.kept, row), row, true
		s.kept[g]++
	}
	r.unsorted = r.unsorted || row.times != c.times || len(r.Order) > 0
	row.times, row.rank, row.stale = c.times, c.rank, true
	copy(row.order, c.order)
	// The more groups there are to go through, the more rows are worth keeping to spare.
	if spare := 2 + min(r.wanted+2, len(s.numbers)/64); len(r.byGroup) > r.wanted+2*spare {
		r.trim(r.wanted + spare)
	}
}

// belongs reports whether a group is to be kept, and then makes the candidate of it. Most are ruled out by their rank.
func (r *Rest) belongs(g int32, values []schema.Value) bool {
	c, x := &r.candidate, &r.x
	c.times, x.Inputs, x.aggregates = values[0].Word, r.summary.keysOf(g), values
	if r.Grouped && (c.times > 0 || len(r.Keys) == 0) {
		c.times = 1
	}
	if c.times == 0 {
		return false
	} else if len(r.Order) > 0 {
		c.order[0] = x.Eval(r.Order[0].Scalar)
		c.rank = rankOf(&c.order[0], r.Order[0].Ordering)
	}
	if r.bar != nil && c.rank > r.bar.rank || r.Having != nil && !isTrue(x.Eval(r.Having)) {
		return false
	}
	for i := 1; i < len(r.Order); i++ {
		c.order[i] = x.Eval(r.Order[i].Scalar)
	}
	c.key = r.summary.groups[g].key
	return r.bar == nil || r.compare(c, r.bar) <= 0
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
	return strings.Compare(a.key, b.key)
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
	r.kept, r.bar = slices.Delete(r.kept, rows, len(r.kept)), &Row{key: last.key, rank: last.rank}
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
