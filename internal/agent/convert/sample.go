package convert

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/input"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// sampleBytes bounds the text from which a table is inferred, and so the wait for its first rows.
const sampleBytes = 128 << 20

// sample yields a batch, and what is known to follow it.
// A piece is valid only while it is yielded, so a sample of any size takes the memory of one batch.
func (c *Converter) sample(ctx context.Context, b *spool.Batch) iter.Seq[ingest.Piece] {
	return func(yield func(ingest.Piece) bool) {
		left := sampleBytes
		c.lookAhead(b, func(b *spool.Batch) bool {
			for p := range b.Records {
				left -= len(p.Text)
				if !yield(p) || left <= 0 || ctx.Err() != nil {
					return false
				}
			}
			return true
		})
	}
}

// lookAhead yields a batch, its input's later ones in the spool, and then what is in a tail's files.
// What cannot be read is left for its turn.
func (c *Converter) lookAhead(b *spool.Batch, yield func(*spool.Batch) bool) {
	if !yield(b) {
		return
	}
	state := b.State
	if !c.isCheck() {
		for later := range c.spool.After(b.ID.Number) {
			if !maps.EqualFunc(later.Input, b.Input, slices.Equal) {
				continue
			}
			if state = later.State; !yield(later) {
				return
			}
		}
	}
	checkpoint, err := spool.DecodeCheckpoint(state)
	if err == nil && c.Input.Kind == config.Tail && slices.Contains(c.env.Inputs, c.Input) {
		input.Unread(c.env, c.Input, checkpoint.Positions(c.Input), yield)
	}
}
