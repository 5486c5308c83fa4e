package engine

import (
	"context"
	"strconv"
	"sync"
	"time"
)

// DuckDB keeps the footer of every file that it has read, 8 kB or more, until it runs out of memory, and cannot be told
// that a file is gone. Fresh queries make many short-lived files. So now and then it is replaced by one that knows none.

const (
	renewEvery = 30 * time.Second
	// deadFooterBytes may gather beyond twice what the files in use need.
	deadFooterBytes = 16 << 20
	// renewPatience is the longest that new sessions are held back, for those in use to end.
	renewPatience = 100 * time.Millisecond
)

func (e *Engine) keepRenewing() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for r := (renewer{engine: e}); ; {
			select {
			case <-time.After(renewEvery):
				r.check(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

type renewer struct {
	engine *Engine
	// needed is what the footers took at the first check that found any.
	needed int64
}

// check renews the engine if that is worth it. A failure costs only memory that queries can claim, until the next check.
func (r *renewer) check(ctx context.Context) {
	switch size, err := r.engine.footerBytes(ctx); {
	case err != nil:
	case r.needed == 0:
		r.needed = size
	case size > 2*r.needed+deadFooterBytes && r.engine.renew(ctx) == nil:
		r.needed = 0
	}
}

func (e *Engine) footerBytes(ctx context.Context) (int64, error) {
	s, err := e.Session(ctx)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	size, err := s.text("SELECT memory_usage_bytes::VARCHAR FROM duckdb_memory() WHERE tag = $1", "OBJECT_CACHE")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(size), 10, 64)
}

// renew never has two databases at work, as each would take the whole of the memory limit, and the same files to spill to.
func (e *Engine) renew(ctx context.Context) error {
	next, err := open(e.config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, renewPatience)
	defer cancel()
	if err := e.slots.Acquire(ctx, maxSessions); err != nil {
		next.closeDatabase()
		return err
	}
	defer e.slots.Release(maxSessions)
	e.closeDatabase()
	e.db, e.idle = next.db, next.idle
	return nil
}
