package arrow

import "encoding/binary"

// table is one of FlatBuffers', with its fields in the order of their numbers.
// Each is nil for its default, an int for any scalar, a string, a table, a []table, or pairs.
type table []any

// pairs is a vector of structs of two longs.
type pairs [][2]int

// flatbuffer is written from the front, since an offset may only point onward.
// Every field takes eight bytes: a narrower scalar is the start of a little-endian long, and all are then aligned.
type flatbuffer []byte

var little = binary.LittleEndian

func flatten(root table) []byte {
	b := make(flatbuffer, 4)
	b.link(0, root)
	b.align(0)
	return b
}

// align pads up to a place that is so far past a multiple of eight.
func (b *flatbuffer) align(past int) {
	*b = append(*b, make([]byte, (past-len(*b))&7)...)
}

// link appends a value, and has the offset at a place point to it.
func (b *flatbuffer) link(from int, value any) {
	var at int
	switch v := value.(type) {
	case table:
		at = b.table(v)
	case string:
		at = b.vector(len(v))
		*b = append(append(*b, v...), 0)
	case pairs:
		at = b.vector(len(v))
		for _, pair := range v {
			*b = little.AppendUint64(little.AppendUint64(*b, uint64(pair[0])), uint64(pair[1]))
		}
	case []table:
		at = b.vector(len(v))
		*b = append(*b, make([]byte, 4*len(v))...)
		for i, item := range v {
			b.link(at+4+4*i, item)
		}
	}
	little.PutUint32((*b)[from:], uint32(at-from))
}

func (b *flatbuffer) vector(length int) (at int) {
	b.align(4)
	*b = little.AppendUint32(*b, uint32(length))
	return len(*b) - 4
}

func (b *flatbuffer) table(fields table) (at int) {
	slot := func(field int) int { return 8 + 8*field }
	b.align(0)
	vtable := len(*b)
	*b = little.AppendUint16(little.AppendUint16(*b, uint16(4+2*len(fields))), uint16(slot(len(fields))))
	for i, field := range fields {
		if *b = little.AppendUint16(*b, 0); field != nil {
			little.PutUint16((*b)[len(*b)-2:], uint16(slot(i)))
		}
	}
	b.align(0)
	at = len(*b)
	*b = append(little.AppendUint64(*b, uint64(at-vtable)), make([]byte, 8*len(fields))...)
	for i, field := range fields {
		if scalar, ok := field.(int); ok {
			little.PutUint64((*b)[at+slot(i):], uint64(scalar))
		} else if field != nil {
			b.link(at+slot(i), field)
		}
	}
	return at
}
