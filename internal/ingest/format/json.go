package format

import (
	"bytes"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// jsonReader reads objects: one to a line, or else in any layout, in an array or not.
// By lines, a malformed record costs only its own line.
type jsonReader struct {
	*input
	ObjectParser
	byLines bool
	// next is what may come before the next record, when not reading by lines.
	next   arrayState
	record Record
}

type arrayState uint8

const (
	outsideArray arrayState = iota
	firstElement
	afterElement
	afterComma
)

func newJSONReader(in *input, f Format) *jsonReader {
	return &jsonReader{input: in, byLines: isByLines(in.window(), f)}
}

// JSONDocument returns a reader of the text if that starts as an array or as an object of several lines,
// and otherwise nil.
func (l *Lines) JSONDocument() Reader {
	if isByLines(l.window(), NDJSON) {
		return nil
	}
	return &jsonReader{input: l.input}
}

func isByLines(start []byte, f Format) bool {
	start = bytes.TrimSpace(start)
	firstLine := start
	if end := bytes.IndexAny(start, "\r\n"); end >= 0 {
		firstLine = bytes.TrimSpace(start[:end])
	}
	return f == NDJSON && !startsJSONArray(start) && string(firstLine) != "{" ||
		bytes.HasPrefix(start, []byte("{")) && valueEnd(firstLine) == len(firstLine)
}

func (r *jsonReader) Next() (*Record, error) {
	for {
		size, err := r.findRecord()
		switch {
		case err != nil:
			return nil, err
		case size > 0:
			raw, mended := r.mend(r.window()[:size])
			fields, problem := r.Parse(raw)
			if mended && r.notText != nil {
				fields, problem = nil, r.notText
			}
			r.record.Line, r.record.Fields, r.record.Raw, r.record.Problem = r.line, fields, raw, problem
			r.record.Offset = r.offset()
			if r.pos += size; !r.byLines {
				r.line += countLines(raw)
			}
			r.record.End = Ended
			if problem != nil && r.eof && len(r.window()) == 0 {
				r.record.End = CutShort
			}
			return &r.record, nil
		case !r.eof:
			if err := r.fill(); err != nil {
				return nil, err
			}
		case len(r.window()) > 0 || r.next != outsideArray:
			return nil, errorAt(r.line, "the JSON ends before a bracket or a quote is closed")
		default:
			return nil, nil
		}
	}
}

// findRecord moves to the next record and returns its size, or 0 if it is not all in the window.
func (r *jsonReader) findRecord() (int, error) {
	for b := r.window(); len(b) > 0; b = r.window() {
		switch c := b[0]; {
		case c == '\n' || c == '\r':
			end := r.lineEnd(b)
			if end < 0 {
				return 0, nil
			}
			r.pos, r.line = r.pos+end, r.line+1
		case c == ' ' || c == '\t':
			r.pos++
		case r.byLines, r.next == outsideArray && c != '{' && c != '[':
			return r.lineSize(b), nil
		case c == '[' && r.next == outsideArray:
			r.pos, r.next = r.pos+1, firstElement
		case c == ']' && r.next != outsideArray:
			r.pos, r.next = r.pos+1, outsideArray
		case c == ',' && r.next == afterElement:
			r.pos, r.next = r.pos+1, afterComma
		case r.next == afterElement || valueEnd(b) == 0:
			return 0, errorAt(r.line, "the JSON is malformed at %s", refusal.Excerpt(b))
		default:
			size := valueEnd(b)
			if size < 0 || size == len(b) && !r.eof {
				return 0, nil
			}
			if r.next != outsideArray {
				r.next = afterElement
			}
			return size, nil
		}
	}
	return 0, nil
}

func (r *jsonReader) lineSize(b []byte) int {
	end := bytes.IndexByte(b, '\n')
	if end >= 0 {
		b = b[:end]
	}
	switch cr := bytes.IndexByte(b, '\r'); {
	case cr >= 0:
		return cr
	case end >= 0 || r.eof:
		return len(b)
	}
	return 0
}

// ObjectEnd returns the size of the JSON object that b starts with and of the space after it,
// or len(b) if there is none.
func ObjectEnd(b []byte) int {
	object := skipSpace(b)
	size := valueEnd(object)
	if size <= 0 || object[0] != '{' {
		return len(b)
	}
	return len(b) - len(skipSpace(object[size:]))
}

// valueEnd returns the size of the JSON value that b starts with, or -1 if b ends
// first. It only pairs quotes and brackets, and checks nothing else.
func valueEnd(b []byte) int {
	depth := 0
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			size := stringEnd(b[i:])
			if size < 0 {
				return -1
			}
			if i += size - 1; depth == 0 {
				return i + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth <= 0 {
				return i + 1 + depth
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	if depth > 0 {
		return -1
	}
	return len(b)
}

// stringEnd returns the size of the string that b starts with, quotes included, or -1.
func stringEnd(b []byte) int {
	for i := plainTextEnd(b, 1); i < len(b); i = plainTextEnd(b, i+1) {
		switch b[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return -1
}
