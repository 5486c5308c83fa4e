package sqltree

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// constant returns the value that an expression with no columns has beside a column of type want.
func (p *planner) constant(n node, s *names, want schema.Type) (schema.Value, bool) {
	v, ok := p.literal(n, want)
	if ok || !p.step() {
		return v, ok
	}
	v, ok = p.instant(n)
	if ok && want == schema.Timestamp && !p.Foreign {
		return v, true
	}
	_, isText := p.literal(n, schema.Text)
	if isText && want == schema.Timestamp && n.text("class") != "CAST" {
		// The engine reads a string as the type beside it, and knows more ways to write a time than package schema.
		n = casting(n, want.String())
	}
	values, ok := p.evaluate(selecting(n), s, want)
	if !ok || len(values) != 1 {
		return schema.Value{}, false
	}
	return values[0], true
}

// literal is constant for what needs no engine.
func (p *planner) literal(n node, want schema.Type) (schema.Value, bool) {
	switch kind := n.text("type"); {
	case kind == "VALUE_CONSTANT" && n.only("literal") && n.child("literal").only("kind", "text"):
		switch text := n.child("literal").text("text"); n.child("literal").text("kind") {
		case "NULL_LITERAL":
			return schema.Value{}, true
		case "STRING":
			return schema.StringLiteralIn(text, want, p.Clocks)
		case "INTEGER", "NUMERIC":
			return schema.NumberLiteral(text, want)
		case "BOOLEAN":
			return schema.BoolValue(strings.EqualFold(text, "true")), want == schema.Boolean
		}
	case kind == "VALUE_PARAMETER":
		if v, ok := p.parameter(n); ok {
			return convert(v, want, p.Clocks)
		}
	case kind == "OPERATOR_CAST" && n.only("child", "type_expr") &&
		n.child("type_expr").only("type_name", "qualified_name"):
		name := strings.ToUpper(n.child("type_expr").name())
		if name == want.String() || want == schema.Text && name == "VARCHAR" {
			return p.literal(n.child("child"), want)
		}
	}
	return schema.Value{}, false
}

func (p *planner) parameter(n node) (schema.Value, bool) {
	i, err := strconv.Atoi(n.text("identifier"))
	if err != nil || i < 1 || i > len(p.Params) || n.text("class") != "PARAMETER" || !n.only("identifier") {
		return schema.Value{}, false
	}
	return p.Params[i-1], true
}

// SelectsParameterAfter reports whether the select list has any but the first so many.
func (t *Tree) SelectsParameterAfter(first int) bool {
	isLater := func(n node) bool {
		number, _ := strconv.Atoi(n.text("identifier"))
		return n.text("class") == "PARAMETER" && number > first
	}
	return slices.ContainsFunc(t.root.children("select_list"), func(item node) bool { return contains(item, isLater) })
}

func convert(v schema.Value, want schema.Type, clocks schema.Clocks) (schema.Value, bool) {
	switch v.Type {
	case schema.Null, want:
		return v, true
	case schema.Text:
		return schema.StringLiteralIn(v.String(), want, clocks)
	case schema.BigInt:
		return schema.NumberLiteral(v.String(), want)
	}
	return v, false
}
