package storage

import (
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A narrowed snapshot is that of a database which holds only what is within a limit: its cuts have no other tables
// or sources, and its scans no other rows.

// maxLenses is how many different limits are quick to narrow to.
const maxLenses = 1024

// Within returns the part of a cut that is within a limit.
func (s *Store) Within(c Cut, limit schema.Limit) Cut {
	if !limit.Any() || c.Sources.Limit() == limit {
		return c
	}
	lens, known := s.lenses.Get(limit)
	if !known {
		lens = recency.NewLens(limit)
		s.lenses.Add(limit, lens)
	}
	c.Sources, c.Tables = lens.Narrow(c.Sources), c.Tables.Within(limit)
	return c
}

// narrowing is zero in a snapshot that is whole.
type narrowing struct {
	limit   schema.Limit
	store   *Store
	head    *Cut
	hasView func(name string) bool
}

// SnapshotWithin takes a narrowed snapshot, given which views are within the limit. Release it.
func (s *Store) SnapshotWithin(limit schema.Limit, hasView func(name string) bool) *Snapshot {
	v := s.Snapshot()
	if limit.Any() {
		v.narrowing = narrowing{limit, s, new(s.Within(v.Head(), limit)), hasView}
	}
	return v
}

// Limit returns the one that the snapshot is narrowed to.
func (v *Snapshot) Limit() schema.Limit { return v.limit }

// Had reports whether the snapshot has a table under any name, even one outside its limit.
func (v *Snapshot) Had(t *schema.Table) bool {
	return v.state.Head.Tables.ByFirstID(t.FirstID()) != nil
}

// Narrow returns one of Cuts as the snapshot has it. Those come whole, as most are never used.
func (v *Snapshot) Narrow(c Cut) Cut { return v.store.Within(c, v.limit) }
