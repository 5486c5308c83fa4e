// Package bell lets goroutines wait for news, or for some time to pass.
package bell

import (
	"context"
	"sync"
	"time"
)

// Bell wakes all who wait for it. Its zero value is ready, and a nil one never rings.
type Bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

// Next returns a channel that the next ring closes. Take it before looking at what the bell is for.
func (b *Bell) Next() <-chan struct{} {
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

// Ring wakes those who have called Next.
func (b *Bell) Ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// Await waits for a ring, but no longer than a period.
func Await(ctx context.Context, rung <-chan struct{}, period time.Duration) error {
	select {
	case <-rung:
	case <-time.After(period):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Sleep is time.Sleep that ends with ctx.
func Sleep(ctx context.Context, d time.Duration) error { return Await(ctx, nil, d) }

// Signal leaves word for one goroutine, in a channel with room for one. It never waits.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
