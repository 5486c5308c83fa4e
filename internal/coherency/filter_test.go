package coherency

import (
	"math"
	"math/big"
	"testing"
)

var nan, inf = math.NaN(), math.Inf(1)

func TestFilter(t *testing.T) {
	f := Filter{Threshold: 1}
	for i, step := range []struct {
		value float64
		sent  bool
	}{
		{0, true}, {1, false}, {-1, false}, {1.5, true}, {0.5, false},
		{nan, true}, {nan, false}, {inf, true}, {inf, false}, {-inf, true}, {1, true},
		{-1e-30, true}, // the difference rounds to 1, but is more
		{math.MaxFloat64, true}, {-math.MaxFloat64, true},
	} {
		if got := f.Offer(step.value); got != step.sent {
			t.Errorf("step %d: Offer(%v) = %v", i, step.value, got)
		}
	}
	if Within(1, inf, inf) || !Within(1, 2, inf) || !Within(1, 1, nan) || Within(1, 2, nan) {
		t.Error("wrong at a bound that is not finite")
	}
	for _, floor := range []float64{1, 2, inf, nan} {
		if got := Threshold(1, floor); got != 0 {
			t.Errorf("Threshold(1, %v) = %v", floor, got)
		}
	}
}

func TestRoundingNeverLoosensABound(t *testing.T) {
	exact := func(x float64) *big.Rat { return new(big.Rat).SetFloat64(x) }
	r := seeded(1)
	for range 5000 {
		b := math.Ldexp(r.Float64(), r.IntN(40)-20)
		a := b + math.Ldexp(r.Float64(), r.IntN(40)-20)
		difference := new(big.Rat).Sub(exact(a), exact(b))
		if exact(Threshold(a, b)).Cmp(difference) > 0 {
			t.Fatalf("Threshold(%v, %v) is more than their difference", a, b)
		}
		want := difference.Cmp(exact(a-b)) <= 0
		if Within(a, b, a-b) != want || Within(b, a, a-b) != want {
			t.Fatalf("Within(%v, %v, %v) is not %v", a, b, a-b, want)
		}
	}
}

func TestPart(t *testing.T) {
	values := []float64{1e17, 1, -1e17, nan, inf}
	for _, c := range []struct {
		part         Part
		value, floor float64
	}{
		{Part{Op: Sum, Terms: []Term{{0, 1, 0}, {1, -3, 0}, {2, 1, 0}}}, -3, 2.5},
		{Part{Op: Sum, Terms: []Term{{1, 1, 0}, {4, 1, 0}}}, inf, 1},
		{Part{Op: Min, Terms: []Term{{3, 1, 0}, {1, -3, 10}, {0, 1, 0}, {3, 1, 0}}}, 7, 1.5},
		{Part{Op: Max, Terms: []Term{{1, 2, 1}, {2, 1, 0}}}, 3, 1},
		{Part{Op: Max, Terms: []Term{{1, 1, 0}, {3, 1, 0}, {4, 1, 0}}}, nan, 0.5},
		{Part{Op: Sum}, 0, 0},
		{Part{Op: Min}, nan, 0},
	} {
		value := c.part.Value(func(i Item) float64 { return values[i] })
		floor := c.part.Floor(func(Item) float64 { return 0.5 })
		if !Within(value, c.value, 0) || floor != c.floor {
			t.Errorf("%v is %v with floor %v, want %v with %v", c.part, value, floor, c.value, c.floor)
		}
	}
}
