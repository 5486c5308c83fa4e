package agent

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// sampleBytes bounds the text from which a table is inferred, and so the wait for its first rows.
const sampleBytes = 128 << 20

// pieces are valid only while they are yielded, so a sample of any size takes the memory of one batch.
type pieces = iter.Seq[ingest.Piece]

// recordsOf yields the pieces of a batch that are to be parsed.
func recordsOf(b *spool.Batch) pieces {
	return func(yield func(ingest.Piece) bool) {
		for p, cause := range b.Pieces {
			if cause == "" && !yield(p) {
				return
			}
		}
	}
}

// sample yields a batch, and what is known to follow it.
func (c *converter) sample(ctx context.Context, b *spool.Batch) pieces {
	return func(yield func(ingest.Piece) bool) {
		left := sampleBytes
		for _, source := range []pieces{recordsOf(b), c.ahead(b)} {
			for p := range source {
				if left -= len(p.Text); !yield(p) || left <= 0 || ctx.Err() != nil {
					return
				}
			}
		}
	}
}

// ahead yields what an input has after a batch: in the spool, and then in its files. What cannot be read is left for its turn.
func (s *sender) ahead(b *spool.Batch, in *input) pieces {
	return func(yield func(ingest.Piece) bool) {
		var buf []byte
		state := b.State
		_, newest := s.queue.Span()
		for n := b.ID.Number + 1; n <= newest; n++ {
			later, err := s.queue.Read(n, &buf)
			if err != nil || !maps.EqualFunc(later.Input, b.Input, slices.Equal) {
				continue
			}
			state = later.State
			for p := range recordsOf(later) {
				if !yield(p) {
					return
				}
			}
		}
		if l, err := decodeLedger(state); err == nil && slices.Contains(s.inputs, in) {
			s.unread(in, l.positions(in))(yield)
		}
	}
}

// unread yields what a tail's files now hold after some positions. Other inputs have nothing.
func (a *agent) unread(in *input, from tail.State) pieces {
	return func(yield func(ingest.Piece) bool) {
		if in.kind != tailKind {
			return
		}
		t, rank, err := a.soleTailer(in, from)
		if err != nil {
			return
		}
		defer t.Close()
		t.Survey()
		var b spool.Batch
		for more := true; more; b.Reset() {
			more = t.Read(rank, maxBatchBytes, &b)
			for p := range recordsOf(&b) {
				if !yield(p) {
					return
				}
			}
		}
	}
}
