package origin

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const (
	// maxPlanTerms keeps a plan small enough for its feeds to be opened within wire.Patience.
	maxPlanTerms = 20_000
	// A percentage is planned for values from shrunk to grown times the present one.
	shrunk, grown = 0.9, 1.5
	// rounding is a generous share of a sum's terms that floats may lose between here and the client.
	rounding = 0x1p-48
)

// A plan serves all cells of a formula.
type plan struct {
	formula *watch.Formula
	planner coherency.Planner
	market  *market
	cells   []cellPlan
}

type cellPlan struct {
	watch.Cell
	plan coherency.Plan
	// promised is the bound that the client is told. The plan's may be less, to leave room for rounding.
	promised float64
	// least and most limit the size of the cell's value.
	least, most float64
}

// unplannable says why a watch never goes through relays, or is nil.
func unplannable(r watch.Request) error {
	switch {
	case r.Limit.Any():
		return errors.New("its token has a limit, and a relay's feeds have none")
	case r.MaxDelay > 0:
		return errors.New("it has a max_delay, and relays pass on only large changes")
	case r.Tolerance == nil || r.Tolerance.Amount == 0:
		return errors.New("its tolerance is 0")
	}
	return nil
}

// plan returns a plan that uses some relay, or says why there is none.
func (o *Origin) plan(s *watch.Subscription, k *market, avoided func(coherency.NodeID) bool) (*plan, error) {
	if len(k.holders) == 0 {
		return nil, errors.New("no relay holds anything")
	}
	f, err := s.Formula()
	if err != nil {
		return nil, err
	}
	var items []coherency.Item
	holders, held, terms := map[coherency.Item][]coherency.Holder{}, false, 0
	for _, c := range f.Cells {
		for _, item := range c.Items() {
			if terms++; holders[item] == nil {
				items = append(items, item)
				holders[item] = slices.DeleteFunc(append([]coherency.Holder{}, k.holders[item]...),
					func(h coherency.Holder) bool { return avoided(h.Relay) })
				held = held || len(holders[item]) > 0
			}
		}
	}
	switch {
	case !held:
		return nil, errors.New("no relay holds any of its items")
	case terms > maxPlanTerms:
		return nil, fmt.Errorf("its cells have more than %d items in all", maxPlanTerms)
	}
	o.planning <- struct{}{}
	defer func() { <-o.planning }()
	p := &plan{formula: f, market: k, planner: coherency.Planner{
		Holders:    func(item coherency.Item) []coherency.Holder { return holders[item] },
		Value:      func(item coherency.Item) float64 { return f.Values[item] },
		Statistics: o.motion.of(items),
	}}
	for _, c := range f.Cells {
		cell, bound := newCellPlan(c, s.Request)
		if cell.plan, err = p.planner.Plan(c.Cell, bound); err != nil {
			return nil, err
		}
		p.cells = append(p.cells, cell)
	}
	switch relayed, _ := p.load(); {
	case relayed == 0:
		return p, errTooLoose
	case !p.validAt(p.planner.Value):
		return nil, errors.New("its terms are too large beside its tolerance to be added up elsewhere")
	}
	return p, nil
}

// errTooLoose comes with a plan, which takes everything from the server.
var errTooLoose = errors.New("the relays hold its items too loosely for this tolerance")

// newCellPlan also returns the bound to plan for.
func newCellPlan(c watch.Cell, r watch.Request) (_ cellPlan, bound float64) {
	p := cellPlan{Cell: c, promised: c.Bound, most: math.Inf(1)}
	if r.Tolerance.Percent {
		// The server does not see the values that the client shows, but none is smaller than least − promised.
		share := r.Tolerance.Amount / 100
		p.least, p.most = shrunk*math.Abs(c.Present), grown*math.Abs(c.Present)
		p.promised = p.least * (share / (1 + share))
	}
	if c.Scale < 0 {
		return p, p.promised
	}
	// The truth is a whole number of units. What is within n of it still is after rounding.
	units := math.Pow10(c.Scale)
	return p, math.Floor(p.promised*units) / units
}

// validAt reports whether the client's values are within their bounds, given the true value of each item.
func (p *plan) validAt(value func(coherency.Item) float64) bool {
	for _, c := range p.cells {
		harmless := c.promised / 1000
		if c.Scale >= 0 {
			harmless = math.Pow10(-c.Scale) / 4
		}
		size := math.Abs(c.Value(value))
		inRange := c.least <= size && size <= c.most && c.plan.ValidAt(value)
		if !(inRange && rounding*magnitude(c.Cell.Cell, value) <= harmless) {
			return false
		}
	}
	return true
}

// magnitude adds up the sizes of a cell's terms.
func magnitude(c coherency.Cell, value func(coherency.Item) float64) (sum float64) {
	for _, m := range c.Polynomial {
		product := m.Coefficient
		for _, item := range m.Factors {
			product *= value(item)
		}
		sum += math.Abs(product)
	}
	for _, t := range c.Terms {
		sum += math.Abs(t.Weight*value(t.Item)) + math.Abs(t.Offset)
	}
	return sum
}

// load counts the terms that come from relays, and those that come from the server.
func (p *plan) load() (relayed, direct int) {
	for _, c := range p.cells {
		for _, part := range c.plan.Parts {
			if part.Relay == coherency.Server {
				direct += len(part.Terms)
			} else {
				relayed += len(part.Terms)
			}
		}
	}
	return relayed, direct
}

// beats reports whether p is worth sending in place of an older plan of the same formula.
func (p *plan) beats(old *plan) bool {
	var before, after, parts float64
	for _, c := range old.cells {
		before += p.planner.Cost(c.plan)
	}
	for _, c := range p.cells {
		after, parts = after+c.plan.Messages(), parts+float64(len(c.plan.Parts))
	}
	_, direct := p.load()
	_, wasDirect := old.load()
	// Predictions are rough, so a small gain is none. A large one must pay for the change before the next review.
	return math.IsInf(before, 1) || direct < wasDirect ||
		after < 0.75*before && (before-after)*float64(reviewTime/tick) > 2*parts
}

// message returns the plan as the client gets it, and the value that it starts from.
func (p *plan) message(epoch wire.Epoch) (wire.Plan, *watch.Value) {
	out, value := wire.Plan{Epoch: epoch}, *p.formula.Value
	value.Bound = 0
	feeds := map[coherency.NodeID]int{}
	for _, c := range p.cells {
		cell := wire.Cell{Row: c.Row, Column: c.Column, Scale: c.Scale, Combine: c.plan.Combine}
		for _, part := range c.plan.Parts {
			i, ok := feeds[part.Relay]
			if !ok {
				i, feeds[part.Relay] = len(out.Feeds), len(out.Feeds)
				out.Feeds = append(out.Feeds, wire.PlanFeed{From: p.market.relays[part.Relay]})
			}
			cell.Parts = append(cell.Parts, wire.PartRef{Feed: i, Part: len(out.Feeds[i].Parts)})
			out.Feeds[i].Parts = append(out.Feeds[i].Parts, part.Part)
		}
		out.Cells, value.Bound = append(out.Cells, cell), max(value.Bound, c.promised)
	}
	return out, &value
}
