package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const (
	// The policy is asked after each step, and at least this often,
	// unless that would take more than 1/planningPause of the time.
	pollInterval  = 100 * time.Millisecond
	planningPause = 50
	// While nothing changes and nobody waits, it is left alone for so long for each table.
	restPerTable, longestRest = 8 * time.Millisecond, 10 * time.Second
	// One step may be queued for so many tables, which makes the planning for each step independent of their number.
	tablesPerQueued = 16
)

// Pipeline lets one policy at a time choose steps: the store's own, or a caller's.
type Pipeline struct {
	*Learning
	runner       Runner
	stepper      stepper
	journal      journal
	backpressure backpressure

	turn chan struct{}
	// waiting counts callers who want the turn. The store's policy comes to an end for them.
	waiting atomic.Int32
	// pause is how long to wait before asking again. The turn guards it.
	pause time.Duration
	// resting is the state in which the policy last had nothing to do or to wait for, or nil.
	// It need not be asked about that one again before restEnd. The turn guards these too.
	resting *State
	restEnd time.Time
}

func newPipeline(r *Replica, log Log, runner Runner, q *sequencer) *Pipeline {
	l := &Learning{replica: r, notebook: log}
	return &Pipeline{
		Learning: l, runner: runner, turn: make(chan struct{}, 1),
		stepper: stepper{replica: r, log: log, runner: runner, sequencer: q, learning: l},
	}
}

// drive runs the store's own policy until the store closes.
func (p *Pipeline) drive() {
	r := p.replica
	policy := func(state schedule.State) []schedule.Step {
		crew := p.runner.Crew()
		if !crew.Leads || crew.Workers == 0 || crew.Paused {
			return nil
		}
		steps := r.Options.Policy(state)
		if crew.Wanted || p.waiting.Load() > 0 {
			// While another waits for a long step's end, only sorts go on, or uploads would be refused.
			long := slices.ContainsFunc(state.Running, func(step schedule.Step) bool {
				return step.Kind != schedule.Sort
			})
			steps = slices.DeleteFunc(steps, func(step schedule.Step) bool {
				return !long || step.Kind != schedule.Sort
			})
		}
		return steps
	}
	for pause := pollInterval; bell.Sleep(r.Life, pause) == nil; {
		p.turn <- struct{}{}
		p.runner.ShareLead(p.waiting.Load() > 0)
		if r.State() != p.resting || time.Now().After(p.restEnd) {
			_ = p.advance(r.Life, policy, func(err error) error { // it fails only when the store closes
				r.Options.Log.Error("pipeline step failed", "error", err)
				return nil
			})
		}
		pause = p.pause
		<-p.turn
	}
	p.turn <- struct{}{} // wait for a caller's steps to end
}

