package storage

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A statement that reads a table and then commits must not have uploads to it come between. Within one process its caller
// sees to that. Other servers are asked to wait, which some will hear too late. So the commit is refused if they did not.

// ErrOvertaken means that another server has changed a table since the caller read it.
var ErrOvertaken = refusal.Errorf(refusal.Unavailable, "other servers keep changing the table; send this again")

// ReadAt has the snapshot at which each of some tables was read.
type ReadAt map[*schema.Table]schema.Seq

func (s *Store) checkRead(read ReadAt) error {
	for t, seq := range read {
		if s.Changed(t) > seq {
			return ErrOvertaken
		}
	}
	return nil
}

// Changed returns no less than the last upload with rows for a table, if the store is in a cluster. Else nobody but its caller changes any, and it is 0.
func (s *Store) Changed(t *schema.Table) schema.Seq {
	if s.member == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mu.changed[t.ID]
}

// AskToWait has other servers hold back their uploads to some tables, until open is called.
func (s *Store) AskToWait(ctx context.Context, tables []*schema.Table) (open func()) {
	m := s.member
	if m == nil {
		return func() {}
	}
	change := func(ctx context.Context, shut bool) {
		m.gating.Lock()
		defer m.gating.Unlock()
		for _, t := range tables {
			if m.gates = slices.DeleteFunc(m.gates, func(id schema.TableID) bool { return id == t.ID }); shut {
				m.gates = append(m.gates, t.ID)
			}
		}
		_ = m.catalog.SetGates(ctx, m.id(), m.gates) // it is told again at each beat
	}
	change(ctx, true)
	return func() { change(m.life, false) }
}

// retellGates makes up for a change of them that failed, or that came late.
func (m *member) retellGates() {
	m.gating.Lock()
	defer m.gating.Unlock()
	_ = m.catalog.SetGates(m.life, m.id(), m.gates) // as above
}

// WaitIfAsked returns when no other server asks that for any of the tables.
func (s *Store) WaitIfAsked(ctx context.Context, tables []*schema.Table) error {
	m := s.member
	for m != nil && slices.ContainsFunc(tables, func(t *schema.Table) bool { return slices.Contains(m.standing.Load().Gates, t.ID) }) {
		if err := await(ctx, nil, followPause); err != nil {
			return err
		}
		if err := m.sync(ctx, time.Now()); err != nil {
			return err
		}
	}
	return nil
}
