package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/schedule"
)

const (
	// pollInterval is how often the policy is asked, besides after each step.
	pollInterval = 200 * time.Millisecond
	retryDelay   = 5 * time.Second
)

// driver lets one policy at a time run steps: the store's own, or a caller's.
type driver struct {
	turn chan struct{}
	// waiting counts callers who want the turn. The store's policy starts nothing meanwhile.
	waiting atomic.Int32
	paused  atomic.Bool
	// failure is why the latest steps failed, or nil.
	failure atomic.Pointer[error]
	// failed has the time of the last failure of each table's steps, or of the sort. The turn guards it.
	failed map[schema.TableID]time.Time
}

func (d *driver) init(paused bool) {
	d.turn, d.failed = make(chan struct{}, 1), map[schema.TableID]time.Time{}
	d.paused.Store(paused)
}

// drive runs the store's own policy until the store closes.
func (s *Store) drive() {
	d := &s.driver
	policy := func(state schedule.State) []schedule.Step {
		if d.paused.Load() || d.waiting.Load() > 0 {
			return nil
		}
		// One damaged file must not hold up the other tables.
		return slices.DeleteFunc(s.options.Policy(state), func(step schedule.Step) bool { return time.Since(d.failed[tableOf(step)]) < retryDelay })
	}
	for {
		select {
		case <-time.After(pollInterval):
		case <-s.life.Done():
			d.turn <- struct{}{} // wait for a caller's steps to end
			return
		}
		d.turn <- struct{}{}
		_ = s.advance(s.life, policy, func(err error) error { // it fails only when the store closes
			s.options.Log.Error("pipeline step failed", "error", err)
			return nil
		})
		<-d.turn
	}
}

// tableOf returns the table of a merge or fold, and 0 for a sort.
func tableOf(step schedule.Step) schema.TableID {
	if step.Kind == schedule.Sort {
		return 0
	}
	return step.Runs[0].Table
}

// note keeps a failure on show until the steps of every table that has had one succeed again.
func (d *driver) note(table schema.TableID, err error, tables schema.Tables) {
	if err != nil {
		d.failed[table] = time.Now()
		d.failure.Store(&err)
		return
	}
	maps.DeleteFunc(d.failed, func(id schema.TableID, _ time.Time) bool { return id == table || id != 0 && tables.ByID(id) == nil })
	if len(d.failed) == 0 {
		d.failure.Store(nil)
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
		return s.advance(ctx, policy, func(err error) error { return err })
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Flush takes every upload so far to a stage.
func (p Pipeline) Flush(ctx context.Context, to catalog.Stage) error {
	s := p.store
	if err := p.Advance(ctx, schedule.Flush(to, s.Head().Seq)); err != nil {
		return err
	}
	// The next sort would trim the log too, but would spare its last segment.
	v := s.View()
	defer v.Release()
	s.collect(func(g *garbage) { g.retire(func() error { return s.log.Trim(v.state.manifest.Sorted, 0) }) })
	return nil
}

// Pause stops the store's own policy, and returns when its steps have ended.
func (p Pipeline) Pause(ctx context.Context) error {
	p.store.driver.paused.Store(true)
	return p.Advance(ctx, func(schedule.State) []schedule.Step { return nil })
}

// Resume undoes Pause.
func (p Pipeline) Resume() { p.store.driver.paused.Store(false) }

// Paused reports whether the pipeline is paused.
func (p Pipeline) Paused() bool { return p.store.driver.paused.Load() }

// Failure returns why the pipeline's latest steps failed, or nil.
func (p Pipeline) Failure() error {
	if err := p.store.driver.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// advance keeps the workers busy with a policy's steps. Once onFailure returns an
// error it starts no more, and returns when those in progress have ended.
func (s *Store) advance(ctx context.Context, policy schedule.Policy, onFailure func(error) error) (failure error) {
	type outcome struct {
		step *schedule.Step
		err  error
	}
	outcomes := make(chan outcome)
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	var running []*schedule.Step
	for {
		if failure = cmp.Or(failure, context.Cause(ctx)); failure == nil {
			for _, step := range policy(s.scheduleState(running)) {
				// A sort does not wait for a worker, or long folds would hold up the log.
				if len(running) < s.options.Workers || step.Kind == schedule.Sort {
					running = append(running, &step)
					go func() { outcomes <- outcome{&step, s.runStep(ctx, step)} }()
				}
			}
		}
		if len(running) == 0 {
			return failure
		}
		select {
		case <-poll.C:
		case o := <-outcomes:
			running = slices.DeleteFunc(running, func(step *schedule.Step) bool { return step == o.step })
			switch {
			case failure != nil || ctx.Err() != nil:
			case o.err != nil:
				err := fmt.Errorf("%s: %w", o.step.Kind, o.err)
				s.driver.note(tableOf(*o.step), err, s.Head().Tables)
				failure = onFailure(err)
			default:
				s.driver.note(tableOf(*o.step), nil, s.Head().Tables)
			}
		}
	}
}

func (s *Store) scheduleState(running []*schedule.Step) schedule.State {
	st := s.current()
	state := schedule.State{Now: s.Now(), Sorted: st.manifest.Sorted, Unsorted: st.backlog()}
	busy := func(run catalog.Run) bool {
		return slices.ContainsFunc(running, func(step *schedule.Step) bool {
			// A step that has just committed is still listed, and its output is as busy as its input was.
			return step.Kind != schedule.Sort && step.Runs[0].Table == run.Table &&
				step.Runs[0].After < run.Through && run.Through <= step.Runs[len(step.Runs)-1].Through
		})
	}
	state.Sorting = slices.ContainsFunc(running, func(step *schedule.Step) bool { return step.Kind == schedule.Sort })
	tables := slices.DeleteFunc(st.manifest.Tables.All(), func(t *schema.Table) bool { return st.head.Tables.ByID(t.ID) == nil })
	state.Stretches = schedule.Stretches(st.manifest, tables, busy)
	return state
}
