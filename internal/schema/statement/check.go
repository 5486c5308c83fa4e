package statement

import (
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const maxCheckDepth = 100

var comparisons = map[string]schema.Op{
	"=": schema.Eq, "==": schema.Eq, "<>": schema.Ne, "!=": schema.Ne,
	"<": schema.Lt, "<=": schema.Le, ">": schema.Gt, ">=": schema.Ge,
}

// ParseCheck reads the condition of a CHECK constraint on t.
func ParseCheck(sql string, t *schema.Table) (schema.Predicate, error) {
	p := checkParser{parser: newParser(sql), table: t}
	check := p.or()
	return check, p.finish()
}

type checkParser struct {
	*parser
	table *schema.Table
	depth int
}

// operand is a column, or else a literal whose type the other side decides.
type operand struct {
	column  int
	literal token
}

func (p *checkParser) or() schema.Predicate {
	return p.chain(schema.Or, func() schema.Predicate { return p.chain(schema.And, p.term) })
}

func (p *checkParser) chain(op schema.Op, item func() schema.Predicate) schema.Predicate {
	terms := []schema.Predicate{item()}
	for p.accept(op.String()) {
		terms = append(terms, item())
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return schema.Predicate{Op: op, Terms: terms}
}

func (p *checkParser) term() schema.Predicate {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxCheckDepth {
		p.failf("nested more than %d deep", maxCheckDepth)
	}
	switch {
	case p.accept("NOT"):
		return p.term().Not()
	case p.accept("("):
		inner := p.or()
		p.expect(")")
		return inner
	}
	left := p.operand()
	if op, ok := comparisons[p.token.text]; ok && p.token.kind == symbol {
		p.advance()
		return p.compare(left, op, p.operand())
	}
	if left.column == schema.None {
		p.expected("a comparison")
		return schema.Predicate{}
	}
	if p.accept("NOT") {
		return p.test(left).Not()
	}
	return p.test(left)
}

// test reads what follows a column when it is not a comparison.
func (p *checkParser) test(left operand) schema.Predicate {
	ref, t := schema.Ref{Column: left.column}, p.table.Columns[left.column].Type
	switch {
	case p.accept("IS", "NULL"):
		return schema.Predicate{Op: schema.IsNull, Column: ref}
	case p.accept("IS", "NOT", "NULL"):
		return schema.Predicate{Op: schema.NotNull, Column: ref}
	case p.accept("IN"):
		var values []schema.Value
		p.list(func() { values = append(values, p.constant(p.operand(), t)) })
		return schema.InList(ref, values)
	case t == schema.Text && p.accept("LIKE"):
		return schema.Against(ref, schema.Like, p.constant(p.operand(), t))
	case p.accept("BETWEEN"):
		low := p.compare(left, schema.Ge, p.operand())
		p.expect("AND")
		return schema.AllOf(low, p.compare(left, schema.Le, p.operand()))
	case t != schema.Boolean:
		p.expected("a comparison, IN, LIKE, BETWEEN or IS NULL")
	}
	return schema.Against(ref, schema.Eq, schema.BoolValue(true))
}

func (p *checkParser) operand() operand {
	o := operand{column: schema.None}
	if ahead := *p.parser; ahead.accept("TIMESTAMPTZ") || ahead.accept("TIMESTAMP") {
		if ahead.token.kind == stringLiteral {
			p.advance()
		}
	}
	switch {
	case p.at("-") || p.at("+"):
		sign := p.advance().text
		if p.token.kind != number {
			p.expected("a number")
		}
		o.literal = p.advance()
		o.literal.text = sign + o.literal.text
	case p.token.kind == number, p.token.kind == stringLiteral, p.at("NULL"), p.at("TRUE"), p.at("FALSE"):
		o.literal = p.advance()
	default:
		name := p.name("a column or a constant")
		if p.at("(") {
			p.failf("functions such as %s are not supported, only comparisons, IN, LIKE, BETWEEN, IS NULL, AND, OR and NOT", refusal.Excerpt(name))
		}
		var err error
		if o.column, err = findColumn(p.table, name); err != nil {
			p.failf("%w", err)
		}
	}
	return o
}

func (p *checkParser) compare(left operand, op schema.Op, right operand) schema.Predicate {
	if left.column == schema.None {
		left, op, right = right, op.Mirror(), left
	}
	if left.column == schema.None {
		p.failf("a comparison needs a column on one side")
		return schema.Predicate{}
	}
	ref, c := schema.Ref{Column: left.column}, p.table.Columns[left.column]
	if right.column == schema.None {
		return schema.Against(ref, op, p.constant(right, c.Type))
	}
	if other := p.table.Columns[right.column]; other.Type != c.Type || c.Type == schema.JSON {
		p.failf("cannot compare %q (%s) with %q (%s)", c.Name, c.Type, other.Name, other.Type)
	}
	return schema.Predicate{Op: op, Column: ref, Other: &schema.Ref{Column: right.column}}
}

func (p *checkParser) constant(o operand, t schema.Type) schema.Value {
	if o.column != schema.None {
		p.failf("expected a constant, not column %q", p.table.Columns[o.column].Name)
	}
	var v schema.Value
	var ok bool
	switch text := o.literal.text; {
	case o.literal.kind == word && strings.EqualFold(text, "NULL"):
		return schema.Value{}
	case o.literal.kind == word:
		v, ok = schema.BoolValue(strings.EqualFold(text, "TRUE")), t == schema.Boolean
	case t == schema.Double:
		// Rows are read by strconv too, so a row equals a bound that is written alike.
		f, err := strconv.ParseFloat(text, 64)
		v, ok = schema.FloatValue(f), err == nil
	case o.literal.kind == number:
		v, ok = schema.NumberLiteral(text, t)
	default:
		v, ok = schema.StringLiteral(text, t)
	}
	if !ok {
		p.failf("%s is not a %s", refusal.Excerpt(o.literal.text), t)
		return schema.Value{}
	}
	return v
}
