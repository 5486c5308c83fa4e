package dialect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/sqltext"
)

// relation is a translated query.
type relation struct {
	sql string
	// The sql of a column is its name in the engine. One whose type is unknown keeps its constant or its parameter.
	columns []expr
	// operator is the set operation that comes last, if nothing follows that.
	operator string
	// sorted is set if it ends with an ORDER BY.
	sorted bool
}

var queryWords = wordsOf("select with values table from pivot unpivot describe summarize")

// startsQuery reports whether a query starts at a place, and not an expression or a join that starts with one.
func (c *cursor) startsQuery(i int) bool {
	for c.token(i).Is("(") {
		if after := c.token(c.skip(i)); !after.Is(")") && after.Kind != sqltext.End && !clauseWords.has(after) {
			return false
		}
		i++
	}
	t := c.token(i)
	return queryWords.has(t) && (reserved.has(t) || c.token(i+1).Is("(") || c.token(i+1).IsName() && !reserved.has(c.token(i+1)) || queryWords.has(c.token(i+1)))
}

// wholeQuery reads one that ends at a place. Its columns are nil if it is left to the engine.
func (c *translator) wholeQuery(end int) (r relation) {
	start, outer := c.pos, c.scope
	err := try(func() { r = c.query(nil) })
	if errors.Is(err, errEngineOnly) {
		c.pos, c.scope, c.readsStored, c.NeedsZone = end, outer, true, true
		return relation{sql: c.verbatim(start, end)}
	}
	return must(r, err)
}

func (c *translator) subquery() relation {
	c.expect("(")
	r := c.query(nil)
	c.expect(")")
	return r
}

// cte is a WITH query.
type cte struct {
	// alias is its name in the engine, where it then hides no table.
	name, alias string
	// labels has the names that it gives its columns.
	labels []string
	// columns is nil until they are known. Those of a recursive one are the columns of its first part.
	columns      []expr
	used, sorted bool
}

// query reads one. If that defines a WITH query which may use itself, it is given.
func (c *translator) query(recursive *cte) relation {
	defer c.descend()()
	defer c.freeingAliases()()
	c.scope = &scope{outer: c.scope, lambdas: c.scope.lambdas}
	defer c.leaveScope()
	with := c.with()
	r := c.union(recursive)
	if c.at("ORDER") || c.at("LIMIT") || c.at("OFFSET") || c.at("FETCH") || with != "" && strings.HasPrefix(r.sql, "WITH") {
		r = c.ordered(r)
	}
	if c.at("FOR") {
		failf(notSupported, "rows cannot be locked; a transaction takes no locks")
	}
	if with != "" {
		r.sql, r.operator = with+r.sql, ""
	}
	return r
}

func (c *translator) with() string {
	if !c.accept("WITH") {
		return ""
	}
	mayRecur, keyword := c.accept("RECURSIVE"), "WITH "
	var definitions []string
	firstTable := len(c.tableNames)
	c.list(func() {
		def := &cte{name: c.name()}
		def.alias = c.newAlias(def.name)
		if mayRecur && slices.Contains(c.tableNames[firstTable:], def.name) {
			failf(notSupported, "the WITH query %s must come before those that use it", def.name)
		}
		if c.at("(") {
			c.parenthesized(func() { def.labels = append(def.labels, c.name()) })
		}
		if c.at("USING", "KEY") {
			panic(failure{errEngineOnly})
		}
		c.expect("AS")
		hint := c.pos
		_ = c.accept("MATERIALIZED") || c.accept("NOT", "MATERIALIZED")
		materialized := c.verbatim(hint, c.pos)
		if c.expect("("); !c.startsQuery(c.pos) {
			failf(notSupported, "a WITH query can only read")
		}
		var r relation
		if mayRecur {
			c.scope.ctes = append(c.scope.ctes, def)
			if r = c.query(def); def.used {
				keyword = "WITH RECURSIVE "
			}
		} else {
			r = c.query(nil)
			c.scope.ctes = append(c.scope.ctes, def)
		}
		c.expect(")")
		def.columns, def.sorted = r.columns, r.sorted
		definitions = append(definitions, fmt.Sprintf("%s AS %s (%s)", def.alias, materialized, r.sql))
	})
	return keyword + strings.Join(definitions, ", ") + " "
}

