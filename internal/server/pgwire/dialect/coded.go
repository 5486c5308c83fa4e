package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// keywordCall reads a call whose arguments have keywords between them.
func (c *translator) keywordCall(name string) (e expr, ok bool) {
	start := c.pos
	c.expect("(")
	switch name {
	case "cast", "try_cast":
		e = c.expr()
		c.expect("AS")
		if spec := c.typeSpec(); name == "cast" {
			e = c.castAs(e, spec)
		} else {
			e = c.tryCast(e, spec)
		}
	case "extract":
		if !c.peek(1).Is("FROM") || c.peek(0).Kind == sqltext.Parameter {
			c.pos = start
			return e, false
		}
		field := c.next().Text
		c.expect("FROM")
		e = c.extract(field, c.expr()).named(name)
	case "position":
		part := c.exprAbove(patternLevel)
		if c.accept(",") {
			e = c.function(name, part, c.expr()).named(name)
			break
		}
		c.expect("IN")
		e = c.function(name, c.expr(), part).named(name)
	case "substring", "overlay":
		e = c.substring(name).named(name)
	case "trim":
		e = c.trim()
	case "current_timestamp", "localtimestamp":
		e = c.limit(c.keywordValue(name), []int{c.smallNumber()}).named(name)
	case "columns", "unpack":
		panic(failure{errEngineOnly})
	default:
		c.pos = start
		return e, false
	}
	c.expect(")")
	return e, true
}

func (c *translator) substring(name string) expr {
	arguments := []expr{c.exprAbove(patternLevel)}
	if c.accept("SIMILAR") {
		pattern := c.expr()
		c.expect("ESCAPE")
		return c.function(name, arguments[0], pattern, c.expr())
	}
	if c.accept("FOR") {
		count, from := c.expr(), integer(1)
		if c.accept("FROM") {
			from = c.expr()
		}
		return c.function(name, arguments[0], from, c.cast(count, int4))
	}
	for c.acceptAny(",", "PLACING", "FROM", "FOR") != "" {
		arguments = append(arguments, c.expr())
	}
	return c.function(name, arguments...)
}

func (c *translator) trim() expr {
	name := cmp.Or(
		map[string]string{"LEADING": "ltrim", "TRAILING": "rtrim"}[c.acceptAny("BOTH", "LEADING", "TRAILING")], "btrim")
	c.accept("FROM")
	arguments := c.exprs()
	if c.accept("FROM") {
		arguments = append(c.exprs(), arguments...)
	}
	return c.function(name, arguments...).named(name)
}

// coded translates the calls of the class code. It reports false for one that is left to the entries with types.
func (c *translator) coded(call *call) (expr, bool) {
	arguments := call.arguments
	switch call.name {
	case "=", "<>", "<", "<=", ">", ">=":
		return c.compare(arguments[0], call.name, arguments[1]), true
	case "~~", "!~~", "~~*", "!~~*":
		return c.like(call)
	case "~", "!~", "~*", "!~*":
		return c.matchRegexp(call)
	case "||":
		return c.concatenation(arguments)
	case "coalesce", "greatest", "least":
		return c.pick(call), true
	case "nullif":
		return c.nullIf(arguments)
	case "concat", "concat_ws", "format":
		return c.printed(call)
	case "array_to_string":
		return c.joined(arguments)
	case "num_nulls", "num_nonnulls":
		tests := make([]expr, len(arguments))
		for i, a := range arguments {
			tests[i] = c.cast(notIf(call.name == "num_nonnulls", condition("%s IS NULL", a.sql)), int4)
		}
		return expr{sql: "(" + joinSQL(tests, " + ") + ")", typ: int4}, true
	case "make_interval":
		return c.makeInterval(call), true
	case "date_trunc":
		return c.plainTrunc(arguments)
	case "pg_typeof":
		if len(arguments) == 1 {
			// The argument stays, since it may be an aggregate.
			oid := c.cast(textValue(arguments[0].typ.String()), regtype).sql
			return expr{sql: fmt.Sprintf("if(%s IS NULL, %s, %[2]s)", arguments[0].sql, oid), typ: regtype}, true
		}
	case "grouping":
		return expr{sql: castSQL("grouping("+joinSQL(arguments, ", ")+")", "INTEGER"), typ: int4}, true
	case "array_agg", "string_agg":
		return c.gathered(call)
	case "count", "min", "max":
		return c.plainAggregate(call)
	case "percentile_cont", "percentile_disc", "mode":
		return c.orderedSet(call)
	case "generate_subscripts", "array_lower", "array_upper":
		if len(arguments) == 2 && arguments[0].typ.fromZero {
			return c.function("-", c.resolved(call), integer(1)), true
		}
	case "now", "transaction_timestamp":
		return c.transactionStart(), len(arguments) == 0
	default:
		if strings.Contains(call.name, "json") {
			return c.jsonCall(call)
		}
		return c.sessionCall(call)
	}
	return expr{}, false
}

