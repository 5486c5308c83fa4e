package origin

import (
	"context"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	maxRelayItems = 100_000
	// holdRetry is how often a hold that fails is tried again.
	holdRetry = 500 * time.Millisecond
)

// A member is a registered relay. The directory's lock guards it.
type member struct {
	wire.Peer
	fanout int
	holds  []*hold
	stop   context.CancelFunc
	expiry *time.Timer

	// revision numbers its orders, which are links for the items assigned. revised is closed by the next.
	revision int
	links    []wire.Link
	assigned tolerances
	revised  chan struct{}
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
			if t, ok := items[item]; !ok || h.Tolerance < t {
				items[item] = h.Tolerance
			}
		}
	}
	return items
}

// keep keeps a hold's items up to date until ctx ends.
func (d *directory) keep(ctx context.Context, h *hold) {
	holding, err := d.hub.Hold(ctx, h.Table, h.Column, h.Where)
	for ; err != nil; holding, err = d.hub.Hold(ctx, h.Table, h.Column, h.Where) {
		d.mu.Lock()
		h.problem = err
		d.mu.Unlock()
		if bell.Sleep(ctx, holdRetry) != nil {
			return
		}
	}
	defer holding.Close()
	for {
		items, changed := holding.Items()
		d.mu.Lock()
		h.items, h.problem = items, nil
		d.mu.Unlock()
		d.rearrange()
		_ = bell.Sleep(ctx, regrowTime) // the select sees the end
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
