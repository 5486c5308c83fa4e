package sqltree

import (
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Lookup is a query that picks columns from the rows of one keyed table that pass some comparisons,
// one of which bounds its order.
// Or it counts those rows, and then has no Columns. With a Search, the table needs no key and no bound.
type Lookup struct {
	// Columns has the table's number for each of the answer's, or schema.SeqColumn.
	Columns []int
	Terms   []Term
	// Search is the parameter that the table's text has to match, or -1.
	Search int
	// Limit is the parameter that limits the rows, or -1. Any order that the query asks for is the table's.
	Limit int
	// Constants is set if it has any. Their terms have no parameter, so then the lookup only shows the query's form.
	Constants bool
}

// Term compares a column with a parameter, which is numbered from 0.
type Term struct {
	Column int
	// Op is Holds for a call of under.
	Op    schema.Op
	Param int
}

// Value returns the parameter as the column's type.
// It reports false for NULL, and if the engine might see it otherwise.
func (t Term) Value(table *schema.Table, params []schema.Value, clocks schema.Clocks) (schema.Value, bool) {
	v, ok := convert(params[t.Param], table.Columns[t.Column].Type, clocks)
	return v, ok && !v.IsNull()
}

type lookupReader struct {
	Lookup
	table             *schema.Table
	alias             string
	aliases           []string
	searches, ordered bool
}

// Lookup returns the query as one on its only table, or nil.
func (t *Tree) Lookup(table *schema.Table) *Lookup {
	n, from := t.root, t.root.child("from_table")
	if n.text("type") != "SELECT_NODE" ||
		!n.only("modifiers", "cte_map", "select_list", "from_table", "where_clause", "aggregate_handling") ||
		n.text("aggregate_handling") != "STANDARD_HANDLING" || len(n.child("cte_map").list("map")) > 0 ||
		!isPlainTable(from) || table.IsSystem() ||
		slices.ContainsFunc(table.Key, func(column int) bool { return table.Columns[column].Type == schema.Double }) {
		return nil
	}
	r := &lookupReader{Lookup: Lookup{Search: -1, Limit: -1}, table: table, alias: schema.FoldCase(aliasOf(from))}
	items, modifiers := n.children("select_list"), n.children("modifiers")
	counts := len(items) == 1 && len(modifiers) == 0 && isCall(items[0], "count_star", 0)
	if !counts && !all(items, r.item) || !r.condition(n.child("where_clause")) || !all(modifiers, r.modifier) {
		return nil
	}
	bounded := slices.ContainsFunc(r.Terms, func(t Term) bool {
		return t.Column == table.SortOrder()[0] && t.Op != schema.Ne
	})
	if r.searches && !counts && !r.ordered || !r.searches && table.Keyed() && bounded {
		return &r.Lookup
	}
	return nil
}

func all[T any](list []T, read func(T) bool) bool {
	return !slices.ContainsFunc(list, func(each T) bool { return !read(each) })
}

func (r *lookupReader) name(n node) string { return columnName(n, r.table, r.alias) }

// columnName returns that of a column of a query's only table, or "".
func columnName(n node, table *schema.Table, alias string) string {
	path := columnPath(n)
	if len(path) == 2 && path[0] == alias && table.Find(alias) == schema.None {
		path = path[1:]
	}
	if len(path) != 1 {
		return ""
	}
	return path[0]
}

// isWholeStar reports whether n stands for all the columns of a query's only table.
func isWholeStar(n node, alias string) bool {
	return n.text("type") == "STAR" && n.only("relation_name") &&
		slices.Contains([]string{"", alias}, schema.FoldCase(n.text("relation_name")))
}

func (r *lookupReader) item(n node) bool {
	r.aliases = append(r.aliases, schema.FoldCase(n.text("alias")))
	switch name := r.name(n); {
	case isWholeStar(n, r.alias):
		for column := range r.table.Visible() {
			r.Columns = append(r.Columns, column)
		}
	case name == schema.SeqName:
		r.Columns = append(r.Columns, schema.SeqColumn)
	case r.table.Find(name) != schema.None:
		r.Columns = append(r.Columns, r.table.Find(name))
	default:
		return false
	}
	return true
}

func (r *lookupReader) condition(n node) bool {
	switch kind := n.text("type"); {
	case kind == "CONJUNCTION_AND" && n.only("children"):
		return all(n.children("children"), r.condition)
	case kind == "COMPARE_BETWEEN" && n.only("input", "lower", "upper"):
		return r.compare(n.child("input"), schema.Ge, n.child("lower")) &&
			r.compare(n.child("input"), schema.Le, n.child("upper"))
	case isCall(n, matchesFunction, 2) && !r.searches:
		arguments := n.arguments()
		r.Search, r.searches = r.value(arguments[1])
		return r.searches && slices.Contains(r.table.Text, r.table.Find(r.name(arguments[0])))
	case isCall(n, UnderFunction, 2):
		arguments := n.arguments()
		ok := r.compare(arguments[0], schema.Holds, arguments[1])
		return ok && r.table.Columns[r.Terms[len(r.Terms)-1].Column].Type == schema.Text
	default:
		op, ok := comparisons[kind]
		return ok && n.only("left", "right") && (r.compare(n.child("left"), op, n.child("right")) ||
			r.compare(n.child("right"), op.Mirror(), n.child("left")))
	}
}

func (r *lookupReader) compare(left node, op schema.Op, right node) bool {
	column := r.table.Find(r.name(left))
	if column == schema.None || !r.table.Columns[column].Type.Ordered() {
		return false
	}
	param, ok := r.value(right)
	if ok {
		r.Terms = append(r.Terms, Term{Column: column, Op: op, Param: param})
	}
	return ok
}

func (r *lookupReader) value(n node) (param int, ok bool) {
	if n.text("type") == "VALUE_CONSTANT" {
		r.Constants = true
		return -1, true
	}
	number, err := strconv.Atoi(n.text("identifier"))
	return number - 1, err == nil && number > 0 && n.text("type") == "VALUE_PARAMETER" && n.only("identifier")
}

func (r *lookupReader) modifier(n node) (ok bool) {
	if n.text("type") == "LIMIT_MODIFIER" && n.only("limit", "limit_type") && n.text("limit_type") == "ROW_COUNT" {
		r.Limit, ok = r.value(n.child("limit"))
		return ok
	}
	r.ordered = true
	// A column that has only one value makes no difference to the order.
	fixed := func(column int) bool {
		return slices.ContainsFunc(r.Terms, func(t Term) bool { return t.Column == column && t.Op == schema.Eq })
	}
	order := slices.DeleteFunc(slices.Clone(r.table.SortOrder()), fixed)
	return n.text("type") == "ORDER_MODIFIER" && n.only("orders") && all(n.children("orders"), func(by node) bool {
		name := r.name(by.child("expression"))
		switch column := r.table.Find(name); {
		case column == schema.None || slices.Contains(r.aliases, name) || !by.only("null_order", "expression"):
			return false
		case fixed(column):
			return true
		case len(order) == 0 || order[0] != column:
			return false
		}
		order = order[1:]
		return by.text("type") == "ORDER_DEFAULT" || by.text("type") == "ASCENDING"
	})
}
