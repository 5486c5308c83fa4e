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
	byTable map[schema.TableID]*semaphore.Weighted
}

const gateWidth = math.MaxInt32

func (g *gates) of(t *schema.Table) *semaphore.Weighted {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byTable == nil {
		g.byTable = map[schema.TableID]*semaphore.Weighted{}
	}
	if g.byTable[t.ID] == nil {
		g.byTable[t.ID] = semaphore.NewWeighted(gateWidth)
	}
	return g.byTable[t.ID]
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
	var held []*schema.Table
	release = func() {
		for _, t := range held {
			g.of(t).Release(width(t))
		}
	}
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *schema.Table) int {
		return cmp.Compare(a.ID, b.ID)
	}) {
		if g.of(t).Acquire(ctx, width(t)) != nil {
			release()
			return nil, context.Cause(ctx)
		}
		held = append(held, t)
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
