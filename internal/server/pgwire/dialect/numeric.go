package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// PostgreSQL's numeric has any size, and each value has a scale of its own.
// The engine's DECIMAL has neither, and is far quicker than the text on which package pgfunc computes.
// So it is used wherever the scale is the same for all rows.

// Of the 38 digits of a DECIMAL, this many are before the point and after it.
const maxWholeDigits, maxScale = 20, 18

// shortcuts are other forms of a number, with which some uses of it stay in the engine.
type shortcuts struct {
	// decimal is a numeric that is not fixed, with zeros added until it is.
	decimal *expr
	// epoch is the time whose epoch the number is, and floor the number's floor. Dashboards make their buckets so.
	epoch *expr
	floor string
	// integer is the one that a fixed numeric was cast from.
	integer string
	// finite is set if it is never NaN or infinite.
	finite bool
}

func fixedAt(scale int) Type {
	if scale > maxScale {
		return numeric
	}
	return Type{name: "numeric", fixed: true, scale: scale}
}

func fixedExpr(scale int, format string, args ...any) expr {
	t := fixedAt(scale)
	return expr{sql: castSQL(fmt.Sprintf(format, args...), t.engine()), typ: t}
}

// numericLiteral takes a number as PostgreSQL prints it.
func numericLiteral(digits string) expr {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(digits, "-"), ".")
	e := expr{sql: quoted(digits).sql, typ: numeric, constant: &constant{text: digits}}
	t := fixedAt(len(fraction))
	if t.fixed && len(whole) <= maxWholeDigits && whole[0] <= '9' {
		e.sql, e.typ = castSQL(e.sql, t.engine()), t
	}
	return e
}

// asText returns a fixed numeric in the form that all others have, and anything else as it is.
func (c *translator) asText(e expr) expr {
	switch {
	case !e.typ.fixed:
		return e
	case e.constant != nil && !e.constant.null && e.param == 0:
		e.sql = quoted(e.constant.text).sql
	default:
		e.decimal, e.sql = &expr{sql: e.sql, typ: e.typ}, castSQL(cmp.Or(e.integer, widened(e)), "VARCHAR")
		if e.typ.scale == decimal.MaxDigits {
			e.sql = decimalText(e.sql)
		}
	}
	e.typ, e.bare, e.finite = numeric, "", true
	return e
}

// decimalText spells a DECIMAL of any size. The engine puts no 0 before the point of one that has no room there.
func decimalText(sql string) string {
	return "regexp_replace(" + castSQL(sql, "VARCHAR") + `, '^(-?)\.', '\10.')`
}

// widened returns a fixed numeric with room for arithmetic. A column is compared as it is, so that files are skipped.
func widened(e expr) string {
	if strings.HasSuffix(e.sql, " AS "+e.typ.engine()+")") {
		return e.sql
	}
	return castSQL(e.sql, e.typ.engine())
}

// isQuick reports whether the engine computes with numerics of the type. Only a column can be fixed, and not that.
func (t Type) isQuick() bool { return t.fixed && t.scale <= maxScale }

// commonSize returns that of a value of some type, which is any one of some others.
func commonSize(t Type, values ...expr) schema.Type {
	most := 0
	for _, v := range values {
		switch {
		case t != numeric:
			return schema.Null
		case v.size != schema.Null:
			most = max(most, v.size.Scale())
		case v.typ.fixed:
			most = max(most, v.typ.scale)
		case !v.typ.isInteger() && !isNull(v):
			return schema.Null
		}
	}
	size, _ := schema.DecimalOf(decimal.MaxDigits, most) // no scale is greater
	return size
}

