package db

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// gates let a statement read a table and then commit as if no time had passed between.
// Without them a DELETE could remove a row that was replaced after its WHERE was tested.
// Uploads pass a table's gate together, and hold it only while they commit.
type gates struct {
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

// pass lets an upload through the gates of different tables.
func (g *gates) pass(ctx context.Context, tables []*schema.Table) (leave func(), err error) {
	return g.take(ctx, 1, tables...)
}

// shut holds back uploads to a table.
func (g *gates) shut(ctx context.Context, t *schema.Table) (open func(), err error) {
	return g.take(ctx, gateWidth, t)
}

// take goes through the tables always in one order, so that no two uploads deadlock.
func (g *gates) take(ctx context.Context, width int64, tables ...*schema.Table) (release func(), err error) {
	var held []*semaphore.Weighted
	release = func() {
		for _, gate := range held {
			gate.Release(width)
		}
	}
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *schema.Table) int { return cmp.Compare(a.ID, b.ID) }) {
		gate := g.of(t)
		if gate.Acquire(ctx, width) != nil {
			release()
			return nil, context.Cause(ctx)
		}
		held = append(held, gate)
	}
	return release, nil
}
