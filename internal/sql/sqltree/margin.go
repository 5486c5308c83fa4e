package sqltree

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Where sources send with a tolerance, their readings differ from the stored ones. A query's margin is the most by
// which that can change a number of its answer. It has one only if the readings cannot change which rows it has.

// Loose has the columns of each table whose readings may differ from the stored ones.
// With each goes the key under which a row's _tolerance says by how much, or "" if that is not known.
type Loose map[*schema.Table]map[int]string

// ErrNoMargin is in the error for a query that has none.
var ErrNoMargin = errors.New("its sources send with a tolerance")

// margins works one out. A nil margin is that of an exact expression, and the first error sticks.
type margins struct {
	loose  Loose
	lookup func(string) *schema.Table
	// joined has the tables that FROM joins directly, by their folded aliases.
	joined map[string]*schema.Table
	// names has those of the loose columns, and aliases those of the query's columns that depend on them.
	names, aliases []string
	err            error
}

func (m *margins) refuse(format string, args ...any) node {
	if m.err == nil {
		m.err = fmt.Errorf("%w, and %s", ErrNoMargin, fmt.Sprintf(format, args...))
	}
	return nil
}

// Margin returns a query for it, with some of this one's parameters, or "" if the answer is exact.
func (t *Tree) Margin(engine Planner, lookup func(string) *schema.Table, loose Loose) (string, error) {
	m := &margins{loose: loose, lookup: lookup, joined: map[string]*schema.Table{}}
	for table, columns := range loose {
		for column := range columns {
			m.names = append(m.names, schema.FoldCase(table.Columns[column].Name))
		}
	}
	root := t.root
	walk(root, m.noteWholeRows)
	if m.names == nil || !m.depends(root) && m.err == nil {
		return "", nil
	}
	isExact := func(table string) bool { return loose[lookup(table)] == nil }
	mentions := len(slices.DeleteFunc(slices.Clone(t.Tables), isExact))
	if root.text("type") != "SELECT_NODE" || len(root.child("cte_map").list("map")) > 0 ||
		m.join(root.child("from_table")) != mentions {
		m.refuse("it reads those in a subquery, a view, a WITH query or a set operation")
		return "", m.err
	}
	cells, inexact := m.cells(root.children("select_list"))
	m.checkRows(root, inexact)
	if m.err != nil || cells == nil {
		return "", m.err
	}
	const name = HiddenPrefix + "margin"
	query, margin := maps.Clone(root), calling("greatest", cells...)
	margin["alias"] = name
	query["select_list"] = append(slices.Clone(root.list("select_list")), map[string]any(margin))
	query["modifiers"] = []any{}
	sql, err := unparse(engine, node{"error": false, "statements": []node{{"node": query}}})
	return fmt.Sprintf("SELECT coalesce(max(%s), 0)::DOUBLE FROM (%s)", name, sql), err
}

// noteWholeRows finds the ways in which a query can get at a column without its name.
func (m *margins) noteWholeRows(n node) {
	if n.text("type") != "BASE_TABLE" || m.loose[m.lookup(n.name())] == nil {
		return
	}
	if !isPlainTable(n) {
		m.refuse("it samples their table, or renames its columns")
	}
	m.aliases = append(m.aliases, schema.FoldCase(aliasOf(n)))
}

// depends reports whether any part of a query may use a loose column.
func (m *margins) depends(part node) (may bool) {
	walk(part, func(n node) {
		path := columnPath(n)
		for _, name := range slices.Concat(path, n.texts("using_columns"), n.child("qualified_name").texts("path")) {
			isOwn := name == n.text("function_name") || n.text("type") == "BASE_TABLE" // and so is no column's
			may = may || !isOwn && slices.Contains(m.names, schema.FoldCase(name)) && !m.isExact(path)
		}
		may = may || slices.Contains(m.aliases, operand(n)) && !m.isExact(path) || isStar(n) ||
			n.text("class") == "POSITIONAL_REFERENCE" || n.text("ref_type") == "NATURAL" || n.text("type") == "PIVOT"
	})
	return may
}

// operand returns the last name of a column, as in alias.t, or of what a function is called on, as in t.abs().
func operand(n node) string {
	if path := columnPath(n); path != nil {
		return path[len(path)-1]
	}
	path := n.child("qualified_name").texts("path")
	if len(path) > 1 && n.text("type") != "BASE_TABLE" {
		return schema.FoldCase(path[len(path)-2])
	}
	return ""
}

// isExact reports whether a name is surely that of a column of another table.
func (m *margins) isExact(path []string) bool {
	if len(path) != 2 || m.joined[path[0]] == nil {
		return false
	}
	_, isLoose := m.loose[m.joined[path[0]]][m.joined[path[0]].Find(path[1])]
	return !isLoose
}

