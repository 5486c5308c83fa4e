package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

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
		if recursive != nil && recursive.used &&
			!slices.Equal(typesOfColumns(r.columns), typesOfColumns(recursive.columns)) {
			failf(mismatch, "the recursive part of %s has wider types than its first part; cast the columns of that",
				recursive.name)
		}
	}
	return r
}

// mentions reports whether the rest of the query has a name.
func (c *translator) mentions(name string) bool {
	end := c.find(func(int) bool { return false })
	c.work((end - c.pos) / 8)
	return slices.ContainsFunc(c.tokens[c.pos:end], func(t sqltext.Token) bool {
		return t.IsName() && sameName(t.Text, name)
	})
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
		failf(syntaxError, "the two sides of %s have %d and %d columns",
			operator, len(left.columns), len(right.columns))
	}
	types, sizes := make([]Type, len(left.columns)), make([]schema.Type, len(left.columns))
	for i := range types {
		_, types[i] = c.unify([]expr{left.columns[i], right.columns[i]})
		sizes[i] = commonSize(types[i], left.columns[i], right.columns[i])
	}
	left, right = c.converted(left, types), c.converted(right, types)
	for i, size := range sizes {
		left.columns[i].size = size
	}
	if operator != "UNION ALL" && slices.ContainsFunc(left.columns, hasKey) {
		return c.combineByKeys(left, operator, right)
	}
	if left.operator != operator {
		left.sql = "(" + left.sql + ")"
	}
	r := relation{sql: c.written(left.sql + " " + operator + " (" + right.sql + ")"), columns: left.columns}
	if r.operator = operator; operator == "UNION ALL" {
		r.order = max(left.order, right.order).mixed()
	}
	return r
}

const onLeft, onRight = "count(*) FILTER (NOT _right) OVER _equal", "count(*) FILTER (_right) OVER _equal"

// keptRows says how many of some equal rows a set operation keeps, from how many each side has.
var keptRows = map[string]string{
	"UNION": "1", "EXCEPT": "1 - " + onRight, "EXCEPT ALL": onLeft + " - " + onRight,
	"INTERSECT": "least(1, " + onLeft + ", " + onRight + ")", "INTERSECT ALL": "least(" + onLeft + ", " + onRight + ")",
}

// combineByKeys is a set operation on values that may be equal though they are spelled differently,
// as 1.0 and 1.00 are.
func (c *translator) combineByKeys(left relation, operator string, right relation) relation {
	defer c.freeingAliases()()
	left.sql = fmt.Sprintf("SELECT *, false AS _right FROM (%s) UNION ALL SELECT *, true FROM (%s)",
		left.sql, right.sql)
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
	return c.mapColumns(r, func(i int, column expr) expr {
		column.size = schema.Null // the other rows may not fit it
		return c.conform(column, types[i])
	})
}
