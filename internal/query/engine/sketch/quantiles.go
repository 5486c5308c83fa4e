package sketch

import (
	"maps"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const maxBins = 1024

// quantiles counts floats by their leading bits, and drops no more bits than it must to stay within maxBins.
// So it is exact for few values, and as fine for 293.1 to 293.9 as for 1 to 9.
type quantiles struct {
	dropped uint8
	bins    map[uint64]uint64
	// least and greatest are places.
	least, greatest uint64
}

// Quantiles returns an empty sketch whose Value takes a share from 0 to 1.
// Like the engine's, it skips what is not finite.
func Quantiles() Sketch { return &quantiles{bins: map[uint64]uint64{}, least: math.MaxUint64} }

const signBit = 1 << 63

// placeOf orders the bits of floats as their values, and floatAt undoes it.
func placeOf(bits uint64) uint64 { return bits ^ (uint64(int64(bits)>>63) | signBit) }

func floatAt(place uint64) float64 {
	return math.Float64frombits(place ^ (uint64(int64(^place)>>63) | signBit))
}

func (q *quantiles) Add(bits uint64) {
	if !schema.IsFinite(math.Float64frombits(bits)) {
		return
	}
	place := placeOf(bits)
	q.bins[place>>q.dropped]++
	q.least, q.greatest = min(q.least, place), max(q.greatest, place)
	if len(q.bins) > 4*maxBins { // to do it at once would be slow
		q.fit()
	}
}

// fit drops the fewest bits that leave maxBins.
func (q *quantiles) fit() {
	if len(q.bins) <= maxBins {
		return
	}
	keys := slices.Sorted(maps.Keys(q.bins))
	more := uint8(0)
	for ; len(keys) > maxBins; more++ {
		keys = slices.CompactFunc(keys, func(a, b uint64) bool { return a>>(more+1) == b>>(more+1) })
	}
	q.drop(more)
}

func (q *quantiles) drop(more uint8) {
	coarser := make(map[uint64]uint64, maxBins)
	for key, count := range q.bins {
		coarser[key>>more] += count
	}
	q.bins, q.dropped = coarser, q.dropped+more
}

func (q *quantiles) Merge(encoded []byte) error {
	var head [2]uint64
	rest, ok := readWords(encoded, head[:])
	if !ok || len(rest) == 0 || rest[0] >= 64 {
		return ErrMalformed
	}
	q.least, q.greatest = min(q.least, head[0]), max(q.greatest, head[1])
	if rest[0] > q.dropped {
		q.drop(rest[0] - q.dropped)
	}
	err := readCounts(rest[1:], func(key, count uint64) { q.bins[key>>(q.dropped-rest[0])] += count })
	if len(q.bins) > 4*maxBins {
		q.fit()
	}
	return err
}

func (q *quantiles) Append(dst []byte) []byte {
	q.fit()
	return appendCounts(append(appendWords(dst, q.least, q.greatest), q.dropped), q.bins)
}

// Value takes the values in a bin to be evenly spread.
func (q *quantiles) Value(share float64) (float64, bool) {
	q.fit()
	var total float64
	for _, count := range q.bins {
		total += float64(count)
	}
	rank := max(1, math.Ceil(share*total))
	for _, key := range slices.Sorted(maps.Keys(q.bins)) {
		count := float64(q.bins[key])
		if rank > count {
			rank -= count
			continue
		}
		low, high := floatAt(max(q.least, key<<q.dropped)), floatAt(min(q.greatest, (key+1)<<q.dropped-1))
		switch share {
		case 0:
			return low, true
		case 1:
			return high, true
		}
		return low + (high-low)*(rank-0.5)/count, true
	}
	return 0, false
}