func (c *translator) union(recursive *cte) relation {
	r := c.intersection(true)
	for c.at("UNION") || c.at("EXCEPT") {
		operator := c.setOperator()
		if recursive != nil && c.mentions(recursive.name) {
			// Later rounds may give a number another scale.
			types := typesOfColumns(r.columns)
			for i := range types {
				if types[i] = types[i].orText(); types[i].fixed {
					types[i] = numeric
				}
			}
			r = c.converted(r, types)
			recursive.columns = r.columns
		}
		right := c.intersection(false)
		if recursive != nil && recursive.used && operator == "UNION" && slices.ContainsFunc(r.columns, hasKey) {
			failf(notSupported, "a recursive UNION of numerics or JSON is not supported; use UNION ALL, or cast them")
		}
		r = c.combine(r, operator, right)
		if recursive != nil && recursive.used && !slices.Equal(typesOfColumns(r.columns), typesOfColumns(recursive.columns)) {
			failf(mismatch, "the recursive part of %s has wider types than its first part; cast the columns of that", recursive.name)
		}
	}
	return r
}

// mentions reports whether the rest of the query has a name.
func (c *translator) mentions(name string) bool {
	end := c.find(func(int) bool { return false })
	c.work((end - c.pos) / 8)
	return slices.ContainsFunc(c.tokens[c.pos:end], func(t sqltext.Token) bool { return t.IsName() && sameName(t.Text, name) })
}

func typesOfColumns(columns []expr) []Type {
	types := make([]Type, len(columns))
	for i, column := range columns {
		types[i] = column.typ
	}
	return types
}

func (c *translator) intersection(first bool) relation {
	r := c.term(first)
	for c.at("INTERSECT") {
		operator := c.setOperator()
		r = c.combine(r, operator, c.term(false))
	}
	return r
}

func (c *translator) setOperator() string {
	operator := strings.ToUpper(c.next().Text)
	if c.acceptAny("ALL", "DISTINCT") == "ALL" {
		operator += " ALL"
	}
	if c.at("BY", "NAME") {
		panic(failure{errEngineOnly})
	}
	return operator
}

// term reads an operand of a set operation. If it is the first and none follows, its ORDER BY and LIMIT are its own.
func (c *translator) term(first bool) relation {
	switch {
	case c.at("("):
		r := c.subquery()
		r.operator = ""
		return r
	case c.accept("VALUES"):
		return c.values()
	case c.at("SELECT"), c.at("FROM"), c.at("TABLE"):
		return c.selection(first)
	case queryWords.has(c.peek(0)) && !c.at("WITH") || c.at("SHOW") || c.at("DESC"):
		panic(failure{errEngineOnly})
	}
	c.expected("a query")
	return relation{}
}

func (c *translator) combine(left relation, operator string, right relation) relation {
	if len(left.columns) != len(right.columns) {
		failf(syntaxError, "the two sides of %s have %d and %d columns", operator, len(left.columns), len(right.columns))
	}
	types := make([]Type, len(left.columns))
	for i := range types {
		_, types[i] = c.unify([]expr{left.columns[i], right.columns[i]})
	}
	left, right = c.converted(left, types), c.converted(right, types)
	if operator != "UNION ALL" && slices.ContainsFunc(left.columns, hasKey) {
		return c.combineByKeys(left, operator, right)
	}
	if left.operator != operator {
		left.sql = "(" + left.sql + ")"
	}
	return relation{sql: c.written(left.sql + " " + operator + " (" + right.sql + ")"), columns: left.columns, operator: operator}
}

const onLeft, onRight = "count(*) FILTER (NOT _right) OVER _equal", "count(*) FILTER (_right) OVER _equal"

// keptRows says how many of some equal rows a set operation keeps, from how many each side has.
var keptRows = map[string]string{
	"UNION": "1", "EXCEPT": "1 - " + onRight, "EXCEPT ALL": onLeft + " - " + onRight,
	"INTERSECT": "least(1, " + onLeft + ", " + onRight + ")", "INTERSECT ALL": "least(" + onLeft + ", " + onRight + ")",
}

// combineByKeys is a set operation on values that may be equal though they are spelled differently, as 1.0 and 1.00 are.
func (c *translator) combineByKeys(left relation, operator string, right relation) relation {
	defer c.freeingAliases()()
	left.sql = fmt.Sprintf("SELECT *, false AS _right FROM (%s) UNION ALL SELECT *, true FROM (%s)", left.sql, right.sql)
	from, columns := c.derived(left, "_rows")
	keys := make([]expr, len(columns))
	for i, column := range columns {
		keys[i] = c.key(column)
	}
	list, columns := selectList(columns)
	return relation{columns: columns, sql: fmt.Sprintf(
		"SELECT %s FROM %s WINDOW _equal AS (PARTITION BY %s) QUALIFY row_number() OVER (_equal ORDER BY _right) <= %s",
		list, from, joinSQL(keys, ", "), keptRows[operator])}
}

// converted gives a query's columns some types.
func (c *translator) converted(r relation, types []Type) relation {
	return c.mapColumns(r, func(i int, column expr) expr { return c.conform(column, types[i]) })
}