// plainTrunc leaves to the engine what it does as PostgreSQL does, and several times as fast as a function in Go.
func (c *translator) plainTrunc(arguments []expr) (expr, bool) {
	zone, _ := settingsOf(c.session)
	if len(arguments) != 2 || arguments[1].typ != timestamptz || zone != "UTC" {
		return expr{}, false
	}
	unit, _ := c.textOf(arguments[0])
	return expr{sql: "date_trunc('" + unit + "', " + arguments[1].sql + ")", typ: timestamptz},
		slices.Contains([]string{"second", "minute", "hour", "day"}, unit)
}

func (c *translator) transactionStart() expr {
	c.specific = true
	if c.session.Began().IsZero() || c.DefinesView {
		return expr{sql: "now()", typ: timestamptz}
	}
	return c.literal(c.session.Began().UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano), timestamptz)
}

// concatenation translates || unless it is of JSON or bytea.
func (c *translator) concatenation(operands []expr) (expr, bool) {
	if len(operands) != 2 {
		return expr{}, false
	}
	left, right := operands[0].typ, operands[1].typ
	switch common, _ := commonType(operands); {
	case left.foreign || right.foreign || common.isJSON() || common == bytea:
		return expr{}, false
	case left.array && !right.array && right != unknown:
		return c.function("array_append", operands...), true
	case right.array && !left.array && left != unknown:
		return c.function("array_prepend", operands...), true
	case left.array || right.array:
		return c.function("array_cat", operands...), true
	}
	return expr{
		sql: "(" + c.cast(operands[0], text).sql + " || " + c.cast(operands[1], text).sql + ")", typ: text,
	}, true
}

// pick translates coalesce, greatest and least.
func (c *translator) pick(call *call) expr {
	if len(call.arguments) == 0 {
		failf(syntaxError, "syntax error: %s needs arguments", call.name)
	}
	return c.choice(call.arguments, func(values []expr) string {
		// The engine's own greatest takes any day for more than any number of hours.
		if call.name == "coalesce" || !values[0].typ.hasKey() && values[0].typ != interval {
			return call.name + "(" + joinSQL(values, ", ") + ")"
		}
		// Of equal values, the first is taken.
		all := c.array(values, values[0].typ.arrayOf())
		extreme := map[string]string{"greatest": "list_max", "least": "list_min"}[call.name]
		return c.once(all, func(all expr) expr {
			return expr{
				sql: fmt.Sprintf("list_extract(%s, list_position(%s, %s(%[2]s)))", all.sql, c.key(all).sql, extreme),
			}
		}).sql
	})
}

func (c *translator) nullIf(arguments []expr) (expr, bool) {
	if len(arguments) != 2 {
		return expr{}, false
	}
	value, other := arguments[0], arguments[1]
	// The result has the type that the comparison takes on its left,
	// which for two integers or two times is the value's own.
	common, _ := commonType(arguments)
	switch {
	case value.typ == unknown, common.plain() == numeric:
		value = c.cast(value, common.orText().plain())
	case common.widensTo(float8) && !common.isInteger() && value.typ != float4:
		value = c.cast(value, float8)
	}
	return c.once(value, func(value expr) expr {
		if value.typ == common && !common.hasKey() {
			return expr{sql: "nullif(" + value.sql + ", " + c.cast(other, common).sql + ")", typ: common}
		}
		return expr{
			sql: fmt.Sprintf("CASE WHEN %s THEN NULL ELSE %s END", c.compare(value, "=", other).sql, value.sql),
			typ: value.typ,
		}
	}), true
}

// printed translates the functions that take values of any type as they are printed.
func (c *translator) printed(call *call) (expr, bool) {
	texts := make([]expr, len(call.arguments))
	for i, a := range call.arguments {
		texts[i] = c.output(a)
	}
	switch {
	case len(texts) == 0:
		return expr{}, false
	case call.name == "format":
		return c.function("_format_texts", texts[0], c.array(texts[1:], text.arrayOf())), true
	}
	return expr{sql: call.name + "(" + joinSQL(texts, ", ") + ")", typ: text}, true
}

// joined translates array_to_string.
func (c *translator) joined(arguments []expr) (expr, bool) {
	if len(arguments) < 2 || len(arguments) > 3 || !arguments[0].typ.array {
		return expr{}, false
	}
	forNull := c.cast(append(slices.Clip(arguments), null)[2], text)
	return c.function("_join_texts", c.mapItems(arguments[0], c.output), arguments[1],
		c.array([]expr{forNull}, text.arrayOf())), true
}

var intervalParts = []string{"years", "months", "weeks", "days", "hours", "mins", "secs"}

