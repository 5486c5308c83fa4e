package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// message has the fields that a decoder reads, by their names in JSON. Others are skipped.
type message map[string]member

// member is one of those. It is a message if it is of one, and any may be repeated.
type member struct {
	number protowire.Number
	kind   kind
	of     message
}

type kind uint8

const (
	nested kind = iota
	// separate is a message that costs no other if it is bad. It is then written with only the two fields below.
	separate
	text
	// base64Bytes is the usual way to write bytes, but the ids of traces and spans are hexBytes.
	base64Bytes
	hexBytes
	// varint is also for booleans and enumerations.
	varint
	zigzag
	fixed32
	fixed64
	double
)

// These are fields of our own, for what was wrong with some JSON, and that JSON.
const (
	problemField = protowire.MaxValidNumber - iota
	rawField
)

var (
	anyValue = message{
		"stringValue": {stringValue, text, nil}, "boolValue": {boolValue, varint, nil},
		"intValue": {intValue, varint, nil}, "doubleValue": {doubleValue, double, nil},
		"bytesValue": {bytesValue, base64Bytes, nil},
	}
	keyValue        = message{"key": {1, text, nil}, "value": {2, nested, anyValue}}
	resourceMessage = message{"attributes": {1, nested, keyValue}}
	scopeMessage    = message{"name": {1, text, nil}, "version": {2, text, nil}, "attributes": {3, nested, keyValue}}
)

func init() {
	anyValue["arrayValue"] = member{arrayValue, nested, message{"values": {1, nested, anyValue}}}
	anyValue["kvlistValue"] = member{listValue, nested, message{"values": {1, nested, keyValue}}}
}

// transcoder writes JSON as protobuf, with no field packed.
type transcoder struct {
	*json.Decoder
	out   []byte
	depth int
}

func (m message) fromJSON(body []byte) ([]byte, error) {
	t := &transcoder{Decoder: json.NewDecoder(bytes.NewReader(body))}
	t.UseNumber()
	token, err := t.Token()
	if err == nil && token != json.Delim('{') {
		return nil, errors.New("a message is not a JSON object")
	}
	if err == nil {
		err = t.object(m)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("the JSON is cut short")
	}
	if err == nil && len(bytes.TrimSpace(body[t.InputOffset():])) > 0 {
		err = errors.New("the body has more than one JSON object")
	}
	return t.out, err
}

// object goes on from the opening brace.
func (t *transcoder) object(m message) error {
	for t.More() {
		token, err := t.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		if field, known := m[camelCase(name)]; known {
			err = t.value(name, field)
		} else {
			err = t.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	_, err := t.Token()
	return err
}

// camelCase takes a field's name in protobuf too, as the Collector does. Skipped, its rows would be lost unnoticed.
func camelCase(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	words := strings.Split(name, "_")
	for i := 1; i < len(words); i++ {
		first := min(1, len(words[i]))
		words[i] = strings.ToUpper(words[i][:first]) + words[i][first:]
	}
	return strings.Join(words, "")
}

func (t *transcoder) value(name string, field member) error {
	t.depth++
	defer func() { t.depth-- }()
	token, err := t.Token()
	switch {
	case err != nil || token == nil:
		return err
	case t.depth > maxDepth:
		return errTooDeep
	case token == json.Delim('['):
		for t.More() {
			if field.kind == separate {
				err = t.separate(field)
			} else {
				err = t.value(name, field)
			}
			if err != nil {
				return err
			}
		}
		_, err = t.Token()
		return err
	case token == json.Delim('{') && field.kind == nested:
		// A varint may be padded, so room for the size can be left before that is known.
		t.out = append(protowire.AppendTag(t.out, field.number, protowire.BytesType), 0, 0, 0, 0)
		start := len(t.out)
		err = t.object(field.of)
		size := len(t.out) - start
		copy(t.out[start-4:], []byte{byte(size) | 0x80, byte(size>>7) | 0x80, byte(size>>14) | 0x80, byte(size >> 21)})
		return err
	}
	written := fmt.Sprint(token)
	_, opens := token.(json.Delim)
	if opens || !t.scalar(field, written) {
		return fmt.Errorf("field %s cannot be %s", name, refusal.Excerpt(written))
	}
	return nil
}

func (t *transcoder) separate(field member) error {
	var raw json.RawMessage
	if err := t.Decode(&raw); err != nil {
		return err
	}
	written, problem := field.of.fromJSON(raw)
	if problem != nil {
		written = appendBytes(appendBytes(nil, problemField, []byte(problem.Error())), rawField, raw)
	}
	t.out = appendBytes(t.out, field.number, written)
	return nil
}

func appendBytes(dst []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), content)
}

// scalar reports whether the value is one of the field's kind.
func (t *transcoder) scalar(field member, written string) bool {
	tag := func(kind protowire.Type) []byte { return protowire.AppendTag(t.out, field.number, kind) }
	var content []byte
	var word uint64
	var err error
	switch field.kind {
	case nested, separate:
		return false
	case text:
		content = []byte(written)
	case hexBytes:
		content, err = hex.DecodeString(written)
	case base64Bytes:
		content, err = base64.StdEncoding.DecodeString(written)
	case double:
		var number float64
		number, err = strconv.ParseFloat(written, 64)
		word = math.Float64bits(number)
	default:
		word, err = parseWord(written)
	}
	switch field.kind {
	case varint:
		t.out = protowire.AppendVarint(tag(protowire.VarintType), word)
	case zigzag:
		t.out = protowire.AppendVarint(tag(protowire.VarintType), protowire.EncodeZigZag(int64(word)))
	case fixed32:
		t.out = protowire.AppendFixed32(tag(protowire.Fixed32Type), uint32(word))
	case fixed64, double:
		t.out = protowire.AppendFixed64(tag(protowire.Fixed64Type), word)
	default:
		t.out = appendBytes(t.out, field.number, content)
	}
	return err == nil
}

func parseWord(written string) (uint64, error) {
	switch written {
	case "true":
		return 1, nil
	case "false":
		return 0, nil
	}
	if signed, err := strconv.ParseInt(written, 10, 64); err == nil {
		return uint64(signed), nil
	}
	return strconv.ParseUint(written, 10, 64)
}
