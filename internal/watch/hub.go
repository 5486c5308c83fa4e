// Package watch keeps the answers of queries up to date, and tells each subscriber when its copy is out of bounds.
//
// A watch takes one of two routes. Any query is run again when a relevant source has sent rows to one of its
// tables. One that compiles is run only when rows join or leave it; between those times a program applies each
// changed number to its aggregates. Equal queries share one watch, whatever their tolerances.
//
// Invariants:
//
//  1. The hub applies whole uploads under one lock, so every value is the answer at the seq that it names.
//  2. Queries run outside that lock, and nothing waits for a subscriber: it is only marked as due, and takes the latest value when it can.
//  3. A program is installed only if no row has joined or left since the snapshot that it was listed from.
package watch

import (
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	defaultMaxWatches  = 20_000
	defaultMirrorBytes = 256 << 20
	// maxRunning keeps watches from taking all of the engine's sessions.
	maxRunning = 8
	// maxSlow of those may be first runs, or of queries that last took longer than slowRun. The rest are kept for quick ones.
	maxSlow = 6
	slowRun = time.Second
	// maxReadBytes is the most of one table that the hub reads at a time. It is quicker to ask again than to read more.
	maxReadBytes = 32 << 20
)

var errClosed = refusal.Errorf(refusal.Unavailable, "the server is shutting down")

// Options configure a hub. The zero value of each gives its default.
type Options struct {
	// MaxWatches limits the subscriptions.
	MaxWatches int
	// MirrorBytes limits the memory for the rows of the keyed tables that compiled watches and relays use.
	MirrorBytes int64
	// Tick is how often reports are looked over, and queries that use the time are run.
	Tick time.Duration
	// Timeout limits each query.
	Timeout time.Duration
	Log     *slog.Logger
}

// Hub has all the watches of a database.
type Hub struct {
	Options
	store   *storage.Store
	queries *query.Runner
	running chan struct{}
	slow    chan struct{}
	seed    maphash.Seed
	// lastReport is the one that was made last, for any watch.
	lastReport atomic.Pointer[madeReport]
	// applying is when it began on the uploads that it is at, or nil.
	applying atomic.Pointer[time.Time]

	life       context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	// mu guards all below, and all that changes in watches, subscriptions and mirrors.
	mu sync.Mutex
	// head is how far the hub has got, and moved is closed when it gets further.
	head  storage.Cut
	moved chan struct{}
	// roster is nil until it is needed.
	roster *recency.Roster

	watches map[string]*watch
	// uncompiled are the watches that have no program just now.
	uncompiled map[*watch]struct{}
	// edited are the programs that the uploads being applied have changed.
	edited []*program
	// opened are those whose gates they have opened.
	opened []*program
	// viewChanges counts the views that were added or removed.
	viewChanges int

	mirrors map[schema.TableID]*mirror
	// tooLarge says when each table last proved too large for a mirror.
	tooLarge    map[schema.TableID]time.Time
	mirrorBytes int64
	terms       int

	// items are those that have been given out, and news their changes that listeners have yet to hear.
	items     map[coherency.Item]*item
	lastItem  coherency.Item
	news      []ItemValue
	listeners []func(schema.Seq, []ItemValue)

	stats Stats
}

// NewHub starts a hub. Close it before the runner and the store.
func NewHub(s *storage.Store, queries *query.Runner, o Options) *Hub {
	o.MaxWatches, o.MirrorBytes = cmp.Or(o.MaxWatches, defaultMaxWatches), cmp.Or(o.MirrorBytes, defaultMirrorBytes)
	o.Tick, o.Timeout, o.Log = cmp.Or(o.Tick, time.Second), cmp.Or(o.Timeout, time.Minute), cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	h := &Hub{
		Options: o, store: s, queries: queries, seed: maphash.MakeSeed(), moved: make(chan struct{}),
		running: make(chan struct{}, maxRunning), slow: make(chan struct{}, maxSlow),
		watches: map[string]*watch{}, uncompiled: map[*watch]struct{}{}, mirrors: map[schema.TableID]*mirror{},
		tooLarge: map[schema.TableID]time.Time{}, items: map[coherency.Item]*item{},
	}
	h.life, h.stop = context.WithCancel(context.Background())
	h.head = s.Head()
	changes := s.Changes(h.life, h.head.Seq)
	h.goroutines.Go(func() { h.follow(changes) })
	h.goroutines.Go(h.tick)
	return h
}

// Close ends every subscription. It may be called again.
func (h *Hub) Close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.goroutines.Wait()
}

// Done is closed when the hub is.
func (h *Hub) Done() <-chan struct{} { return h.life.Done() }

// OutOfTouch reports whether there may be uploads to other servers that the hub cannot see. Nobody may then be told that a bound holds.
func (h *Hub) OutOfTouch() bool {
	began := h.applying.Load() // it may be waiting for their rows
	return h.store.OutOfTouch() || began != nil && time.Since(*began) > KeepAlive
}

