package pgfunc

import (
	"strings"
	"sync"
	"sync/atomic"
)

const (
	maxMemos     = 1000
	maxMemoBytes = 1000
)

// memo remembers what a function gave for short texts, such as zones and formats, which are mostly the same in each row.
type memo[T any] struct {
	compute func(string) (T, error)
	known   sync.Map
	added   atomic.Int64
}

func (m *memo[T]) get(text string) (T, error) {
	if value, ok := m.known.Load(text); ok {
		return value.(T), nil
	}
	value, err := m.compute(text)
	if err == nil && len(text) <= maxMemoBytes {
		if m.added.Add(1)%maxMemos == 0 {
			m.known.Clear()
		}
		m.known.Store(strings.Clone(text), value)
	}
	return value, err
}
