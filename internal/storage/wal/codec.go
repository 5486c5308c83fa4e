package wal

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var errMalformed = errors.New("malformed record")

// appendBatch encodes a batch's columns and deletes. Its seqs are left out:
// rows are encoded before the sequencer numbers their upload.
func appendBatch(dst []byte, b *schema.Batch) []byte {
	dst = slices.Grow(dst, b.Size()/2)
	dst = binary.AppendUvarint(dst, uint64(b.Len()))
	dst = binary.AppendUvarint(dst, uint64(len(b.Columns())))
	for i := range b.Columns() {
		dst = appendVector(dst, &b.Vectors[i])
	}
	return appendVector(dst, b.Deletes())
}

func appendVector(dst []byte, v *schema.Vector) []byte {
	dst = append(dst, byte(v.Type))
	dst = binary.AppendUvarint(dst, uint64(len(v.Nulls)))
	for _, null := range v.Nulls {
		dst = append(dst, byte(schema.BoolValue(null).Word))
	}
	switch {
	case v.Type.HasBytes():
		var start uint32
		for _, end := range v.Ends {
			dst, start = binary.AppendUvarint(dst, uint64(end-start)), end
		}
		dst = append(dst, v.Data...)
	case v.Type == schema.Double:
		for _, word := range v.Words {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(word))
		}
	default:
		var previous int64
		for _, word := range v.Words {
			dst, previous = binary.AppendVarint(dst, word-previous), word
		}
	}
	return dst
}

// decodeBatch adds the encoded rows to b. Columns that were added to the table since are NULL.
func decodeBatch(b *schema.Batch, data []byte, seq schema.Seq) error {
	d := decoder{data: data}
	rows, columns := d.count(), d.count()
	if columns > len(b.Columns()) {
		return errMalformed
	}
	for i := range b.Columns() {
		if i < columns {
			d.vector(&b.Vectors[i], rows)
		} else {
			b.Vectors[i].AppendRepeated(schema.Value{}, rows)
		}
	}
	d.vector(b.Deletes(), rows)
	b.Seqs().AppendRepeated(schema.IntValue(int64(seq)), rows)
	return d.finish()
}

// decoder reads varints and bytes. Past the end it returns zeros, and finish reports it.
type decoder struct {
	data   []byte
	failed bool
}

func (d *decoder) finish() error {
	if d.failed || len(d.data) > 0 {
		return errMalformed
	}
	return nil
}

func (d *decoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.data)
	if n <= 0 {
		d.failed = true
		return 0
	}
	d.data = d.data[n:]
	return v
}

func (d *decoder) varint() int64 {
	zigzag := d.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// count reads a number of things that each take at least a byte.
func (d *decoder) count() int {
	n := d.uvarint()
	if n > uint64(len(d.data)) {
		d.failed = true
		return 0
	}
	return int(n)
}

func (d *decoder) bytes(n int) []byte {
	if n > len(d.data) {
		d.failed, n = true, 0
	}
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}

func (d *decoder) vector(v *schema.Vector, rows int) {
	if d.uvarint() != uint64(v.Type) {
		d.failed = true
	}
	if nulls := d.bytes(d.count()); len(nulls) > 0 {
		v.PadNulls()
		for _, null := range nulls {
			v.Nulls = append(v.Nulls, null != 0)
		}
	}
	switch {
	case v.Type.HasBytes():
		end := uint32(len(v.Data))
		for range rows {
			end += uint32(d.count())
			v.Ends = append(v.Ends, end)
		}
		v.Data = append(v.Data, d.bytes(int(end)-len(v.Data))...)
	case v.Type == schema.Double:
		for word := range slices.Chunk(d.bytes(8*rows), 8) {
			v.Words = append(v.Words, int64(binary.LittleEndian.Uint64(word)))
		}
	default:
		v.AppendRepeated(schema.IntValue(0), rows)
		d.differences(v.Words[len(v.Words)-rows:])
	}
}

// differences is where reading the log spends its time, so it does without a call for each number.
func (d *decoder) differences(words []int64) {
	var word int64
	data, at := d.data, 0
	for i := range words {
		var zigzag uint64
		for shift, more := 0, true; more; shift, at = shift+7, at+1 {
			if at >= len(data) {
				d.failed = true
				return
			}
			zigzag, more = zigzag|uint64(data[at]&0x7f)<<(shift&63), data[at] >= 0x80
		}
		word += int64(zigzag>>1) ^ -int64(zigzag&1)
		words[i] = word
	}
	d.data = data[at:]
}
