// Package cost predicts how long queries and pipeline steps take, and learns that from real runs.
//
// As in LazyBase, a time is a sum of terms, each an amount of work at a price. The models are
// values, and pure. Only a Book, which holds the latest of each, changes.
package cost

import (
	"math"
	"slices"
	"time"
)

// The prices are learned by a Kalman filter on their logarithms. Least squares on the prices
// themselves would make some negative, fit the slow runs at the expense of the quick ones, and
// say nothing useful until it had seen every term vary. Here one run is enough to start from,
// and each later one corrects most the prices that are least certain and had the largest share.

const (
	maxTerms = 9
	// noise is how much like runs differ. After each, all prices together may have drifted by commonDrift,
	// as with the machine's load, and each by ownDrift. All are standard deviations of logarithms.
	noise       = 0.15
	commonDrift = 0.03
	ownDrift    = 0.03
	// A run counts as if it were at most this many standard deviations off, so that one stall misleads little.
	outlier = 1.5
	// This many runs in a row that are further off, the same way, show that the work itself has changed.
	changeAfter = 4
	// maxLog bounds how far a price can get from its first guess.
	maxLog = 12
)

// amounts has how much there is of each term's work.
type amounts [maxTerms]float64

// term is one kind of work, as it is known before any run.
type term struct {
	// price is in seconds, and doubt is the standard deviation of its logarithm.
	price, doubt float64
	// follows is set if the price is also multiplied by what is learned for the form's leader.
	follows bool
}

// form is the terms of a model.
type form struct {
	terms  [maxTerms]term
	leader int
	// ceiling is the most that the leader raises its followers by, as a logarithm.
	ceiling float64
}

// fit is what has been learned. Its zero value knows nothing.
type fit struct {
	// Log has the logarithm of each price over its first guess.
	Log        [maxTerms]float32           `json:"log"`
	Covariance [maxTerms][maxTerms]float32 `json:"covariance"`
	// Overrun is the mean square of the logarithm of a run's time over its prediction, for those that took longer.
	Overrun float32 `json:"overrun"`
	Runs    int64   `json:"runs"`
	// Streak counts the latest outliers, and has their sign.
	Streak int `json:"streak"`
}

// plausible reports whether learning could have led to the fit.
func (m *fit) plausible() bool {
	wild := func(x float32) bool { return max(x, -x) > 2*maxLog }
	return m.Overrun >= 0 && !wild(m.Overrun) && !slices.ContainsFunc(m.Log[:], wild) &&
		!slices.ContainsFunc(m.Covariance[:], func(row [maxTerms]float32) bool {
			return slices.ContainsFunc(row[:], wild)
		})
}

func (f *form) prices(log *[maxTerms]float32) (prices amounts) {
	for i, t := range f.terms {
		exponent := float64(log[i])
		if t.follows {
			exponent += min(float64(log[f.leader]), f.ceiling)
		}
		prices[i] = t.price * math.Exp(exponent)
	}
	return prices
}

func (a amounts) dot(b amounts) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, 1e6) * float64(time.Second))
}

// linearize returns the logarithm of a prediction, and its slope in each of the fit's numbers.
func (f *form) linearize(log *[maxTerms]float32, work amounts) (prediction float64, slopes amounts) {
	prices := f.prices(log)
	total := prices.dot(work)
	for i, t := range f.terms {
		share := prices[i] * work[i] / total
		slopes[i] += share
		if t.follows && float64(log[f.leader]) <= f.ceiling {
			slopes[f.leader] += share
		}
	}
	return math.Log(total), slopes
}

// learn returns the fit after a run.
func (f *form) learn(old fit, work amounts, took time.Duration) fit {
	next, observed := old, math.Log(max(took.Seconds(), 1e-6))
	// The first runs are taken at their word: a first guess can be wrong by any factor.
	trusting := old.Runs < 2 || max(old.Streak, -old.Streak) >= changeAfter-1
	f.drift(&next, trusting)
	predicted, slopes := f.linearize(&old.Log, work)
	_, variance := next.spread(slopes)
	miss, limit := observed-predicted, outlier*math.Sqrt(variance)
	switch sign := int(math.Copysign(1, miss)); {
	case trusting || math.Abs(miss) <= limit:
		next.Streak = 0
	case old.Streak*sign > 0:
		observed, next.Streak = predicted+limit*float64(sign), old.Streak+sign
	default:
		observed, next.Streak = predicted+limit*float64(sign), sign
	}
	next.Runs++
	if old.Runs >= 2 && miss > 0 {
		next.Overrun += (float32(min(miss*miss, 1)) - old.Overrun) / 16
	}
	f.correct(&next, work, observed)
	return next
}

// drift makes the prices a little less certain, but never less than at first, to which reset takes them.
func (f *form) drift(m *fit, reset bool) {
	if reset {
		m.Covariance = [maxTerms][maxTerms]float32{}
	}
	var common amounts
	for i, t := range f.terms {
		switch own := &m.Covariance[i][i]; {
		case reset:
			*own = float32(t.doubt * t.doubt)
		case float64(*own) < t.doubt*t.doubt:
			*own += ownDrift * ownDrift
			if !t.follows || float64(m.Log[f.leader]) > f.ceiling {
				common[i] = commonDrift
			}
		}
	}
	for i := range common {
		for j := range common {
			m.Covariance[i][j] += float32(common[i] * common[j])
		}
	}
}

// spread returns the covariance of each number with a prediction, and the variance of a run about that.
func (m *fit) spread(slopes amounts) (covariances amounts, variance float64) {
	for i, row := range m.Covariance {
		for j, c := range row {
			covariances[i] += float64(c) * slopes[j]
		}
	}
	return covariances, max(0, covariances.dot(slopes)) + noise*noise
}

// correct is the filter's update. It is repeated from its own result, since a sum of exponentials is far from straight.
func (f *form) correct(m *fit, work amounts, observed float64) {
	const rounds = 8
	start := m.Log
	var covariances amounts
	var variance float64
	for range rounds {
		predicted, slopes := f.linearize(&m.Log, work)
		covariances, variance = m.spread(slopes)
		miss := observed - predicted
		for i := range slopes {
			miss += slopes[i] * float64(m.Log[i]-start[i])
		}
		for i := range m.Log {
			// Going only part of the way keeps the rounds from swinging.
			aim := max(-maxLog, min(maxLog, start[i]+float32(covariances[i]*miss/variance)))
			m.Log[i] += max(-1.5, min(1.5, 0.7*(aim-m.Log[i])))
		}
	}
	for i := range covariances {
		for j := range covariances {
			m.Covariance[i][j] -= float32(covariances[i] * covariances[j] / variance)
		}
	}
}
