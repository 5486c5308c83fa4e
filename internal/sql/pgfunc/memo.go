package pgfunc

import (
	"strings"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/cache"
)

const (
	maxMemos     = 1000
	maxMemoBytes = 1000
)

// memo remembers what a function gave for short texts, such as zones and formats,
// which are mostly the same in each row.
type memo[T any] struct {
	compute func(string) (T, error)
	known   cache.LRU[string, *remembered[T]]
	// last spares most rows the cache's lock, which all the engine's threads would want.
	last atomic.Pointer[remembered[T]]
}

type remembered[T any] struct {
	text  string
	value T
}

func newMemo[T any](compute func(string) (T, error)) *memo[T] {
	return &memo[T]{compute: compute, known: cache.New[string, *remembered[T]](maxMemos)}
}

func (m *memo[T]) get(text string) (T, error) {
	r := m.last.Load()
	if r != nil && r.text == text {
		return r.value, nil
	}
	if r, _ = m.known.Get(text); r == nil {
		value, err := m.compute(text)
		if err != nil || len(text) > maxMemoBytes {
			return value, err
		}
		r = &remembered[T]{strings.Clone(text), value}
		m.known.Add(r.text, r)
	}
	m.last.Store(r)
	return r.value, nil
}
