package watch

import (
	"context"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// watch is one query, with its subscribers. A goroutine of its own runs the query whenever it is kicked.
type watch struct {
	all    *watches
	key    string
	sql    string
	params []schema.Value
	limit  schema.Limit
	life   context.Context
	cancel context.CancelFunc
	kicked chan struct{}
	// The watch is parked while it has no such goroutine. quick is that goroutine's own.
	parked, quick bool
	// ready is closed once a run is over.
	ready chan struct{}

	subscribers []*Subscription
	compilation

	// answer is nil from when a program is dropped until the next run. failure is why the last run gave none.
	answer  *answer
	failure error
	reporting

	// touched is the latest upload that the answer may lack, and reshaped the latest by which a row joined or left.
	touched, reshaped schema.Seq
	// waiting is since when the answer has been out of date.
	waiting time.Time
	busy    bool
	ranAt   time.Time
}

func (ws *watches) open(key string, r Request) *watch {
	w := &watch{
		all: ws, key: key, sql: r.SQL, params: r.Params, limit: r.Limit,
		kicked: make(chan struct{}, 1), ready: make(chan struct{}),
	}
	w.life, w.cancel = context.WithCancel(ws.life)
	ws.byKey[key], ws.uncompiled[w] = w, struct{}{}
	ws.spawn(w.run)
	return w
}

func (w *watch) close() {
	w.cancel()
	delete(w.all.byKey, w.key)
	w.release()
	delete(w.all.uncompiled, w)
}

func (w *watch) queries() *query.Runner { return w.all.queries.Within(w.limit) }

func (w *watch) closed() bool { return w.all.byKey[w.key] != w }

func (w *watch) kick() {
	bell.Signal(w.kicked)
	if w.parked && !w.closed() {
		w.parked = false
		w.all.spawn(w.run)
	}
}

// poll reports whether a channel is closed, or takes its signal.
func poll(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// current reports whether the answer is right at the hub's head.
func (w *watch) current() bool {
	return w.compiled() || w.answer != nil && w.nature != nil && w.failure == nil && !w.busy &&
		w.touched <= w.frozen.seq && w.frozen.seq <= w.all.follower.head.Seq
}

// freeze pins the answer to the last upload at which it is known to be right.
func (w *watch) freeze() {
	if w.current() {
		w.frozen = w.asOf()
	}
}

// touch notes an upload that may change the answer.
func (w *watch) touch(seq schema.Seq) {
	if seq <= w.frozen.seq && w.failure == nil {
		return
	}
	w.freeze()
	if w.touched = max(w.touched, seq); w.waiting.IsZero() {
		w.waiting = time.Now()
	}
	w.kick()
}

// offer shows the subscribers an answer in which these slots, or any if nil, have changed since some time.
func (w *watch) offer(slots []int, since time.Time) {
	for _, s := range w.subscribers {
		s.consider(slots, since)
	}
}
