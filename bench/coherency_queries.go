package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// holdings says how likely each relay is to hold an item, and between how many
// of the item's steps its tolerance then lies.
type holdings struct {
	name          string
	share, lo, hi float64
}

var (
	usualHoldings  = holdings{"hold half, at 1-4 steps", 0.5, 1, 4}
	sparseHoldings = holdings{"hold a fifth, at 1-4 steps", 0.2, 1, 4}
	tightHoldings  = holdings{"hold half, at 0.1-0.4 steps", 0.5, 0.1, 0.4}
)

// An exchange is a server and the relays that it feeds with the items of one cell, with no delay.
type exchange struct {
	market market
	cell   coherency.Cell
	bound  float64
	now    int

	statistics coherency.Statistics
	holders    [][]coherency.Holder // by item
	copies     [][]coherency.Filter // by item, then by relay
}

func newExchange(r *rand.Rand, m market, cell coherency.Cell, h holdings) *exchange {
	const relays = 8
	e := &exchange{
		market: m, cell: cell, holders: make([][]coherency.Holder, len(m.prices)),
		copies: make([][]coherency.Filter, len(m.prices)),
	}
	for _, item := range cell.Items() {
		e.copies[item] = make([]coherency.Filter, 1+relays)
		// An item on the server would have a floor of 0, and flatter the least bound.
		for step := m.step(int(item)); len(e.holders[item]) == 0; {
			for relay := coherency.NodeID(1); relay <= relays; relay++ {
				if r.Float64() < h.share {
					tolerance := step * logUniform(r, h.lo, h.hi)
					e.holders[item] = append(e.holders[item], coherency.Holder{Relay: relay, Tolerance: tolerance})
					e.copies[item][relay].Threshold = coherency.Threshold(tolerance, 0)
				}
			}
		}
	}
	return e
}

func (e *exchange) price(item coherency.Item) float64 { return e.market.prices[item][e.now] }

func (e *exchange) planner() coherency.Planner {
	return coherency.Planner{
		Holders:    func(item coherency.Item) []coherency.Holder { return e.holders[item] },
		Value:      e.price,
		Statistics: &e.statistics,
	}
}

// held returns the value of a part on its node.
func (e *exchange) held(part coherency.Subquery) float64 {
	if part.Relay == coherency.Server {
		return part.Value(e.price)
	}
	return part.Value(func(item coherency.Item) float64 {
		value, _ := e.copies[item][part.Relay].Last()
		return value
	})
}

// run plays the market to the watchers, and fails if one is ever beyond the bound.
func (e *exchange) run(ctx context.Context, watchers ...*watcher) error {
	items := e.cell.Items()
	for e.now = range e.market.ticks() {
		for _, item := range items {
			e.statistics.Observe(item, e.price(item))
			for _, h := range e.holders[item] {
				e.copies[item][h.Relay].Offer(e.price(item))
			}
		}
		e.statistics.Tick()
		if e.now < e.market.start() {
			continue
		}
		if e.now == e.market.start() {
			tightest, err := e.planner().Assign(e.cell, 0, e.planner().Tightest)
			if err != nil {
				return err
			}
			e.bound = 5 * tightest.Least
		}
		truth := e.cell.Value(e.price)
		for _, w := range watchers {
			if err := w.policy(w, e); err != nil {
				return err
			}
			if got := w.plan.Value(w.values); !(math.Abs(got-truth) <= e.bound*(1+1e-9)) {
				return fmt.Errorf("at tick %d the client has %v, which is not within %v of %v",
					e.now, got, e.bound, truth)
			}
		}
	}
	return ctx.Err()
}

// traffic is what one client was sent.
type traffic struct {
	// refreshes are the values that passed a filter, and busyTicks the ticks that had any.
	refreshes, busyTicks int
	// Each plan costs a message for each of its parts.
	plans, planMessages int
}

func (t traffic) messages() int { return t.refreshes + t.planMessages }

func (t *traffic) add(u traffic) {
	*t = traffic{
		t.refreshes + u.refreshes, t.busyTicks + u.busyTicks, t.plans + u.plans, t.planMessages + u.planMessages,
	}
}

