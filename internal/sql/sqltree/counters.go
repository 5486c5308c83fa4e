package sqltree

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// rate and increase look like aggregates, but a group's own rows are not enough for them: what a counter gains between
// two buckets is in neither. So each row that passes WHERE first gets the step from the one before it in its series,
// and the groups add those up. That also keeps the series of a group apart, and unlike a list it can spill to disk.

// CounterMacros let the engine check a query that calls those. Before the query runs, each call is replaced.
var CounterMacros = []string{counterMacro("rate"), counterMacro("increase")}

func counterMacro(name string) string {
	return name + `(value, time, series := NULL) AS CASE WHEN count(value::DOUBLE) + count(epoch_us(time)) >= 0
		THEN error('` + name + `() is not available here') END::DOUBLE`
}

// QuantileMacro finds a quantile in cumulative buckets, within each of which it takes the values to be even.
// Buckets with the same limit add up, and none is taken to have fewer than one below it.
const QuantileMacro = `histogram_quantile(q, le, n) AS
	list_transform([list({'top': le::DOUBLE, 'rows': n::DOUBLE}) FILTER (le::DOUBLE + n IS NOT NULL)], lambda given:
	list_transform([list_sort(list_distinct([b.top FOR b IN given]))], lambda limits:
	list_transform([[list_sum([b.rows FOR b IN given IF b.top = l]) FOR l IN limits]], lambda sums:
	list_transform([[list_max(sums[:i]) FOR i IN range(1, len(sums) + 1)]], lambda counts:
	list_transform([list_position([c > 0 AND c >= q * counts[-1] FOR c IN counts], true)], lambda i: CASE
		WHEN q < 0 OR q > 1 THEN error('a quantile is from 0 to 1, such as 0.99')
		WHEN len(limits) < 2 OR limits[-1] <> 'inf'::DOUBLE OR i IS NULL THEN NULL
		WHEN i = len(limits) THEN limits[-2]
		WHEN i = 1 AND limits[1] <= 0 THEN limits[1]
		WHEN i = 1 THEN limits[1] * q * counts[-1] / counts[1]
		ELSE limits[i - 1] +
			(limits[i] - limits[i - 1]) * (q * counts[-1] - counts[i - 1]) / (counts[i] - counts[i - 1])
	END)[1])[1])[1])[1])[1]::DOUBLE`

func isCounter(n node) bool {
	name, arguments := schema.FoldCase(n.name()), len(n.list("arguments"))
	return n.text("class") == "FUNCTION" && (name == "rate" || name == "increase") && (arguments == 2 || arguments == 3)
}

// counterCalls returns those of one SELECT.
func counterCalls(query node) (calls []node) {
	for _, field := range []string{"select_list", "having", "qualify", "modifiers"} {
		for n := range nodesIn(query[field]) {
			contains(n, func(inner node) bool {
				if isCounter(inner) {
					calls = append(calls, inner)
				}
				return false
			})
		}
	}
	return calls
}

// CounterEdits returns the edits that give rate and increase their meaning.
func (t *Tree) CounterEdits(engine Planner, table func(name string) *schema.Table) (edits []Edit, _ error) {
	c := &counters{composer{engine: engine}, table, map[string]node{}}
	if !t.usesCounters {
		return nil, nil
	}
	walk(t.root, func(n node) {
		for _, entry := range n.child("cte_map").children("map") {
			c.ctes[schema.FoldCase(entry.text("key"))] = entry.child("value").child("query_node")
		}
	})
	walk(t.root, func(n node) {
		if n.text("type") == "SELECT_NODE" {
			edits = append(edits, c.edits(n)...)
		}
	})
	return edits, c.err
}

type counters struct {
	composer
	table func(name string) *schema.Table
	ctes  map[string]node
}