// spawn starts a goroutine that must end with the hub. It needs the lock.
func (h *Hub) spawn(run func()) {
	if h.life.Err() == nil {
		h.goroutines.Go(run)
	}
}

func (h *Hub) follow(all iter.Seq[storage.Changes]) {
	for changes := range all {
		h.applying.Store(new(time.Now()))
		h.apply(changes)
		h.applying.Store(nil)
	}
}

// reach waits until the hub has applied the uploads up to seq, and returns with the lock held unless it fails.
func (h *Hub) reach(ctx context.Context, seq schema.Seq) error {
	for {
		h.mu.Lock()
		if h.life.Err() == nil && h.head.Seq >= seq {
			return nil
		}
		moved := h.moved
		h.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-h.life.Done():
			return errClosed
		}
	}
}

// apply moves the hub over some uploads. Until its end, head is still where they start.
func (h *Hub) apply(changes storage.Changes) {
	h.mu.Lock()
	defer h.mu.Unlock()
	head := changes.Head()
	if len(h.watches)+len(h.mirrors) > 0 {
		h.applyDefinitions(changes)
		for id, size := range changes.Tables() {
			if t := head.Tables.ByID(id); t != nil && t != schema.Streams {
				h.applyRows(changes, t, size.Bytes)
			}
		}
		for _, p := range h.opened {
			if p.watch.program == p && !p.catchUpGate() {
				p.watch.reshape(head.Seq)
			}
		}
		// A program that fails here is frozen at the old head, like those that rows have left.
		h.edited = slices.DeleteFunc(h.edited, func(p *program) bool { return !p.settle(head.Seq) })
	}
	h.head = head
	if h.roster != nil && (len(h.watches) == 0 || !h.roster.Holds(head.Sources)) {
		h.roster = nil
		h.voidForNewSources()
	}
	now := time.Now()
	for _, p := range h.edited {
		p.watch.offer(p.moved, now)
	}
	for _, p := range h.opened {
		if p.watch.program == p {
			p.shutGate()
		}
	}
	h.edited, h.opened = h.edited[:0], h.opened[:0]
	h.tell()
	close(h.moved)
	h.moved = make(chan struct{})
}

// applyDefinitions starts over with what reads a table that was altered or dropped, or whose rows expired or were missed.
func (h *Hub) applyDefinitions(changes storage.Changes) {
	head, expired := changes.Head(), changes.Expired()
	if !changes.Missed() && len(expired) == 0 && slices.Equal(head.Tables.All(), h.head.Tables.All()) {
		return
	}
	outdated := func(t *schema.Table) bool {
		return changes.Missed() || slices.Contains(expired, t.ID) || t.ID >= 0 && head.Tables.ByID(t.ID) != t
	}
	for _, m := range h.mirrors {
		if outdated(m.table) {
			h.closeMirror(m, head.Seq)
		}
	}
	for _, w := range h.watches {
		if w.nature == nil || slices.ContainsFunc(w.nature.Tables, outdated) {
			w.reset(head.Seq)
		}
	}
}

// ViewsChanged has the watches that may read a view find out what it now is.
func (h *Hub) ViewsChanged(seq schema.Seq) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.viewChanges++
	for _, w := range h.watches {
		if w.nature == nil || w.nature.ReadsViews {
			w.reset(seq)
		}
	}
}

func (h *Hub) applyRows(changes storage.Changes, t *schema.Table, bytes int64) {
	seq, m := changes.Head().Seq, h.mirrors[t.ID]
	// asleep are the watches that stay as they are unless one of their own sources has sent rows.
	var asleep []*watch
	for w := range h.uncompiled {
		switch {
		case w.nature == nil || !slices.Contains(w.nature.Tables, t):
		case !w.current() || t.Source == schema.None || bytes > maxReadBytes || w.standing().coversAll():
			w.touch(seq)
		default:
			asleep = append(asleep, w)
		}
	}
	if m != nil && bytes > maxReadBytes {
		h.closeMirror(m, seq)
		m = nil
	}
	if m == nil && len(asleep) == 0 {
		return
	}
	senders := map[string]struct{}{}
	for b, err := range changes.Rows(t) {
		if err != nil {
			h.Log.Error("watches cannot read an upload, and will ask again", "table", t.Name, "error", err)
			senders = nil
			h.closeMirror(m, seq)
			break
		}
		if m != nil && h.mirrors[t.ID] == m {
			m.take(b)
		}
		for i := 0; len(asleep) > 0 && i < b.Len(); i++ {
			senders[string(b.Column(t.Source).Bytes(i))] = struct{}{}
		}
	}
	for _, w := range asleep {
		if senders == nil || !w.current() || w.standing().hasAny(senders) {
			w.touch(seq)
		}
	}
}
