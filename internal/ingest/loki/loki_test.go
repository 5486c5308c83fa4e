package loki

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/schema"
)

type checker struct{ *testing.T }

func (c checker) Append(row []schema.Value) error {
	for _, v := range row[Table.Time:] {
		if !utf8.Valid(v.Bytes) || v.Type == schema.JSON && !json.Valid(v.Bytes) {
			c.Errorf("a row has %q", v.Bytes)
		}
	}
	return nil
}

func (checker) Reject([]byte, []byte, error) error { return nil }

func FuzzPush(f *testing.F) {
	f.Add([]byte(`{"streams":[{"stream":{"host":"h"},"values":[["1","\u00e9",{"k":1}],[],7]}]}`))
	f.Add([]byte("\x0a\x1d\x0a\x0a{a=\"\\xff\"}\x12\x0f\x0a\x02\x08\x01\x12\x01\xff\x1a\x06\x0a\x01k\x12\x01v"))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = ReadJSON(body, "", checker{t}), ReadProtobuf(body, "", checker{t})
	})
}
