package recency

import (
	"cmp"
	"fmt"
	"slices"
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
	// Problem says what is wrong at Source, if its stream is open. It stands until that stream's next upload.
	Problem string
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

// Opens reports whether an upload with an interval would open a new stream of a source, and counts those that are open.
func (s Source) Opens(name string) (isNew bool, open int) {
	name = cmp.Or(name, unnamedStream)
	return !slices.ContainsFunc(s.streams, func(o stream) bool { return o.name.Value() == name }), len(s.streams)
}

// Deliver applies a new upload, numbered seq, at the server's time now.
func (e *Edit) Deliver(d Delivery, seq schema.Seq, now Instant) {
	for _, v := range d.Vouches {
		s := e.next.Source(v.Source)
		// What was vouched for may be in the future, if the clock has been set back since.
		s.standing, s.LastContact, s.Recency = active, now, min(s.Recency, now)
		through := min(v.Through, now)

		o := e.next.stream(v.Source, d.Stream)
		if d.Interval > 0 {
			o = e.next.stream(v.Source, cmp.Or(d.Stream, unnamedStream))
			o.interval = d.Interval.Truncate(time.Microsecond)
		}
		switch {
		case o.open():
			if o.recency = max(min(o.recency, now), through); v.Source == d.Source {
				o.problem = unlessEmpty(d.Problem)
			}
			e.setStream(v.Source, &s, o)
			s.Recency = o.recency
			for _, other := range s.streams {
				s.Recency = min(s.Recency, other.recency)
			}
		case len(s.streams) == 0:
			s.Recency = max(s.Recency, through)
		}
		e.putSource(v.Source, s)
		// A numbered stream's own row, which may hold a large state, is recorded once, below.
		if o.open() && (d.Batch == 0 || v.Source != d.Source) {
			e.recordStream(v.Source, o.name.Value())
		}
	}
	if d.Batch > 0 {
		s := e.next.Source(d.Source)
		o := e.next.stream(d.Source, d.Stream)
		o.position = Position{d.Batch, seq, d.Content, o.position.State}
		if d.State != nil {
			o.position.State = *d.State
		}
		e.setStream(d.Source, &s, o)
		e.setSource(d.Source, s)
		e.recordStream(d.Source, d.Stream)
	}
}

// Expect makes sources known before they report, and brings retired ones back.
func (e *Edit) Expect(names []string) {
	for _, name := range names {
		s := e.next.Source(name)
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
		if !e.next.Source(name).Exists() {
			return refusal.Errorf(refusal.NotFound, "there is no source %q; to retire one that never reported, expect it first", name)
		}
	}
	for _, name := range names {
		s := e.next.Source(name)
		s.standing = retired
		e.putSource(name, s)
		for _, o := range s.streams {
			e.setStream(name, &s, stream{name: o.name, position: o.position})
			e.setSource(name, s)
			e.recordStream(name, o.name.Value())
		}
	}
	return nil
}
