package origin

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const (
	// reviewTime is about how often a plan is compared with a new one, if no relay comes or goes.
	reviewTime = 15 * time.Second
	// A watch whose plans fail or last less than shortLife gets plain values for a pause, which grows each time.
	shortLife          = time.Second
	minPause, maxPause = 20 * time.Millisecond, 2 * time.Second
)

// A Client is where the events of a watch go.
type Client interface {
	Send(watch.Event) error
	// SendPlan sends a plan whose Value is to be this one.
	SendPlan(wire.Plan, *watch.Value) error
	SendVoid() error
	SendReport(*report.Report) error
}

// A stream serves one watch: with plain values, which are always right, and with plans while there are any.
type stream struct {
	*Origin
	watch *watch.Subscription
	out   Client
	began time.Time
	avoid wire.Avoid
}

// Stream serves a subscription to a client that can follow plans, until that or the hub fails, or ctx ends.
func (o *Origin) Stream(ctx context.Context, subscription *watch.Subscription, avoid wire.Avoid, out Client) error {
	s := &stream{o, subscription, out, time.Now(), avoid}
	plannable := unplannable(subscription.Request) == nil
	var pause time.Duration
	for resume := s.began; ; {
		e, err := subscription.Next(ctx)
		if err == nil {
			err = out.Send(e)
		}
		if err != nil {
			return err
		}
		now := time.Now()
		if !plannable || e.Degraded != "" || now.Before(resume) {
			continue
		}
		if p, why := o.plan(subscription, o.directory.market(), s.avoided); why == nil {
			if err := s.delegate(ctx, p); err != nil {
				return err
			}
		}
		if pause = min(max(2*pause, minPause), maxPause); time.Since(now) > shortLife {
			pause = 0
		}
		resume = time.Now().Add(pause)
	}
}

func (s *stream) avoided(id coherency.NodeID) bool { return time.Since(s.began) < s.avoid[id] }

// truth has the true values of a formula's items.
type truth struct {
	*feed.Feed
	items  []coherency.Item
	values map[coherency.Item]float64
}

func (s *stream) openTruth(f *watch.Formula) (t truth, err error) {
	request := wire.FeedRequest{Epoch: s.epoch}
	for item := range f.Values {
		t.items, request.Parts = append(t.items, item), append(request.Parts, coherency.Single(item, 0))
	}
	t.values = make(map[coherency.Item]float64, len(t.items))
	t.Feed, err = s.node.Open(request)
	return t, err
}

// keeps reports whether a plan is valid as of the latest upload.
func (t truth) keeps(p *plan) bool {
	for _, r := range t.Take().Readings {
		t.values[t.items[r.Part]] = float64(r.Value)
	}
	return p.validAt(func(item coherency.Item) float64 { return t.values[item] })
}

// delegate leaves the values to a plan, and to better ones of the same formula, for as long as they keep
// the bound. It then voids the plan at once, since the subscription's next value may take a query.
func (s *stream) delegate(ctx context.Context, p *plan) error {
	truth, err := s.openTruth(p.formula)
	if err != nil {
		return nil // a server with no room for another feed still has plain values
	}
	defer truth.Close()
	s.watch.Suspend()
	defer s.watch.Resume()
	s.planned.Add(1)
	defer s.planned.Add(-1)

	beat, review := time.NewTicker(wire.WatchBeat), time.NewTimer(reviewTime/2+rand.N(reviewTime))
	defer beat.Stop()
	defer review.Stop()
	replaced, void := p.market.replaced, p.formula.Void
	for err = s.send(p); err == nil; {
		if !truth.keeps(p) {
			return s.out.SendVoid()
		}
		select {
		case <-truth.Touched():
		case <-beat.C:
			if s.hub.OutOfTouch() {
				return s.out.SendVoid()
			}
			err = s.out.SendReport(s.watch.Report())
		case <-replaced:
			// Not all at once: every planned watch is woken by this.
			replaced = nil
			review.Reset(rand.N(wire.Beat))
		case <-review.C:
			next, why := s.plan(s.watch, s.directory.market(), s.avoided)
			if why != nil || next.formula.Void != void {
				return s.out.SendVoid()
			}
			if replaced = next.market.replaced; next.beats(p) {
				p, err = next, s.send(next)
			}
			review.Reset(reviewTime)
		case <-void:
			return s.out.SendVoid()
		case <-s.hub.Life().Done():
			return watch.ErrClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

func (s *stream) send(p *plan) error {
	s.plans.Add(1)
	return s.out.SendPlan(p.message(s.epoch))
}
