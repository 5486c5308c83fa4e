package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/uploadlog"
)

// One goroutine, the sequencer, commits everything. It takes the requests that
// are waiting as a group, decides each in turn against the state that the earlier
// ones leave, writes those that it accepts with one sync, publishes the new state,
// and only then replies. So numbering an upload, checking its batch and checking
// its tables' versions are one step, and no reply, not even "duplicate", rests on
// something that is not yet on disk.

const maxGroup = 1024

var (
	errClosed = refusal.Errorf(refusal.Unavailable, "the server is shutting down")

	// ErrRedefined means that a table was altered, dropped or created since the caller looked.
	ErrRedefined = refusal.Errorf(refusal.Unavailable, "the table's definition changed meanwhile; send this again")
)

// Upload is a checked upload, ready to commit.
type Upload struct {
	Body *uploadlog.Body
	// Tables are the definitions against which the rows were checked.
	Tables   []*schema.Table
	Delivery recency.Delivery
	// Read has the tables that it rests on. Their gates must be shut.
	Read ReadAt
}

// Receipt says what became of an upload.
type Receipt struct {
	Seq       schema.Seq
	Duplicate bool
}

// NewBody returns an empty body for an upload. Close it after the commit.
func (s *Store) NewBody() *uploadlog.Body {
	if s.member != nil {
		return s.member.log.NewBody()
	}
	return s.log.NewBody()
}

// Commit makes an upload durable and visible.
func (s *Store) Commit(ctx context.Context, u Upload) (Receipt, error) {
	if err := u.Body.Settle(); err != nil {
		return Receipt{}, Unwritable(err)
	}
	return s.submit(ctx, u.Body, func(g *group, next *uploadlog.Upload) (schema.Seq, error) {
		if original, err := g.sources.Duplicate(u.Delivery); original != 0 || err != nil {
			return original, err
		}
		if g.logFull {
			return 0, errLogFull
		}
		if g.lacksRoom(u.Body) && !slices.Contains(u.Tables, schema.Tokens) { // a revocation cannot wait
			return 0, errDiskFull
		}
		for _, t := range u.Tables {
			if g.tables.ByID(t.ID) != t {
				return 0, ErrRedefined
			}
			if err := s.Admit(t); err != nil {
				return 0, err
			}
		}
		if err := s.checkRead(u.Read); err != nil {
			return 0, err
		}
		g.room -= 2 * u.Body.Size() // in the log, and sorted
		g.sources.Deliver(u.Delivery, next.Seq, recency.At(next.Acknowledged))
		return 0, nil
	})
}

// Define replaces the definition old with t. Without old it creates a table, and without t it drops one. read is as in an Upload.
func (s *Store) Define(ctx context.Context, old, t *schema.Table, read ReadAt) (Receipt, error) {
	return s.submit(ctx, s.NewBody(), func(g *group, next *uploadlog.Upload) (_ schema.Seq, err error) {
		switch err := s.checkRead(read); {
		case err != nil:
			return 0, err
		case old == nil && g.tables.ByName(t.Name) == nil:
			next.Definition = &uploadlog.Definition{Table: schema.TableID(next.Seq)}
		case old != nil && g.tables.ByID(old.ID) == old:
			next.Definition = &uploadlog.Definition{Table: old.ID}
		default:
			return 0, ErrRedefined
		}
		if t != nil {
			next.Definition.SQL = t.SQL()
		}
		if g.tables, err = define(g.tables, next); err != nil {
			return 0, refusal.Errorf(refusal.BadSQL, "%w", err)
		}
		return 0, nil
	})
}

// expire removes the rows of a table whose time is before an instant, unless the table has been redefined.
func (s *Store) expire(ctx context.Context, t *schema.Table, before time.Time) error {
	_, err := s.submit(ctx, s.NewBody(), func(g *group, next *uploadlog.Upload) (schema.Seq, error) {
		if g.tables.ByID(t.ID) != t {
			return 0, ErrRedefined
		}
		next.Expiry = &uploadlog.Expiry{Table: t.ID, Expiry: schema.Expiry{Seq: next.Seq, Column: t.Time, Before: before.UnixMicro()}}
		return 0, nil
	})
	if errors.Is(err, ErrRedefined) {
		return nil
	}
	return err
}

// EditSources commits a change to the sources that is not an upload of theirs.
// If change fails, it must have changed nothing.
func (s *Store) EditSources(ctx context.Context, change func(*recency.Edit) error) (Receipt, error) {
	return s.submit(ctx, s.NewBody(), func(g *group, _ *uploadlog.Upload) (schema.Seq, error) {
		return 0, change(g.sources)
	})
}

