package format

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// ObjectParser splits one JSON object into fields.
type ObjectParser struct {
	// MaxFields limits an object, unless it is 0.
	MaxFields int
	fields    []Field
	unescaped []byte
}

func skipSpace(b []byte) []byte {
	for len(b) > 0 && b[0] <= ' ' && (b[0] == ' ' || b[0] == '\t' || b[0] == '\n' || b[0] == '\r') {
		b = b[1:]
	}
	return b
}

// skipByte takes a byte off b, with the space around it.
func skipByte(b []byte, c byte) ([]byte, bool) {
	b = skipSpace(b)
	if len(b) == 0 || b[0] != c {
		return b, false
	}
	return skipSpace(b[1:]), true
}

func malformed(rest []byte) error {
	if len(rest) == 0 {
		return errors.New("the JSON object is not closed")
	}
	return fmt.Errorf("the JSON is malformed at %s", refusal.Excerpt(rest))
}

// Parse returns the fields of an object in UTF-8, which are valid until the next call.
// With an error it leaves out the last that it came to, which may be cut short.
func (p *ObjectParser) Parse(object []byte) ([]Field, error) {
	if err := p.parse(object); err != nil {
		return p.fields[:max(0, len(p.fields)-1)], err
	}
	return p.fields, nil
}

func (p *ObjectParser) parse(b []byte) error {
	p.fields, p.unescaped = p.fields[:0], p.unescaped[:0]
	b, ok := skipByte(b, '{')
	if !ok {
		return fmt.Errorf("a row must be a JSON object, not %s", refusal.Excerpt(b))
	}
	for more := len(b) == 0 || b[0] != '}'; more; b, more = skipByte(b, ',') {
		p.fields = append(p.fields, Field{})
		if p.MaxFields > 0 && len(p.fields) > p.MaxFields {
			return fmt.Errorf("the object has more than %d fields", p.MaxFields)
		}
		f := &p.fields[len(p.fields)-1]
		if f.Name, b, ok = p.text(b); ok {
			b, ok = skipByte(b, ':')
		}
		if ok {
			b, ok = p.value(b, f)
		}
		if !ok {
			return malformed(b)
		}
	}
	b, ok = skipByte(b, '}')
	if !ok || len(b) > 0 {
		return malformed(b)
	}
	return nil
}

// Elements yields those of an array as fields with no names, each valid until the next. An error is the last.
func (p *ObjectParser) Elements(array []byte) iter.Seq2[Field, error] {
	return func(yield func(Field, error) bool) {
		b, ok := skipByte(array, '[')
		for more := ok && !bytes.HasPrefix(b, []byte("]")); more; b, more = skipByte(b, ',') {
			var f Field
			p.unescaped = p.unescaped[:0]
			if b, ok = p.value(b, &f); !ok {
				break
			} else if !yield(f, nil) {
				return
			}
		}
		rest, closed := skipByte(b, ']')
		if !ok || !closed || len(rest) > 0 {
			yield(Field{}, fmt.Errorf("the JSON array is malformed at %s", refusal.Excerpt(b)))
		}
	}
}

func (p *ObjectParser) value(b []byte, f *Field) (rest []byte, ok bool) {
	if len(b) > 0 && b[0] == '"' {
		f.Kind = String
		f.Text, rest, ok = p.text(b)
		return rest, ok
	}
	size := valueEnd(b)
	if size <= 0 {
		return b, false
	}
	switch f.Text = b[:size]; {
	case b[0] == '{' || b[0] == '[':
		f.Kind = Nested
	case isPlainNumber(f.Text):
		f.Kind = Number
	case string(f.Text) == "null":
		f.Kind, f.Text = Null, nil
	case string(f.Text) == "true" || string(f.Text) == "false":
		f.Kind = Bool
	case string(f.Text) == "NaN" || string(f.Text) == "Infinity" || string(f.Text) == "-Infinity":
		f.Kind = Number // not JSON, but what Python writes
	default:
		return b, false
	}
	return b[size:], true
}

// text reads the string that b starts with.
func (p *ObjectParser) text(b []byte) (text, rest []byte, ok bool) {
	if len(b) == 0 || b[0] != '"' {
		return nil, b, false
	}
	for i := plainTextEnd(b, 1); i < len(b); i = plainTextEnd(b, i+1) {
		switch b[i] {
		case '"':
			return b[1:i], b[i+1:], true
		case '\\':
			start, size := len(p.unescaped), stringEnd(b)
			if size < 0 {
				return nil, b, false
			}
			if p.unescaped, ok = appendUnescaped(p.unescaped, b[1:size-1]); !ok {
				return nil, b, false
			}
			return p.unescaped[start:], b[size:], true
		}
	}
	return nil, b, false
}
