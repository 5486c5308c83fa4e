package cost

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Work is the size of a step on one table.
type Work struct {
	// Bytes are those of the updates, in the log or before compression, and Runs counts the runs that hold them.
	Bytes float64
	Runs  int
	// Base is the bytes of the authority that a fold rewrites, in so many Shares at once.
	Base   float64
	Shares int
	// Crowd is the share of a sort's time in which a long query has the cores too. Other steps outlast many queries.
	Crowd float64
	// Parts is the predicted time of what the step has other models for.
	Parts time.Duration
}

// WorkOn returns the work of merging or folding runs.
func WorkOn(runs []manifest.Run) (w Work) {
	expiries, authority, reach := manifest.Expiries(runs), manifest.Run{}, manifest.Reach{}
	for _, run := range runs {
		if run.Stage == manifest.Authority {
			authority = run
			continue
		}
		w.Runs, w.Bytes, reach = w.Runs+1, w.Bytes+float64(run.RawBytes()), reach.With(authority.ReachOf(run))
	}
	for i, f := range authority.Files {
		// Rows that come after all others join the last file, unless it is full.
		appended := i == len(authority.Files)-1 && w.Bytes > 0 && reach.From == reach.To &&
			f.Traits.Layout == tablefile.Chained && f.RawBytes < smallFileBytes
		fate := authority.Fate(f, expiries)
		if fate == manifest.Thinned || fate == manifest.Spared && (appended || reach.From <= i && i < reach.To) {
			w.Base += float64(f.RawBytes)
		}
	}
	return w
}

// smallFileBytes is half of the size at which files usually end.
const smallFileBytes = 48 << 20

func (w Work) amounts() amounts {
	a := amounts{
		1, float64(w.Runs), w.Bytes, w.Bytes * math.Log2(float64(max(1, w.Runs))), w.Base, 0, w.Parts.Seconds(),
		w.Crowd * w.Bytes,
	}
	if w.Shares > 1 {
		a[4], a[5] = 0, w.Base/float64(w.Shares)
	}
	return a
}

// Every price of a byte follows the first, since all depend on the table's types.
var stepForm = form{leader: 2, ceiling: math.Inf(1), terms: [maxTerms]term{
	{price: 8e-3, doubt: 1},
	{price: 0.5e-3, doubt: 0.7},
	{price: 8e-9, doubt: 1},
	{price: 1.5e-9, doubt: 0.7, follows: true},
	{price: 6e-9, doubt: 0.5, follows: true},
	{price: 8e-9, doubt: 0.5, follows: true},
	{price: 1, doubt: 0.2},
	{price: 8e-9, doubt: 0.7, follows: true},
}}

// Step is the model of one kind of step, on one table and worker.
type Step struct {
	fit    fit
	prices amounts
}

func newStep(f fit) Step { return Step{f, stepForm.prices(&f.Log)} }

// Time predicts a step's.
func (s Step) Time(w Work) time.Duration { return duration(s.prices.dot(w.amounts())) }

// Margin returns the factor by which a step is hardly ever slower than predicted.
// It is large for work unlike any that was seen.
func (s Step) Margin(w Work) float64 {
	const deviations, least, most = 2.5, 1.5, 3
	if s.fit.Runs == 0 {
		return most
	}
	_, slopes := stepForm.linearize(&s.fit.Log, w.amounts())
	_, variance := s.fit.spread(slopes)
	return max(least, min(most, math.Exp(deviations*math.Sqrt(variance))))
}
