package dialect

import (
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// view reads CREATE VIEW, whose query follows the token at a place. What is stored is the translation,
// so each column must have a type of the engine's that tells PostgreSQL's again.
func (c *translator) view(as int) string {
	if c.DefinesView = true; as == len(c.tokens) {
		return c.rest()
	}
	named, seen := c.token(as-1).Is(")"), map[string]bool{}
	return c.withoutSchema(as+1) + " " + c.stored(func(_ int, e expr) expr {
		if seen[e.name] && !named {
			failf("42701", "the view would have two columns %q; rename one", e.name)
		}
		seen[e.name] = true
		switch t := e.typ; {
		case t == unknown || t.isNamedOID():
			return c.cast(e, text)
		case t.item() == numeric:
			return c.asColumn(e)
		case t.isJSON():
			return c.assign(e, json)
		}
		return e
	})
}

// conversion reads ALTER COLUMN … TYPE if that starts at a place, and adds what comes up to its end to sql.
// It returns the last place that it has read.
func (c *translator) conversion(sql string, i int) (string, int) {
	name := i + 1
	if c.token(name).Is("COLUMN") {
		name++
	}
	keyword := name + 1
	if c.token(keyword).Is("SET") && c.token(keyword+1).Is("DATA") {
		keyword += 2
	}
	if i == 0 || !c.token(i).Is("ALTER") || !c.token(keyword).Is("TYPE") {
		return sql, i
	}
	sql += c.withoutSchema(keyword + 1)
	to, _ := statement.TypeNamed(c.peek(0).Text)
	end := c.find(func(i int) bool { return c.token(i).Is(",") || c.token(i).Is("USING") })
	if c.token(end - 1).Is("]") {
		to = schema.Null
	}
	sql += " " + c.withoutSchema(end)
	var e expr
	switch columns := allNamed(c.scope.columns, nameOf(c.token(name))); {
	case c.accept("USING"):
		e = c.expr()
	case len(columns) == 1 && to == schema.Text && columns[0].typ != text: // as PostgreSQL prints it
		e = columns[0]
	default:
		return sql + " ", c.pos - 1
	}
	switch {
	case to == schema.Text || to == schema.JSON:
		e = c.assign(e, fromEngine("", to.String()).typ)
	case e.typ == numeric:
		e = c.assign(e, int8Type)
	}
	return c.written(sql + " USING " + e.sql + " "), c.pos - 1
}
