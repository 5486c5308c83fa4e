package storage

import (
	"context"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// One goroutine, the sequencer, commits everything. It takes the requests that
// are waiting as a group, decides each in turn against the state that the earlier
// ones leave, has the Log commit those that it accepts at once, moves the replica,
// and only then replies. So numbering an upload, checking its batch and checking
// its tables' versions are one step, and no reply, not even "duplicate", rests on
// something that is not yet on disk.

// A request waits for the group in progress and then for its own, so those are kept short for the sake of the next.
const (
	maxGroup, maxGroupBytes, lowGroupBytes = 1024, 16 << 20, 1 << 20
	// Requests of a lesser priority join a group only with lightBytes in all, which make its commit no longer.
	lightBytes = 64 << 10
	// maxPassed is how many groups in a row leave a request waiting, before it leads one.
	maxPassed = 4
)

// group is the state that a group's accepted requests have led to so far.
type group struct {
	sources *recency.Edit
	tables  schema.Tables
	// restored is when the database was last restored from a backup, or Never.
	restored recency.Instant
	// preceding has the uploads, with no rows, that the request being decided puts before its own.
	preceding []*wal.Upload
	// added has the rows that the request being decided adds to system tables, besides those of the sources.
	added []wal.Rows
	// written has the keys that the accepted requests write, in the tables that go by time.
	written []groupWrites
	// bodies are those of the accepted uploads.
	bodies []groupBody
	// logUsed is the share of the log's limit that was used before the group.
	logUsed float64
	// room is what the disk has left for uploads.
	room int64
}

// decision applies a request to the group, as the upload next. Or else it leaves the
// group alone, and returns the seq of the upload that it repeats, or a refusal.
type decision func(g *group, next *wal.Upload) (original schema.Seq, err error)

// Request is an upload that waits for its group's commit.
type Request struct {
	Body *wal.Body
	// Err is its refusal. A Log that sets one leaves the request out of the group.
	Err error

	decide  decision
	receipt Receipt
	done    chan struct{}
	// passed counts the groups that have left it waiting.
	passed int
}

type sequencer struct {
	replica  *Replica
	log      Log
	requests pace.Each[chan *Request]
	// next has the first of each priority, if it has been taken from its channel and not into a group.
	next pace.Each[*Request]
}

func newSequencer(r *Replica, log Log) *sequencer {
	q := &sequencer{replica: r, log: log}
	for i := range q.requests {
		q.requests[i] = make(chan *Request)
	}
	return q
}

// submit is for a request that is no sender's upload.
func (q *sequencer) submit(ctx context.Context, body *wal.Body, decide decision) (Receipt, error) {
	return q.submitAt(ctx, pace.Normal, body, decide)
}

func (q *sequencer) submitAt(ctx context.Context, p pace.Priority, body *wal.Body, decide decision) (Receipt, error) {
	if ctx.Err() != nil {
		return Receipt{}, context.Cause(ctx)
	}
	done, err := q.log.Prepare(ctx, body)
	defer done()
	if err != nil {
		return Receipt{}, err
	}
	r := &Request{Body: body, decide: decide, done: make(chan struct{})}
	select {
	case *q.requests.Of(p) <- r:
		<-r.done // the sequencer is using the body, so there is no leaving early
		return r.receipt, r.Err
	case <-q.replica.Life.Done():
		return Receipt{}, ErrClosed
	case <-ctx.Done():
		return Receipt{}, context.Cause(ctx)
	}
}

func (q *sequencer) run() {
	for q.await() {
		requests := q.gather()
		linger, err := q.log.Append(requests)
		for _, r := range requests {
			if err != nil {
				r.receipt, r.Err = Receipt{}, err
			}
			close(r.done)
		}
		if len(requests) > 1 && len(requests) < maxGroup {
			time.Sleep(linger)
		}
	}
}

// await returns when there is a request, or reports false when the store closes and has answered all that it took.
func (q *sequencer) await() bool {
	if q.next != (pace.Each[*Request]{}) {
		return true
	}
	select {
	case *q.next.Of(pace.Low) = <-*q.requests.Of(pace.Low):
	case *q.next.Of(pace.Normal) = <-*q.requests.Of(pace.Normal):
	case *q.next.Of(pace.High) = <-*q.requests.Of(pace.High):
	case *q.next.Of(pace.Heartbeat) = <-*q.requests.Of(pace.Heartbeat):
	case <-q.replica.Life.Done():
		return false
	}
	return true
}

// peek returns the first request of a priority, or nil.
func (q *sequencer) peek(p pace.Priority) *Request {
	next := q.next.Of(p)
	if *next == nil && q.replica.Life.Err() == nil {
		select {
		case *next = <-*q.requests.Of(p):
		default:
		}
	}
	return *next
}

// leader returns the priority whose first request leads the next group: the highest, unless a lesser has waited enough.
// Heartbeats are in every group, so they lead only if there is nothing else.
func (q *sequencer) leader() pace.Priority {
	leader := pace.Heartbeat
	for p := pace.Low; p <= pace.High; p++ {
		r := q.peek(p)
		if r != nil && r.passed >= maxPassed {
			return p
		} else if r != nil {
			leader = p
		}
	}
	return leader
}

// gather takes the next group. A request with a spooled body can only be the first.
func (q *sequencer) gather() (requests []*Request) {
	leader := q.leader()
	var bytes int64
	take := func(p pace.Priority) {
		r := q.peek(p)
		requests, bytes, *q.next.Of(p) = append(requests, r), bytes+r.Body.Size(), nil
	}
	take(leader)
	for p := pace.Heartbeat; p >= pace.Low; p-- {
		limit := int64(maxGroupBytes)
		switch {
		case p > leader:
			limit += requests[0].Body.Size()
		case p < leader:
			limit = bytes + lightBytes
		case p == pace.Low:
			limit = max(requests[0].Body.Size(), lowGroupBytes)
		}
		for r := q.peek(p); r != nil; r = q.peek(p) {
			if len(requests) == maxGroup || r.Body.Spooled() || r.Body.Size() > 0 && bytes+r.Body.Size() > limit {
				r.passed++
				break
			}
			take(p)
		}
	}
	return requests
}

// Decided is the uploads that some requests make if they come next After a seq. There may be none.
type Decided struct {
	After   schema.Seq
	Entries []wal.Entry
	// Cut is set if one is due before them.
	Cut bool

	group *group
}

// Decide gives each request its receipt or its refusal. If other uploads come first, it must be called again.
func (r *Replica) Decide(requests []*Request) Decided {
	before, now := r.State(), r.Now()
	g := &group{
		sources: before.Head.Sources.Edit(), tables: before.Head.Tables, restored: restoredAt(before.Manifest),
		logUsed: r.logUsed(before), room: r.room(),
	}
	d := Decided{After: before.Head.Seq, Cut: before.wantsCut(now), group: g}
	for _, request := range requests {
		next := &wal.Upload{Seq: d.After + schema.Seq(len(d.Entries)) + 1, Acknowledged: now}
		original, err := request.decide(g, next)
		for _, u := range g.preceding {
			d.Entries = append(d.Entries, wal.Entry{Upload: u, Body: &wal.Body{}})
		}
		g.preceding = nil
		request.receipt, request.Err = Receipt{Seq: original, Duplicate: original != 0}, err
		if original == 0 && err == nil {
			request.receipt.Seq = next.Seq
			d.Entries = append(d.Entries, wal.Entry{Upload: next, Body: request.Body, Added: g.takeRows()})
		}
	}
	return d
}

// ApplyDecided moves the replica by uploads that it has decided, as the Log now has them.
func (r *Replica) ApplyDecided(d Decided, uploads []*wal.Upload) {
	for _, w := range d.group.written {
		w.cache.add(w.table, w.seq, w.writes)
	}
	r.advance(uploads, d.group.sources.Done(), d.group.tables, d.Cut)
}

func (g *group) takeRows() (added []wal.Rows) {
	if rows := g.sources.TakeRows(); rows != nil {
		added = append(added, wal.Rows{Table: schema.Streams.ID, Batch: rows})
	}
	added, g.added = append(added, g.added...), nil
	return added
}
