package dialect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// What only the engine has stays usable. Its parts are translated, and the engine is asked for the type of the whole.

// errEngineOnly gives up on a query whose columns only the engine can work out, such as a PIVOT.
// That is then left as it was typed.
var errEngineOnly = errors.New("PIVOT, COLUMNS and their like are for whole queries only")

// forEngine returns a value in the form that the engine's own functions know.
func (c *translator) forEngine(e expr) string {
	switch c.NeedsZone = c.NeedsZone || !e.typ.isJSON(); {
	case e.typ == numeric:
		return c.cast(e, float8).sql
	case e.typ.fixed && e.constant != nil && !e.constant.null:
		return "(" + e.constant.text + ")"
	case e.typ.decimals != "":
		return castSQL(e.sql, e.typ.decimals)
	case e.typ == numeric.arrayOf():
		return c.cast(e, float8.arrayOf()).sql
	case e.typ.isJSON():
		return castSQL(e.sql, "JSON")
	}
	return e.sql
}

// fromEngine returns a value that the engine has made.
func fromEngine(sql, engineType string) expr {
	t, recast := typeOfEngine(engineType)
	if t.decimals != "" {
		sql = "list_transform(" + sql + ", lambda _decimal: " + decimalText("_decimal") + ")"
	} else if recast {
		sql = castSQL(sql, t.engine())
	}
	return expr{sql: sql, typ: t}
}

// guesses are tried in turn for the parameters of an engine's function that have no type yet.
var guesses = []Type{text, float8, int8Type, int4, interval, timestamptz}

// ask returns the SQL for some values, and the columns of a query that write makes from stand-ins for them.
func (c *translator) ask(
	values []expr, write func(sql []string, from string) string,
) (sql []string, columns []engine.Column) {
	isOpen := func(v expr) bool { return v.typ == unknown && v.param > 0 }
	c.NeedsZone = true
	var first error
	for _, guess := range guesses {
		var standIns, from []string
		for i, v := range values {
			if isOpen(v) {
				v.typ = guess
			}
			standIn, column := c.standIn(v, fmt.Sprint("_argument", i))
			standIns, from = append(standIns, standIn), append(from, column)
		}
		c.work(askSteps)
		columns, err := c.session.Describe(write(standIns, "(SELECT 1"+strings.Join(from, "")+")"))
		if err == nil {
			for _, v := range values {
				if isOpen(v) {
					v = c.cast(v, guess)
				}
				sql = append(sql, c.forEngine(v))
			}
			return sql, columns
		}
		if first == nil {
			first = err
		}
		if !slices.ContainsFunc(values, isOpen) || refusal.CodeOf(err) != refusal.BadSQL { // such as a cancel
			break
		}
	}
	panic(failure{first})
}

// standIn returns something of a value's type that needs no table, and the column, if any, that has to be there for it.
func (c *translator) standIn(v expr, name string) (sql, column string) {
	switch {
	case v.typ == lambda:
		body, column := c.standIn(v.items[0], name)
		return v.name + body, column
	case v.typ == record:
		fields := slices.Clone(v.items)
		for i, field := range fields {
			fields[i].sql = castSQL("NULL", field.typ.orText().engine())
		}
		return name, ", " + c.row(fields).sql + " AS " + name
	case v.param > 0:
		sample := c.sample(v.typ)
		return c.forEngine(expr{sql: castSQL(sample.sql, v.typ.engine()), typ: v.typ}), ""
	case v.isConstant():
		return c.forEngine(v), ""
	}
	return c.forEngine(expr{sql: name, typ: v.typ}), ", " + castSQL("NULL", v.typ.engine()) + " AS " + name
}

func (e expr) isConstant() bool {
	return e.param == 0 &&
		(e.constant != nil ||
			e.items != nil && !slices.ContainsFunc(e.items, func(item expr) bool { return !item.isConstant() }))
}

