package recency

import (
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

// leastMargin is how far behind the median the robust rule lets any source be.
const leastMargin = Instant(time.Minute / time.Microsecond)

// limit returns the recency before which a source is exceptional among these. It overwrites them.
func (rule OutlierRule) limit(recencies []Instant) Instant {
	if rule == ZScore {
		return zscoreLimit(recencies)
	}
	// Twice the median is a whole number.
	twiceMedian := sumOfMiddles(recencies)
	for i, recency := range recencies {
		recencies[i] = max(2*recency-twiceMedian, twiceMedian-2*recency)
	}
	// The scale makes the deviation equal the standard one on normal data.
	const scale = 1.4826
	margin := max(float64(leastMargin), 3.5*scale*float64(sumOfMiddles(recencies))/4)
	return (twiceMedian - Instant(2*margin) + 1) >> 1
}

func zscoreLimit(recencies []Instant) Instant {
	// Distances from one of the instants stay exact as floats.
	origin, n := recencies[0], float64(len(recencies))
	var mean, variance float64
	for _, recency := range recencies {
		mean += float64(recency - origin)
	}
	mean /= n
	for _, recency := range recencies {
		distance := float64(recency-origin) - mean
		variance += distance * distance
	}
	if variance == 0 {
		return Never
	}
	// One dead source among ten scores exactly 3, which rounding must not hide.
	const slack = 1 - 1e-9
	return origin + Instant(math.Floor(mean-3*math.Sqrt(variance/n)*slack)) + 1
}

// sumOfMiddles returns twice the median. It may reorder the values.
//
// As in Floyd and Rivest's selection, a sample gives two values that very likely enclose the
// median, and one pass keeps those between. That is several times as fast as partitioning.
func sumOfMiddles(values []Instant) Instant {
	first, second := (len(values)-1)/2, len(values)/2
	for len(values) > 1024 {
		spread := int(math.Sqrt(math.Sqrt(float64(len(values)))))
		sample := make([]Instant, 2*spread*spread)
		for i := range sample {
			sample[i] = values[rand.IntN(len(values))]
		}
		slices.Sort(sample)
		place := first * len(sample) / len(values)
		low, high := sample[max(0, place-3*spread)], sample[min(len(sample)-1, place+3*spread)]
		below, within := enclosed(values, low, high, 4*len(values)/spread)
		if first < below || second >= below+len(within) || len(within) == len(values) {
			break // the sample was unlucky, or few values differ
		}
		values, first, second = within, first-below, second-below
	}
	slices.Sort(values)
	return values[first] + values[second]
}

// enclosed counts the values below low, and returns those from low to high.
func enclosed(values []Instant, low, high Instant, expected int) (below int, within []Instant) {
	within = make([]Instant, 0, expected)
	for _, v := range values {
		below += int(uint64(v-low) >> 63) // a branch here would be mispredicted half the time
		if uint64(v-low) <= uint64(high-low) {
			within = append(within, v)
		}
	}
	return below, within
}
