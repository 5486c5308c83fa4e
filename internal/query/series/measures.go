package series

import (
	"cmp"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// measures lays the aggregates of a Summary out in a partial: a list of states, of which the first counts the rows.
type measures struct {
	list []measure
	// width is the length of a partial.
	width int
	// overflow is negative once a sum of integers has.
	overflow int64
	// passed is only kept for its memory.
	passed []int32
}

// measure has a state, and for a variance or an ArgMin or ArgMax a second one.
// Their words are then the mean and the sum of the squares of the differences from it, or those of By and Of.
type measure struct {
	sqltree.Measure
	merge merge
	at    int
	// floats is set if the first word is one.
	floats bool
}

// merge is a way to join two states.
type merge uint8

const (
	counts merge = iota
	integers
	floats
	moments
	least
	greatest
)

var merges = map[sqltree.Function]merge{
	sqltree.Sum: integers, sqltree.Avg: integers, sqltree.VarSample: moments, sqltree.VarPopulation: moments,
	sqltree.Min: least, sqltree.ArgMin: least, sqltree.Max: greatest, sqltree.ArgMax: greatest,
}

func newMeasures(list []sqltree.Measure) (ms measures) {
	for _, own := range list {
		first := cmp.Or(own.By, own.Of)
		m := measure{own, merges[own.Function], ms.width, first != nil && first.Type == schema.Double}
		if m.merge == integers && m.floats {
			m.merge = floats
		}
		ms.list, ms.width = append(ms.list, m), ms.width+1
		if m.By != nil || m.merge == moments {
			ms.width++
		}
	}
	return ms
}

// ofRows fills a partial for each of some rows, which ascend.
func (ms *measures) ofRows(x *Evaluator, f *filter, rows []int32, partials []state) {
	clear(partials)
	for i := range rows {
		partials[i*ms.width].count = 1
	}
	for _, m := range ms.list[1:] {
		if m.By == nil {
			ms.fill(x, f, m.Of, rows, partials[m.at:])
			continue
		}
		ms.fill(x, f, m.By, rows, partials[m.at:])
		ms.fill(x, f, m.Of, rows, partials[m.at+1:])
		for at := m.at; at < len(partials); at += ms.width {
			partials[at].count &= partials[at+1].count
		}
	}
}

// fill gives the first state of each partial the value of an expression. A column and a FILTER need no call for a row.
func (ms *measures) fill(x *Evaluator, f *filter, e *sqltree.Scalar, rows []int32, partials []state) {
	test, of := e.Filtered()
	switch {
	case e.Operator == sqltree.OfInput && !e.Type.HasBytes():
		v := &x.batch.Vectors[e.Index]
		for i, row := range rows {
			if !v.IsNull(int(row)) {
				partials[i*ms.width] = state{v.Words[row], 1}
			}
		}
	case test != nil:
		ms.passed = f.apply(test, storage.Page{Batch: x.batch, Live: append(ms.passed[:0], rows...)})
		i := 0
		for _, row := range ms.passed {
			for rows[i] != row {
				i++
			}
			partials[i*ms.width] = x.stateOf(of, row)
		}
	default:
		for i, row := range rows {
			partials[i*ms.width] = x.stateOf(e, row)
		}
	}
}

func (x *Evaluator) stateOf(e *sqltree.Scalar, row int32) state {
	x.row = int(row)
	if v := x.Eval(e); !v.IsNull() {
		return state{v.Word, 1}
	}
	return state{}
}

func floatOf(word int64) float64 { return math.Float64frombits(uint64(word)) }
func wordOf(f float64) int64     { return int64(math.Float64bits(f)) }

// join adds one partial to another.
func (ms *measures) join(to, more []state) {
	to[0].count += more[0].count
	for i := 1; i < len(ms.list); i++ {
		m := &ms.list[i]
		s, other := &to[m.at], more[m.at]
		if other.count == 0 {
			continue
		}
		switch m.merge {
		case counts:
		case floats:
			s.word = wordOf(floatOf(s.word) + floatOf(other.word))
		case integers:
			sum := s.word + other.word
			s.word, ms.overflow = sum, ms.overflow|(s.word^sum)&(other.word^sum)
		case moments: // by the formula of Chan and others
			gap, share := floatOf(other.word)-floatOf(s.word), float64(other.count)/float64(s.count+other.count)
			squares := floatOf(to[m.at+1].word) + floatOf(more[m.at+1].word) + share*float64(s.count)*gap*gap
			s.word, to[m.at+1].word = wordOf(floatOf(s.word)+gap*share), wordOf(squares)
		default:
			if s.count == 0 || m.beats(other.word, s.word) {
				if s.word = other.word; m.By != nil {
					to[m.at+1] = more[m.at+1]
				}
			}
		}
		s.count += other.count
	}
}

func (m *measure) beats(word, best int64) bool {
	if m.floats {
		word, best = schema.FloatRank(word), schema.FloatRank(best)
	}
	return word != best && word > best == (m.merge == greatest)
}

// subtractable reports whether they only count and add integers, so that a row can be taken out with no error.
func (ms *measures) subtractable() bool {
	return !slices.ContainsFunc(ms.list, func(m measure) bool { return m.merge != counts && m.merge != integers })
}

func (ms *measures) subtract(from, less []state) {
	for i := range ms.list {
		if s := &from[i]; ms.list[i].merge == integers {
			rest := s.word - less[i].word
			s.word, ms.overflow = rest, ms.overflow|(s.word^less[i].word)&(s.word^rest)
		}
		from[i].count -= less[i].count
	}
}

// finish fills in the value of each. It reports false for one that the engine would refuse, or hold in a wider type.
func (ms *measures) finish(partial []state, values []schema.Value) bool {
	for i := range ms.list {
		m := &ms.list[i]
		s, v := partial[m.at], &values[i]
		switch {
		case m.merge == counts:
			*v = schema.IntValue(s.count)
		case s.count == 0:
			*v = schema.Value{}
		case m.merge == floats && m.Function == sqltree.Avg:
			*v = schema.FloatValue(floatOf(s.word) / float64(s.count))
		case m.Function == sqltree.Avg:
			*v = schema.FloatValue(s.mean() / math.Pow10(m.Of.Type.Scale()))
		case m.merge == moments:
			squares := floatOf(partial[m.at+1].word)
			if m.Function == sqltree.VarSample {
				s.count--
			}
			if *v = schema.FloatValue(squares / float64(s.count)); !schema.IsFinite(squares + floatOf(s.word)) {
				return false
			} else if s.count == 0 {
				*v = schema.Value{}
			}
		case m.By != nil:
			*v = schema.Value{Type: m.Type(), Word: partial[m.at+1].word}
		default:
			*v = (schema.Value{Type: m.Type(), Word: s.word})
			if v.Type.IsDecimal() && max(s.word, -s.word) >= maxDecimal {
				return false
			}
		}
	}
	return ms.overflow >= 0
}
