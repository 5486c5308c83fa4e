package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// Watch is a query to be kept up to date. Only SQL is required: every change is then sent at once.
type Watch struct {
	SQL string `json:"sql"`
	// Params are as in a Query.
	Params []any `json:"params,omitempty"`
	// Tolerance is how far a number may move before it is sent.
	Tolerance Tolerance `json:"tolerance,omitzero"`
	// MaxDelay is how long a change may wait: one within the Tolerance or, if there is none, any.
	MaxDelay time.Duration `json:"-"`
}

// MarshalJSON writes the request as the server reads it.
func (w Watch) MarshalJSON() ([]byte, error) {
	type fields Watch
	w.Params = sendable(w.Params)
	return json.Marshal(struct {
		fields
		MaxDelay durationText `json:"max_delay,omitzero"`
	}{fields(w), durationText(w.MaxDelay)})
}

// Value is the answer of a watch or a view. Treat it as read-only.
type Value struct {
	Columns []Column `json:"columns"`
	// Rows holds each cell as JSON. NaN and the infinities are strings.
	Rows [][]json.RawMessage `json:"rows"`
	// Bound is how far any number may be from the truth, until the next value. Margin is the part of it that is
	// due to sources which send with a tolerance. If that is not known, Bound is infinite, and Unbounded says why.
	Bound     float64 `json:"bound"`
	Margin    float64 `json:"margin,omitempty"`
	Unbounded string  `json:"unbounded,omitempty"`
	// Seq is an upload that the value takes into account, with all before it.
	// A value that came through relays is within its bound, but is no snapshot.
	Seq int64 `json:"seq"`
	// Now is the value of now() in a query with a sliding window, and is zero in any other.
	Now    time.Time `json:"now,omitzero"`
	Report *Report   `json:"report,omitempty"`
}

// plainValue is a Value with no methods.
type plainValue Value

// MarshalJSON writes an infinite Bound as null.
func (v Value) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // that is for the caller's encoder to choose
	var value any = plainValue(v)
	if v.Unbounded != "" {
		value = struct {
			plainValue
			Bound *float64 `json:"bound"`
		}{plainValue: plainValue(v)}
	}
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// UnmarshalJSON undoes that.
func (v *Value) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*plainValue)(v))
	if v.Unbounded != "" {
		v.Bound = math.Inf(1)
	}
	return err
}

// EventKind says what an Event tells. Ignore kinds that you do not know.
type EventKind string

const (
	// EventValue brings a new answer, and ends any degradation.
	EventValue EventKind = "value"
	// EventAlive says that the last value is still within its bound.
	EventAlive EventKind = "alive"
	// EventDegraded says that the last value may be out of its bound, until the next one.
	EventDegraded EventKind = "degraded"
)

// Event is news of a watch.
type Event struct {
	Kind EventKind
	// Value is set for EventValue.
	Value *Value
	// Reason is set for EventDegraded, and is for people.
	Reason string
}

// Watcher is a running watch. It never queues: a slow reader gets the latest value.
type Watcher struct {
	ctx   context.Context
	stop  context.CancelCauseFunc
	done  chan struct{}
	ready chan struct{}

	mu sync.Mutex
	// unread is a value, a degradation, both in that order, or a keep-alive.
	unread []Event
	// degraded is the reason last given, or empty.
	degraded string
}

// Watch starts a watch, which runs until ctx ends or it is closed. It returns an error if the
// first request fails. After that it reconnects by itself, and is degraded in the meantime.
// It uses the relays that the server names, and sends them the Token too.
//
// The client's HTTP must have no Timeout.
func (c *Client) Watch(ctx context.Context, watch Watch) (*Watcher, error) {
	w := &Watcher{done: make(chan struct{}), ready: make(chan struct{}, 1)}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	caller := c.caller()
	s := &watchStream{client: c, caller: caller, watch: watch, out: w, avoided: map[coherency.NodeID]avoidance{}}
	events, err := s.connect(w.ctx)
	if err != nil {
		w.stop(err)
		return nil, err
	}
	go func() {
		defer close(w.done)
		s.run(w.ctx, events)
	}()
	return w, nil
}

// Next waits for an event. It returns an error only once the watch has ended.
func (w *Watcher) Next() (Event, error) {
	for w.ctx.Err() == nil {
		if e, ok := w.take(); ok {
			return e, nil
		}
		select {
		case <-w.ready:
		case <-w.ctx.Done():
		}
	}
	return Event{}, context.Cause(w.ctx)
}

// Close ends the watch. It may be called while Next waits.
func (w *Watcher) Close() {
	w.stop(errors.New("the watch was closed"))
	<-w.done
}

func (w *Watcher) take() (e Event, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ok = len(w.unread) > 0; ok {
		e, w.unread = w.unread[0], w.unread[1:]
	}
	return e, ok
}

func (w *Watcher) put(e Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case e.Kind == EventValue:
		w.unread, w.degraded = []Event{e}, ""
	case e.Kind == EventAlive && w.degraded == "" && len(w.unread) == 0:
		w.unread = []Event{e}
	case e.Kind == EventDegraded && e.Reason != w.degraded:
		w.degraded = e.Reason
		if len(w.unread) > 0 && w.unread[0].Kind == EventValue {
			w.unread = []Event{w.unread[0], e}
		} else {
			w.unread = []Event{e}
		}
	}
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *Watcher) degrade(reason string) { w.put(Event{Kind: EventDegraded, Reason: reason}) }
