package sketch

import (
	"encoding/binary"
	"math"
)

// moments has the sum of the squared distances from the mean. A sum of squares would lose a small spread
// of large values.
type moments struct{ count, mean, spread float64 }

// Moments returns an empty sketch of a variance. Its Value takes 1 for that of a sample, and 0 for a population's.
func Moments() Sketch { return &moments{} }

func (m *moments) Add(bits uint64) { m.join(moments{count: 1, mean: math.Float64frombits(bits)}) }

func (m *moments) join(other moments) {
	if m.count == 0 {
		*m = other
		return
	}
	distance, share := other.mean-m.mean, other.count/(m.count+other.count)
	m.spread += other.spread + distance*distance*m.count*share
	m.count, m.mean = m.count+other.count, m.mean+distance*share
}

func (m *moments) Merge(encoded []byte) error {
	var words [3]uint64
	rest, ok := readWords(encoded, words[:])
	if !ok || len(rest) > 0 {
		return ErrMalformed
	}
	m.join(moments{math.Float64frombits(words[0]), math.Float64frombits(words[1]), math.Float64frombits(words[2])})
	return nil
}

func (m *moments) Append(dst []byte) []byte {
	return appendWords(dst, math.Float64bits(m.count), math.Float64bits(m.mean), math.Float64bits(m.spread))
}

func (m *moments) Value(less float64) (float64, bool) {
	return m.spread / (m.count - less), m.count > less
}

func appendWords(dst []byte, words ...uint64) []byte {
	dst, _ = binary.Append(dst, binary.LittleEndian, words) // they have a fixed size
	return dst
}

func readWords(encoded []byte, words []uint64) (rest []byte, ok bool) {
	n, err := binary.Decode(encoded, binary.LittleEndian, words)
	return encoded[n:], err == nil
}
