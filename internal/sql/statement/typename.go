package statement

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// plainDecimal is one that is declared with no size. It has room for most, since nothing is ever rounded to fit.
var plainDecimal, _ = schema.DecimalOf(decimal.MaxDigits, 9)

var typeNames = func() map[string]schema.Type {
	names := map[string]schema.Type{}
	for t, aliases := range map[schema.Type]string{
		schema.Boolean:   "boolean bool",
		schema.BigInt:    "bigint int8 long integer int int4 smallint int2 tinyint",
		schema.Double:    "double float8 float float4 real",
		schema.Text:      "text varchar char character string",
		schema.Timestamp: "timestamptz timestamp datetime",
		schema.JSON:      "json jsonb",
		schema.Date:      "date",
		schema.UUID:      "uuid",
		schema.Bytea:     "bytea blob varbinary",
		plainDecimal:     "decimal numeric dec",
	} {
		for alias := range strings.FieldsSeq(aliases) {
			names[alias] = t
		}
	}
	return names
}()

// TypeNamed returns that of a column whose declaration starts with a word.
func TypeNamed(word string) (schema.Type, bool) {
	t, ok := typeNames[strings.ToLower(word)]
	return t, ok
}

func (p *parser) columnType(column string) schema.Type {
	name := strings.ToLower(p.Name(fmt.Sprintf("a type for column %q", column)))
	t, ok := typeNames[name]
	if !ok {
		p.Failf("column %q: type %s is not one of BOOLEAN, BIGINT, DOUBLE, DECIMAL, TEXT, BYTEA, UUID, DATE, "+
			"TIMESTAMPTZ and JSON", column, refusal.Excerpt(name))
	}
	_ = p.Accept("PRECISION") || p.Accept("VARYING")
	if p.At("(") && t.IsDecimal() {
		t = p.decimalType(column)
	} else if p.At("(") {
		p.Parenthesized() // a length or precision, which limits nothing here
	}
	_ = p.Accept("WITH", "TIME", "ZONE") || p.Accept("WITHOUT", "TIME", "ZONE")
	for p.acceptBrackets() {
		item := t
		if t, ok = schema.ListOf(item); !ok {
			p.Refusef(refusal.Unsupported, "column %q: there are no lists of %s; use JSON", column, item)
		}
	}
	return t
}

func (p *parser) decimalType(column string) schema.Type {
	var size []int
	p.List(func() {
		n, err := strconv.Atoi(p.Token.Text)
		if err != nil || p.Token.Kind != sqltext.Number {
			p.Expected("a whole number")
		}
		p.Advance()
		size = append(size, n)
	})
	size = append(size, 0, 0)
	t, ok := schema.DecimalOf(size[0], size[1])
	if !ok || len(size) > 4 {
		p.Refusef(refusal.Unsupported, "column %q: DECIMAL(p, s) has 1 to %d digits p, of which s follow the point",
			column, decimal.MaxDigits)
	}
	return t
}

// acceptBrackets takes what makes a list of a type. As in PostgreSQL, a length limits nothing.
func (p *parser) acceptBrackets() bool {
	named := p.Accept("ARRAY")
	if !p.Accept("[") {
		return named
	}
	if p.Token.Kind == sqltext.Number {
		p.Advance()
	}
	p.Expect("]")
	return true
}