// join notes the tables of FROM, and counts those that have loose columns.
func (m *margins) join(from node) (loose int) {
	switch {
	case from.text("type") == "JOIN" && joinKind(from) != "":
		return m.join(from.child("left")) + m.join(from.child("right"))
	case !isPlainTable(from):
		return 0
	}
	t := m.lookup(from.name())
	if m.joined[schema.FoldCase(aliasOf(from))] = t; m.loose[t] == nil {
		return 0
	}
	return 1
}

// cells returns the margins of the answer's numbers, and which items of the select list are inexact.
func (m *margins) cells(list []node) (cells []node, inexact []bool) {
	for _, item := range list {
		if inexact = append(inexact, m.depends(item)); !inexact[len(inexact)-1] {
			continue
		}
		alias, t, column := m.column(item)
		switch {
		case isStar(item) && item.only("relation_name", "exclude_list", "qualified_exclude_list"):
			cells = append(cells, m.ofStar(schema.FoldCase(item.text("relation_name")))...)
		case t != nil && column == t.Time: // it is shown as that of the reading that was sent
		default:
			if margin := m.of(item, 0); margin != nil {
				cells = append(cells, margin)
			}
		}
		name := outputName(item)
		if name != "" && (alias == "" || name != schema.FoldCase(t.Columns[column].Name)) {
			m.aliases = append(m.aliases, name)
		}
	}
	return cells, inexact
}

func (m *margins) ofStar(relation string) (cells []node) {
	for _, alias := range slices.Sorted(maps.Keys(m.joined)) {
		t := m.joined[alias]
		for _, column := range slices.Sorted(maps.Keys(m.loose[t])) {
			if column != t.Time && (relation == "" || relation == alias) {
				cells = append(cells, m.ofColumn(alias, t, column))
			}
		}
	}
	return cells
}

// checkRows refuses a query in which the readings decide what rows there are.
func (m *margins) checkRows(root node, inexact []bool) {
	list := root.children("select_list")
	decides := func(n node) bool {
		i := ordinal(n) - 1
		return m.depends(n) || i >= 0 && (slices.ContainsFunc(list, isStar) || i < len(list) && inexact[i])
	}
	conditions := slices.Concat(root.children("group_expressions"),
		[]node{root.child("from_table"), root.child("where_clause"), root.child("having"), root.child("qualify")})
	grouped := root.text("aggregate_handling") == "FORCE_AGGREGATES"
	for i, item := range list {
		if inexact[i] && (isDistinct(root) || grouped && !contains(item, isMarginAggregate)) {
			conditions = append(conditions, item)
		}
	}
	modifiers := root.children("modifiers")
	if slices.ContainsFunc(modifiers, func(n node) bool { return n.text("type") != "ORDER_MODIFIER" }) {
		for _, modifier := range modifiers {
			conditions = append(conditions, modifier)
			for _, order := range modifier.children("orders") {
				conditions = append(conditions, order.child("expression"))
			}
		}
	}
	if slices.ContainsFunc(conditions, decides) || root["sample"] != nil {
		m.refuse("their readings decide which rows it has")
	}
}

