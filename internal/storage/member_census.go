package storage

import (
	"context"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
)

// Members lists the live processes of the store's cluster, or none outside one.
func (p Pipeline) Members(ctx context.Context) ([]cluster.Listing, error) {
	if p.store.member == nil {
		return nil, nil
	}
	return p.store.member.catalog.Members(ctx)
}

// Traffic is what a process has had to do with its cluster.
type Traffic struct {
	filecache.Counts
	// Commits counts its frames, and Lost those that had to be decided again since another came first.
	Commits, Lost int64
	// Silence is how long ago it last heard from the catalog, which then had so many Workers.
	Silence time.Duration
	Workers int
}

// Traffic reports false outside a cluster.
func (p Pipeline) Traffic() (Traffic, bool) {
	m := p.store.member
	if m == nil {
		return Traffic{}, false
	}
	s := m.standing.Load()
	return Traffic{m.cache.Counts(), m.commits.Load(), m.lost.Load(), time.Since(s.asOf), s.Slots}, true
}
