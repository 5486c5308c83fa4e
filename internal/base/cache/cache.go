// Package cache makes the one kind of cache: it holds so many entries, and drops the least recently used.
package cache

import lru "github.com/hashicorp/golang-lru/v2"

// LRU is safe for use by several goroutines.
// It is an interface, since Go would compile the library's type again for each package that can reach a field of it.
type LRU[K comparable, V any] interface {
	Get(K) (V, bool)
	Peek(K) (V, bool)
	Keys() []K
	Add(K, V) (evicted bool)
	PeekOrAdd(K, V) (previous V, found, evicted bool)
	Remove(K) (found bool)
}

// New returns an empty one. The size is a constant above 0.
func New[K comparable, V any](size int) LRU[K, V] {
	c, err := lru.New[K, V](size)
	if err != nil {
		panic(err)
	}
	return c
}
