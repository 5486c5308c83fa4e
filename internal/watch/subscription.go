package watch

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// KeepAlive is the longest silence on a subscription.
const KeepAlive = 3 * time.Second

// Request is a query, and how closely to follow it.
type Request struct {
	SQL    string
	Params []schema.Value
	// With a MaxDelay and a nil Tolerance, no change is pushed at once.
	Tolerance *client.Tolerance
	MaxDelay  time.Duration
	// Limit is its client's.
	Limit schema.Limit
}

// bound returns how far a cell may move from the value that was last sent.
func (r Request) bound(last float64) float64 {
	switch {
	case r.Tolerance == nil:
		return 0
	case r.Tolerance.Percent:
		return min(math.Abs(last)*r.Tolerance.Amount/100, math.MaxFloat64)
	}
	return r.Tolerance.Amount
}

// patience returns how long any change at all may wait.
func (r Request) patience() time.Duration {
	if r.Tolerance == nil {
		return r.MaxDelay
	}
	return 0
}

func (r Request) key() string {
	parts := []string{r.Limit.Tables, r.Limit.Source, r.Limit.Sources, r.SQL}
	for _, p := range r.Params {
		parts = append(parts, p.Key())
	}
	return fmt.Sprintf("%q", strings.Join(parts, "\x00"))
}

// Event is a value, or else a reason why the bound does not hold, or else only a sign of life.
type Event struct {
	Value    *Value
	Degraded string
}

// Value is the answer as of an upload.
type Value struct {
	Columns []engine.Column
	// Rows is JSON.
	Rows []byte
	// Bound is the largest by which a cell may differ from the truth until the next event.
	// Margin and Unbounded are as in client.Value.
	Bound, Margin float64
	Unbounded     string
	Seq           schema.Seq
	// Now is the query's, if its window slides, and otherwise zero.
	Now    time.Time
	Report *report.Report
}

var spareValues = sync.Pool{New: func() any { return new(Value) }}

// Recycle may be called once the event is of no more use. A push then allocates nothing, and so is not made to help
// the garbage collector, which thousands of goroutines would do at once.
func (e Event) Recycle() {
	if e.Value != nil {
		spareValues.Put(e.Value)
	}
}

// Subscription is one client's share in a watch.
type Subscription struct {
	Request
	watch *watch
	wake  chan struct{}
	timer *time.Timer
	// after is the upload that the first value must include.
	after schema.Seq
	// exceptions sums up those of the report that was sent last.
	exceptions atomic.Uint64
	// ready is closed once it is known whether the query works.
	ready chan struct{}

	// These are guarded by the hub's lock.
	// shape, last and margin are of the answer that was sent last, and told is the failure.
	// Only Next changes those, so it may read them without the lock.
	shape  uint64
	last   []float64
	margin query.Margin
	told   string
	// due is set once that is out of bounds.
	// Otherwise deadline is when it must be replaced, if it is out of date at all.
	due      bool
	deadline time.Time
	closed   bool
	// suspended is set while the client has its values from elsewhere.
	suspended bool
}

