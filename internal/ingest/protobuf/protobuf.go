// Package protobuf reads the fields of protocol buffers in place, for decoders that know their numbers.
package protobuf

import (
	"errors"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed is the error of bytes that are no message.
var ErrMalformed = errors.New("the protobuf is malformed or cut short")

// Field has Bytes if it is a string, a message or packed, and otherwise a Word.
type Field struct {
	Number protowire.Number
	Word   uint64
	Bytes  []byte
}

// Reader reads a message and those inside it. After an error it yields nothing more, so one check at the end will do.
type Reader struct{ Err error }

// Fields yields those of a message in the order in which they are written.
func (r *Reader) Fields(message []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for len(message) > 0 && r.Err == nil {
			f, size := first(message)
			if size < 0 {
				r.Err = ErrMalformed
			} else if message = message[size:]; !yield(f) {
				return
			}
		}
	}
}

// Each yields the bytes of the fields that have a number.
func (r *Reader) Each(message []byte, number protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for f := range r.Fields(message) {
			if f.Number == number && !yield(f.Bytes) {
				return
			}
		}
	}
}

// Last returns the field of a number that counts, which is empty if there is none.
func (r *Reader) Last(message []byte, number protowire.Number) (last Field) {
	for f := range r.Fields(message) {
		if f.Number == number {
			last = f
		}
	}
	return last
}

// Varints yields those of a repeated field, whether or not they are packed.
func (r *Reader) Varints(message []byte, number protowire.Number) iter.Seq[uint64] {
	return r.words(message, number, protowire.ConsumeVarint)
}

// Fixed64s is Varints for words of eight bytes.
func (r *Reader) Fixed64s(message []byte, number protowire.Number) iter.Seq[uint64] {
	return r.words(message, number, protowire.ConsumeFixed64)
}

// Doubles returns those of a repeated field.
func (r *Reader) Doubles(message []byte, number protowire.Number) (all []float64) {
	for word := range r.Fixed64s(message, number) {
		all = append(all, math.Float64frombits(word))
	}
	return all
}

func (r *Reader) words(message []byte, number protowire.Number, consume func([]byte) (uint64, int)) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for f := range r.Fields(message) {
			if f.Number != number {
				continue
			}
			if f.Bytes == nil && !yield(f.Word) {
				return
			}
			for packed := f.Bytes; len(packed) > 0; {
				word, size := consume(packed)
				if size < 0 {
					r.Err = ErrMalformed
				}
				if size < 0 || !yield(word) {
					return
				}
				packed = packed[size:]
			}
		}
	}
}

// first returns a negative size for a field that is malformed.
func first(message []byte) (f Field, size int) {
	number, kind, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return f, tagSize
	}
	switch value := message[tagSize:]; kind {
	case protowire.VarintType:
		f.Word, size = protowire.ConsumeVarint(value)
	case protowire.Fixed64Type:
		f.Word, size = protowire.ConsumeFixed64(value)
	case protowire.Fixed32Type:
		var word uint32
		word, size = protowire.ConsumeFixed32(value)
		f.Word = uint64(word)
	case protowire.BytesType:
		f.Bytes, size = protowire.ConsumeBytes(value)
	default:
		size = -1
	}
	if f.Number = number; size < 0 {
		return f, size
	}
	return f, tagSize + size
}