func (c *translator) makeInterval(given *call) expr {
	parts := slices.Repeat([]expr{integer(0)}, len(intervalParts))
	for i, a := range given.arguments {
		place := i
		if label, ok := given.labels[i]; ok {
			place = slices.Index(intervalParts, label)
		}
		if place < 0 || place >= len(parts) {
			failf(noFunction, "make_interval takes %s", strings.Join(intervalParts, ", "))
		}
		parts[place] = a
	}
	return c.resolved(&call{name: given.name, arguments: parts})
}

// plainAggregate translates count, and the least or greatest of any type.
func (c *translator) plainAggregate(call *call) (expr, bool) {
	if call.name == "count" && len(call.arguments) == 0 {
		return expr{sql: call.aggregate("count", "*"), typ: int8Type}, true
	}
	if len(call.arguments) != 1 {
		return expr{}, false
	}
	value := c.cast(call.arguments[0], call.arguments[0].typ.orText())
	switch {
	case call.name == "count" && call.distinct:
		return expr{sql: call.aggregate("count", c.key(value).sql), typ: int8Type}, true
	case call.name == "count":
		return expr{sql: call.aggregate("count", value.sql), typ: int8Type}, true
	case value.typ.hasKey():
		return expr{sql: call.aggregate("arg_"+call.name, value.sql+", "+c.key(value).sql), typ: value.typ}, true
	}
	return expr{sql: call.aggregate(call.name, value.sql), typ: value.typ}, true
}

// gathered translates array_agg and string_agg. With DISTINCT they take their values in order, as PostgreSQL does.
func (c *translator) gathered(given *call) (expr, bool) {
	if len(given.arguments) == 0 {
		return expr{}, false
	}
	call, value := *given, given.arguments[0]
	if call.distinct && call.order == nil {
		call.order = []sortKey{{value: value, sql: c.sortSQL(value)}}
	}
	if call.name == "string_agg" && len(call.arguments) == 2 && value.typ.widensTo(text) {
		_, isConstant := c.textOf(call.arguments[1])
		if !isConstant && (c.bound || call.arguments[1].param == 0) {
			call.name = "_string_agg"
		}
	}
	if !call.distinct || call.name != "array_agg" || len(call.arguments) != 1 ||
		value.typ.plain() != numeric && !value.typ.isJSON() {
		return c.resolved(&call), true
	}
	if call.order[0].sql != c.sortSQL(value) {
		failf("42P10", "with DISTINCT, an aggregate can be ordered only by its argument")
	}
	call.distinct = false
	all := c.resolved(&call)
	return c.function("_first_of_runs", all, c.key(all)), true
}

// orderedSet translates the aggregates that have WITHIN GROUP.
func (c *translator) orderedSet(given *call) (expr, bool) {
	if len(given.within) != 1 || len(given.arguments) != map[bool]int{true: 0, false: 1}[given.name == "mode"] {
		return expr{}, false
	}
	by := given.within[0]
	value := by.value
	if given.name == "percentile_cont" && value.typ.widensTo(float8) {
		value = c.cast(value, float8)
	} else if given.name == "percentile_cont" && value.typ != interval {
		return expr{}, false
	}
	inOrder := modifiers{order: given.within, filter: given.filter, over: given.over}
	if given.name == "mode" {
		sql := inOrder.aggregate("mode", c.key(value).sql)
		if value.typ.hasKey() {
			sql = fmt.Sprintf("%s[list_position(%s, %s)]",
				inOrder.aggregate("list", value.sql), inOrder.aggregate("list", c.key(value).sql), sql)
		}
		return expr{sql: sql, typ: value.typ}, true
	}
	fraction := given.arguments[0]
	if !fraction.typ.array {
		fraction = c.cast(fraction, float8)
		if value.typ == float8 && given.name == "percentile_cont" && fraction.constant != nil && !by.descending {
			// This is the common case, and the engine need not sort for it.
			quick := modifiers{filter: given.filter, over: given.over}
			return expr{
				sql: quick.aggregate("quantile_cont", value.sql+", "+c.function("_valid_fraction", fraction).sql),
				typ: float8,
			}, true
		}
	}
	value = c.asText(value)
	sorted := expr{
		sql: fmt.Sprintf("list_filter(%s, lambda _item: _item IS NOT NULL)", inOrder.aggregate("list", value.sql)),
		typ: value.typ.arrayOf(),
	}
	name := strings.TrimPrefix(given.name, "percentile") + "_of_sorted"
	if !fraction.typ.array {
		return c.function(name, sorted, fraction), true
	}
	if fraction = c.cast(fraction, float8.arrayOf()); fraction.items == nil {
		failf(notSupported, "the fractions of %s must be written out", given.name)
	}
	results := make([]expr, len(fraction.items))
	for i, item := range fraction.items {
		results[i] = c.function(name, sorted, item)
	}
	return expr{
		sql: fmt.Sprintf("CASE WHEN len(%s) > 0 THEN %s END", sorted.sql, c.array(results, sorted.typ).sql),
		typ: sorted.typ,
	}, true
}
