package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// rejectBytes is how much of a record is kept, and the most for its fields.
// Even with every byte escaped, the reject can then be uploaded.
const rejectBytes = 2 << 20

// RejectRow returns the row of hitherto.rejects for input that has no fields to retry.
// Its offset is given only with a file, and its line only if it has one.
func RejectRow(at time.Time, source, table, file string, r *Record, problem *RowError) []schema.Value {
	text := func(s string) schema.Value {
		if s == "" {
			return schema.Value{}
		}
		return schema.TextValue(strings.ToValidUTF8(s, "\ufffd"))
	}
	var line, offset schema.Value
	if problem.Line > 0 {
		line = schema.IntValue(problem.Line)
	}
	if file != "" && r.Offset != NoOffset {
		offset = schema.IntValue(r.Offset)
	}
	raw, cause := r.Raw, problem.Cause.Error()
	if len(raw) > rejectBytes {
		raw, cause = raw[:rejectBytes], fmt.Sprintf("%s (only the record's first %d MiB are kept here)",
			cause, rejectBytes>>20)
	}
	return []schema.Value{
		schema.TimeValue(at), text(source), text(table), text(file), line, text(problem.Column), text(cause),
		text(string(raw)), offset, {}, {},
	}
}

// RejectRow returns the row of hitherto.rejects for a record that was refused, with the fields for a retry.
// Its source is the record's own if that is valid, and otherwise the one given.
// named is the source in the fields, or nil.
func (d *Decoder) RejectRow(
	at time.Time, source, file string, r *Record, problem *RowError,
) (row []schema.Value, named []byte) {
	if r.Problem != nil {
		return RejectRow(at, source, d.table.Name, file, r, problem), nil
	}
	fields := d.fieldsOf(r)
	if d.table.Source != schema.None {
		named = d.row.Values[d.table.Source].Bytes
		if d.source == nil && schema.CheckName("source", named) == nil {
			source = string(named)
		}
	}
	row = RejectRow(at, source, d.table.Name, file, r, problem)
	if len(fields) <= rejectBytes {
		if checked, err := appendCompactJSON(nil, fields); err == nil {
			row[schema.RejectFields] = schema.Value{Type: schema.JSON, Bytes: checked}
		}
	}
	return row, named
}

// fieldsOf returns a record as an object that needs no style and no setting, only a table that fits it.
// It leaves in d.row what did fit.
func (d *Decoder) fieldsOf(r *Record) []byte {
	d.reset()
	clear(d.filled)
	var unfit, members []byte
	hasUnfit := make([]bool, len(d.table.Columns))
	for i := range r.Fields {
		f := &r.Fields[i]
		column := d.target(i, f.Name)
		switch err := d.take(column, f); {
		case err == nil, f.Kind == Null:
		case d.log && (errors.Is(err, errRepeated) || column == toOp):
			_ = d.keep(f) // nothing is refused of a log
		case column >= 0 && !errors.Is(err, errRepeated):
			d.row.Values[column], hasUnfit[column] = schema.Value{}, true
			unfit = d.styles[column].appendPlain(AppendName(unfit, d.table.Columns[column].Name), f)
		default:
			style := d.otherStyle(f.Name)
			unfit = style.appendPlain(AppendName(unfit, f.Name), f)
		}
	}
	_, _ = d.fill() // the reject has its cause
	if d.row.Delete {
		members = append(AppendName(members, schema.OpName), `"delete"`...)
	}
	for column, v := range d.row.Values {
		if !hasUnfit[column] && (!v.IsNull() || d.filled[column] != nil && d.row.saysNull(d.table, column)) {
			members = v.AppendJSON(AppendName(members, d.table.Columns[column].Name))
		}
	}
	if d.extra.column == schema.None && len(d.extra.object) > 0 {
		members = append(AppendName(members, schema.ExtraName), closeObject(d.extra.object)...)
	}
	return closeObject(append(members, unfit...))
}

// SetOtherStyle says how a field with no column is spelled, or with the name "" those of which nothing is known.
func (d *Decoder) SetOtherStyle(name string, style Style) {
	d.otherStyles[schema.FoldCase(name)] = style
}

func (d *Decoder) otherStyle(name []byte) Style {
	if style, known := d.otherStyles[schema.FoldCase(string(name))]; known {
		return style
	}
	return d.otherStyles[""]
}

// appendPlain appends a value as it was written,
// unless it is a number or a time that would be read otherwise without the style.
func (s *Style) appendPlain(dst []byte, f *Field) []byte {
	text := bytes.TrimSpace(f.Text)
	if f.Kind <= Quoted && s.NullWords && (len(text) == 0 || isNullWord(text)) {
		return append(dst, "null"...)
	}
	if f.Kind <= Quoted && s.Digits != Plain {
		if number, fits := s.Digits.plain(text); fits {
			return append(dst, number...)
		}
	}
	micros, err := s.Times.parse(text)
	if err == nil && f.Kind <= String && !isPlainNumber(text) {
		plain, err := new(Times).parse(text)
		if err != nil || plain != micros {
			return schema.Value{Type: schema.Timestamp, Word: micros}.AppendJSON(dst)
		}
	}
	dst, _ = appendValue(dst, f) // as a string, it is still as it was written
	return dst
}
