package statement

import (
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var typeNames = func() map[string]schema.Type {
	names := map[string]schema.Type{}
	for t, aliases := range map[schema.Type]string{
		schema.Boolean:   "boolean bool",
		schema.BigInt:    "bigint int8 long integer int int4 smallint int2 tinyint",
		schema.Double:    "double float8 float float4 real",
		schema.Text:      "text varchar char character string",
		schema.Timestamp: "timestamptz timestamp datetime",
		schema.JSON:      "json jsonb",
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
	switch {
	case name == "decimal" || name == "numeric":
		p.Refusef(refusal.Unsupported,
			"column %q: DECIMAL is not supported; use BIGINT in the smallest unit to stay exact, or DOUBLE", column)
	case !ok:
		p.Failf("column %q: type %s is not one of BOOLEAN, BIGINT, DOUBLE, TEXT, TIMESTAMPTZ and JSON",
			column, refusal.Excerpt(name))
	}
	_ = p.Accept("PRECISION") || p.Accept("VARYING")
	if p.At("(") {
		p.Parenthesized() // a length or precision, which limits nothing here
	}
	_ = p.Accept("WITH", "TIME", "ZONE") || p.Accept("WITHOUT", "TIME", "ZONE")
	return t
}
