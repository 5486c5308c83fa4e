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

// QuantileMacro finds a quantile in buckets, within each of which it takes the values to be even.
// They are cumulative, or else ranges such as '1...2', which are first summed up to the ends of them all.
// Buckets with the same limit add up, and none is taken to have fewer than one below it.
const QuantileMacro = `histogram_quantile(q, le, n) AS
	list_transform([list({'ends': split(le::TEXT, '...')::DOUBLE[], 'rows': n::DOUBLE})
		FILTER (le IS NOT NULL AND n IS NOT NULL)], lambda buckets:
	list_transform([[{'top': b.ends[-1], 'rows': b.rows, 'low': if(b.ends[-2] = b.ends[-1],
		nextafter(b.ends[-1], '-inf'::DOUBLE), b.ends[-2])} FOR b IN buckets]], lambda given:
	list_transform([list_sort(list_distinct(flatten(
		[[b.top, b.low, if(b.low IS NULL, NULL, 'inf'::DOUBLE)] FOR b IN given])))], lambda limits:
	list_transform([[list_sum([b.rows * CASE WHEN b.low IS NULL THEN (b.top = l)::INT WHEN l >= b.top THEN 1
		WHEN l > b.low THEN (l - b.low) / (b.top - b.low) ELSE 0 END FOR b IN given]) FOR l IN limits]], lambda sums:
	list_transform([[list_max(sums[:i]) FOR i IN range(1, len(sums) + 1)]], lambda counts:
	list_transform([list_position([c > 0 AND c >= q * counts[-1] FOR c IN counts], true)], lambda i: CASE
		WHEN q < 0 OR q > 1 THEN error('a quantile is from 0 to 1, such as 0.99')
		WHEN list_unique([len(b.ends) FOR b IN buckets]) > 1
			THEN error('cumulative buckets and ranges cannot be mixed in one quantile; group them apart')
		WHEN len(limits) < 2 OR limits[-1] <> 'inf'::DOUBLE OR i IS NULL THEN NULL
		WHEN i = len(limits) THEN limits[-2]
		WHEN i = 1 AND limits[1] <= 0 THEN limits[1]
		WHEN limits[i - 1] = nextafter(limits[i], '-inf'::DOUBLE) THEN limits[i]
		WHEN i = 1 THEN limits[1] * q * counts[-1] / counts[1]
		ELSE limits[i - 1] +
			(limits[i] - limits[i - 1]) * (q * counts[-1] - counts[i - 1]) / (counts[i] - counts[i - 1])
	END)[1])[1])[1])[1])[1])[1]::DOUBLE`

func isCounterName(name string) bool {
	name = schema.FoldCase(name)
	return name == "rate" || name == "increase"
}

