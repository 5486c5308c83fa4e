package watch

import (
	"math"

	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// total is the state of one aggregate of one group.
type total struct {
	count int64
	// value is the sum or the extreme, and lost what rounding has taken from the sum.
	value, lost float64
}

func (t *total) add(function sqltree.Function, x float64) {
	switch t.count++; {
	case function == sqltree.Min && (t.count == 1 || x < t.value),
		function == sqltree.Max && (t.count == 1 || x > t.value):
		t.value = x
	case function == sqltree.Sum || function == sqltree.Avg:
		t.sum(x)
	}
}

// sum is Neumaier's.
func (t *total) sum(x float64) {
	next := t.value + x
	if math.Abs(t.value) >= math.Abs(x) {
		t.lost += t.value - next + x
	} else {
		t.lost += x - next + t.value
	}
	t.value = next
}

// replace reports whether the total can follow a change to one value without seeing the others.
func (t *total) replace(function sqltree.Function, before, after float64) bool {
	switch function {
	case sqltree.Min:
		extreme := t.value
		t.value = min(extreme, after)
		return before > extreme || after <= extreme
	case sqltree.Max:
		extreme := t.value
		t.value = max(extreme, after)
		return before < extreme || after >= extreme
	}
	t.sum(-before)
	t.sum(after)
	// What a huge value has hidden does not come back when that goes.
	return math.Abs(before) <= 1e6*math.Abs(t.value)
}

func (t total) result(function sqltree.Function) float64 {
	switch {
	case function == sqltree.Count:
		return float64(t.count)
	case t.count == 0:
		return math.NaN()
	case function == sqltree.Avg:
		return (t.value + t.lost) / float64(t.count)
	}
	return t.value + t.lost
}
