package recency

import (
	"iter"
	"slices"
	"sync"
)

const pageSize = 128

// versioned is one version of a map whose versions share nearly all their memory.
//
// Keys get dense ids from an index that all versions share and that only grows.
// Values live in pages, which are copied on their first change in an edit. So a
// new version of a million entries costs one page per change, plus the page list.
type versioned[K comparable, V any] struct {
	index *index[K]
	pages []*page[V]
	// absent is the value of a key that was never set.
	absent V
	// owned marks the pages that this version may change in place.
	owned map[int]bool
}

type page[V any] [pageSize]V

type index[K comparable] struct {
	mu   sync.RWMutex
	ids  map[K]int32
	keys []K
}

func newVersioned[K comparable, V any](absent V) versioned[K, V] {
	return versioned[K, V]{index: &index[K]{ids: map[K]int32{}}, absent: absent}
}

// edit returns a version that can be changed without changing m.
func (m *versioned[K, V]) edit() versioned[K, V] {
	return versioned[K, V]{m.index, slices.Clone(m.pages), m.absent, map[int]bool{}}
}

func (m *versioned[K, V]) get(key K) V {
	m.index.mu.RLock()
	id, ok := m.index.ids[key]
	m.index.mu.RUnlock()
	if number := int(id) / pageSize; ok && number < len(m.pages) && m.pages[number] != nil {
		return m.pages[number][id%pageSize]
	}
	return m.absent
}

func (m *versioned[K, V]) set(key K, value V) {
	m.index.mu.Lock()
	id, ok := m.index.ids[key]
	if !ok {
		id = int32(len(m.index.keys))
		m.index.ids[key], m.index.keys = id, append(m.index.keys, key)
	}
	m.index.mu.Unlock()

	number := int(id) / pageSize
	for len(m.pages) <= number {
		m.pages = append(m.pages, nil)
	}
	if !m.owned[number] {
		fresh := new(page[V])
		if old := m.pages[number]; old != nil {
			*fresh = *old
		} else {
			for i := range fresh {
				fresh[i] = m.absent
			}
		}
		m.pages[number], m.owned[number] = fresh, true
	}
	m.pages[number][id%pageSize] = value
}

// all yields every key that is set, and may yield others with the absent value.
func (m *versioned[K, V]) all() iter.Seq2[K, *V] {
	m.index.mu.RLock()
	keys := m.index.keys
	m.index.mu.RUnlock()
	return func(yield func(K, *V) bool) {
		for id, key := range keys[:min(len(keys), len(m.pages)*pageSize)] {
			if p := m.pages[id/pageSize]; p != nil && !yield(key, &p[id%pageSize]) {
				return
			}
		}
	}
}
