package format

import (
	"bytes"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// ReadAsLog makes the decoder keep what it would refuse a record for,
// such as a repeated name or a value of another type, in _extra or else in the JSON column named others.
// It still refuses what breaks a constraint, or has no such column to go to.
func (d *Decoder) ReadAsLog(others string) {
	d.log, d.extra.lenient = true, true
	column := d.table.Find(others)
	if d.extra.column == schema.None && column != schema.None && d.table.Columns[column].Type == schema.JSON {
		d.extra.column = column
	}
}

// ReadAsDocuments is ReadAsLog for records whose senders know nothing of tables, and so mean nothing by _op.
func (d *Decoder) ReadAsDocuments() {
	d.ReadAsLog("")
	d.documents = true
}

// Unplaced appends those of a record's fields that have a value, but no column.
func (d *Decoder) Unplaced(dst []Field, r *Record) []Field {
	for i := range r.Fields {
		f := &r.Fields[i]
		if d.target(i, f.Name) < 0 && f.Kind != Null {
			dst = append(dst, *f)
		}
	}
	return dst
}

// keep puts a field among the extra ones, where the server would not have put it.
func (d *Decoder) keep(f *Field) error {
	d.row.Plain = false
	return d.extra.add(f)
}

// isOp reports whether a log's field _op says what to do with a row, rather than being the application's own.
func (d *Decoder) isOp(f *Field) bool {
	return d.table.Keyed() && !d.documents &&
		slices.Contains([]string{"", "upsert", "insert", "delete"}, string(f.Text))
}

func (d *Decoder) takeFromLog(column int, f *Field) error {
	v := &d.row.Values[column]
	if d.filled[column] == nil && len(d.fixed) == 0 {
		if d.convert(v, column, f) == nil && !mayBeRounded(v) {
			d.filled[column] = f
			return nil
		}
		*v = schema.Value{}
	}
	return d.takeUnusual(column, f)
}

func mayBeRounded(v *schema.Value) bool {
	return v.Type == schema.Double && math.Abs(v.Float()) >= 1<<53
}

// takeUnusual takes any field of a log, such as one that is repeated, does not fit, or may differ from what Fix gave.
func (d *Decoder) takeUnusual(column int, f *Field) error {
	earlier, v, canKeep := d.filled[column], &d.row.Values[column], d.extra.column != schema.None
	// Of fields for one column the last wins, but never over one that alone has the column's very name.
	switch name := d.table.Columns[column].Name; {
	case earlier == nil:
	case !canKeep:
		return errRepeated
	case string(earlier.Name) == name && string(f.Name) != name:
		return d.keep(f)
	}
	before := *v
	*v = schema.Value{}
	switch err := d.convert(v, column, f); {
	case err != nil && (!canKeep || d.mustFit(column, f)):
		return err
	case err != nil:
		if *v = before; d.row.Misfit == nil {
			d.row.Misfit = &RowError{Column: d.table.Columns[column].Name, Cause: err}
		}
		return d.keep(f)
	case !canKeep:
	case d.differsFromFixed(column, v):
		*v = before
		return d.keep(f)
	}
	if d.filled[column] = f; earlier != nil {
		_ = d.keep(earlier) // nothing is refused of a log
	}
	// The column has the nearest value, for sums, and the digits are kept beside it.
	if canKeep && mayBeRounded(v) && !fitsDouble(f.Text) {
		return d.keep(f)
	}
	return nil
}

// mustFit reports whether a value that does not fit its column costs the row.
func (d *Decoder) mustFit(column int, f *Field) bool {
	checked := slices.ContainsFunc(d.table.Checks, func(check schema.Predicate) bool {
		return slices.ContainsFunc(check.Refs(), func(r schema.Ref) bool { return r.Column == column })
	})
	// A number that was kept beside its column would be missing from sums, with nothing to say so.
	t, text := d.table.Columns[column].Type, bytes.TrimSpace(f.Text)
	isNumber := isPlainNumber(text) ||
		f.Kind <= Quoted && (digitPatterns[DecimalPoint].Match(text) || digitPatterns[DecimalComma].Match(text))
	// A document would be dated by its arrival, and say that its source has got that far.
	misdated := d.documents && column == d.table.Time && len(text) > 0
	return checked || misdated || !d.table.Nullable(column) ||
		t.IsNumber() && isNumber && !isAddress(text)
}

// differsFromFixed reports whether Fix has given another value to a column of a table with no key.
func (d *Decoder) differsFromFixed(column int, v *schema.Value) bool {
	for i := range d.fixed {
		if d.fixed[i].column == column {
			return !d.table.Keyed() && !v.IsNull() && schema.Compare(*v, d.fixed[i].value) != 0
		}
	}
	return false
}
