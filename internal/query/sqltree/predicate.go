package sqltree

import (
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var opaque = schema.Predicate{Op: schema.Opaque}

var comparisons = map[string]schema.Op{
	"COMPARE_EQUAL": schema.Eq, "COMPARE_NOTEQUAL": schema.Ne,
	"COMPARE_LESSTHAN": schema.Lt, "COMPARE_LESSTHANOREQUALTO": schema.Le,
	"COMPARE_GREATERTHAN": schema.Gt, "COMPARE_GREATERTHANOREQUALTO": schema.Ge,
}

// translator turns conditions into predicates. Whatever the engine might
// evaluate otherwise than package schema, such as an implicit cast, is opaque.
type translator struct {
	*blockBuilder
	// Names resolve among the occurrences from first up to end.
	first, end int
}

func (t translator) predicate(n node) schema.Predicate {
	kind, children := n.text("type"), n.children("children")
	if op, ok := comparisons[kind]; ok && n.only("left", "right") {
		return t.compare(n.child("left"), op, n.child("right"))
	}
	switch {
	case kind == "FUNCTION":
		return t.like(n)
	case kind == "COMPARE_BETWEEN" && n.only("input", "lower", "upper"):
		return t.between(n)
	case kind == "COLUMN_REF":
		if column, ok := t.column(n); ok && t.typeOf(column) == schema.Boolean {
			return schema.Against(column, schema.Eq, schema.BoolValue(true))
		}
	case kind == "VALUE_CONSTANT" || kind == "VALUE_PARAMETER":
		if v, ok := t.constant(n, schema.Boolean); ok && !v.IsNull() {
			return map[int64]schema.Predicate{0: schema.AnyOf(), 1: schema.AllOf()}[v.Word]
		}
	case len(children) > 0 && n.only("children"):
		return t.operator(kind, children)
	}
	return opaque
}

func (t translator) operator(kind string, operands []node) schema.Predicate {
	switch kind {
	case "CONJUNCTION_AND", "CONJUNCTION_OR":
		terms := make([]schema.Predicate, len(operands))
		for i, operand := range operands {
			terms[i] = t.predicate(operand)
		}
		if kind == "CONJUNCTION_OR" {
			return schema.AnyOf(terms...)
		}
		return schema.AllOf(terms...)
	case "OPERATOR_NOT":
		return t.predicate(operands[0]).Not()
	case "OPERATOR_IS_NOT_NULL":
		return t.operator("OPERATOR_IS_NULL", operands).Not()
	case "COMPARE_NOT_IN":
		return t.operator("COMPARE_IN", operands).Not()
	}
	column, ok := t.column(operands[0])
	switch {
	case ok && kind == "OPERATOR_IS_NULL":
		return schema.Predicate{Op: schema.IsNull, Column: column}
	case ok && kind == "COMPARE_IN" && len(operands) > 1:
		values := make([]schema.Value, len(operands)-1)
		for i, operand := range operands[1:] {
			if values[i], ok = t.constant(operand, t.typeOf(column)); !ok {
				return opaque
			}
		}
		return schema.InList(column, values)
	}
	return opaque
}

func (t translator) between(n node) schema.Predicate {
	low, high := t.compare(n.child("input"), schema.Ge, n.child("lower")), t.compare(n.child("input"), schema.Le, n.child("upper"))
	// All three are cast to one type, so a strange bound changes the meaning of the other.
	if low.Op == schema.Opaque || high.Op == schema.Opaque {
		return opaque
	}
	return schema.AllOf(low, high)
}

func (t translator) like(n node) schema.Predicate {
	op, ok := map[string]schema.Op{"~~": schema.Like, "!~~": schema.NotLike}[n.name()]
	arguments := n.children("arguments")
	if !ok || len(arguments) != 2 || !n.only("function_name", "qualified_name", "arguments", "is_operator", "order_bys") {
		return opaque
	}
	column, isColumn := t.column(arguments[0].child("expression"))
	pattern, isConstant := t.constant(arguments[1].child("expression"), schema.Text)
	if !isColumn || !isConstant || t.typeOf(column) != schema.Text {
		return opaque
	}
	return schema.Against(column, op, pattern)
}

func (t translator) compare(left node, op schema.Op, right node) schema.Predicate {
	column, ok := t.column(left)
	other, otherOK := t.column(right)
	switch {
	case ok && otherOK:
		return t.compareColumns(column, op, other)
	case otherOK:
		return t.compare(right, op.Mirror(), left)
	case ok:
		if v, ok := t.constant(right, t.typeOf(column)); ok {
			return schema.Against(column, op, v)
		}
	}
	return opaque
}

func (t translator) compareColumns(left schema.Ref, op schema.Op, right schema.Ref) schema.Predicate {
	if t.typeOf(left) != t.typeOf(right) || t.typeOf(left) == schema.JSON {
		return opaque
	}
	return schema.Predicate{Op: op, Column: left, Other: &right}
}

func (t translator) typeOf(r schema.Ref) schema.Type {
	return t.tables[r.Occurrence].Columns[r.Column].Type
}

func (t translator) column(n node) (schema.Ref, bool) {
	if n.text("type") != "COLUMN_REF" || !n.only("column_names") {
		return schema.Ref{}, false
	}
	return t.resolve(n.texts("column_names"))
}

// resolve finds the one column with a name. The engine too prefers a column to an alias of the select list.
func (t translator) resolve(name []string) (ref schema.Ref, ok bool) {
	matches := 0
	for i := t.first; i < t.end; i++ {
		if len(name) != 1 && (len(name) != 2 || schema.Fold(name[0]) != t.aliases[i]) {
			continue
		}
		if column := t.tables[i].Find(name[len(name)-1]); column != schema.None {
			ref = schema.Ref{Occurrence: i, Column: column}
			matches++
		}
	}
	return ref, matches == 1
}

// constant returns the value that n has beside a column of type want.
func (t translator) constant(n node, want schema.Type) (schema.Value, bool) {
	switch kind := n.text("type"); {
	case kind == "VALUE_CONSTANT" && n.only("literal") && n.child("literal").only("kind", "text"):
		switch text := n.child("literal").text("text"); n.child("literal").text("kind") {
		case "NULL_LITERAL":
			return schema.Value{}, true
		case "STRING":
			return schema.StringLiteral(text, want)
		case "INTEGER", "NUMERIC":
			return schema.NumberLiteral(text, want)
		case "BOOLEAN":
			return schema.BoolValue(strings.EqualFold(text, "true")), want == schema.Boolean
		}
	case kind == "VALUE_PARAMETER" && n.only("identifier"):
		if i, err := strconv.Atoi(n.text("identifier")); err == nil && i >= 1 && i <= len(t.params) {
			return parameter(t.params[i-1], want)
		}
	case kind == "OPERATOR_CAST" && n.only("child", "type_expr") && n.child("type_expr").only("type_name", "qualified_name"):
		name := strings.ToUpper(n.child("type_expr").name())
		if name == want.String() || want == schema.Text && name == "VARCHAR" {
			return t.constant(n.child("child"), want)
		}
	}
	return schema.Value{}, false
}

func parameter(v schema.Value, want schema.Type) (schema.Value, bool) {
	switch v.Type {
	case schema.Null, want:
		return v, true
	case schema.Text:
		return schema.StringLiteral(v.String(), want)
	case schema.BigInt:
		return schema.NumberLiteral(v.String(), want)
	}
	return v, false
}
