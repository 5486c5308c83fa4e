package sketch

import (
	"math"
	"math/bits"
)

const (
	// With so many registers, the standard error is 1.6%.
	indexBits = 12
	registers = 1 << indexBits
	maxRank   = 64 - indexBits + 1
)

// distinct is a HyperLogLog that stores only the registers which are set, since most groups are small.
type distinct map[uint64]uint64

// Distinct returns an empty sketch of how many different hashes there are. Its Value takes nothing.
func Distinct() Sketch { return distinct{} }

func (d distinct) Add(hash uint64) {
	d.raise(hash%registers, uint64(bits.LeadingZeros64(hash|(registers-1))+1))
}

func (d distinct) raise(index, rank uint64) {
	if rank > d[index] {
		d[index] = rank
	}
}

func (d distinct) Merge(encoded []byte) error {
	return readCounts(encoded, func(index, rank uint64) { d.raise(index%registers, min(rank, maxRank)) })
}

func (d distinct) Append(dst []byte) []byte { return appendCounts(dst, d) }

// Value is Ertl's estimate (2017), which is unbiased for small counts too.
// Its term for registers that are full is left out: those take 2^52 values.
func (d distinct) Value(float64) (float64, bool) {
	if len(d) == 0 {
		return 0, true
	}
	var byRank [maxRank + 1]float64
	for _, rank := range d {
		byRank[rank]++
	}
	var sum float64
	for rank := maxRank; rank > 0; rank-- {
		sum = (sum + byRank[rank]) / 2
	}
	empty := 1 - float64(len(d))/registers
	sum += registers * empty
	for weight := float64(registers); empty > 0; weight *= 2 {
		empty *= empty
		sum += weight * empty
	}
	return math.Round(registers * registers / (2 * math.Ln2 * sum)), true
}
