package query

import (
	"encoding/json"
	"errors"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/distinct"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A page of an answer ends once it has so many rows or bytes.
const pageRows, pageBytes = 64 << 10, 2 << 20

// Field is a column of an answer, as a file of columns has it: with a name of its own, and in one of our types.
type Field struct {
	Name string
	Type schema.Type
	// Zoneless is set for times that are on a clock, and are not instants.
	Zoneless bool
}

// StoredType returns the type of column that holds values of one of the engine's types.
func StoredType(name string) schema.Type {
	if t, ok := schema.ParseType(name); ok {
		return t
	}
	switch item, isList := strings.CutSuffix(name, "[]"); {
	case isList:
		if t, ok := schema.ListOf(StoredType(item)); ok {
			return t
		}
		return schema.JSON
	case strings.HasSuffix(name, "INT") || strings.HasSuffix(name, "INTEGER"):
		return schema.BigInt
	case name == "FLOAT":
		return schema.Double
	case name == "TIMESTAMP":
		return schema.Timestamp
	}
	return schema.Text
}

var wideIntegers = strings.NewReplacer("HUGEINT", "DECIMAL(38,0)", "UBIGINT", "DECIMAL(20,0)")

// Fields describes the vectors of Pages.
func (a *Answer) Fields() (fields []Field) {
	var all []string
	for _, c := range a.Columns {
		all = append(all, c.Name)
	}
	for i, name := range distinct.Names(all) {
		t := a.Columns[i].Type
		zoneless := strings.TrimSuffix(t, "[]") == "TIMESTAMP"
		fields = append(fields, Field{name, StoredType(wideIntegers.Replace(t)), zoneless})
	}
	return fields
}

// Pages yields the rows by columns, in place of Next. Each page is valid until the next, and an error is the last.
func (a *Answer) Pages() iter.Seq2[[]schema.Vector, error] {
	return func(yield func([]schema.Vector, error) bool) {
		var page []schema.Vector
		for _, f := range a.Fields() {
			page = append(page, schema.Vector{Type: f.Type})
		}
		for {
			if err := a.fill(page); err != nil {
				yield(nil, err)
				return
			}
			if page[0].Len() == 0 || !yield(page, nil) {
				return
			}
		}
	}
}

// pagedRows are the engine's.
type pagedRows interface{ TakePage() []schema.Vector }

func (a *Answer) fill(page []schema.Vector) (err error) {
	for i := range page {
		page[i].Reset()
	}
	paged, _ := a.Rows.(pagedRows)
	for size := 0; size < pageBytes && page[0].Len() < pageRows && a.Next(); {
		var taken []schema.Vector
		if size = 0; paged != nil {
			taken = paged.TakePage()
		}
		for i := range page {
			if taken == nil {
				err = a.appendCell(&page[i], i)
			} else {
				err = appendVector(&page[i], &taken[i], a.Columns[i].Type)
			}
			if err != nil {
				return refusal.Errorf(refusal.BadSQL, "column %s cannot be written as %s: %w; cast it to TEXT",
					refusal.Excerpt(a.Columns[i].Name), page[i].Type, err)
			}
			size += page[i].Size()
		}
	}
	return a.Err()
}

func (a *Answer) appendCell(to *schema.Vector, column int) error {
	from := a.Columns[column].Type
	if !to.Type.IsList() && (to.Type == schema.JSON || from == to.Type.String()) {
		v := a.Value(column, to.Type)
		if v.IsNull() || v.Type == to.Type {
			to.Append(v)
			return nil
		}
	}
	v, err := fromJSON(a.AppendJSON(nil, column), to.Type, from)
	to.Append(v)
	return err
}

var errInfinite = errors.New("it has an infinite time")

func appendVector(to, from *schema.Vector, engineType string) error {
	if from.Type != to.Type { // which the engine has printed
		for row := range from.Len() {
			v, err := fromJSON(from.At(row).AppendJSON(nil), to.Type, engineType)
			if err != nil {
				return err
			}
			to.Append(v)
		}
		return nil
	}
	if !from.Type.HasBytes() {
		for row, null := range from.Nulls {
			if null { // its word is whatever was in the engine's memory, perhaps from another user's query
				from.Words[row] = 0
			}
		}
	}
	if hasInfinity(from) {
		return errInfinite
	}
	to.AppendRange(from, 0, from.Len())
	return nil
}

func hasInfinity(v *schema.Vector) bool {
	t := v.Type.Item()
	if t != schema.Timestamp && t != schema.Date {
		return false
	}
	for _, word := range v.Words {
		if (schema.Value{Type: v.Type, Word: word}).Infinity() != 0 {
			return true
		}
	}
	for row := range v.Ends {
		for item := range v.At(row).Items() {
			if item.Infinity() != 0 {
				return true
			}
		}
	}
	return false
}

// fromJSON reads a cell back, for the few types that come in no other way.
func fromJSON(cell []byte, t schema.Type, engineType string) (v schema.Value, err error) {
	text := string(cell)
	if text == "null" {
		return v, nil
	} else if cell[0] == '"' {
		_ = json.Unmarshal(cell, &text) // it is a string
	}
	switch v.Type = t; {
	case t.IsList():
		var items []json.RawMessage
		err = json.Unmarshal(cell, &items)
		for i := 0; i < len(items) && err == nil; i++ {
			var item schema.Value
			item, err = fromJSON(items[i], t.Item(), engineType)
			v.Bytes = schema.AppendItem(v.Bytes, item)
		}
	case t == schema.Text || t == schema.JSON:
		v.Bytes = []byte(text)
	case t == schema.Boolean:
		v = schema.BoolValue(text == "true")
	case t == schema.BigInt:
		v.Word, err = strconv.ParseInt(text, 10, 64)
	case t == schema.Double:
		f, bits := 0.0, 64
		if strings.HasPrefix(engineType, "FLOAT") {
			bits = 32
		}
		f, err = strconv.ParseFloat(text, bits)
		v = schema.FloatValue(f)
	case t == schema.Timestamp:
		var at time.Time
		at, err = time.Parse(time.RFC3339Nano, text)
		v = schema.TimeValue(at)
	default:
		err = v.Parse(t, []byte(text))
	}
	return v, err
}
