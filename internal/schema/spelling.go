package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
)

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1_000_000
)

// DateOf returns the DATE on which a time falls in UTC, and whether it is that day's midnight.
func DateOf(micros int64) (_ Value, exact bool) {
	days, rest := micros/microsPerDay, micros%microsPerDay
	return Value{Type: Date, Word: days + rest>>63}, rest == 0
}

// Infinity returns the sign of a DATE or TIMESTAMPTZ that is infinite, or 0. Only answers have those.
func (v Value) Infinity() int {
	if v.Type == Date {
		return int(v.Word / math.MaxInt32)
	}
	return int(v.Word / math.MaxInt64)
}

// SetInt128 undoes Int128, and reuses v's bytes.
// Those start with the highest, whose sign is flipped so that they are ordered as the numbers are.
func (v *Value) SetInt128(t Type, n decimal.Int128) {
	if *v = (Value{Type: t, Bytes: v.Bytes[:0]}); !t.HasBytes() {
		v.Word = int64(n.Low)
		return
	}
	v.Bytes = binary.BigEndian.AppendUint64(v.Bytes, uint64(n.High^math.MinInt64))
	v.Bytes = binary.BigEndian.AppendUint64(v.Bytes, n.Low)
}

// Int128 returns the digits of a DECIMAL, or a number that is ordered as a UUID is.
func (v Value) Int128() decimal.Int128 {
	if !v.Type.HasBytes() {
		return decimal.From(v.Word)
	}
	high, low := binary.BigEndian.Uint64(v.Bytes), binary.BigEndian.Uint64(v.Bytes[8:])
	return decimal.Int128{High: int64(high) ^ math.MinInt64, Low: low}
}

// Parse makes v the DECIMAL, DATE, UUID or BYTEA that a text spells, and reuses its bytes.
// An error says why the text is not of the type.
func (v *Value) Parse(t Type, text []byte) (err error) {
	switch *v = (Value{Type: t, Bytes: v.Bytes[:0]}); t {
	case Date:
		micros, ok := ParseISOTime(text, time.UTC)
		*v, _ = DateOf(micros)
		if !ok || len(text) != len(time.DateOnly) {
			err = errors.New("write it like 2006-03-15")
		}
	case UUID:
		v.Bytes, err = appendUUID(v.Bytes, text)
	case Bytea:
		v.Bytes, err = appendBytea(v.Bytes, text)
	default:
		var n decimal.Int128
		n, err = decimal.Parse(text, t.Precision(), t.Scale())
		v.SetInt128(t, n)
	}
	return err
}

var errNotUUID = errors.New("it needs 32 hex digits")

// appendUUID takes what PostgreSQL does: a hyphen after any four digits, and braces around all.
func appendUUID(dst, text []byte) (_ []byte, err error) {
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	for group := range wideBytes / 2 {
		if group > 0 {
			text = bytes.TrimPrefix(text, []byte("-"))
		}
		if len(text) < 4 {
			return dst, errNotUUID
		}
		if dst, err = hex.AppendDecode(dst, text[:4]); err != nil {
			return dst, errNotUUID
		}
		text = text[4:]
	}
	if len(text) > 0 {
		return dst, errNotUUID
	}
	return dst, nil
}

func appendUUIDText(dst, id []byte) []byte {
	for _, size := range [...]int{4, 2, 2, 2} {
		dst, id = append(hex.AppendEncode(dst, id[:size]), '-'), id[size:]
	}
	return hex.AppendEncode(dst, id)
}

// A BYTEA has two spellings: PostgreSQL's \x00ff41, and the engine's \x00\xFFA.
// Both are read, PostgreSQL's first. The engine's is written, since only that can be put back into a query.

// IsHexBytea reports whether a text spells a BYTEA as PostgreSQL does, and so not as the engine would read it.
func IsHexBytea(text []byte) bool {
	digits, ok := bytes.CutPrefix(text, []byte(`\x`))
	return ok && len(digits) != 2 && len(digits)%2 == 0 && len(bytes.TrimLeft(digits, "0123456789abcdefABCDEF")) == 0
}

var errNotBytea = errors.New(`write \x and then two hex digits for each byte`)

func appendBytea(dst, text []byte) (_ []byte, err error) {
	if IsHexBytea(text) {
		return hex.AppendDecode(dst, text[2:])
	}
	for {
		plain, rest, escaped := bytes.Cut(text, []byte(`\`))
		if dst = append(dst, plain...); !escaped {
			return dst, nil
		} else if len(rest) < 3 || rest[0] != 'x' {
			return dst, errNotBytea
		}
		if dst, err = hex.AppendDecode(dst, rest[1:3]); err != nil {
			return dst, errNotBytea
		}
		text = rest[3:]
	}
}

func appendByteaText(dst, data []byte) []byte {
	const digits = "0123456789ABCDEF"
	start := len(dst)
	for _, c := range data {
		if c < ' ' || c > '~' || c == '\\' || c == '\'' || c == '"' {
			dst = append(dst, '\\', 'x', digits[c>>4], digits[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	if IsHexBytea(dst[start:]) { // one more escape tells the spellings apart
		dst = fmt.Appendf(dst[:len(dst)-1], `\x%02X`, data[len(data)-1])
	}
	return dst
}
