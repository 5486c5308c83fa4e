package recency

import (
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
	s := Set{words: make([]uint64, 0, len(r.sources.books)*pageSize)}
	for _, b := range r.sources.books {
		s.words = append(s.words, b.known[:]...)
	}
	return s
}

// Add puts names into a set, whether or not they are known. It leaves out retired
// sources, and text that no source can be called, which would never report.
func (r *Registry) Add(s *Set, names [][]byte) {
	for i, id := range r.names.findAll(names) {
		switch {
		case id != noID && r.sources.knownIn(int(id/pageSize))>>(id%pageSize)&1 != 0:
			s.Put(id)
		case (id == noID || !r.At(id).Exists()) && schema.CheckName("source", names[i]) == nil:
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

func (s *Set) grow(words int) {
	if len(s.words) < words {
		s.words = append(s.words, make([]uint64, words-len(s.words))...)
	}
}

// Strangers counts the names in the set that are not known.
func (s Set) Strangers() int { return len(s.strangers) }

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
