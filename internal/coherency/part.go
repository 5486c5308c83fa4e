package coherency

import (
	"math"
)

// An Item is one numeric cell.
type Item uint64

// An Op makes one number of several.
type Op uint8

// Min and Max order NaN above every number, as SQL does, and are NaN of nothing.
const (
	Sum Op = iota
	Min
	Max
)

// A Term is Weight·Item + Offset. The terms of a sum need no offset.
type Term struct {
	Item           Item
	Weight, Offset float64
}

// A Part is what a link carries: one number, made of items that the sender
// holds, which the receiver is to know within Bound of the truth.
type Part struct {
	Op    Op
	Terms []Term
	Bound float64
}

// Single returns the part that is just one item.
func Single(item Item, bound float64) Part {
	return Part{Terms: []Term{{Item: item, Weight: 1}}, Bound: bound}
}

// Value returns the part's value, given that of each item.
func (p Part) Value(value func(Item) float64) float64 {
	if p.Op == Sum {
		var sum accumulator
		for _, t := range p.Terms {
			sum.add(t.Weight, value(t.Item))
			if t.Offset != 0 {
				sum.add(t.Offset, 1)
			}
		}
		return sum.value()
	}
	best := math.NaN()
	for i, t := range p.Terms {
		x := math.FMA(t.Weight, value(t.Item), t.Offset)
		if i == 0 || p.Op == Min && below(x, best) || p.Op == Max && below(best, x) {
			best = x
		}
	}
	return best
}

func below(a, b float64) bool { return a < b || math.IsNaN(b) }

// Floor returns how far Value may be from the truth, given how far each item
// may be. It is the least Bound that the sender can keep.
func (p Part) Floor(bound func(Item) float64) float64 {
	var sum accumulator
	var largest float64
	for _, t := range p.Terms {
		if w := math.Abs(t.Weight); w != 0 {
			c := bound(t.Item)
			sum.add(w, c)
			largest = max(largest, w*c)
		}
	}
	if p.Op == Sum {
		return sum.value()
	}
	return largest
}
