package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

const (
	treeRelays = 100
	// silence is how long a parent may say nothing before it is taken for dead.
	silence = 1500 * time.Millisecond
	// A relay fails once in every faultPeriod, and returns after downtime.
	faultPeriod, downtime = 10 * time.Second, 4 * time.Second
)

// A spread draws a relay's tolerance, in steps of its item.
type spread struct {
	name string
	draw func(*rand.Rand) float64
}

var spreads = []spread{
	{"log-uniform, 1-16 steps", func(r *rand.Rand) float64 { return logUniform(r, 1, 16) }},
	{"uniform, 1-16 steps", func(r *rand.Rand) float64 { return 1 + 15*r.Float64() }},
	{"1, 2, 4, 8 or 16 steps", func(r *rand.Rand) float64 { return math.Ldexp(1, r.IntN(5)) }},
	{"all 4 steps", func(*rand.Rand) float64 { return 4 }},
}

type fault uint8

const (
	killed   fault = iota + 1 // its connections close
	silenced                  // they stay open
)

func (f fault) String() string { return [...]string{"-", "is killed", "goes silent"}[f] }

// A topology is how relays are connected, and what befalls them.
type topology struct {
	spread spread
	fanout int
	// standbys is how many times its tolerance a relay asks of its standby, or 0 for none.
	standbys float64
	// A link takes between half of delay and one and a half times it.
	delay time.Duration
	fault fault
}

// An outcome adds up messages, and the time of all running relays.
type outcome struct {
	sent, fromServer, depth int
	observed                time.Duration
	// outside is time beyond the relay's tolerance, and outsideStated beyond the bound that it states.
	outside, outsideStated time.Duration
	// degraded is time in which that bound is above the tolerance, and blank in which it is infinite.
	degraded, blank time.Duration
	// longestRecovery is from a fault until the last relay states its tolerance again.
	longestRecovery time.Duration
}

// disseminate plays four stocks in turn, each through a tree of its own.
func disseminate(ctx context.Context, s setup, m market, t topology) (outcome, error) {
	var total outcome
	for item := range min(4, s.scaled(4), m.stocks()) {
		prices, step := m.prices[item][m.start():], m.step(item)
		n := &overlay{
			topology: t, outcome: new(outcome), tree: coherency.NewTree(t.fanout),
			r: rand.New(rand.NewPCG(s.seed, uint64(item))),
		}
		n.nodes = []*station{{running: true, value: prices[0]}}
		for id := range coherency.NodeID(treeRelays) {
			n.nodes = append(n.nodes, &station{
				Node: coherency.Node{ID: id + 1, Tolerance: step * t.spread.draw(n.r), Fanout: t.fanout},
			})
		}
		// From a stream of their own, so that they fall alike with standbys and without.
		faults := rand.New(rand.NewPCG(s.seed+1, uint64(item)))
		for _, relay := range n.nodes[1:] {
			n.join(relay)
		}
		n.rewire()
		n.advance(time.Minute)
		n.accountAll()
		n.outcome = &total
		for _, relay := range n.nodes {
			n.depth = max(n.depth, n.tree.Depth(relay.ID))
		}
		for tick, price := range prices {
			if t.fault != 0 && time.Duration(tick)*m.tick%faultPeriod == 0 {
				n.after(time.Duration(faults.Int64N(int64(time.Second))), func() { n.fail(n.anyParent(faults)) })
			}
			n.accountAll()
			n.nodes[0].value = price
			n.publish(n.nodes[0])
			n.advance(m.tick)
		}
		n.accountAll()
		if err := errors.Join(n.err, ctx.Err()); err != nil {
			return total, err
		}
	}
	return total, nil
}
