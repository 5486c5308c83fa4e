package dbtest

import (
	"context"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// Subscription is one that lasts as long as the test.
type Subscription struct {
	*watch.Subscription
	h *Harness
}

// Subscribe takes a tolerance of "" for none.
func (h *Harness) Subscribe(sql, tolerance string, maxDelay time.Duration, params ...schema.Value) Subscription {
	h.T.Helper()
	r := watch.Request{SQL: sql, Params: params, MaxDelay: maxDelay}
	if tolerance != "" {
		parsed, err := client.ParseTolerance(tolerance)
		h.Must(err)
		r.Tolerance = &parsed
	}
	s, err := h.Watch(h.T.Context(), r)
	if err != nil {
		h.T.Fatalf("%s: %v", sql, err)
	}
	h.T.Cleanup(s.Close)
	return Subscription{s, h}
}

// Event returns the next that is more than a sign of life.
func (s Subscription) Event() watch.Event {
	s.h.T.Helper()
	ctx, cancel := context.WithTimeout(s.h.T.Context(), time.Minute)
	defer cancel()
	for {
		e, err := s.Next(ctx)
		s.h.Must(err)
		if e.Value != nil || e.Degraded != "" && !strings.Contains(e.Degraded, "taking long") {
			return e
		}
	}
}

// Want compares the next value with rows in JSON.
func (s Subscription) Want(rows string) *watch.Value {
	s.h.T.Helper()
	e := s.Event()
	if e.Value == nil {
		s.h.T.Fatalf("%s is degraded: %s", s.SQL, e.Degraded)
	} else if string(e.Value.Rows) != rows {
		s.h.T.Fatalf("%s\n got %s\nwant %s", s.SQL, e.Value.Rows, rows)
	}
	return e.Value
}

// Due returns the event that waits, once the watch has seen every upload, as a new subscriber's first value shows.
func (s Subscription) Due() (watch.Event, bool) {
	s.h.T.Helper()
	other, err := s.h.Watch(s.h.T.Context(), watch.Request{SQL: s.SQL, Params: s.Params})
	s.h.Must(err)
	Subscription{other, s.h}.Event()
	other.Close()
	over, cancel := context.WithCancel(s.h.T.Context())
	cancel()
	e, err := s.Next(over)
	return e, err == nil && e != watch.Event{}
}

// WantQuiet checks that none is Due.
func (s Subscription) WantQuiet() {
	s.h.T.Helper()
	if e, ok := s.Due(); ok {
		s.h.T.Fatalf("%s got %+v, %s", s.SQL, e.Value, e.Degraded)
	}
}
