package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// hasKey reports whether the engine would compare values of the type as text, where PostgreSQL goes by what they mean.
func (t Type) hasKey() bool {
	return t.isJSON() || t == numeric || t.array && t.item().hasKey() || t == record
}

func hasKey(e expr) bool { return e.typ.hasKey() }

// key returns something that the engine orders and tells apart as PostgreSQL does the value.
func (c *translator) key(e expr) expr {
	switch {
	case e.typ == unknown:
		return c.cast(e, text)
	case !e.typ.hasKey():
		return e
	case e.typ.array:
		return c.mapItems(e, c.key)
	case e.absent != "":
		refusePadded(e)
	case e.typ == record:
		keys := make([]expr, len(e.items))
		for i, field := range e.items {
			keys[i] = c.key(field).named(fmt.Sprint("f", i))
		}
		return c.row(keys)
	}
	return c.function("_sort_key", e)
}

// comparable returns values in a form in which the engine can compare them with each other.
// It reports false if PostgreSQL has no way to.
func (c *translator) comparable(values []expr) ([]expr, bool) {
	common, ok := commonType(values)
	if !ok || common.foreign {
		return nil, false
	}
	if common == float4 &&
		slices.ContainsFunc(values, func(v expr) bool { return v.typ != float4 && v.typ != unknown }) {
		common = float8
	}
	if common.plain() == numeric {
		values = slices.Clone(values)
		for i, v := range values {
			if v.typ == unknown {
				values[i] = c.cast(v, numeric)
			}
		}
		if padded, ok := c.padded(values); ok {
			values, common = padded, padded[0].typ
		}
	}
	typed := make([]expr, len(values))
	for i, v := range values {
		typed[i] = c.key(c.conform(v, common.orText()))
	}
	return typed, true
}

// comparing writes a condition on values that are compared with each other.
func (c *translator) comparing(values []expr, write func(sql []string) string) expr {
	typed, ok := c.comparable(values)
	if !ok {
		return c.engineExpr(values, func(sql []string) string { return "(" + write(sql) + ")" })
	}
	// Constants take their type from what is beside them, unless there are only constants.
	anchored := slices.ContainsFunc(typed, func(v expr) bool { return v.bare == "" })
	sql := make([]string, len(typed))
	for i := range typed {
		if sql[i] = typed[i].sql; anchored {
			sql[i] = typed[i].bareSQL()
		}
	}
	return condition("%s", write(sql))
}

const distinctFrom = "IS DISTINCT FROM"

func (c *translator) compare(left expr, operator string, right expr) expr {
	switch {
	case left.absent != "":
		refusePadded(left)
	case right.absent != "":
		refusePadded(right)
	case left.typ != record || right.typ != record:
	case !left.whole && !right.whole || operator == distinctFrom:
		return c.compareRows(left.items, operator, right.items)
	case operator == "=" || operator == "<>":
		return notIf(operator == "=", c.compareRows(left.items, distinctFrom, right.items))
	default:
		failf(notSupported, "whole rows can only be compared with = and <>; name their columns")
	}
	return c.comparing([]expr{left, right}, func(sql []string) string { return sql[0] + " " + operator + " " + sql[1] })
}

// compareRows goes field by field, since to the engine a NULL in a row is a value like any other.
func (c *translator) compareRows(left []expr, operator string, right []expr) expr {
	if len(left) != len(right) {
		failf(syntaxError, "a row of %d fields cannot be compared with one of %d", len(left), len(right))
	}
	word := map[string]string{"=": "AND", "<>": "OR", distinctFrom: "OR"}[operator]
	if word != "" || len(left) == 1 {
		terms := make([]expr, len(left))
		for i := range left {
			terms[i] = c.compare(left[i], operator, right[i])
		}
		return connect(word, terms...)
	}
	defer c.descend()()
	same := connect("AND", c.compare(left[0], "=", right[0]), c.compareRows(left[1:], operator, right[1:]))
	return c.spend(connect("OR", c.compare(left[0], operator[:1], right[0]), same))
}

