// Package bitset has sets of the rows of a file.
package bitset

import (
	"iter"
	"math/bits"
)

// Set has a bit for each row. Sets that are combined must be for the same number of rows.
type Set []uint64

// New returns an empty set for so many rows.
func New(rows int64) Set { return make(Set, (rows+63)/64) }

// Add adds a row.
func (s Set) Add(row int64) { s[row>>6] |= 1 << (row & 63) }

// Has reports whether a row is in the set, which may be nil.
func (s Set) Has(row int64) bool { return row>>6 < int64(len(s)) && s[row>>6]&(1<<(row&63)) != 0 }

// Slice returns a set for so many rows from one on, or nil if that would be empty.
func (s Set) Slice(from, rows int64) Set {
	if s == nil {
		return nil
	}
	part, shift, all := New(rows), from&63, uint64(0)
	s = s[min(from>>6, int64(len(s))):]
	for i := range min(len(part), len(s)) {
		if part[i] = s[i] >> shift; i+1 < len(s) {
			part[i] |= s[i+1] << (64 - shift)
		}
		if i == len(part)-1 {
			part[i] &= ^uint64(0) >> (-rows & 63)
		}
		all |= part[i]
	}
	if all == 0 {
		return nil
	}
	return part
}

// Len counts the rows.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the rows in order.
func (s Set) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(int64(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Unite adds the rows of another set.
func (s Set) Unite(other Set) {
	for i, word := range other {
		s[i] |= word
	}
}

// Intersect keeps only the rows that another set has.
func (s Set) Intersect(other Set) {
	for i, word := range other {
		s[i] &= word
	}
}

// Without removes the rows of another set, which may be nil, and returns s.
func (s Set) Without(other Set) Set {
	for i, word := range other {
		s[i] &^= word
	}
	return s
}

// Invert swaps the rows that are in the set for those that are not, and for any that its last word has room for.
func (s Set) Invert() {
	for i := range s {
		s[i] = ^s[i]
	}
}
