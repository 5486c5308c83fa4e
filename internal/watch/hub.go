// Package watch keeps the answers of queries up to date, and tells each subscriber when its copy is out of bounds.
//
// Any query can be run again when a relevant source has sent rows to one of its tables. Two kinds compile, and
// need no run for an upload. A program applies each changed number of some keyed rows to its aggregates, which relays
// can then serve; it is listed again when rows join or leave. A summary keeps the groups of one table while rows come
// and go and a window slides, and each of its watches makes a digest of them. Equal queries share one watch,
// whatever their tolerances.
//
// The follower reads uploads, and the taps pass their rows on to the programs and summaries that they concern.
// The watches bring answers up to date, and the items pass numbers on to relays.
//
// Invariants:
//
//  1. The hub applies whole uploads under one lock, so every value is the answer at the seq that it names.
//  2. Uploads are read and queries run outside that lock, and nothing waits for a subscriber: it is only marked as
//     due, and takes the latest value when it can.
//  3. A program is installed only if no row has joined or left since the snapshot that it was listed from.
//  4. Whatever a program or a summary cannot compute just as the engine would, it leaves to a run of the query.
package watch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	defaultMaxWatches = 20_000
	defaultKeptBytes  = 1 << 30
)

// ErrClosed is what a hub's callers get once it is closed.
var ErrClosed = refusal.Errorf(refusal.Unavailable, "the server is shutting down")

// Options configure a hub. The zero value of each gives its default.
type Options struct {
	// MaxWatches limits the subscriptions.
	MaxWatches int
	// KeptBytes limits the memory for the summaries and items of compiled watches and relays.
	KeptBytes int64
	// Tick is how often reports are looked over, and queries that use the time are run.
	Tick time.Duration
	// Timeout limits each query.
	Timeout time.Duration
	Log     *slog.Logger
}

// env is what the parts of a hub work with.
type env struct {
	Options
	store      *storage.Store
	queries    *query.Runner
	life       context.Context
	goroutines sync.WaitGroup
	// mu guards all that changes in the parts. A method of theirs needs it, unless it takes a context or locks it.
	mu sync.Mutex
	// turn is taken before mu, and is held while uploads are applied, during which mu may be let go.
	turn sync.Mutex
}

func (e *env) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

// lockBetweenUploads takes the lock at a time when all parts are at the hub's head.
func (e *env) lockBetweenUploads() (unlock func()) {
	e.turn.Lock()
	e.mu.Lock()
	return func() {
		e.mu.Unlock()
		e.turn.Unlock()
	}
}

// spawn starts a goroutine that must end with the hub. It needs the lock.
func (e *env) spawn(run func()) {
	if e.life.Err() == nil {
		e.goroutines.Go(run)
	}
}

// Hub has all the watches of a database.
type Hub struct {
	*env
	stop     context.CancelFunc
	follower *follower
	taps     *taps
	watches  *watches
	items    *items
}

// NewHub starts a hub. Close it before the runner and the store.
func NewHub(s *storage.Store, queries *query.Runner, o Options) *Hub {
	o.MaxWatches, o.KeptBytes = cmp.Or(o.MaxWatches, defaultMaxWatches), cmp.Or(o.KeptBytes, defaultKeptBytes)
	o.Tick, o.Timeout = cmp.Or(o.Tick, time.Second), cmp.Or(o.Timeout, time.Minute)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	life, stop := context.WithCancel(context.Background())
	h := &Hub{env: &env{Options: o, store: s, queries: queries, life: life}, stop: stop}
	h.follower = &follower{env: h.env}
	h.follower.advance(s.Head())
	h.items = &items{follower: h.follower, byID: map[coherency.Item]*item{}}
	h.taps = &taps{env: h.env, follower: h.follower, items: h.items, byID: map[schema.TableID]*tap{}}
	h.watches = newWatches(h.taps)
	for _, run := range []func(){h.follow, h.watches.tick, h.watches.slide, h.watches.summaries.stock} {
		h.goroutines.Go(run)
	}
	return h
}

// Close ends every subscription. It may be called again.
func (h *Hub) Close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.goroutines.Wait()
}

// Life ends when the hub is closed.
func (h *Hub) Life() context.Context { return h.life }

// OutOfTouch reports whether there may be uploads that the hub cannot see. Nobody may then be told that a bound holds.
func (h *Hub) OutOfTouch() bool { return h.follower.outOfTouch() }

