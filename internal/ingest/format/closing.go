package format

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var errTotal = errors.New(
	"this is the total of the rows above it, and would double their sums. Leave it out; or if it is a row, move it up")

// ClosingTotal finds a Total at the end of an upload, which can be read only once.
// It adds up the rows as they are in their batches, which costs far less than to do so from their text.
type ClosingTotal struct {
	table *schema.Table
	// reader is nil unless the upload is CSV.
	reader  *csvReader
	columns []totalColumn
	above   int64
}

// NewClosingTotal returns one for the rows that a reader has for a table.
func NewClosingTotal(t *schema.Table, reader Reader) ClosingTotal {
	csv, _ := reader.(*csvReader)
	return ClosingTotal{table: t, reader: csv}
}

// Add takes in rows that Check will not be shown.
func (c *ClosingTotal) Add(rows *schema.Batch) {
	if c.reader == nil || rows == nil {
		return
	}
	if c.above += int64(rows.Len()); c.columns == nil {
		c.columns = make([]totalColumn, len(c.table.Columns))
	}
	for i, v := range rows.Columns() {
		c.columns[i].addVector(&v)
	}
}

func (c *totalColumn) addVector(v *schema.Vector) {
	c.filled += int64(v.Len())
	for _, null := range v.Nulls {
		if null {
			c.filled--
		}
	}
	var sum float64
	switch {
	case v.Type.IsDecimal():
		for i := range v.Len() {
			sum += v.At(i).Int128().Float() / math.Pow10(v.Type.Scale())
		}
	case v.Type == schema.BigInt:
		for _, word := range v.Words {
			sum += float64(word)
		}
	case v.Type == schema.Double:
		for _, word := range v.Words {
			sum += math.Float64frombits(uint64(word))
		}
	}
	c.sums[DecimalPoint] += sum
}

// Check takes the reader's latest record, and returns the one to use in its place. That has a Problem
// if it closes the upload with the total of the rows so far, which are those that were added and some more.
func (c *ClosingTotal) Check(r *Record, more *schema.Batch) (*Record, error) {
	if c.reader == nil {
		return r, nil
	}
	total := NewTotal(c.reader, r)
	if total == nil || c.isMeant(r) {
		return r, nil
	}
	last, err := c.reader.onlyBlanksLeft()
	if err != nil || !last {
		return &total.Row, err
	}
	c.Add(more)
	if total.above = c.above; c.above == 0 {
		return &total.Row, nil
	}
	for i, f := range total.Row.Fields {
		// A blank that the table does not take for NULL is no sign.
		column := FindColumn(c.table, string(f.Name))
		if column != schema.None && (!isBlank(f) || f.Kind == Null && column != c.table.Source) {
			total.columns[i] = c.columns[column]
		}
	}
	if total.SumsUp() {
		total.Row.Problem, total.Row.Fields = errTotal, nil
	}
	return &total.Row, nil
}

// isMeant reports whether a row is data whatever its numbers. It is if it has an _op, or if its
// label is in lower case and no source, as when a machine sends used, free and total.
func (c *ClosingTotal) isMeant(r *Record) bool {
	if slices.ContainsFunc(r.Fields, func(f Field) bool { return string(f.Name) == schema.OpName && !isBlank(f) }) {
		return true
	}
	label := r.Fields[labelOf(r)]
	isSource := c.table.Source != schema.None && FindColumn(c.table, string(label.Name)) == c.table.Source
	return !isSource && bytes.Equal(label.Text, bytes.ToLower(label.Text))
}

// onlyBlanksLeft reports whether the latest record is the last. That record is no longer valid then.
func (r *csvReader) onlyBlanksLeft() (bool, error) {
	for len(bytes.TrimLeft(r.window(), " \t\r\n\x1a"+string(r.separator))) == 0 {
		if r.eof {
			return true, nil
		}
		if err := r.fill(); err != nil {
			return false, err
		}
	}
	return false, nil
}
