// Package sketch has the states of the aggregates that the engine cannot merge by itself: distinct counts, quantiles
// and variances. Rollups store them as bytes, whose layout docs/formats.md has.
//
// Merging the sketches of some parts gives the sketch of the whole, however that was divided. So an answer does not
// change when files are compacted. Only a variance does, in its last digits.
package sketch

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema/codec"
)

// Sketch stands for some values.
type Sketch interface {
	// Add takes a hash for Distinct, and the bits of a float for the others.
	Add(word uint64)
	// Merge takes what Append has written for one of the same kind.
	Merge(encoded []byte) error
	Append(dst []byte) []byte
	// Value returns the aggregate, unless that is NULL. Each kind says what it takes.
	Value(argument float64) (_ float64, ok bool)
}

// ErrMalformed is for bytes that no sketch has written, which a user can put in a table.
var ErrMalformed = errors.New("a total of a materialized view is malformed")

// appendCounts writes a map in the order of its keys, each as its distance from the last.
func appendCounts(dst []byte, counts map[uint64]uint64) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(counts)))
	var last uint64
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		dst, last = binary.AppendUvarint(binary.AppendUvarint(dst, key-last), counts[key]), key
	}
	return dst
}

func readCounts(encoded []byte, visit func(key, count uint64)) error {
	d := codec.NewDecoder(encoded)
	var key uint64
	for range d.Count() {
		key += d.Uvarint()
		visit(key, d.Uvarint())
	}
	if d.Finish() != nil {
		return ErrMalformed
	}
	return nil
}