// engineExpr returns an expression of the engine's own, which write makes from the SQL of some values.
func (c *translator) engineExpr(values []expr, write func(sql []string) string) expr {
	sql, columns := c.ask(values, func(sql []string, from string) string {
		return "SELECT " + write(sql) + " FROM " + from
	})
	if len(columns) != 1 {
		panic(failure{errEngineOnly})
	}
	return fromEngine(write(sql), columns[0].Type)
}

func (call *call) argumentList(sql []string) string {
	sql = slices.Clone(sql[:len(call.arguments)])
	for i, label := range call.labels {
		sql[i] = schema.QuoteName(label) + " := " + sql[i]
	}
	return strings.Join(sql, ", ")
}

func (c *translator) engineCall(call *call) expr {
	if table()[call.name] != nil && slices.ContainsFunc(call.arguments, func(a expr) bool { return a.typ == record }) {
		failf(noFunction, "there is no %s", signature(call.name, call.arguments))
	}
	if isOperatorName(call.name) {
		return c.engineExpr(call.arguments, func(sql []string) string {
			return "(" + strings.Join(slices.Insert(slices.Clone(sql), len(sql)-1, call.name), " ") + ")"
		})
	}
	values, name := slices.Clone(call.arguments), schema.QuoteName(call.name)
	if call.name == "try" || call.name == "if" { // these are syntax
		name = call.name
	}
	for _, key := range call.within {
		values = append(values, key.value)
	}
	write := func(m modifiers, sql []string) string {
		m.within = slices.Clone(m.within)
		for i := range m.within {
			m.within[i].sql = sql[len(call.arguments)+i]
		}
		return m.aggregate(name, call.argumentList(sql))
	}
	sql, columns := c.ask(values, func(sql []string, from string) string {
		plain := modifiers{within: call.within}
		if call.over != "" {
			plain.over = " OVER (ORDER BY 1::INTEGER)"
		}
		return "SELECT " + write(plain, sql) + " FROM " + from
	})
	if len(columns) != 1 {
		panic(failure{errEngineOnly})
	}
	return fromEngine(write(call.modifiers, sql), columns[0].Type)
}

// engineCast is one that PostgreSQL lacks.
func (c *translator) engineCast(e expr, to Type) expr {
	if to.plain() == numeric || to.isJSON() {
		engineType := map[bool]string{true: "JSON", false: "DOUBLE"}[to.isJSON()]
		return c.cast(fromEngine(castSQL(c.forEngine(e), engineType), engineType), to)
	}
	return expr{sql: castSQL(c.forEngine(e), to.engine()), typ: to}
}

// engineTypeSpec reads the rest of a type that PostgreSQL lacks.
func (c *translator) engineTypeSpec(start int) typeSpec {
	for c.at("(") || c.at("[") {
		c.pos = c.skip(c.pos)
	}
	return typeSpec{Type: Type{name: c.verbatim(start, c.pos), foreign: true}, label: nameOf(c.token(start))}
}

func (c *translator) tryCast(e expr, spec typeSpec) expr {
	if spec.foreign {
		return c.engineExpr([]expr{e}, func(sql []string) string { return "TRY_" + castSQL(sql[0], spec.name) })
	}
	e = c.cast(e, e.typ.orText())
	// TRY takes no aggregate, so the value goes in through a list.
	cast := c.castAs(expr{sql: "_tried", typ: e.typ}, spec)
	return expr{
		sql: fmt.Sprintf("list_transform([%s], lambda _tried: TRY(%s))[1]", e.sql, cast.sql), typ: cast.typ,
		name: e.name,
	}
}

func (c *translator) engineSubscript(e expr, bounds []expr) expr {
	values := []expr{e}
	for _, bound := range bounds {
		if bound.sql != "" {
			values = append(values, bound)
		}
	}
	return c.engineExpr(values, func(sql []string) string {
		parts, next := make([]string, len(bounds)), 1
		for i, bound := range bounds {
			if bound.sql != "" {
				parts[i], next = sql[next], next+1
			}
		}
		return "(" + sql[0] + ")[" + strings.Join(parts, ":") + "]"
	})
}

