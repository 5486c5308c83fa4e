package coherency

import (
	"math"
	"testing"
)

func TestStatisticsLearnVarianceAndCorrelation(t *testing.T) {
	for _, unit := range []float64{1e-60, 1, 1e60} {
		var s Statistics
		r, values := seeded(1), make([]float64, 5)
		for tick := range 3000 {
			a, b := r.NormFloat64(), r.NormFloat64()
			steps := []float64{a, -3 * a, b, 0.6*a + 0.8*b, 0}
			if tick%16 == 0 {
				steps[4] = 4
			}
			for i, step := range steps {
				values[i] += unit * step
				s.Observe(Item(i), nan)
				s.Observe(Item(i), 0) // only a tick's last value counts
				s.Observe(Item(i), values[i])
				s.Observe(Item(i), inf)
			}
			s.Tick()
		}
		for i, want := range []struct{ variance, correlation float64 }{{1, 1}, {9, -1}, {1, 0}, {1, 0.6}, {1, 0}} {
			variance := s.Variance(Item(i))
			correlation := s.Covariance(0, Item(i)) / math.Sqrt(variance) / math.Sqrt(s.Variance(0))
			if !near(variance/square(unit), want.variance, 0.15) || !(math.Abs(correlation-want.correlation) < 0.25) {
				t.Errorf("in units of %v, item %d has variance %v and correlation %v, want %v",
					unit, i, variance, correlation, want)
			}
		}
	}
}

func TestStatisticsWithoutHistory(t *testing.T) {
	var s Statistics
	unknown := s.Variance(1)
	s.Observe(1, 1000)
	s.Observe(2, 5)
	if !(unknown > 0) || s.Variance(1) != 1 || s.Covariance(1, 2) != 0 {
		t.Errorf("variances %v and %v, covariance %v", unknown, s.Variance(1), s.Covariance(1, 2))
	}
	s.Observe(1, 1010)
	s.Tick()
	copied := s.Select([]Item{1, 3})
	for range 9999 {
		s.Tick()
	}
	if got := s.Variance(1); !near(got, 0.01, 1e-9) {
		t.Errorf("one step of 10 in 10,000 ticks gives a variance of %v", got)
	}
	s.Observe(1, 0)
	s.Forget(1)
	s.Tick()
	if s.Variance(1) != unknown || !near(copied.Variance(1), 100, 1e-9) || copied.Variance(2) != unknown {
		t.Errorf("forgotten: %v; copied: %v; not copied: %v", s.Variance(1), copied.Variance(1), copied.Variance(2))
	}
}

func TestPredictedMessagesComeTrue(t *testing.T) {
	const ticks = 50_000
	for _, bound := range []float64{5, 10, 20} {
		r, values := seeded(1), make([]float64, 2)
		pl, cell := Planner{Value: lookup(values), Statistics: new(Statistics)}, weighted(1, 1)
		filter, sent := Filter{Threshold: bound}, 0
		for range ticks {
			common := r.NormFloat64()
			for i := range values {
				values[i] += common + r.NormFloat64()
				pl.Statistics.Observe(Item(i), values[i])
			}
			pl.Statistics.Tick()
			if filter.Offer(cell.Value(pl.Value)) {
				sent++
			}
		}
		if predicted := ticks * must(pl.Plan(cell, bound)).Messages(); !near(predicted, float64(sent), 0.15) {
			t.Errorf("at %v, %d messages were sent and %.0f predicted", bound, sent, predicted)
		}
	}
}

func BenchmarkTick(b *testing.B) {
	var s Statistics
	for value := 0.0; b.Loop(); value++ {
		for item := range Item(200_000) {
			s.Observe(item, value)
		}
		s.Tick()
	}
}

// Variance returns the variance of an item's increments per tick. It is never 0.
func (s *Statistics) Variance(item Item) float64 { return s.Covariance(item, item) }

// Covariance returns the covariance of two items' increments per tick. It errs
// towards 0, which it is until both have moved.
func (s *Statistics) Covariance(a, b Item) float64 {
	x, y := s.motion(a, 1, 0), s.motion(b, 1, 0)
	if a == b {
		return x.variance()
	}
	return x.shared.dot(&y.shared)
}
