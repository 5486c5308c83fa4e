package dialect

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// constant is the value of a literal, or of a parameter that has one.
type constant struct {
	text string
	null bool
}

var null = expr{sql: "NULL", bare: "NULL", typ: unknown, constant: &constant{null: true}}

func nullOf(t Type) expr {
	return expr{sql: castSQL("NULL", t.engine()), bare: "NULL", typ: t, constant: null.constant}
}

// quoted is a string whose type is not known yet.
func quoted(s string) expr {
	sql := schema.QuoteText(s)
	return expr{sql: sql, bare: sql, typ: unknown, constant: &constant{text: s}}
}

func textValue(s string) expr {
	e := quoted(s)
	e.typ = text
	return e
}

func integer(n int) expr {
	digits := strconv.Itoa(n)
	e := expr{sql: digits, bare: digits, typ: int4, constant: &constant{text: digits}}
	if n < math.MinInt32 || n > math.MaxInt32 {
		e.typ = int8Type
	}
	if n < 0 {
		e.sql = castSQL("'"+digits+"'", e.typ.engine())
	}
	return e
}

func truth(holds bool) expr {
	word := strconv.FormatBool(holds)
	return expr{sql: word, typ: boolean, constant: &constant{text: word}}
}

// number is one that is written without quotes.
func (c *translator) number(digits string) expr {
	if n, err := strconv.Atoi(digits); err == nil {
		return integer(n)
	}
	return c.literal(digits, numeric)
}

// valueOf returns that of a constant, or nil. The translation may then depend on it.
func (c *translator) valueOf(e expr) *constant {
	c.specific = c.specific || e.param > 0
	return e.constant
}

// textOf returns that of a constant that is not NULL.
func (c *translator) textOf(e expr) (string, bool) {
	v := c.valueOf(e)
	if v != nil && !v.null {
		return v.text, true
	}
	return "", false
}

// typed gives a type to what has none yet.
func (c *translator) typed(e expr, to Type) expr {
	if e.param > 0 && !to.foreign {
		if n := e.param - 1; c.paramTypes[n] == unknown {
			if c.paramTypes[n] = to.plain(); to.oid() == 0 {
				c.paramTypes[n] = text
			}
		}
		return c.cast(c.parameter(e.param), to)
	}
	switch {
	case to.foreign:
		c.NeedsZone = true
		return expr{sql: castSQL(c.cast(e, text).sql, to.name), typ: to}
	case e.constant.null:
		return nullOf(to)
	}
	return c.literal(e.constant.text, to)
}

// mayNameTheDay holds for now, today, tomorrow and yesterday, and for few other times.
func mayNameTheDay(s string) bool { return strings.ContainsAny(s, "oOyY") }

// literal reads text as a value of a type.
func (c *translator) literal(s string, t Type) expr {
	switch {
	case t == text:
		return textValue(s)
	case t.array:
		var items []expr
		for _, item := range must(pgfunc.ParseArray(s)) {
			if c.work(heldSteps); item.Null {
				items = append(items, nullOf(t.item()))
			} else {
				items = append(items, c.literal(item.Text, t.item()))
			}
		}
		return c.array(items, t)
	case t.plain() == numeric:
		return c.cast(numericLiteral(must(pgfunc.ParseNumeric(s))), t)
	case t.isNamedOID():
		return c.readOID(textValue(s), t, true)
	case t == bytea:
		s = schema.Value{Type: schema.Bytea, Bytes: must(pgvalue.ParseBytea(s))}.String()
	case t == uuid:
		s = must(pgfunc.ParseUUID(s))
	case t == record:
		failf(notSupported, "a row cannot be written as a string; use (a, b)")
	default:
		c.specific = c.specific || (t.widensTo(timestamptz) || t == timeOfDay) && mayNameTheDay(s)
		s = must(pgfunc.Parse(t.name, s, c.zone, now(c.session)))
	}
	e := quoted(s)
	switch e.typ, e.sql = t, castSQL(e.sql, t.engine()); {
	case t.isInteger(), t == float8 && isWhole(s):
		e.bare = s
	case t == float8:
		e.bare = floatSQL(s)
	case t == boolean:
		return truth(s == "true")
	case !isBindable(t):
		e.bare = ""
	}
	return e
}

var isWhole = regexp.MustCompile(`^(0|-?[1-9]\d{0,14})$`).MatchString

// floatSQL returns a number that the engine reads as a DOUBLE, or "".
func floatSQL(s string) string {
	f, err := strconv.ParseFloat(s, 64)
	if err == nil && schema.IsFinite(f) && f != 0 {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return ""
}

func now(session Session) time.Time {
	if began := session.Began(); !began.IsZero() {
		return began
	}
	return time.Now()
}

// array is one whose items are written out, and have its type.
func (c *translator) array(items []expr, t Type) expr {
	sql := make([]string, len(items))
	for i, item := range items {
		sql[i] = c.asText(item).sql
	}
	return expr{sql: castSQL("["+strings.Join(sql, ", ")+"]", t.engine()), typ: t, items: append([]expr{}, items...)}
}

// isBindable reports whether the engine takes a parameter of the type. Others are written into the SQL.
func isBindable(t Type) bool {
	return t.isInteger() || t == boolean || t == float8 || t == text || t == timestamptz || t.isJSON() ||
		t == date || t == uuid || t == bytea
}

// parameter returns $n.
func (c *translator) parameter(n int) expr {
	if n < 1 || n > len(c.params) {
		failf(noParameter, "there is no parameter $%d", n)
	}
	p, t := c.params[n-1], c.paramTypes[n-1]
	mark := markOf(n - 1)
	e := expr{sql: castSQL(mark, t.engine()), bare: mark, typ: t, param: n}
	if c.bound {
		e.constant = &constant{text: p.Text, null: p.Null}
	}
	switch {
	case t == text || t == unknown:
		e.sql = mark
	case isBindable(t):
	case !c.bound:
		e = c.sample(t)
	case p.Null:
		c.specific, e = true, nullOf(t)
	default:
		c.specific, e = true, c.literal(p.Text, t)
	}
	return e
}

// sample stands for a value that is not known yet. Some of the engine's functions refuse a NULL.
func (c *translator) sample(t Type) expr {
	switch {
	case t.widensTo(float8) && t != unknown:
		return c.literal("1", t)
	case t.orText() == text:
		return textValue("day")
	}
	return expr{sql: castSQL("NULL", t.engine()), typ: t}
}

// engineValue returns a parameter of a type that isBindable.
func engineValue(p pgvalue.Param, t Type, zone string, now time.Time) (v schema.Value, err error) {
	if p.Null {
		return v, nil
	}
	s := p.Text
	switch t = t.orText(); t {
	case text:
	case bytea:
		data, err := pgvalue.ParseBytea(s)
		return schema.Value{Type: schema.Bytea, Bytes: data}, err
	case uuid:
		s, err = pgfunc.ParseUUID(s)
	default:
		s, err = pgfunc.Parse(t.name, s, zone, now)
	}
	switch {
	case err != nil:
		return v, err
	case t.isInteger():
		n, err := strconv.ParseInt(s, 10, 64)
		return schema.IntValue(n), err
	case t == float8:
		f, err := strconv.ParseFloat(s, 64)
		return schema.FloatValue(f), err
	case t == boolean:
		return schema.BoolValue(s == "true"), nil
	case t == timestamptz, t == date, t == uuid:
		own, _ := schema.ParseType(t.engine())
		if v, finite := schema.StringLiteral(s, own); finite {
			return v, nil
		}
	}
	return schema.TextValue(s), nil
}
