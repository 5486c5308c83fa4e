package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var opaque = schema.Predicate{Op: schema.Opaque}

var comparisons = map[string]schema.Op{
	"COMPARE_EQUAL": schema.Eq, "COMPARE_NOTEQUAL": schema.Ne,
	"COMPARE_LESSTHAN": schema.Lt, "COMPARE_LESSTHANOREQUALTO": schema.Le,
	"COMPARE_GREATERTHAN": schema.Gt, "COMPARE_GREATERTHANOREQUALTO": schema.Ge,
}

// predicate translates a condition. Whatever the engine might evaluate otherwise
// than package schema, such as an implicit cast, is left to the engine or is opaque.
func (p *planner) predicate(n node, s *names) schema.Predicate {
	kind, operands := n.text("type"), n.children("children")
	switch {
	case !p.step():
		return opaque
	case kind == "CONJUNCTION_AND" || kind == "CONJUNCTION_OR":
		terms := make([]schema.Predicate, len(operands))
		for i, operand := range operands {
			terms[i] = p.predicate(operand, s)
		}
		if kind == "CONJUNCTION_OR" {
			return schema.AnyOf(terms...)
		}
		return schema.AllOf(terms...)
	case kind == "OPERATOR_NOT" && len(operands) == 1:
		return p.predicate(operands[0], s).Not()
	}
	leaf := p.leaf(n, s)
	if p.Foreign && slices.ContainsFunc(leaf.Refs(), p.mayDifferAbroad) {
		return opaque
	} else if leaf.Op != schema.Opaque {
		return leaf
	}
	v, ok := p.constant(n, s, schema.Boolean)
	if ok && !v.IsNull() {
		return map[int64]schema.Predicate{0: schema.AnyOf(), 1: schema.AllOf()}[v.Word]
	}
	return p.expression(n, s)
}

// mayDifferAbroad reports whether another engine may order or spell a column's values otherwise.
func (p *planner) mayDifferAbroad(column schema.Ref) bool {
	t := p.typeOf(column)
	return t == schema.Double || t == schema.UUID || t == schema.Bytea
}

func (p *planner) leaf(n node, s *names) schema.Predicate {
	kind, operands := n.text("type"), n.children("children")
	op, ok := comparisons[kind]
	if ok && n.only("left", "right") {
		return p.compare(n.child("left"), op, n.child("right"), s)
	}
	switch kind {
	case "FUNCTION":
		if isCall(n, UnderFunction, 2) {
			return p.under(n.arguments(), s)
		}
		return p.like(n, s)
	case "COMPARE_BETWEEN":
		return p.between(n, s)
	case "COMPARE_NOT_DISTINCT_FROM":
		return p.notDistinct(n, s)
	case "COMPARE_DISTINCT_FROM":
		return p.notDistinct(n, s).Not()
	case "SUBQUERY":
		return p.inConstants(n, s)
	case "COLUMN_REF":
		column := s.column(n)
		if column != nil && p.typeOf(*column) == schema.Boolean {
			return schema.Against(*column, schema.Eq, schema.BoolValue(true))
		}
	}
	if len(operands) == 0 || !n.only("children") {
		return opaque
	}
	switch column := p.operand(operands[0], s.value); {
	case column == nil:
	case kind == "OPERATOR_IS_NULL":
		return schema.Predicate{Op: schema.IsNull, Column: *column}
	case kind == "OPERATOR_IS_NOT_NULL":
		return schema.Predicate{Op: schema.NotNull, Column: *column}
	case kind == "COMPARE_IN":
		return p.in(*column, operands[1:], s)
	case kind == "COMPARE_NOT_IN":
		return p.in(*column, operands[1:], s).Not()
	}
	return opaque
}

func (p *planner) in(column schema.Ref, list []node, s *names) schema.Predicate {
	if p.mixes(column, list...) {
		return opaque
	}
	values := make([]schema.Value, len(list))
	for i, n := range list {
		var ok bool
		if values[i], ok = p.constantFor(column, n, s); !ok {
			return opaque
		}
	}
	return oneOf(column, slices.DeleteFunc(values, func(v schema.Value) bool { return p.skips(column, v) }))
}

func oneOf(column schema.Ref, values []schema.Value) schema.Predicate {
	if len(values) == 0 {
		return schema.AnyOf()
	}
	return schema.InList(column, values)
}

