package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// target reads the name of a table that is written to. The table is nil if there is none, which the database will say.
func (c *translator) target() (sql, name string, t *schema.Table) {
	space, name := c.tableName()
	sql, known := tableSQL(space, name)
	return sql, name, c.table(known)
}

func (c *translator) insert() string {
	sql, name, t := c.target()
	if sql = "INSERT INTO " + sql + " "; t == nil {
		return sql + c.rest()
	}
	a := alias{name: name}
	if c.accept("AS") {
		a.name = c.name()
	}
	// A query would take the ON for that of a join.
	all, end := c.tokens, c.find(func(i int) bool {
		return c.token(i).Is("ON") && c.token(i+1).Is("CONFLICT") || c.token(i).Is("RETURNING") && c.startsClause(i)
	})
	c.tokens = all[:end]
	rows := c.inserted(t)
	c.finish()
	if c.tokens = all; end == len(all) {
		return sql + rows
	}
	target := c.targetItem(t, name, a)
	return sql + "AS " + target.alias + " " + rows + c.onConflict(target) + c.returning(target)
}

// inserted reads the columns and the rows of an INSERT.
func (c *translator) inserted(t *schema.Table) (sql string) {
	if c.at("DEFAULT", "VALUES") {
		return c.rest()
	}
	columns := t.VisibleColumns()
	start := c.pos
	if c.at("(") && !c.startsQuery(c.pos) && !c.startsQuery(c.pos+1) {
		columns = nil
		c.parenthesized(func() {
			column := schema.Column{Type: schema.Text}
			if i := t.Find(c.name()); i != schema.None {
				column = t.Columns[i]
			}
			columns = append(columns, column)
			checkColumns(len(columns))
		})
		sql += c.verbatim(start, c.pos) + " "
	}
	assign := func(i int, e expr) expr {
		if i >= len(columns) {
			return e
		}
		return c.assign(e, fromEngine("", columns[i].Type.String()).typ)
	}
	clause := c.token(c.find(c.startsClause))
	if !c.at("VALUES") || clause.Kind != sqltext.End {
		return sql + c.stored(assign)
	}
	c.pos++
	var tuples []string
	c.rows(func(i int) expr {
		if c.accept("DEFAULT") {
			c.work(heldSteps)
			return expr{sql: "DEFAULT", typ: unknown}
		}
		e := assign(i, c.expr())
		// An upload reads a bare constant itself, a hundred times as fast as the engine.
		e.sql = e.bareSQL()
		if e.param == 0 && e.constant != nil && !e.constant.null && (e.typ == float8 || e.typ == boolean) {
			e.sql = quoted(e.constant.text).sql
		}
		return e
	}, func(row []expr) {
		tuples = append(tuples, tupleSQL(row))
		c.work(-heldSteps * len(row)) // only their text is kept
	})
	return sql + "VALUES " + strings.Join(tuples, ", ")
}

// targetItem puts a table that is written to in scope, under the name that the statement has for it.
func (c *translator) targetItem(t *schema.Table, name string, a alias) item {
	space, _, _ := strings.Cut(strings.TrimSuffix(schema.FoldCase(t.Name), schema.FoldCase(name)), ".")
	a.name = cmp.Or(a.name, name)
	c.scope.names = c.tableSource(space, name, a).names
	return c.scope.items[0]
}

func (c *translator) onConflict(target item) string {
	start := c.pos
	if !c.accept("ON", "CONFLICT") {
		return ""
	}
	c.pos = c.find(func(i int) bool { return c.token(i).Is("DO") })
	if c.accept("DO", "NOTHING") {
		return " " + c.verbatim(start, c.pos)
	}
	c.expect("DO")
	c.expect("UPDATE")
	head, excluded := c.verbatim(start, c.pos), item{name: "excluded", alias: "excluded"}
	for _, column := range target.columns {
		column.sql = strings.Replace(column.sql, target.alias+".", excluded.alias+".", 1)
		excluded.columns = append(excluded.columns, column)
	}
	c.scope.names = c.scope.plus(names{excluded.columns, []item{excluded}})
	return " " + head + c.assignments(target.table) + c.filter("WHERE")
}

