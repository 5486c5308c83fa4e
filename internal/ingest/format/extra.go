package format

import (
	"bytes"
	"fmt"
	"hash/maphash"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// extra gathers the fields of one record that are not columns, for the column _extra.
type extra struct {
	column int
	// lenient is set for logs. It numbers a name that is repeated and keeps as text what is not JSON,
	// and reworked says that it did.
	lenient, reworked bool
	object            []byte
	nested            bool
	// names counts hashes, so that noticing a repeat allocates nothing.
	names  map[uint64]int
	seed   maphash.Seed
	parser ObjectParser
}

func newExtra(t *schema.Table) extra {
	return extra{column: t.Find(schema.ExtraName), names: map[uint64]int{}, seed: maphash.MakeSeed()}
}

func (e *extra) reset() {
	if len(e.names) > 0 {
		e.object, e.nested, e.reworked = e.object[:0], false, false
		clear(e.names)
	}
}

func (e *extra) add(f *Field) error {
	hash := maphash.Bytes(e.seed, f.Name)
	if e.names[hash]++; e.names[hash] > 1 {
		if !e.lenient {
			return errRepeated
		}
		e.reworked = true
		return e.add(&Field{Name: fmt.Appendf(nil, "%s_%d", f.Name, e.names[hash]), Kind: f.Kind, Text: f.Text})
	}
	object, err := appendValue(AppendName(e.object, f.Name), f)
	if err != nil && !e.lenient {
		return err
	}
	e.object, e.nested, e.reworked = object, e.nested || f.Kind == Nested, e.reworked || err != nil
	return nil
}

// AppendName appends a comma, and the start of a JSON object's member.
func AppendName[T string | []byte](dst []byte, name T) []byte {
	return append(schema.AppendJSONString(append(dst, ','), name), ':')
}

// appendValue appends a field's value as JSON.
// With an error, which says that it is none, it has appended it as a string.
func appendValue(dst []byte, f *Field) ([]byte, error) {
	switch {
	case f.Kind == Null:
		return append(dst, "null"...), nil
	case f.Kind <= String:
		return schema.AppendJSONString(dst, f.Text), nil
	case f.Kind == Bool, f.Kind == Number && isPlainNumber(f.Text):
		return append(dst, f.Text...), nil
	}
	longer, err := appendCompactJSON(dst, f.Text)
	if err != nil {
		return schema.AppendJSONString(dst, f.Text), err
	}
	return longer, nil
}

// closeObject makes an object of members that each start with a comma.
func closeObject(members []byte) []byte {
	if len(members) == 0 {
		return append(members, "{}"...)
	}
	members[0] = '{'
	return append(members, '}')
}

// finish puts the fields, if there are any, in a row, together with what the record itself has for the column.
func (e *extra) finish(row []schema.Value) error {
	if len(e.object) == 0 || e.column == schema.None {
		return nil
	}
	if own := row[e.column]; !own.IsNull() {
		fields := []Field{{Name: []byte(schema.ExtraName), Kind: Nested, Text: own.Bytes}}
		if bytes.HasPrefix(own.Bytes, []byte("{")) {
			fields, _ = e.parser.Parse(own.Bytes) // it was checked when it was taken
		}
		for i := range fields {
			if err := e.add(&fields[i]); err != nil {
				return fmt.Errorf("%q: %w", fields[i].Name, err)
			}
		}
	}
	e.object = closeObject(e.object)
	row[e.column] = schema.Value{Type: schema.JSON, Bytes: e.object}
	// The object is one level deeper than its values, which may be one too many.
	if e.nested && len(e.object) > 2*maxJSONDepth {
		_, err := appendCompactJSON(nil, e.object)
		return err
	}
	return nil
}
