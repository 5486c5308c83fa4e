package storage

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// One server, the leader, runs the scheduler.
// Two that both think they lead only waste work: a commit names its inputs, and the manifest that it follows.

func (m *member) leads() bool {
	s := m.standing.Load()
	return s.err == nil && s.Leader == m.id()
}

// mayStart reports whether the store's own policy may start steps, and whether another member is waiting for their end.
func (m *member) mayStart() (may, wanted bool) {
	s := m.standing.Load()
	return m.leads() && s.Slots > 0, s.WantedBy != 0 && s.WantedBy != s.Leader
}

// settleLead takes the lead if it is free, and gives it to another who wants it. It needs the driver's turn.
func (m *member) settleLead() {
	// After an error, it is tried again at the next turn.
	switch s := m.standing.Load(); {
	case s.err != nil:
	case s.WantedBy == m.id() && m.driver.waiting.Load() == 0: // its caller has left
		_ = m.catalog.Unask(m.life, m.id())
	case s.Leader == 0:
		_ = m.catalog.Lead(m.life, m.id(), false)
	case m.leads() && s.WantedBy != 0 && m.driver.waiting.Load() == 0:
		if m.catalog.GiveWay(m.life, m.id()) == nil {
			_ = m.sync(m.life, time.Now())
		}
	}
}

// takeLead returns when the leader's steps have ended, and it has given way. It needs the driver's turn.
func (m *member) takeLead(ctx context.Context) error {
	for {
		rung := m.moved.next()
		if err := m.sync(ctx, time.Now()); err != nil || m.leads() {
			return err
		}
		if s := m.standing.Load(); s.WantedBy != m.id() || s.Leader == 0 {
			if err := m.catalog.Lead(ctx, m.id(), true); err != nil {
				return err
			}
		}
		if err := errors.Join(await(ctx, nil, followPause), await(ctx, rung, m.beat())); err != nil {
			return context.Cause(ctx)
		}
	}
}

// markCut returns a head that every member will have as a cut.
func (m *member) markCut(ctx context.Context) (schema.Seq, error) {
	marked, err := m.catalog.MarkCut(ctx)
	if err == nil {
		err = m.sync(ctx, time.Now())
	}
	return marked, err
}