// column returns the loose one that an expression is, if it is one.
func (m *margins) column(n node) (alias string, t *schema.Table, column int) {
	path := columnPath(n)
	for own, table := range m.joined {
		if table == nil || len(path) == 0 || len(path) > 2 || len(path) == 2 && path[0] != own {
			continue
		}
		found := table.Find(path[len(path)-1])
		if _, isLoose := m.loose[table][found]; isLoose {
			alias, t, column = own, table, found
		}
	}
	return alias, t, column
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func (m *margins) ofColumn(alias string, t *schema.Table, column int) node {
	key := m.loose[t][column]
	if key == "" {
		return m.refuse("nothing says how far %s may be from theirs", t.Columns[column].Name)
	}
	amounts := columnNamed(alias)
	amounts["column_names"] = []any{alias, schema.ToleranceName}
	amount := calling("json_extract_string", amounts, constantOf("STRING", "/"+pointerEscapes.Replace(key)))
	return orZero(calling("abs", casting(amount, "DOUBLE")))
}

// orZero keeps a NULL in one part of an expression from hiding the margin of the others.
func orZero(margin node) node {
	if margin == nil {
		return casting(constantOf("INTEGER", "0"), "DOUBLE")
	}
	return operator("OPERATOR", "OPERATOR_COALESCE", margin, orZero(nil))
}

// maxMarginDepth bounds a margin's size, which can double with each product.
const maxMarginDepth = 10

// of returns an expression's margin.
func (m *margins) of(n node, depth int) node {
	if !m.depends(n) {
		return nil
	}
	if alias, t, column := m.column(n); t != nil {
		return m.ofColumn(alias, t, column)
	}
	inner := func(n node) node { return orZero(m.of(n, depth+1)) }
	worst := func(all []node) node {
		for i := range all {
			all[i] = inner(all[i])
		}
		return calling("greatest", all...)
	}
	name, arguments := schema.FoldCase(n.name()), n.arguments()
	plain := n.text("class") == "FUNCTION" && len(n.child("order_bys").list("orders")) == 0 &&
		n.only("function_name", "qualified_name", "arguments", "is_operator", "order_bys", "filter")
	switch {
	case depth > maxMarginDepth:
		return m.refuse("it has too deep an expression of their readings")
	case n.text("type") == "OPERATOR_CAST" && strings.EqualFold(n.child("type_expr").name(), "DOUBLE"):
		return inner(n.child("child"))
	case n.text("type") == "OPERATOR_COALESCE":
		return worst(n.children("children"))
	case n.text("class") == "CASE":
		return m.ofCase(n, inner)
	case !plain || len(arguments) == 0 || m.depends(n.child("filter")):
	case isMarginAggregate(n) && !slices.ContainsFunc(arguments[1:], m.depends):
		return m.ofAggregate(n, inner(arguments[0]))
	case name == "greatest", name == "least":
		return worst(arguments)
	case len(arguments) == 1 && slices.Contains([]string{"+", "-", "abs"}, name):
		return inner(arguments[0])
	case name == "round" && !slices.ContainsFunc(arguments[1:], m.depends): // each of the two is off by half a unit
		places := append(arguments, constantOf("INTEGER", "0"))[1]
		return calling("+", inner(arguments[0]), calling("pow", constantOf("NUMERIC", "0.1"), places))
	case len(arguments) == 2:
		if margin := ofOperator(name, arguments[0], arguments[1], inner); margin != nil {
			return margin
		}
	}
	return m.refuse("it does more with their readings than arithmetic, sums, averages and extremes")
}

// ofOperator returns nil for one that it does not know.
func ofOperator(name string, left, right node, marginOf func(node) node) node {
	size := func(n node) node { return calling("abs", casting(unnamed(n), "DOUBLE")) }
	a, b, da, db := size(left), size(right), marginOf(left), marginOf(right)
	switch {
	case name == "+", name == "-":
		return calling("+", da, db)
	case name == "*":
		return calling("+", calling("*", da, calling("+", b, db)), calling("*", a, db))
	case name == "/": // which is infinite if the divisor may be 0
		least := calling("greatest", calling("-", b, db), orZero(nil))
		return calling("/", calling("+", da, calling("*", calling("/", a, b), db)), least)
	case slices.Contains([]string{"pow", "power", "^", "**"}, name) && ordinal(right) > 0:
		// By the mean value theorem, which does not cancel digits as a difference of powers would.
		slope := calling("pow", calling("+", a, da), calling("-", b, constantOf("INTEGER", "1")))
		return calling("*", calling("*", b, slope), da)
	}
	return nil
}

func (m *margins) ofCase(n node, marginOf func(node) node) node {
	margin, checks := unnamed(n), []node{}
	for _, check := range n.children("case_checks") {
		if m.depends(check.child("when_expr")) {
			return m.refuse("their readings decide a CASE")
		}
		checks = append(checks, node{"when_expr": check["when_expr"], "then_expr": marginOf(check.child("then_expr"))})
	}
	margin["case_checks"], margin["else_expr"] = checks, marginOf(n.child("else_expr"))
	return margin
}

// worstOfAll has the aggregates that move by no more than some factor times the most that a value does.
var worstOfAll = map[string]string{
	"min": "1", "max": "1", "median": "1", "quantile_cont": "1", "quantile_disc": "1", "stddev_pop": "1",
	"stddev": "1.4143", "stddev_samp": "1.4143",
}

func isMarginAggregate(n node) bool {
	return isAggregate(n) || n.text("class") == "FUNCTION" && worstOfAll[schema.FoldCase(n.name())] != ""
}

// ofAggregate takes the margin of the call's first argument.
func (m *margins) ofAggregate(call, each node) node {
	over := func(function string, argument node) node {
		n := calling(function, argument)
		n["filter"] = call["filter"]
		return n
	}
	name, argument := schema.FoldCase(call.name()), call.arguments()[0]
	_, t, _ := m.column(argument)
	switch {
	case functions[name] == Sum:
		return over("sum", each)
	case functions[name] == Avg:
		return calling("/", over("sum", each), calling("greatest", over("count", argument), constantOf("INTEGER", "1")))
	case functions[name] == Count && t != nil: // a reading that becomes NULL is always sent
		return over("max", orZero(nil))
	case worstOfAll[name] != "":
		return calling("*", over("max", each), constantOf("NUMERIC", worstOfAll[name]))
	}
	return m.refuse("it counts an expression of their readings")
}