// is reads IS and what follows.
func (c *translator) is(e expr) expr {
	var negated, isNull bool
	switch {
	case c.accept("ISNULL"):
		isNull = true
	case c.accept("NOTNULL"), c.accept("NOT", "NULL"):
		negated, isNull = true, true
	default:
		c.expect("IS")
		negated = c.accept("NOT")
		isNull = c.accept("NULL") || c.accept("UNKNOWN")
	}
	test := "IS "
	if negated {
		test = "IS NOT "
	}
	switch {
	case isNull && e.typ == record:
		terms := make([]expr, len(e.items))
		for i, field := range e.items {
			terms[i] = condition("%s %sNULL", field.sql, test)
		}
		return connect("AND", terms...)
	case isNull:
		return condition("%s %sNULL", e.sql, test)
	case c.at("TRUE") || c.at("FALSE"):
		return condition("%s %s%s", c.asCondition(e).sql, test, c.next().Text)
	}
	c.expect("DISTINCT", "FROM")
	return notIf(negated, c.compare(e, distinctFrom, c.exprAbove(isLevel)))
}

// membership reads BETWEEN, IN or a pattern.
func (c *translator) membership(e expr) expr {
	negated := c.accept("NOT")
	switch {
	case c.accept("BETWEEN"):
		return notIf(negated, c.between(e))
	case !negated && c.accept("OVERLAPS"):
		other := c.exprAbove(patternLevel)
		if e.typ != record || other.typ != record || len(e.items) != 2 || len(other.items) != 2 {
			failf(syntaxError, "syntax error: OVERLAPS needs a start and an end on each side")
		}
		ends := slices.Concat(c.period(e.items), c.period(other.items))
		if common, _ := commonType(ends); common == unknown {
			ends[0] = c.cast(ends[0], timestamptz)
		}
		return c.function("_overlaps", ends...).named("overlaps")
	case c.at("IN", "(") && c.startsQuery(c.pos+2):
		c.pos++
		return notIf(negated, c.quantifiedQuery(e, "=", false, c.subquery()))
	case c.accept("IN", "("):
		list := c.exprs()
		c.expect(")")
		return notIf(negated, c.in(e, list))
	case c.at("IN"), c.at("GLOB"):
		word := c.next().Text
		return notIf(negated, c.engineExpr([]expr{e, c.exprAbove(patternLevel)}, func(sql []string) string {
			return "(" + sql[0] + " " + word + " " + sql[1] + ")"
		}))
	case c.accept("SIMILAR"):
		c.expect("TO")
		pattern, escape := c.exprAbove(patternLevel), textValue(`\`)
		if c.accept("ESCAPE") {
			escape = c.exprAbove(patternLevel)
		}
		return notIf(negated, c.function("~", e, c.similar(pattern, escape)))
	}
	operator := map[string]string{"LIKE": "~~", "ILIKE": "~~*"}[c.acceptAny("LIKE", "ILIKE")]
	if negated {
		operator = "!" + operator
	}
	if quantifier := c.acceptAny("ANY", "SOME", "ALL"); quantifier != "" {
		return c.quantified(e, operator, quantifier == "ALL")
	}
	pattern := c.exprAbove(patternLevel)
	if c.accept("ESCAPE") {
		pattern = c.function("like_escape", pattern, c.exprAbove(patternLevel))
	}
	return c.function(operator, e, pattern)
}

// period returns the two ends of one, which may be given by its length.
func (c *translator) period(ends []expr) []expr {
	if ends[1].typ == interval {
		return []expr{ends[0], c.function("+", ends...)}
	}
	return ends
}

func (c *translator) between(e expr) expr {
	symmetric := c.acceptAny("SYMMETRIC", "ASYMMETRIC") == "SYMMETRIC"
	low := c.exprAbove(patternLevel)
	c.expect("AND")
	high := c.exprAbove(patternLevel)
	within := func(low, high expr) expr { return connect("AND", c.compare(e, ">=", low), c.compare(e, "<=", high)) }
	if symmetric {
		return connect("OR", within(low, high), within(high, low))
	}
	return within(low, high)
}

func (c *translator) in(e expr, list []expr) expr {
	values := append([]expr{e}, list...)
	common, ok := commonType(values)
	if ok && common == float4 && len(list) > 1 {
		values, _ = c.unify(values) // unlike a comparison, a list makes reals of its other numbers
	} else if e.typ == record {
		terms := make([]expr, len(list))
		for i, item := range list {
			terms[i] = c.spend(c.compare(e, "=", item))
		}
		return connect("OR", terms...)
	}
	return c.comparing(values, func(sql []string) string {
		return sql[0] + " IN (" + strings.Join(sql[1:], ", ") + ")"
	})
}

// quantifiedQuery compares a value with any or all of the rows of a subquery.
func (c *translator) quantifiedQuery(left expr, operator string, all bool, r relation) expr {
	fields := []expr{left}
	if left.typ == record {
		fields = left.items
	}
	if len(fields) != len(r.columns) {
		failf(syntaxError, "the subquery has %d columns, and is compared with %d", len(r.columns), len(fields))
	}
	defer c.freeingAliases()()
	from, columns := c.derived(r, "_rows")
	if len(fields) == 1 && symbolLevels[operator] == compareLevel {
		if pair, ok := c.comparable([]expr{fields[0], columns[0]}); ok {
			if pair[1].sql != columns[0].sql {
				r.sql = "SELECT " + pair[1].sql + " FROM " + from
			}
			return condition("%s %s %s (%s)", pair[0].sql, operator, quantifier(all), r.sql)
		}
	}
	right := columns[0]
	if left.typ == record {
		right = c.row(columns)
	}
	test := c.operate(operator, left, right)
	exists := func(outcome string) string {
		return fmt.Sprintf("EXISTS (SELECT 1 FROM %s WHERE %s IS %s)", from, test.sql, outcome)
	}
	return condition("CASE WHEN %s THEN %t WHEN NOT %s THEN %t END",
		exists(fmt.Sprint(!all)), !all, exists("NULL"), all)
}

// like translates ~~ and its kin. Without a backslash in the pattern, that is the LIKE which reports know.
func (c *translator) like(call *call) (expr, bool) {
	if len(call.arguments) != 2 || !call.arguments[0].typ.widensTo(text) || !call.arguments[1].typ.widensTo(text) {
		return expr{}, false
	}
	subject, pattern := c.cast(call.arguments[0], text), c.cast(call.arguments[1], text)
	word := map[string]string{"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE"}[call.name]
	s, ok := c.textOf(pattern)
	if ok && !strings.Contains(s, `\`) {
		return condition("%s %s %s", subject.sql, word, pattern.sql), true
	}
	if c.unqualified {
		failf(notSupported,
			"a CHECK cannot have a backslash in a pattern; use comparisons, as in name >= 'web_' AND name < 'web`'")
	}
	return condition(`%s %s %s ESCAPE '\'`, subject.sql, word, pattern.sql), true
}

// similar returns the regular expression for a pattern of SIMILAR TO.
func (c *translator) similar(pattern, escape expr) expr {
	p, isConstant := c.textOf(pattern)
	e, ok := c.textOf(escape)
	if ok && isConstant {
		return textValue(must(pgfunc.SimilarToRegexp(p, e)))
	}
	return c.function("similar_to_escape", pattern, escape)
}

// matchRegexp translates ~ and its kin for a constant pattern, which the engine matches faster than Go.
func (c *translator) matchRegexp(call *call) (expr, bool) {
	if len(call.arguments) != 2 || !call.arguments[0].typ.widensTo(text) || !call.arguments[1].typ.widensTo(text) {
		return expr{}, false
	}
	pattern, isConstant := c.textOf(call.arguments[1])
	if !isConstant {
		return expr{}, false
	}
	re2, exact, err := pgfunc.RE2(pattern, strings.HasSuffix(call.name, "*"))
	if must(re2, err); !exact {
		return expr{}, false
	}
	c.cast(call.arguments[1], text)
	return notIf(call.name[0] == '!',
		condition("regexp_matches(%s, %s)", c.cast(call.arguments[0], text).sql, quoted(re2).sql)), true
}
