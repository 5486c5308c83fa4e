package schema

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Vector is one column of a batch. A NULL takes a slot like any other value.
type Vector struct {
	Type Type
	// Nulls marks the NULLs. It stops at the last one, so it is empty in most vectors.
	Nulls []bool
	// Words holds the values of types without bytes.
	Words []int64
	// Ends holds where each value ends in Data, for types with bytes.
	Ends []uint32
	Data []byte
}

// Len returns the number of values.
func (v *Vector) Len() int { return len(v.Words) + len(v.Ends) }

// Size returns about how many bytes the values take.
func (v *Vector) Size() int { return 8*len(v.Words) + 4*len(v.Ends) + len(v.Data) + len(v.Nulls) }

// IsNull reports whether value i is NULL.
func (v *Vector) IsNull(i int) bool { return i < len(v.Nulls) && v.Nulls[i] }

func (v *Vector) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return v.Ends[i-1]
}

// Bytes returns value i of a type with bytes, without copying it.
func (v *Vector) Bytes(i int) []byte { return v.Data[v.start(i):v.Ends[i]] }

// BytesOrNil is Bytes for a value that may be NULL. Only that gives nil.
func (v *Vector) BytesOrNil(i int) []byte {
	switch {
	case v.IsNull(i):
		return nil
	case v.Data == nil:
		return []byte{}
	}
	return v.Bytes(i)
}

// At returns value i. Its bytes are the vector's own.
func (v *Vector) At(i int) Value {
	switch {
	case v.IsNull(i):
		return Value{}
	case v.Type.HasBytes():
		return Value{Type: v.Type, Bytes: v.Bytes(i)}
	}
	return Value{Type: v.Type, Word: v.Words[i]}
}

// Append adds a value, which must be NULL or of the vector's type.
func (v *Vector) Append(value Value) { v.append(&value) }

func (v *Vector) append(value *Value) {
	if value.Type == Null {
		v.PadNulls()
		v.Nulls = append(v.Nulls, true)
	}
	if v.Type.HasBytes() {
		v.Data = append(v.Data, value.Bytes...)
		v.Ends = append(v.Ends, uint32(len(v.Data)))
	} else {
		v.Words = append(v.Words, value.Word)
	}
}

// PadNulls extends Nulls to the end of the vector, so that marks can be appended to it.
func (v *Vector) PadNulls() {
	v.Nulls = append(v.Nulls, make([]bool, v.Len()-len(v.Nulls))...)
}

// AppendRepeated adds value n times.
func (v *Vector) AppendRepeated(value Value, n int) {
	if value.Type == Null {
		for range n {
			v.append(&value)
		}
		return
	} else if v.Type.HasBytes() {
		v.appendRepeatedBytes(value.Bytes, n)
		return
	}
	v.Words = grow(v.Words, n)[:len(v.Words)+n]
	words := v.Words[len(v.Words)-n:]
	for i := range words {
		words[i] = value.Word
	}
}

func (v *Vector) appendRepeatedBytes(text []byte, n int) {
	start, first := len(v.Data), len(v.Ends)
	v.Data, v.Ends = grow(v.Data, n*len(text))[:start+n*len(text)], grow(v.Ends, n)[:first+n]
	data, ends := v.Data[start:], v.Ends[first:]
	for done := copy(data, text); done < len(data); {
		done += copy(data[done:], data[:done])
	}
	for i := range ends {
		start += len(text)
		ends[i] = uint32(start)
	}
}

// AppendRange adds src's values from one index up to another.
func (v *Vector) AppendRange(src *Vector, from, to int) {
	if from < len(src.Nulls) {
		if nulls := src.Nulls[from:min(to, len(src.Nulls))]; slices.Contains(nulls, true) {
			v.PadNulls()
			v.Nulls = append(v.Nulls, nulls...)
		}
	}
	switch hasBytes := v.Type.HasBytes(); {
	case to-from == 1 && hasBytes: // as in a merge of files that interleave
		v.Data = append(v.Data, src.Bytes(from)...)
		v.Ends = append(v.Ends, uint32(len(v.Data)))
		return
	case to-from == 1:
		v.Words = append(v.Words, src.Words[from])
		return
	case !hasBytes:
		v.Words = append(grow(v.Words, to-from), src.Words[from:to]...)
		return
	}
	shift := uint32(len(v.Data)) - src.start(from)
	data := src.Data[src.start(from):src.start(to)]
	v.Data, v.Ends = append(grow(v.Data, len(data)), data...), grow(v.Ends, to-from)
	for _, end := range src.Ends[from:to] {
		v.Ends = append(v.Ends, end+shift)
	}
}

// grow doubles a slice that lacks room for n more.
// Growing by quarters, as append does, copies a large one five times over.
func grow[T any](s []T, n int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return slices.Grow(s, max(n, len(s)))
}

// AppendRows adds the listed values of src.
// It reads at random, so its loops are kept simple enough for many cache misses to overlap.
func (v *Vector) AppendRows(src *Vector, rows []int32) {
	if len(src.Nulls) > 0 {
		v.PadNulls()
		for _, row := range rows {
			v.Nulls = append(v.Nulls, src.IsNull(int(row)))
		}
		for len(v.Nulls) > 0 && !v.Nulls[len(v.Nulls)-1] {
			v.Nulls = v.Nulls[:len(v.Nulls)-1]
		}
	}
	if !v.Type.HasBytes() {
		v.Words = grow(v.Words, len(rows))[:len(v.Words)+len(rows)]
		words := v.Words[len(v.Words)-len(rows):]
		for i, row := range rows {
			words[i] = src.Words[row]
		}
		return
	}
	for some := range slices.Chunk(rows, 64) {
		var starts, ends [64]uint32
		size := 0
		for i, row := range some {
			starts[i], ends[i] = src.start(int(row)), src.Ends[row]
			size += int(ends[i] - starts[i])
		}
		v.Data, v.Ends = grow(v.Data, size), grow(v.Ends, len(some))
		for i := range some {
			v.Data = append(v.Data, src.Data[starts[i]:ends[i]]...)
			v.Ends = append(v.Ends, uint32(len(v.Data)))
		}
	}
}

// Reset empties the vector and keeps its memory.
func (v *Vector) Reset() {
	v.Nulls, v.Words, v.Ends, v.Data = v.Nulls[:0], v.Words[:0], v.Ends[:0], v.Data[:0]
}

// Compare is Compare(v.At(i), w.At(j)), without building the values in the common cases.
func (v *Vector) Compare(i int, w *Vector, j int) int {
	switch {
	case i < len(v.Nulls) || j < len(w.Nulls) || v.Type == Double:
		return Compare(v.At(i), w.At(j))
	case v.Type.HasBytes():
		return bytes.Compare(v.Bytes(i), w.Bytes(j))
	}
	return cmp.Compare(v.Words[i], w.Words[j])
}

// AppendKey appends bytes that stand for value i. Those of several values can follow one another.
func (v *Vector) AppendKey(key []byte, i int) []byte {
	switch {
	case v.IsNull(i):
		return append(key, 0)
	case v.Type.HasBytes():
		return append(binary.AppendUvarint(key, 1+uint64(len(v.Bytes(i)))), v.Bytes(i)...)
	}
	return binary.LittleEndian.AppendUint64(append(key, 1), uint64(v.Words[i]))
}
