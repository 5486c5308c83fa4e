package series

import (
	"bytes"
	"math/bits"
	"math/rand/v2"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// index numbers groups as they come, by one more of their keys than the index before it.
// A map would take several times as long for each row.
type index struct {
	// slots has a power of two of them, of which at most half are used.
	slots []slot
	used  int32
	// texts gives each a word.
	texts map[string]int64
}

type slot struct {
	word int64
	// before is twice the number by the earlier keys, and one more if this key is NULL.
	before int32
	// number counts from 1, so that a free slot has 0.
	number int32
}

var seed = rand.Uint64()

func (x *index) size() int { return 16*len(x.slots) + 32*len(x.texts) }

// slotOf returns the one that has a key, or else the one for it.
// The first that it tries keeps ids apart and in their order. Its steps from there are at random.
func (x *index) slotOf(word int64, before int32) *slot {
	for i := uint64(word) + uint64(before)*0x9e3779b1; ; {
		s := &x.slots[i&uint64(len(x.slots)-1)]
		if s.word == word && s.before == before || s.number == 0 {
			return s
		}
		step, _ := bits.Mul64(uint64(word)^seed, 0x9e3779b97f4a7c15)
		i += step | 1
	}
}

func (x *index) grow() {
	old := x.slots
	x.slots = make([]slot, max(64, 2*len(old)))
	for _, s := range old {
		if s.number != 0 {
			*x.slotOf(s.word, s.before) = s
		}
	}
}

// refine takes the numbers of some rows by the earlier keys, and makes them those by this one too.
func (x *index) refine(numbers []int32, item sqltree.Item, v *schema.Vector, rows []int32) {
	isText, isBucket := v.Type.HasBytes(), item.Function == sqltree.Bucket
	var lastText []byte
	var lastWord int64
	for i, row := range rows {
		word, before := int64(0), 2*numbers[i]
		switch {
		case v.IsNull(int(row)):
			before++
		case isText:
			text := v.Bytes(int(row))
			if lastText == nil || !bytes.Equal(text, lastText) {
				lastText, lastWord = text, x.wordOf(text)
			}
			word = lastWord
		case isBucket: // by its number, as the starts of buckets have their low bits in common
			since := v.Words[row] - item.Origin
			if word = since / item.Width; since%item.Width < 0 {
				word--
			}
		default:
			word = v.Words[row]
		}
		if 2*int(x.used) == len(x.slots) {
			x.grow()
		}
		s := x.slotOf(word, before)
		if s.number == 0 {
			x.used++
			*s = slot{word, before, x.used}
		}
		numbers[i] = s.number - 1
	}
}

func (x *index) wordOf(text []byte) int64 {
	word, known := x.texts[string(text)]
	if !known {
		word = int64(len(x.texts))
		x.texts[string(text)] = word
	}
	return word
}
