package watch

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// maxFormulaTerms limits the terms of all cells together, since a formula is made under the hub's lock.
const maxFormulaTerms = 50_000

// Formula says how an answer follows from items, so that relays can serve it.
type Formula struct {
	// Value is the answer with the items as in Values.
	Value  *Value
	Cells  []Cell
	Values map[coherency.Item]float64
	// Void is closed when rows join or leave, an item becomes NULL or not finite,
	// a new source may be relevant, or the exceptional sources change.
	Void <-chan struct{}
}

// Cell is a cell of the answer that depends on items.
type Cell struct {
	coherency.Cell
	Row, Column int
	// Scale is the number of digits after the point, which is 0 for an integer, or -1 for a float.
	Scale int
	// Present is its value, and Bound what the tolerance allows it from there.
	Present, Bound float64
}

// Formula returns the formula of the present answer, or says why relays cannot serve it just now.
// Its items are given out. It does not count as a value sent.
func (s *Subscription) Formula() (*Formula, error) {
	f, a, at, err := s.watch.formula(s.Request)
	if err != nil {
		return nil, err
	}
	f.Value = s.value(&a, a.numbers, at)
	return f, nil
}

// formula also returns a copy of the answer, of which the Value can be made without the lock.
func (w *watch) formula(r Request) (f *Formula, a answer, at asOf, err error) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.bringUpToDate()
	w.relayed = true
	switch p := w.program; {
	case p == nil && w.churns >= maxChurns: // relays are worth its listings
		w.churns = 0
		w.reset(w.all.follower.head.Seq)
		err = errors.New("its terms are being listed")
	case p == nil && w.summary != nil:
		err = errors.New("it follows rows as they come and go, and relays hold only numbers")
	case p == nil && w.why != "":
		err = errors.New("it is not compiled")
	case p == nil:
		err = errors.New("its terms are being listed")
	case p.terms > maxFormulaTerms:
		err = fmt.Errorf("it has more than %d terms", maxFormulaTerms)
	default:
		f, err = p.formula(r)
		w.all.taps.items.tell()
	}
	if err == nil {
		a, at = *w.answer, w.asOf()
		a.numbers, w.listed = slices.Clone(a.numbers), at.sources.Listed(at.relevant.Scope)
	}
	return f, a, at, err
}

func (p *program) formula(r Request) (*Formula, error) {
	f := &Formula{Values: map[coherency.Item]float64{}}
	x := &expander{program: p, name: func(it *item) coherency.Item {
		id := it.row.tap.all.items.giveOut(it)
		f.Values[id] = it.value
		return id
	}}
	for row, g := range p.groups {
		for column, e := range p.Cells {
			slot := g.cells[column].slot
			if e == nil || slot == noSlot || g.inputs == nil {
				continue
			}
			c := x.cell(e, g)
			if x.err != nil {
				return nil, x.err
			}
			if len(c.Items()) > 0 {
				scale, _ := scaleOf(p.answer.columns[column])
				f.Cells = append(f.Cells, Cell{
					c, row, column, scale, p.answer.numbers[slot], r.bound(p.answer.numbers[slot]),
				})
			}
		}
	}
	if p.void == nil {
		p.void = make(chan struct{})
	}
	f.Void = p.void
	return f, nil
}

// expander multiplies expressions out. Its first error sticks.
type expander struct {
	*program
	name func(*item) coherency.Item
	// linear makes it an error to multiply two items.
	linear bool
	size   int
	err    error
}

func (x *expander) keep(p coherency.Polynomial, err error) coherency.Polynomial {
	x.size += len(p)
	if err == nil && x.size > 8*maxFormulaTerms {
		err = coherency.ErrTooLarge
	}
	if x.err == nil {
		x.err = err
	}
	return p
}

func (x *expander) multiply(p, q coherency.Polynomial) coherency.Polynomial {
	if x.linear && p.Degree()+q.Degree() > 1 {
		return x.keep(nil, errors.New("it is not linear"))
	}
	return x.keep(coherency.Mul(p, q))
}

func (x *expander) cell(e *sqltree.Expr, g *group) coherency.Cell {
	if e.Operator != sqltree.OfAggregate {
		return coherency.Cell{Polynomial: x.expand(e, g.inputs, g)}
	}
	a := x.Aggregates[e.Index]
	op, isExtreme := map[sqltree.Function]coherency.Op{
		sqltree.Min: coherency.Min, sqltree.Max: coherency.Max,
	}[a.Function]
	if !isExtreme {
		return coherency.Cell{Polynomial: x.expand(e, g.inputs, g)}
	}
	c := coherency.Cell{Op: op}
	for _, each := range x.expandTerms(e.Index, g) {
		var t coherency.Term
		if len(each.Items()) != 1 || each.Degree() != 1 {
			x.keep(nil, errors.New("it takes a min or max of more than single values"))
		}
		for _, m := range each {
			if len(m.Factors) == 0 {
				t.Offset = m.Coefficient
			} else {
				t.Item, t.Weight = m.Factors[0], m.Coefficient
			}
		}
		c.Terms = append(c.Terms, t)
	}
	return c
}

// expandTerms returns the values of an aggregate that are not NULL.
func (x *expander) expandTerms(aggregate int, g *group) (terms []coherency.Polynomial) {
	for _, t := range g.terms {
		if !math.IsNaN(t.values[aggregate]) {
			terms = append(terms, x.expand(x.Aggregates[aggregate].Of, t.inputs, nil))
		}
	}
	return terms
}

func (x *expander) expand(e *sqltree.Expr, inputs []*item, g *group) coherency.Polynomial {
	switch {
	case x.err != nil:
		return nil
	case e.Operator == sqltree.OfAggregate:
		return x.expandAggregate(e.Index, g)
	case e.Operator == sqltree.OfInput:
		it := inputs[e.Index]
		if it.row == nil {
			return coherency.Constant(it.value)
		}
		return coherency.Variable(x.name(it))
	}
	switch left := x.expand(e.Left, inputs, g); e.Operator {
	case sqltree.Negate:
		return left.Scale(-1)
	case sqltree.Add:
		return x.keep(coherency.Add(left, x.expand(e.Right, inputs, g)))
	case sqltree.Subtract:
		return x.keep(coherency.Add(left, x.expand(e.Right, inputs, g).Scale(-1)))
	case sqltree.Multiply:
		return x.multiply(left, x.expand(e.Right, inputs, g))
	case sqltree.Power:
		power := left
		for range e.Index - 1 {
			power = x.multiply(power, left)
		}
		return power
	default:
		divisor := x.expand(e.Right, inputs, g)
		if divisor.Degree() > 0 || len(divisor) == 0 {
			return x.keep(nil, errors.New("it divides by a value that changes"))
		}
		return left.Scale(1 / divisor[0].Coefficient)
	}
}

func (x *expander) expandAggregate(i int, g *group) coherency.Polynomial {
	switch count := float64(g.totals[i].count); x.Aggregates[i].Function {
	case sqltree.Count:
		return coherency.Constant(count)
	case sqltree.Sum:
		return x.keep(coherency.Add(x.expandTerms(i, g)...))
	case sqltree.Avg:
		return x.keep(coherency.Add(x.expandTerms(i, g)...)).Scale(1 / count)
	}
	return x.keep(nil, errors.New("it computes with a min or max"))
}