// inConstants translates IN (VALUES …) and = ANY (list).
func (p *planner) inConstants(n node, s *names) schema.Predicate {
	column := s.column(n.child("child"))
	if column == nil || n.text("subquery_type") != "ANY" || n.text("comparison_type") != "COMPARE_EQUAL" {
		return opaque
	}
	values, ok := p.evaluate(n.child("subquery").child("node"), s, p.typeOf(*column))
	if !ok {
		return opaque
	}
	return oneOf(*column, values)
}

func (p *planner) between(n node, s *names) schema.Predicate {
	low, high := p.compare(n.child("input"), schema.Ge, n.child("lower"), s), p.compare(n.child("input"), schema.Le,
		n.child("upper"), s)
	// All three are cast to one type, so a strange bound changes the meaning of the other.
	if low.Op == schema.Opaque || high.Op == schema.Opaque || !n.only("input", "lower", "upper") ||
		p.typeOf(low.Column) != p.typeOf(high.Column) || p.mixes(low.Column, n.child("lower"), n.child("upper")) {
		return opaque
	}
	return schema.AllOf(low, high)
}

// notDistinct spells out the cases of NULL, so that the predicate is never unknown and its negation is right.
func (p *planner) notDistinct(n node, s *names) schema.Predicate {
	equal := p.compare(n.child("left"), schema.Eq, n.child("right"), s)
	if equal.Op != schema.Eq || !n.only("left", "right") {
		return opaque
	}
	allNull, noneNull := schema.AllOf(), schema.AllOf(equal)
	for _, column := range equal.Refs() {
		allNull.Terms = append(allNull.Terms, schema.Predicate{Op: schema.IsNull, Column: column})
		noneNull.Terms = append(noneNull.Terms, schema.Predicate{Op: schema.NotNull, Column: column})
	}
	switch {
	case equal.Other != nil:
		return schema.AnyOf(allNull, noneNull)
	case equal.Values[0].IsNull():
		return allNull
	}
	return noneNull
}

func (p *planner) like(n node, s *names) schema.Predicate {
	op, ok := map[string]schema.Op{"~~": schema.Like, "!~~": schema.NotLike}[n.name()]
	arguments := n.arguments()
	if !ok || !isOperator(n, n.name()) {
		return opaque
	}
	column := s.column(arguments[0])
	if column != nil && p.typeOf(*column) == schema.Text {
		if pattern, ok := p.constant(arguments[1], s, schema.Text); ok {
			return schema.Against(*column, op, pattern)
		}
	}
	return opaque
}

// UnderFunction says whether a path is a node of a tree, or below it.
const UnderFunction = "under"

// isCall reports whether n is a plain call of a function, with so many arguments.
func isCall(n node, name string, arguments int) bool {
	given := n.children("arguments")
	return n.text("type") == "FUNCTION" && schema.FoldCase(n.name()) == name && len(given) == arguments &&
		n.only("function_name", "qualified_name", "arguments", "order_bys") &&
		len(n.child("order_bys").list("orders")) == 0 &&
		all(given, func(argument node) bool { return argument.only("expression") })
}

// isOperator is isCall for one that stands between its two arguments.
func isOperator(n node, name string) bool {
	return n.name() == name && len(n.list("arguments")) == 2 &&
		n.only("function_name", "qualified_name", "arguments", "is_operator", "order_bys")
}

func (p *planner) under(arguments []node, s *names) schema.Predicate {
	column := s.column(arguments[0])
	if column != nil && p.typeOf(*column) == schema.Text {
		root, ok := p.constant(arguments[1], s, schema.Text)
		if ok && !root.IsNull() {
			itself, first, end := schema.Subtree(*column, root)
			return schema.AnyOf(itself, schema.AllOf(first, end))
		}
	}
	return opaque
}

func (p *planner) compare(left node, op schema.Op, right node, s *names) schema.Predicate {
	switch column, other := p.operand(left, s.value), p.operand(right, s.value); {
	case column != nil && other != nil:
		return p.compareColumns(*column, op, *other)
	case other != nil:
		return p.compare(right, op.Mirror(), left, s)
	case column != nil:
		v, ok := p.constantFor(*column, right, s)
		if ok && op == schema.Eq && p.skips(*column, v) {
			return schema.AnyOf()
		} else if ok {
			return schema.Against(*column, op, v)
		}
	}
	return opaque
}

func (p *planner) compareColumns(left schema.Ref, op schema.Op, right schema.Ref) schema.Predicate {
	if p.typeOf(left) != p.typeOf(right) || !p.typeOf(left).Ordered() {
		return opaque
	}
	return schema.Predicate{Op: op, Column: left, Other: &right}
}
