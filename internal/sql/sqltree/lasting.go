package sqltree

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Lasting reports whether it is certain that no more data can take a row out of the answer, or change one of its
// columns at some places. The other columns may change.
func (t *Tree) Lasting(table func(name string) *schema.Table, places []int) bool {
	l := lasting{node: t.root}
	for _, name := range t.Tables {
		// A row with a key can be replaced. Like a report, this takes reference tables to stand still.
		read := table(name)
		if read == nil || read.IsSystem() || read.Kind() != schema.Log && read.Kind() != schema.Reference {
			return false
		}
		l.tables = append(l.tables, read)
	}
	items := l.children("select_list")
	hasStar := slices.ContainsFunc(items, func(item node) bool { return contains(item, expands) })
	return l.gathers() && (l.selects() || !hasStar && l.plainGroups() && l.staysTrue(l.child("having")) &&
		all(places, func(i int) bool { return i < len(items) && l.isSteady(items[i]) }))
}

// lasting is a SELECT, with all the tables of its query.
type lasting struct {
	node
	tables []*schema.Table
}

func (l lasting) plainGroups() bool { return selection{node: l.node}.plainGroups() }

// gathers reports whether more data can only add to the rows that its WHERE lets through, and it drops none of its own.
func (l lasting) gathers() bool {
	keepsAll := func(m node) bool {
		return m.text("type") == "ORDER_MODIFIER" || m.text("type") == "DISTINCT_MODIFIER" && m.only()
	}
	return l.text("type") == "SELECT_NODE" && all(l.children("modifiers"), keepsAll) &&
		l.only("cte_map", "select_list", "from_table", "where_clause", "modifiers",
			"group_expressions", "group_sets", "aggregate_handling", "having") &&
		all(l.child("cte_map").children("map"), func(entry node) bool {
			return l.isFilter(entry.child("value").child("query_node"))
		}) &&
		l.grows(l.child("from_table")) && isSimple(l.child("where_clause"))
}

// selects reports whether each of its rows is made from one of those.
func (l lasting) selects() bool {
	items := l.children("select_list")
	// The engine refuses a column beside an aggregate, so functions that are not known here are no aggregates then.
	isBare := func(n node) bool { return len(columnPath(n)) > 0 && l.isColumn(n) }
	return l.child("having") == nil && len(l.list("group_sets")) == 0 && !(selection{node: l.node}).groupsByAll() &&
		all(items, isSimple) && (all(items, isRow) || slices.ContainsFunc(items, isBare))
}

func (l lasting) isFilter(query node) bool {
	l.node = query
	return l.gathers() && l.selects()
}

func (l lasting) grows(from node) bool {
	switch from.text("type") {
	case "JOIN":
		return joinKind(from) == "INNER" && isSimple(from.child("condition")) &&
			l.grows(from.child("left")) && l.grows(from.child("right"))
	case "SUBQUERY":
		return from.only("subquery") && l.isFilter(from.child("subquery").child("node"))
	}
	return isPlainTable(from)
}

// isSimple reports whether an expression looks at no other rows than its own, or its group's.
func isSimple(n node) bool {
	return !contains(n, func(inner node) bool {
		return inner.text("class") == "SUBQUERY" || inner.text("class") == "WINDOW"
	})
}

func (l lasting) isColumn(n node) bool {
	path := columnPath(n)
	return slices.ContainsFunc(l.tables, func(t *schema.Table) bool { return t.Find(path[len(path)-1]) != schema.None })
}

// aliased returns the item of the select list that a name may stand for, or nil.
func (l lasting) aliased(n node) node {
	for _, item := range l.children("select_list") {
		if slices.Equal(columnPath(n), []string{schema.FoldCase(item.text("alias"))}) {
			return item
		}
	}
	return nil
}

// isSteady reports whether an expression keeps its value while its group grows.
func (l lasting) isSteady(n node) bool {
	return isRow(n) && !contains(n, func(inner node) bool {
		item := l.aliased(inner)
		return item != nil && !isRow(item)
	})
}

// staysTrue is for a condition on groups, which may be nil.
func (l lasting) staysTrue(n node) bool {
	left, right := n.child("left"), n.child("right")
	switch op := comparisons[n.text("type")]; {
	case n == nil || l.isSteady(n) || l.aggregate(n) == "bool_or":
		return true
	case strings.HasPrefix(n.text("type"), "CONJUNCTION_"):
		return all(n.children("children"), l.staysTrue)
	case left == nil:
		return false
	case op == schema.Lt || op == schema.Le:
		left, right = right, left
	case op != schema.Gt && op != schema.Ge:
		return false
	}
	return l.rises(left) && l.isSteady(right) || l.isSteady(left) && l.aggregate(right) == "min"
}

// resolved sees through an alias that cannot be a column.
func (l lasting) resolved(n node) node {
	item := l.aliased(n)
	if item == nil || l.isColumn(n) || l.child("from_table").text("type") != "BASE_TABLE" ||
		len(l.child("cte_map").list("map")) > 0 {
		return n
	}
	return item
}

// aggregate returns the name of the function that an expression calls, if it does.
func (l lasting) aggregate(n node) string {
	n = l.resolved(n)
	if n.text("class") != "FUNCTION" || len(n.arguments()) > 1 || !isSimple(n) {
		return ""
	}
	return schema.FoldCase(n.name())
}

func (l lasting) rises(n node) bool {
	switch l.aggregate(n) {
	case "count", "count_star", "count_if", "countif", "max":
		return true
	case "sum":
		return all(l.resolved(n).arguments(), isNeverNegative)
	}
	return false
}

func isNeverNegative(n node) bool {
	if n.text("class") == "CASE" {
		return isNeverNegative(n.child("else_expr")) &&
			all(n.children("case_checks"), func(check node) bool { return isNeverNegative(check.child("then_expr")) })
	}
	literal := n.child("literal")
	return literal.text("kind") == "INTEGER" && !strings.HasPrefix(literal.text("text"), "-") ||
		isCall(n, "abs", 1) || isCall(n, "length", 1)
}