// group is the state that a group's accepted requests have led to so far.
type group struct {
	sources *recency.Edit
	tables  schema.Tables
	logFull bool
	// room is what the disk has left for uploads.
	room int64
}

// decision applies a request to the group, as the upload next. Or else it leaves the
// group alone, and returns the seq of the upload that it repeats, or a refusal.
type decision func(g *group, next *uploadlog.Upload) (original schema.Seq, err error)

type request struct {
	body   *uploadlog.Body
	decide decision
	// object has the body, in a cluster.
	object *object

	done    chan struct{}
	receipt Receipt
	err     error
}

func (s *Store) submit(ctx context.Context, body *uploadlog.Body, decide decision) (Receipt, error) {
	if ctx.Err() != nil {
		return Receipt{}, context.Cause(ctx)
	}
	body.Unpack()
	r := &request{body: body, decide: decide, done: make(chan struct{})}
	if s.member != nil && body.Size() >= ownObjectBytes {
		defer s.member.pack(ctx, []*request{r})()
		if r.err != nil {
			return Receipt{}, r.err
		}
	}
	select {
	case s.requests <- r:
		<-r.done // the sequencer is using the body, so there is no leaving early
		return r.receipt, r.err
	case <-s.life.Done():
		return Receipt{}, errClosed
	case <-ctx.Done():
		return Receipt{}, context.Cause(ctx)
	}
}

func (s *Store) sequence() {
	var first *request
	for {
		if first == nil {
			select {
			case first = <-s.requests:
			case <-s.life.Done():
				return
			}
		}
		var requests []*request
		var linger time.Duration
		requests, first = s.gather(first)
		if s.member != nil {
			linger = s.member.commitGroup(requests)
		} else if err := s.commitGroup(requests); err != nil {
			s.options.Log.Error("commit failed", "error", err)
			for _, r := range requests {
				r.receipt, r.err = Receipt{}, Unwritable(err)
			}
		}
		for _, r := range requests {
			close(r.done)
		}
		time.Sleep(linger)
	}
}

// Unwritable turns a failed write into a refusal that is worth a retry. It keeps
// only the root cause, since the rest names the server's files.
func Unwritable(err error) error {
	for {
		inner := errors.Unwrap(err)
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			inner = joined.Unwrap()[0]
		}
		if inner == nil {
			return refusal.Errorf(refusal.Unavailable, "the server cannot write to its disk: %w", err)
		}
		err = inner
	}
}

// gather adds the waiting requests to the first. One with a spooled body has to lead a group, and is returned as next.
func (s *Store) gather(first *request) (requests []*request, next *request) {
	requests = []*request{first}
	for len(requests) < maxGroup {
		select {
		case r := <-s.requests:
			if r.body.Spooled() {
				return requests, r
			}
			requests = append(requests, r)
		default:
			return requests, nil
		}
	}
	return requests, nil
}

// decide gives each request its receipt or its refusal, and returns the uploads that those make after a state.
func (s *Store) decide(before *state, requests []*request) (g *group, entries []uploadlog.Entry) {
	now := s.Now()
	g = &group{sources: before.head.Sources.Edit(), tables: before.head.Tables, logFull: s.logFull(before), room: s.room()}
	for _, r := range requests {
		next := &uploadlog.Upload{Seq: before.head.Seq + schema.Seq(len(entries)) + 1, Acknowledged: now}
		original, err := r.decide(g, next)
		if r.receipt, r.err = (Receipt{Seq: original, Duplicate: original != 0}), err; original == 0 && err == nil {
			r.receipt.Seq, entries = next.Seq, append(entries, uploadlog.Entry{Upload: next, Body: r.body, Sources: g.sources.TakeRows()})
		}
	}
	return g, entries
}

func (s *Store) commitGroup(requests []*request) error {
	// Only the sequencer moves the head, so it is still this one when the group is published.
	before := s.current()
	g, entries := s.decide(before, requests)
	if len(entries) == 0 {
		return nil
	}
	if err := s.log.Append(entries); err != nil {
		return err
	}
	uploads := make([]*uploadlog.Upload, len(entries))
	for i, e := range entries {
		uploads[i] = e.Upload
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(uploads, g.sources.Done(), g.tables, s.mu.sortTarget == before.head.Seq || s.mu.state.wantsCut(uploads[0].Acknowledged))
	return nil
}

// publish needs the lock.
func (s *Store) publish(uploads []*uploadlog.Upload, sources *recency.Registry, tables schema.Tables, cut bool) {
	s.mu.state = s.mu.state.withUploads(uploads, sources, tables, cut)
	s.noteArrivals(uploads)
	s.announce()
}

// announce wakes those who wait for the head to move. It needs the lock.
func (s *Store) announce() {
	close(s.mu.advanced)
	s.mu.advanced = make(chan struct{})
}
