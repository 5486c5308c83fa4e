package db

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// gates let a statement read a table and then commit as if no time had passed between.
// Without them a row could be replaced between a statement's check of it and the commit.
// Uploads pass a table's gate together, and hold it only while they commit.
type gates struct {
	store *storage.Store

	mu      sync.Mutex
	byTable map[schema.TableID]*gate
}

// gate lasts while it has users, so that dropped tables leave none behind.
type gate struct {
	*semaphore.Weighted
	users int
}

const gateWidth = math.MaxInt32

// pass takes some of the width of a table's gate, or returns nil when ctx ends.
func (g *gates) pass(ctx context.Context, id schema.TableID, width int64) (release func()) {
	g.mu.Lock()
	at := g.byTable[id]
	if at == nil {
		at = &gate{Weighted: semaphore.NewWeighted(gateWidth)}
		g.byTable[id] = at
	}
	at.users++
	g.mu.Unlock()
	leave := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if at.users--; at.users == 0 {
			delete(g.byTable, id)
		}
	}
	if at.Acquire(ctx, width) != nil {
		leave()
		return nil
	}
	return func() {
		at.Release(width)
		leave()
	}
}

// take shuts the gates of some of the tables, and passes the others. So that no two uploads
// deadlock, it goes always in one order, and one that shuts any waits at no other server's.
func (g *gates) take(ctx context.Context, tables, shut []*schema.Table) (release func(), err error) {
	if len(shut) == 0 {
		if err := g.store.WaitIfAsked(ctx, tables); err != nil {
			return nil, err
		}
	}
	width := func(t *schema.Table) int64 {
		if slices.Contains(shut, t) {
			return gateWidth
		}
		return 1
	}
	var held []func()
	release = func() {
		for _, release := range held {
			release()
		}
	}
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *schema.Table) int {
		return cmp.Compare(a.ID, b.ID)
	}) {
		passed := g.pass(ctx, t.ID, width(t))
		if passed == nil {
			release()
			return nil, context.Cause(ctx)
		}
		held = append(held, passed)
	}
	if here := release; len(shut) > 0 {
		open := g.store.AskToWait(ctx, shut)
		return func() {
			open()
			here()
		}, nil
	}
	return release, nil
}
