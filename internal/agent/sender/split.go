package sender

import (
	"cmp"
	"iter"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// A server, or a proxy before it, may take no upload as large as a batch. That then goes in parts.
//
// A part's checkpoint is like any other. Its positions are those after the part, so an agent without a spool reads
// on from there. Its ID has the mark up to which the batch is stored, so an agent with one finds its place in it.

// allowance is what a sender has learnt of how large an upload may be.
type allowance struct {
	compress bool
	// records is 0 until a compressed upload has been too large.
	records int
}

// grow follows an upload that was as large as allowed, so that one long record does not keep all later ones small.
func (a *allowance) grow() { a.records += 1 + a.records/16 }

// shrink deals with a pending upload that is too large. It reports false if that cannot be made smaller.
func (s *sender) shrink() bool {
	switch p := s.pending; {
	case !s.allowed.compress:
		s.allowed.compress = true
	case p.input == nil:
		return false
	default:
		records := 1
		for range marks(p.batch, p.input, spool.Mark{}) {
			records++
		}
		if records = min(records, cmp.Or(s.allowed.records, records)); records == 1 {
			return false
		}
		if s.allowed.records == 0 {
			s.log.Warn("the server, or a proxy before it, takes no upload of this size; sending smaller ones")
		}
		s.allowed.records = records / 2
	}
	s.pending = nil
	return true
}

// marks yields the places at which a batch can be parted, after the one given.
func marks(b *spool.Batch, in *config.Input, after spool.Mark) iter.Seq[spool.Mark] {
	return func(yield func(spool.Mark) bool) {
		entry := -1
		for p, cause := range b.Pieces {
			if entry++; entry < after.Entry {
				continue
			}
			places := []int{0}
			if cause == "" {
				places = append(places, in.Rows.Seams(p)...)
			}
			for _, at := range places {
				if (entry > after.Entry || at > after.At) && !yield(spool.Mark{Entry: entry, At: at}) {
					return
				}
			}
		}
	}
}

// nextPart returns as much as is allowed of what the server lacks of a batch.
func (s *sender) nextPart(b *spool.Batch, in *config.Input) (*spool.Batch, error) {
	if left := s.allowed.records; left > 0 {
		for upto := range marks(b, in, s.upto) {
			if left--; left == 0 {
				return b.EarlyPart(in, s.upto, upto)
			}
		}
	}
	if s.upto == (spool.Mark{}) {
		return b, nil
	}
	return b.Part(s.upto, spool.Mark{}), nil
}