// Subscribe starts following a query. It fails if the query does. Close the subscription after use.
func (h *Hub) Subscribe(ctx context.Context, r Request) (*Subscription, error) {
	s, err := h.subscribe(ctx, r)
	if err != nil {
		return nil, err
	}
	select {
	case <-s.ready:
		h.mu.Lock()
		err = s.watch.failure
		h.mu.Unlock()
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-h.life.Done():
		err = ErrClosed
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (h *Hub) subscribe(ctx context.Context, r Request) (*Subscription, error) {
	s := &Subscription{Request: r, wake: make(chan struct{}, 1), after: h.store.Head().Seq, due: true}
	key := r.key()
	h.follower.catchUp(ctx, s.after) // if it gives up, Next does the waiting
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return nil, ErrClosed
	}
	if h.watches.stats.Subscriptions >= h.MaxWatches {
		return nil, refusal.Errorf(refusal.Overloaded,
			"the server has %d watches, which is its limit; use a relay or a view to share one", h.MaxWatches)
	}
	if s.watch = h.watches.byKey[key]; s.watch == nil {
		s.watch = h.watches.open(key, r)
	} else {
		w := s.watch
		if w.nature != nil && w.nature.Changing && !w.compiled() || !w.current() {
			w.kick()
		}
	}
	// What made it fail may have been mended.
	w := s.watch
	if w.failure != nil && poll(w.ready) {
		w.ready = make(chan struct{})
	}
	s.ready = s.watch.ready
	s.watch.subscribers, s.timer = append(s.watch.subscribers, s), time.NewTimer(KeepAlive)
	h.watches.stats.Subscriptions++
	return s, nil
}

// Close ends the subscription. It may be called again.
func (s *Subscription) Close() {
	w := s.watch
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	w.all.stats.Subscriptions--
	w.subscribers = slices.DeleteFunc(w.subscribers, func(other *Subscription) bool { return other == s })
	if len(w.subscribers) == 0 {
		w.close()
	}
}

// Route reports whether the watch is compiled, and if not why.
func (s *Subscription) Route() (compiled bool, why string) {
	w := s.watch
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	return w.why == "", w.why
}

// Report returns a report on the latest answer, as of now.
func (s *Subscription) Report() *report.Report {
	w := s.watch
	w.all.mu.Lock()
	at := w.asOf()
	w.all.mu.Unlock()
	return w.all.reports.of(at)
}

// Suspend says that the client gets its values from relays until Resume. Do not call Next in between.
func (s *Subscription) Suspend() {
	s.watch.all.mu.Lock()
	defer s.watch.all.mu.Unlock()
	s.suspended, s.due = true, true
}

// Resume undoes Suspend. The next event is a value or a degradation, since nobody knows what the client has.
func (s *Subscription) Resume() {
	s.watch.all.mu.Lock()
	defer s.watch.all.mu.Unlock()
	s.suspended = false
}

func (s *Subscription) makeDue() {
	s.due = true
	bell.Signal(s.wake)
}

// consider applies the push rule.
func (s *Subscription) consider(slots []int, since time.Time) {
	a := s.watch.answer
	if s.due || s.told != "" {
		bell.Signal(s.wake) // it may have been waiting for an answer
		return
	}
	grown := s.marginGrowth(a)
	large := a.shape != s.shape || math.IsInf(grown, 1)
	small := large || grown > 0
	test := func(slot int) {
		small = small || a.numbers[slot] != s.last[slot]
		room := s.bound(s.last[slot]) - grown
		large = large || room < 0 || !coherency.Within(a.numbers[slot], s.last[slot], room)
	}
	for i := 0; !large && i < len(slots); i++ {
		test(slots[i])
	}
	for slot := 0; !large && slots == nil && slot < len(a.numbers); slot++ {
		test(slot)
	}
	switch {
	case large && s.patience() == 0:
		s.makeDue()
	case small && s.MaxDelay > 0 && s.deadline.IsZero():
		// The rest of the delay is for getting there.
		s.deadline = since.Add(s.MaxDelay - min(s.MaxDelay/5, time.Second))
		bell.Signal(s.wake)
	}
}

// Next waits for the next event, for at most KeepAlive. It is not safe for concurrent use.
func (s *Subscription) Next(ctx context.Context) (Event, error) {
	for alive := time.Now().Add(KeepAlive); ; {
		moved := s.watch.all.follower.shortOf(s.after)
		a, at, until := s.take(alive)
		if a != nil {
			v := s.value(a, s.last, at)
			s.noteExceptions(v.Report)
			return Event{Value: v}, nil
		} else if until.IsZero() {
			return Event{Degraded: s.told}, nil
		}
		s.timer.Reset(time.Until(until))
		select {
		case <-s.wake:
		case <-moved:
		case <-s.timer.C:
		case <-ctx.Done():
			return Event{}, context.Cause(ctx)
		case <-s.watch.all.life.Done():
			return Event{}, ErrClosed
		}
	}
}

// take returns the answer if a value is due. Otherwise it says when to look again, unless another event is due.
func (s *Subscription) take(alive time.Time) (a *answer, at asOf, until time.Time) {
	w, now := s.watch, time.Now()
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	s.due = s.due || s.told != "" || !s.deadline.IsZero() && !now.Before(s.deadline)
	if s.due {
		w.bringUpToDate()
	}
	degraded := s.told
	switch {
	case w.failure != nil:
		degraded = w.failure.Error()
	case w.all.follower.outOfTouch():
		degraded = "the server cannot reach its catalog or its store"
	case !w.waiting.IsZero() && now.Sub(w.waiting) > KeepAlive+s.MaxDelay:
		// A sign of life would say that the bound holds.
		degraded = "the answer is taking long to compute"
	case s.due && w.answer != nil && w.asOf().seq >= s.after:
		a = w.answer
		s.shape, s.last, s.told, s.due, s.deadline = a.shape, append(s.last[:0], a.numbers...), "", false, time.Time{}
		s.margin = a.margin
		s.exceptions.Store(unlisted)
		w.all.stats.Values++
		return a, w.asOf(), until
	}
	switch {
	case degraded != s.told, degraded != "" && !now.Before(alive):
		s.told = degraded
		w.all.stats.Degraded++
	case !now.Before(alive):
		w.all.stats.Alive++
	case !s.due && !s.deadline.IsZero() && s.deadline.Before(alive):
		until = s.deadline
	default:
		until = alive
	}
	return nil, at, until
}

func (s *Subscription) value(a *answer, numbers []float64, at asOf) *Value {
	v := spareValues.Get().(*Value)
	*v = Value{Columns: a.columns, Rows: a.appendRows(v.Rows[:0], numbers), Bound: s.bound(0), Seq: at.seq, Now: at.now}
	v.Report = s.watch.all.reports.of(at)
	for _, number := range numbers {
		v.Bound = max(v.Bound, s.bound(number))
	}
	v.addMargin(a.margin)
	return v
}
