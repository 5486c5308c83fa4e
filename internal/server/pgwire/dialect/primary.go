package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// primary reads an expression that has no operator outside brackets.
func (c *translator) primary() expr {
	c.work(heldSteps)
	switch t := c.peek(0); {
	case t.Kind == sqltext.Number:
		return c.number(c.next().Text)
	case t.Kind == sqltext.String:
		return quoted(c.string())
	case t.Kind == sqltext.Parameter && c.template != nil:
		return c.template.arguments[c.next().Number()-1]
	case t.Kind == sqltext.Parameter:
		return c.parameter(c.next().Number())
	case t.Is("(") && c.startsQuery(c.pos+1):
		return c.scalarSubquery()
	case t.Is("("), c.at("ROW", "("):
		return c.parenthesizedOrRow()
	case t.Is("["), t.Is("{"), c.at("MAP", "{"):
		return c.engineCollection()
	case c.accept("NULL"):
		return null
	case t.Is("TRUE"), t.Is("FALSE"):
		return truth(c.next().Is("TRUE"))
	case c.accept("CASE"):
		return c.caseExpr()
	case c.accept("ARRAY"):
		return c.arrayExpr().named("array")
	case c.at("EXISTS", "("):
		c.pos++
		return condition("EXISTS (%s)", c.subquery().sql).named("exists")
	case t.Is("INTERVAL") &&
		(c.peek(1).Kind == sqltext.Number || c.peek(1).Kind == sqltext.Parameter || c.peek(1).Is("(")):
		return c.countedInterval()
	case c.atTypedLiteral():
		return c.typedLiteral()
	case t.IsName() && c.peek(1).Is("("):
		return c.call(c.name())
	case t.IsName() && !reserved.has(t):
		return c.reference()
	}
	c.expected("an expression")
	return expr{}
}

// string reads one, which may go on in another on the next line.
func (c *translator) string() string {
	s := c.next().Text
	for c.peek(0).Kind == sqltext.String && strings.Contains(c.sql[c.peek(-1).Stop:c.peek(0).Start], "\n") {
		s = c.written(s + c.next().Text)
	}
	return s
}

var typeWords = wordsOf("precision varying with without time zone")

// atTypedLiteral reports whether a type and then a string come next.
func (c *translator) atTypedLiteral() bool {
	if !c.peek(0).IsName() || reserved.has(c.peek(0)) {
		return false
	}
	i := c.pos + 1
	_, known := typeNames[nameOf(c.peek(0))]
	if known && c.token(i).Is("(") {
		i = c.skip(i)
	}
	for typeWords.has(c.token(i)) {
		i++
	}
	return c.token(i).Kind == sqltext.String
}

func (c *translator) typedLiteral() expr {
	spec := c.typeSpec()
	if c.peek(0).Kind != sqltext.String {
		c.expected("a string")
	}
	s := c.string()
	if spec.Type != interval {
		return c.castAs(quoted(s), spec)
	}
	if unit := c.intervalUnit(); unit != "" {
		if !isWhole(strings.TrimSpace(s)) || c.at("TO") {
			failf(notSupported,
				"before a unit, an interval is a whole number; put the units in the string: INTERVAL '1 day 2 hours'")
		}
		s += " " + unit
	}
	return c.castAs(quoted(s), spec)
}

var intervalUnits = wordsOf("year month day hour minute second")

// intervalUnit reads one of those that SQL allows after the string, or returns "".
func (c *translator) intervalUnit() string {
	if intervalUnits.has(c.peek(0)) {
		return nameOf(c.next())
	}
	return ""
}

// countedInterval reads the engine's INTERVAL 5 MINUTE.
func (c *translator) countedInterval() expr {
	c.pos++
	count := c.primary()
	if c.peek(0).Kind != sqltext.Word {
		c.expected("a unit")
	}
	unit := c.name()
	if digits, ok := c.textOf(count); ok {
		return c.literal(digits+" "+unit, interval).named("interval")
	}
	return c.function("*", c.literal("1 "+unit, interval), c.cast(count, float8)).named("interval")
}

