package compact

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// Texts are ranked in batches of at least rankedRows, if each comes rankedRepeats times on average.
	rankedRows, rankedRepeats = 1024, 16
	maxRanks                  = 1 << 15
)

var rankSeed = maphash.MakeSeed()

// ranksOf returns the place of each row's text among the distinct ones, or nil if those are many.
// It reads the texts once and in order, where a sort would go back to each for every word of it.
func ranksOf(v *schema.Vector) []uint16 {
	if !v.Type.HasBytes() || v.Len() < rankedRows {
		return nil
	}
	most, ranks := min(v.Len()/rankedRepeats, maxRanks), make([]uint16, v.Len())
	// slots is a hash table of the numbers of the distinct texts, which count from 1.
	slots, distinct := make([]uint16, 2<<bits.Len(uint(most-1))), schema.Vector{Type: v.Type}
	for row := range ranks {
		text := v.Bytes(row)
		if row > 0 && bytes.Equal(text, v.Bytes(row-1)) {
			ranks[row] = ranks[row-1]
			continue
		}
		for i := maphash.Bytes(rankSeed, text); ranks[row] == 0; i++ {
			switch slot := &slots[i&uint64(len(slots)-1)]; {
			case *slot == 0 && distinct.Len() == most:
				return nil
			case *slot == 0:
				distinct.Append(schema.Value{Type: v.Type, Bytes: text})
				*slot, ranks[row] = uint16(distinct.Len()), uint16(distinct.Len())
			case bytes.Equal(text, distinct.Bytes(int(*slot-1))):
				ranks[row] = *slot
			}
		}
	}
	inOrder := make([]int, distinct.Len())
	for i := range inOrder {
		inOrder[i] = i
	}
	slices.SortFunc(inOrder, func(i, j int) int { return bytes.Compare(distinct.Bytes(i), distinct.Bytes(j)) })
	places := make([]uint16, 1+len(inOrder))
	for place, i := range inOrder {
		places[1+i] = uint16(place)
	}
	for row, number := range ranks {
		ranks[row] = places[number]
	}
	return ranks
}
