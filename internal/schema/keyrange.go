package schema

import (
	"hash/maphash"
	"math"
	"math/bits"
)

// KeyRange is the keys from Low to High. A bound that is short stands for all keys that start with it.
type KeyRange struct {
	Low, High Key
	// A bound that is open is left out.
	LowOpen, HighOpen bool
}

// IsPoint reports whether the range is one whole key of an order.
func (r KeyRange) IsPoint(o Order) bool {
	return len(r.Low) == len(o) && !r.LowOpen && !r.HighOpen && r.Low.Compare(r.High) == 0
}

// Has reports whether a key is in the range.
func (r KeyRange) Has(key Key) bool { return !r.Precedes(key) && !r.Follows(key) }

// Precedes reports whether all of the range is before a key.
func (r KeyRange) Precedes(key Key) bool {
	c := r.High.Compare(key[:len(r.High)])
	return c < 0 || c == 0 && r.HighOpen
}

// Follows reports whether all of the range is after a key.
func (r KeyRange) Follows(key Key) bool {
	c := r.Low.Compare(key[:len(r.Low)])
	return c > 0 || c == 0 && r.LowOpen
}

// RangeOf returns a range that has all the rows which pass some comparisons of columns with values.
// It is exact if it has no others.
func (o Order) RangeOf(tests []Predicate) (r KeyRange, exact bool) {
	used := 0
	for i, column := range o {
		var low, high Value
		for _, test := range tests {
			if test.Column.Column != column || test.Op == Ne {
				continue
			}
			used++
			value, open := test.Values[0], test.Op == Gt || test.Op == Lt
			c := Compare(value, low)
			if test.Op != Lt && test.Op != Le && (c > 0 || c == 0 && open) {
				low, r.LowOpen = value, open
			}
			toHigh := Compare(value, high)
			if test.Op != Gt && test.Op != Ge && (high.IsNull() || toHigh < 0 || toHigh == 0 && open) {
				high, r.HighOpen = value, open
			}
		}
		if !low.IsNull() {
			r.Low = append(r.Low, low)
		}
		if !high.IsNull() {
			r.High = append(r.High, high)
		}
		if len(r.Low) == i || r.LowOpen || r.HighOpen || Compare(low, high) != 0 {
			break
		}
	}
	return r, used == len(tests)
}

var keySeed = maphash.MakeSeed()

// Hash is the same for equal keys, within one process.
func (k Key) Hash() (hash uint64) {
	for _, v := range k {
		f := v.Float()
		if v.Type == Double && (f == 0 || math.IsNaN(f)) { // each has several words
			v.Word = 0
		}
		if hash = bits.RotateLeft64(hash, 23); v.Type.HasBytes() {
			hash ^= maphash.Bytes(keySeed, v.Bytes)
		} else {
			hash ^= maphash.Comparable(keySeed, v.Word)
		}
	}
	return hash
}
