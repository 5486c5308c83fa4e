package sqltree

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A SELECT that groups by time_bucket_gapfill is spelled out in plain SQL before anything else looks at it.
// So reports, watches and alerts see for themselves that each bucket depends on all the rows.

const (
	gapfillFunction = "time_bucket_gapfill"
	carryFunction   = "locf"
)

func isGapfill(n node) bool {
	return n.text("class") == "FUNCTION" && schema.FoldCase(n.name()) == gapfillFunction
}

func isCarry(n node) bool { return isCall(n, carryFunction, 1) }

func noColumns(string) bool { return false }

// WithGapsFilled returns the SQL of a query that FillsGaps, in which no SELECT does.
func (t *Tree) WithGapsFilled(engine Planner) (string, error) {
	c := &composer{engine: engine}
	filled := rewrite(map[string]any(t.document), func(_, n node) node {
		if n.text("type") != "SELECT_NODE" {
			return n
		}
		keys := groupExpressions(n, noColumns)
		if i := slices.IndexFunc(keys, isGapfill); i >= 0 {
			keys[0], keys[i] = keys[i], keys[0]
			return c.fillGaps(n, keys)
		}
		return n
	}).(map[string]any)
	walk(filled, func(n node) {
		if isGapfill(n) {
			c.refuse("%s() must be what its SELECT groups by, as in "+
				"SELECT %[1]s(INTERVAL '1 minute', time) AS minute, avg(value) FROM … GROUP BY minute", gapfillFunction)
		} else if isCarry(n) {
			c.refuse("%s() is for a SELECT that groups by %s()", carryFunction, gapfillFunction)
		}
	})
	if c.err != nil {
		return "", c.err
	}
	return unparse(engine, filled)
}

// gapsSQL has each series with each bucket. The steps of the grid may miss one that the clocks have shortened.
const gapsSQL = `WITH hitherto_groups AS (SELECT 1) SELECT 1
	FROM (SELECT time_bucket(WIDTH, hitherto_step) AS hitherto_key_0
		FROM (SELECT unnest(generate_series(START, FINISH, WIDTH::INTERVAL)) AS hitherto_step RANGE)
		WHERE BEFORE UNION SELECT hitherto_key_0 FROM hitherto_groups WHERE hitherto_key_0 IS NOT NULL) hitherto_buckets
	SERIES LEFT JOIN hitherto_groups ON MATCH`

