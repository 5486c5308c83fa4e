// Package cache makes the one kind of cache: it holds so many entries, and drops the least recently used.
package cache

import lru "github.com/hashicorp/golang-lru/v2"

// LRU is safe for use by several goroutines.
type LRU[K comparable, V any] = lru.Cache[K, V]

// New returns an empty one. The size is a constant above 0.
func New[K comparable, V any](size int) *LRU[K, V] {
	c, err := lru.New[K, V](size)
	if err != nil {
		panic(err)
	}
	return c
}
