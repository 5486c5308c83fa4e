package watch

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// router finds the uses that a row may concern. One whose filter lists the values of a column is found by those,
// so that ten thousand watches of one host each cost an upload no more than one. The zero router has no uses.
type router struct {
	listing map[int]map[string][]route
	others  []route
	key     []byte
}

// route repeats a use's columns, so that most need not be visited.
type route struct {
	*use
	columns columnSet
}

// columnSet has a bit for each column. Past 64 they share them.
type columnSet uint64

const allColumns = ^columnSet(0)

func columnsOf(columns ...int) (set columnSet) {
	for _, column := range columns {
		set |= 1 << (column % 64)
	}
	return set
}

// listOf returns a term of a filter that lists the values of a column, or nil. It prefers a key or a source.
func listOf(p *schema.Predicate, t *schema.Table) (list *schema.Predicate) {
	if p.Op == schema.And {
		for i := range p.Terms {
			other := listOf(&p.Terms[i], t)
			if list == nil || other != nil && !t.Identifies(list.Column.Column) {
				list = other
			}
		}
		return list
	}
	if (p.Op == schema.Eq || p.Op == schema.In) && p.Other == nil && t.Columns[p.Column.Column].Type != schema.Double {
		return p
	}
	return nil
}

func (r *router) add(u *use) {
	r.edit(u, func(routes []route) []route { return append(routes, route{u, u.columns}) })
}

func (r *router) remove(u *use) {
	r.edit(u, func(routes []route) []route {
		return slices.DeleteFunc(routes, func(other route) bool { return other.use == u })
	})
}

// edit changes each of the lists in which a use belongs.
func (r *router) edit(u *use, change func([]route) []route) {
	list := listOf(u.filter, u.table)
	if list == nil {
		r.others = change(r.others)
		return
	}
	column := list.Column.Column
	if r.listing == nil {
		r.listing = map[int]map[string][]route{}
	}
	if r.listing[column] == nil {
		r.listing[column] = map[string][]route{}
	}
	byValue := r.listing[column]
	for _, v := range list.Values {
		key := string(series.AppendKey(nil, v))
		if byValue[key] = change(byValue[key]); len(byValue[key]) == 0 {
			delete(byValue, key)
		}
	}
	if len(byValue) == 0 {
		delete(r.listing, column)
	}
}

// route shows each use its share of so many rows, if it has any. The list is only lent.
func (r *router) route(w storage.Written, count int, visit func(u *use, rows []int32)) {
	changed, due := make([]columnSet, count), []*use(nil)
	for row := range changed {
		changed[row] = changedColumns(w, row)
	}
	give := func(routes []route, row int) {
		for _, to := range routes {
			if to.columns&changed[row] == 0 && changed[row] != allColumns {
				continue
			}
			n := len(to.routed)
			if n == 0 {
				due = append(due, to.use)
			}
			if n == 0 || to.routed[n-1] != int32(row) {
				to.routed = append(to.routed, int32(row))
			}
		}
	}
	for column, byValue := range r.listing {
		for row := range changed {
			r.key = series.AppendKey(r.key[:0], w.Rows.Vectors[column].At(row))
			give(byValue[string(r.key)], row)
			if changed[row]&columnsOf(column) != 0 && w.Replaces(row) {
				r.key = series.AppendKey(r.key[:0], w.Replaced.Vectors[column].At(row))
				give(byValue[string(r.key)], row)
			}
		}
	}
	var rows []int32
	for _, to := range slices.Clone(r.others) {
		rows = rows[:0]
		for row, columns := range changed {
			if to.columns&columns != 0 || columns == allColumns {
				rows = append(rows, int32(row))
			}
		}
		if len(rows) > 0 {
			visit(to.use, rows)
		}
	}
	for _, u := range due {
		rows, u.routed = u.routed, nil
		visit(u, rows)
	}
}

// changedColumns returns all for a row that comes or goes.
func changedColumns(w storage.Written, row int) (changed columnSet) {
	if !w.Replaces(row) || w.Rows.IsDelete(row) {
		return allColumns
	}
	for column := range w.Rows.Columns() {
		if !same(w, column, row) {
			changed |= columnsOf(column)
		}
	}
	return changed
}

// same reports whether a row has kept a column's value, to the bit.
func same(w storage.Written, column, row int) bool {
	a, b := w.Rows.Vectors[column].At(row), w.Replaced.Vectors[column].At(row)
	return a.Type == b.Type && a.Word == b.Word && string(a.Bytes) == string(b.Bytes)
}
