package relay

import (
	"context"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
)

// A term is a relay's life under one ID. Nothing that it holds carries over to the
// next, in which the same numbers may stand for other items.
type term struct {
	relay   *Relay
	epoch   wire.Epoch
	id      coherency.NodeID
	node    *feed.Node
	nudged  chan struct{}
	running sync.WaitGroup

	// Only the goroutine that polls uses these.
	revision int
	uplinks  []*uplink
}

func (r *Relay) newTerm(o wire.Orders) *term {
	return &term{relay: r, epoch: o.Epoch, id: o.ID, node: feed.NewNode(o.Epoch, o.ID, &r.sent), nudged: make(chan struct{}, 1)}
}

func (t *term) end() {
	t.node.Close()
	for _, u := range t.uplinks {
		u.stop()
	}
	t.running.Wait()
}

// obey opens the links of new orders, gives them a moment to come up, and ends those that they replace.
// That must happen even if they do not: an item whose tolerance has changed could otherwise
// go round in a circle of old and new links, cut off from the server with nobody noticing.
func (t *term) obey(ctx context.Context, o wire.Orders) {
	old := slices.Clone(t.uplinks)
	t.revision, t.uplinks = o.Revision, nil
	for _, link := range o.Links {
		if i := slices.IndexFunc(old, func(u *uplink) bool { return u.Equal(link) }); i >= 0 {
			t.uplinks = append(t.uplinks, old[i])
			old = slices.Delete(old, i, i+1)
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		u := &uplink{Link: link, term: t, stop: stop}
		t.uplinks = append(t.uplinks, u)
		t.running.Go(func() { u.run(ctx) })
		t.relay.log.Info("following", "parent", link.Parent.String(), "items", len(link.Items), "tolerance", link.Tolerance)
	}
	t.awaitReady(ctx)
	for _, u := range old {
		u.stop()
	}
}

func (t *term) nudge() {
	select {
	case t.nudged <- struct{}{}:
	default:
	}
}

func (t *term) ready() bool {
	return !slices.ContainsFunc(t.uplinks, func(u *uplink) bool { return !u.tight() })
}

func (t *term) awaitReady(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, wire.Beat)
	defer cancel()
	for !t.ready() && ctx.Err() == nil {
		select {
		case <-t.nudged:
		case <-ctx.Done():
		}
	}
}
