package ingest

import (
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// before is what the lines of a file so far say of the next.
type before struct {
	// time is the last that a line had of its own, or NULL.
	time schema.Value
	// source is that of the last row of a log, if rows name their own.
	source string
}

func timeColumn(t *schema.Table) int {
	column := t.Find(logs.TimeColumn)
	if t.Time == schema.None && column != schema.None && t.Columns[column].Type == schema.Timestamp {
		return column
	}
	return t.Time
}

// messageColumn returns the name under which a log has its messages.
func messageColumn(columns []schema.Column) string {
	for _, name := range []string{logs.MessageColumn, "msg"} {
		if slices.ContainsFunc(columns, func(c schema.Column) bool {
			return schema.FoldCase(c.Name) == name && c.Type == schema.Text
		}) {
			return name
		}
	}
	return logs.MessageColumn
}

// Decode returns the row that Add would add. Like Add, it takes the record for the next of its file.
func (c *Converter) Decode(r *format.Record) (*format.Row, *format.RowError) {
	if c.timeColumn != schema.None {
		previous := c.before.time
		if previous.IsNull() {
			previous = c.follows
		}
		c.decoder.Date(c.timeColumn, previous, c.missingTime())
	}
	row, problem := c.decodeLine(r)
	if problem != nil {
		return nil, problem
	}
	if c.timeColumn != schema.None && !row.Undated && !row.Values[c.timeColumn].IsNull() {
		c.before.time = row.Values[c.timeColumn]
	}
	if c.options.Dialect != nil && c.options.SourceColumn != "" &&
		c.before.source != string(row.Values[c.table.Source].Bytes) {
		c.before.source = string(row.Values[c.table.Source].Bytes)
	}
	return row, nil
}

// LastTime returns the last time that a record since Start had of its own, or the zero time.
func (c *Converter) LastTime() time.Time {
	if c.before.time.IsNull() {
		return time.Time{}
	}
	return c.before.time.Time()
}

// missingTime is the time of the next row if it has none.
func (c *Converter) missingTime() schema.Value {
	switch {
	case c.options.Dialect == nil:
		return schema.Value{}
	case c.table.Keyed():
		return schema.TimeValue(c.read) // such rows are no sequence of events
	case c.before.time.IsNull():
		return c.undated
	}
	return c.before.time
}

// decodeLine makes a row even of a log's record that does not parse, unless the table has a key,
// which such a row would lack.
func (c *Converter) decodeLine(r *format.Record) (*format.Row, *format.RowError) {
	if c.options.Dialect == nil {
		return c.decoder.Decode(r)
	}
	if c.options.Source == "" {
		c.decoder.NameNameless(c.host)
	}
	row, problem := c.decoder.Decode(r)
	if problem == nil || c.table.Keyed() || errors.Is(r.Problem, format.ErrTooLong) {
		return row, problem
	}
	fields := r.Fields
	if r.Problem == nil {
		// HTCondor's table alone has no column in which to keep a time that cannot be read.
		if c.jobs == nil || problem.Column != logs.TimeColumn {
			return nil, problem
		}
		fields = slices.DeleteFunc(slices.Clone(fields), func(f format.Field) bool {
			return string(f.Name) == logs.TimeColumn
		})
	}
	if row = c.decodeAsMessage(r, fields); row == nil {
		return nil, problem
	}
	row.Plain, row.Misfit = false, problem
	return row, nil
}

// decodeAsMessage returns a row with a record's whole text for its message, or nil if the table takes none.
func (c *Converter) decodeAsMessage(r *format.Record, fields []format.Field) *format.Row {
	line := &c.asLine
	line.Line, line.Raw = r.Line, charset.Mend(r.Raw)
	line.Fields = slices.DeleteFunc(append(line.Fields[:0], fields...), func(f format.Field) bool {
		return string(f.Name) == string(c.message)
	})
	line.Fields = append(line.Fields, format.Field{Name: c.message, Kind: format.String, Text: line.Raw})
	if c.before.source != "" {
		c.decoder.NameNameless([]byte(c.before.source))
		defer c.decoder.NameNameless(nil)
	}
	row, problem := c.decoder.Decode(line)
	if problem != nil {
		// The text has it all, so the fields are not worth losing the row for.
		line.Fields = line.Fields[len(line.Fields)-1:]
		row, _ = c.decoder.Decode(line)
	}
	return row
}
