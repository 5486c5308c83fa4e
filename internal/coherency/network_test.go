package coherency

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// rules are what a network runs by, so that wrong ones can be tried.
type rules struct {
	relayThreshold, partThreshold func(bound, floor float64) float64
	heedRanges                    bool
}

var rightRules = rules{Threshold, Threshold, true}

// A network is a server, relays in two trees and one client, with no delay.
// Item i belongs to tree i%2.
type network struct {
	rules
	r      *rand.Rand
	values []float64
	stats  Statistics
	trees  [2]*Tree
	feeds  map[feedKey]*feed

	cell    Cell
	plan    Plan
	filters []Filter

	// The largest errors so far, as shares of their bounds, and the deepest relay.
	worstCopy, worstCell float64
	depth                int
}

type feedKey struct {
	relay   NodeID
	item    Item
	standby bool
}

type feed struct {
	Filter
	from  NodeID
	bound float64
}

func (n *network) planner() Planner {
	return Planner{Value: lookup(n.values), Statistics: &n.stats, Holders: func(item Item) (holders []Holder) {
		for _, relay := range n.trees[item%2].Relays() {
			// Spare the tightest relays, so that plans reach deep ones.
			if n.trees[item%2].Depth(relay.ID) > int(item)%4 {
				holders = append(holders, Holder{relay.ID, relay.Tolerance})
			}
		}
		return holders
	}}
}

// held returns a node's copy of an item, and its bound.
func (n *network) held(node NodeID, item Item) (value, bound float64) {
	if node == Server {
		return n.values[item], 0
	}
	f := n.feeds[feedKey{node, item, false}]
	value, _ = f.Last()
	return value, f.bound
}

// churn makes a relay come or go.
func (n *network) churn() {
	tree, id := n.trees[n.r.IntN(2)], NodeID(1+n.r.IntN(10))
	if !tree.Remove(id) {
		if err := tree.Insert(Node{id, 0.1 * math.Pow(1.5, float64(n.r.IntN(8))), 1 + n.r.IntN(2)}); err != nil {
			panic(err)
		}
	}
}

func (n *network) relay(key feedKey, from NodeID, bound float64) {
	f := n.feeds[key]
	if f == nil || f.from != from || f.bound != bound {
		f = &feed{from: from, bound: bound}
		n.feeds[key] = f
	}
	value, floor := n.held(from, key.item)
	f.Threshold = n.relayThreshold(bound, floor)
	f.Offer(value)
	if held, _ := f.Last(); Within(held, n.values[key.item], bound) {
		n.worstCopy = max(n.worstCopy, min(1, math.Abs(held-n.values[key.item])/bound))
	} else {
		n.worstCopy = inf
	}
}

func (n *network) disseminate() {
	for group, tree := range n.trees {
		for _, relay := range tree.Relays() {
			n.depth = max(n.depth, tree.Depth(relay.ID))
			parent, _ := tree.Parent(relay.ID)
			standby, backed := tree.Standby(relay.ID)
			for item := Item(group); int(item) < len(n.values); item += 2 {
				n.relay(feedKey{relay.ID, item, false}, parent, relay.Tolerance)
				if backed {
					n.relay(feedKey{relay.ID, item, true}, standby, StandbyFactor*relay.Tolerance)
				}
			}
		}
	}
}

func (n *network) replan(bound float64) {
	n.plan = must(n.planner().Plan(n.cell, bound))
	n.filters = make([]Filter, len(n.plan.Parts))
}

func (n *network) serve() {
	if n.heedRanges && !n.plan.ValidAt(lookup(n.values)) {
		n.replan(n.plan.Bound)
	}
	parts := make([]float64, len(n.filters))
	for i, s := range n.plan.Parts {
		floor := s.Part.Floor(func(item Item) float64 { _, bound := n.held(s.Relay, item); return bound })
		n.filters[i].Threshold = n.partThreshold(s.Bound, floor)
		n.filters[i].Offer(s.Value(func(item Item) float64 { value, _ := n.held(s.Relay, item); return value }))
		parts[i], _ = n.filters[i].Last()
	}
	n.worstCell = max(n.worstCell, math.Abs(n.plan.Value(parts)-n.cell.Value(lookup(n.values)))/n.plan.Bound)
}

