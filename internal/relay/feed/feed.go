package feed

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	// MaxTerms is the most that one feed may have, in all its parts.
	MaxTerms     = 100_000
	maxNodeTerms = 2_000_000
	maxNodeFeeds = 50_000
)

// A Feed keeps one subscriber informed of some parts. It is not safe for concurrent use.
type Feed struct {
	node  *Node
	terms int
	wake  chan struct{}

	// The rest is written by the subscriber under the node's read lock, and by supplies under its write lock.
	parts   []part
	touched []int
	// supplies are those that served the feed's items, as of so many of the node's handovers.
	supplies  []*Supply
	handovers int
}

type part struct {
	coherency.Part
	filter coherency.Filter
	// promised is the bound of the last reading.
	promised float64
	touched  bool
}

// Open starts a feed, which must be closed. It may name items that the node does not hold yet.
func (n *Node) Open(r wire.FeedRequest) (*Feed, error) {
	if r.Epoch != n.epoch || r.Node != n.id {
		return nil, refusal.Errorf(refusal.Unavailable,
			"this is not the node that the feed names, or it has been restarted")
	}
	terms, err := checkParts(r.Parts)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.feeds >= maxNodeFeeds || n.terms+terms > maxNodeTerms {
		return nil, refusal.Errorf(refusal.Overloaded, "a node serves at most %d feeds, of %d terms in all",
			maxNodeFeeds, maxNodeTerms)
	}
	n.feeds, n.terms = n.feeds+1, n.terms+terms
	f := &Feed{node: n, terms: terms, wake: make(chan struct{}, 1), parts: make([]part, len(r.Parts)), handovers: -1}
	for i, p := range r.Parts {
		f.parts[i].Part = p
		f.touch([]int{i})
		for _, t := range p.Terms {
			it := n.item(t.Item)
			if it.readers == nil {
				it.readers = map[*Feed][]int{}
			}
			it.readers[f] = append(it.readers[f], i)
		}
	}
	return f, nil
}

func checkParts(parts []coherency.Part) (terms int, err error) {
	for i, p := range parts {
		if len(p.Terms) == 0 || p.Op > coherency.Max || !(p.Bound >= 0) {
			return 0, refusal.Errorf(refusal.BadRequest, "part %d needs terms, a known operation and a bound from 0 up",
				i)
		}
		terms += len(p.Terms)
	}
	if terms == 0 || terms > MaxTerms {
		return 0, refusal.Errorf(refusal.BadRequest, "a feed has from 1 to %d terms, not %d", MaxTerms, terms)
	}
	return terms, nil
}

// Close ends the feed.
func (f *Feed) Close() {
	n := f.node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.feeds, n.terms = n.feeds-1, n.terms-f.terms
	for _, p := range f.parts {
		for _, t := range p.Terms {
			if it := n.items[t.Item]; it != nil {
				delete(it.readers, f)
				n.dropIfUnused(t.Item)
			}
		}
	}
}

func (f *Feed) touch(parts []int) {
	for _, i := range parts {
		if !f.parts[i].touched {
			f.parts[i].touched = true
			f.touched = append(f.touched, i)
		}
	}
	bell.Signal(f.wake)
}

// Touched signals that Take may have readings.
func (f *Feed) Touched() <-chan struct{} { return f.wake }

// Take returns what the subscriber has to be told, and takes it as told.
func (f *Feed) Take() wire.Update {
	n := f.node
	n.mu.RLock()
	defer n.mu.RUnlock()
	u := wire.Update{Seq: f.seq()}
	for _, i := range f.touched {
		p := &f.parts[i]
		p.touched = false
		value, floor := n.evaluate(p.Part)
		bound := max(p.Bound, floor)
		if bound != p.promised {
			p.filter, p.promised = coherency.Filter{}, bound
		}
		p.filter.Threshold = coherency.Threshold(p.Bound, floor)
		if p.filter.Offer(value) {
			u.Readings = append(u.Readings, wire.Reading{Part: i, Value: wire.Float(value), Bound: wire.Float(bound)})
		}
	}
	f.touched = f.touched[:0]
	return u
}

func (n *Node) evaluate(p coherency.Part) (value, floor float64) {
	if slices.ContainsFunc(p.Terms, func(t coherency.Term) bool { return math.IsInf(n.closest(t.Item).bound, 1) }) {
		return math.NaN(), math.Inf(1)
	}
	return p.Value(func(id coherency.Item) float64 { return n.closest(id).value }),
		p.Floor(func(id coherency.Item) float64 { return n.closest(id).bound })
}

// seq returns the least of the supplies that serve the feed's items.
func (f *Feed) seq() (seq int64) {
	if n := f.node; f.handovers != n.handovers {
		f.handovers, f.supplies = n.handovers, f.supplies[:0]
		for _, p := range f.parts {
			for _, t := range p.Terms {
				s := n.closest(t.Item).from
				if s != nil && !slices.Contains(f.supplies, s) {
					f.supplies = append(f.supplies, s)
				}
			}
		}
	}
	for i, s := range f.supplies {
		if i == 0 || s.seq < seq {
			seq = s.seq
		}
	}
	return seq
}

// Stream sends updates and keep-alives until ctx ends, the node is closed or send fails.
func (f *Feed) Stream(ctx context.Context, send func(wire.Update) error) {
	counts := f.node.counts
	counts.Open.Add(1)
	defer counts.Open.Add(-1)
	beat := time.NewTimer(wire.Beat)
	defer beat.Stop()
	for {
		due := false
		select {
		case <-f.wake:
		case <-beat.C:
			due = true
		case <-f.node.closed:
			return
		case <-ctx.Done():
			return
		}
		u := f.Take()
		switch {
		case len(u.Readings) > 0:
			counts.Messages.Add(1)
			counts.Readings.Add(int64(len(u.Readings)))
		case due:
			counts.KeepAlives.Add(1)
		default:
			continue
		}
		if send(u) != nil {
			return
		}
		beat.Reset(wire.Beat)
	}
}
