package format

import (
	"bytes"
	"fmt"
	"math"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Style says how a column's values are spelled. The zero Style takes only what cannot be misread.
type Style struct {
	Times  Times
	Digits Digits
	// NullWords reads NA, NULL and the like as NULL, in columns that do not hold text.
	NullWords bool
	// doubt is why a Survey could not tell how the column is spelled. The values that depend on that are refused.
	doubt error
}

// parse sets v, which is NULL, to a field's value of a type that is not text or a list. It reuses v's bytes.
func (s *Style) parse(v *schema.Value, t schema.Type, f *Field) (err error) {
	text := f.Text
	if f.Kind <= Quoted {
		text = bytes.TrimSpace(text)
		if len(text) == 0 || s.NullWords && isNullWord(text) {
			return nil
		}
		if s.Digits != Plain {
			var fits bool
			text, fits = s.Digits.plain(text)
			if !fits && s.Digits == DecimalComma && bytes.IndexByte(text, '.') >= 0 {
				return fmt.Errorf("%s is not a number with a decimal comma, as the others in its column are",
					refusal.Excerpt(f.Text))
			}
		}
	}
	isTime := t == schema.Timestamp || t == schema.Date
	if s.doubt != nil && (isTime && isCompactHour(text) || !isTime && bytes.ContainsAny(text, ".,")) {
		return fmt.Errorf("%s cannot be read: %w", refusal.Excerpt(f.Text), s.doubt)
	}
	ok := true
	switch v.Type = t; t {
	case schema.Boolean:
		var b bool
		b, ok = parseBool(text)
		*v = schema.BoolValue(b)
	case schema.BigInt:
		v.Word, ok = parseInt(text)
	case schema.Double:
		var number float64
		number, ok = parseFloat(text)
		v.Word = int64(math.Float64bits(number))
	case schema.Timestamp:
		v.Word, err = s.Times.parse(text)
	case schema.Date:
		v.Word, err = s.Times.parseDate(text)
	default:
		if err = v.Parse(t, text); err != nil {
			err = fmt.Errorf("is not a %s: %w", t, err)
		}
	}
	if err != nil {
		return fmt.Errorf("%s %w", refusal.Excerpt(f.Text), err)
	} else if !ok {
		return fmt.Errorf("%s is not a %s", refusal.Excerpt(f.Text), t)
	}
	return nil
}