func isCounter(n node) bool {
	arguments := len(n.list("arguments"))
	return n.text("class") == "FUNCTION" && isCounterName(n.name()) && (arguments == 2 || arguments == 3)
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

// stepSQL gives a row its series, its time unless it is no sample, and its step and the microseconds that this took.
// The rows that are no samples are a series apart.
const stepSQL = `SERIES AS hitherto_series_N, if(MISSING, NULL, epoch_us(TIME)) AS hitherto_time_N,
	nullif(hitherto_time_N - epoch_us(lag(TIME) OVER WINDOW), 0) AS hitherto_took_N,
	CASE WHEN hitherto_time_N IS NULL OR lag(TIME) OVER WINDOW IS NULL THEN NULL
		WHEN hitherto_took_N IS NULL THEN if(REPEATS, NULL, error('FUNCTION() got two samples for ' || TIME::TEXT ||
			', so these rows are of several series; give it what tells them apart: FUNCTION(value, time, series)'))
		WHEN VALUE < lag(VALUE) OVER WINDOW THEN VALUE::DOUBLE
		ELSE (VALUE - lag(VALUE) OVER WINDOW)::DOUBLE END AS hitherto_step_N`

// rateSQL gives the rate of a series in a group to one of its rows there.
//
// It is scaled down by the share of the group's time for which the series was absent, or a process and the one that
// replaced it would count twice. As in PromQL, a series that starts or ends lasts half a step beyond its samples.
const rateSQL = `avg(hitherto_took_N) OVER OWN AS hitherto_pace_N,
	min(hitherto_time_N) OVER OWN - min(hitherto_time_N) OVER GROUP AS hitherto_before_N,
	max(hitherto_time_N) OVER GROUP - max(hitherto_time_N) OVER OWN AS hitherto_after_N,
	if(hitherto_before_N > 1.1 * hitherto_pace_N, hitherto_before_N - hitherto_pace_N / 2, 0) +
	if(hitherto_after_N > 1.1 * hitherto_pace_N, hitherto_after_N - hitherto_pace_N / 2, 0) AS hitherto_absent_N,
	if(row_number() OVER OWN = 1, sum(hitherto_step_N) OVER OWN / (sum(hitherto_took_N) OVER OWN / 1e6) *
		(1 - hitherto_absent_N / greatest(max(hitherto_time_N) OVER GROUP - min(hitherto_time_N) OVER GROUP, 1)),
		NULL) AS hitherto_rate_N`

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
		missing := fmt.Sprintf("isnan(%s::DOUBLE) IS NOT FALSE OR %s IS NULL", value, time)
		window := fmt.Sprintf("(PARTITION BY %s, %s ORDER BY %s)", series, missing, time)
		repeats := fmt.Sprintf("%s = lag(%[1]s) OVER %s", value, window)
		if len(items) > 1 { // the copies that a join makes may be in different groups
			repeats = "false"
		}
		numbered := strings.NewReplacer("_N", fmt.Sprint("_", number))
		steps = append(steps, strings.NewReplacer("SERIES", series, "TIME", time, "VALUE", value, "WINDOW", window,
			"MISSING", missing, "REPEATS", repeats, "FUNCTION", function).Replace(numbered.Replace(stepSQL)))
		total, partition := "sum(hitherto_step_N)", append([]string{"true"}, keys...)
		if filter := call.child("filter"); filter != nil {
			partition = append(partition, c.name(filter))
		}
		if function == "rate" {
			total = "fsum(hitherto_rate_N)"
			group := "(PARTITION BY " + strings.Join(partition, ", ")
			windows := strings.NewReplacer("GROUP", group+")", "OWN", group+", hitherto_series_N)")
			rates = append(rates, numbered.Replace(windows.Replace(rateSQL)))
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
		if all(items, func(item node) bool { return c.stored(item) != nil }) { // any other name is then an alias
			inner["where_clause"] = unaliased(query, edited["where_clause"], c.isColumnOf(items))
		}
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

// stored returns the table that an item of FROM is, with its own columns, or nil.
func (c *counters) stored(item node) *schema.Table {
	if c.ctes[schema.FoldCase(item.name())] != nil || len(item.list("column_name_alias")) > 0 {
		return nil
	}
	return c.table(item.name())
}

// isColumnOf returns a test for the names of the columns that some items of FROM are known to have.
func (c *counters) isColumnOf(items []node) func(string) bool {
	return func(name string) bool {
		return slices.ContainsFunc(items, func(item node) bool {
			t := c.stored(item)
			return t != nil && t.Find(name) != schema.None
		})
	}
}

// keys returns the names of what a SELECT groups by.
func (c *counters) keys(query node, items []node) (names []string) {
	for _, key := range groupExpressions(query, c.isColumnOf(items)) {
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
		columns, hidden := c.seriesColumns(item)
		if hidden != nil && len(arguments) == 2 {
			c.refuse("%s() cannot tell the series apart in these rows; select the columns %s for it, "+
				"or say what does: %[1]s(value, time, series)", function, strings.Join(hidden, ", "))
		}
		for _, column := range columns {
			name := schema.QuoteName(column)
			if aliasOf(item) != "" {
				name = schema.QuoteName(aliasOf(item)) + "." + name
			}
			parts = append(parts, name)
		}
	}
	return "hash(" + strings.Join(parts, ", ") + ")"
}

// seriesColumns returns those that tell the series apart in the tables behind an item of FROM:
// the ones that it has under the same names, and the others.
func (c *counters) seriesColumns(item node) (columns, hidden []string) {
	query := item.child("subquery").child("node")
	if item.text("type") == "BASE_TABLE" {
		name := schema.FoldCase(item.name())
		if query = c.ctes[name]; query == nil {
			columns = seriesOf(c.table(name))
		}
		// A WITH query may have the name of the table that it reads.
		delete(c.ctes, name)
		defer func() { c.ctes[name] = query }()
	}
	for _, part := range selects(query) {
		for _, inner := range fromItems(part.child("from_table")) {
			own, lost := c.seriesColumns(inner)
			columns, hidden = append(columns, own...), append(hidden, lost...)
			hidden = append(hidden, slices.DeleteFunc(own, func(name string) bool { return passes(part, name) })...)
		}
	}
	if len(item.list("column_name_alias")) > 0 {
		hidden = append(hidden, columns...)
	}
	slices.Sort(columns)
	slices.Sort(hidden)
	isHidden := func(name string) bool { return slices.Contains(hidden, name) }
	return slices.DeleteFunc(slices.Compact(columns), isHidden), slices.Compact(hidden)
}

// seriesKeys returns the columns of a SELECT's FROM in which each row agrees with the one that its step starts from.
func (s selection) seriesKeys() (keys []schema.Ref) {
	for _, c := range s.names.from.columns {
		if s.planner == nil || c.ref == nil || IsDerived(*c.ref) {
			continue
		}
		t := s.planner.Occurrences[c.ref.Occurrence].Table
		if t.Find(c.name) == c.ref.Column && slices.Contains(seriesOf(t), t.Columns[c.ref.Column].Name) {
			keys = append(keys, *c.ref)
		}
	}
	return keys
}

// holdsSteps reports whether the sources that have passed a group's key have also sent the rows that its steps start
// from. Those are earlier by the counter's own time, and are of the same source unless a subquery has hidden that.
func (s selection) holdsSteps(k Key) bool {
	return all(counterCalls(s.node), func(call node) bool {
		if k.Type != schema.Timestamp {
			return len(call.arguments()) == 2 || slices.Contains(s.seriesKeys(), k.Ref)
		}
		time := s.bare(call.arguments()[1]).ref
		return time != nil && *time == s.planner.Stored(k.Ref)
	})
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
