package dialect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// rowOrder is what is known of the order of a query's rows. That of several is the greatest.
type rowOrder int

const (
	unsorted rowOrder = iota
	sorted
	// shuffled rows come from sorted ones. PostgreSQL may keep their order, and the engine may not.
	shuffled
)

// mixed returns the order of the rows once the engine has joined them to others.
func (o rowOrder) mixed() rowOrder {
	if o == unsorted {
		return o
	}
	return shuffled
}

func (n names) order() (order rowOrder) {
	for _, i := range n.items {
		order = max(order, i.order)
	}
	return order
}

// givenOrder returns that in which an aggregate is to take the rows of sorted subqueries, or nil.
// The engine would read a large one in parts, side by side. It cannot number a correlated one, but reads it in order.
func (c *translator) givenOrder(name string) (keys []sortKey) {
	_, mayCorrelate := search(c.scope.outer, func(s *scope) (item, bool) { return item{}, s.items != nil })
	order := c.scope.order()
	if order == shuffled || order == sorted && mayCorrelate && len(c.scope.items) > 1 {
		failf(notSupported, "%s would lose the order of its subquery here; give it an ORDER BY of its own", name)
	}
	for _, i := range c.scope.items {
		if i.order == sorted && !i.padded && !mayCorrelate {
			c.scope.numbered, keys = true, append(keys, sortKey{sql: i.alias + "._place"})
		}
	}
	return keys
}

// ordered reads the ORDER BY and LIMIT of a query that is no plain SELECT.
func (c *translator) ordered(r relation) relation {
	from, columns := c.derived(r, "_rows")
	c.scope.columns = columns
	list, output := selectList(columns)
	order := c.orderOf(columns)
	if order != "" {
		r.order = sorted
	}
	return relation{sql: "SELECT " + list + " FROM " + from + order + c.limits(), columns: output, order: r.order}
}

// sortKey is an item of ORDER BY.
type sortKey struct {
	value expr
	// sql is what the engine sorts by.
	sql                    string
	descending, nullsFirst bool
}

func (c *translator) sortKeys(value func() expr) (keys []sortKey) {
	c.list(func() {
		v := value()
		keys = append(keys, c.direction(sortKey{value: v, sql: c.sortSQL(v)}))
	})
	return keys
}

func (c *translator) direction(key sortKey) sortKey {
	key.descending = c.acceptAny("ASC", "DESC") == "DESC" || c.accept("USING", ">")
	c.accept("USING", "<")
	key.nullsFirst = c.accept("NULLS", "FIRST") || !c.accept("NULLS", "LAST") && key.descending
	return key
}

func orderBy(keys []sortKey) string {
	if len(keys) == 0 {
		return ""
	}
	items := make([]string, len(keys))
	for i, key := range keys {
		if items[i] = key.sql; key.descending {
			items[i] += " DESC"
		}
		if key.nullsFirst {
			items[i] += " NULLS FIRST"
		}
	}
	return " ORDER BY " + strings.Join(items, ", ")
}

// orderOf reads the ORDER BY, if any, of a select list.
func (c *translator) orderOf(selected []expr) string {
	if !c.accept("ORDER", "BY") {
		return ""
	}
	var keys []sortKey
	if c.accept("ALL") {
		all := c.direction(sortKey{})
		for i := range selected {
			all.sql = c.keyOfSelected(selected, i)
			keys = append(keys, all)
		}
		return orderBy(keys)
	}
	c.list(func() { keys = append(keys, c.direction(sortKey{sql: c.selectedOrKey(selected)})) })
	return orderBy(keys)
}

// selectedOrKey reads an item of ORDER BY or DISTINCT ON, where the names of the select list come first.
func (c *translator) selectedOrKey(selected []expr) string {
	if i := c.selectedByName(selected); i >= 0 {
		return c.keyOfSelected(selected, i)
	}
	e := c.expr()
	if i := placeIn(selected, e); i >= 0 {
		return c.keyOfSelected(selected, i)
	}
	return c.sortSQL(e)
}

// sortSQL gives a constant a cast, without which the engine would take it for a place or a mistake.
func (c *translator) sortSQL(e expr) string {
	e = c.key(e)
	if e.constant != nil || e.param > 0 {
		return castSQL(e.sql, e.typ.engine())
	}
	return e.sql
}

// selectedByName takes a bare name that is in a select list, and returns its place there, or -1.
func (c *translator) selectedByName(selected []expr) int {
	c.lookAround()
	parens := 0
	for c.peek(parens).Is("(") {
		parens++
	}
	t, end := c.peek(parens), c.pos+2*parens+1
	after := c.token(end)
	if !t.IsName() || reserved.has(t) || c.skip(c.pos) != end ||
		after.Kind != sqltext.End && !after.Is(",") && !after.Is(")") && !clauseWords.has(after) &&
			!directionWords.has(after) {
		return -1
	}
	name := nameOf(t)
	found := allNamed(selected, name)
	if found == nil {
		return -1
	}
	isFound := func(e expr) bool { return e.sql == found[0].sql }
	given := allNamed(c.scope.columns, name)
	if found[0].name != name && given != nil && !slices.ContainsFunc(given, isFound) {
		return -1 // day is the table's, and "Day" the select list's
	}
	if slices.ContainsFunc(found, func(e expr) bool { return !isFound(e) }) {
		oneNamed(found, name)
	}
	c.pos = end
	return slices.IndexFunc(selected, isFound)
}

var directionWords = wordsOf("asc desc nulls")

// placeIn returns that for which a number stands in a select list, or -1 for any other expression.
func placeIn(selected []expr, e expr) int {
	if e.typ != int4 || e.constant == nil || e.param > 0 || e.name != "" {
		return -1
	}
	n, _ := strconv.Atoi(e.constant.text) // it is an int4
	if n < 1 || n > len(selected) {
		failf("42P10", "the select list has no column %d", n)
	}
	return n - 1
}

func (c *translator) keyOfSelected(selected []expr, i int) string {
	e := selected[i]
	if !e.typ.hasKey() && !isColumnSQL(e.sql) {
		return strconv.Itoa(i + 1)
	}
	if e.isVolatile() { // the key would be that of another value
		failf(notSupported, "a random %s cannot be sorted or grouped where it is made; select it in a subquery", e.typ)
	}
	return c.written(c.key(e).sql)
}

// limits reads LIMIT, OFFSET and FETCH.
func (c *translator) limits() string {
	var limit, offset string
	count := func(e expr) string { return c.cast(e, int8Type).bareSQL() }
	for {
		switch {
		case c.accept("LIMIT", "ALL"):
		case c.at("LIMIT") && (c.peek(2).Is("PERCENT") || c.peek(2).Is("%") && c.peek(3).Kind == sqltext.End):
			panic(failure{errEngineOnly})
		case c.accept("LIMIT"):
			limit = " LIMIT " + count(c.expr())
		case c.accept("OFFSET"):
			offset = " OFFSET " + count(c.expr())
			c.acceptAny("ROW", "ROWS")
		case c.accept("FETCH"):
			c.acceptAny("FIRST", "NEXT")
			if limit = " LIMIT 1"; c.acceptAny("ROW", "ROWS") == "" {
				limit = " LIMIT " + count(c.expr())
				c.acceptAny("ROW", "ROWS")
			}
			if c.at("WITH") {
				failf(notSupported, "WITH TIES is not supported; filter on rank() in a subquery")
			}
			c.expect("ONLY")
		default:
			return limit + offset
		}
	}
}
