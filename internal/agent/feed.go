package agent

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// feed runs one input, or all the tails of one table, and puts what that reads in the outbox.
type feed struct {
	*outbox
	// input is the one, or the first, and progress goes under its name.
	input *input
	batch spool.Batch
}

// run returns when ctx ends, or with Once after one pass. An input that fails is started again.
func (f *feed) run(ctx context.Context) {
	read := map[string]func(context.Context) error{tailKind: f.follow, scanKind: f.scan, execKind: f.exec}[f.input.kind]
	for {
		f.batch.Reset()
		err := read(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if f.report(f.input, progress{problem: err}); f.Once || !sleep(ctx, f.interval) {
			return
		}
	}
}

// flush spools the batch, as append does. It outwaits a full disk, since the input may hold the only way to what it has read.
func (f *feed) flush(ctx context.Context, in *input, p progress, edit func(*ledger)) error {
	for {
		err := f.append(&f.batch, in, edit, func() { f.setProgress(f.input, p) })
		if err == nil || f.Once || errors.Is(err, errTooManyFiles) {
			f.batch.Reset()
			return err
		}
		if f.report(f.input, progress{problem: err, period: p.period}); !sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}