// fillGaps takes a SELECT whose first key is the call.
func (c *composer) fillGaps(query node, keys []node) node {
	arguments := keys[0].arguments()
	if len(arguments) != 2 && len(arguments) != 4 || !(selection{node: query}).plainGroups() {
		c.refuse("%s() takes a width and a time, and perhaps a start and an end, in a plain GROUP BY", gapfillFunction)
		return query
	}
	// GROUP BY ALL also has what is only made from the bucket.
	keys = append(keys[:1], slices.DeleteFunc(keys[1:], func(key node) bool { return contains(key, isGapfill) })...)
	bucket := calling("time_bucket", arguments[0], arguments[1])
	items, places := []string{c.name(bucket) + " AS hitherto_key_0"}, []string{"1"}
	match, series := "hitherto_buckets.hitherto_key_0 = hitherto_groups.hitherto_key_0", []string(nil)
	columns := []node{c.expression("hitherto_buckets.hitherto_key_0")}
	for i := 1; i < len(keys); i++ {
		name := fmt.Sprint("hitherto_key_", i)
		items, places = append(items, c.name(keys[i])+" AS "+name), append(places, fmt.Sprint(i+1))
		match += fmt.Sprintf(" AND hitherto_series.%s IS NOT DISTINCT FROM hitherto_groups.%[1]s", name)
		series = append(series, "hitherto_series."+name)
		columns = append(columns, c.expression(series[i-1]))
	}
	// What follows the groups is taken of the filled rows, so coalesce gives an empty bucket a constant.
	var filled func(node) node
	filled = func(n node) node {
		switch i := slices.IndexFunc(keys, func(key node) bool { return alike(key, n) }); {
		case i >= 0 && n.text("class") != "CONSTANT":
			return columns[i]
		case isCarry(n):
			value := substitute(map[string]any(n.arguments()[0]), filled).(map[string]any)
			return c.expression(fmt.Sprintf("last_value(%s IGNORE NULLS) OVER (PARTITION BY %s ORDER BY %s)",
				c.name(value), strings.Join(append(series, "true"), ", "), c.name(columns[0])))
		case !aggregates(n):
			return nil
		}
		name := fmt.Sprint("hitherto_value_", len(items))
		if items = append(items, c.name(n)+" AS "+name); strings.HasPrefix(schema.FoldCase(n.name()), "count") {
			name = "coalesce(" + name + ", 0)"
		}
		return c.expression(name)
	}
	result := c.query(c.gridSQL(arguments, series, match))
	result["select_list"] = substitute(query["select_list"], filled)
	result["qualify"] = substitute(query["qualify"], filled)
	result["modifiers"] = substitute(query["modifiers"], func(n node) node {
		if isAlias(query, n.child("expression")) { // in ORDER BY, that goes before a column of its name
			return n
		}
		return filled(n)
	})
	if comparesRows(query) { // completeness() is taken among the groups, and must see that there too
		items = append(items, "count(*) OVER () AS hitherto_all")
	}
	groups := c.query("SELECT " + strings.Join(items, ", ") + " GROUP BY " + strings.Join(places, ", "))
	if c.err != nil {
		return query
	}
	groups["from_table"], groups["where_clause"] = query["from_table"], query["where_clause"]
	groups["having"] = substitute(unaliased(query, query["having"], noColumns), func(n node) node {
		if alike(keys[0], n) {
			return bucket
		}
		return nil
	})
	with := result.child("cte_map")
	with.children("map")[0].child("value")["query_node"] = map[string]any(groups)
	with["map"] = slices.Concat(query.child("cte_map").list("map"), with.list("map"))
	for i, item := range query.children("select_list") {
		result.children("select_list")[i]["alias"] = c.columnName(item)
	}
	return result
}

// isAlias reports whether an expression is the bare name of an item of a SELECT.
func isAlias(query, expression node) bool {
	path := columnPath(expression)
	return len(path) == 1 && slices.ContainsFunc(query.children("select_list"), func(item node) bool {
		return schema.FoldCase(item.text("alias")) == path[0]
	})
}

// comparesRows reports whether a SELECT has a window function or DISTINCT ON.
func comparesRows(query node) bool {
	after := node{"select_list": query["select_list"], "qualify": query["qualify"], "modifiers": query["modifiers"]}
	return contains(after, func(n node) bool {
		return n.text("class") == "WINDOW" || len(n.list("distinct_on_targets")) > 0
	})
}

// gridSQL takes the arguments of the call.
func (c *composer) gridSQL(arguments []node, series []string, match string) string {
	start, finish, within, before := "min(hitherto_key_0)", "max(hitherto_key_0)", "FROM hitherto_groups", "true"
	if len(arguments) == 4 {
		start = fmt.Sprintf("time_bucket(%s, %s::TIMESTAMPTZ)", c.name(arguments[0]), c.name(arguments[2]))
		finish = c.name(arguments[3]) + "::TIMESTAMPTZ"
		within, before = "", "hitherto_step < "+finish
	}
	each := ""
	if series != nil {
		each = "CROSS JOIN (SELECT DISTINCT " + strings.Join(series, ", ") +
			" FROM hitherto_groups hitherto_series) hitherto_series"
	}
	return strings.NewReplacer("WIDTH", c.name(arguments[0]), "START", start, "FINISH", finish, "RANGE", within,
		"BEFORE", before, "SERIES", each, "MATCH", match).Replace(gapsSQL)
}

func (c *composer) columnName(item node) string {
	names := item.texts("column_names")
	if item.text("alias") == "" && names != nil {
		return names[len(names)-1]
	}
	if item.text("alias") != "" || c.err != nil {
		return item.text("alias")
	}
	named := node{}
	c.err = keepNames(c.engine, []node{item}, []node{named})
	return named.text("alias")
}
