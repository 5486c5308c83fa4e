package format

import (
	"github.com/hitherto-db/hitherto/internal/schema"
)

// TakeSourceFrom makes each row's source what it has in a TEXT column, which need not be the source column.
// Unless local is "", it is the source of rows that have localhost there, or nothing.
func (d *Decoder) TakeSourceFrom(column int, local string) {
	if d.sourceFrom = column; local != "" {
		d.local = []byte(local)
	}
}

// NameNameless gives a source to the rows that have nothing in the column of TakeSourceFrom, ahead of its local.
// nil undoes that.
func (d *Decoder) NameNameless(source []byte) { d.nameless = source }

// ShareSourceName lets _extra, if the table has it, take a field that is called like the source column but does not
// name the source. Loggers use the word for the place in a program that wrote a line.
func (d *Decoder) ShareSourceName() {
	d.sharesSource = d.source != nil && d.extra.column != schema.None
}

func (d *Decoder) fillSource(values []schema.Value) {
	v := &values[d.table.Source]
	if d.sourceFrom != schema.None {
		*v = values[d.sourceFrom]
		d.row.Plain = d.row.Plain && d.sourceFrom == d.table.Source
		if len(v.Bytes) == 0 && len(d.nameless) > 0 {
			*v, d.row.Plain = schema.Value{Type: schema.Text, Bytes: d.nameless}, false
		} else if d.local != nil &&
			(len(v.Bytes) == 0 || string(v.Bytes) == "localhost" || string(v.Bytes) == "localhost.localdomain") {
			*v, d.row.Plain = schema.Value{Type: schema.Text, Bytes: d.local}, false
		}
	}
	if v.IsNull() && d.source != nil {
		*v = schema.Value{Type: schema.Text, Bytes: d.source}
	}
}
