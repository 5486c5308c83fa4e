package watch

import (
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// program keeps the numbers of one answer up to date, for as long as its shape stays the same.
// Whatever it cannot compute just as the engine would, it reports, and the query is run again.
type program struct {
	*sqltree.Arithmetic
	watch  *watch
	answer *answer
	groups []*group
	// items are those that it reads, and terms counts its terms.
	items    []*item
	terms    int
	deadband *deadband
	// limits has, for each column of the answer, the size from which it would lose digits. limit is the least.
	limits []float64
	limit  float64

	// edited are the groups that have changed since the last compute, and moved the slots that this changed.
	edited []*group
	moved  []int
	// void is closed when the formulas that were given out are no longer right. It is nil if there are none.
	void chan struct{}
}

// group is the terms behind one row of the answer.
type group struct {
	cells []cell
	// inputs are a term's, for the constants that all share.
	inputs []*item
	terms  []*term
	totals []total
	edited bool
	// drift counts the updates since the totals were added up anew, and is set high to have that done.
	drift int
}

// term is one combination of rows.
type term struct {
	group  *group
	inputs []*item
	// values has its value for each aggregate, which is NaN for NULL.
	values []float64
}

// eval computes an expression. g may be nil if that has no aggregate.
func (p *program) eval(e *sqltree.Expr, inputs []*item, g *group) float64 {
	switch e.Operator {
	case sqltree.OfInput:
		return inputs[e.Index].value
	case sqltree.OfAggregate:
		return g.totals[e.Index].result(p.Aggregates[e.Index].Function)
	}
	switch left := p.eval(e.Left, inputs, g); e.Operator {
	case sqltree.Negate:
		return -left
	case sqltree.Power:
		return math.Pow(left, float64(e.Index))
	case sqltree.Add:
		return unrounded(e, left+p.eval(e.Right, inputs, g))
	case sqltree.Subtract:
		return unrounded(e, left-p.eval(e.Right, inputs, g))
	case sqltree.Multiply:
		return unrounded(e, float64(left*p.eval(e.Right, inputs, g)))
	default:
		return left / p.eval(e.Right, inputs, g)
	}
}

// unrounded returns NaN for a step that the engine takes exactly and a float64 cannot,
// since the later ones may hide its size.
func unrounded(e *sqltree.Expr, x float64) float64 {
	if e.Exact && math.Abs(x) >= maxExact {
		return math.NaN()
	}
	return x
}

// isNull reports whether an expression is NULL, where its value could also be NaN for another reason.
func (p *program) isNull(e *sqltree.Expr, inputs []*item, g *group) bool {
	switch {
	case e == nil:
		return false
	case e.Operator == sqltree.OfInput:
		return math.IsNaN(inputs[e.Index].value)
	case e.Operator == sqltree.OfAggregate:
		return g.totals[e.Index].count == 0 && p.Aggregates[e.Index].Function != sqltree.Count
	}
	return p.isNull(e.Left, inputs, g) || p.isNull(e.Right, inputs, g)
}

// valueOf returns a term's value for an aggregate, which is NaN for NULL. It reports false for one that cannot be used.
func (p *program) valueOf(a sqltree.Aggregate, inputs []*item) (float64, bool) {
	switch {
	case p.isNull(a.Of, inputs, nil):
		return math.NaN(), true
	case a.Function == sqltree.Count:
		return 0, true
	}
	x := p.eval(a.Of, inputs, nil)
	return x, math.Abs(x) < p.limit &&
		!slices.ContainsFunc(inputs, func(it *item) bool { return math.IsInf(it.value, 0) })
}

func (p *program) edit(g *group) {
	if len(p.edited) == 0 {
		p.watch.all.edited = append(p.watch.all.edited, p)
	}
	if !g.edited {
		g.edited, p.edited = true, append(p.edited, g)
	}
}

// update takes the change to an item of these terms, from one number to another.
func (p *program) update(terms []*term) bool {
	for _, t := range terms {
		g := t.group
		for i, a := range p.Aggregates {
			before := t.values[i]
			if a.Function == sqltree.Count || math.IsNaN(before) {
				continue
			}
			if t.values[i] = p.eval(a.Of, t.inputs, nil); !(math.Abs(t.values[i]) < p.limit) {
				return false
			}
			if !g.totals[i].replace(a.Function, before, t.values[i]) {
				g.drift = math.MaxInt32
			}
		}
		g.drift++
		p.edit(g)
	}
	return true
}

func (p *program) addUp(g *group) {
	clear(g.totals)
	for _, t := range g.terms {
		for i, a := range p.Aggregates {
			if !math.IsNaN(t.values[i]) {
				g.totals[i].add(a.Function, t.values[i])
			}
		}
	}
	g.drift = 0
}

func (p *program) installed() bool { return p.watch.program == p }

// compute brings the answer up to the totals, and reports whether it has kept its shape.
func (p *program) compute() bool {
	p.moved = p.moved[:0]
	for _, g := range p.edited {
		// Adding up anew costs at most as much again as the updates did.
		if g.edited = false; g.drift > max(1024, len(g.terms)) {
			p.addUp(g)
		}
		for column, e := range p.Cells {
			if e == nil {
				continue
			}
			c := g.cells[column]
			if c.slot == noSlot {
				if c.json != "null" || !p.isNull(e, g.inputs, g) {
					return false
				}
				continue
			}
			x := p.eval(e, g.inputs, g)
			if !(math.Abs(x) < p.limits[column]) {
				return false
			}
			if x != p.answer.numbers[c.slot] {
				p.answer.numbers[c.slot], p.moved = x, append(p.moved, c.slot)
			}
		}
	}
	p.edited = p.edited[:0]
	return true
}

// bind has the items tell the program of their changes.
func (p *program) bind() {
	for _, g := range p.groups {
		for _, t := range g.terms {
			for _, it := range t.inputs {
				if it.row == nil {
					continue
				}
				if len(it.readers) == 0 || it.lastReader().program != p {
					it.readers, p.items = append(it.readers, reader{program: p}), append(p.items, it)
				}
				r := it.lastReader()
				r.terms = append(r.terms, t)
			}
		}
	}
	p.watch.all.terms += p.terms
	p.addDeadband()
}

func (it *item) lastReader() *reader { return &it.readers[len(it.readers)-1] }

func (p *program) unbind() {
	for _, it := range p.items {
		it.readers = slices.DeleteFunc(it.readers, func(r reader) bool { return r.program == p })
	}
	p.watch.all.terms -= p.terms
	p.voidFormulas()
}

func (p *program) voidFormulas() {
	if p.void != nil {
		close(p.void)
		p.void = nil
	}
}
