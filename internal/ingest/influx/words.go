package influx

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// What a byte can end. A backslash stops the scan for any name, which then takes a slower way.
const (
	endsMeasurement = 1 << iota
	endsName
	endsWord
	// escapesQuotes ends nothing. InfluxDB reads \" as a quote in a field's name, but in no other.
	escapesQuotes

	endsTagValue  = endsMeasurement
	endsFieldName = endsName | escapesQuotes
)

var ends = [256]uint8{
	',': endsMeasurement | endsName | endsWord, ' ': endsMeasurement | endsName | endsWord,
	'\n': endsMeasurement | endsName | endsWord, '\\': endsMeasurement | endsName,
	'=': endsName, '\r': endsWord, '\t': endsWord,
}

// name reads a measurement, the name of a tag or a field, or a tag's value.
func (r *Reader) name(b []byte, end uint8) (name, rest []byte) {
	for i, c := range b {
		if ends[c]&end != 0 {
			if c == '\\' {
				return r.escapedName(b, end)
			}
			return b[:i], b[i:]
		}
	}
	return b, nil
}

// escapedName keeps a backslash that has nothing to escape, as in C:\temp.
func (r *Reader) escapedName(b []byte, end uint8) (name, rest []byte) {
	start, escaped := len(r.unescaped), ", ="
	if end&escapesQuotes != 0 {
		escaped = `, ="`
	}
	for ; len(b) > 0 && (b[0] == '\\' || ends[b[0]]&end == 0); b = b[1:] {
		if b[0] == '\\' && len(b) > 1 && strings.IndexByte(escaped, b[1]) >= 0 {
			b = b[1:]
		}
		r.unescaped = append(r.unescaped, b[0])
	}
	return r.unescaped[start:], b
}

func wordSize(b []byte) int {
	for i, c := range b {
		if ends[c]&endsWord != 0 {
			return i
		}
	}
	return len(b)
}

// value sets v, which is NULL.
func (r *Reader) value(b []byte, v *schema.Value) (rest []byte, err error) {
	if startsWith(b, '"') {
		v.Type = schema.Text
		v.Bytes, b, err = r.quoted(b[1:])
		if err == nil && wordSize(b) > 0 {
			err = errors.New("the string goes on after its closing quote")
		}
		return b, err
	}
	word := b[:wordSize(b)]
	if len(word) == 0 {
		return nil, errors.New("it has no value")
	}
	var ok bool
	switch digits := word[:len(word)-1]; word[len(word)-1] {
	case 'i':
		v.Type = schema.BigInt
		v.Word, ok = parseInt(digits)
	case 'u':
		n, err := strconv.ParseUint(string(digits), 10, 64)
		if *v, ok = schema.IntValue(int64(n)), err == nil; n > math.MaxInt64 {
			*v = schema.Value{Type: schema.JSON, Bytes: strconv.AppendUint(nil, n, 10)}
		}
	default:
		if word[0] > '9' {
			*v, ok = booleans[string(word)]
		} else {
			var f float64
			f, ok = parseFloat(word)
			v.Type, v.Word = schema.Double, int64(math.Float64bits(f))
		}
	}
	if !ok {
		return nil, fmt.Errorf("%s is not a number, a boolean or a quoted string", refusal.Excerpt(word))
	}
	return b[len(word):], nil
}

var booleans = map[string]schema.Value{
	"t": yes, "T": yes, "true": yes, "True": yes, "TRUE": yes, "f": no, "F": no, "false": no, "False": no, "FALSE": no,
}

var yes, no = schema.BoolValue(true), schema.BoolValue(false)

// quoted goes on from a string's opening quote. It may hold line ends.
func (r *Reader) quoted(b []byte) (text, rest []byte, err error) {
	start := len(r.unescaped)
	for ; len(b) > 0; b = b[1:] {
		switch {
		case b[0] == '"':
			return r.unescaped[start:], b[1:], nil
		case b[0] == '\\' && len(b) > 1 && (b[1] == '"' || b[1] == '\\'):
			b = b[1:]
		}
		r.unescaped = append(r.unescaped, b[0])
	}
	return nil, nil, errors.New("the string is not closed")
}

func parseInt(text []byte) (int64, bool) {
	digits := text
	if startsWith(text, '-') {
		digits = text[1:]
	}
	var n uint64
	for _, c := range digits {
		if c -= '0'; c > 9 {
			return 0, false
		}
		n = 10*n + uint64(c)
	}
	// Nineteen digits cannot overflow a uint64.
	if len(digits) == 0 || len(digits) > 19 || n > math.MaxInt64 {
		n, err := strconv.ParseInt(string(text), 10, 64)
		return n, err == nil
	}
	if len(digits) < len(text) {
		return -int64(n), true
	}
	return int64(n), true
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// parseFloat takes a short cut for up to 15 digits, which a float holds exactly: one division then rounds rightly.
func parseFloat(text []byte) (float64, bool) {
	var whole uint64
	point, digits := -1, 0
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			whole, digits = 10*whole+uint64(c-'0'), digits+1
		case c == '.' && point < 0:
			point = i
		case c == '-' || c == '+' || c|0x20 == 'e':
			digits = len(powersOfTen)
		default: // Go would also read NaN, Inf and 0x1p4
			return 0, false
		}
	}
	switch {
	case digits == 0 || digits >= len(powersOfTen):
		f, err := strconv.ParseFloat(string(text), 64)
		return f, err == nil
	case point < 0:
		return float64(whole), true
	}
	return float64(whole) / powersOfTen[len(text)-1-point], true
}
