package format

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// SetNow gives the time for a column's DEFAULT now(). It starts as that at which the decoder was made.
func (d *Decoder) SetNow(now time.Time) {
	d.declared = d.declared[:0]
	for i := range d.table.Columns {
		if declared := d.table.Columns[i].Default; declared != nil {
			d.declared = append(d.declared, columnValue{i, declared.At(now)})
		}
	}
}

// fillLacking gives the columns for which a record has no field, not even a null, their DEFAULTs.
func (d *Decoder) fillLacking() {
	for _, c := range d.declared {
		v := &d.row.Values[c.column]
		if d.filled[c.column] == nil && v.IsNull() && (!d.row.Delete || d.table.Identifies(c.column)) {
			*v, d.row.Defaulted = c.value, append(d.row.Defaulted, c.column)
		}
	}
}

// FillNulls gives a typed row its DEFAULTs, for a sender that has no way to say NULL.
func (d *Decoder) FillNulls(row []schema.Value) {
	for _, c := range d.declared {
		if row[c.column].IsNull() {
			row[c.column] = c.value
		}
	}
}

// saysNull reports whether a column's NULL has to be written out, since a field that is left out means another value.
func (r *Row) saysNull(t *schema.Table, column int) bool {
	return t.Columns[column].Default != nil && !r.Delete
}
