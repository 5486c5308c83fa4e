package origin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	maxRelayItems = 100_000
	// holdRetry is the longest wait before a hold that fails is tried again.
	holdRetry = 500 * time.Millisecond
)

// A member is a registered relay. The directory's lock guards it.
type member struct {
	wire.Peer
	fanout int
	holds  []*hold
	stop   context.CancelFunc
	expiry *time.Timer

	// revision numbers its orders, which are links for the items assigned. revised rings for the next.
	revision int
	links    []wire.Link
	assigned tolerances
	revised  bell.Bell
	// ready is what was assigned in the last revision that the relay has had in full.
	readyRevision int
	ready         tolerances
}

type hold struct {
	wire.Hold
	items   []coherency.Item
	problem error
}

// eachHold visits the holds, with the reason why one comes to nothing.
func (m *member) eachHold(visit func(h *hold, problem error)) {
	room := maxRelayItems
	for _, h := range m.holds {
		if len(h.items) > room {
			visit(h, fmt.Errorf("it has %d items, and a relay holds at most %d in all", len(h.items), maxRelayItems))
			continue
		}
		room -= len(h.items)
		visit(h, h.problem)
	}
}

func (m *member) usableHolds() (holds []hold) {
	m.eachHold(func(h *hold, problem error) {
		if problem == nil {
			holds = append(holds, *h)
		}
	})
	return holds
}

func (m *member) problems() (problems []string) {
	m.eachHold(func(h *hold, problem error) {
		if problem != nil {
			problems = append(problems, fmt.Sprintf("%s.%s: %v", h.Table, h.Column, problem))
		}
	})
	return problems
}

// tightest gives an item that several holds name the least of their tolerances.
func tightest(holds []hold) tolerances {
	items := tolerances{}
	for _, h := range holds {
		for _, item := range h.items {
			t, ok := items[item]
			if !ok || h.Tolerance < t {
				items[item] = h.Tolerance
			}
		}
	}
	return items
}

// keep keeps a hold's items up to date until ctx ends.
func (d *directory) keep(ctx context.Context, h *hold) {
	backoff := retry.Backoff{Limit: holdRetry}
	for ended := ctx.Err(); ended == nil; ended = backoff.Wait(ctx, 0) {
		d.setItems(h, nil, d.hub.FollowItems(ctx, h.Hold, func(items []coherency.Item) {
			d.setItems(h, items, nil)
			backoff.Reset()
			_ = bell.Sleep(ctx, regrowTime) // the caller sees the end
		}))
	}
}

func (d *directory) setItems(h *hold, items []coherency.Item, problem error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(h.items, items) {
		bell.Signal(d.stale)
	}
	h.items, h.problem = items, problem
}
