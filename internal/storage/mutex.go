package storage

import "context"

// mutex is one for which a request can stop waiting.
type mutex chan struct{}

func newMutex() mutex { return make(mutex, 1) }

func (m mutex) acquire(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m mutex) release() { <-m }
