package dialect

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// typeNames has the types by the single words for them.
var typeNames = func() map[string]Type {
	names := map[string]Type{}
	for name := range engineTypes {
		names[name] = Type{name: name}
	}
	for t, aliases := range map[Type]string{
		boolean: "boolean", int2: "smallint", int4: "int integer", int8Type: "bigint oid xid", numeric: "decimal dec",
		float4: "real", float8: "float double",
		text: "varchar name string", timestamp: "datetime",
		{name: "int8", array: true, fromZero: true}: "int2vector oidvector",
	} {
		for alias := range strings.FieldsSeq(aliases) {
			names[alias] = t
		}
	}
	return names
}()

// refusedTypes are those that the engine has too, in another meaning.
var refusedTypes = map[string]string{
	"char": "text or varchar", "character": "text or varchar", "bpchar": "text or varchar", "nchar": "text or varchar",
	"bit": "an integer", "varbit": "an integer", "timetz": "time or timestamptz",
}

// typeSpec is a type as a cast names it.
type typeSpec struct {
	Type
	// modifiers has the numbers in parentheses.
	modifiers []int
	// label names a column that is nothing but a cast of a constant.
	label string
}

func (c *translator) typeSpec() typeSpec {
	c.accept("pg_catalog", ".")
	start, quoted := c.pos, c.peek(0).Kind == sqltext.QuotedName
	name := c.name()
	switch {
	case name == "double":
		c.accept("PRECISION")
	case name == "char" && quoted && !c.at("["):
		return typeSpec{Type: text, modifiers: []int{1}, label: name}
	case (name == "character" || name == "char") && c.accept("VARYING"), name == "char" && quoted:
		name = "varchar"
	}
	t, known := typeNames[name]
	if !known && refusedTypes[name] == "" {
		return c.engineTypeSpec(start)
	}
	spec := typeSpec{Type: t, label: t.name}
	if name == "varchar" || name == "name" || name == "oid" {
		spec.label = name
	}
	if c.at("(") {
		c.parenthesized(func() { spec.modifiers = append(spec.modifiers, c.smallNumber()) })
	}
	switch {
	case name == "float" && spec.modifiers != nil:
		if spec.modifiers[0] <= 24 {
			spec.Type, spec.label = float4, float4.name
		}
		spec.modifiers = nil
	case name == "timestamp" && c.accept("WITH", "TIME", "ZONE"):
		spec.Type, spec.label = timestamptz, timestamptz.name
	case name == "time" && c.accept("WITH", "TIME", "ZONE"):
		name = "timetz"
	case t == timestamp || t == timeOfDay:
		c.accept("WITHOUT", "TIME", "ZONE")
	case t == interval && c.intervalUnit() != "":
		failf(notSupported, "a cast to some fields of an interval is not supported; use date_trunc")
	}
	if instead := refusedTypes[name]; instead != "" {
		failf(notSupported, "the type %s is not supported; use %s", name, instead)
	}
	if c.accept("ARRAY") || c.at("[") {
		if spec.Type = spec.arrayOf(); c.at("[") {
			c.pos = c.skip(c.pos)
		}
		if c.at("[") {
			failf(notSupported, "an array has one dimension")
		}
	}
	return spec
}

func (c *translator) smallNumber() int {
	sign := c.acceptAny("-")
	n, err := strconv.ParseInt(sign+c.peek(0).Text, 10, 32)
	if err != nil || c.peek(0).Kind != sqltext.Number {
		c.expected("a whole number")
	}
	c.pos++
	return int(n)
}

// castAs is a cast that the statement asks for.
func (c *translator) castAs(e expr, spec typeSpec) expr {
	var cast expr
	if spec.foreign {
		if e.typ == numeric { // so that no digit is lost on the way
			e = c.cast(e, text)
		}
		cast = c.engineExpr([]expr{e}, func(sql []string) string { return castSQL(sql[0], spec.name) })
	} else {
		cast = c.limit(c.cast(e, spec.Type), spec.modifiers)
	}
	cast.name, cast.weaklyNamed = e.name, e.weaklyNamed
	if e.name == "" || e.weaklyNamed {
		cast.name, cast.weaklyNamed = spec.label, true
	}
	return cast
}

// limit applies a length or a precision.
func (c *translator) limit(e expr, modifiers []int) expr {
	if modifiers == nil {
		return e
	}
	first, scale := integer(modifiers[0]), append(modifiers, 0)[1]
	size, isDecimal := schema.DecimalOf(modifiers[0], scale)
	if e.typ.array {
		e = c.mapItems(e, func(item expr) expr { return c.limit(item, modifiers) })
		if isDecimal && e.typ.item() == numeric {
			e.typ.decimals = size.String() + "[]"
		}
		return e
	}
	switch e.typ.plain() {
	case text:
		return c.function("left", e, first)
	case numeric:
		e = c.function("_fit_numeric", e, first, integer(scale))
		to := fixedAt(max(0, scale))
		if to.fixed && modifiers[0]-scale <= maxWholeDigits && e.finite {
			e = c.cast(e, to)
		}
		e.size = size
		return e
	case timestamp, timestamptz:
		if modifiers[0] >= 6 {
			return e
		}
		return c.function("_round_seconds", e, first)
	}
	failf(notSupported, "a precision for %s is not supported; use date_trunc", e.typ)
	return expr{}
}

