package statement

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// defaultText is a DEFAULT as it was typed, which means something only once its column's type is known.
type defaultText struct {
	// now is set for the time of the upload, and null for NULL. Otherwise text is the constant.
	now, null bool
	// today is set with now if only its date is meant.
	today  bool
	text   string
	clocks schema.Clocks
}

func (p *parser) columnDefault(c schema.Column) *schema.Default {
	d, err := p.defaultText(0).of(c)
	if err != nil {
		p.Failf("%w", err)
	}
	return d
}

// value reads a constant of a column.
func (p *parser) value(c schema.Column) schema.Value {
	if d := p.columnDefault(c); d != nil {
		return d.Constant
	}
	return schema.Value{}
}

// defaultText passes over casts, since the constant has to be one of its column's type anyway.
func (p *parser) defaultText(depth int) (d defaultText) {
	ahead := *p
	_, isType := TypeNamed(ahead.Advance().Text)
	if isType && ahead.Token.Kind == sqltext.String {
		p.Advance()
	}
	switch {
	case depth < maxCheckDepth && p.Accept("("):
		d = p.defaultText(depth + 1)
		p.Expect(")")
	case p.Accept("NULL"):
		d.null = true
	case p.Accept("now", "(", ")"), p.Accept("CURRENT_TIMESTAMP", "(", ")"), p.Accept("CURRENT_TIMESTAMP"),
		p.Accept("transaction_timestamp", "(", ")"), p.Accept("statement_timestamp", "(", ")"):
		d.now = true
	case p.Accept("CURRENT_DATE"):
		d.now, d.today = true, true
	case depth == 0 && (p.Accept("ARRAY", "[") || p.Accept("[")):
		d.text = p.listText()
	case p.At("-"), p.At("+"):
		if d.text = p.Advance().Text; p.Token.Kind != sqltext.Number {
			p.Expected("a number")
		}
		d.text += p.Advance().Text
	case p.At("TRUE"), p.At("FALSE"):
		d.text = strings.ToLower(p.Advance().Text)
	case p.Token.Kind == sqltext.Number, p.Token.Kind == sqltext.String:
		d.text = p.Advance().Text
	default:
		p.ExpectedAs(refusal.Unsupported, "a constant or now() as the DEFAULT")
	}
	for p.Accept("::") {
		p.columnType("DEFAULT")
	}
	d.clocks = p.clocks
	return d
}

// listText reads the constants of a list up to its end, and returns them as JSON.
func (p *parser) listText() string {
	items := []*string{}
	for more := !p.At("]"); more; more = p.Accept(",") {
		if item := p.defaultText(1); item.null {
			items = append(items, nil)
		} else if items = append(items, &item.text); item.now {
			p.Refusef(refusal.Unsupported, "a list as the DEFAULT takes only constants")
		}
	}
	p.Expect("]")
	text, _ := json.Marshal(items) // strings always can be
	return string(text)
}

// textOf returns what would be typed for a default, which may be nil.
func textOf(d *schema.Default) defaultText {
	if d == nil {
		return defaultText{null: true}
	}
	return defaultText{now: d.Constant.IsNull(), today: d.Today, text: d.Constant.String()}
}

// of returns the default that it is for a column, or nil for NULL.
func (d defaultText) of(c schema.Column) (*schema.Default, error) {
	switch {
	case d.null:
		return nil, nil
	case d.now && (c.Type == schema.Timestamp && !d.today || c.Type == schema.Date):
		return &schema.Default{Today: c.Type == schema.Date}, nil
	case d.now:
		return nil, fmt.Errorf("column %q: DEFAULT %s is not a %s",
			c.Name, (&schema.Default{Today: d.today}).SQL(), c.Type)
	}
	v, ok := constantOf(d.text, c.Type, d.clocks)
	if !ok || strings.Contains(d.text, "\x00") {
		return nil, fmt.Errorf("column %q: DEFAULT %s is not a %s", c.Name, refusal.Excerpt(d.text), c.Type)
	}
	return &schema.Default{Constant: v}, nil
}

var withoutSeconds = regexp.MustCompile(`^(.{10}[ T]\d\d:\d\d)($|[-+Z])`)

func constantOf(text string, t schema.Type, clocks schema.Clocks) (schema.Value, bool) {
	switch t {
	case schema.Boolean:
		b, err := strconv.ParseBool(text)
		return schema.BoolValue(b), err == nil
	case schema.BigInt:
		return schema.NumberLiteral(text, t)
	case schema.Double:
		f, err := strconv.ParseFloat(text, 64)
		return schema.FloatValue(f), err == nil
	case schema.JSON:
		var compact bytes.Buffer
		err := json.Compact(&compact, []byte(text))
		return schema.Value{Type: t, Bytes: compact.Bytes()}, err == nil
	case schema.Text:
		return schema.TextValue(text), true
	case schema.Timestamp:
		return schema.StringLiteralIn(withoutSeconds.ReplaceAllString(text, "${1}:00$2"), t, clocks)
	}
	if t.IsList() {
		return listOf(text, t, clocks)
	}
	var v schema.Value
	err := v.Parse(t, []byte(text))
	return v, err == nil
}

// listOf reads a list as JSON or PostgreSQL has it.
func listOf(text string, t schema.Type, clocks schema.Clocks) (list schema.Value, ok bool) {
	items, ok := sqltext.ArrayItems(text)
	if strings.HasPrefix(text, "[") {
		items, ok = jsonItems(text)
	}
	list.Type = t
	for _, item := range items {
		v, fits := schema.Value{}, item == nil
		if item != nil && !strings.Contains(*item, "\x00") {
			v, fits = constantOf(*item, t.Item(), clocks)
		}
		if !fits {
			return list, false
		}
		list.Bytes = schema.AppendItem(list.Bytes, v)
	}
	return list, ok
}

func jsonItems(text string) (items []*string, ok bool) {
	var all []json.RawMessage
	ok = json.Unmarshal([]byte(text), &all) == nil
	for _, raw := range all {
		item := new(string(raw))
		_ = json.Unmarshal(raw, &item) // null gives nil, and what is no string stays as it is written
		items = append(items, item)
	}
	return items, ok
}