func (c *translator) parenthesizedOrRow() expr {
	isRow := c.accept("ROW")
	c.expect("(")
	var fields []expr
	c.list(func() {
		e := c.expr()
		if c.peek(-1).Is("*") && (isRow || fields != nil || c.at(",")) && e.typ == record {
			fields = append(fields, e.items...)
		} else {
			fields = append(fields, e)
		}
	})
	c.expect(")")
	if !isRow && len(fields) == 1 {
		return fields[0]
	}
	checkColumns(len(fields))
	for i := range fields {
		fields[i].name, fields[i].whole = fmt.Sprint("f", i+1), true
	}
	return c.row(fields).named("row")
}

func (c *translator) row(fields []expr) expr {
	sql := make([]string, len(fields))
	for i, field := range fields {
		sql[i] = fmt.Sprintf("%s: %s", schema.QuoteText(field.name), field.sql)
	}
	return expr{sql: "{" + strings.Join(sql, ", ") + "}", typ: record, items: fields}
}

func (c *translator) caseExpr() expr {
	if c.at("WHEN") {
		return c.branches(c.asCondition)
	}
	subject := c.expr()
	return c.once(c.cast(subject, subject.typ.orText()), func(subject expr) expr {
		return c.branches(func(value expr) expr { return c.compare(subject, "=", value) })
	})
}

// branches reads those of a CASE.
func (c *translator) branches(test func(expr) expr) expr {
	var tests, results []expr
	for c.expect("WHEN"); ; {
		tests = append(tests, test(c.expr()))
		c.expect("THEN")
		if results = append(results, c.expr()); !c.accept("WHEN") {
			break
		}
	}
	otherwise := null
	if c.accept("ELSE") {
		otherwise = c.expr()
	}
	c.expect("END")
	e := c.choice(append(results, otherwise), func(results []expr) string {
		var sql strings.Builder
		for i, test := range tests {
			fmt.Fprintf(&sql, " WHEN %s THEN %s", test.sql, results[i].sql)
		}
		return "CASE" + sql.String() + " ELSE " + results[len(tests)].sql + " END"
	})
	e.name, e.weaklyNamed = otherwise.name, false
	if otherwise.name == "" || otherwise.weaklyNamed {
		e.name, e.weaklyNamed = "case", true
	}
	return e
}

// choice is an expression whose value is one of some others.
func (c *translator) choice(values []expr, write func([]expr) string) expr {
	unified, t := c.unify(values)
	e := expr{sql: write(unified), typ: t, size: commonSize(t, values...)}
	if t == numeric {
		if padded, ok := c.padded(values); ok {
			e.decimal = &expr{sql: write(padded), typ: padded[0].typ}
		}
	}
	return e
}

func (c *translator) scalarSubquery() expr {
	r := c.subquery()
	if len(r.columns) != 1 {
		failf(syntaxError, "a subquery that stands for a value has one column, and not %d", len(r.columns))
	}
	return expr{sql: "(" + r.sql + ")", typ: r.columns[0].typ.orText(), name: r.columns[0].name}
}

// arrayExpr reads what follows ARRAY.
func (c *translator) arrayExpr() expr {
	if c.at("(") {
		r := c.subquery()
		if len(r.columns) != 1 {
			failf(syntaxError, "the query of an ARRAY has one column, and not %d", len(r.columns))
		}
		t := r.columns[0].typ.orText().arrayOf()
		return expr{sql: castSQL("ARRAY("+r.sql+")", t.engine()), typ: t}
	}
	c.expect("[")
	var items []expr
	if !c.at("]") {
		items = c.exprs()
	}
	c.expect("]")
	// A cast of the whole tells how its strings are read.
	if c.at("::") && !slices.ContainsFunc(items, func(item expr) bool { return item.typ.array }) {
		resume := c.pos
		c.pos++
		spec := c.typeSpec()
		if c.pos = resume; spec.array {
			for i := range items {
				items[i] = c.cast(items[i], spec.item())
			}
			return c.array(items, spec.Type)
		}
	}
	items, t := c.unify(items)
	return c.array(items, t.arrayOf())
}
