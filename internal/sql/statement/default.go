package statement

import (
	"bytes"
	"encoding/json"
	"fmt"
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
	text      string
	clocks    schema.Clocks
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
	if _, isType := TypeNamed(ahead.Advance().Text); isType && ahead.Token.Kind == sqltext.String {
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

// textOf returns what would be typed for a default, which may be nil.
func textOf(d *schema.Default) defaultText {
	if d == nil {
		return defaultText{null: true}
	}
	return defaultText{now: d.Constant.IsNull(), text: d.Constant.String()}
}

// of returns the default that it is for a column, or nil for NULL.
func (d defaultText) of(c schema.Column) (*schema.Default, error) {
	switch {
	case d.null:
		return nil, nil
	case d.now && c.Type == schema.Timestamp:
		return &schema.Default{}, nil
	case d.now:
		return nil, fmt.Errorf("column %q: DEFAULT now() is not a %s", c.Name, c.Type)
	}
	v, ok := constantOf(d.text, c.Type, d.clocks)
	if !ok || strings.Contains(d.text, "\x00") {
		return nil, fmt.Errorf("column %q: DEFAULT %s is not a %s", c.Name, refusal.Excerpt(d.text), c.Type)
	}
	return &schema.Default{Constant: v}, nil
}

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
	}
	return schema.StringLiteralIn(text, t, clocks)
}
