// Package retry spaces out the tries of something that fails. What is worth another try is the caller's to know.
package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

const defaultFirst = 50 * time.Millisecond

// Backoff is a delay that doubles up to Limit. It is random, so that those who failed together do not return together.
type Backoff struct {
	// First is the first delay, if that is not to be the default.
	First, Limit time.Duration
	delay        time.Duration
}

// Wait sleeps for between half and all of the next delay, but no less than any that the other side has asked for.
// It returns the cause if ctx has ended.
func (b *Backoff) Wait(ctx context.Context, asked time.Duration) error {
	b.delay = min(max(2*b.delay, cmp.Or(b.First, defaultFirst)), b.Limit)
	return bell.Sleep(ctx, max(b.delay-rand.N(1+b.delay/2), asked+rand.N(1+asked/4)))
}

// Reset makes the next wait short again.
func (b *Backoff) Reset() { b.delay = 0 }
