package storage

import (
	"context"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// One goroutine, the sequencer, commits everything. It takes the requests that
// are waiting as a group, decides each in turn against the state that the earlier
// ones leave, writes those that it accepts with one sync, publishes the new state,
// and only then replies. So numbering an upload, checking its batch and checking
// its tables' versions are one step, and no reply, not even "duplicate", rests on
// something that is not yet on disk.

const maxGroup = 1024

// group is the state that a group's accepted requests have led to so far.
type group struct {
	sources *recency.Edit
	tables  schema.Tables
	// restored is when the database was last restored from a backup, or Never.
	restored recency.Instant
	// preceding has the uploads, with no rows, that the request being decided puts before its own.
	preceding []*wal.Upload
	// added has the rows that the request being decided adds to system tables, besides those of the sources.
	added   []wal.Rows
	logFull bool
	// room is what the disk has left for uploads.
	room int64
}

// decision applies a request to the group, as the upload next. Or else it leaves the
// group alone, and returns the seq of the upload that it repeats, or a refusal.
type decision func(g *group, next *wal.Upload) (original schema.Seq, err error)

type request struct {
	body   *wal.Body
	decide decision
	// object has the body, in a cluster.
	object *object

	done    chan struct{}
	receipt Receipt
	err     error
}

func (s *Store) submit(ctx context.Context, body *wal.Body, decide decision) (Receipt, error) {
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
func (s *Store) decide(before *state, requests []*request) (g *group, entries []wal.Entry) {
	now := s.Now()
	g = &group{sources: before.head.Sources.Edit(), tables: before.head.Tables, logFull: s.logFull(before), room: s.room()}
	g.restored = restoredAt(before.manifest)
	for _, r := range requests {
		next := &wal.Upload{Seq: before.head.Seq + schema.Seq(len(entries)) + 1, Acknowledged: now}
		original, err := r.decide(g, next)
		for _, u := range g.preceding {
			entries = append(entries, wal.Entry{Upload: u, Body: s.NewBody()})
		}
		g.preceding = nil
		if r.receipt, r.err = (Receipt{Seq: original, Duplicate: original != 0}), err; original == 0 && err == nil {
			r.receipt.Seq, entries = next.Seq, append(entries, wal.Entry{Upload: next, Body: r.body, Added: g.takeRows()})
		}
	}
	return g, entries
}

func (g *group) takeRows() (added []wal.Rows) {
	if rows := g.sources.TakeRows(); rows != nil {
		added = append(added, wal.Rows{Table: schema.Streams.ID, Batch: rows})
	}
	added, g.added = append(added, g.added...), nil
	return added
}

func (s *Store) commitGroup(requests []*request) error {
	// Only the sequencer moves the head, so it is still this one when the group is published.
	before := s.current()
	g, entries := s.decide(before, requests)
	if len(entries) == 0 {
		return s.dir.root.Check() // "duplicate" is an acknowledgement too
	}
	if err := s.log.Append(entries); err != nil {
		return err
	}
	uploads := make([]*wal.Upload, len(entries))
	for i, e := range entries {
		uploads[i] = e.Upload
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(uploads, g.sources.Done(), g.tables, s.mu.sortTarget == before.head.Seq || s.mu.state.wantsCut(uploads[0].Acknowledged))
	return nil
}

// publish needs the lock.
func (s *Store) publish(uploads []*wal.Upload, sources *recency.Registry, tables schema.Tables, cut bool) {
	s.mu.state = s.mu.state.withUploads(uploads, sources, tables, cut)
	s.noteArrivals(uploads)
	s.announce()
}

// announce wakes those who wait for the head to move. It needs the lock.
func (s *Store) announce() {
	close(s.mu.advanced)
	s.mu.advanced = make(chan struct{})
}