func (h *Hub) follow() {
	var arrivals []arrival
	for changes := range h.store.Changes(h.life, h.follower.head.Seq) {
		arrivals = h.sortOut(changes, arrivals[:0])
		h.follower.read(changes, arrivals)
		h.apply(changes, arrivals)
		clear(arrivals)
	}
}

// sortOut appends an arrival for each table with new rows, which says what has to be read of them.
// A watch or a tap that starts after this needs none of them, since it starts from a later snapshot.
func (h *Hub) sortOut(changes storage.Changes, arrivals []arrival) []arrival {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.watches.byKey)+len(h.taps.byID) == 0 || changes.Missed() {
		return arrivals
	}
	for id, size := range changes.Tables() {
		t := changes.Head().Tables.ByID(id)
		if t == nil || t == schema.Streams {
			continue
		}
		a := arrival{table: t, bytes: size.Bytes}
		tap := h.taps.byID[id]
		if tap != nil && tap.table == t {
			a.tap, a.unread = tap, t.Keyed() && size.Rows > maxReadRows || size.Rows*int64(len(tap.others)) > maxWork
		}
		if h.watches.anyAsleep(t) {
			a.senders = map[string]struct{}{}
		}
		arrivals = append(arrivals, a)
	}
	return arrivals
}

// apply moves the hub over some uploads.
func (h *Hub) apply(changes storage.Changes, arrivals []arrival) {
	defer h.lockBetweenUploads()()
	head, summaries := changes.Head(), h.watches.summaries
	h.applyDefinitions(changes)
	for _, a := range arrivals {
		switch {
		case a.tap == nil || a.tap.closed():
		case a.unread:
			a.tap.interrupt(head.Seq)
		default:
			a.tap.take(a.written)
		}
	}
	// No answer has changed so far, so the lock can be let go.
	summaries.mend(changes)
	for _, a := range arrivals {
		if a.tap != nil && !a.tap.closed() {
			a.tap.updateItems(a.written.Rows)
		}
	}
	h.watches.compute(head.Seq)
	summaries.settle(head.Seq)
	// Only now is it known which watches are still compiled.
	for _, a := range arrivals {
		h.watches.touch(a, head.Seq)
	}
	// The watches that have fallen out of date so far are frozen at the old head.
	h.follower.advance(head)
	h.watches.offer()
	h.items.tell()
}

// applyDefinitions starts over with what reads a table that was redefined, or whose rows have expired or were missed.
func (h *Hub) applyDefinitions(changes storage.Changes) {
	head, expiries := changes.Head(), changes.Expired()
	if !changes.Missed() && len(expiries) == 0 && slices.Equal(head.Tables.All(), h.follower.head.Tables.All()) {
		return
	}
	outdated := func(t *schema.Table) bool { return changes.Missed() || redefined(t, head) }
	h.watches.reset(head.Seq, func(n *query.Nature) bool { return slices.ContainsFunc(n.Tables, outdated) })
	for id, t := range h.taps.byID {
		if outdated(t.table) {
			t.interrupt(head.Seq)
		} else if len(expiries[id]) > 0 {
			t.interrupt(head.Seq, expiries[id]...)
		}
	}
	for id := range expiries {
		h.watches.touch(arrival{table: head.Tables.ByID(id)}, head.Seq)
	}
}

func redefined(t *schema.Table, head storage.Cut) bool {
	return t.ID >= 0 && head.Tables.ByID(t.ID) != t
}

// ViewsChanged has the watches that may read a view find out what it now is.
func (h *Hub) ViewsChanged(seq schema.Seq) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watches.viewChanges.Add(1)
	h.watches.reset(seq, func(n *query.Nature) bool { return n.ReadsViews })
}

// Stats counts what a hub has done.
type Stats struct {
	// These are as of now.
	Subscriptions, Watches, Compiled int
	KeptBytes                        int64

	// Updates counts the rows that reached a tap, and Queries the times that a watch was computed from the store.
	// Runs counts those for which its query was run.
	Updates, Queries, Runs  int64
	Values, Alive, Degraded int64
	// WatchedSeconds adds up the time of all subscriptions, and OutSeconds that in
	// which they were degraded, or had a value due or being computed. Both are sampled at each tick.
	WatchedSeconds, OutSeconds float64
}

// Stats returns the counts so far.
func (h *Hub) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.watches.stats
	s.Watches, s.Compiled = len(h.watches.byKey), len(h.watches.byKey)-len(h.watches.uncompiled)
	s.KeptBytes, s.Updates = h.taps.bytes, h.taps.updates
	return s
}
