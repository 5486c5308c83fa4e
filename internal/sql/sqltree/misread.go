package sqltree

import (
	"errors"
	"slices"
	"strconv"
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
		return refusal.Errorf(refusal.BadSQL, "the string %s would be rounded to a %s here; "+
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
func checkCast(n node) error {
	if n.text("type") != "OPERATOR_CAST" {
		return nil
	}
	if !slices.Contains(byteaNames, strings.ToUpper(n.child("type_expr").name())) {
		return nil
	}
	text, _ := new(planner).literal(n.child("child"), schema.Text)
	return checkString(text, schema.Bytea)
}

var byteaNames = strings.Fields("BYTEA BLOB BINARY VARBINARY")

// Binder is an engine that has the query's tables.
type Binder interface {
	Planner
	// ParameterTypes has schema.Null for one whose place in the query does not settle it.
	ParameterTypes(sql string) ([]schema.Type, error)
}

// CheckStrings refuses the strings and parameters that would be misread, in any clause.
// Few could be, and only for those is the engine asked as what it reads them.
func (t *Tree) CheckStrings(engine Binder, params []schema.Value) error {
	if !t.hasDoubtful && !slices.ContainsFunc(params, isDoubtful) {
		return nil
	}
	p := &planner{Environment: Environment{Params: params}}
	var doubts []node
	walk(t.root, func(parent node) {
		for _, n := range operands(parent) {
			text, _ := p.literal(n, schema.Text)
			meant := parent.text("class") == "CAST" && !schema.IsHexBytea(text.Bytes) // to round, as it says
			if n.text("class") != "CAST" && isDoubtful(text) && !meant {
				doubts = append(doubts, n)
			}
		}
	})
	return t.checkDoubts(engine, p, doubts)
}

// isDoubtful reports whether a value would be misread as some type.
func isDoubtful(v schema.Value) bool {
	return checkString(v, schema.Bytea) != nil || checkString(v, schema.BigInt) != nil
}

// operands returns the nodes that may take their type from one beside them.
func operands(n node) []node {
	if n.text("type") == "SELECT_NODE" || n.text("type") == "EXPRESSION_LIST" {
		return nil
	}
	return n.inside()
}

// checkDoubts has each stand as a parameter, to which the engine gives the type that it would give the string.
func (t *Tree) checkDoubts(engine Binder, p *planner, doubts []node) error {
	if len(doubts) == 0 {
		return nil
	}
	probe := rewrite(map[string]any(t.document), func(original, n node) node {
		var replacement node
		if i := slices.IndexFunc(doubts, original.is); i >= 0 {
			replacement = node{"class": "PARAMETER", "type": "VALUE_PARAMETER", "identifier": strconv.Itoa(i + 1)}
		} else if v, isParameter := p.parameter(original); isParameter {
			replacement = literalOf(v)
		} else {
			return n
		}
		replacement["alias"] = original.text("alias")
		return replacement
	})
	sql, err := unparse(engine, probe.(map[string]any))
	if err != nil {
		return err
	}
	types, err := engine.ParameterTypes(sql)
	if err != nil && refusal.CodeOf(err) != refusal.BadSQL { // the query's own faults show when it runs
		return err
	}
	var open []node
	for i, n := range doubts {
		text, _ := p.literal(n, schema.Text)
		if i >= len(types) || types[i] == schema.Null {
			open = append(open, n)
		} else if err := checkString(text, types[i]); err != nil {
			return err
		}
	}
	if len(doubts) == 1 { // else one that cannot be a parameter may have hidden the types of the others
		return nil
	}
	half := len(open) / 2
	if err := t.checkDoubts(engine, p, open[:half]); err != nil {
		return err
	}
	return t.checkDoubts(engine, p, open[half:])
}

func literalOf(v schema.Value) node {
	switch {
	case v.IsNull():
		return constantOf("NULL_LITERAL", "NULL")
	case v.Type == schema.Text:
		return constantOf("STRING", v.String())
	}
	return casting(constantOf("STRING", v.String()), v.Type.String())
}
