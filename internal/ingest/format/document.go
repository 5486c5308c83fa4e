package format

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/charset"
)

// Finder looks into records, and the objects in them.
type Finder struct{ inner *innerFinder }

type innerFinder struct {
	Finder
	parser ObjectParser
}

// Text returns the first string or number that is not empty at any of some paths, or nil. It is valid until the next
// call. The path host.name is a field of that name, or name in the object host.
func (f *Finder) Text(fields []Field, paths []string) []byte {
	for _, path := range paths {
		if text := f.at(fields, path); text != nil {
			return text
		}
	}
	return nil
}

// at prefers the very name to one in another case, and the last of a name, which is where filters add theirs.
func (f *Finder) at(fields []Field, path string) (otherCase []byte) {
	for i := range slices.Backward(fields) {
		field := &fields[i]
		n := len(field.Name)
		switch {
		case n > len(path) || !strings.EqualFold(path[:n], string(field.Name)):
		case n == len(path) && field.Kind != Nested && len(field.Text) > 0:
			if string(field.Name) == path {
				return field.Text
			}
			otherCase = field.Text
		case n < len(path) && path[n] == '.' && field.Kind == Nested:
			if f.inner == nil {
				f.inner = &innerFinder{}
			}
			members, _ := f.inner.parser.Parse(field.Text) // an array has none
			if text := f.inner.at(members, path[n+1:]); text != nil {
				return text
			}
		}
	}
	return otherCase
}

// Give adds a field, unless the last of that name has the text already. In a log, it takes the column from any other.
func (r *Record) Give(name string, text []byte) {
	for _, f := range slices.Backward(r.Fields) {
		if string(f.Name) == name {
			if bytes.Equal(f.Text, text) {
				return
			}
			break
		}
	}
	r.Fields = append(r.Fields, Field{Name: []byte(name), Kind: String, Text: text})
}

// Records yields those of a body, as NewUploadReader reads them, each time that it is used.
func Records(body []byte, f Format, e charset.Encoding) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		reader, err := NewUploadReader(bytes.NewReader(body), f, e)
		for err == nil {
			var record *Record
			record, err = reader.Next()
			if err == nil && (record == nil || !yield(record, nil)) {
				return
			}
		}
		yield(nil, err)
	}
}
