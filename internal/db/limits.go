package db

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

// Limits bound what writers can make the server hold. The zero value of each gives the one in docs/operations.md.
// Those on sources, streams and tables are checked before the commit, so requests that race can pass them a little.
type Limits struct {
	// UploadBytes limits an upload's input once decompressed, and also its rows as they are stored.
	UploadBytes int64
	// HeldBytes is shared by the uploads in progress. Each priority is refused at its share of that.
	HeldBytes     int64
	UploadSources int
	// Sources leaves out those that are retired.
	Sources int
	// OpenStreams is for each source, whose uploads go through them all.
	OpenStreams int
	// StateBytes is for the senders' states and closed streams together.
	StateBytes int64
	Tables     int
	// Series counts those of metrics that have come to this server within an hour or two.
	Series int
}

func (l Limits) orDefaults() Limits {
	return Limits{
		UploadBytes: cmp.Or(l.UploadBytes, 2<<30), HeldBytes: cmp.Or(l.HeldBytes, 1<<30),
		UploadSources: cmp.Or(l.UploadSources, 2_000_000), StateBytes: cmp.Or(l.StateBytes, 1<<30),
		Sources: cmp.Or(l.Sources, 10_000_000), OpenStreams: cmp.Or(l.OpenStreams, 1000),
		Tables: cmp.Or(l.Tables, 10_000), Series: cmp.Or(l.Series, 10_000_000),
	}
}

// CheckUploadSize refuses an upload of so many bytes, if they are too many.
func (db *DB) CheckUploadSize(size int64) error {
	if size > db.limits.UploadBytes {
		return refusal.Errorf(refusal.TooLarge, "an upload holds at most %d MiB; send it in several batches",
			db.limits.UploadBytes>>20)
	}
	return nil
}

// An upload's buffers grow with its input, until the rest goes to disk.
// The first bytes are free, so that large uploads never crowd out a heartbeat.
const (
	freeBytes    = 64 << 10
	maxHeldBytes = 16 << 20
)

var errCrowded = refusal.Later(time.Second,
	refusal.Errorf(refusal.Overloaded, "too many large uploads are in progress; send this again"))

// Share is the part of Limits.HeldBytes that one request has. Release it.
type Share struct {
	db       *DB
	priority pace.Priority
	// Of its size, it has held all but the free bytes.
	size, held int64
}

// NewShare returns an empty one.
func (db *DB) NewShare(p pace.Priority) Share { return Share{db: db, priority: p} }

// A priority can always have 1/assuredShare of Limits.HeldBytes, however much the higher ones have.
const assuredShare = 8

// Grow makes it so many bytes in all. Waiting for room could deadlock, as the others may all be waiting for more.
func (s *Share) Grow(size int64) error {
	s.size = max(s.size, size)
	more, limit := size-freeBytes-s.held, s.db.limits.HeldBytes
	if more <= 0 {
		return nil
	}
	s.held += more
	own, all := s.db.held.Of(s.priority).Add(more), int64(0)
	for i := range s.db.held {
		all += s.db.held[i].Load()
	}
	// One that is alone goes on, however small the limit.
	if float64(all) > s.priority.Share()*float64(limit) && own > limit/assuredShare && all > s.held {
		s.Release() // at once, or those that could have had its room would be refused too
		return errCrowded
	}
	return nil
}

// add makes it so many bytes more.
func (s *Share) add(more int64) error { return s.Grow(s.size + more) }

// Release gives it all back.
func (s *Share) Release() {
	s.db.held.Of(s.priority).Add(-s.held)
	s.held = 0
}

// Decoding a collector's body may take several times its size, so only so many bytes of each priority are at once.
const (
	MaxBodyBytes     = 64 << 20
	maxDecodingBytes = MaxBodyBytes * 3 / 2
	// maxRoomWait is within the time that collectors wait for a reply.
	maxRoomWait = 4 * time.Second
)

// AwaitRoom waits until a body of at most MaxBodyBytes may be decoded. Call done once it is stored.
func (db *DB) AwaitRoom(ctx context.Context, p pace.Priority, size int64) (done func(), err error) {
	if size <= freeBytes {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxRoomWait, errCrowded)
	defer cancel()
	decoding := *db.decoding.Of(p)
	if decoding.Acquire(ctx, size) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { decoding.Release(size) }, nil
}

// maxRows limits a collector's body. For each line of some protocols, an upload needs about lineBytes more.
const (
	maxRows   = 1 << 20
	lineBytes = 256
)

// ReserveLines accounts for those.
func (u *Upload) ReserveLines(body []byte) error {
	lines := int64(bytes.Count(body, []byte("\n")))
	if err := checkRows(lines); err != nil {
		return err
	}
	return u.share.Grow(lines * lineBytes)
}

func checkRows(n int64) error {
	if n > maxRows {
		return refusal.Errorf(refusal.TooLarge, "a request holds at most %d rows or lines; send smaller batches",
			maxRows)
	}
	return nil
}

// reserve accounts for an upload's input so far.
func (u *Upload) reserve(size int64) error {
	if err := u.share.Grow(min(size, freeBytes+maxHeldBytes)); err != nil {
		return err
	}
	return u.db.CheckUploadSize(size)
}

// checkSources refuses an upload that brings sources or open streams for which there is no room.
// Those that exist always go on.
func (l Limits) checkSources(registry *recency.Registry, vouches []recency.Vouch, o UploadOptions) error {
	known := registry.Known()
	if known+len(vouches) <= l.Sources && o.Interval == 0 {
		return nil
	}
	for _, v := range vouches {
		if !registry.Exists(v.Source) {
			if known++; known > l.Sources {
				return noRoom("the server has room for %d sources, and %s would be one more; retire some",
					l.Sources, refusal.Excerpt(v.Source))
			}
		}
		isNew, open := registry.Opens(v.Source, o.Stream)
		if o.Interval > 0 && isNew && open >= l.OpenStreams {
			return noRoom("source %s has %d open streams, which is the limit; retiring it closes them",
				refusal.Excerpt(v.Source), open)
		}
	}
	return nil
}

// checkState refuses an upload that would add to the states, if they have no room. Its stream was last at a position.
// One that has a state may go on to twice the limit, so that a sender of new streams does not stop all agents.
func (l Limits) checkState(registry *recency.Registry, o UploadOptions, last recency.Position, state *string) error {
	limit, more := l.StateBytes, 0
	if last.State != "" {
		limit *= 2
	}
	if state != nil {
		more = len(*state) - len(last.State)
	}
	closesNew := o.Batch > 0 && last.Batch == 0 && o.Interval == 0
	if (more > 0 || closesNew) && registry.StateBytes()+int64(more) > limit {
		return noRoom("the streams and their _state take %d MiB, which is the limit; "+
			"give the server more --memory, or have senders use fewer streams or a smaller _state",
			registry.StateBytes()>>20)
	}
	return nil
}

// noRoom is worth a retry, since an admin can make some. As a 400 it would have an agent set its batch aside.
func noRoom(format string, args ...any) error {
	return refusal.Later(10*time.Second, refusal.Errorf(refusal.Overloaded, format, args...))
}

func countUserTables(tables []*schema.Table) (n int) {
	for _, t := range tables {
		if !t.IsSystem() {
			n++
		}
	}
	return n
}

func (l Limits) checkTables(tables []*schema.Table) error {
	if n := countUserTables(tables); n >= l.Tables {
		return refusal.Errorf(refusal.BadSQL, "there are %d tables, which is the limit; drop some", n)
	}
	return nil
}
