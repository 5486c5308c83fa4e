package statement

import (
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

const maxCheckDepth = 100

var comparisons = map[string]schema.Op{
	"=": schema.Eq, "==": schema.Eq, "<>": schema.Ne, "!=": schema.Ne,
	"<": schema.Lt, "<=": schema.Le, ">": schema.Gt, ">=": schema.Ge,
}

// ParseCheck reads the condition of a CHECK constraint on t.
func ParseCheck(sql string, t *schema.Table) (schema.Predicate, error) {
	return parseCheck(sql, t, nil)
}

func parseCheck(sql string, t *schema.Table, clocks schema.Clocks) (schema.Predicate, error) {
	p := checkParser{parser: newParser(sql), table: t}
	p.clocks = clocks
	check := p.or()
	return check, p.Finish()
}

type checkParser struct {
	*parser
	table *schema.Table
	depth int
}

// operand is a column, or else a literal whose type the other side decides.
type operand struct {
	column  int
	literal sqltext.Token
}

func (p *checkParser) or() schema.Predicate {
	return p.chain(schema.Or, func() schema.Predicate { return p.chain(schema.And, p.term) })
}

func (p *checkParser) chain(op schema.Op, item func() schema.Predicate) schema.Predicate {
	terms := []schema.Predicate{item()}
	for p.Accept(op.String()) {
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
		p.Failf("nested more than %d deep", maxCheckDepth)
	}
	switch {
	case p.Accept("NOT"):
		return p.term().Not()
	case p.Accept("("):
		inner := p.or()
		p.Expect(")")
		return inner
	}
	left := p.operand()
	op, ok := comparisons[p.Token.Text]
	if ok && p.Token.Kind == sqltext.Symbol {
		p.Advance()
		return p.compare(left, op, p.operand())
	}
	if left.column == schema.None {
		p.ExpectedAs(refusal.Unsupported, "a comparison")
		return schema.Predicate{}
	}
	if p.Accept("NOT") {
		return p.test(left).Not()
	}
	return p.test(left)
}

// test reads what follows a column when it is not a comparison.
func (p *checkParser) test(left operand) schema.Predicate {
	ref, t := schema.Ref{Column: left.column}, p.table.Columns[left.column].Type
	switch {
	case p.Accept("IS", "NULL"):
		return schema.Predicate{Op: schema.IsNull, Column: ref}
	case p.Accept("IS", "NOT", "NULL"):
		return schema.Predicate{Op: schema.NotNull, Column: ref}
	case p.Accept("IN"):
		var values []schema.Value
		p.List(func() { values = append(values, p.constant(p.operand(), t)) })
		return schema.InList(ref, values)
	case t == schema.Text && p.Accept("LIKE"):
		return schema.Against(ref, schema.Like, p.constant(p.operand(), t))
	case p.Accept("BETWEEN"):
		low := p.compare(left, schema.Ge, p.operand())
		p.Expect("AND")
		return schema.AllOf(low, p.compare(left, schema.Le, p.operand()))
	case t != schema.Boolean:
		p.ExpectedAs(refusal.Unsupported, "a comparison, IN, LIKE, BETWEEN or IS NULL")
	}
	return schema.Against(ref, schema.Eq, schema.BoolValue(true))
}

func (p *checkParser) operand() operand {
	o := operand{column: schema.None}
	ahead := *p.parser
	_, isType := TypeNamed(ahead.Advance().Text)
	if isType && ahead.Token.Kind == sqltext.String {
		p.Advance()
	}
	switch {
	case p.At("-") || p.At("+"):
		sign := p.Advance().Text
		if p.Token.Kind != sqltext.Number {
			p.Expected("a number")
		}
		o.literal = p.Advance()
		o.literal.Text = sign + o.literal.Text
	case p.Token.Kind == sqltext.Number, p.Token.Kind == sqltext.String, p.At("NULL"), p.At("TRUE"), p.At("FALSE"):
		o.literal = p.Advance()
	default:
		name := p.Name("a column or a constant")
		if p.At("(") {
			p.Refusef(refusal.Unsupported,
				"functions such as %s are not supported, only comparisons, IN, LIKE, BETWEEN, IS NULL, AND, OR and NOT",
				refusal.Excerpt(name))
		}
		var err error
		if o.column, err = findColumn(p.table, name); err != nil {
			p.Failf("%w", err)
		}
	}
	return o
}

func (p *checkParser) compare(left operand, op schema.Op, right operand) schema.Predicate {
	if left.column == schema.None {
		left, op, right = right, op.Mirror(), left
	}
	if left.column == schema.None {
		p.Failf("a comparison needs a column on one side")
		return schema.Predicate{}
	}
	ref, c := schema.Ref{Column: left.column}, p.table.Columns[left.column]
	if right.column == schema.None {
		return schema.Against(ref, op, p.constant(right, c.Type))
	}
	other := p.table.Columns[right.column]
	if other.Type != c.Type || !c.Type.Ordered() {
		p.Failf("cannot compare %q (%s) with %q (%s)", c.Name, c.Type, other.Name, other.Type)
	}
	return schema.Predicate{Op: op, Column: ref, Other: &schema.Ref{Column: right.column}}
}

func (p *checkParser) constant(o operand, t schema.Type) schema.Value {
	if o.column != schema.None {
		p.Refusef(refusal.Syntax, "expected a constant, not column %q", p.table.Columns[o.column].Name)
	}
	var v schema.Value
	var ok bool
	switch text := o.literal.Text; {
	case o.literal.Kind == sqltext.Word && strings.EqualFold(text, "NULL"):
		return schema.Value{}
	case o.literal.Kind == sqltext.Word:
		v, ok = schema.BoolValue(strings.EqualFold(text, "TRUE")), t == schema.Boolean
	case t == schema.Double:
		// Rows are read by strconv too, so a row equals a bound that is written alike.
		f, err := strconv.ParseFloat(text, 64)
		v, ok = schema.FloatValue(f), err == nil
	case o.literal.Kind == sqltext.Number:
		v, ok = schema.NumberLiteral(text, t)
	default:
		v, ok = schema.StringLiteralIn(text, t, p.clocks)
	}
	if !ok {
		p.Failf("%s is not a %s", refusal.Excerpt(o.literal.Text), t)
		return schema.Value{}
	}
	return v
}