// mapColumns returns a query with a function of each column of another.
func (c *translator) mapColumns(r relation, f func(i int, column expr) expr) relation {
	defer c.freeingAliases()()
	from, columns := c.derived(r, "_rows")
	mapped, changed := make([]expr, len(columns)), false
	for i, column := range r.columns {
		stored := columns[i]
		if column.typ == unknown {
			columns[i] = column
		}
		// A string is text as it stands.
		if columns[i] = f(i, columns[i]).named(column.name); column.typ == unknown && columns[i].typ == text {
			columns[i] = stored
		}
		mapped[i], changed = expr{sql: column.sql, typ: columns[i].typ, name: column.name}, changed || columns[i].sql != stored.sql
	}
	if !changed {
		r.columns = mapped
		return r
	}
	list, mapped := selectList(columns)
	return relation{sql: "SELECT " + list + " FROM " + from, columns: mapped, sorted: r.sorted}
}

// selectList writes one, and returns its columns.
func selectList(values []expr) (sql string, columns []expr) {
	if len(values) == 0 {
		return "1", []expr{}
	}
	checkColumns(len(values))
	var items []string
	taken := map[string]bool{}
	for i, v := range values {
		name := cmp.Or(v.name, "?column?")
		column := expr{sql: schema.QuoteName(name), typ: v.typ, name: name}
		for n := i + 1; taken[schema.Fold(column.sql)]; n += len(values) {
			column.sql = schema.QuoteName(name + "_" + strconv.Itoa(n))
		}
		taken[schema.Fold(column.sql)] = true
		if v.typ == unknown {
			column.constant, column.param, v.sql = v.constant, v.param, castSQL(v.sql, text.engine())
		}
		if v.typ.engine(); !isColumnSQL(v.sql) || !strings.HasSuffix(v.sql, "."+column.sql) {
			v.sql += " AS " + column.sql
		}
		items, columns = append(items, v.sql), append(columns, column)
	}
	return strings.Join(items, ", "), columns
}

// isColumnSQL reports whether a value is a column and no more.
func isColumnSQL(sql string) bool { return sql[0] == '"' && sql[len(sql)-1] == '"' }

// rows reads those of VALUES, and hands each to use.
func (c *translator) rows(value func(place int) expr, use func(row []expr)) {
	var count, width int
	c.list(func() {
		row := make([]expr, 0, width)
		c.parenthesized(func() { row = append(row, value(len(row))) })
		if count++; count > 1 && len(row) != width {
			failf(syntaxError, "row %d of VALUES has %d values, and the first has %d", count, len(row), width)
		}
		width = len(row)
		checkColumns(width)
		use(row)
	})
}

func tupleSQL(row []expr) string { return "(" + joinSQL(row, ", ") + ")" }

func (c *translator) values() relation {
	var rows [][]expr
	c.rows(func(int) expr { return c.expr() }, func(row []expr) { rows = append(rows, row) })
	columns := make([]expr, len(rows[0]))
	for j := range columns {
		values := make([]expr, len(rows))
		for i := range rows {
			values[i] = rows[i][j]
		}
		values, t := c.unify(values)
		for i := range rows {
			rows[i][j] = values[i]
		}
		name := "column" + strconv.Itoa(j+1)
		columns[j] = expr{sql: name, typ: t, name: name}
	}
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = tupleSQL(row)
	}
	return relation{sql: "SELECT * FROM (VALUES " + strings.Join(tuples, ", ") + ") AS _values" + tupleSQL(columns), columns: columns}
}

// ordered reads the ORDER BY and LIMIT of a query that is no plain SELECT.
func (c *translator) ordered(r relation) relation {
	from, columns := c.derived(r, "_rows")
	c.scope.columns = columns
	list, output := selectList(columns)
	order := c.orderOf(columns)
	return relation{sql: "SELECT " + list + " FROM " + from + order + c.limits(), columns: output, sorted: r.sorted || order != ""}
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
	if e = c.key(e); e.constant != nil || e.param > 0 {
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
	if after := c.token(end); !t.IsName() || reserved.has(t) || c.skip(c.pos) != end ||
		after.Kind != sqltext.End && !after.Is(",") && !after.Is(")") && !clauseWords.has(after) && !directionWords.has(after) {
		return -1
	}
	name := nameOf(t)
	found := allNamed(selected, name)
	if found == nil {
		return -1
	}
	isFound := func(e expr) bool { return e.sql == found[0].sql }
	if given := allNamed(c.scope.columns, name); found[0].name != name && given != nil && !slices.ContainsFunc(given, isFound) {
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
