package client

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// sendable returns parameters with each []byte spelled as a BYTEA, and not in base 64.
func sendable(params []any) []any {
	params = slices.Clone(params)
	for i, param := range params {
		data, ok := param.([]byte)
		if ok && data != nil {
			params[i] = schema.Value{Type: schema.Bytea, Bytes: data}.String()
		}
	}
	return params
}

// scanCell is json.Unmarshal, but for the destinations in which that would misread a BYTEA or refuse a DATE.
func scanCell(cell json.RawMessage, column Column, dest any) error {
	switch dest.(type) {
	case *[]byte, **[]byte, *[][]byte:
		if column.Type == "BYTEA" || column.Type == "BYTEA[]" {
			return scanAs(cell, schema.Bytea, dest, func(v schema.Value) any { return append([]byte{}, v.Bytes...) })
		}
	case *time.Time, **time.Time, *[]time.Time, *[]*time.Time:
		if column.Type == "DATE" || column.Type == "DATE[]" {
			return scanAs(cell, schema.Date, dest, func(v schema.Value) any { return v.Time() })
		}
	}
	return json.Unmarshal(cell, dest)
}

// scanAs writes a cell again as encoding/json writes the Go values for it, so that the same rules hold for NULL.
func scanAs(cell json.RawMessage, t schema.Type, dest any, native func(schema.Value) any) error {
	var decoded any
	err := json.Unmarshal(cell, &decoded)
	items, isList := decoded.([]any)
	if !isList {
		items = []any{decoded}
	}
	for i := 0; i < len(items) && err == nil; i++ {
		if text, ok := items[i].(string); ok {
			var v schema.Value
			err = v.Parse(t, []byte(text))
			items[i] = native(v)
		}
	}
	if err != nil {
		return err
	} else if !isList {
		decoded = items[0]
	}
	cell, _ = json.Marshal(decoded) // bytes can be, and so can the years that were parsed
	return json.Unmarshal(cell, dest)
}
