// Package otlp decodes the requests of OpenTelemetry's protocol, and encodes its replies.
// Those in JSON are first written as protobuf, so that each signal has one decoder.
package otlp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/protobuf"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// maxDepth limits how far values, and the messages of a request in JSON, may nest.
	maxDepth      = 200
	maxAttributes = 10_000
)

var errTooDeep = errors.New("the request is nested too deeply")

// reader reads the messages that all signals have.
type reader struct{ protobuf.Reader }

// attribute is a KeyValue, whose value is an AnyValue.
type attribute struct{ key, value []byte }

// The fields of an AnyValue.
const (
	stringValue = 1 + iota
	boolValue
	intValue
	doubleValue
	arrayValue
	listValue
	bytesValue
)

// attributes appends those that a message has under a number.
func (r *reader) attributes(dst []attribute, message []byte, number protowire.Number) []attribute {
	for pair := range r.Each(message, number) {
		if dst = append(dst, attribute{r.Last(pair, 1).Bytes, r.Last(pair, 2).Bytes}); len(dst) > maxAttributes {
			r.Err = fmt.Errorf("a message has more than %d attributes", maxAttributes)
		}
	}
	return dst
}

// resource returns the attributes of the resource in a ResourceLogs or a ResourceMetrics.
func (r *reader) resource(message []byte) []attribute {
	return r.attributes(nil, r.Last(message, 1).Bytes, 1)
}

// find returns as text the first of some attributes that is not empty, or nil.
func (r *reader) find(attributes []attribute, keys ...string) []byte {
	for _, key := range keys {
		i := slices.IndexFunc(attributes, func(a attribute) bool { return string(a.key) == key })
		if i < 0 {
			continue
		}
		if text := r.appendText(nil, attributes[i].value); len(text) > 0 {
			return text
		}
	}
	return nil
}

// source returns the name of the source that a resource stands for, or nil. The user may have named a field for that.
func (r *reader) source(resource []attribute, field string) []byte {
	if field != "" {
		return r.find(resource, field)
	}
	return r.find(resource, "host.name", "service.instance.id", "service.name")
}

// held returns the field that an AnyValue has, with the number 0 if it is empty.
func (r *reader) held(value []byte) (held protobuf.Field) {
	for f := range r.Fields(value) {
		if f.Number <= bytesValue {
			held = f
		}
	}
	return held
}

// appendText appends an AnyValue: a string as it is, nothing for an empty one, and any other as JSON.
func (r *reader) appendText(dst, value []byte) []byte {
	switch f := r.held(value); f.Number {
	case 0, stringValue:
		return append(dst, charset.Mend(f.Bytes)...)
	case bytesValue:
		return base64.StdEncoding.AppendEncode(dst, f.Bytes)
	}
	return r.appendJSON(dst, value, 0)
}

func (r *reader) appendJSON(dst, value []byte, depth int) []byte {
	if depth > maxDepth {
		r.Err = errTooDeep
	}
	switch f := r.held(value); f.Number {
	case stringValue:
		return schema.AppendJSONString(dst, charset.Mend(f.Bytes))
	case boolValue:
		return strconv.AppendBool(dst, f.Word != 0)
	case intValue:
		return strconv.AppendInt(dst, int64(f.Word), 10)
	case doubleValue:
		return schema.AppendJSONFloat(dst, math.Float64frombits(f.Word), 64)
	case arrayValue:
		dst, separator := append(dst, '['), ""
		for element := range r.Each(f.Bytes, 1) {
			dst, separator = r.appendJSON(append(dst, separator...), element, depth+1), ","
		}
		return append(dst, ']')
	case listValue:
		return r.appendObject(dst, r.attributes(nil, f.Bytes, 1), depth+1)
	case bytesValue:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), f.Bytes), '"')
	}
	return append(dst, "null"...)
}

// appendObject appends attributes as a JSON object.
func (r *reader) appendObject(dst []byte, attributes []attribute, depth int) []byte {
	dst, separator := append(dst, '{'), ""
	for _, a := range attributes {
		dst = append(schema.AppendJSONString(append(dst, separator...), charset.Mend(a.key)), ':')
		dst, separator = r.appendJSON(dst, a.value, depth), ","
	}
	return append(dst, '}')
}
