package coherency

import (
	"math"
	"slices"
)

// A search is limited to so many steps, each about one pass over a motion.
// Counting steps instead of time keeps it deterministic.
const (
	stepsPerTerm = 1000
	mostSteps    = 3_000_000
)

// A search looks for the cheapest way to share the terms of a sum among relays.
// Once the slack S is divided, parts of variances V cost (Σ ∛V)³ / S², so it
// trades few parts, whose items cancel, against low floors. That contains set
// cover, hence a local search from several starts.
type search struct {
	offers
	motions []motion // by term
	bound   float64
	fixed   float64 // ∛V of the server's part
	steps   int     // left

	// The present assignment is always feasible.
	taken  []offer // by term
	shares []share // by relay
	floor  float64
	// undo holds the offers that were given up since the last keepIfCheaper.
	undo []offer
	cost float64
}

// A share is the part that one relay has at present.
type share struct {
	motion
	terms int
	root  float64 // ∛V, unless stale
	stale bool
}

// newSearch needs terms whose tightest relays are feasible.
func (pl Planner) newSearch(terms []Term, bound, fixed float64) *search {
	s := &search{
		offers:  pl.offers(terms, bound),
		motions: make([]motion, len(terms)),
		bound:   bound,
		fixed:   fixed,
		steps:   min(stepsPerTerm*len(terms), mostSteps),
	}
	s.shares = make([]share, len(s.relays))
	for i, t := range terms {
		s.motions[i] = pl.motion(t)
	}
	return s
}

// run returns the relay of each term.
func (s *search) run() []NodeID {
	tightest := make([]offer, len(s.byTerm))
	for i, offers := range s.byTerm {
		tightest[i] = slices.MinFunc(offers, compareFloors)
	}
	s.reset(tightest)
	best, least := tightest, s.cost
	from := func(start func()) {
		if s.steps <= 0 {
			return
		}
		s.reset(tightest)
		start()
		s.undo, s.cost = s.undo[:0], s.evaluate()
		s.descend()
		if s.cost < least {
			best, least = slices.Clone(s.taken), s.cost
		}
	}
	from(s.greedy)
	from(func() {})
	for _, offers := range s.byRelay {
		from(func() { s.gather(offers) })
	}
	nodes := make([]NodeID, len(best))
	for i, o := range best {
		nodes[i] = s.relays[o.relay]
	}
	return nodes
}

// greedy lets relays take the terms that no other has taken, in order of how far
// those cancel. It leaves descend half of the slack and most of the steps.
func (s *search) greedy() {
	ceiling := (s.floor + s.bound) / 2
	covered := make([]bool, len(s.taken))
	var best, bid []offer
	for reserve := s.steps * 2 / 3; s.steps > reserve; {
		var most float64
		for _, offers := range s.byRelay {
			var sum motion
			var apart float64
			floor := s.floor
			bid = bid[:0]
			for _, o := range offers {
				next := floor + (o.floor - s.taken[o.term].floor)
				if !covered[o.term] && next <= ceiling {
					floor, bid = next, append(bid, o)
					sum.add(&s.motions[o.term], 1)
					apart += math.Sqrt(s.motions[o.term].variance())
				}
			}
			s.steps -= len(bid) + len(offers)/32
			if gain := apart / math.Sqrt(sum.variance()); gain > most {
				most, best, bid = gain, bid, best
			}
		}
		if most == 0 {
			return
		}
		for _, o := range best {
			s.take(o)
			covered[o.term] = true
		}
	}
}

// descend makes every change that lowers the cost, until none does.
func (s *search) descend() {
	for before := math.Inf(1); s.cost < before && s.steps > 0; {
		before = s.cost
		for relay, offers := range s.byRelay {
			if s.steps > 0 && s.shares[relay].terms > 0 {
				s.scatter(offers)
				s.keepIfCheaper()
			}
		}
		for _, offers := range s.byRelay {
			if s.steps > 0 {
				s.gather(offers)
				s.keepIfCheaper()
			}
		}
		for _, offers := range s.byTerm {
			for _, o := range offers {
				// A new part for one term can only pay by lowering the floor.
				old := s.taken[o.term]
				if s.steps > 0 &&
					(s.shares[o.relay].terms > 0 || o.floor < old.floor || s.shares[old.relay].terms == 1) {
					s.take(o)
					s.keepIfCheaper()
				}
			}
		}
	}
}

// gather gives a relay all that it offers, as far as the slack allows.
func (s *search) gather(offers []offer) {
	for _, o := range offers {
		s.take(o)
	}
}

// scatter hands a relay's terms to the tightest of the other relays in use.
func (s *search) scatter(offers []offer) {
	for _, own := range offers {
		if s.taken[own.term].relay != own.relay {
			continue
		}
		best := own
		for _, o := range s.byTerm[own.term] {
			if o.relay != own.relay && s.shares[o.relay].terms > 0 && (best == own || o.floor < best.floor) {
				best = o
			}
		}
		s.take(best)
	}
}

// take accepts an offer, unless the floors would exceed the bound.
func (s *search) take(o offer) {
	old := s.taken[o.term]
	if o != old && (o.floor <= old.floor || s.floor+(o.floor-old.floor) <= s.bound) {
		s.undo = append(s.undo, old)
		s.move(o)
	}
}

// keepIfCheaper keeps the offers taken since the last call if they lowered the cost by
// more than rounding could, and otherwise takes them back.
func (s *search) keepIfCheaper() {
	if len(s.undo) == 0 {
		return
	}
	if cost := s.evaluate(); cost < s.cost*(1-1e-6) {
		s.cost = cost
	} else {
		for _, o := range slices.Backward(s.undo) {
			s.move(o)
		}
	}
	s.undo = s.undo[:0]
}

func (s *search) move(o offer) {
	s.count(s.taken[o.term], -1)
	s.count(o, 1)
	s.taken[o.term] = o
}

// count adds an offer to its relay's share, or with −1 takes it away.
func (s *search) count(o offer, sign int) {
	share := &s.shares[o.relay]
	share.add(&s.motions[o.term], float64(sign))
	share.terms += sign
	share.stale = true
	s.floor += float64(sign) * o.floor
	s.steps--
}

func (s *search) reset(taken []offer) {
	clear(s.shares)
	s.taken, s.floor = append(s.taken[:0], taken...), 0
	for _, o := range taken {
		s.count(o, 1)
	}
	s.cost = s.evaluate()
}

// evaluate returns a number that grows with the cost of the present assignment.
func (s *search) evaluate() float64 {
	total := s.fixed
	for i := range s.shares {
		share := &s.shares[i]
		if share.terms == 0 {
			continue
		}
		if share.stale {
			share.root, share.stale = math.Cbrt(share.variance()), false
			s.steps--
		}
		total += share.root
	}
	s.steps -= len(s.shares) / 32
	// Where no assignment has slack, the variances still rank them.
	slack := 1e-9
	if s.floor < s.bound {
		slack = max(slack, 1-s.floor/s.bound)
	}
	return total * total * total / (slack * slack)
}
