package schema

import (
	"bytes"
	"slices"
)

// Batch holds rows of one table, column by column.
type Batch struct {
	// Vectors holds the table's columns, then _seq and _deleted.
	Vectors []Vector
	// Table is the definition that it was made for, which says what stored rows lack.
	Table *Table
}

// SeqColumn stands for _seq in a list of column numbers.
const SeqColumn = -1

// NewBatch returns an empty batch for the table.
func NewBatch(t *Table) *Batch {
	b := &Batch{Vectors: make([]Vector, len(t.Columns)+2), Table: t}
	for i, c := range t.Columns {
		b.Vectors[i].Type = c.Type
	}
	b.Seqs().Type, b.Deletes().Type = BigInt, Boolean
	return b
}

// NewSmallBatch is NewBatch with room for a few short rows, in a few allocations however many columns there are.
func NewSmallBatch(t *Table, rows int) *Batch {
	const textBytes = 16
	b := NewBatch(t)
	texts := 0
	for _, c := range t.Columns {
		if c.Type.HasBytes() {
			texts++
		}
	}
	nulls, words := make([]bool, len(b.Vectors)*rows), make([]int64, (len(b.Vectors)-texts)*rows)
	ends, data := make([]uint32, texts*rows), make([]byte, texts*rows*textBytes)
	for i := range b.Vectors {
		v := &b.Vectors[i]
		if v.Nulls = carve(&nulls, rows); v.Type.HasBytes() {
			v.Ends, v.Data = carve(&ends, rows), carve(&data, rows*textBytes)
		} else {
			v.Words = carve(&words, rows)
		}
	}
	return b
}

// carve takes an empty slice with room for n from the start of another.
func carve[T any](from *[]T, n int) []T {
	taken := (*from)[:0:n]
	*from = (*from)[n:]
	return taken
}

// Columns returns the vectors of the table's own columns.
func (b *Batch) Columns() []Vector { return b.Vectors[:len(b.Vectors)-2] }

// Seqs returns, for each row, the upload that wrote it.
func (b *Batch) Seqs() *Vector { return &b.Vectors[len(b.Vectors)-2] }

// Deletes returns, for each row, whether it is a delete of its key.
func (b *Batch) Deletes() *Vector { return &b.Vectors[len(b.Vectors)-1] }

// IsDelete reports whether row i is a delete.
func (b *Batch) IsDelete(i int) bool { return b.Deletes().Words[i] != 0 }

// Stamp gives row i another seq, and makes it a delete or not.
func (b *Batch) Stamp(i int, seq Seq, deleted bool) {
	b.Seqs().Words[i], b.Deletes().Words[i] = int64(seq), BoolValue(deleted).Word
}

// Column returns a column by its number, or by SeqColumn.
func (b *Batch) Column(number int) *Vector {
	if number == SeqColumn {
		return b.Seqs()
	}
	return &b.Vectors[number]
}

// Row fills values, one for each of the table's columns, with row i, and returns them. Their bytes are the batch's own.
func (b *Batch) Row(i int, values []Value) []Value {
	for column := range values {
		switch v, to := &b.Vectors[column], &values[column]; {
		case v.IsNull(i):
			*to = Value{}
		case v.Type.HasBytes():
			to.Type, to.Word, to.Bytes = v.Type, 0, v.Bytes(i)
		default:
			to.Type, to.Word, to.Bytes = v.Type, v.Words[i], nil
		}
	}
	return values
}

// Len returns the number of rows.
func (b *Batch) Len() int { return len(b.Seqs().Words) }

// Size returns about how many bytes the rows take.
func (b *Batch) Size() int {
	size := 0
	for i := range b.Vectors {
		size += b.Vectors[i].Size()
	}
	return size
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	for i := range b.Vectors {
		b.Vectors[i].Reset()
	}
}

// Reserve gives an empty batch room for so many times the rows of another.
func (b *Batch) Reserve(like *Batch, times float64) {
	for i := range b.Vectors {
		v, w := &b.Vectors[i], &like.Vectors[i]
		v.Words, v.Ends, v.Data = reserve(v.Words, w.Words, times), reserve(v.Ends, w.Ends, times), reserve(v.Data,
			w.Data, times)
	}
}

func reserve[T any](empty, like []T, times float64) []T {
	if n := int(times * float64(len(like))); n > cap(empty) {
		return make([]T, 0, n)
	}
	return empty
}

// Append adds a row that has no seq yet.
func (b *Batch) Append(row []Value, deleted bool) {
	for i := range row {
		b.Vectors[i].append(&row[i])
	}
	seqs, deletes := b.Seqs(), b.Deletes()
	seqs.Words, deletes.Words = append(seqs.Words, 0), append(deletes.Words, 0)
	if deleted {
		deletes.Words[len(deletes.Words)-1] = 1
	}
}

// AppendRange adds src's rows from one index up to another.
func (b *Batch) AppendRange(src *Batch, from, to int) {
	for i := range b.Vectors {
		b.Vectors[i].AppendRange(&src.Vectors[i], from, to)
	}
}

// AppendRows adds the listed rows of src.
func (b *Batch) AppendRows(src *Batch, rows []int32) {
	for i := range b.Vectors {
		b.Vectors[i].AppendRows(&src.Vectors[i], rows)
	}
}

// Order lists the columns by which rows are sorted.
type Order []int

// Compare orders row i of a and row j of b.
func (o Order) Compare(a *Batch, i int, b *Batch, j int) int {
	for _, column := range o {
		if c := a.Column(column).Compare(i, b.Column(column), j); c != 0 {
			return c
		}
	}
	return 0
}

// Key is a row's values in the columns of an Order.
type Key []Value

// Key returns a copy of row i's key.
func (o Order) Key(b *Batch, i int) Key {
	key := make(Key, len(o))
	for k, column := range o {
		key[k] = b.Column(column).At(i)
		key[k].Bytes = bytes.Clone(key[k].Bytes)
	}
	return key
}

// CompareKey orders row i of b and a key.
func (o Order) CompareKey(b *Batch, i int, key Key) int {
	for k, column := range o {
		if c := Compare(b.Column(column).At(i), key[k]); c != 0 {
			return c
		}
	}
	return 0
}

// Compare orders two keys of one Order.
func (k Key) Compare(other Key) int { return slices.CompareFunc(k, other, Compare) }
