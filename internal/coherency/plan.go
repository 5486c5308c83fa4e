package coherency

import "slices"

// A Cell is one number of an answer: its Polynomial if Op is Sum, and otherwise
// the least or greatest of its Terms.
type Cell struct {
	Op         Op
	Polynomial Polynomial
	Terms      []Term
}

// Value returns the cell's value, given that of each item.
func (c Cell) Value(value func(Item) float64) float64 {
	if c.Op == Sum {
		return c.Polynomial.Eval(value)
	}
	return Part{Op: c.Op, Terms: c.Terms}.Value(value)
}

// Items returns the distinct items of the cell, in order.
func (c Cell) Items() []Item {
	if c.Op == Sum {
		return c.Polynomial.Items()
	}
	items := make([]Item, len(c.Terms))
	for i, t := range c.Terms {
		items[i] = t.Item
	}
	slices.Sort(items)
	return slices.Compact(items)
}

// A Plan says where a client gets a cell from. If it is feasible, then while
// each part is within its bound and each range contains its item's true value,
// the client's Value is within Bound of the cell's.
type Plan struct {
	Bound float64
	// Least is the bound that the parts' floors alone come to.
	Least float64
	// Parts have no item in common.
	Parts []Subquery
	// Combine gives the cell. Its items are indices into Parts.
	Combine Cell
	// Ranges are in order of item. Only items that are multiplied by an item have one.
	Ranges []Range
	// Replans is how often per tick a range is predicted to be left.
	Replans float64
}

// A Subquery is a part and the node that serves it.
type Subquery struct {
	Part
	Relay NodeID
	// Floor is the part's floor while the relay keeps its tolerances.
	Floor float64
	// Messages is how many are predicted per tick.
	Messages float64
}

// A Range is where an item must stay for a plan to be valid.
type Range struct {
	Item           Item
	Center, Radius float64
}

// Contains reports whether the plan survives the item's taking this value.
func (r Range) Contains(value float64) bool { return Within(value, r.Center, r.Radius) }

// Feasible reports whether the relays are tight enough for the bound.
func (p Plan) Feasible() bool { return p.Least <= p.Bound }

// ValidAt reports whether every range contains its item's true value.
func (p Plan) ValidAt(value func(Item) float64) bool {
	return !slices.ContainsFunc(p.Ranges, func(r Range) bool { return !r.Contains(value(r.Item)) })
}

// Value returns the cell's value, given that of each part.
func (p Plan) Value(parts []float64) float64 {
	return p.Combine.Value(func(i Item) float64 { return parts[i] })
}

// Messages returns how many are predicted per tick, a new plan costing one for each part.
func (p Plan) Messages() float64 {
	messages := p.Replans * float64(len(p.Parts))
	for _, part := range p.Parts {
		messages += part.Messages
	}
	return messages
}
