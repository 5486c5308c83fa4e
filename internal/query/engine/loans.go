package engine

import "sync"

// loans holds the Go values that sessions are using, since SQL can only name one by a number.
type loans[T any] struct {
	mu    sync.RWMutex
	byID  map[int64]*T
	users map[int64]int
}

// lend makes a value available until the session closes.
func (l *loans[T]) lend(s *Session, id int64, value *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID, l.users = map[int64]*T{}, map[int64]int{}
	}
	l.byID[id] = value
	l.users[id]++
	s.atClose = append(s.atClose, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users[id]--; l.users[id] == 0 {
			delete(l.users, id)
			delete(l.byID, id)
		}
	})
}

func (l *loans[T]) get(id int64) *T {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byID[id]
}
