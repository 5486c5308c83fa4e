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

// AppendJSON appends a value of this form as JSON.
func (f Form) AppendJSON(dst []byte, v schema.Value) []byte {
	switch {
	case v.IsNull():
	case f == Integer:
		return strconv.AppendInt(dst, v.Word, 10)
	case f == Timestamp:
		return f.appendTime(dst, v.Word, time.RFC3339Nano)
	case f == Date:
		return f.appendTime(dst, v.Word, time.DateOnly)
	case f == JSON:
		return appendEngineJSON(dst, v.Bytes)
	}
	return v.AppendJSON(dst)
}

func (f Form) appendTime(dst []byte, word int64, layout string) []byte {
	t, infinity := f.Time(word)
	if infinity != 0 {
		return schema.FloatValue(math.Inf(infinity)).AppendJSON(dst)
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