// changed reads the table of an UPDATE or a DELETE, and puts it in scope.
// If there is none, the item has no table, and sql is all the rest of the statement.
func (c *translator) changed() (sql string, target item) {
	c.accept("ONLY")
	start := c.pos
	sql, name, t := c.target()
	if t == nil {
		c.pos = start
		return c.rest(), item{}
	}
	var a alias
	if !c.at("SET") {
		a = c.alias()
	}
	target = c.targetItem(t, name, a)
	return sql + " AS " + target.alias, target
}

func (c *translator) update() string {
	sql, target := c.changed()
	if sql = "UPDATE " + sql; target.table == nil {
		return sql
	}
	set := c.pos
	// The values can use the tables that come after them.
	var from string
	if c.pos = c.find(c.startsClause); c.accept("FROM") {
		from = " FROM " + c.from()
	}
	rest := c.pos
	c.pos = set
	sql += c.assignments(target.table) + from
	if !c.atClauseEnd() {
		c.expected("a comma or WHERE")
	}
	c.pos = rest
	return sql + c.filter("WHERE") + c.returning(target)
}

// assignments reads a SET.
func (c *translator) assignments(t *schema.Table) string {
	c.expect("SET")
	var parts []string
	assign := func(name string) {
		value := "DEFAULT"
		if !c.accept(value) {
			e := c.expr()
			if i := t.Find(name); i != schema.None {
				e = c.assign(e, fromEngine("", t.Columns[i].Type.String()).typ)
			}
			value = e.sql
		}
		parts = append(parts, schema.QuoteName(name)+" = "+value)
		checkColumns(len(parts))
	}
	c.list(func() {
		if !c.at("(") {
			name := c.name()
			c.expect("=")
			assign(name)
			return
		}
		var columns []string
		c.parenthesized(func() { columns = append(columns, c.name()) })
		c.expect("=")
		if c.accept("ROW"); c.startsQuery(c.pos) {
			failf(notSupported, "a subquery sets one column; for several, use UPDATE … FROM")
		}
		c.parenthesized(func() {
			if len(columns) == 0 {
				failf(syntaxError, "SET has more values than columns")
			}
			assign(columns[0])
			columns = columns[1:]
		})
		if len(columns) > 0 {
			failf(syntaxError, "SET has more columns than values")
		}
	})
	return " SET " + strings.Join(parts, ", ")
}

func (c *translator) delete() string {
	sql, target := c.changed()
	if sql = "DELETE FROM " + sql; target.table == nil {
		return sql
	}
	if c.accept("USING") {
		sql += " USING " + c.from()
	}
	return sql + c.filter("WHERE") + c.returning(target)
}

func (c *translator) truncate() string {
	c.accept("TABLE")
	var tables []string
	c.list(func() {
		c.accept("ONLY")
		sql, _, _ := c.target()
		tables = append(tables, sql)
	})
	return "TRUNCATE " + strings.Join(tables, ", ") + " " + c.rest()
}

// returning reads the clause, if it comes next. It sees only the table that is written to.
func (c *translator) returning(target item) string {
	if !c.accept("RETURNING") {
		return ""
	}
	target.hidden = nil
	c.scope.names = names{target.columns, []item{target}}
	selected := slices.Clone(c.selectedAt(c.pos))
	if len(selected) == 0 {
		c.expected("a column")
	}
	for i, column := range selected {
		selected[i] = c.forClient(column).named(column.name)
	}
	list, columns := selectList(selected)
	for _, column := range columns {
		c.Columns = append(c.Columns, Column{column.name, column.typ.oid()})
	}
	return " RETURNING " + list
}
