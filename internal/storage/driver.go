package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const (
	// The policy is asked after each step, and at least this often, unless that would take more than 1/planningPause of the time.
	pollInterval  = 100 * time.Millisecond
	planningPause = 50
)

// driver lets one policy at a time run steps: the store's own, or a caller's.
type driver struct {
	turn chan struct{}
	// waiting counts callers who want the turn. The store's policy comes to an end for them.
	waiting atomic.Int32
	paused  atomic.Bool
	// pause is how long to wait before asking again. The turn guards it.
	pause time.Duration
}

func (d *driver) init(paused bool) {
	d.turn = make(chan struct{}, 1)
	d.paused.Store(paused)
}

// drive runs the store's own policy until the store closes.
func (s *Store) drive() {
	d := &s.driver
	policy := func(state schedule.State) []schedule.Step {
		may, wanted := true, false
		if s.member != nil {
			may, wanted = s.member.mayStart()
		}
		if !may || s.Pipeline().Paused() {
			return nil
		}
		steps := s.options.Policy(state)
		if wanted || d.waiting.Load() > 0 {
			// While another waits for a long step's end, only sorts go on, or uploads would be refused.
			long := slices.ContainsFunc(state.Running, func(step schedule.Step) bool { return step.Kind != schedule.Sort })
			steps = slices.DeleteFunc(steps, func(step schedule.Step) bool { return !long || step.Kind != schedule.Sort })
		}
		return steps
	}
	for pause := pollInterval; ; {
		select {
		case <-time.After(pause):
		case <-s.life.Done():
			d.turn <- struct{}{} // wait for a caller's steps to end
			return
		}
		if d.turn <- struct{}{}; s.member != nil {
			s.member.settleLead()
		}
		_ = s.advance(s.life, policy, func(err error) error { // it fails only when the store closes
			s.options.Log.Error("pipeline step failed", "error", err)
			return nil
		})
		pause = d.pause
		<-d.turn
	}
}

// Pipeline controls when a store's pipeline works.
type Pipeline struct{ store *Store }

// Pipeline returns the store's controls.
func (s *Store) Pipeline() Pipeline { return Pipeline{s} }

// Advance runs the steps that a policy asks for until it asks for no more.
// It works while the pipeline is paused, and starts when the steps in progress have ended.
func (p Pipeline) Advance(ctx context.Context, policy schedule.Policy) error {
	s := p.store
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(errClosed) })()

	d := &s.driver
	d.waiting.Add(1)
	defer d.waiting.Add(-1)
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
		if s.member != nil {
			if err := s.member.takeLead(ctx); err != nil {
				return err
			}
		}
		return s.advance(ctx, policy, func(err error) error { return err })
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Flush takes every upload so far to a stage. Before a fold, it expires the rows that are past their retention.
func (p Pipeline) Flush(ctx context.Context, to manifest.Stage) error {
	s := p.store
	if s.member != nil && s.member.standing.Load().Slots == 0 {
		return errNoWorker
	}
	if to == manifest.Authority {
		if err := p.expire(ctx); err != nil {
			return err
		}
	}
	if err := p.Advance(ctx, schedule.Flush(to, s.Head().Seq)); err != nil || s.member != nil {
		return err
	}
	// The next sort would trim the log too, but would spare its last segment.
	v := s.Snapshot()
	defer v.Release()
	s.collect(func(g *garbage) { g.retire(func() error { return s.log.Trim(v.state.manifest.Sorted, 0) }) })
	return nil
}

// Fold takes every upload so far to the authority, in some tables only.
func (p Pipeline) Fold(ctx context.Context, tables []*schema.Table) error {
	flush := schedule.Flush(manifest.Authority, p.store.Head().Seq)
	return p.Advance(ctx, func(s schedule.State) []schedule.Step {
		s.Tables = slices.DeleteFunc(s.Tables, func(t schedule.Table) bool {
			return !slices.ContainsFunc(tables, func(wanted *schema.Table) bool { return wanted.ID == t.ID })
		})
		return flush(s)
	})
}

// Settle does what the scheduler would soon do, for a process that is about to end.
func (p Pipeline) Settle(ctx context.Context) error {
	if err := p.expire(ctx); err != nil {
		return err
	}
	return p.Advance(ctx, schedule.Settle)
}

func (p Pipeline) expire(ctx context.Context) error {
	head := p.store.Head()
	if !slices.ContainsFunc(head.Tables.All(), func(t *schema.Table) bool { return t.Retain > 0 }) {
		return nil
	}
	if err := p.Advance(ctx, schedule.Flush(manifest.Sorted, head.Seq)); err != nil {
		return err
	}
	return p.Advance(ctx, schedule.ExpireOnce())
}

// Pause stops the store's own policy, and returns when its steps have ended.
func (p Pipeline) Pause(ctx context.Context) error {
	if err := p.setPaused(ctx, true); err != nil {
		return err
	}
	return p.Advance(ctx, func(schedule.State) []schedule.Step { return nil })
}

// Resume undoes Pause.
func (p Pipeline) Resume(ctx context.Context) error { return p.setPaused(ctx, false) }

func (p Pipeline) setPaused(ctx context.Context, paused bool) error {
	m := p.store.member
	if p.store.driver.paused.Store(paused && m == nil); m == nil {
		return nil
	}
	if err := m.catalog.SetPaused(ctx, paused); err != nil {
		return err
	}
	return m.sync(ctx, time.Now())
}

// Paused reports whether the pipeline is paused.
func (p Pipeline) Paused() bool {
	return p.store.driver.paused.Load() || p.store.member != nil && p.store.member.standing.Load().Paused
}

// advance starts the steps that a policy asks for. Once onFailure returns an
// error it starts no more, and returns when those in progress have ended.
func (s *Store) advance(ctx context.Context, policy schedule.Policy, onFailure func(error) error) (failure error) {
	type ending struct {
		*Progress
		outcome
	}
	endings := make(chan ending)
	for running := 0; ; {
		if failure = cmp.Or(failure, context.Cause(ctx)); failure == nil {
			began, state := time.Now(), s.Pipeline().State()
			s.updateRefusals(state)
			for _, step := range policy(state) {
				step.Start, running = state.Now, running+1
				p := s.journal.begin(Progress{Step: step, Predicted: s.predict(state, step)})
				go func() { endings <- ending{p, s.runStep(ctx, *p)} }()
			}
			s.driver.pause = max(pollInterval, min(time.Second, planningPause*time.Since(began)))
		}
		if running == 0 {
			return failure
		}
		select {
		case <-time.After(max(pollInterval, s.driver.pause)):
		case e := <-endings:
			if running--; e.err != nil && ctx.Err() != nil {
				s.journal.abandon(e.Progress)
				continue
			}
			if e.err != nil {
				e.err = fmt.Errorf("%s: %w", e.Kind, e.err)
				failure = cmp.Or(failure, onFailure(e.err))
			}
			s.journal.end(e.Progress, e.outcome, s.Head().Tables)
		}
	}
}
