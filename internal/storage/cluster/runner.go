package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
)

// One server, the leader, runs the scheduler.
// Two that both think they lead only waste work: a commit names its inputs, and the manifest that it follows.

// runner implements storage.Runner.
type runner struct {
	*member
	// startedPaused is this process's own pause, until the cluster's is set.
	startedPaused atomic.Bool
	// journal is the leader's.
	journal atomic.Pointer[storage.Journal]
	jobs    dispatcher
}

func newRunner(m *member) *runner {
	r := &runner{member: m, jobs: dispatcher{last: map[place]catalog.MemberID{}}}
	r.startedPaused.Store(m.replica.Options.Paused)
	r.journal.Store(&storage.Journal{})
	return r
}

func (r *runner) start(s *storage.Store) {
	if !r.replica.Options.WorkOnly {
		r.repeat(r.beat(), nil, func() error { return r.exchangeNews(s) })
		r.repeat(r.beat(), nil, r.tidyJobs)
	}
	if r.self.Slots > 0 {
		r.repeat(r.beat()/2, &r.worked, r.claimer())
	}
}

func (m *member) leads() bool {
	s := m.heard.Load()
	return s.err == nil && s.Leader == m.id()
}

func (r *runner) Crew() storage.Crew {
	h := r.heard.Load()
	crew := storage.Crew{
		Workers: h.Slots, Capacity: h.Capacity, Stretches: h.Slots,
		Leads: r.leads(), Wanted: h.WantedBy != 0 && h.WantedBy != h.Leader, Paused: h.Paused || r.startedPaused.Load(),
	}
	if !crew.Leads {
		crew.Journal = r.journal.Load()
	}
	return crew
}

func (r *runner) Members(ctx context.Context) ([]storage.Member, error) {
	return r.catalog.Members(ctx, r.id())
}

func (r *runner) SetPaused(ctx context.Context, paused bool) error {
	r.startedPaused.Store(false)
	if err := r.catalog.SetPaused(ctx, paused); err != nil {
		return err
	}
	return r.sync(ctx, time.Now())
}

func (r *runner) ShareLead(needed bool) {
	// After an error, it is tried again at the next turn.
	switch s := r.heard.Load(); {
	case s.err != nil:
	case s.WantedBy == r.id() && !needed: // its caller has left
		_ = r.catalog.Unask(r.replica.Life, r.id())
	case s.Leader == 0:
		_ = r.catalog.Lead(r.replica.Life, r.id(), false)
	case r.leads() && s.WantedBy != 0 && !needed:
		if r.catalog.GiveWay(r.replica.Life, r.id()) == nil {
			_ = r.sync(r.replica.Life, time.Now())
		}
	}
}

// TakeLead returns when the leader's steps have ended, and it has given way.
func (r *runner) TakeLead(ctx context.Context) error {
	for {
		rung := r.moved.Next()
		err := r.sync(ctx, time.Now())
		if err != nil || r.leads() {
			return err
		}
		s := r.heard.Load()
		if s.WantedBy != r.id() || s.Leader == 0 {
			if err := r.catalog.Lead(ctx, r.id(), true); err != nil {
				return err
			}
		}
		if err := errors.Join(bell.Sleep(ctx, followPause), bell.Await(ctx, rung, r.beat())); err != nil {
			return context.Cause(ctx)
		}
	}
}
