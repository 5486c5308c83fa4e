package otlp

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func FuzzLogs(f *testing.F) {
	withBody := func(value string) []byte {
		return []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"spanId":"0a","severityNumber":24,"body":` +
			value +
			`,"attributes":[{"key":"k","value":` + value + `}]}]}]}]}`)
	}
	seed := withBody(`{"arrayValue":{"values":[{"doubleValue":"NaN"},{"bytesValue":"AQI="},{}]}}`)
	asProtobuf, err := Logs.AsProtobuf(JSON, seed)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add(asProtobuf)
	f.Add(withBody(strings.Repeat(`{"arrayValue":{"values":[`, 1000)))
	f.Fuzz(func(t *testing.T, body []byte) {
		if request, err := Logs.AsProtobuf(JSON, body); err == nil {
			body = request
		}
		_ = ReadLogs(body, "", logChecker{t})
	})
}

type logChecker struct{ *testing.T }

func (c logChecker) Append(row []schema.Value) error {
	for i, v := range row {
		wrongType := !v.IsNull() && v.Type != LogTable.Columns[i].Type
		if wrongType || !utf8.Valid(v.Bytes) || v.Type == schema.JSON && !json.Valid(v.Bytes) {
			c.Errorf("column %d has the %s %q", i, v.Type, v.Bytes)
		}
	}
	return nil
}

func (logChecker) Reject([]byte, []byte, error) error { return nil }
