package format

import (
	"bytes"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// TakeSourceFrom makes each row's source what it has in a TEXT column, which need not be the source column.
// Unless local is "", it is the source of rows that have localhost there, or nothing.
func (d *Decoder) TakeSourceFrom(column int, local string) {
	if d.sourceFrom = column; local != "" {
		d.local = []byte(local)
	}
}

// NameNameless gives a source to the rows that have nothing in the column of TakeSourceFrom, ahead of its local. nil undoes that.
func (d *Decoder) NameNameless(source []byte) { d.nameless = source }

// ShareSourceName lets _extra, if the table has it, take a field that is called like the source column but does not
// name the source. Loggers use the word for the place in a program that wrote a line.
func (d *Decoder) ShareSourceName() {
	d.sharesSource = d.source != nil && d.extra.column != schema.None
}

func (d *Decoder) fillSource(values []schema.Value) error {
	v := &values[d.table.Source]
	if d.sourceFrom != schema.None {
		*v = values[d.sourceFrom]
		d.row.Plain = d.row.Plain && d.sourceFrom == d.table.Source
		if len(v.Bytes) == 0 && len(d.nameless) > 0 {
			*v, d.row.Plain = schema.Value{Type: schema.Text, Bytes: d.nameless}, false
		} else if d.local != nil && (len(v.Bytes) == 0 || string(v.Bytes) == "localhost" || string(v.Bytes) == "localhost.localdomain") {
			*v, d.row.Plain = schema.Value{Type: schema.Text, Bytes: d.local}, false
		}
	}
	return d.checkSource(v)
}

func (d *Decoder) checkSource(v *schema.Value) error {
	switch {
	case v.IsNull() && d.source == nil:
		return refusal.Errorf(refusal.MissingValue, "the row names no source, and none was given for all rows")
	case v.IsNull():
		*v = schema.Value{Type: schema.Text, Bytes: d.source}
	case d.source != nil && !bytes.Equal(v.Bytes, d.source):
		return fmt.Errorf("the row names source %s, but these rows are from %s", refusal.Excerpt(v.Bytes), refusal.Excerpt(d.source))
	}
	if err := schema.CheckName("source", v.Bytes); err != nil {
		return err
	}
	if pattern := d.table.Sources; pattern != "" && !schema.Matches(v.Bytes, []byte(pattern)) {
		return refusal.Errorf(refusal.FailedCheck, "source %s may not write here: the table takes sources like %s", refusal.Excerpt(v.Bytes), schema.QuoteText(pattern))
	}
	return nil
}
