package tablefile

import (
	"hash/maphash"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// dictionary numbers the values of a chunk, until they are too many. They are always fewer than 1<<16.
type dictionary struct {
	entries schema.Vector
	// slots is a hash table of their numbers plus one, which is at most half full. A map takes five times as long.
	slots  []uint16
	closed bool
	// numbers has those of the last page.
	numbers []int32
}

var textSeed = maphash.MakeSeed()

// add numbers a page's values, or reports false if it is better off without.
func (d *dictionary) add(v *schema.Vector) bool {
	if d.closed || v.Len() == 0 || d.entries.Len()+v.Len() >= 1<<16 { // only lists put so many in a page
		return false
	}
	first := d.entries.Len() == 0
	d.entries.Type = v.Type
	d.reserve(d.entries.Len() + v.Len())
	d.numbers = d.numbers[:0]
	for _, word := range v.Words {
		slot := d.wordSlot(word)
		if *slot == 0 {
			d.entries.Words = append(d.entries.Words, word)
			*slot = uint16(len(d.entries.Words))
		}
		d.numbers = append(d.numbers, int32(*slot-1))
	}
	var slot *uint16
	for i := range v.Ends {
		if i == 0 || string(v.Bytes(i)) != string(v.Bytes(i-1)) {
			slot = d.textSlot(v.Bytes(i))
		}
		if *slot == 0 {
			d.entries.Append(v.At(i))
			*slot = uint16(len(d.entries.Ends))
		}
		d.numbers = append(d.numbers, int32(*slot-1))
	}
	// If the first page repeats next to nothing, the later ones will hardly.
	if first && d.entries.Len() >= v.Len()-v.Len()/64 {
		d.reset()
		d.closed = true
		return false
	}
	d.closed = d.entries.Size() >= dictionaryBytes
	return true
}

func (d *dictionary) reserve(entries int) {
	if 2*entries <= len(d.slots) {
		return
	}
	size := 16
	for size < 2*entries {
		size *= 2
	}
	d.slots = make([]uint16, size)
	for i, word := range d.entries.Words {
		*d.wordSlot(word) = uint16(i + 1)
	}
	for i := range d.entries.Ends {
		*d.textSlot(d.entries.Bytes(i)) = uint16(i + 1)
	}
}

func (d *dictionary) wordSlot(word int64) *uint16 {
	const golden = 0x9e3779b97f4a7c15
	for i := uint64(word^word>>32) * golden >> 40; ; i++ {
		slot := &d.slots[i&uint64(len(d.slots)-1)]
		if *slot == 0 || d.entries.Words[*slot-1] == word {
			return slot
		}
	}
}

func (d *dictionary) textSlot(text []byte) *uint16 {
	for i := maphash.Bytes(textSeed, text); ; i++ {
		slot := &d.slots[i&uint64(len(d.slots)-1)]
		if *slot == 0 || string(d.entries.Bytes(int(*slot-1))) == string(text) {
			return slot
		}
	}
}

func (d *dictionary) reset() {
	d.entries.Reset()
	clear(d.slots)
	d.closed = false
}