// stepSQL gives a row its series, and its step and the seconds that this took. Rows with a NULL are a series apart.
const stepSQL = `SERIES AS hitherto_series_N,
	nullif(epoch_us(TIME) - epoch_us(lag(TIME) OVER WINDOW), 0) / 1e6 AS hitherto_seconds_N,
	CASE WHEN VALUE IS NULL OR hitherto_seconds_N IS NULL AND lag(TIME) OVER WINDOW IS NULL THEN NULL
		WHEN hitherto_seconds_N IS NULL THEN if(REPEATS, NULL, error('FUNCTION() got two samples for ' || TIME::TEXT ||
			', so these rows are of several series; give it what tells them apart: FUNCTION(value, time, series)'))
		WHEN VALUE < lag(VALUE) OVER WINDOW THEN VALUE::DOUBLE
		ELSE (VALUE - lag(VALUE) OVER WINDOW)::DOUBLE END AS hitherto_step_N`

// rateSQL gives the rate of a series in a group to one of its rows there.
const rateSQL = `if(row_number() OVER WINDOW = 1, sum(hitherto_step_N) OVER WINDOW /
	sum(if(hitherto_step_N IS NULL, NULL, hitherto_seconds_N)) OVER WINDOW, NULL) AS hitherto_rate_N`

func (c *counters) edits(query node) (edits []Edit) {
	calls, from := counterCalls(query), query.child("from_table")
	if calls == nil {
		return nil
	}
	items := fromItems(from)
	steps, rates, alias := []string{"*"}, []string{"*"}, aliasOf(from)
	if len(items) > 1 {
		for _, item := range items {
			// As a struct, a table still lends its name to its columns.
			if name := aliasOf(item); name != "" {
				steps = append(steps, schema.QuoteName(name)+" AS "+schema.QuoteName(name))
			}
		}
	}
	keys := c.keys(query, items)
	for number, call := range calls {
		function, arguments := schema.FoldCase(call.name()), call.arguments()
		c.check(query, call)
		value, time, series := c.name(arguments[0]), c.name(arguments[1]), c.series(function, arguments, items)
		window := fmt.Sprintf("(PARTITION BY %s, %s IS NULL OR %s IS NULL ORDER BY %[3]s)", series, value, time)
		repeats := fmt.Sprintf("%s = lag(%[1]s) OVER %s", value, window)
		if len(items) > 1 { // the copies that a join makes may be in different groups
			repeats = "false"
		}
		numbered := strings.NewReplacer("_N", fmt.Sprint("_", number))
		steps = append(steps, strings.NewReplacer("SERIES", series, "TIME", time, "VALUE", value, "WINDOW", window,
			"REPEATS", repeats, "FUNCTION", function).Replace(numbered.Replace(stepSQL)))
		total, partition := "sum(hitherto_step_N)", append([]string{"hitherto_series_N"}, keys...)
		if filter := call.child("filter"); filter != nil {
			partition = append(partition, c.name(filter))
		}
		if function == "rate" {
			total = "fsum(hitherto_rate_N)"
			window := "(PARTITION BY " + strings.Join(partition, ", ") + ")"
			rates = append(rates, numbered.Replace(strings.ReplaceAll(rateSQL, "WINDOW", window)))
		}
		sum := c.expression(numbered.Replace(total))
		edits = append(edits, Edit{call, func(edited node) node {
			sum["filter"] = edited["filter"]
			return sum
		}})
	}
	inner, outer := c.query("SELECT "+strings.Join(steps, ", ")), c.query("SELECT "+strings.Join(rates, ", "))
	return append(edits, Edit{query, func(edited node) node {
		inner["from_table"], inner["where_clause"] = edited["from_table"], edited["where_clause"]
		outer["from_table"], edited = subqueryOf(inner, alias), maps.Clone(edited)
		edited["from_table"], edited["where_clause"] = subqueryOf(outer, alias), nil
		return edited
	}})
}

func (c *counters) check(query, call node) {
	switch name := call.name(); {
	case call.flag("distinct"):
		c.refuse("%s() takes no DISTINCT", name)
	case slices.ContainsFunc(query.children("select_list"), isStar):
		c.refuse("beside %s(), name the columns that you select", name)
	case query["sample"] != nil:
		c.refuse("%s() needs every row, and cannot be taken of a sample", name)
	case schema.FoldCase(name) == "rate" && !(selection{node: query}).plainGroups():
		c.refuse("rate() takes no ROLLUP, CUBE or GROUPING SETS; take it in a subquery, and sum that")
	}
}

