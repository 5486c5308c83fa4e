package dialect

import (
	"fmt"
	"strings"
)

// subscript reads what follows a bracket.
func (c *translator) subscript(e expr) expr {
	var bounds []expr
	for more := true; more; more = c.accept(":") {
		if c.at(":") || c.at("]") {
			bounds = append(bounds, expr{})
		} else {
			bounds = append(bounds, c.expr())
		}
	}
	c.expect("]")
	switch {
	case len(bounds) == 1 && bounds[0].sql == "":
		c.pos--
		c.expected("a subscript")
	case len(bounds) == 1 && e.typ.isJSON():
		return c.jsonSubscript(e, bounds[0])
	case !e.typ.array || len(bounds) > 2:
		return c.engineSubscript(e, bounds)
	}
	place := func(bound expr) string {
		if e.typ.fromZero {
			return "(" + c.cast(bound, int8Type).sql + " + 1)"
		}
		return c.cast(bound, int4).sql
	}
	// The engine counts negative subscripts from the end.
	if len(bounds) == 1 {
		return expr{sql: fmt.Sprintf("list_extract(%s, greatest(%s, 0))", e.sql, place(bounds[0])), typ: e.typ.item()}
	}
	from, to := "1", "2147483647"
	if bounds[0].sql != "" {
		from = place(bounds[0])
	}
	if bounds[1].sql != "" {
		to = place(bounds[1])
	}
	atLeast := func(least int, sql string) string {
		return fmt.Sprintf("list_transform([%s], lambda _bound: if(_bound < %d, %[2]d, _bound))[1]", sql, least)
	}
	return expr{sql: fmt.Sprintf("list_slice(%s, %s, %s)", e.sql, atLeast(1, from), atLeast(0, to)), typ: e.typ.plain()}
}

// mapItems returns an array with a function of each item of another.
func (c *translator) mapItems(array expr, f func(item expr) expr) expr {
	name := fmt.Sprint("_item", c.scope.lambdas)
	c.scope.lambdas++
	defer func() { c.scope.lambdas-- }()
	result := c.asText(f(expr{sql: name, typ: array.typ.item()}))
	if result.sql == name {
		return expr{sql: array.sql, typ: result.typ.arrayOf()}
	}
	return expr{
		sql: fmt.Sprintf("list_transform(%s, lambda %s: %s)", array.sql, name, result.sql), typ: result.typ.arrayOf(),
	}
}

// quantified reads the parentheses after ANY or ALL.
func (c *translator) quantified(left expr, operator string, all bool) expr {
	if c.at("(") && c.startsQuery(c.pos+1) {
		return c.quantifiedQuery(left, operator, all, c.subquery())
	}
	c.expect("(")
	array := c.expr()
	if c.expect(")"); array.typ == unknown {
		array = c.cast(array, left.typ.orText().arrayOf())
	}
	switch {
	case !array.typ.array:
		return c.engineExpr([]expr{left, array}, func(sql []string) string {
			return fmt.Sprintf("(%s %s %s(%s))", sql[0], operator, quantifier(all), sql[1])
		})
	case len(array.items) > 0 && (operator == "=" && !all || operator == "<>" && all):
		return notIf(all, c.in(left, array.items))
	}
	return c.once(c.cast(left, firstKnown(left.typ, array.typ.item())), func(left expr) expr {
		test := func(item expr) expr { return c.operate(operator, left, item) }
		if array.items != nil {
			tests := make([]expr, len(array.items))
			for i, item := range array.items {
				tests[i] = c.spend(test(item))
			}
			return connect(map[bool]string{true: "AND", false: "OR"}[all], tests...)
		}
		// The left side goes in beside the array, since a lambda can have no subquery or aggregate in it.
		pair := fmt.Sprint("_pair", c.scope.lambdas)
		operands := fmt.Sprintf("[{'one': %s, 'many': %s}]", left.sql, array.sql)
		left = expr{sql: pair + ".one", typ: left.typ}
		tests := c.mapItems(expr{sql: pair + ".many", typ: array.typ}, test)
		verdict := strings.ReplaceAll(
			"CASE WHEN list_contains(@, %t) THEN %[1]t WHEN list_count(@) = len(@) THEN %t END", "@", "_tests")
		return expr{
			typ: boolean, sql: fmt.Sprintf("list_transform(list_transform(%s, lambda %s: %s), lambda _tests: %s)[1]",
				operands, pair, tests.sql, fmt.Sprintf(verdict, !all, all)),
		}
	})
}

func quantifier(all bool) string {
	if all {
		return "ALL"
	}
	return "ANY"
}

func firstKnown(t, otherwise Type) Type {
	if t == unknown {
		return otherwise
	}
	return t
}
