package format

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Quick decodes the next record of a CSV reader in one pass, without making a Record.
// That takes half the time. It returns nil, and takes nothing, unless the record is ordinary and good:
// use Next and Decode then.
// Call Begin if the decoder has had records from another reader.
func (d *Decoder) Quick(reader Reader) *Row {
	r, ok := reader.(*csvReader)
	if !ok || !d.direct || r.padded || r.lenient || r.width != len(d.targets) || r.width == 0 {
		return nil
	}
	d.reset()
	r.unescaped, r.fields = r.unescaped[:0], slices.Grow(r.fields[:0], r.width)[:r.width]
	raw := r.ordinaryRow(r.fields)
	if raw == nil {
		return nil
	}
	for i := range r.fields {
		if !d.takeQuickly(d.targets[i].column, &r.fields[i]) {
			return nil
		}
	}
	if _, err := d.completeRecord(); err != nil {
		return nil
	}
	r.pass(raw)
	d.row.Plain = false
	return &d.row
}

// ordinaryRow splits the next row into fields, which get no names, and returns it without its line end.
// It returns nil unless the row is valid text, has that many fields and an end, and needs no further look.
func (r *csvReader) ordinaryRow(fields []Field) (raw []byte) {
	b, start, end := r.soundLines(), 0, 0
	r.lines = 0
	for i := range fields {
		f := &fields[i]
		switch {
		case i > 0 && b[end] != r.separator, start == len(b), b[start] == ' ':
			return nil
		case b[start] == '"':
			if f.Text, end = r.unquote(b[start+1:]); end < 0 {
				return nil
			}
			f.Kind, end = Quoted, start+1+end
		default:
			end = fieldEnd(b, start, r.separator)
			if f.Kind, f.Text = Bare, b[start:end]; end == start {
				f.Kind = Null
			}
		}
		start = end + 1
	}
	if b[end] != '\n' && b[end] != '\r' || !r.startsOrdinaryRow(fields[0].Text) {
		return nil
	}
	return b[:end]
}

// pass moves on from what ordinaryRow has returned.
func (r *csvReader) pass(raw []byte) {
	r.pos += len(raw)
	r.pos, r.line, r.ended = r.pos+r.lineEnd(r.window()), r.line+r.lines+1, true
}

// startsOrdinaryRow reports whether a first field rules out a blank row, a header and a total.
func (r *csvReader) startsOrdinaryRow(first []byte) bool {
	return len(first) > 0 && ' ' < first[0] && first[0] < utf8.RuneSelf && string(first) != string(r.names[0]) &&
		(first[0] < 'A' || !isTotalLabel(bytes.TrimSpace(first)))
}

func (d *Decoder) takeQuickly(column int, f *Field) (ok bool) {
	v, style := &d.row.Values[column], &d.styles[column]
	switch t := d.table.Columns[column].Type; {
	case f.Kind == Null:
		return true
	case t == schema.Text:
		v.Type, v.Bytes = t, f.Text
		return true
	case t == schema.BigInt && style.Digits == Plain && style.doubt == nil:
		v.Type = t
		v.Word, ok = parseInt(f.Text)
		return ok
	}
	return d.convert(v, column, f) == nil
}

// soundLines returns the window up to its last LF, or nothing if that is not all UTF-8.
func (in *input) soundLines() []byte {
	if in.sound == 0 {
		b := in.window()
		b, in.sound = b[:bytes.LastIndexByte(b, '\n')+1], -1
		if len(b) > 0 && utf8.Valid(b) {
			in.sound = in.pos + len(b)
		}
	}
	return in.buf[in.pos:max(in.pos, in.sound)]
}
