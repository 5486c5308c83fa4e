package coherency

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// usefulSlack is the share of a bound that the server frees when it has to step
// in. With none, every part would pass on every change.
const usefulSlack = 0.1

// A Holder is a relay that holds an item within Tolerance.
type Holder struct {
	Relay     NodeID
	Tolerance float64
}

// A Planner plans cells. Equal inputs give equal plans, in whatever order the holders come.
type Planner struct {
	// Holders returns the relays that hold an item, each once. Nil means that there are none.
	Holders func(Item) []Holder
	// Value returns an item's true value.
	Value func(Item) float64
	// Statistics may be nil.
	Statistics *Statistics
	// SingleBounds plans a polynomial for the present values only, with ranges
	// of radius 0. It is what dual bounds are measured against.
	SingleBounds bool
}

// Plan returns a feasible plan with few predicted messages.
//
// Relays exist to spare the server, so it never gets an item because that would
// be cheaper. It gets those that no relay holds and, if the relays are too loose
// for the bound, as few others as leave a tenth of the bound above the floors.
// A cell that is not linear always needs that tenth, to pay for its ranges.
func (pl Planner) Plan(cell Cell, bound float64) (Plan, error) {
	if err := check(cell, bound); err != nil {
		return Plan{}, err
	}
	switch {
	case cell.Op != Sum:
		return pl.planExtreme(cell, bound), nil
	case cell.Polynomial.Degree() <= 1:
		return pl.planLinear(cell.Polynomial, bound), nil
	}
	x, err := pl.expand(cell.Polynomial)
	if err != nil {
		return Plan{}, err
	}
	return pl.planDual(x, bound), nil
}

// Assign returns the plan that takes each item from the given node, feasible or
// not. With Tightest, its Least is the least bound that the relays can give.
func (pl Planner) Assign(cell Cell, bound float64, node func(Item) NodeID) (Plan, error) {
	if err := check(cell, bound); err != nil {
		return Plan{}, err
	}
	for _, item := range cell.Items() {
		if math.IsInf(pl.tolerance(item, node(item)), 1) {
			return Plan{}, fmt.Errorf("relay %d does not hold item %d", node(item), item)
		}
	}
	switch {
	case cell.Op != Sum:
		return pl.assignExtreme(cell, bound, node), nil
	case cell.Polynomial.Degree() <= 1:
		return pl.assignLinear(cell.Polynomial, bound, node), nil
	}
	x, err := pl.expand(cell.Polynomial)
	if err != nil {
		return Plan{}, err
	}
	return pl.assignDual(x, bound, node), nil
}

// Tightest returns the relay that holds an item most tightly, or the Server if none does.
func (pl Planner) Tightest(item Item) NodeID { return pl.tightest(item).Relay }

func (pl Planner) tightest(item Item) Holder {
	holders := pl.holders(item)
	if len(holders) == 0 {
		return Holder{Relay: Server}
	}
	return slices.MinFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Tolerance, b.Tolerance), cmp.Compare(a.Relay, b.Relay))
	})
}

func (pl Planner) holders(item Item) []Holder {
	if pl.Holders == nil {
		return nil
	}
	return pl.Holders(item)
}

// tolerance returns how tightly a node holds an item: +Inf if not at all.
func (pl Planner) tolerance(item Item, node NodeID) float64 {
	if node == Server {
		return 0
	}
	for _, h := range pl.holders(item) {
		if h.Relay == node {
			return h.Tolerance
		}
	}
	return math.Inf(1)
}

// Floor returns the floor of a part on its node: +Inf if an item is not there.
func (pl Planner) Floor(s Subquery) float64 {
	for _, t := range s.Terms {
		if t.Weight == 0 && math.IsInf(pl.tolerance(t.Item, s.Relay), 1) {
			return math.Inf(1)
		}
	}
	return s.Part.Floor(func(item Item) float64 { return pl.tolerance(item, s.Relay) })
}

// split makes one part of each node's terms, in order of node, and finds its floor.
func (pl Planner) split(op Op, terms []Term, node func(Item) NodeID) []Subquery {
	shares := map[NodeID][]Term{}
	for _, t := range terms {
		id := node(t.Item)
		shares[id] = append(shares[id], t)
	}
	var parts []Subquery
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		part := Subquery{Part: Part{Op: op, Terms: shares[id]}, Relay: id}
		part.Floor = pl.Floor(part)
		parts = append(parts, part)
	}
	return parts
}

// predict fills in the messages of a plan that has its bounds.
func (pl Planner) predict(p Plan) Plan {
	for i, part := range p.Parts {
		p.Parts[i].Messages = rate(pl.variance(part.Part), Threshold(part.Bound, part.Floor))
	}
	p.Replans = pl.replans(p.Ranges)
	return p
}

// heaviestFirst returns the indices of the weights, from the largest down.
func heaviestFirst(weights []float64) []int {
	order := make([]int, len(weights))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	return order
}

func check(cell Cell, bound float64) error {
	switch {
	case bound < 0 || !finite(bound):
		return fmt.Errorf("bound %v is not a number from 0 up", bound)
	case cell.Op > Max:
		return fmt.Errorf("unknown operation %d", cell.Op)
	case cell.Op == Sum && len(cell.Terms) > 0, cell.Op != Sum && len(cell.Polynomial) > 0:
		return errors.New("a sum is given by its polynomial, and a minimum or maximum by its terms")
	case slices.ContainsFunc(cell.Polynomial, func(m Monomial) bool { return !finite(m.Coefficient) }),
		slices.ContainsFunc(cell.Terms, func(t Term) bool { return !finite(t.Weight) }):
		return errors.New("a coefficient is NaN or infinite")
	}
	return checkSize(len(cell.Polynomial)+len(cell.Terms), cell.Polynomial.Degree())
}
