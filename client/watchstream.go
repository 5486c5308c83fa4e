package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	maxBackoff = 2 * time.Second
	// A relay that fails is avoided for minAvoid, and for longer each time:
	// it may be one that this client can never reach.
	minAvoid, maxAvoid = 10 * time.Second, time.Hour
	// After maxMisses relays in a row that never served it, a client asks for plain values while that stream lasts.
	maxMisses = 3
)

// watchStream keeps a watch connected.
type watchStream struct {
	client *Client
	// caller has the server of the latest stream, whose plans hold for no other.
	caller  wire.Caller
	watch   Watch
	out     *Watcher
	avoided map[coherency.NodeID]avoidance
	misses  int
}

type avoidance struct {
	since  time.Time
	length time.Duration
}

func (s *watchStream) connect(ctx context.Context) (*wire.Events, error) {
	avoid := wire.Avoid{}
	for id, a := range s.avoided {
		if left := a.length - time.Since(a.since); left > 0 {
			avoid[id] = left
		} else if left < -maxAvoid {
			delete(s.avoided, id)
		}
	}
	header := http.Header{}
	if s.misses < maxMisses {
		header.Set(wire.PlansHeader, avoid.Header())
	}
	body, err := s.client.open(ctx, func() bool { return true },
		func(ctx context.Context, server string) (io.ReadCloser, error) {
			s.caller.Server = server
			return s.caller.Open(ctx, http.MethodPost, wire.Peer{}, "/v1/watch", s.watch, header.Clone())
		})
	if err != nil {
		return nil, err
	}
	return wire.ReadEvents(body, wire.WatchPatience), nil
}

func (s *watchStream) run(ctx context.Context, events *wire.Events) {
	backoff := retry.Backoff{Limit: maxBackoff}
	for {
		began := time.Now()
		err := s.follow(ctx, events)
		if time.Since(began) > maxBackoff {
			backoff.Reset()
		}
		for err != nil {
			lost := wire.Peer{ID: coherency.Server}
			failed, ok := errors.AsType[*feedError](err)
			if ok && failed.from != lost {
				lost = failed.from
				s.avoided[lost.ID] = avoidance{time.Now(), min(max(4*s.avoided[lost.ID].length, minAvoid), maxAvoid)}
			}
			s.out.degrade(fmt.Sprintf("lost %v: %v", lost, err))
			if backoff.Wait(ctx, 0) != nil {
				return
			}
			events, err = s.connect(ctx)
		}
	}
}

// follow serves the watch from one stream, and the feeds of its plans, until any of them fails.
func (s *watchStream) follow(ctx context.Context, events *wire.Events) error {
	a := &assembler{caller: s.caller, out: s.out}
	a.ctx, a.fail = context.WithCancelCause(ctx)
	context.AfterFunc(a.ctx, events.Close)
	for a.ctx.Err() == nil {
		name, data, err := events.Next()
		if err != nil {
			a.fail(err)
		} else if err := dispatch(a, name, data); err != nil {
			a.fail(fmt.Errorf("read a %s event: %w", name, err))
		}
	}
	a.feeds.Wait()
	_, missed := errors.AsType[*feedError](context.Cause(a.ctx))
	if missed && !a.served {
		s.misses++
	} else {
		s.misses = 0
	}
	return context.Cause(a.ctx)
}

func dispatch(a *assembler, name string, data []byte) error {
	switch name {
	case string(EventValue):
		return decoded(data, func(v *Value) { a.dropPlans(Event{Kind: EventValue, Value: v}) })
	case string(EventDegraded):
		return decoded(data, func(why *struct{ Reason string }) {
			a.dropPlans(Event{Kind: EventDegraded, Reason: cmp.Or(why.Reason, "the server gave no reason")})
		})
	case string(EventAlive):
		a.alive(nil)
	case wire.VoidEvent:
		a.dropPlans(Event{})
	case wire.ReportEvent:
		return decoded(data, a.alive)
	case wire.PlanEvent:
		p, err := readPlan(data)
		if err != nil {
			return err
		}
		a.start(p)
	}
	return nil
}

func decoded[T any](data []byte, use func(*T)) error {
	value := new(T)
	err := json.Unmarshal(data, value)
	if err == nil {
		use(value)
	}
	return err
}
