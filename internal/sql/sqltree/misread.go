package sqltree

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The engine reads some strings as another value than an upload does, and says nothing. Those are refused.

// checkString takes one that is to be read as a type.
func checkString(text schema.Value, as schema.Type) error {
	switch {
	case text.Type != schema.Text:
	case as == schema.Bytea && schema.IsHexBytea(text.Bytes):
		return refusal.Errorf(refusal.BadSQL, `in a query \x stands before each byte, so %s is not in hex; `+
			`write it like '\x00\xFF' or unhex('00ff')`, refusal.Excerpt(text.String()))
	case (as == schema.BigInt || as.IsDecimal()) && isRounded(strings.TrimSpace(text.String()), as):
		return refusal.Errorf(refusal.BadSQL, "the string %s would be rounded to a %s before it is compared; "+
			"give it as a number", refusal.Excerpt(text.String()), as)
	}
	return nil
}

// isRounded reports whether a text is a number with more places than a type has.
func isRounded(text string, t schema.Type) bool {
	scale := 0
	if t.IsDecimal() {
		scale = t.Scale()
	}
	_, err := decimal.Parse([]byte(text), decimal.MaxDigits, scale)
	return errors.Is(err, decimal.ErrInexact)
}

// checkCast takes any node.
func checkCast(n node, params []schema.Value) error {
	if n.text("type") != "OPERATOR_CAST" {
		return nil
	}
	if !slices.Contains(byteaNames, strings.ToUpper(n.child("type_expr").name())) {
		return nil
	}
	p := planner{Environment: Environment{Params: params}}
	text, _ := p.literal(n.child("child"), schema.Text)
	return checkString(text, schema.Bytea)
}

var byteaNames = strings.Fields("BYTEA BLOB BINARY VARBINARY")

// CheckBytes refuses the parameters that a cast would misread, and the strings that would be misread beside
// a BYTEA of the query's tables, in any clause.
func (t *Tree) CheckBytes(params []schema.Value, tables []*schema.Table) error {
	var names []string
	for _, table := range tables {
		for _, c := range table.Visible() {
			if c.Type == schema.Bytea && !slices.ContainsFunc(tables, hasOtherThanBytes(c.Name)) {
				names = append(names, schema.FoldCase(c.Name))
			}
		}
	}
	isMisread := func(v schema.Value) bool { return checkString(v, schema.Bytea) != nil }
	if names == nil && !slices.ContainsFunc(params, isMisread) {
		return nil
	}
	for nodes := []node{t.root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].inside()...) {
		if err := cmp.Or(checkCast(nodes[0], params), checkOperands(nodes[0], params, names)); err != nil {
			return err
		}
	}
	return nil
}

func hasOtherThanBytes(name string) func(*schema.Table) bool {
	return func(t *schema.Table) bool {
		column := t.Find(name)
		return column != schema.None && t.Columns[column].Type != schema.Bytea
	}
}

// checkOperands takes any node, and the names of the columns that hold bytes.
func checkOperands(n node, params []schema.Value, names []string) error {
	isBytes := func(operand node) bool {
		path := columnPath(operand)
		return len(path) > 0 && slices.Contains(names, path[len(path)-1])
	}
	if !slices.Contains([]string{"COMPARISON", "BETWEEN", "OPERATOR"}, n.text("class")) ||
		!slices.ContainsFunc(n.inside(), isBytes) {
		return nil
	}
	p := planner{Environment: Environment{Params: params}}
	for _, operand := range n.inside() {
		text, _ := p.literal(operand, schema.Text)
		if err := checkString(text, schema.Bytea); err != nil {
			return err
		}
	}
	return nil
}
