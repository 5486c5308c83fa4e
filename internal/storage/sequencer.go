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
// ones leave, has the Log commit those that it accepts at once, moves the replica,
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
	added []wal.Rows
	// written has the keys that the accepted requests write, in the tables that go by time.
	written []groupWrites
	// bodies are those of the accepted uploads.
	bodies  []groupBody
	logFull bool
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
}

type sequencer struct {
	replica  *Replica
	log      Log
	requests chan *Request
}

func (q *sequencer) submit(ctx context.Context, body *wal.Body, decide decision) (Receipt, error) {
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
	case q.requests <- r:
		<-r.done // the sequencer is using the body, so there is no leaving early
		return r.receipt, r.Err
	case <-q.replica.Life.Done():
		return Receipt{}, ErrClosed
	case <-ctx.Done():
		return Receipt{}, context.Cause(ctx)
	}
}

func (q *sequencer) run() {
	var first *Request
	for {
		if first == nil {
			select {
			case first = <-q.requests:
			case <-q.replica.Life.Done():
				return
			}
		}
		var requests []*Request
		requests, first = q.gather(first)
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

// gather adds the waiting requests to the first. One with a spooled body has to lead a group, and is returned as next.
func (q *sequencer) gather(first *Request) (requests []*Request, next *Request) {
	requests = []*Request{first}
	for len(requests) < maxGroup {
		select {
		case r := <-q.requests:
			if r.Body.Spooled() {
				return requests, r
			}
			requests = append(requests, r)
		default:
			return requests, nil
		}
	}
	return requests, nil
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
		logFull: r.logFull(before), room: r.room(),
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
