package watch

import (
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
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

// addDeadband gives a program one if its answer has one number, which is linear in items that are floats.
// The program must be the last reader of its items.
func (p *program) addDeadband() {
	for _, input := range p.Inputs {
		if !input.Constant && p.Occurrences[input.Occurrence].Table.Columns[input.Column].Type != schema.Double {
			return
		}
	}
	cells := slices.DeleteFunc(slices.Clone(p.Cells), func(e *sqltree.Expr) bool { return e == nil })
	oneNumber := len(p.groups) == 1 && len(cells) == 1 && len(p.answer.numbers) == 1
	if !oneNumber || len(p.items) == 0 || p.terms > maxDeadbandTerms {
		return
	}
	index := func(it *item) coherency.Item { return coherency.Item(slices.Index(p.items, it)) }
	x := expander{program: p, name: index, linear: true}
	sum := x.expand(cells[0], p.groups[0].inputs, p.groups[0])
	if x.err != nil {
		return
	}
	p.deadband = new(deadband)
	for _, it := range p.items {
		it.lastReader().deadband = p.deadband
	}
	for _, m := range sum {
		if len(m.Factors) == 1 {
			p.items[m.Factors[0]].lastReader().weight = m.Coefficient
		}
	}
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

// bringUpToDate is for whoever reads a watch's numbers between uploads.
// If they cannot be computed, the program is dropped.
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
