package wire

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff spaces out attempts to connect, at random, so that those who lost a node together do not return together.
type Backoff struct {
	// Limit is the longest wait.
	Limit time.Duration
	wait  time.Duration
}

// Wait sleeps, for longer each time, and reports whether ctx is still alive.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.wait = min(max(2*b.wait, 50*time.Millisecond), b.Limit)
	select {
	case <-time.After(b.wait/2 + rand.N(b.wait/2)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Reset makes the next wait short again.
func (b *Backoff) Reset() { b.wait = 0 }