// fromItems returns the tables, subqueries and so on that a FROM joins, and whose columns it has.
func fromItems(from node) []node {
	switch {
	case from.text("type") != "JOIN":
		return []node{from}
	case from.text("join_type") == "SEMI" || from.text("join_type") == "ANTI":
		return fromItems(from.child("left"))
	}
	return append(fromItems(from.child("left")), fromItems(from.child("right"))...)
}

// keys returns the names of what a SELECT groups by.
func (c *counters) keys(query node, items []node) (names []string) {
	isColumn := func(name string) bool {
		return slices.ContainsFunc(items, func(item node) bool {
			t := c.table(item.name())
			return t != nil && t.Find(name) != schema.None
		})
	}
	for _, key := range groupExpressions(query, isColumn) {
		names = append(names, c.name(key))
	}
	return names
}

// series returns SQL for a number that tells a row's series: from a call's third argument, and the tables' own keys.
func (c *counters) series(function string, arguments, items []node) string {
	parts := []string{"0"}
	if len(arguments) == 3 {
		parts[0] = c.name(arguments[2])
	}
	for _, item := range items {
		columns, visible := c.seriesColumns(item)
		if !visible && len(arguments) == 2 {
			c.refuse("%s() cannot tell the series apart in these rows; select the columns %s for it, "+
				"or say what does: %[1]s(value, time, series)", function, strings.Join(columns, ", "))
		}
		for i := 0; visible && i < len(columns); i++ {
			name := schema.QuoteName(columns[i])
			if aliasOf(item) != "" {
				name = schema.QuoteName(aliasOf(item)) + "." + name
			}
			parts = append(parts, name)
		}
	}
	return "hash(" + strings.Join(parts, ", ") + ")"
}

// seriesColumns returns those that tell the series apart in the tables behind an item of FROM,
// and whether the item has them all under those names.
func (c *counters) seriesColumns(item node) (columns []string, visible bool) {
	query := item.child("subquery").child("node")
	if item.text("type") == "BASE_TABLE" {
		name := schema.FoldCase(item.name())
		if query = c.ctes[name]; query == nil {
			columns = seriesOf(c.table(name))
			return columns, columns == nil || len(item.list("column_name_alias")) == 0
		}
		// A WITH query may have the name of the table that it reads.
		delete(c.ctes, name)
		defer func() { c.ctes[name] = query }()
	}
	visible = true
	for _, part := range selects(query) {
		for _, inner := range fromItems(part.child("from_table")) {
			own, passed := c.seriesColumns(inner)
			visible = visible && passed && all(own, func(name string) bool { return passes(part, name) })
			columns = append(columns, own...)
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns), visible
}

// seriesOf returns the columns that tell a table's series apart: its key but for the time, or else its source.
// The table may be nil.
func seriesOf(t *schema.Table) (names []string) {
	switch {
	case t == nil || t.Time == schema.None:
	case t.Parts != nil:
		return []string{"name", "instance", "labels"}
	case slices.Contains(t.Key, t.Time):
		for _, column := range t.Key {
			if column != t.Time {
				names = append(names, t.Columns[column].Name)
			}
		}
	case t.Source != schema.None && !t.Keyed():
		return []string{t.Columns[t.Source].Name}
	}
	return names
}

// selects returns the SELECTs of a query, which may be a union of several, or nil.
func selects(query node) (found []node) {
	if query.text("type") == "SELECT_NODE" {
		return []node{query}
	}
	for _, field := range []string{"left", "right", "children"} {
		for part := range nodesIn(query[field]) {
			found = append(found, selects(part)...)
		}
	}
	return found
}

// passes reports whether a SELECT has a column of its FROM under the same name.
func passes(query node, column string) bool {
	column = schema.FoldCase(column)
	return slices.ContainsFunc(query.children("select_list"), func(item node) bool {
		path, alias := columnPath(item), schema.FoldCase(item.text("alias"))
		return isStar(item) && !slices.Contains(item.texts("exclude_list"), column) ||
			path != nil && path[len(path)-1] == column && (alias == "" || alias == column)
	})
}
