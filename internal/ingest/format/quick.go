package format

import (
	"bytes"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Quick decodes the next record of a CSV reader in one pass, without making a Record.
// That takes half the time. It returns nil, and takes nothing, unless the record is ordinary and good: use Next and Decode then.
// The decoder must not have had records from another reader.
func (d *Decoder) Quick(reader Reader) *Row {
	r, ok := reader.(*csvReader)
	if !ok || !d.direct || r.padded || r.lenient || r.width != len(d.targets) {
		return nil
	}
	d.reset()
	r.lines, r.unescaped = 0, r.unescaped[:0]
	b, size := r.soundLines(), 0
	for i := range d.targets {
		f, end := Field{Kind: Bare}, 0
		switch {
		case size == len(b) || b[size] == ' ':
			return nil
		case b[size] == '"':
			if f.Text, end = r.unquote(b[size+1:]); end < 0 {
				return nil
			}
			f.Kind, end = Quoted, size+1+end
		default:
			end = fieldEnd(b, size, r.separator)
			f.Text = b[size:end]
		}
		if last := i == len(d.targets)-1; !last && b[end] != r.separator || last && b[end] != '\n' && b[end] != '\r' ||
			i == 0 && !r.startsOrdinaryRow(f.Text) || !d.takeQuickly(d.targets[i].column, &f) {
			return nil
		}
		size = end + 1
	}
	if _, err := d.complete(); err != nil {
		return nil
	}
	size += r.lineEnd(b[size-1:]) - 1
	r.pos, r.line, r.ended, d.row.Plain = r.pos+size, r.line+r.lines+1, true, false
	return &d.row
}

// startsOrdinaryRow reports whether a first field rules out a blank row, a header and a total.
func (r *csvReader) startsOrdinaryRow(first []byte) bool {
	return len(first) > 0 && ' ' < first[0] && first[0] < utf8.RuneSelf && string(first) != string(r.names[0]) &&
		!isTotalLabel(bytes.TrimSpace(first))
}

func (d *Decoder) takeQuickly(column int, f *Field) (ok bool) {
	v, style := &d.row.Values[column], &d.styles[column]
	switch t := d.table.Columns[column].Type; {
	case f.Kind == Bare && len(f.Text) == 0:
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
		if b, in.sound = b[:bytes.LastIndexByte(b, '\n')+1], -1; len(b) > 0 && utf8.Valid(b) {
			in.sound = in.pos + len(b)
		}
	}
	return in.buf[in.pos:max(in.pos, in.sound)]
}
