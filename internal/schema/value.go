// Package schema owns what a table is: its types, its definition, batches of
// its rows in typed columns, and the simple predicates that Go can evaluate.
//
// Comparisons and predicates here agree with the SQL engine's, on NULL and NaN too.
package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
)

// Seq numbers uploads, from 1, in the one order in which they are applied.
type Seq int64

// Value is one cell. The zero Value is NULL.
type Value struct {
	Type Type `json:"type"`
	// Word is 0 or 1, an integer, a float's bits, a DECIMAL's digits, or microseconds or days since 1970.
	Word  int64  `json:"word,omitempty"`
	Bytes []byte `json:"bytes,omitempty"`
}

// BoolValue returns a BOOLEAN.
func BoolValue(b bool) Value {
	if b {
		return Value{Type: Boolean, Word: 1}
	}
	return Value{Type: Boolean}
}

// IntValue returns a BIGINT.
func IntValue(i int64) Value { return Value{Type: BigInt, Word: i} }

// FloatValue returns a DOUBLE.
func FloatValue(f float64) Value { return Value{Type: Double, Word: int64(math.Float64bits(f))} }

// TextValue returns a TEXT.
func TextValue(s string) Value { return Value{Type: Text, Bytes: []byte(s)} }

// SetText makes v a TEXT, and reuses its bytes.
func (v *Value) SetText(s string) { *v = Value{Type: Text, Bytes: append(v.Bytes[:0], s...)} }

// TimeValue returns a TIMESTAMPTZ.
func TimeValue(t time.Time) Value { return Value{Type: Timestamp, Word: t.UnixMicro()} }

// IsNull reports whether v is NULL.
func (v Value) IsNull() bool { return v.Type == Null }

// Float returns the number in a DOUBLE.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.Word)) }

// Time returns the instant in a TIMESTAMPTZ, or the start of a DATE in UTC.
func (v Value) Time() time.Time {
	if v.Type == Date {
		return time.Unix(v.Word*secondsPerDay, 0).UTC()
	}
	return time.UnixMicro(v.Word).UTC()
}

// The days of the years 1 to 9999, in which all stored times are. Others could not be written out and read again.
const firstDay, lastDay = -719_162, 2_932_896

// ErrNotUTF8 is for a value that comes apart from any file, and so has no encoding to name.
var ErrNotUTF8 = errors.New("the text is not valid UTF-8")

// Validate refuses a value that no column may hold. Of JSON it checks only the encoding.
func (v Value) Validate() error {
	switch t := v.Type; {
	case t == Text || t == JSON:
		if !utf8.Valid(v.Bytes) {
			return ErrNotUTF8
		}
	case t == Boolean && uint64(v.Word) > 1:
		return fmt.Errorf("%d is not a BOOLEAN", v.Word)
	case t == Timestamp && (v.Word < firstDay*microsPerDay || v.Word >= (lastDay+1)*microsPerDay):
		return errors.New("the time is not in the years 1 to 9999")
	case t == Date && (v.Word < firstDay || v.Word > lastDay):
		return errors.New("the date is not in the years 1 to 9999")
	case t.FixedSize() > 0 && len(v.Bytes) != t.FixedSize():
		return fmt.Errorf("%d bytes are not a %s", len(v.Bytes), t)
	case t.IsDecimal() && !v.Int128().Fits(t.Precision()):
		return fmt.Errorf("%s is too large for a %s", v, t)
	case t.IsList():
		return v.validateItems()
	}
	return nil
}

// Compare orders two values of one type, with NULL first.
func Compare(a, b Value) int {
	switch {
	case a.IsNull() || b.IsNull():
		return cmp.Compare(a.Type, b.Type)
	case a.Type.HasBytes():
		return bytes.Compare(a.Bytes, b.Bytes)
	case a.Type == Double:
		// The engine puts NaN after every number, and cmp puts it before.
		return cmp.Compare(-b.Float(), -a.Float())
	}
	return cmp.Compare(a.Word, b.Word)
}

// FloatRank returns, for a float's bits, an integer that is ordered as Compare orders those: -0 as 0, and NaN last.
func FloatRank(word int64) int64 {
	const infinity = 0x7ff << 52
	size, sign := word&math.MaxInt64, word>>63
	if size > infinity {
		return math.MaxInt64
	}
	return (size ^ sign) - sign
}

// AppendText appends v as users write it in a file, without quotes.
func (v Value) AppendText(dst []byte) []byte {
	switch v.Type {
	case Null:
		return append(dst, "NULL"...)
	case Boolean:
		return strconv.AppendBool(dst, v.Word != 0)
	case BigInt:
		return strconv.AppendInt(dst, v.Word, 10)
	case Double:
		return AppendFloat(dst, v.Float(), 64)
	case Timestamp:
		return v.Time().AppendFormat(dst, time.RFC3339Nano)
	case Text, JSON:
		return append(dst, v.Bytes...)
	case Date:
		return v.Time().AppendFormat(dst, time.DateOnly)
	case Bytea:
		return appendByteaText(dst, v.Bytes)
	}
	switch {
	case v.Type.IsList():
		return v.appendList(dst)
	case len(v.Bytes) != v.Type.FixedSize(): // as in a row that is being refused
		return appendByteaText(dst, v.Bytes)
	case v.Type == UUID:
		return appendUUIDText(dst, v.Bytes)
	}
	return decimal.Append(dst, v.Int128().String(), v.Type.Scale())
}

func (v Value) String() string { return string(v.AppendText(nil)) }

// SQL returns v as a literal, to stand beside a column of its type.
func (v Value) SQL() string {
	switch t := v.Type; {
	case t == Null, t == Boolean, t == BigInt, t == Double && IsFinite(v.Float()):
	case t.IsDecimal() && t.Scale() < decimal.MaxDigits: // with one more digit the engine would read a DOUBLE
	default:
		return QuoteText(v.String())
	}
	return v.String()
}

// Key returns a text that no other value has. SQL will not do, since 1 and 1.0 print alike.
func (v Value) Key() string { return v.Type.String() + " " + v.SQL() }

// QuoteName quotes a table or column name for SQL.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteText quotes a string literal for SQL.
func QuoteText(text string) string { return `'` + strings.ReplaceAll(text, `'`, `''`) + `'` }

// FoldCase returns the form in which names are compared. Like the engine, it
// ignores the case of ASCII letters only.
func FoldCase(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, name)
}
