package metric

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// MaxBuckets limits those of a histogram, each of which is a series.
const MaxBuckets = 10_000

// ErrBuckets is for a histogram whose counts do not go with its layout.
var ErrBuckets = errors.New("the histogram's buckets are malformed")

// Histogram is any kind of one, at one time.
type Histogram struct {
	Time  int64
	Count float64
	// These are nil if they are not known.
	Sum, Min, Max *float64
	buckets       []bucket
	// sparse is set for an exponential one, which has only the buckets that are in use.
	sparse bool
}

// bucket counts the values above one bound, up to the other.
type bucket struct{ lower, upper, count float64 }

func (h *Histogram) add(lower, upper, count float64) {
	if len(h.buckets) <= MaxBuckets {
		h.buckets = append(h.buckets, bucket{lower, upper, count})
	}
}

// AddBounded adds the bucket with an index among those that lie around some bounds.
func (h *Histogram) AddBounded(bounds []float64, index int, count float64) {
	lower, upper := math.Inf(-1), math.Inf(1)
	if index > 0 {
		lower = bounds[index-1]
	}
	if index < len(bounds) {
		upper = bounds[index]
	}
	h.add(lower, upper, count)
}

// IsScale reports whether an exponential histogram can have a scale.
func IsScale(scale int) bool { return -10 <= scale && scale <= 20 }

// AddExponential adds the bucket that ends at 2 to the power of index / 2^scale, or its mirror image.
func (h *Histogram) AddExponential(scale int, index int64, negative bool, count float64) {
	bound := func(index int64) float64 { return math.Exp2(math.Ldexp(float64(index), -scale)) }
	switch {
	case count == 0:
	case negative:
		h.add(-bound(index), -bound(index-1), count)
	default:
		h.add(bound(index-1), bound(index), count)
	}
}

// AddZero makes the histogram an exponential one, with so many values that are taken for 0.
func (h *Histogram) AddZero(count float64) {
	if h.sparse = true; count != 0 {
		h.add(0, 0, count)
	}
}

// Store gives a sink the series name_count, name_sum and so on. A name_bucket counts the values up to its label le.
// Such sums would not add up over series whose buckets differ, so a sparse one's count only the values in a range.
func (h *Histogram) Store(sink Sink, s *Series) error {
	slices.SortFunc(h.buckets, func(a, b bucket) int { return cmp.Compare(a.upper, b.upper) })
	switch {
	case len(h.buckets) > MaxBuckets:
		return sink.Reject(s, fmt.Errorf("a histogram has at most %d buckets", MaxBuckets))
	case slices.ContainsFunc(h.buckets, func(b bucket) bool { return b.lower > b.upper || math.IsNaN(b.upper) }):
		return sink.Reject(s, ErrBuckets)
	}
	parts := NewParts(sink, s, h.Time, "le")
	parts.Add("_count", h.Count)
	for i, value := range []*float64{h.Sum, h.Min, h.Max} {
		if value != nil {
			parts.Add([]string{"_sum", "_min", "_max"}[i], *value)
		}
	}
	total := 0.0
	for i, b := range h.buckets {
		switch total += b.count; {
		case i+1 < len(h.buckets) && h.buckets[i+1].upper == b.upper:
		case h.sparse:
			parts.AddLabelled("_bucket", total, b.lower, b.upper)
			total = 0
		case !math.IsInf(b.upper, 1):
			parts.AddLabelled("_bucket", total, b.upper)
		}
	}
	if !h.sparse {
		parts.AddLabelled("_bucket", h.Count, math.Inf(1))
	}
	return parts.Err
}
