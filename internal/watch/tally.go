package watch

import (
	"math"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// count takes a row into its group of a tally, or with sign -1 out of it. Only counts are ever taken out.
func (p *program) count(values []schema.Value, sign int64) bool {
	if values == nil {
		return true
	}
	var key [64]byte
	g := p.byKey[string(keyOf(key[:0], values, p.GroupBy))]
	if g == nil {
		return false
	}
	for i, input := range p.Inputs {
		if !input.Constant {
			g.inputs[i].value = numberOf(values[input.Column])
		}
	}
	for i, a := range p.Aggregates {
		switch x, ok := p.valueOf(a, g.inputs); {
		case !ok:
			return false
		case math.IsNaN(x):
		case sign < 0:
			g.totals[i].count--
		default:
			g.totals[i].add(a.Function, x)
		}
	}
	g.size += sign
	p.edit(g)
	return true
}

// tally takes a change to a row that a tally counts.
func (w *watch) tally(c change) {
	switch p := w.program; {
	case p != nil && p.count(c.before, -1) && p.count(c.after, 1):
	case p == nil && w.pending != nil && len(w.pending) < maxPending:
		w.pending = append(w.pending, change{c.seq, cloneValues(c.before), cloneValues(c.after)})
	default:
		w.reshape(c.seq)
	}
}