func castSQL(sql, engineType string) string { return "CAST(" + sql + " AS " + engineType + ")" }

// cast gives a value a type. A plain numeric stands for any of its forms.
func (c *translator) cast(e expr, to Type) expr {
	defer c.descend()()
	from := e.typ
	switch {
	case from == to, from.plain() == to && (from.fixed || from.fromZero),
		from.plain() == to.plain() && to.fromZero:
		return e
	case from == unknown:
		return c.typed(e, to)
	case e.constant != nil && !e.constant.null && e.param == 0 && from.category() != nil && from.widensTo(to) &&
		to.widensTo(float8) && !to.fixed:
		return c.literal(e.constant.text, to)
	case e.items != nil && from.array && to.array:
		items := make([]expr, len(e.items))
		for i, item := range e.items {
			items[i] = c.cast(item, to.item())
		}
		return c.array(items, to)
	case from.foreign || to.foreign:
		return expr{sql: castSQL(c.forEngine(e), to.engine()), typ: to}
	case from.array && to.array:
		return c.mapItems(e, func(item expr) expr { return c.cast(item, to.item()) })
	case from.array && to == text:
		return c.function("_array_text", c.mapItems(e, c.output))
	case from == text && to.array:
		return c.cast(c.function("_text_array", e), to)
	case from.isNamedOID() || to.isNamedOID():
		return c.castOID(e, to)
	case from == interval && to == text:
		if c.specific = true; must(c.session.Setting("intervalstyle")) == "iso_8601" {
			failf(notSupported, "an interval becomes text or JSON only with IntervalStyle postgres; use to_char")
		}
	case from.isInteger() && to.isInteger():
		cast := expr{sql: castSQL(e.sql, to.engine()), typ: to}
		if from.widensTo(to) {
			cast.bare, cast.constant, cast.param = e.bare, e.constant, e.param
		}
		return cast
	}
	if cast, ok := c.castFixed(e, to); ok {
		return cast
	}
	for _, f := range table()["::"] {
		if f.params[0] == from.plain() && f.result == to.plain() {
			return c.cast(c.apply(f, &call{name: "::", arguments: []expr{e}}), to)
		}
	}
	if from == text || to == text { // PostgreSQL has these for all types, so the engine's meaning will not do
		failf(noCast, "cannot cast %s to %s", from, to)
	}
	return c.engineCast(e, to)
}

// conform is cast, for values that must all have one form.
func (c *translator) conform(e expr, to Type) expr {
	if e = c.cast(e, to); !to.fixed {
		return c.asText(e)
	}
	return e
}

// output returns a value as a client would get it in text.
func (c *translator) output(e expr) expr {
	if e.typ == boolean {
		return c.once(e, func(e expr) expr {
			return expr{sql: fmt.Sprintf("CASE %s WHEN true THEN 't' WHEN false THEN 'f' END", e.sql), typ: text}
		})
	}
	return c.cast(e, text)
}

// castOID goes between the number of something in the catalog and its name.
func (c *translator) castOID(e expr, to Type) expr {
	switch {
	case e.typ == text:
		// Only a regclass is made from text by other rules than from a literal: it takes no number.
		untyped := e.param > 0 && c.params[e.param-1].OID == 0
		return c.readOID(e, to, to != regclass || untyped)
	case to == text:
		return c.function("_name_of_"+e.typ.name, e)
	}
	return expr{sql: castSQL(e.sql, to.engine()), typ: to}
}

func (c *translator) readOID(e expr, to Type, numbers bool) expr {
	// A name that nothing has is an error even if no row needs it.
	if name, ok := c.textOf(e); ok {
		c.specific, e = true, integer(int(must(c.session.Catalog().OID(to.name, name, numbers))))
	} else {
		e = c.function("_read_"+to.name, e, truth(numbers))
	}
	return expr{sql: castSQL(e.sql, to.engine()), typ: to}
}

// assignArray writes one whose items are known as a string, which an upload reads without the engine.
func (c *translator) assignArray(e expr) expr {
	items := make([]pgfunc.Value, len(e.items))
	for i, item := range e.items {
		if item.constant == nil || item.param > 0 {
			return e
		}
		items[i] = pgfunc.Value{Text: item.constant.text, Null: item.constant.null}
	}
	if e.items != nil {
		e.bare = quoted(string(pgfunc.AppendArray(nil, items))).sql
	}
	return e
}

// assign gives a value the type of the column that it is stored in. An upload then refuses what that would round.
func (c *translator) assign(e expr, to Type) expr {
	switch from := e.typ.plain(); {
	case to == json && (from == unknown || from == text):
		return c.cast(e, text)
	case to == json && from.isJSON():
		return expr{sql: c.forEngine(e), typ: json, bare: e.bare}
	case to == json:
		return c.assign(c.toJSON(e), to)
	case to.fixed && e.constant != nil && !e.constant.null && e.param == 0 && from.widensTo(float8):
		return quoted(must(pgfunc.ParseNumeric(e.constant.text)))
	case to.fixed && from == unknown:
		return c.assign(c.cast(e, numeric), to)
	case to.fixed:
		return e
	case from.widensTo(to) || to == text && !from.foreign:
		if to.array {
			return c.assignArray(c.cast(e, to.plain()))
		}
		return c.cast(e, to)
	case from == numeric:
		return c.asText(c.function("trim_scale", e))
	}
	return e
}
