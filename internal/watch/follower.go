package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// maxReadBytes is the most of one table that is read at a time. It is quicker to ask again than to read more.
	maxReadBytes = 32 << 20
	// maxReadRows is the same for a keyed table, each of whose rows is looked up.
	maxReadRows = 200_000
	// maxWork is the same for the rows times the uses that are shown all of them.
	maxWork = 50_000_000
	// maxWaitingBytes limits the rows of all tables that have been read and are yet to be applied.
	maxWaitingBytes = 4 * maxReadBytes
	// slowRead is how long a read may keep a new watch waiting.
	slowRead = time.Second
)

// follower reads uploads, and knows how far the hub has got with them.
type follower struct {
	*env
	head storage.Cut
	// seq is the head's, for those who do not have the lock.
	seq   atomic.Int64
	moved bell.Bell
	// reading is when the present read began, or nil.
	reading atomic.Pointer[time.Time]
}

// arrival is what some uploads have for one table.
type arrival struct {
	table *schema.Table
	bytes int64
	// Unless they are nil, the rows are written for the tap, and senders gets their sources.
	tap     *tap
	written storage.Written
	senders map[string]struct{}
	// unread is set if the rows were too many, or could not be read.
	unread bool
}

// read does not need the lock.
func (f *follower) read(changes storage.Changes, arrivals []arrival) {
	defer f.beginRead()()
	var waiting int64
	for i := range arrivals {
		a := &arrivals[i]
		a.unread = a.unread || a.bytes > maxReadBytes || a.tap != nil && waiting+a.bytes > maxWaitingBytes
		if a.unread {
			continue
		} else if a.tap != nil {
			waiting += a.bytes
		}
		err := a.read(changes)
		a.unread = err != nil
		if a.unread && !errors.Is(err, storage.ErrNoLookup) {
			f.Log.Error("watches cannot read an upload, and will ask again", "table", a.table.Name, "error", err)
		}
	}
}

func (f *follower) beginRead() (done func()) {
	f.reading.Store(new(time.Now()))
	return func() { f.reading.Store(nil) }
}

func (a *arrival) read(changes storage.Changes) (err error) {
	if a.tap != nil {
		if a.written, err = changes.Written(a.table); err == nil {
			a.addSenders(a.written.Rows)
		}
	} else if a.senders != nil {
		for b, err := range changes.Rows(a.table) {
			if err != nil {
				return err
			}
			a.addSenders(b)
		}
	}
	return err
}

func (a *arrival) addSenders(b *schema.Batch) {
	for i := 0; a.senders != nil && i < b.Len(); i++ {
		a.senders[string(b.Column(a.table.Source).Bytes(i))] = struct{}{}
	}
}

// readAhead has a table read in the store's latest snapshot, and waits until the hub has come to that.
// It does not need the lock.
func (f *follower) readAhead(
	ctx context.Context, t *schema.Table, read func(*storage.Snapshot) error,
) (seq schema.Seq, err error) {
	snapshot := f.store.Snapshot()
	if seq, err = snapshot.Head().Seq, errRedefined; !redefined(t, snapshot.Head()) {
		err = read(snapshot)
	}
	snapshot.Leave()
	if err == nil && !f.catchUp(ctx, seq) {
		err = errSlowRead
	}
	return seq, err
}

func (f *follower) advance(head storage.Cut) {
	f.head = head
	f.seq.Store(int64(head.Seq))
	f.moved.Ring()
}

func (f *follower) readingFor(d time.Duration) bool {
	began := f.reading.Load()
	return began != nil && time.Since(*began) > d
}

func (f *follower) outOfTouch() bool { return f.store.OutOfTouch() || f.readingFor(KeepAlive) }

// shortOf returns nil once the uploads up to seq are applied, and until then a channel that the next ones close.
func (f *follower) shortOf(seq schema.Seq) (moved <-chan struct{}) {
	for f.seq.Load() < int64(seq) {
		if moved != nil {
			return moved
		}
		moved = f.moved.Next() // and look again, since it may have rung just now
	}
	return nil
}

// awaitTable waits until the hub has come to a table's definition.
func (f *follower) awaitTable(ctx context.Context, t *schema.Table) error {
	for !f.catchUp(ctx, t.Version) {
		if err := bell.Sleep(ctx, slowRead/10); err != nil {
			return err
		}
	}
	return nil
}

// catchUp waits until the uploads up to seq are applied, and reports whether they are. It gives up on a slow read.
func (f *follower) catchUp(ctx context.Context, seq schema.Seq) bool {
	for moved := f.shortOf(seq); moved != nil; moved = f.shortOf(seq) {
		if f.readingFor(slowRead) || f.life.Err() != nil || bell.Await(ctx, moved, slowRead/10) != nil {
			return false
		}
	}
	return true
}
