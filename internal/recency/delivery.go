package recency

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// unnamedStream is the stream of uploads that give an interval but no stream.
const unnamedStream = "(unnamed)"

// Delivery is what an upload says about its sender and its sources.
type Delivery struct {
	// Source and Stream say whose batches these are. Either may be "".
	Source, Stream string
	// Batch is the upload's number in its stream, or 0 if it has none.
	Batch int64
	Content
	// State replaces the stream's stored state, unless it is nil.
	State *string
	// Interval opens the stream for each source in Vouches, unless it is 0.
	Interval time.Duration
	Vouches  []Vouch
}

// Vouch says that a source was in contact, and has delivered everything up to Through.
type Vouch struct {
	Source string
	// Through is Never if the upload leaves recency alone.
	Through Instant
}

// WrongBatchError refuses a batch that is neither the next nor a repeat of the last.
type WrongBatchError struct {
	Stream     string
	Sent, Last int64
}

func (e *WrongBatchError) Error() string {
	if e.Sent == e.Last {
		return fmt.Sprintf("stream %q: batch %d was already stored, with other rows; the next is %d", e.Stream, e.Last, e.Last+1)
	}
	return fmt.Sprintf("stream %q: got batch %d, but the last was %d; the next is %d", e.Stream, e.Sent, e.Last, e.Last+1)
}

// Code returns refusal.WrongBatch.
func (e *WrongBatchError) Code() refusal.Code { return refusal.WrongBatch }

// Duplicate returns the seq of the upload that d repeats, or 0 if d is new.
// It refuses a batch number that is out of turn.
func (e *Edit) Duplicate(d Delivery) (schema.Seq, error) {
	switch last := e.next.Position(d.Source, d.Stream); {
	case d.Batch == 0 || d.Batch == last.Batch+1:
		return 0, nil
	case d.Batch == last.Batch && d.Digest == last.Digest:
		return last.Seq, nil
	default:
		return 0, &WrongBatchError{d.Stream, d.Batch, last.Batch}
	}
}

// Deliver applies a new upload, numbered seq, at the server's time now.
func (e *Edit) Deliver(d Delivery, seq schema.Seq, now Instant) {
	for _, v := range d.Vouches {
		s := e.next.sources.get(v.Source)
		s.standing, s.LastContact = active, now
		through := min(v.Through, now)

		stream := s.stream(d.Stream)
		if d.Interval > 0 {
			stream = s.stream(cmp.Or(d.Stream, unnamedStream))
			stream.interval = d.Interval.Truncate(time.Microsecond)
		}
		switch {
		case stream.interval > 0:
			stream.recency = max(stream.recency, through)
			s.setStream(stream)
			s.Recency = stream.recency
			for _, o := range s.open {
				s.Recency = min(s.Recency, o.recency)
			}
		case len(s.open) == 0:
			s.Recency = max(s.Recency, through)
		}
		e.putSource(v.Source, s)
		if stream.interval > 0 {
			e.recordStream(v.Source, stream.name)
		}
	}
	if d.Batch > 0 {
		position := Position{d.Batch, seq, d.Content, e.next.Position(d.Source, d.Stream).State}
		if d.State != nil {
			position.State = *d.State
		}
		e.next.positions.set(streamKey{d.Source, d.Stream}, position)
		e.recordStream(d.Source, d.Stream)
	}
}

// Expect makes sources known before they report, and brings retired ones back.
func (e *Edit) Expect(names []string) {
	for _, name := range names {
		s := e.next.sources.get(name)
		if s.standing = active; s.LastContact == Never {
			s.standing = expected
		}
		e.putSource(name, s)
	}
}

// Retire leaves sources out of reports until they report again, and closes
// their streams. It changes nothing if one of them was never heard of.
func (e *Edit) Retire(names []string) error {
	for _, name := range names {
		if e.next.sources.get(name).standing == unknown {
			return refusal.Errorf(refusal.NotFound, "there is no source %q; to retire one that never reported, expect it first", name)
		}
	}
	for _, name := range names {
		s := e.next.sources.get(name)
		open := s.open
		s.standing, s.open = retired, nil
		e.putSource(name, s)
		for _, o := range open {
			e.recordStream(name, o.name)
		}
	}
	return nil
}
