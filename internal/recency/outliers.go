package recency

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// OutlierRule decides which sources are exceptionally far behind.
type OutlierRule string

// The rules.
const (
	// Robust flags a source that is older than the median by more than both a
	// minute and 3.5 scaled median absolute deviations, or has missed three intervals.
	Robust OutlierRule = "robust"
	// ZScore is TRAC's rule: at least three population deviations older than the mean.
	ZScore OutlierRule = "zscore"
)

// judge returns the rule's test for one of the entries, of which there is at least one.
func (rule OutlierRule) judge(entries []Entry) func(Entry) bool {
	// Distances from one of the instants stay exact as floats.
	origin := entries[0].Recency
	offsets := make([]float64, len(entries))
	for i, e := range entries {
		offsets[i] = float64(e.Recency - origin)
	}
	if rule == ZScore {
		mean, deviation := meanAndDeviation(offsets)
		// One dead source among ten scores exactly 3, which rounding must not hide.
		const slack = 1 - 1e-9
		return func(e Entry) bool { return deviation > 0 && mean-float64(e.Recency-origin) >= 3*deviation*slack }
	}
	middle := median(offsets)
	for i := range offsets {
		offsets[i] = math.Abs(offsets[i] - middle)
	}
	// The scale makes the deviation equal the standard one on normal data.
	const scale = 1.4826
	margin := max(float64(time.Minute.Microseconds()), 3.5*scale*median(offsets))
	return func(e Entry) bool { return e.overdue || middle-float64(e.Recency-origin) > margin }
}

func meanAndDeviation(values []float64) (mean, deviation float64) {
	for _, v := range values {
		mean += v
	}
	mean /= float64(len(values))
	for _, v := range values {
		deviation += (v - mean) * (v - mean)
	}
	return mean, math.Sqrt(deviation / float64(len(values)))
}

// median reorders the values.
func median(values []float64) float64 {
	half := len(values) / 2
	selectNth(values, half, cmp.Compare)
	if len(values)%2 == 1 {
		return values[half]
	}
	return (slices.Max(values[:half]) + values[half]) / 2
}

// selectNth puts s[n] where a sort would, and nothing greater before it, in expected linear time.
func selectNth[T any](s []T, n int, compare func(a, b T) int) {
	for len(s) > 1 {
		pivot := s[rand.IntN(len(s))]
		less, greater := 0, len(s)
		for i := 0; i < greater; {
			switch c := compare(s[i], pivot); {
			case c < 0:
				s[less], s[i] = s[i], s[less]
				less, i = less+1, i+1
			case c > 0:
				greater--
				s[greater], s[i] = s[i], s[greater]
			default:
				i++
			}
		}
		switch {
		case n < less:
			s = s[:less]
		case n >= greater:
			s, n = s[greater:], n-greater
		default:
			return
		}
	}
}
