package protocol

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Form says what the vectors of a column hold.
type Form uint8

// The forms.
const (
	Boolean Form = iota
	Integer
	Double
	// Timestamp is in microseconds and Date in days, since 1970. The extremes of int64 and int32 are infinite.
	Timestamp
	Date
	Text
	// JSON is text that DuckDB takes for JSON, which is not to say that it is valid.
	JSON
	// Printed is any other value, as JSON.
	Printed
)

// Type returns that of the vectors.
func (f Form) Type() schema.Type {
	return [...]schema.Type{
		Boolean: schema.Boolean, Integer: schema.BigInt, Double: schema.Double, Timestamp: schema.Timestamp,
		Date: schema.BigInt, Text: schema.Text, JSON: schema.JSON, Printed: schema.JSON,
	}[f]
}

// Time reads a Timestamp or a Date. For an infinity it returns only the sign.
func (f Form) Time(word int64) (_ time.Time, infinity int) {
	if f == Date {
		return time.Unix(word*24*60*60, 0).UTC(), int(word / math.MaxInt32)
	}
	return time.UnixMicro(word).UTC(), int(word / math.MaxInt64)
}

// AppendWord appends as JSON a value of a form whose vectors have words.
func (f Form) AppendWord(dst []byte, word int64) []byte {
	switch f {
	case Boolean:
		return strconv.AppendBool(dst, word != 0)
	case Double:
		return schema.AppendJSONFloat(dst, math.Float64frombits(uint64(word)), 64)
	case Timestamp:
		return f.appendTime(dst, word, time.RFC3339Nano)
	case Date:
		return f.appendTime(dst, word, time.DateOnly)
	}
	return strconv.AppendInt(dst, word, 10)
}

// AppendBytes is AppendWord for the other forms.
func (f Form) AppendBytes(dst, text []byte) []byte {
	switch f {
	case Text:
		return schema.AppendJSONString(dst, text)
	case JSON:
		return appendEngineJSON(dst, text)
	}
	return append(dst, text...)
}

func (f Form) appendTime(dst []byte, word int64, layout string) []byte {
	t, infinity := f.Time(word)
	if infinity != 0 {
		return schema.AppendJSONFloat(dst, math.Inf(infinity), 64)
	}
	return append(t.AppendFormat(append(dst, '"'), layout), '"')
}

// appendEngineJSON sends as a string what has a NaN or a trailing comma.
func appendEngineJSON(dst, text []byte) []byte {
	if !json.Valid(text) {
		return schema.AppendJSONString(dst, text)
	}
	// In valid JSON a line end is only spacing, and answers are sent a line each.
	dst = append(dst, text...)
	for i := len(dst) - len(text); i < len(dst); i++ {
		if dst[i] == '\n' || dst[i] == '\r' {
			dst[i] = ' '
		}
	}
	return dst
}
