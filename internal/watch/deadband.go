package watch

import (
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// maxDeadbandTerms keeps it cheap to compute a program with a deadband anew.
const maxDeadbandTerms = 256

// deadband spares a program with one linear number the updates that no subscriber would hear of.
//
// An item can be in a hundred watches, and to follow each one's terms, totals and subscribers costs
// a dozen cache misses. A deadband costs one. Until it is left, the program's number is out of date by moved.
type deadband struct {
	// Nobody is due as long as moved stays between low and high.
	moved, low, high float64
	// churn adds up the size of the moves, and so bounds the rounding in moved.
	churn float64
	left  bool
}

// move reports whether this is the move that leaves the band.
func (b *deadband) move(by float64) bool {
	b.moved, b.churn = b.moved+by, b.churn+math.Abs(by)
	slack := b.churn * 0x1p-30
	if b.left || b.low < b.moved-slack && b.moved+slack < b.high {
		return false
	}
	b.left = true
	return true
}

// newDeadband returns nil unless the answer has one number, which is linear in items that are floats.
func (p *program) newDeadband() (_ *deadband, cell *sqltree.Expr) {
	for _, input := range p.Inputs {
		if !input.Constant && p.Occurrences[input.Occurrence].Table.Columns[input.Column].Type != schema.Double {
			return nil, nil
		}
	}
	cells := slices.DeleteFunc(slices.Clone(p.Cells), func(e *sqltree.Expr) bool { return e == nil })
	if p.Tally || p.terms > maxDeadbandTerms || len(p.groups) != 1 ||
		len(cells) != 1 || len(p.answer.numbers) != 1 || p.degree(cells[0]) != 1 {
		return nil, nil
	}
	return new(deadband), cells[0]
}

// degree returns 0 for a constant, 1 for what is linear in the items, and otherwise more.
func (p *program) degree(e *sqltree.Expr) int {
	const more = 2
	switch e.Operator {
	case sqltree.OfInput:
		if p.Inputs[e.Index].Constant {
			return 0
		}
		return 1
	case sqltree.OfAggregate:
		switch a := p.Aggregates[e.Index]; a.Function {
		case sqltree.Count:
			return 0
		case sqltree.Sum, sqltree.Avg:
			return p.degree(a.Of)
		}
		return more
	case sqltree.Negate:
		return p.degree(e.Left)
	case sqltree.Power:
		return more * p.degree(e.Left)
	case sqltree.Multiply:
		return p.degree(e.Left) + p.degree(e.Right)
	case sqltree.Divide:
		return p.degree(e.Left) + more*p.degree(e.Right)
	}
	return max(p.degree(e.Left), p.degree(e.Right))
}

// slope returns how far a linear expression moves for each unit that an item does.
func (p *program) slope(e *sqltree.Expr, it *item, inputs []*item, g *group) (slope float64) {
	of := func(e *sqltree.Expr) float64 { return p.slope(e, it, inputs, g) }
	switch {
	case p.degree(e) == 0, e.Operator == sqltree.OfInput && inputs[e.Index] != it:
		return 0
	case e.Operator == sqltree.OfInput:
		return 1
	case e.Operator == sqltree.OfAggregate:
		a := p.Aggregates[e.Index]
		for _, t := range g.terms {
			if !math.IsNaN(t.values[e.Index]) && slices.Contains(t.inputs, it) {
				slope += p.slope(a.Of, it, t.inputs, nil)
			}
		}
		if a.Function == sqltree.Avg {
			slope /= float64(g.totals[e.Index].count)
		}
		return slope
	case e.Operator == sqltree.Negate:
		return -of(e.Left)
	case e.Operator == sqltree.Add:
		return of(e.Left) + of(e.Right)
	case e.Operator == sqltree.Subtract:
		return of(e.Left) - of(e.Right)
	case e.Operator == sqltree.Multiply:
		return of(e.Left)*p.eval(e.Right, inputs, g) + p.eval(e.Left, inputs, g)*of(e.Right)
	}
	return of(e.Left) / p.eval(e.Right, inputs, g)
}

// emptyDeadband takes in the moves that it has kept out, and makes it of no width. It reports false as update does.
func (p *program) emptyDeadband() bool {
	*p.deadband = deadband{}
	p.groups[0].drift = math.MaxInt32
	return p.update(p.groups[0].terms)
}

// setDeadband lets the number move for as long as all subscribers stay as they are.
func (p *program) setDeadband() {
	b, value := p.deadband, p.answer.numbers[0]
	b.low, b.high = math.Inf(-1), math.Inf(1)
	for _, s := range p.watch.subscribers {
		switch {
		case s.due || s.told != "", !s.deadline.IsZero() && s.patience() > 0:
		case s.MaxDelay > 0 && s.deadline.IsZero():
			b.low, b.high = 0, 0
		default:
			bound := s.bound(s.last[0]) - math.Abs(value)*0x1p-40
			b.low, b.high = max(b.low, s.last[0]-bound-value), min(b.high, s.last[0]+bound-value)
		}
	}
}

// bringUpToDate is for whoever reads a watch's numbers between uploads. If they cannot be computed, the program is dropped.
func (w *watch) bringUpToDate() {
	p := w.program
	switch {
	case p == nil || p.deadband == nil:
	case p.deadband.churn == 0:
		*p.deadband = deadband{} // the reader's bound is about to move
	case !p.emptyDeadband() || !p.compute():
		w.dropProgram()
		w.kick()
	}
	w.all.edited = w.all.edited[:0]
}