// asColumn returns a numeric, or an array of them, in a type that the engine has.
func (c *translator) asColumn(e expr) expr {
	if e.size != schema.Null {
		return expr{sql: castSQL(e.sql, e.size.String()), typ: e.typ}
	}
	if (e.typ == numeric || e.typ == numeric.arrayOf()) && !isNull(e) && c.namesDecimal() {
		failf(notSupported, "column %s is a numeric of no fixed size, and a DOUBLE would lose digits; "+
			"write round(…, 2), or cast it to a type such as numeric(38, 9) or float8", refusal.Excerpt(e.name))
	}
	return expr{sql: c.forEngine(e), typ: e.typ}
}

// namesDecimal reports whether the statement names a DECIMAL column of a table or a view that it reads.
// Whoever chose that type wants exact numbers. The average of some integers may well be a DOUBLE.
func (c *translator) namesDecimal() bool {
	for _, name := range c.tableNames {
		if strings.Contains(name, ".") {
			continue
		}
		t, columns := c.tableColumns(schema.QuoteName(name), name, "")
		for _, column := range columns {
			named := func(token sqltext.Token) bool { return token.IsName() && sameName(token.Text, column.name) }
			isSum := t == nil && column.typ == fixedAt(0)
			if column.typ.item().plain() == numeric && !isSum && slices.ContainsFunc(c.tokens, named) {
				return true
			}
		}
	}
	return false
}

// sizeOfCall returns that of the result of a function of numerics, or Null if it is not known.
func (c *translator) sizeOfCall(call *call) (size schema.Type) {
	switch call.name {
	case "%", "mod", "abs", "sum", "+", "-":
		return commonSize(numeric, call.arguments...)
	case "round", "trunc", "floor", "ceil", "ceiling":
		digits := "0"
		if len(call.arguments) > 1 {
			digits, _ = c.textOf(call.arguments[1])
		}
		n, err := strconv.Atoi(digits)
		if err == nil && n <= maxScale {
			size, _ = schema.DecimalOf(decimal.MaxDigits, max(0, n))
		}
	}
	return size
}

// scaleOf returns that of a number whose scale is the same for all rows.
func scaleOf(e expr) (scale int, ok bool) { return e.typ.scale, e.typ.isQuick() || e.typ.isInteger() }

func isNull(e expr) bool { return e.constant != nil && e.constant.null && e.param == 0 }

// commonScale returns the form of numeric that holds some numbers as they are.
func commonScale(values []expr) Type {
	common := unknown
	for _, v := range values {
		scale, ok := scaleOf(v)
		switch {
		case isNull(v):
		case !ok || common != unknown && common.scale != scale:
			return numeric
		default:
			common = fixedAt(scale)
		}
	}
	return firstKnown(common, numeric)
}

// padded returns numbers in one fixed type, for a use to which trailing zeros make no difference.
func (c *translator) padded(values []expr) ([]expr, bool) {
	values = slices.Clone(values)
	most := 0
	for i, v := range values {
		if v.decimal != nil {
			values[i] = *v.decimal
		}
		scale, ok := scaleOf(values[i])
		if !ok && !isNull(v) {
			return nil, false
		}
		most = max(most, scale)
	}
	for i, v := range values {
		if v.typ != fixedAt(most) {
			values[i] = fixedExpr(most, "%s", v.bareSQL())
		}
		if v.typ.isInteger() {
			values[i].bare = v.bare
		} else if v.typ.fixed && v.constant != nil && !v.constant.null {
			values[i].bare = v.constant.text
		}
	}
	return values, true
}

// castFixed does the casts from and to a DECIMAL that the engine does as PostgreSQL would.
func (c *translator) castFixed(e expr, to Type) (expr, bool) {
	if e.decimal != nil && (to.isInteger() || to == float8) {
		e = *e.decimal
	}
	switch {
	case e.typ.isInteger() && to.plain() == numeric:
		cast := fixedExpr(to.scale, "%s", e.sql)
		if to.scale == 0 {
			cast.integer = e.sql
		}
		return cast, true
	case e.typ.fixed && (to.isInteger() || to == float8), e.typ.plain() == numeric && to.fixed:
		return expr{sql: castSQL(e.sql, to.engine()), typ: to}, true
	}
	return expr{}, false
}

