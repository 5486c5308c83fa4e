package format

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// convertToBytes is convert for the types whose bytes are not the field's own.
func (d *Decoder) convertToBytes(v *schema.Value, t schema.Type, style *Style, f *Field) (err error) {
	d.row.Plain = d.row.Plain && f.Kind > Quoted && t.Item() != schema.Timestamp && t.Item() != schema.Date
	if v.Bytes = d.made[len(d.made):]; t.IsList() {
		err = d.parseList(v, t, style, f)
	} else {
		err = style.parseItem(v, t, f)
	}
	d.made = append(d.made, v.Bytes...) // which is mostly where they are
	return err
}

// parseItem is parse for any type that a list can have.
func (s *Style) parseItem(v *schema.Value, t schema.Type, f *Field) error {
	switch {
	case f.Kind == Null:
	case f.Kind == Nested:
		return fmt.Errorf("%s is not a %s", refusal.Excerpt(f.Text), t)
	case t == schema.Text:
		v.Type, v.Bytes = t, append(v.Bytes, f.Text...)
	case t == schema.Bytea: // in which spaces, and words such as NULL, are values
		return s.parse(v, t, &Field{Kind: String, Text: f.Text})
	default:
		return s.parse(v, t, f)
	}
	return nil
}

func (d *Decoder) parseList(v *schema.Value, t schema.Type, style *Style, f *Field) error {
	text := bytes.TrimSpace(f.Text)
	if f.Kind <= Quoted && (len(text) == 0 || style.NullWords && isNullWord(text)) {
		return nil
	}
	items := d.itemsOf(f.Kind, text)
	if items == nil {
		return fmt.Errorf(`%s is not a %s; write it like ["a","b"] or {a,b}`, refusal.Excerpt(f.Text), t)
	}
	n := 0
	for field, err := range items {
		item := schema.Value{Bytes: d.item[:0]}
		if n++; err == nil {
			err = style.parseItem(&item, t.Item(), &field)
		}
		if err != nil {
			return fmt.Errorf("item %d of the list: %w", n, err)
		}
		if v.Bytes, d.item = schema.AppendItem(v.Bytes, item), item.Bytes; len(v.Bytes) > MaxRecordBytes {
			return ErrTooLong
		}
	}
	v.Type = t
	return nil
}

// itemsOf yields those of an array of JSON's or PostgreSQL's. It returns nil for anything else.
func (d *Decoder) itemsOf(kind Kind, text []byte) iter.Seq2[Field, error] {
	if bytes.HasPrefix(text, []byte("[")) {
		return d.items.Elements(text)
	}
	items, ok := sqltext.ArrayItems(string(text))
	if !ok || kind == Nested {
		return nil
	}
	return func(yield func(Field, error) bool) {
		for _, item := range items {
			var f Field
			if item != nil {
				f = Field{Kind: String, Text: []byte(*item)}
			}
			if !yield(f, nil) {
				return
			}
		}
	}
}
