package schema

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
)

// NumberLiteral reads an SQL number as a value of type t. It reports false
// where comparing in that type might differ from what the engine does.
func NumberLiteral(text string, t Type) (Value, bool) {
	switch t {
	case BigInt:
		i, err := strconv.ParseInt(text, 10, 64)
		return IntValue(i), err == nil
	case Double:
		// Without an exponent the engine reads a DECIMAL and then divides, which
		// rounds as strconv does only while the digits fit a float exactly.
		digits := len(strings.TrimLeft(strings.Replace(text, ".", "", 1), "+-"))
		f, err := strconv.ParseFloat(text, 64)
		return FloatValue(f), err == nil && (digits <= 15 || strings.ContainsAny(text, "eE"))
	}
	// With an exponent, or too many digits, the engine reads a DOUBLE.
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-"), ".")
	digits := len(whole) + max(len(fraction), t.Scale())
	if !t.IsDecimal() || strings.ContainsAny(text, "eE") || digits > decimal.MaxDigits {
		return Value{}, false
	}
	// A bound may be larger than any value of the column, so long as it is held in the same way.
	room := wordDigits
	if t.HasBytes() {
		room = decimal.MaxDigits
	}
	var v Value
	n, err := decimal.Parse([]byte(text), room, t.Scale())
	v.SetInt128(t, n)
	return v, err == nil
}

// StringLiteral is NumberLiteral for a quoted literal, in UTC.
func StringLiteral(text string, t Type) (Value, bool) { return StringLiteralIn(text, t, nil) }

// StringLiteralIn is StringLiteral in a time zone.
func StringLiteralIn(text string, t Type, clocks Clocks) (Value, bool) {
	switch t {
	case Text:
		return TextValue(text), true
	case Timestamp:
		micros, ok := ParseTime([]byte(text), clocks)
		v := Value{Type: Timestamp, Word: micros}
		return v, ok && v.Validate() == nil
	case Bytea:
		if IsHexBytea([]byte(text)) {
			return Value{}, false
		}
	}
	var v Value
	ok := (t == Date || t == UUID || t == Bytea || t.IsDecimal()) && v.Parse(t, []byte(text)) == nil
	return v, ok
}

// Clocks gives the instant at which those of a zone show a time, which is given as if it were UTC.
// Both are microseconds since 1970.
// An hour that they repeat is taken for the later, and one that they skip has the offset from before.
// Nil stands for UTC.
type Clocks func(shown int64) int64

// ClocksOf returns those of a zone, by Go's rules for it.
func ClocksOf(zone *time.Location) Clocks {
	const day = 24 * 60 * 60 * 1e6
	offsetAt := func(micros int64) int64 {
		_, east := time.UnixMicro(micros).In(zone).Zone()
		return int64(east) * 1e6
	}
	return func(shown int64) int64 {
		if later := offsetAt(shown + day); offsetAt(shown-later) == later {
			return shown - later
		}
		return shown - offsetAt(shown-day)
	}
}

// ParseTime is ParseISOTime, with a time that has no offset read off the clocks.
func ParseTime(b []byte, clocks Clocks) (int64, bool) {
	micros, ok := ParseISOTime(b, time.UTC)
	if ok && clocks != nil && !HasOffset(b) {
		micros = clocks(micros)
	}
	return micros, ok
}

// HasOffset reports whether a time that ParseISOTime reads has one.
func HasOffset(b []byte) bool {
	return len(b) > len(time.DateTime) && bytes.ContainsAny(b[len(time.DateTime):], "Z+-")
}

// ParseISOTime reads 2006-01-02, optionally followed by T or a space,
// 15:04:05, a fraction and an offset, as microseconds since 1970. A time
// without an offset is in zone.
func ParseISOTime(b []byte, zone *time.Location) (int64, bool) {
	if len(b) < 10 || b[4] != '-' || b[7] != '-' {
		return 0, false
	}
	century, year := pair(b[0], b[1]), pair(b[2], b[3])
	month, day := time.Month(pair(b[5], b[6])), pair(b[8], b[9])
	year += 100 * century
	if year < 1 || month < 1 || month > 12 || day < 1 ||
		day > 28 && day > time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day() {
		return 0, false
	}
	var hour, minute, second, micros int
	if b = b[10:]; len(b) > 0 {
		if len(b) < 9 || b[0] != 'T' && b[0] != ' ' || b[3] != ':' || b[6] != ':' {
			return 0, false
		}
		hour, minute, second = pair(b[1], b[2]), pair(b[4], b[5]), pair(b[7], b[8])
		if uint(hour) > 23 || uint(minute) > 59 || uint(second) > 59 {
			return 0, false
		}
		b = b[9:]
	}
	if len(b) > 1 && b[0] == '.' && b[1]-'0' <= 9 {
		b = b[1:]
		for unit := 100_000; len(b) > 0 && b[0]-'0' <= 9; unit /= 10 {
			micros, b = micros+unit*int(b[0]-'0'), b[1:]
		}
	}
	offset := 0
	if len(b) > 0 {
		var ok bool
		if offset, ok = parseOffset(b); !ok {
			return 0, false
		}
		zone = time.UTC
	}
	return time.Date(year, month, day, hour, minute, second-offset, 0, zone).Unix()*1e6 + int64(micros), true
}

// parseOffset reads Z, +01, +0130 or +01:30 as seconds east of UTC.
func parseOffset(b []byte) (int, bool) {
	if len(b) == 1 {
		return 0, b[0] == 'Z'
	}
	if b[0] != '+' && b[0] != '-' || len(b) != 3 && len(b) != 5 && (len(b) != 6 || b[3] != ':') {
		return 0, false
	}
	hours, minutes := pair(b[1], b[2]), 0
	if len(b) > 3 {
		minutes = pair(b[len(b)-2], b[len(b)-1])
	}
	offset := hours*3600 + minutes*60
	if b[0] == '-' {
		offset = -offset
	}
	return offset, uint(hours) <= 15 && uint(minutes) <= 59
}

// pair reads two digits. For anything else it returns less than a year's other pair could make up for.
func pair(tens, ones byte) int {
	if tens-'0' > 9 || ones-'0' > 9 {
		return -10_000
	}
	return int(tens-'0')*10 + int(ones-'0')
}