// move changes the items. Random walks seldom line their errors up, so mostly
// all creep the way that moves the cell in the given direction.
func (n *network) move(direction float64) {
	before, speed := n.cell.Value(lookup(n.values)), math.Pow(10, -2*n.r.Float64())
	for i, v := range n.values {
		n.values[i] += 1e-3
		slope := n.cell.Value(lookup(n.values)) - before
		switch luck := n.r.IntN(100); {
		case luck == 0:
			n.values[i] = v + 50*n.r.NormFloat64()
		case luck < 10:
			n.values[i] = v + speed*n.r.NormFloat64()
		default:
			n.values[i] = v + direction*math.Copysign(speed, slope)
		}
		before = n.cell.Value(lookup(n.values))
		n.stats.Observe(Item(i), n.values[i])
	}
	n.stats.Tick()
}

// runNetwork watches a cell while items move, its rows join and leave, and relays come and go.
func runNetwork(rules rules, seed int, cell func(*rand.Rand, []Item) Cell) *network {
	const items = 6
	r := seeded(seed)
	n := &network{rules: rules, r: r, trees: [2]*Tree{NewTree(1), NewTree(2)}, feeds: map[feedKey]*feed{}}
	for range items {
		n.values = append(n.values, 20*r.NormFloat64())
	}
	for range 20 {
		n.churn()
	}
	rows, direction := firstItems(1+r.IntN(3)), 1.0
	for step := range 300 {
		switch {
		case step%75 == 0:
			row := Item(r.IntN(items))
			if i := slices.Index(rows, row); i < 0 {
				rows = append(rows, row)
			} else if len(rows) > 1 {
				rows = slices.Delete(rows, i, i+1)
			}
			n.cell, direction = cell(seeded(seed), rows), -direction
			n.replan(max(leastBound(n.planner(), n.cell), 1) * []float64{0.5, 1, 1.2, 5}[r.IntN(4)])
		case r.IntN(15) == 0:
			n.churn()
			if n.planner().Cost(n.plan) == inf {
				n.replan(n.plan.Bound)
			}
		default:
			n.move(direction)
		}
		n.disseminate()
		n.serve()
	}
	return n
}

// rounding is what a computed cell may exceed its bound by.
const rounding = 1 + 1e-9

func TestNoBoundIsEverBroken(t *testing.T) {
	for _, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			var worstCopy, worstCell float64
			depth := 0
			for seed := range 80 {
				n := runNetwork(rightRules, seed, kind.cell)
				if n.worstCopy > 1 || !(n.worstCell <= rounding) {
					t.Fatalf("seed %d: a copy erred by %v of its bound, and the cell by %v",
						seed, n.worstCopy, n.worstCell)
				}
				worstCopy, worstCell, depth = max(worstCopy, n.worstCopy), max(worstCell, n.worstCell),
					max(depth, n.depth)
			}
			if worstCopy < 0.95 || worstCell < 0.95 || depth < 6 {
				t.Errorf("too easy: copies came to %v of a bound and cells to %v, at depths up to %d",
					worstCopy, worstCell, depth)
			}
		})
	}
}

func TestNaiveRulesAreCaught(t *testing.T) {
	whole := func(bound, _ float64) float64 { return bound }
	caught := func(rules rules, cell func(*rand.Rand, []Item) Cell) bool {
		for seed := range 25 {
			if runNetwork(rules, seed, cell).worstCell > rounding {
				return true
			}
		}
		return false
	}
	for _, kind := range kinds {
		if !caught(rules{whole, Threshold, true}, kind.cell) {
			t.Errorf("%s: relays that push copies on the whole bound pass", kind.name)
		}
		if !caught(rules{Threshold, whole, true}, kind.cell) {
			t.Errorf("%s: relays that push parts on the whole bound pass", kind.name)
		}
	}
	if !caught(rules{Threshold, Threshold, false}, polynomialCell) {
		t.Error("never recomputing passes")
	}
}
