package dialect

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

func (c *translator) statement(sql string) (translated string) {
	if head := newCursor(sql); head.at("CREATE", "MATERIALIZED") {
		sql = statement.WithoutDataClause(sql)
	}
	c.reading(newCursor(sql), func() {
		switch {
		case c.accept("INSERT", "INTO"):
			translated = c.insert()
		case c.accept("DELETE", "FROM"):
			translated = c.delete()
		case c.at("CREATE"), c.at("ALTER"):
			translated = c.definition()
		case c.at("DROP"), c.at("REFRESH"):
			translated = c.withoutSchema(len(c.tokens))
		case c.accept("UPDATE"):
			translated = c.update()
		case c.accept("TRUNCATE"):
			translated = c.truncate()
		default:
			translated = c.answer()
		}
	})
	return translated
}

// rest takes what remains of the statement, for the database to read.
func (c *translator) rest() string {
	start := c.pos
	c.pos = len(c.tokens)
	return c.verbatim(start, c.pos)
}

// forTrino returns a query as it was typed, or "" for another statement.
func (c *translator) forTrino(sql string) string {
	if c.cursor = newCursor(sql); !c.startsQuery(0) {
		return ""
	}
	if report := c.loneReport(); report != nil {
		inner, _ := c.textOf(report.arguments[0])
		c.cursor = newCursor(inner)
	}
	return c.rest()
}

// answer reads a query whose rows go to the client.
func (c *translator) answer() string {
	var r relation
	if report := c.loneReport(); report != nil {
		c.Report, r = true, c.reported(report)
	} else {
		r = c.wholeQuery(len(c.tokens))
	}
	if r.columns == nil {
		return r.sql
	}
	if len(r.columns) == 0 {
		failf(notSupported, "an answer needs a column")
	}
	r = c.mapColumns(r, func(_ int, column expr) expr { return c.forClient(column) })
	for _, column := range r.columns {
		c.Columns = append(c.Columns, Column{column.name, column.typ.oid()})
	}
	return r.sql
}

// forClient gives a column of an answer a type that can be sent.
func (c *translator) forClient(column expr) expr {
	if column.typ == unknown || column.typ.isNamedOID() {
		return c.cast(column, text)
	}
	return column
}

// loneReport takes a statement that is only SELECT * FROM recencyReport(query), so that the query can run as it is.
func (c *translator) loneReport() *call {
	start := c.pos
	c.accept("SELECT", "*")
	if c.accept("FROM", reportFunction) && c.at("(") {
		report := &call{name: reportFunction}
		c.arguments(report)
		if len(report.arguments) == 1 && c.alias().labels == nil && c.pos == len(c.tokens) {
			return report
		}
	}
	c.pos = start
	return nil
}

// stored reads a query whose rows go into a table.
func (c *translator) stored(convert func(i int, column expr) expr) string {
	r := c.wholeQuery(len(c.tokens))
	if r.columns == nil {
		return r.sql
	}
	return c.mapColumns(r, convert).sql
}

// definition reads CREATE or ALTER, and translates only its query, its CHECKs or its USINGs.
func (c *translator) definition() string {
	as := c.find(func(i int) bool { return c.token(i).Is("AS") })
	if c.at("CREATE", "VIEW") || c.at("CREATE", "OR", "REPLACE") || c.at("CREATE", "MATERIALIZED") {
		return c.view(as)
	}
	if c.at("CREATE") && as < len(c.tokens) {
		head := c.withoutSchema(as + 1)
		return head + " " + c.stored(func(_ int, column expr) expr { return c.storable(column) })
	}
	c.unqualified, c.scope.columns = true, c.definedColumns()
	var sql string
	for i := c.pos; i < len(c.tokens); i++ {
		if c.token(i).Is("CHECK") && c.token(i+1).Is("(") {
			sql = c.written(sql + c.withoutSchema(i+2) + c.asCondition(c.expr()).sql)
			i = c.pos
		} else if c.token(0).Is("ALTER") {
			sql, i = c.conversion(sql, i)
		}
	}
	return sql + c.withoutSchema(len(c.tokens))
}

var beforeTable = []string{"TABLE", "VIEW", "EXISTS", "ONLY"}

// withoutSchema takes the tokens up to a place, less the public before the name of the table.
func (c *translator) withoutSchema(end int) (sql string) {
	start := c.pos
	for i := start; i < end; i++ {
		before := c.token(i - 1)
		if nameOf(c.token(i)) == "public" && c.token(i+1).Is(".") && slices.ContainsFunc(beforeTable, before.Is) {
			sql, start = c.verbatim(start, i)+" ", i+2
		}
	}
	c.pos = end
	return sql + c.verbatim(start, end)
}

// definedColumns returns those that a definition declares, and those that its table has already.
func (c *translator) definedColumns() (columns []expr) {
	add := func(name string, t schema.Type) {
		if allNamed(columns, name) == nil {
			columns = append(columns, fromEngine(schema.QuoteName(name), t.String()).named(name))
		}
		c.work(len(columns) / 8)
	}
	for i, token := range c.tokens {
		before := c.token(i - 1)
		if !token.IsName() {
			continue
		}
		altered := c.table(token.Text)
		if altered != nil && c.at("ALTER") && slices.ContainsFunc([]string{"TABLE", "EXISTS", "ONLY", "."}, before.Is) {
			for _, column := range altered.Visible() {
				add(column.Name, column.Type)
			}
		}
		t, declared := statement.TypeNamed(c.token(i + 1).Text)
		startsColumn := slices.ContainsFunc([]string{"(", ",", "ADD", "COLUMN", "EXISTS"}, before.Is)
		if declared && startsColumn && c.token(i+1).IsName() {
			add(token.Text, t)
		}
	}
	return columns
}

// storable returns a value in a type from which a new table gets the right column.
func (c *translator) storable(e expr) expr {
	switch t := e.typ; {
	case t == timestamp:
		return c.cast(e, timestamptz)
	case t.item() == numeric:
		return c.asColumn(e)
	case t.item().isJSON():
		return c.assign(e, json)
	case t.array && (t.item() == interval || t.item().isNamedOID()):
		return c.cast(e, text.arrayOf())
	case t == unknown || t == interval || t.isNamedOID():
		return c.cast(e, text)
	}
	return e
}
