package series

import (
	"math"
	"math/big"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/engine/sketch"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// stretches is a list of rows, cut into parts that are each of one group.
type stretches struct {
	rows []int32
	// These have where each part ends in that list, and its group.
	ends, numbers []int32
}

func (s *stretches) all(yield func(number int32, rows []int32) bool) {
	start := int32(0)
	for i, end := range s.ends {
		if !yield(s.numbers[i], s.rows[start:end]) {
			return
		}
		start = end
	}
}

// keepValues fills s with those of some others' rows that are not NULL in a vector. No part is empty.
func (s *stretches) keepValues(others *stretches, v *schema.Vector) {
	s.rows, s.ends, s.numbers = s.rows[:0], s.ends[:0], s.numbers[:0]
	for number, rows := range others.all {
		start := len(s.rows)
		for _, row := range rows {
			if !v.IsNull(int(row)) {
				s.rows = append(s.rows, row)
			}
		}
		if len(s.rows) > start {
			s.ends, s.numbers = append(s.ends, int32(len(s.rows))), append(s.numbers, number)
		}
	}
}

// aggregate has the state of one in each group.
type aggregate struct {
	function sqltree.Function
	floats   bool
	states   []state
	// overflow is negative once a sum of integers has.
	overflow int64
	// sketches has one for each group that has had a value, if the function is among sketchOf.
	sketches []sketch.Sketch
}

var sketchOf = map[sqltree.Function]func() sketch.Sketch{
	sqltree.Moments: sketch.Moments, sqltree.Quantiles: sketch.Quantiles,
}

// state is an aggregate of count values, as a word of their type.
type state struct{ word, count int64 }

// add has a loop for each function, so that the cache misses of many groups overlap.
func (a *aggregate) add(in *stretches, words []int64) {
	switch {
	case a.function == sqltree.Count:
		for number, rows := range in.all {
			a.states[number].count += int64(len(rows))
		}
	case a.function == sqltree.Min:
		a.addExtremes(in, words, -1)
	case a.function == sqltree.Max:
		a.addExtremes(in, words, 0)
	case sketchOf[a.function] != nil:
		a.addToSketches(in, words)
	case a.floats:
		a.addFloats(in, words)
	default:
		a.addIntegers(in, words)
	}
}

func (a *aggregate) addFloats(in *stretches, words []int64) {
	for number, rows := range in.all {
		s := &a.states[number]
		sum := math.Float64frombits(uint64(s.word))
		for _, row := range rows {
			sum += math.Float64frombits(uint64(words[row]))
		}
		*s = state{int64(math.Float64bits(sum)), s.count + int64(len(rows))}
	}
}

func (a *aggregate) addIntegers(in *stretches, words []int64) {
	overflow := a.overflow
	for number, rows := range in.all {
		s := &a.states[number]
		sum := s.word
		for _, row := range rows {
			next := sum + words[row]
			sum, overflow = next, overflow|(sum^next)&(words[row]^next)
		}
		*s = state{sum, s.count + int64(len(rows))}
	}
	a.overflow = overflow
}

func (a *aggregate) addToSketches(in *stretches, words []int64) {
	a.sketches = append(a.sketches, make([]sketch.Sketch, len(a.states)-len(a.sketches))...)
	for number, rows := range in.all {
		if a.states[number].count += int64(len(rows)); a.sketches[number] == nil {
			a.sketches[number] = sketchOf[a.function]()
		}
		for _, row := range rows {
			if a.floats {
				a.sketches[number].Add(uint64(words[row]))
			} else {
				a.sketches[number].Add(math.Float64bits(float64(words[row])))
			}
		}
	}
}

// addExtremes keeps the greatest words, or with a flip of -1 the least.
func (a *aggregate) addExtremes(in *stretches, words []int64, flip int64) {
	floats := a.floats
	rank := func(word int64) int64 {
		if floats {
			word = schema.FloatRank(word)
		}
		return word ^ flip
	}
	for number, rows := range in.all {
		s := &a.states[number]
		if s.count == 0 {
			s.word = words[rows[0]]
		}
		best, most := s.word, rank(s.word)
		for _, row := range rows {
			if place := rank(words[row]); place > most {
				best, most = words[row], place
			}
		}
		*s = state{best, s.count + int64(len(rows))}
	}
}

// join adds the states of another core, whose groups have these numbers here.
func (a *aggregate) join(other *aggregate, numbers []int32) {
	a.overflow |= other.overflow
	one, word := &stretches{rows: []int32{0}, ends: []int32{1}}, []int64{0}
	for i, more := range other.states {
		if more.count > 0 {
			one.numbers, word[0] = numbers[i:], more.word
			a.add(one, word)
			a.states[numbers[i]].count += more.count - 1
		}
	}
}

// finish fills a vector that has the type of its argument.
// It declines values for which the engine has rules of its own.
func (a *aggregate) finish(v *schema.Vector) error {
	sums := a.function == sqltree.Sum || a.function == sqltree.Avg
	switch a.function {
	case sqltree.Count:
		v.Type = schema.BigInt
	case sqltree.Avg:
		v.Type = schema.Double
	case sqltree.Moments, sqltree.Quantiles:
		v.Type = schema.Bytea
	default:
	}
	v.Words = slices.Grow(v.Words, len(a.states))
	for number, s := range a.states {
		value := schema.Value{Type: v.Type, Word: s.word}
		switch {
		case a.function == sqltree.Count:
			value.Word = s.count
		case s.count == 0:
			value = schema.Value{}
		case a.sketches != nil:
			value = schema.Value{Type: schema.Bytea, Bytes: a.sketches[number].Append(nil)}
		case a.overflow < 0, a.floats && sums && !schema.IsFinite(value.Float()):
			return ErrDeclined
		case a.function == sqltree.Avg && a.floats:
			value = schema.FloatValue(value.Float() / float64(s.count))
		case a.function == sqltree.Avg:
			value = schema.FloatValue(s.mean())
		}
		v.Append(value)
	}
	return nil
}

// mean is for a sum of integers. Like the engine, it divides before it rounds that to a float.
func (s state) mean() float64 {
	if -maxExact < s.word && s.word < maxExact {
		return float64(s.word) / float64(s.count)
	}
	var sum, count big.Float
	mean, _ := sum.SetInt64(s.word).Quo(&sum, count.SetInt64(s.count)).Float64()
	return mean
}
