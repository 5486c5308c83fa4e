package dialect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// relation is a translated query.
type relation struct {
	sql string
	// The sql of a column is its name in the engine. One whose type is unknown keeps its constant or its parameter.
	columns []expr
	// operator is the set operation that comes last, if nothing follows that.
	operator string
	order    rowOrder
}

var queryWords = wordsOf("select with values table from pivot unpivot describe summarize")

// startsQuery reports whether a query starts at a place, and not an expression or a join that starts with one.
func (c *cursor) startsQuery(i int) bool {
	for c.token(i).Is("(") {
		after := c.token(c.skip(i))
		if !after.Is(")") && after.Kind != sqltext.End && !clauseWords.has(after) {
			return false
		}
		i++
	}
	t := c.token(i)
	return queryWords.has(t) &&
		(reserved.has(t) || c.token(i+1).Is("(") || c.token(i+1).IsName() && !reserved.has(c.token(i+1)) ||
			queryWords.has(c.token(i+1)))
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
	columns []expr
	used    bool
	order   rowOrder
}

// query reads one. If that defines a WITH query which may use itself, it is given.
func (c *translator) query(recursive *cte) relation {
	defer c.descend()()
	defer c.freeingAliases()()
	c.scope = &scope{outer: c.scope, lambdas: c.scope.lambdas}
	defer c.leaveScope()
	with := c.with()
	r := c.union(recursive)
	if c.at("ORDER") || c.at("LIMIT") || c.at("OFFSET") || c.at("FETCH") ||
		with != "" && strings.HasPrefix(r.sql, "WITH") {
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
		def.columns, def.order = r.columns, r.order
		definitions = append(definitions, fmt.Sprintf("%s AS %s (%s)", def.alias, materialized, r.sql))
	})
	return keyword + strings.Join(definitions, ", ") + " "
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
		columns[i] = f(i, columns[i]).named(column.name)
		if column.typ == unknown && columns[i].typ == text {
			columns[i] = stored
		}
		mapped[i], changed = expr{
			sql: column.sql, typ: columns[i].typ, name: column.name,
		}, changed || columns[i].sql != stored.sql
	}
	if !changed {
		r.columns = mapped
		return r
	}
	list, mapped := selectList(columns)
	return relation{sql: "SELECT " + list + " FROM " + from, columns: mapped, order: r.order}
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
		column := expr{sql: schema.QuoteName(name), typ: v.typ, name: name, size: v.size}
		for n := i + 1; taken[schema.FoldCase(column.sql)]; n += len(values) {
			column.sql = schema.QuoteName(name + "_" + strconv.Itoa(n))
		}
		taken[schema.FoldCase(column.sql)] = true
		if v.typ == unknown {
			column.constant, column.param, v.sql = v.constant, v.param, castSQL(v.sql, text.engine())
		}
		v.typ.engine()
		if !isColumnSQL(v.sql) || !strings.HasSuffix(v.sql, "."+column.sql) {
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
		count++
		if count > 1 && len(row) != width {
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
		unified, t := c.unify(values)
		for i := range rows {
			rows[i][j] = unified[i]
		}
		name := "column" + strconv.Itoa(j+1)
		columns[j] = expr{sql: name, typ: t, name: name, size: commonSize(t, values...)}
	}
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = tupleSQL(row)
	}
	return relation{
		sql:     "SELECT * FROM (VALUES " + strings.Join(tuples, ", ") + ") AS _values" + tupleSQL(columns),
		columns: columns,
	}
}
