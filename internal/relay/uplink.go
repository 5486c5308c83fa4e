package relay

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
)

// An uplink brings in the items of one link, on up to three feeds: the parent's, the
// standby's at a looser bound and, while the parent's falls short, the standby's at the full one.
// The node serves from whichever is closest.
type uplink struct {
	wire.Link
	registration *registration
	stop         context.CancelFunc
	// fromParent and fromStandby are set while that feed has every item within Tolerance.
	fromParent, fromStandby atomic.Bool
}

func (u *uplink) tight() bool { return u.fromParent.Load() || u.fromStandby.Load() }

func (u *uplink) run(ctx context.Context) {
	if u.Standby != nil {
		defer u.startStandby(ctx, min(coherency.StandbyFactor*u.Tolerance, math.MaxFloat64), func(bool) {})()
	}
	note := func(flag *atomic.Bool, tight bool) {
		flag.Store(tight)
		bell.Signal(u.registration.changed)
	}
	var endRescue func()
	u.follow(ctx, u.Parent, u.Tolerance, func(tight bool) {
		note(&u.fromParent, tight)
		switch {
		case tight && endRescue != nil:
			endRescue()
			endRescue = nil
		case !tight && endRescue == nil && u.Standby != nil:
			endRescue = u.startStandby(ctx, u.Tolerance, func(tight bool) { note(&u.fromStandby, tight) })
		}
	})
	if endRescue != nil {
		endRescue()
	}
}

// startStandby follows the standby, and returns a function that stops that and waits for it.
func (u *uplink) startStandby(ctx context.Context, bound float64, notify func(tight bool)) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { u.follow(ctx, *u.Standby, bound, notify) })
	return func() {
		cancel()
		running.Wait()
	}
}

// follow keeps a feed open until ctx ends. It calls notify whenever
// the feed may have begun or ceased to keep all its items within bound.
func (u *uplink) follow(ctx context.Context, from wire.Peer, bound float64, notify func(tight bool)) {
	reg := u.registration
	request := wire.FeedRequest{Epoch: reg.epoch, Node: from.ID}
	for _, item := range u.Items {
		request.Parts = append(request.Parts, coherency.Single(item, bound))
	}
	supply, backoff := reg.node.Supply(), retry.Backoff{Limit: time.Second}
	for failures := 0; ; failures++ {
		loose, first := map[int]bool{}, true
		err := reg.relay.caller.Feed(ctx, from, request, func(update wire.Update) error {
			wasTight := len(loose) == 0
			copies := make([]feed.Copy, len(update.Readings))
			for i, r := range update.Readings {
				copies[i] = feed.Copy{Item: u.Items[r.Part], Value: float64(r.Value), Bound: float64(r.Bound)}
				if delete(loose, r.Part); copies[i].Bound > bound {
					loose[r.Part] = true
				}
			}
			if supply.Set(update.Seq, copies); len(copies) > 0 {
				reg.relay.received.Add(1)
			}
			tight := len(loose) == 0
			if first || tight != wasTight {
				notify(tight)
			}
			first, failures = false, 0
			backoff.Reset()
			return nil
		})
		supply.Withdraw(u.Items)
		notify(false)
		if failures == 0 && ctx.Err() == nil {
			reg.relay.log.Warn("lost a feed", "from", from.String(), "items", len(u.Items), "error", err)
		}
		if backoff.Wait(ctx, 0) != nil {
			return
		}
	}
}
