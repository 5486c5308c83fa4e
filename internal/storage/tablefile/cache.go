package tablefile

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// cache bounds the memory of what is derived from files. It evicts by the clock algorithm, so a hit takes no lock.
type cache struct {
	mu         sync.Mutex
	room, used int64
	// queue is oldest first.
	queue []resident
}

type resident struct {
	slot interface{ spare() bool }
	size int64
}

// slot holds something that can be derived again.
type slot[T any] struct {
	value atomic.Pointer[T]
	hit   atomic.Bool
}

// peek returns nil if the slot is empty.
func (s *slot[T]) peek() *T {
	value := s.value.Load()
	if value != nil && !s.hit.Load() {
		s.hit.Store(true)
	}
	return value
}

// get derives the value if need be. Two that miss at once both do, and one's is kept.
func (s *slot[T]) get(c *cache, derive func() (value *T, size int, err error)) (_ *T, err error) {
	if value := s.peek(); value != nil {
		return value, nil
	}
	// The library trusts the headers of pages, and the file may have been damaged since it was verified.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errMalformed, cause)
		}
	}()
	value, size, err := derive()
	if err == nil && s.value.CompareAndSwap(nil, value) {
		c.admit(resident{s, int64(size)})
	}
	return value, err
}

// spare empties the slot, unless it was hit since the last call.
func (s *slot[T]) spare() bool {
	if s.hit.Swap(false) {
		return true
	}
	s.value.Store(nil)
	return false
}

func (c *cache) admit(r resident) {
	const overhead = 256
	c.mu.Lock()
	defer c.mu.Unlock()
	r.size += overhead
	for c.queue, c.used = append(c.queue, r), c.used+r.size; c.used > c.room; {
		oldest := c.queue[0]
		if c.queue[0], c.queue = (resident{}), c.queue[1:]; oldest.slot.spare() {
			c.queue = append(c.queue, oldest)
		} else {
			c.used -= oldest.size
		}
	}
}
