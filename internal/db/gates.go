package db

import (
	"cmp"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// gates let a statement read a table and then commit as if no time had passed between.
// Without them a DELETE could remove a row that was replaced after its WHERE was tested.
// Uploads pass a table's gate together, and hold it only while they commit.
type gates struct {
	mu      sync.Mutex
	byTable map[schema.TableID]*sync.RWMutex
}

func (g *gates) of(t *schema.Table) *sync.RWMutex {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byTable == nil {
		g.byTable = map[schema.TableID]*sync.RWMutex{}
	}
	if g.byTable[t.ID] == nil {
		g.byTable[t.ID] = &sync.RWMutex{}
	}
	return g.byTable[t.ID]
}

// pass takes the gates of different tables, always in one order, so that no two uploads deadlock.
func (g *gates) pass(tables []*schema.Table) (leave func()) {
	var held []*sync.RWMutex
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *schema.Table) int { return cmp.Compare(a.ID, b.ID) }) {
		gate := g.of(t)
		gate.RLock()
		held = append(held, gate)
	}
	return func() {
		for _, gate := range held {
			gate.RUnlock()
		}
	}
}

// shut holds back uploads to a table.
func (g *gates) shut(t *schema.Table) (open func()) {
	gate := g.of(t)
	gate.Lock()
	return gate.Unlock
}
