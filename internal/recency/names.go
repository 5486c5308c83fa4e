package recency

import (
	"hash/maphash"
	"strings"
	"sync"
)

// ID is a source's dense number. It holds for all versions of a registry, but not across restarts.
type ID int

const noID ID = -1

// nameList holds names by ID, with no pointer for each: a million cost the collector nothing.
type nameList struct {
	text string
	ends []int
}

func (l nameList) name(id ID) string {
	if id == 0 {
		return l.text[:l.ends[0]]
	}
	return l.text[l.ends[id-1]:l.ends[id]]
}

// names gives out IDs. It only grows, so all versions of a registry share one.
// A Go map would take four times the memory.
type names struct {
	seed maphash.Seed

	mu sync.RWMutex
	nameList
	builder strings.Builder
	// slots is a hash table with linear probing, at most half full. A slot holds 0, or else an ID plus one, and in
	// the bits that no ID needs a part of the name's hash. So a search seldom reads any name but the right one.
	slots []uint32
}

func newNames() *names { return &names{seed: maphash.MakeSeed(), slots: make([]uint32, 64)} }

func (n *names) mask() uint32 { return uint32(len(n.slots) - 1) }

// idIn returns a slot's ID, or noID.
func (n *names) idIn(slot uint32) ID { return ID(slot&n.mask()) - 1 }

// seek returns the first slot from i on that is empty, or may hold the name with this hash.
func (n *names) seek(i, hash uint32) uint32 {
	for mask := n.mask(); ; i++ {
		slot := n.slots[i&mask]
		if slot == 0 || (slot^hash)&^mask == 0 {
			return i & mask
		}
	}
}

// slot returns where a name is or belongs, and its hash.
func (n *names) slot(name string) (slot *uint32, hash uint32) {
	hash = uint32(maphash.String(n.seed, name))
	i := n.seek(hash, hash)
	for n.slots[i] != 0 && n.name(n.idIn(n.slots[i])) != name {
		i = n.seek(i+1, hash)
	}
	return &n.slots[i], hash
}

// find returns a name's ID, or noID.
func (n *names) find(name string) ID {
	n.mu.RLock()
	defer n.mu.RUnlock()
	slot, _ := n.slot(name)
	return n.idIn(*slot)
}

// findAll is find for many names.
//
// With a million names a lookup waits for memory three times: for the slot, the name's end, and its text.
// Taking each step for all the names lets the processor wait for several at once.
func (n *names) findAll(names [][]byte) []ID {
	n.mu.RLock()
	defer n.mu.RUnlock()
	hashes, ids, likely := make([]uint32, len(names)), make([]ID, len(names)), make([]string, len(names))
	for i, name := range names {
		hashes[i] = uint32(maphash.Bytes(n.seed, name))
	}
	for i, hash := range hashes {
		ids[i] = n.idIn(n.slots[hash&n.mask()])
	}
	for i, hash := range hashes {
		if ids[i] != noID {
			ids[i] = n.idIn(n.slots[n.seek(hash, hash)])
		}
	}
	for i, id := range ids {
		if id != noID {
			likely[i] = n.name(id)
		}
	}
	// This only fetches the texts, which the calls that compare them would wait for one by one.
	for i, name := range likely {
		if name != "" {
			hashes[i] = uint32(name[len(name)-1])
		}
	}
	for i, name := range names {
		if ids[i] != noID && likely[i] != string(name) {
			slot, _ := n.slot(string(name))
			ids[i] = n.idIn(*slot)
		}
	}
	return ids
}

// intern returns a name's ID, and a list that includes it.
func (n *names) intern(name string) (ID, nameList) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slot, _ := n.slot(name); *slot != 0 {
		return n.idIn(*slot), n.nameList
	}
	n.builder.WriteString(name)
	n.nameList = nameList{n.builder.String(), append(n.ends, n.builder.Len())}
	last := ID(len(n.ends) - 1)
	first := last
	if 2*len(n.ends) > len(n.slots) {
		n.slots, first = make([]uint32, 2*len(n.slots)), 0
	}
	for id := first; id <= last; id++ {
		slot, hash := n.slot(n.name(id))
		*slot = hash&^n.mask() | uint32(id+1)
	}
	return last, n.nameList
}
