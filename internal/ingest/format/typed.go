package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
)

// BatchesType is the media type of Batches. A server takes those of its own release and of earlier ones.
const BatchesType = "application/vnd.hitherto.batches.v1"

// BatchBytes is the size at which a batch is to be written, by SizeOf its rows.
// The limits on reading one follow from it.
const (
	BatchBytes    = 1 << 20
	maxBatchBytes = 4*BatchBytes + MaxRecordBytes
	maxBatchCells = BatchBytes
)

// AppendBatch appends rows in the format Batches:
// each batch's size, in four bytes that no compressed file starts with, and its encoding.
func AppendBatch(dst []byte, rows *schema.Batch) []byte {
	start := len(dst)
	dst = codec.AppendBatch(append(dst, 0, 0, 0, 0), rows)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// ReadBatch replaces rows with the next batch, or returns io.EOF. Their values have yet to pass DecodeValues.
func ReadBatch(r io.Reader, buf *bytes.Buffer, rows *schema.Batch) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxBatchBytes {
		return codec.ErrMalformed
	}
	buf.Reset()
	switch _, err := buf.ReadFrom(io.LimitReader(r, int64(size))); {
	case err != nil:
		return err
	case buf.Len() < int(size):
		return io.ErrUnexpectedEOF
	}
	// Columns that the sender does not know of take memory, but none of its bytes.
	if count, _ := binary.Uvarint(buf.Bytes()); count > maxBatchCells/uint64(len(rows.Vectors)) {
		return codec.ErrMalformed
	}
	rows.Reset()
	err := codec.DecodeBatch(rows, buf.Bytes(), 0)
	*rows.Seqs() = schema.Vector{Type: schema.BigInt, Words: rows.Seqs().Words}
	clear(rows.Seqs().Words) // they are not the sender's to give
	return err
}

// DecodeValues is Decode for a row that is typed already, with a value for each column. It trusts none of them.
func (d *Decoder) DecodeValues(values []schema.Value, deleted bool, line int64) (*Row, *RowError) {
	d.extra.reset()
	d.row.Delete, d.made = deleted, d.made[:0]
	switch {
	case len(values) != len(d.table.Columns):
		return nil, &RowError{Line: line, Cause: fmt.Errorf("the row has %d values", len(values))}
	case deleted && !d.table.Keyed():
		return nil, &RowError{Line: line, Cause: d.errNoKey()}
	case SizeOf(values) > MaxRecordBytes:
		return nil, &RowError{Line: line, Cause: ErrTooLong}
	}
	for i := range values {
		if err := d.takeValue(&d.row.Values[i], &values[i], d.table.Columns[i].Type); err != nil {
			return nil, &RowError{line, d.table.Columns[i].Name, err}
		}
	}
	if column, err := d.complete(); err != nil {
		return nil, &RowError{line, d.table.Columns[column].Name, err}
	}
	return &d.row, nil
}

func (d *Decoder) takeValue(v, given *schema.Value, t schema.Type) error {
	switch *v = *given; {
	case v.Type == schema.Null:
		*v = schema.Value{}
	case v.Type != t:
		return fmt.Errorf("a %s is not a %s", v.Type, t)
	case t == schema.JSON && utf8.Valid(v.Bytes):
		*v = schema.Value{}
		return d.convertJSON(v, t, &Field{Kind: Nested, Text: given.Bytes})
	case t == schema.Double && math.IsNaN(v.Float()):
		*v = schema.FloatValue(math.NaN()) // so that equal keys have equal bits
	case t != schema.BigInt:
		return v.Validate()
	}
	return nil
}

// Admits reports whether DecodeValues would take each row of a batch just as it is, and none is a delete.
// It is much quicker.
func (d *Decoder) Admits(rows *schema.Batch) bool {
	for i, c := range d.table.Columns {
		if rows.Vectors[i].Type != c.Type || !isSound(&rows.Vectors[i]) {
			return false
		}
	}
	deletes, isSet := rows.Deletes(), func(word int64) bool { return word != 0 }
	return len(deletes.Nulls) == 0 && !slices.ContainsFunc(deletes.Words, isSet) && d.keepsRules(rows)
}

// isSound reports whether takeValue would change and refuse nothing.
func isSound(v *schema.Vector) bool {
	for i, null := range v.Nulls {
		if null && (v.Type.HasBytes() && len(v.Bytes(i)) > 0 || !v.Type.HasBytes() && v.Words[i] != 0) {
			return false
		}
	}
	within := func(least, greatest int64) bool {
		return !slices.ContainsFunc(v.Words, func(word int64) bool { return word < least || word > greatest })
	}
	switch v.Type {
	case schema.Boolean:
		return within(0, 1)
	case schema.Timestamp:
		return within(earliest, latest)
	case schema.Double:
		return !slices.ContainsFunc(v.Words, func(word int64) bool {
			return math.IsNaN(math.Float64frombits(uint64(word)))
		})
	case schema.Text:
		splits := func(end uint32) bool { return int(end) < len(v.Data) && !utf8.RuneStart(v.Data[end]) }
		return utf8.Valid(v.Data) && !slices.ContainsFunc(v.Ends, splits)
	case schema.JSON:
		return len(v.Nulls) == v.Len() && !slices.Contains(v.Nulls, false)
	case schema.BigInt:
		return true
	}
	for i := range v.Len() {
		if v.At(i).Validate() != nil {
			return false
		}
	}
	return true
}

// keepsRules reports whether every row passes Check, and needs nothing filled in.
func (d *Decoder) keepsRules(rows *schema.Batch) bool {
	t := d.table
	if rows.Size() > MaxRecordBytes {
		return false
	}
	for i := range t.Columns {
		if !t.Nullable(i) && slices.Contains(rows.Vectors[i].Nulls, true) {
			return false
		}
	}
	for i := 0; i < rows.Len() && (t.Source != schema.None || len(t.Checks) > 0); i++ {
		if _, err := d.Check(rows.Row(i, d.row.Values), false); err != nil {
			return false
		}
	}
	return !t.IsSystem()
}

// SizeOf returns about how many bytes a row takes in a batch.
func SizeOf(row []schema.Value) int {
	size := 8 * len(row)
	for i := range row {
		size += len(row[i].Bytes)
	}
	return size
}

// RecordOf returns a row that DecodeValues has refused as a record, to be rejected by.
func (d *Decoder) RecordOf(values []schema.Value, deleted bool) *Record {
	row := &Row{Values: values[:min(len(values), len(d.table.Columns))], Delete: deleted}
	r := &Record{Offset: NoOffset, Raw: TrimLine(NewRowEncoder(d.table, true).Append(nil, row))}
	if r.Fields, r.Problem = new(ObjectParser).Parse(r.Raw); !utf8.Valid(r.Raw) {
		r.Problem = schema.ErrNotUTF8
	}
	return r
}
