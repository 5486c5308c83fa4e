// Package codec writes batches as bytes, for the upload log and for the way from hitherto load to a server.
// docs/formats.md has the layout. Any bytes are safe to decode.
package codec

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// ErrMalformed is for bytes that are not what was written.
var ErrMalformed = errors.New("malformed record")

// AppendBatch encodes a batch's columns and deletes. Rows are encoded before the sequencer numbers their upload,
// so seqs are left out, unless a delete has that of the row which it retracts.
func AppendBatch(dst []byte, b *schema.Batch) []byte {
	dst = slices.Grow(dst, b.Size()/2+binary.MaxVarintLen64*b.Len())
	dst = binary.AppendUvarint(dst, uint64(b.Len()))
	dst = binary.AppendUvarint(dst, uint64(len(b.Columns())))
	for i := range b.Columns() {
		dst = appendVector(dst, &b.Vectors[i])
	}
	dst = appendVector(dst, b.Deletes())
	for i, deleted := range b.Deletes().Words {
		if deleted != 0 && b.Seqs().Words[i] != 0 {
			return appendVector(dst, b.Seqs())
		}
	}
	return dst
}

func appendVector(dst []byte, v *schema.Vector) []byte {
	dst = binary.AppendUvarint(dst, uint64(v.Type))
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
		dst = appendDifferences(dst, v.Words)
	}
	return dst
}

// Varints are where the time goes, so they are spread and gathered eight bytes at a time. more has the top bit of each.
const more = 0x8080808080808080

func appendDifferences(dst []byte, words []int64) []byte {
	at, previous := len(dst), int64(0)
	dst = slices.Grow(dst, binary.MaxVarintLen64*len(words))
	dst = dst[:cap(dst)]
	for _, word := range words {
		difference := word - previous
		zigzag := uint64(difference<<1 ^ difference>>63)
		if previous = word; zigzag < 0x80 {
			dst[at], at = byte(zigzag), at+1
			continue
		}
		size, to := (bits.Len64(zigzag)+6)/7, dst[at:at+binary.MaxVarintLen64]
		low := zigzag&0xfffffff | zigzag<<4&0x0fffffff00000000
		low = low&0x00003fff00003fff | low<<2&0x3fff00003fff0000
		low = low&0x007f007f007f007f | low<<1&0x7f007f007f007f00
		binary.LittleEndian.PutUint64(to, low|more)
		to[8], to[9] = byte(zigzag>>56)|0x80, 1
		to[size-1] &^= 0x80
		at += size
	}
	return dst[:at]
}

// DecodeBatch adds the encoded rows to b, whose table may have gained and dropped columns since.
// After an error b must be reset.
func DecodeBatch(b *schema.Batch, data []byte, seq schema.Seq) error {
	d := Decoder{data: data}
	rows, columns := d.Count(), d.Count()
	if columns > len(b.Columns()) {
		return ErrMalformed
	}
	for i := range b.Columns() {
		c := &b.Table.Columns[i]
		if i < columns && !c.Dropped {
			d.vector(&b.Vectors[i], rows)
			continue
		}
		if i < columns {
			d.vector(&schema.Vector{Type: c.Type}, rows)
		}
		b.Vectors[i].AppendRepeated(c.Unstored(), rows)
	}
	d.vector(b.Deletes(), rows)
	if len(d.data) == 0 {
		b.Seqs().AppendRepeated(schema.IntValue(int64(seq)), rows)
		return d.Finish()
	}
	first := b.Len()
	d.vector(b.Seqs(), rows)
	for i := first; i < b.Len() && !d.failed; i++ {
		own := &b.Seqs().Words[i]
		if *own == 0 || !b.IsDelete(i) {
			*own = int64(seq)
		}
	}
	return d.Finish()
}

// Decoder reads varints and bytes. Past the end it returns zeros, and Finish reports it.
type Decoder struct {
	data   []byte
	failed bool
}

// NewDecoder returns a decoder of data.
func NewDecoder(data []byte) *Decoder { return &Decoder{data: data} }

// Rest reads all that is left.
func (d *Decoder) Rest() []byte { return d.Bytes(len(d.data)) }

// Finish returns ErrMalformed unless all was read, and no more.
func (d *Decoder) Finish() error {
	if d.failed || len(d.data) > 0 {
		return ErrMalformed
	}
	return nil
}

// Uvarint reads a number that has no sign.
func (d *Decoder) Uvarint() uint64 {
	v, n := binary.Uvarint(d.data)
	if n <= 0 {
		d.failed = true
		return 0
	}
	d.data = d.data[n:]
	return v
}

// Varint reads a number that has a sign.
func (d *Decoder) Varint() int64 {
	zigzag := d.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Count reads a number of things that each take at least a byte.
func (d *Decoder) Count() int {
	n := d.Uvarint()
	if n > uint64(len(d.data)) {
		d.failed = true
		return 0
	}
	return int(n)
}

// Bytes reads so many, without copying them.
func (d *Decoder) Bytes(n int) []byte {
	if n > len(d.data) {
		d.failed, n = true, 0
	}
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}

func (d *Decoder) vector(v *schema.Vector, rows int) {
	kind, nulls := d.Uvarint(), d.Bytes(d.Count())
	if d.failed = d.failed || kind != uint64(v.Type) || len(nulls) > rows; d.failed {
		return
	}
	if len(nulls) > 0 {
		v.PadNulls()
		for _, null := range nulls {
			v.Nulls = append(v.Nulls, null != 0)
		}
	}
	switch {
	case v.Type.HasBytes():
		end := len(v.Data)
		v.Ends = slices.Grow(v.Ends, rows)
		for range rows {
			end += d.Count()
			v.Ends = append(v.Ends, uint32(end))
		}
		v.Data = append(v.Data, d.Bytes(end-len(v.Data))...)
	case v.Type == schema.Double:
		for word := range slices.Chunk(d.Bytes(8*rows), 8) {
			v.Words = append(v.Words, int64(binary.LittleEndian.Uint64(word)))
		}
	default:
		v.AppendRepeated(schema.IntValue(0), rows)
		d.differences(v.Words[len(v.Words)-rows:])
	}
}

func (d *Decoder) differences(words []int64) {
	var word int64
	data := d.data
	for i := range words {
		var zigzag uint64
		size := 1
		switch {
		case len(data) > 0 && data[0] < 0x80:
			zigzag = uint64(data[0])
		case len(data) >= binary.MaxVarintLen64:
			zigzag, size = gather(data)
		default:
			if zigzag, size = binary.Uvarint(data); size <= 0 {
				d.failed = true
				return
			}
		}
		word += int64(zigzag>>1) ^ -int64(zigzag&1)
		words[i], data = word, data[size:]
	}
	d.data = data
}

// gather is binary.Uvarint for bytes that have room for the longest.
func gather(b []byte) (_ uint64, size int) {
	low := binary.LittleEndian.Uint64(b)
	ends := ^low & more
	low &= ends ^ (ends - 1)
	low = low&0x007f007f007f007f | low&0x7f007f007f007f00>>1
	low = low&0x00003fff00003fff | low&0x3fff00003fff0000>>2
	low = low&0xfffffff | low&0x0fffffff00000000>>4
	if ends != 0 {
		return low, bits.TrailingZeros64(ends)/8 + 1
	}
	// The ninth byte's top bit says that there is a tenth, which can only be the number's own top bit.
	return low | uint64(b[8])<<56, 9 + int(b[8]>>7)
}