// fixedCall does the arithmetic whose result has a scale that is known beforehand.
// The arguments have the types of a function of numerics.
func (c *translator) fixedCall(call *call) (expr, bool) {
	first := call.arguments[0]
	if first.floor != "" && call.name == "floor" {
		return fixedExpr(0, "%s", first.floor), true
	}
	if first.decimal != nil && first.decimal.typ.isQuick() && !first.typ.fixed && call.name == "sum" && !call.distinct {
		padded, greatest := *call, *call
		padded.arguments = []expr{*first.decimal}
		greatest.name, greatest.arguments = "max", []expr{c.function("scale", first)}
		sum := c.function("round", c.asText(c.resolved(&padded)), c.dispatch(&greatest))
		sum.size = commonSize(numeric, *first.decimal)
		return sum, true
	}
	if !first.typ.isQuick() {
		return expr{}, false
	}
	scale := first.typ.scale
	if call.name != "sum" {
		first.sql = widened(first)
	}
	if len(call.arguments) == 1 {
		switch call.name {
		case "-":
			return fixedExpr(scale, "-%s", first.sql), true
		case "abs":
			return fixedExpr(scale, "abs(%s)", first.sql), true
		case "floor", "ceil", "ceiling", "round", "trunc":
			return fixedExpr(0, "%s(%s)", call.name, first.sql), true
		case "sum":
			return fixedExpr(scale, "%s", call.aggregate(call.name, cmp.Or(first.integer, first.sql))), true
		}
		return expr{}, false
	}
	return c.fixedPair(call.name, first, call.arguments[1])
}

func (c *translator) fixedPair(name string, first, second expr) (expr, bool) {
	switch scale := first.typ.scale; {
	case (name == "+" || name == "-") && second.typ.isQuick():
		return fixedExpr(max(scale, second.typ.scale), "%s %s %s", first.sql, name, second.sql), true
	case name == "*" && second.typ.fixed && scale+second.typ.scale <= maxScale:
		return fixedExpr(scale+second.typ.scale, "%s * %s", first.sql, second.sql), true
	case name != "round" && name != "trunc" && (name != "/" || first.epoch == nil):
		return expr{}, false
	}
	digits, _ := c.textOf(second)
	n, err := strconv.ParseInt(digits, 10, 32)
	switch {
	case err != nil || n < 0 || name == "/" && n == 0:
	case name == "/":
		// The quotient has so many digits that it is never rounded up to a whole number.
		quotient := c.function("/", c.asText(expr{sql: first.sql, typ: first.typ}), second)
		quotient.floor = c.function("_epoch_floor", *first.epoch, c.literal(digits, int8Type)).sql
		return quotient, true
	case n <= maxScale:
		return fixedExpr(int(n), "%s(%s, %d)", name, first.sql, n), true
	}
	return expr{}, false
}

// These fields have no fraction. The year of an infinite time is then an error.
var dateFields, timeFields = wordsOf("year isoyear month day quarter week dow isodow doy"), wordsOf("hour minute")

// extract translates it for a constant field, so that the result is fixed where it can be.
func (c *translator) extract(field string, from expr) expr {
	field = strings.ToLower(field)
	switch {
	case field == "epoch" && (from.typ == timestamptz || from.typ == timestamp) && from.constant == nil:
		micros := c.function("_epoch_micros", from).sql
		e := fixedExpr(6, "%s * 0.000001", castSQL(micros, "DECIMAL(19,0)"))
		e.epoch = &from
		return e
	// extract refuses the hour of a date, and date_part does not
	case dateFields[field], timeFields[field] && from.typ != date:
		return fixedExpr(0, "%s", c.cast(c.function("date_part", textValue(field), from), int8Type).sql)
	}
	return c.function("extract", textValue(field), from)
}
