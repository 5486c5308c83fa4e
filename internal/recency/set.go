package recency

import (
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Set is a set of sources: a bitmap of IDs, and the names that have none. The zero Set is empty.
type Set struct {
	words     []uint64
	strangers map[string]struct{}
}

// Everyone returns the known sources.
func (r *Registry) Everyone() Set {
	s := Set{words: make([]uint64, (r.IDs()+pageSize-1)/pageSize)}
	for i, b := range r.sources.books {
		if b != nil {
			copy(s.words[i*pageSize:], b.listed[:])
		}
	}
	return s
}

// Writers returns the sources that a table has heard from or of, and so leaves out those that are only expected.
func (r *Registry) Writers(table string) Set {
	s, id := Set{words: make([]uint64, (r.IDs()+pageSize-1)/pageSize)}, r.tableID(table)
	for number := range s.words {
		p, members := r.tablePage(id, number)
		for i := range eachBit(members) {
			if p.recency.get(i) != Never || p.presence(i).last != Never {
				s.words[number] |= 1 << i
			}
		}
	}
	return s
}

func (r *Registry) isKnown(id ID) bool {
	if id == noID {
		return false
	}
	number, i := place(id)
	_, known := r.sources.page(number)
	return has(known, i)
}

// Add puts names into a set, whether or not they are known. It leaves out retired
// sources, and text that no source can be called, which would never report.
func (r *Registry) Add(s *Set, names [][]byte) {
	for i, id := range r.names.findAll(names) {
		switch {
		case r.isKnown(id):
			s.Put(id)
		case r.phase(id) == unknown && schema.CheckName("source", names[i]) == nil:
			if s.strangers == nil {
				s.strangers = map[string]struct{}{}
			}
			s.strangers[string(names[i])] = struct{}{}
		}
	}
}

// Put adds a source by its ID.
func (s *Set) Put(id ID) {
	s.grow(int(id/pageSize) + 1)
	s.words[id/pageSize] |= 1 << (id % pageSize)
}

func (s *Set) has(id ID) bool { return id != noID && has(s.word(int(id/pageSize)), int(id%pageSize)) }

// word returns the bits of a page's sources.
func (s *Set) word(number int) uint64 {
	if number >= len(s.words) {
		return 0
	}
	return s.words[number]
}

func (s *Set) grow(words int) {
	if len(s.words) < words {
		s.words = append(s.words, make([]uint64, words-len(s.words))...)
	}
}

// Strangers counts the names in the set that are not known.
func (s Set) Strangers() int { return len(s.strangers) }

// Known returns the set without those. It shares its memory.
func (s Set) Known() Set { return Set{words: s.words} }

// Len counts the sources in the set.
func (s Set) Len() int {
	n := len(s.strangers)
	for _, word := range s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// Clone returns a set that can be changed without changing s.
func (s Set) Clone() Set { return Set{slices.Clone(s.words), maps.Clone(s.strangers)} }

// Include adds the sources of another set.
func (s *Set) Include(other Set) {
	s.grow(len(other.words))
	for i, word := range other.words {
		s.words[i] |= word
	}
	if s.strangers == nil {
		s.strangers = maps.Clone(other.strangers)
	} else {
		maps.Copy(s.strangers, other.strangers)
	}
}

// Covers reports whether s has every source of another set.
func (s Set) Covers(other Set) bool {
	for i, word := range other.words {
		if word != 0 && (i >= len(s.words) || word&^s.words[i] != 0) {
			return false
		}
	}
	for name := range other.strangers {
		if _, ok := s.strangers[name]; !ok {
			return false
		}
	}
	return true
}

// Keep removes the known sources that another set lacks.
func (s *Set) Keep(other Set) {
	s.words = s.words[:min(len(s.words), len(other.words))]
	for i := range s.words {
		s.words[i] &= other.words[i]
	}
}

// Remove removes the known sources that another set has.
func (s *Set) Remove(other Set) {
	for i := range min(len(s.words), len(other.words)) {
		s.words[i] &^= other.words[i]
	}
}

// Equal reports whether two sets have the same sources.
func (s Set) Equal(other Set) bool { return s.Covers(other) && other.Covers(s) }

// Sum returns a hash of the set's sources.
func (s Set) Sum(seed maphash.Seed) (sum uint64) {
	for i, word := range s.words {
		if word != 0 {
			sum += maphash.Comparable(seed, [2]uint64{uint64(i), word})
		}
	}
	for name := range s.strangers {
		sum += maphash.String(seed, name)
	}
	return sum
}

// Excludes reports whether a source is known, and not in a set that is up to date.
func (r *Registry) Excludes(s Set, name string) bool {
	id := r.names.find(name)
	return r.isKnown(id) && !s.has(id)
}
