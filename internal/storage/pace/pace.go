// Package pace gives the cores to the queries that are in a hurry, and to uploads by their priority.
//
// Work that has time to spare, a pipeline step or a patient query, stops between its pieces while a
// query with an earlier deadline runs. Thread priorities would not do: a process cannot raise one
// again, and the Go runtime would wait for a lowered thread at every collection.
package pace

import (
	"context"
	"slices"
	"sync"
	"time"
)

// grace is how long work can wait before it has done anything. Past that it never waits longer than it has worked.
const grace = 250 * time.Millisecond

// Cores knows the queries that are in a hurry. Its zero value is ready for use.
type Cores struct {
	Turns Turns

	mu       sync.Mutex
	hurrying []*hurry
	// long counts the long queries that are running. Until changed, there had been any for crowded in all.
	long    int
	changed time.Time
	crowded time.Duration
}

// Occupy counts a long query as running, until done is called.
func (c *Cores) Occupy() (done func()) {
	c.addLong(1)
	return sync.OnceFunc(func() { c.addLong(-1) })
}

func (c *Cores) addLong(n int) (crowded time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.long > 0 {
		c.crowded += now.Sub(c.changed)
	}
	c.long, c.changed = c.long+n, now
	return c.crowded
}

// Crowd returns 1 if a long query is running, and else 0.
func (c *Cores) Crowd() float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return float64(min(1, c.long))
}

// MeasureCrowd returns a function that gives the share of the time since in which one was.
func (c *Cores) MeasureCrowd() func() float64 {
	began, before := time.Now(), c.addLong(0)
	return func() float64 { return float64(c.addLong(0)-before) / float64(max(1, time.Since(began))) }
}

type hurry struct {
	deadline time.Time
	done     chan struct{}
}

// Hurry claims the cores until done is called, or the deadline has passed.
func (c *Cores) Hurry(deadline time.Time) (done func()) {
	h := &hurry{deadline, make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hurrying = append(c.hurrying, h)
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hurrying = slices.DeleteFunc(c.hurrying, func(other *hurry) bool { return other == h })
		close(h.done)
	})
}

// ahead returns a query whose deadline is between two instants, or nil.
func (c *Cores) ahead(now, deadline time.Time) *hurry {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.hurrying {
		if h.deadline.After(now) && h.deadline.Before(deadline) {
			return h
		}
	}
	return nil
}

// Work is something that can give way. Its goroutines all stop together.
type Work struct {
	cores           *Cores
	began, deadline time.Time
	slack           time.Duration

	mu     sync.Mutex
	waited time.Duration
}

// Begin starts work that has a deadline, and can wait for slack in all.
func (c *Cores) Begin(deadline time.Time, slack time.Duration) *Work {
	return &Work{cores: c, began: time.Now(), deadline: deadline, slack: slack}
}

// GiveWay returns when no query with an earlier deadline is in a hurry, or the work can wait no more.
func (w *Work) GiveWay(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ctx.Err() == nil {
		now := time.Now()
		worked := now.Sub(w.began) - w.waited
		h, left := w.cores.ahead(now, w.deadline), min(w.slack, grace+worked)-w.waited
		if h == nil || left <= 0 {
			return
		}
		select {
		case <-h.done:
		case <-ctx.Done():
		case <-time.After(min(left, h.deadline.Sub(now))):
		}
		w.waited += time.Since(now)
	}
}