// A watcher is a client, with the filters that relays keep for it.
type watcher struct {
	// policy brings the client up to date, at each tick.
	policy  func(*watcher, *exchange) error
	plan    coherency.Plan
	filters []coherency.Filter
	values  []float64
	traffic
}

// adopt changes plans. The parts of a sum start afresh. Those of a polynomial
// are the same items as before, and keep their values, so that new plans bring
// neither kind of bound any refreshes for free.
func (w *watcher) adopt(e *exchange, plan coherency.Plan) {
	if w.plans == 0 || e.cell.Polynomial.Degree() <= 1 {
		w.filters, w.values = make([]coherency.Filter, len(plan.Parts)), make([]float64, len(plan.Parts))
		for i, part := range plan.Parts {
			w.values[i] = e.held(part)
			w.filters[i].Offer(w.values[i])
		}
	}
	for i, part := range plan.Parts {
		w.filters[i].Threshold = coherency.Threshold(part.Bound, part.Floor)
	}
	w.plan, w.plans, w.planMessages = plan, w.plans+1, w.planMessages+len(plan.Parts)
}

// refresh sends what has passed its filter, and reports whether anything had.
func (w *watcher) refresh(e *exchange) bool {
	before := w.refreshes
	for i, part := range w.plan.Parts {
		if value := e.held(part); w.filters[i].Offer(value) {
			w.values[i] = value
			w.refreshes++
		}
	}
	return w.refreshes > before
}

// planned follows the planner. It takes a new plan when a range is left, and
// otherwise only if that is predicted to pay for itself soon.
func (w *watcher) planned(e *exchange) error {
	const review, soon = 200, 500 // ticks
	pl := e.planner()
	needed := w.plans == 0 || !w.plan.ValidAt(e.price)
	if needed || e.now%review == 0 {
		plan, err := pl.Plan(e.cell, e.bound)
		if err != nil {
			return err
		}
		if needed || (pl.Cost(w.plan)-plan.Messages())*soon > 2*float64(len(plan.Parts)) {
			w.adopt(e, plan)
		}
	}
	w.refresh(e)
	return nil
}

// perItem takes each item of a sum from its tightest relay, with an equal share
// of the slack. An equal share of the bound could be below an item's floor.
func (w *watcher) perItem(e *exchange) error {
	if w.plans == 0 {
		pl := e.planner()
		tightest, err := pl.Assign(e.cell, e.bound, pl.Tightest)
		if err != nil {
			return err
		}
		var plan coherency.Plan
		share := (e.bound - tightest.Least) / float64(len(e.cell.Polynomial))
		for i, term := range e.cell.Polynomial {
			alone, err := pl.Assign(coherency.Cell{Polynomial: coherency.Polynomial{term}}, e.bound, pl.Tightest)
			if err != nil {
				return err
			}
			part := alone.Parts[0]
			part.Bound = part.Floor + share
			plan.Parts = append(plan.Parts, part)
			plan.Combine.Polynomial = append(plan.Combine.Polynomial, coherency.Variable(coherency.Item(i))...)
		}
		w.adopt(e, plan)
	}
	w.refresh(e)
	return nil
}

// recomputing keeps single bounds, which hold only around the values that the
// client has. Refreshes that arrive together share one new plan.
func (w *watcher) recomputing(e *exchange) error {
	if w.plans > 0 && !w.refresh(e) {
		return nil
	}
	w.busyTicks++
	for pl := e.planner(); ; {
		pl.SingleBounds = true
		if w.plans > 0 {
			reported := make([]float64, len(e.holders))
			for i, part := range w.plan.Parts {
				reported[part.Terms[0].Item] = w.values[i]
			}
			pl.Value = func(item coherency.Item) float64 { return reported[item] }
		}
		plan, err := pl.Plan(e.cell, e.bound)
		if err != nil {
			return err
		}
		w.adopt(e, plan)
		if !w.refresh(e) && w.plans > 1 { // the first plan is around the true values
			return nil
		}
	}
}
