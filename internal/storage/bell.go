package storage

import (
	"context"
	"sync"
	"time"
)

// bell wakes all who wait for it. Its zero value is ready, and a nil one never rings.
type bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

// next returns a channel that the next ring closes. Take it before looking at what the bell is for.
func (b *bell) next() <-chan struct{} {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// await waits for a ring, but no longer than a period.
func await(ctx context.Context, rung <-chan struct{}, period time.Duration) error {
	select {
	case <-rung:
	case <-time.After(period):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
