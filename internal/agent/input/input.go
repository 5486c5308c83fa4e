// Package input owns the reading of an agent's inputs: files, the journal, directories and commands.
//
// What it reads goes into a spool as it was written, with the positions after it, so tails and commands need no server.
// It reports progress only for what is spooled, and stops reading while the spool is full.
package input

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/base/bell"
)

const maxBatchBytes = 2 << 20

// Read runs some inputs from a spool's checkpoint, until ctx ends, or with Once until each has made one pass.
// Each starts once await has returned for it, unless that fails.
func Read(
	ctx context.Context, env *config.Env, inputs []*config.Input, out *spool.Spool,
	await func(context.Context, *config.Input) error,
) {
	var running sync.WaitGroup
	started := map[string]bool{}
	for _, in := range inputs {
		if r := (&reader{env: env, inputs: inputs, input: in, out: out}); !started[in.Reader()] {
			started[in.Reader()] = true
			running.Go(func() { r.start(ctx, await) })
		}
	}
	running.Wait()
}

// reader runs one input, or all the tails of one table.
type reader struct {
	env *config.Env
	// inputs are all that go into the spool. input is the reader's own, or its first.
	inputs []*config.Input
	input  *config.Input
	out    *spool.Spool
	batch  spool.Batch
	last   spool.Progress
}

func (r *reader) start(ctx context.Context, await func(context.Context, *config.Input) error) {
	for _, in := range r.inputs {
		if in.Reader() != r.input.Reader() {
			continue
		}
		if err := await(ctx, in); err != nil {
			r.report(spool.Progress{Problem: err})
			return
		}
	}
	r.run(ctx)
}

// run starts an input that fails again.
func (r *reader) run(ctx context.Context) {
	kinds := map[string]func(context.Context) error{
		config.Tail: r.follow, config.Scan: r.scan, config.Exec: r.exec, config.Journal: r.followJournal,
	}
	for {
		r.batch.Reset()
		err := kinds[r.input.Kind](ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		r.report(spool.Progress{Problem: err})
		if r.env.Once || !sleep(ctx, r.env.Interval) {
			return
		}
	}
}

// flush spools the batch. It outwaits a full disk, since the input may hold the only way to what it has read.
func (r *reader) flush(ctx context.Context, in *config.Input, p spool.Progress, edit func(*spool.Checkpoint)) error {
	defer r.batch.Reset()
	r.batch.Input, p.Reader = in.Settings, in.Reader()
	for {
		err := r.out.Append(&r.batch, edit, p)
		if err == nil {
			r.note(p)
		}
		if err == nil || r.env.Once || errors.Is(err, spool.ErrTooManyFiles) {
			return err
		}
		if r.report(spool.Progress{Problem: err, Period: p.Period}); !sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}

func (r *reader) report(p spool.Progress) {
	p.Reader = r.input.Reader()
	r.note(p)
	r.out.Report(p)
}

// note logs a problem when it comes, and when it goes.
func (r *reader) note(p spool.Progress) {
	switch was, is := r.last.Problem, p.Problem; {
	case is != nil && (was == nil || was.Error() != is.Error()):
		r.env.Log.Warn("recency stops until this is mended", r.input.Kind, r.input.Target(), "problem", is.Error())
	case is == nil && was != nil:
		r.env.Log.Info("the problem is gone", r.input.Kind, r.input.Target())
	}
	r.last = p
}

// batchBytes returns about how large a batch may be.
func (r *reader) batchBytes() int { return int(min(maxBatchBytes, r.out.Limit/4)) }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool { return bell.Sleep(ctx, d) == nil }
