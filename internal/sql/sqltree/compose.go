package sqltree

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// composer writes a SELECT as text, with names that stand for parts of another. Its first error sticks.
type composer struct {
	engine Planner
	parts  map[string]node
	err    error
}

// name returns one that stands for an expression.
func (c *composer) name(part node) string {
	if c.parts == nil {
		c.parts = map[string]node{}
	}
	name := "hitherto_part_" + strconv.Itoa(len(c.parts))
	c.parts[name] = part
	return name
}

func (c *composer) refuse(format string, args ...any) {
	c.err = cmp.Or(c.err, refusal.Errorf(refusal.BadSQL, format, args...))
}

// query returns the tree of a SELECT, which is empty after an error.
func (c *composer) query(sql string) node {
	document, err := decode(c.engine.Parse(sql))
	if c.err = cmp.Or(c.err, err); len(document.children("statements")) != 1 {
		c.refuse("%s", document.text("error_message"))
		return node{}
	}
	return rewrite(map[string]any(document.children("statements")[0].child("node")), func(_, n node) node {
		if part := c.parts[strings.Join(columnPath(n), ".")]; part != nil {
			return withAlias(part, n.text("alias"))
		}
		return n
	}).(map[string]any)
}

func (c *composer) expression(sql string) node {
	if items := c.query("SELECT " + sql).children("select_list"); len(items) > 0 {
		return items[0]
	}
	return node{}
}

func withAlias(n node, alias string) node {
	n = maps.Clone(n)
	n["alias"] = alias
	return n
}

func subqueryOf(query node, alias string) map[string]any {
	return map[string]any{
		"type": "SUBQUERY", "alias": alias, "subquery": map[string]any{"node": map[string]any(query)},
	}
}

// otherAggregates are those that neither compile nor are summaries.
var otherAggregates = strings.Fields(`bool_and bool_or listagg group_concat approx_top_k histogram_exact
	arg_min_nulls_last arg_max_nulls_last bitstring_agg json_group_array json_group_object completeness`)

func aggregates(n node) bool {
	return summarizes(n) || n.text("class") == "FUNCTION" && slices.Contains(otherAggregates, schema.FoldCase(n.name()))
}

// substitute copies an expression from the top down, with what change returns in the place of a node,
// unless that is nil. It leaves subqueries alone.
func substitute(value any, change func(node) node) any {
	switch v := value.(type) {
	case []any:
		items := make([]any, len(v))
		for i := range v {
			items[i] = substitute(v[i], change)
		}
		return items
	case map[string]any:
		if changed := change(v); changed != nil {
			return map[string]any(withAlias(changed, node(v).text("alias")))
		}
		copied := maps.Clone(v)
		for field := range copied {
			if field != "subquery" {
				copied[field] = substitute(copied[field], change)
			}
		}
		return copied
	}
	return value
}

// unaliased returns an expression of a SELECT with its items in the place of their aliases.
// A name that is a column, or that its item is made from, is no alias.
func unaliased(query node, expression any, isColumn func(string) bool) any {
	items := query.children("select_list")
	return substitute(expression, func(n node) node {
		path := columnPath(n)
		if len(path) != 1 || isColumn(path[0]) {
			return nil
		}
		i := slices.IndexFunc(items, func(item node) bool { return schema.FoldCase(item.text("alias")) == path[0] })
		if i < 0 || contains(items[i], func(inner node) bool { return alike(inner, n) }) {
			return nil
		}
		earlier := node{"select_list": query.list("select_list")[:i]}
		return unaliased(earlier, map[string]any(items[i]), isColumn).(map[string]any)
	})
}

// groupExpressions returns what a SELECT groups by, in terms of its FROM alone.
func groupExpressions(query node, isColumn func(string) bool) (keys []node) {
	items, given := query.children("select_list"), query.children("group_expressions")
	byAll := selection{node: query}.groupsByAll()
	if byAll {
		given = items
	}
	for _, n := range given {
		place, err := strconv.Atoi(n.child("literal").text("text"))
		if err == nil && !byAll && place >= 1 && place <= len(items) {
			n = items[place-1]
		}
		key := node(unaliased(query, map[string]any(n), isColumn).(map[string]any))
		if !contains(key, func(n node) bool { return aggregates(n) || n.text("class") == "WINDOW" }) {
			keys = append(keys, key)
		}
	}
	return keys
}

// alike reports whether two parts of a tree say the same, wherever they stand and whatever they are called.
func alike(a, b any) bool {
	switch x := a.(type) {
	case node:
		return alike(map[string]any(x), b)
	case []any:
		y, _ := b.([]any)
		return slices.EqualFunc(x, y, alike)
	case map[string]any:
		y, ok := b.(node)
		if !ok {
			y, _ = b.(map[string]any)
		}
		p, q := columnPath(x), columnPath(y)
		if len(p) > 0 && len(q) > 0 {
			shared := min(len(p), len(q))
			return slices.Equal(p[len(p)-shared:], q[len(q)-shared:])
		}
		for field, value := range x {
			if field != "alias" && !strings.HasPrefix(field, "query_location") && !alike(value, y[field]) {
				return false
			}
		}
		return y != nil
	}
	_, isList := b.([]any)
	_, isMap := b.(map[string]any)
	return !isList && !isMap && a == b
}
