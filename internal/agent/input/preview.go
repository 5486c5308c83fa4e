package input

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// Preview shows the batches that a first run would spool of an input, and returns what kept it from reading all.
func Preview(ctx context.Context, env *config.Env, in *config.Input, show func(*spool.Batch) error) error {
	showPiece := func(p ingest.Piece) error {
		var b spool.Batch
		b.Add(tail.Piece{Piece: p})
		return show(&b)
	}
	switch in.Kind {
	case config.Tail:
		return previewTail(ctx, env, in, show)
	case config.Journal:
		return previewJournal(ctx, in.Journal(), showPiece)
	case config.Exec:
		output, err := runCommand(ctx, in, env.Dir)
		if err != nil {
			return err
		}
		return showPiece(output)
	}
	dir, err := os.MkdirTemp("", "hitherto-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is in the directory for such things
	scanner, err := newScanner(env, in, dir, scan.Mounts{})
	if err != nil {
		return err
	}
	pass := &scanPass{root: in.Target(), limit: maxBatchBytes / 32, emit: showPiece}
	return errors.Join(pass.run(ctx, scanner))
}

func previewTail(ctx context.Context, env *config.Env, in *config.Input, show func(*spool.Batch) error) error {
	t, rank, err := soleTailer(env, in, tail.State{})
	if err != nil {
		return err
	}
	defer t.Close()
	var b spool.Batch
	for began := time.Now(); ctx.Err() == nil; b.Reset() {
		t.Survey()
		more := t.Read(rank, maxBatchBytes, &b)
		if err := show(&b); err != nil {
			return err
		}
		if finished(env, t, began, more) {
			if !t.Matched(rank) && t.Problem() == nil {
				return fmt.Errorf("no file matches %s", in.Target())
			}
			return t.Problem()
		}
		if !more {
			sleep(ctx, hurriedPoll)
		}
	}
	return ctx.Err()
}

// Unread yields what a tail's files now hold after some positions, as far as that can be read at once.
func Unread(env *config.Env, in *config.Input, from tail.State, yield func(*spool.Batch) bool) {
	t, rank, err := soleTailer(env, in, from)
	if err != nil {
		return
	}
	defer t.Close()
	t.Survey()
	var b spool.Batch
	for more := true; more; b.Reset() {
		more = t.Read(rank, maxBatchBytes, &b)
		more = yield(&b) && more
	}
}

// soleTailer returns a tailer of one input's files, and that input's rank in it.
func soleTailer(env *config.Env, in *config.Input, from tail.State) (_ *tail.Tailer, rank int, err error) {
	tails, rules := tailsOf(env, in.Table(), []*config.Input{in})
	rank = slices.Index(tails, in)
	rules[rank].From = from
	t, err := tail.New(tail.Options{Rules: rules, Hurried: env.Once})
	return t, rank, err
}
