package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Last returns the rows that the query needs of a table, if it asks only for the last of each series. Else it is nil.
func (q Query) Last(t *schema.Table) (last *schema.Last) {
	for _, o := range q.Occurrences {
		if o.Table == t {
			if last != nil || o.Last == nil {
				return nil
			}
			last = o.Last
		}
	}
	return last
}

// lastReader finds out whether a SELECT on one table uses only rows with the greatest time of their series.
type lastReader struct {
	selection
	schema.Last
	time schema.Ref
}

// noteLast takes a SELECT whose block has just got its WHERE. filter is the WHERE of the SELECT around it, or nil.
func (p *planner) noteLast(s selection, b *Block, filter node) {
	if !isPlainTable(s.child("from_table")) || len(b.Occurrences) != 1 || len(b.Inner) > 0 || !s.plainGroups() {
		return
	}
	o := &p.Occurrences[b.Occurrences[0]]
	r := lastReader{selection: s, time: schema.Ref{Occurrence: b.Occurrences[0], Column: o.Table.Time}}
	// A condition holds for all of a series or for none, once its columns are among the series'.
	where := schema.AllOf(b.Where...)
	if o.Table.Time == schema.None || !isPlain(where) || !r.addSeries(where.Refs()) {
		return
	}
	if r.byAggregates() || r.byDistinct() || r.byRank(filter) {
		slices.Sort(r.Series)
		slices.Sort(r.Values)
		o.Last = &schema.Last{Series: slices.Compact(r.Series), Values: slices.Compact(r.Values)}
	}
}

func (r *lastReader) addSeries(refs []schema.Ref) bool {
	for _, ref := range refs {
		if ref.Occurrence != r.time.Occurrence || ref == r.time || IsDerived(ref) {
			return false
		}
		r.Series = append(r.Series, ref.Column)
	}
	return true
}

func (r *lastReader) addKeys(expressions []node, numbered bool) bool {
	keys := r.keys(expressions, numbered)
	return len(keys) == len(expressions) && r.addSeries(keys)
}

// newestFirst reports whether rows of one series are sorted by time, from the last.
func (r *lastReader) newestFirst(orders []node, numbered bool) bool {
	for _, by := range orders {
		key := r.keys([]node{by.child("expression")}, numbered)
		if len(key) == 1 && key[0] == r.time {
			return by.text("type") == "DESCENDING"
		} else if len(key) == 0 || key[0].Occurrence != r.time.Occurrence || !slices.Contains(r.Series, key[0].Column) {
			return false
		}
	}
	return false
}

// isRow reports whether an expression is surely one of a single row. Any function could be an aggregate.
func isRow(n node) bool {
	return !contains(n, func(inner node) bool {
		class := inner.text("class")
		return class == "WINDOW" || class == "SUBQUERY" || class == "FUNCTION" && clockType(inner) == "" &&
			!slices.Contains(pureFunctions, schema.FoldCase(inner.name()))
	})
}

// ordersByRows is for the modifiers, which may have expressions of their own.
func (r *lastReader) ordersByRows() bool { return all(r.children("modifiers"), isRow) }

func (r *lastReader) isUngrouped() bool {
	return len(r.list("group_sets")) == 0 && !r.groupsByAll() && r.child("having") == nil
}

// byDistinct reads DISTINCT ON (series) … ORDER BY series, time DESC.
func (r *lastReader) byDistinct() bool {
	modifiers := r.children("modifiers")
	return len(modifiers) >= 2 && len(modifiers[0].list("distinct_on_targets")) > 0 && r.isUngrouped() &&
		r.child("qualify") == nil && all(r.children("select_list"), isRow) && r.ordersByRows() &&
		r.addKeys(modifiers[0].children("distinct_on_targets"), true) &&
		r.newestFirst(modifiers[1].children("orders"), true)
}

// byAggregates reads arg_max(value, time) and max(time), with any grouping by columns.
func (r *lastReader) byAggregates() bool {
	found := false
	other := func(n node) bool {
		class, name, arguments := n.text("class"), schema.FoldCase(n.name()), n.arguments()
		isTime := len(arguments) > 0 && r.is(arguments[len(arguments)-1], r.time)
		switch {
		case isTime && isCall(n, "max", 1):
			found = true
		case isTime && (isCall(n, "arg_max", 2) || isCall(n, "max_by", 2)):
			value := r.bare(arguments[0]).ref
			if found = true; value == nil {
				return true
			}
			r.Values = append(r.Values, value.Column)
		default:
			return class == "WINDOW" || class == "SUBQUERY" || class == "STAR" ||
				class == "FUNCTION" && clockType(n) == "" && !slices.Contains(pureFunctions, name)
		}
		return false
	}
	parts := slices.Concat(r.children("select_list"), r.children("modifiers"), []node{r.child("having")})
	if slices.ContainsFunc(parts, func(n node) bool { return contains(n, other) }) || !found ||
		r.child("qualify") != nil || r.groupsByAll() {
		return false
	}
	return r.addKeys(r.children("group_expressions"), true)
}

// is reports whether an argument of an aggregate is a column. There the engine prefers that to an alias.
func (r *lastReader) is(n node, column schema.Ref) bool {
	ref := r.bare(n).ref
	return ref != nil && *ref == column
}

// byRank reads row_number() OVER (PARTITION BY series ORDER BY time DESC) = 1, in QUALIFY or in the SELECT around it.
func (r *lastReader) byRank(filter node) bool {
	var window node
	var alias string
	for _, n := range r.children("select_list") {
		if n.text("class") == "WINDOW" && window == nil {
			window, alias = n, schema.FoldCase(n.text("alias"))
		} else if !isRow(n) {
			return false
		}
	}
	// Until the outer WHERE is applied, the other rows could push those out of a LIMIT.
	tests := conjuncts(r.child("qualify"))
	if len(tests) == 0 && len(r.children("modifiers")) == 0 {
		tests = conjuncts(filter)
	} else if len(tests) != 1 || !r.ordersByRows() {
		return false
	}
	isAlias := func(n node) bool {
		named := slices.DeleteFunc(r.columns(), func(c column) bool { return c.name != alias && !c.isGap })
		return alias != "" && slices.Equal(columnPath(n), []string{alias}) && len(named) == 1 &&
			!r.names.from.mayHave(alias)
	}
	for _, test := range tests {
		left := test.child("left")
		if test.text("type") == "COMPARE_EQUAL" &&
			test.child("right").child("literal").text("text") == "1" {
			if window == nil && left.text("class") == "WINDOW" && r.child("qualify") != nil {
				return r.isFirst(left)
			} else if isAlias(left) {
				return r.isFirst(window)
			}
		}
	}
	return false
}

func (r *lastReader) isFirst(window node) bool {
	return r.isUngrouped() && slices.Contains([]string{"row_number", "rank", "dense_rank"}, window.name()) &&
		window.only("function_name", "qualified_name", "partitions", "orders", "start", "end", "exclude_clause") &&
		r.addKeys(window.children("partitions"), false) && r.newestFirst(window.children("orders"), false)
}
