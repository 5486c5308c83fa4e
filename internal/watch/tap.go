package watch

import (
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// maxBacklogBytes bounds what is kept of a table's uploads while a snapshot is being read.
const maxBacklogBytes = 2 * maxReadBytes

var (
	errRedefined = errors.New("a table changed while it was being read")
	errBacklog   = errors.New("its table's uploads were too many to catch up with")
)

// taps are those of the tables that are in use.
type taps struct {
	*env
	follower *follower
	items    *items

	byID map[schema.TableID]*tap
	// bytes estimates the memory of all items and summaries, and updates counts the rows that have come.
	bytes, updates int64
}

// tap passes on what uploads write to a table, which is read once for all who use it. It has no copy of the table:
// the store gives the row that each new one replaces.
type tap struct {
	all   *taps
	table *schema.Table
	router
	uses     map[*use]struct{}
	backlogs map[*backlog]struct{}
	// shared has the rows that it is showing.
	shared series.Shared
	// rows has, by their keys, those with items. swept is how many the last sweep has left.
	rows  map[string]*row
	swept int
}

// use is an interest in some columns of the rows of a table that pass a filter.
type use struct {
	table   *schema.Table
	filter  *schema.Predicate
	columns columnSet
	// take is shown the rows that have come, gone, or changed in those columns. Some may not pass the filter.
	take func(w storage.Written, rows []int32)
	// ended is called if it may have missed rows, and is no longer in force.
	ended func(schema.Seq)
	// outlasts may be nil, and then any expiry ends it.
	outlasts func(schema.Expiry) bool

	// tap is nil unless the use is in force.
	tap *tap
	// routed is the router's own.
	routed []int32
}

// roomFor refuses so many more bytes if they would be too many.
func (ts *taps) roomFor(bytes int64) error {
	if bytes > 0 && ts.bytes+bytes > ts.KeptBytes {
		return refusal.Errorf(refusal.TooLarge, "it does not fit in the %d MiB that compiled watches and relays share",
			ts.KeptBytes>>20)
	}
	return nil
}

// begin puts a use in force.
func (ts *taps) begin(u *use) error {
	t := ts.byID[u.table.ID]
	if ts.follower.head.Tables.ByID(u.table.ID) != u.table {
		return errRedefined
	} else if t == nil {
		t = &tap{
			all: ts, table: u.table, uses: map[*use]struct{}{}, backlogs: map[*backlog]struct{}{},
			rows: map[string]*row{},
		}
		ts.byID[u.table.ID] = t
	}
	u.tap, t.uses[u] = t, struct{}{}
	t.add(u)
	return nil
}

// end may be called again.
func (u *use) end() {
	t := u.tap
	if u.tap = nil; t == nil {
		return
	}
	delete(t.uses, u)
	if t.remove(u); len(t.uses) == 0 {
		delete(t.all.byID, t.table.ID)
		t.forgetRows()
	}
}

func (u *use) endsWith(e schema.Expiry) bool { return u.outlasts == nil || !u.outlasts(e) }

func (t *tap) closed() bool { return t.all.byID[t.table.ID] != t }

// interrupt ends the uses that do not outlast some expiries. With none it ends all, for rows that they have missed.
func (t *tap) interrupt(seq schema.Seq, expiries ...schema.Expiry) {
	for b := range t.backlogs {
		b.broken, b.expiries = b.broken || len(expiries) == 0, append(b.expiries, expiries...)
	}
	for u := range t.uses {
		if len(expiries) == 0 || slices.ContainsFunc(expiries, u.endsWith) {
			u.end()
			u.ended(seq)
		}
	}
	t.forgetRows()
}

// take shows what has been read for it to all but the items.
func (t *tap) take(w storage.Written) {
	t.all.updates += int64(w.Rows.Len())
	for b := range t.backlogs {
		b.add(w)
	}
	t.shared = series.Share(w.Rows)
	defer func() { t.shared = series.Shared{} }()
	t.route(w, w.Rows.Len(), func(u *use, rows []int32) {
		if u.tap == t { // an earlier one may have ended it
			u.take(w, rows)
		}
	})
}

// backlog has what a tap has taken since some time. Whoever reads a snapshot starts one first, waits until the hub
// has come to that snapshot, and then applies those of its rows that have come later.
type backlog struct {
	tap     *tap
	written []storage.Written
	bytes   int
	// expiries matter only to a reader whose use is not yet in force.
	expiries []schema.Expiry
	// broken is set if it lacks some.
	broken bool
}

// startBacklog returns one that must be ended.
func (t *tap) startBacklog() *backlog {
	b := &backlog{tap: t}
	t.backlogs[b] = struct{}{}
	return b
}

func (b *backlog) end() { delete(b.tap.backlogs, b) }

func (b *backlog) add(w storage.Written) {
	b.written, b.bytes = append(b.written, w), b.bytes+w.Rows.Size()
	if b.broken = b.broken || b.bytes > maxBacklogBytes; b.broken {
		b.written = nil
	}
}

// drain returns what it has so far, unless that is not all.
func (b *backlog) drain() (written []storage.Written, _ error) {
	if b.broken || b.tap.closed() {
		return nil, errBacklog
	}
	written, b.written, b.bytes = b.written, nil, 0
	return written, nil
}