// engineCollection reads a list, a struct or a map.
func (c *translator) engineCollection() expr {
	var values []expr
	var keys []string
	open, end := "[", "]"
	if isMap := c.accept("MAP"); c.accept("{") {
		open, end = map[bool]string{true: "MAP {", false: "{"}[isMap], "}"
	} else if c.expect("["); c.token(c.find(func(i int) bool { return c.token(i).Is("FOR") })).Is("FOR") {
		return c.comprehension()
	}
	for !c.accept(end) {
		key := ""
		if end == "}" {
			key = c.verbatim(c.pos, c.pos+1) + ": "
			c.pos++
			c.expect(":")
		}
		if keys, values = append(keys, key), append(values, c.expr()); !c.at(end) {
			c.expect(",")
		}
	}
	_, ok := commonType(values)
	if ok && open == "[" && len(values) > 0 &&
		!slices.ContainsFunc(values, func(v expr) bool { return v.typ.array || v.typ.foreign || v.typ == record }) {
		items, t := c.unify(values)
		return c.array(items, t.arrayOf())
	}
	return c.engineExpr(values, func(sql []string) string {
		parts := make([]string, len(sql))
		for i := range sql {
			parts[i] = keys[i] + sql[i]
		}
		return open + strings.Join(parts, ", ") + end
	})
}

// comprehension reads the inside of [f(x) FOR x IN list IF test].
func (c *translator) comprehension() expr {
	body := c.pos
	c.pos = c.find(func(i int) bool { return c.token(i).Is("FOR") }) + 1
	names := []string{c.name()}
	c.expect("IN")
	list := c.expr()
	apply := func(function string) {
		list = c.function(function, list, c.lambdaBody(names, list, int8Type))
	}
	if c.accept("IF") {
		apply("list_filter")
	}
	c.expect("]")
	end := c.pos
	c.pos = body
	apply("list_transform")
	c.expect("FOR")
	c.pos = end
	return list
}

// lambda is the type of one. Its name is its head, and its only item its body.
var lambda = Type{name: "lambda", foreign: true}

// lambda reads one that is an argument of a function of lists.
func (c *translator) lambda(of *call) expr {
	c.pos++
	var names []string
	c.list(func() { names = append(names, c.name()) })
	c.expect(":")
	if strings.Contains(of.name, "reduce") {
		return c.lambdaBody(names, of.arguments[0], unknown)
	}
	return c.lambdaBody(names, of.arguments[0], int8Type)
}

// lambdaBody reads one whose first parameter is an item of a list. So is the second, unless it has a type of its own.
func (c *translator) lambdaBody(names []string, list expr, second Type) expr {
	itemType := strings.TrimSuffix(list.typ.engine(), "[]")
	if list.typ == numeric.arrayOf() {
		itemType = "DOUBLE"
	}
	c.scope = &scope{outer: c.scope, lambdas: c.scope.lambdas}
	defer c.leaveScope()
	quotedNames := make([]string, len(names))
	for i, name := range names {
		quotedNames[i] = schema.QuoteName(name)
		if i > 1 || i == 1 && second != unknown {
			itemType = "BIGINT"
		}
		c.scope.columns = append(c.scope.columns, fromEngine(quotedNames[i], itemType).named(name))
	}
	head, body := "lambda "+strings.Join(quotedNames, ", ")+": ", c.expr()
	return expr{sql: head + c.forEngine(body), typ: lambda, name: head, items: []expr{{typ: body.typ.orText()}}}
}

// verbatim returns some tokens as they were typed, but for parameters and the schema of tables.
func (c *translator) verbatim(from, to int) string {
	var sql strings.Builder
	for i := from; i < min(to, len(c.tokens)); i++ {
		t := c.tokens[i]
		if i > from {
			sql.WriteString(c.sql[c.tokens[i-1].Stop:t.Start])
		}
		switch {
		case t.Kind == sqltext.Parameter:
			sql.WriteString(c.parameter(t.Number()).bareSQL())
		case t.IsName() && nameOf(t) == "public" && c.token(i+1).Is(".") && c.table(c.token(i+2).Text) != nil:
			i++
		default:
			sql.WriteString(c.sql[t.Start:t.Stop])
		}
	}
	return sql.String()
}
