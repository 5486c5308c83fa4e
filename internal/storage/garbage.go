package storage

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// garbage delays the removal of files until no Snapshot can read them.
//
// Time is divided into epochs, and each removal starts a new one. A Snapshot pins the
// epoch in which it began, and with it every file that was current then or since.
// Counting snapshots per file would free files a little sooner, but would cost every
// query a pass over all of them.
type garbage struct {
	// epochs are oldest first, and the last is the current one.
	epochs []*epoch
	// removing counts those that were due, and are not removed yet. failure is the latest of any.
	removing int
	failure  error
}

type epoch struct {
	snapshots int
	// remove deletes what was retired at the end of the epoch.
	remove func() error
}

func (g *garbage) current() *epoch {
	if len(g.epochs) == 0 {
		g.epochs = []*epoch{{}}
	}
	return g.epochs[len(g.epochs)-1]
}

// retire ends the current epoch. What remove deletes must be out of reach of new snapshots.
func (g *garbage) retire(remove func() error) {
	g.current().remove = remove
	g.epochs = append(g.epochs, &epoch{})
}

// due takes out the epochs that are over, and that no snapshot pins.
func (g *garbage) due() []*epoch {
	n := 0
	for n < len(g.epochs)-1 && g.epochs[n].snapshots == 0 {
		n++
	}
	due := g.epochs[:n]
	g.epochs, g.removing = g.epochs[n:], g.removing+n
	return due
}

// Retire calls remove once no snapshot from before is left. What that deletes must be out of reach of new ones.
func (r *Replica) Retire(remove func() error) { r.collect(func(g *garbage) { g.retire(remove) }) }

// collect changes the garbage, and then removes what is due.
func (r *Replica) collect(change func(*garbage)) { r.remove(r.changeGarbage(change)) }

func (r *Replica) changeGarbage(change func(*garbage)) (due []*epoch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.mu.garbage)
	return r.mu.garbage.due()
}

func (r *Replica) remove(due []*epoch) {
	for _, e := range due {
		err := e.remove()
		if err != nil {
			r.Options.Log.Warn("a replaced file stays until the next start", "error", err)
		}
		r.mu.Lock()
		g := &r.mu.garbage
		g.removing, g.failure = g.removing-1, cmp.Or(err, g.failure)
		r.mu.Unlock()
	}
}

// awaitRemoval returns once all that has been retired so far is gone.
func (r *Replica) awaitRemoval(ctx context.Context) error {
	var due atomic.Bool
	r.Retire(func() error {
		due.Store(true)
		return nil
	})
	for {
		passed := due.Load()
		r.mu.Lock()
		removing, failure := r.mu.garbage.removing, r.mu.garbage.failure
		r.mu.Unlock()
		if failure != nil {
			return refusal.Errorf(refusal.Unavailable,
				"a file could not be removed, and stays until the server is started again: %w", failure)
		} else if passed && removing == 0 {
			return nil
		}
		if err := bell.Sleep(ctx, 10*time.Millisecond); err != nil {
			return fmt.Errorf("a query, a transaction or a backup is still reading the old files: %w", err)
		}
	}
}
