package tablefile

import (
	"errors"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// ErrIrregular means that a path has a value which is not plainly of the type that was asked for.
var ErrIrregular = errors.New("a JSON path has values of several types")

// PathColumn asks for the values at a path of a JSON column, as if they were a column of some type.
type PathColumn struct {
	Column int
	Keys   []string
	Type   schema.Type
}

func (p PathColumn) path() Path { return PathTo(p.Column, p.Keys) }

// IsIn reports whether a file stores just that.
func (p PathColumn) IsIn(f *File) bool {
	kind, stored := f.Traits.Paths[p.path()]
	return stored && kind.Type() == p.Type
}

var widestKinds = map[schema.Type]Kind{
	schema.Boolean: Booleans, schema.BigInt: Int64s, schema.Double: Numbers, schema.Text: Texts,
}

// Extract returns what a file would store of some documents.
func (p PathColumn) Extract(documents *schema.Vector) (schema.Vector, error) {
	var x extractor
	m := x.member(p.Keys)
	m.kind, m.values.Type = widestKinds[p.Type], p.Type
	for row := range documents.Len() {
		x.extract(documents.Bytes(row), row)
	}
	m.padTo(documents.Len())
	if m.kind == "" || p.path() == "" {
		return m.values, ErrIrregular
	}
	return m.values, nil
}