// Advance runs the steps that a policy asks for until it asks for no more.
// It works while the pipeline is paused, and starts when the steps in progress have ended.
func (p *Pipeline) Advance(ctx context.Context, policy schedule.Policy) error {
	ctx, done := p.replica.closing(ctx)
	defer done()
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
		if err := p.runner.TakeLead(ctx); err != nil {
			return err
		}
		return p.advance(ctx, policy, func(err error) error { return err })
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Flush takes every upload so far to a stage. Before a fold, it expires the rows that are past their retention.
func (p *Pipeline) Flush(ctx context.Context, to manifest.Stage) error {
	if p.runner.Crew().Workers == 0 {
		return ErrNoWorker
	}
	if to == manifest.Authority {
		if err := p.expire(ctx); err != nil {
			return err
		}
	}
	if err := p.Advance(ctx, schedule.Flush(to, p.replica.State().Head.Seq)); err != nil {
		return err
	}
	p.stepper.log.Trim()
	return nil
}

// Fold takes every upload so far to the authority, in some tables only.
func (p *Pipeline) Fold(ctx context.Context, tables []*schema.Table) error {
	flush := schedule.Flush(manifest.Authority, p.replica.State().Head.Seq)
	return p.Advance(ctx, func(s schedule.State) []schedule.Step {
		s.Tables = slices.DeleteFunc(slices.Clone(s.Tables), func(t schedule.Table) bool {
			return !slices.ContainsFunc(tables, func(wanted *schema.Table) bool { return wanted.ID == t.ID })
		})
		return flush(s)
	})
}

// Settle does what the scheduler would soon do, for a process that is about to end.
func (p *Pipeline) Settle(ctx context.Context) error {
	if err := p.expire(ctx); err != nil {
		return err
	}
	return p.Advance(ctx, schedule.Settle)
}

func (p *Pipeline) expire(ctx context.Context) error {
	head := p.replica.State().Head
	expires := func(t *schema.Table) bool { return t.LeastRetention() > 0 && !t.IsSystem() }
	if !slices.ContainsFunc(head.Tables.All(), expires) {
		return nil
	}
	if err := p.Advance(ctx, schedule.Flush(manifest.Sorted, head.Seq)); err != nil {
		return err
	}
	return p.Advance(ctx, schedule.ExpireOnce())
}

// Pause stops the store's own policy, and returns when its steps have ended.
func (p *Pipeline) Pause(ctx context.Context) error {
	if err := p.runner.SetPaused(ctx, true); err != nil {
		return err
	}
	return p.Advance(ctx, func(schedule.State) []schedule.Step { return nil })
}

// Resume undoes Pause.
func (p *Pipeline) Resume(ctx context.Context) error { return p.runner.SetPaused(ctx, false) }

// Paused reports whether the pipeline is paused.
func (p *Pipeline) Paused() bool { return p.runner.Crew().Paused }

// Members is the Runner's.
func (p *Pipeline) Members(ctx context.Context) ([]Member, error) { return p.runner.Members(ctx) }

// plan asks a policy for the steps to start, and for those to queue.
func (p *Pipeline) plan(policy schedule.Policy) (state schedule.State, start, queue []schedule.Step) {
	began, stored := time.Now(), p.replica.State()
	state = p.State()
	state.Queue = len(state.Tables) / tablesPerQueued
	p.updateRefusals(state)
	for _, step := range policy(state) {
		if step.Queued {
			queue = append(queue, step)
		} else {
			start = append(start, step)
		}
	}
	p.pause, p.resting = max(pollInterval, min(time.Second, planningPause*time.Since(began))), nil
	if len(start) == 0 && state.Quiet() {
		p.resting, p.restEnd = stored, began.Add(min(longestRest, time.Duration(len(state.Tables))*restPerTable))
	}
	return state, start, queue
}

// advance starts the steps that a policy asks for. Once onFailure returns an
// error it starts no more, and returns when those in progress have ended.
func (p *Pipeline) advance(ctx context.Context, policy schedule.Policy, onFailure func(error) error) (failure error) {
	type ending struct {
		*Progress
		outcome
	}
	var state schedule.State
	var queue []schedule.Step
	var running, expiring int
	endings, due := make(chan ending), time.NewTimer(pollInterval)
	defer due.Stop()
	begin := func(step schedule.Step) {
		if step.Start, running = p.replica.Now(), running+1; step.Kind == schedule.Expire {
			expiring++
		}
		started := p.journal.begin(Progress{Step: step, Predicted: p.stepper.predict(state, step)})
		go func() { endings <- ending{started, p.stepper.run(ctx, *started)} }()
	}
	for replan := true; ; {
		failure = cmp.Or(failure, context.Cause(ctx))
		if failure == nil && replan {
			var start []schedule.Step
			state, start, queue = p.plan(policy)
			for _, step := range start {
				begin(step)
			}
			due.Reset(p.pause)
		}
		if running == 0 {
			return failure
		}
		select {
		case <-due.C:
			replan = true
		case e := <-endings:
			if running--; e.Kind == schedule.Expire {
				expiring--
			}
			failure = cmp.Or(failure, p.end(ctx, e.Progress, e.outcome, onFailure), context.Cause(ctx))
			if replan = !e.Combines() || len(queue) == 0 || failure != nil; !replan {
				begin(queue[0])
				queue = queue[1:]
			}
			// The expiries of many tables start together, and end so.
			replan = replan && (e.Kind != schedule.Expire || expiring == 0)
		}
	}
}

// end records what came of a step.
func (p *Pipeline) end(ctx context.Context, step *Progress, o outcome, onFailure func(error) error) (failure error) {
	if o.err != nil && ctx.Err() != nil {
		p.journal.abandon(step)
		return context.Cause(ctx)
	}
	if o.err != nil {
		o.err = fmt.Errorf("%s: %w", step.Kind, o.err)
		failure = onFailure(o.err)
	}
	p.journal.end(step, o, p.replica.State().Head.Tables)
	return failure
}
