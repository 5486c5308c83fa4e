package relay

import (
	"context"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
)

// A registration is a relay's life under one ID. Nothing that it holds carries over to the
// next, in which the same numbers may stand for other items.
type registration struct {
	relay   *Relay
	epoch   wire.Epoch
	id      coherency.NodeID
	node    *feed.Node
	running sync.WaitGroup
	// changed is signalled when an uplink may have become tight.
	changed chan struct{}

	// Only the goroutine that polls uses these.
	revision int
	uplinks  []*uplink
}

func (r *Relay) register(o wire.Orders) *registration {
	node := feed.NewNode(o.Epoch, o.ID, &r.sent)
	return &registration{relay: r, epoch: o.Epoch, id: o.ID, node: node, changed: make(chan struct{}, 1)}
}

func (reg *registration) end() {
	reg.node.Close()
	for _, u := range reg.uplinks {
		u.stop()
	}
	reg.running.Wait()
}

// obey opens the links of new orders, gives them a moment to come up, and ends those that they replace.
// That must happen even if they do not: an item whose tolerance has changed could otherwise
// go round in a circle of old and new links, cut off from the server with nobody noticing.
func (reg *registration) obey(ctx context.Context, o wire.Orders) {
	old := slices.Clone(reg.uplinks)
	reg.revision, reg.uplinks = o.Revision, nil
	for _, link := range o.Links {
		if i := slices.IndexFunc(old, func(u *uplink) bool { return u.Equal(link) }); i >= 0 {
			reg.uplinks = append(reg.uplinks, old[i])
			old = slices.Delete(old, i, i+1)
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		u := &uplink{Link: link, registration: reg, stop: stop}
		reg.uplinks = append(reg.uplinks, u)
		reg.running.Go(func() { u.run(ctx) })
		reg.relay.log.Info("following",
			"parent", link.Parent.String(), "items", len(link.Items), "tolerance", link.Tolerance)
	}
	reg.awaitReady(ctx)
	for _, u := range old {
		u.stop()
	}
}

func (reg *registration) ready() bool {
	return !slices.ContainsFunc(reg.uplinks, func(u *uplink) bool { return !u.tight() })
}

func (reg *registration) awaitReady(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, wire.Beat)
	defer cancel()
	for !reg.ready() && ctx.Err() == nil {
		select {
		case <-reg.changed:
		case <-ctx.Done():
		}
	}
}
