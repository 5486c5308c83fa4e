package protocol

import (
	"encoding/json"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Form says what the vectors of a column hold: values of one of our types, or else those that are Printed.
// Unlike a table's, a time may be infinite, and JSON is only what DuckDB takes for that, and need not be valid.
type Form schema.Type

// Printed is any other value, as JSON.
const Printed = Form(schema.Null)

// Type returns that of the vectors.
func (f Form) Type() schema.Type {
	if f == Printed {
		return schema.JSON
	}
	return schema.Type(f)
}

// AppendJSON appends a value of the form.
func (f Form) AppendJSON(dst []byte, v schema.Value) []byte {
	if v.Type == schema.JSON && f != Printed {
		return appendEngineJSON(dst, v.Bytes)
	}
	return v.AppendJSON(dst)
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
