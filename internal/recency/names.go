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
	// slots is a hash table with linear probing. Each holds an ID plus one, or 0.
	slots []uint32
}

func newNames() *names { return &names{seed: maphash.MakeSeed(), slots: make([]uint32, 64)} }

// slot returns where a name is, or belongs.
func (n *names) slot(name string) *uint32 {
	for i := maphash.String(n.seed, name); ; i++ {
		if slot := &n.slots[i&uint64(len(n.slots)-1)]; *slot == 0 || n.name(ID(*slot-1)) == name {
			return slot
		}
	}
}

func (n *names) find(name string) (ID, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	slot := *n.slot(name)
	return ID(slot) - 1, slot != 0
}

// findAll returns each name's ID, or noID.
//
// With a million names a lookup waits for memory three times: for the slot, the name's end, and its text.
// Taking each step for many names lets the processor wait for them together.
func (n *names) findAll(names [][]byte) []ID {
	n.mu.RLock()
	defer n.mu.RUnlock()
	ids, likely := make([]ID, len(names)), make([]string, len(names))
	for i, name := range names {
		ids[i] = ID(maphash.Bytes(n.seed, name) & uint64(len(n.slots)-1))
	}
	for i, slot := range ids {
		ids[i] = ID(n.slots[slot]) - 1
	}
	for i, id := range ids {
		if id != noID {
			likely[i] = n.name(id)
		}
	}
	for i, name := range names {
		if ids[i] != noID && likely[i] != string(name) {
			ids[i] = ID(*n.slot(string(name))) - 1
		}
	}
	return ids
}

// intern returns a name's ID, and a list that includes it.
func (n *names) intern(name string) (ID, nameList) {
	n.mu.Lock()
	defer n.mu.Unlock()
	slot := n.slot(name)
	if *slot != 0 {
		return ID(*slot - 1), n.nameList
	}
	n.builder.WriteString(name)
	n.nameList = nameList{n.builder.String(), append(n.ends, n.builder.Len())}
	*slot = uint32(len(n.ends))
	if 2*len(n.ends) > len(n.slots) {
		n.slots = make([]uint32, 2*len(n.slots))
		for id := range ID(len(n.ends)) {
			*n.slot(n.name(id)) = uint32(id + 1)
		}
	}
	return ID(len(n.ends) - 1), n.nameList
}
