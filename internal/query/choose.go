package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

const defaultLeeway = 3 * time.Millisecond

// option is a cut that a request allows, and the work of reading its tables there.
type option struct {
	storage.Cut
	reading   cost.Reading
	predicted time.Duration
}

// options returns those of a request, oldest first. The last is the head.
func (s *snapshot) options(request Request, now time.Time, model cost.Query) []option {
	var options []option
	for _, c := range s.cuts() {
		// An upload that seems to be from the future may be of any age: the clock was set back.
		age := now.Sub(c.LeftOut)
		if s.Pin.Held() || c.LeftOut.IsZero() || c.Seq >= request.After && age >= 0 && age < request.MaxStaleness {
			options = append(options, option{Cut: c})
		}
	}
	for _, t := range s.tables {
		s.addReadings(t, options)
	}
	for i := range options {
		options[i].predicted = model.Time(options[i].reading)
	}
	return options
}

func (s *snapshot) addReadings(t *schema.Table, options []option) {
	runs, converted := s.stored.Runs(t, s.stored.Head()), s.stored.Converted(t)
	layout, marked := cost.Layout{Table: t}, s.stored.Marked(t)
	var counted schema.Seq
	var ready, unmarked int64
	for i, o := range options {
		for ; len(runs) > 0 && runs[0].Through <= o.Seq; runs = runs[1:] {
			layout.Add(runs[0])
			if runs[0].Stage != manifest.Authority && runs[0].After >= marked {
				rows, _ := runs[0].Size()
				unmarked += rows
			}
		}
		more := s.stored.UnsortedSize(t, counted, o.Seq)
		layout.Unsorted, layout.UnsortedBytes = layout.Unsorted+more.Rows, layout.UnsortedBytes+more.Bytes
		unmarked += s.stored.UnsortedSize(t, max(counted, min(marked, o.Seq)), o.Seq).Rows
		ready, counted = ready+s.stored.UnsortedSize(t, min(counted, converted), min(o.Seq, converted)).Bytes, o.Seq
		r := layout.Reading()
		r.Unconverted -= float64(ready)
		r.Unmarked = float64(unmarked)
		options[i].reading = o.reading.Plus(r)
	}
}

// choose picks the freshest option that is quick enough for the request.
func choose(options []option, request Request, model cost.Query, leeway time.Duration) option {
	cheapest := slices.MinFunc(options, func(a, b option) int {
		return cmp.Compare(a.predicted, b.predicted)
	}).predicted
	fresh := options[len(options)-1]
	for _, o := range slices.Backward(options) {
		var good bool
		switch {
		case request.Progress == between:
			// Then the answers before the fresh one together cost no more than it does.
			good = o.predicted <= fresh.predicted/2
		case request.TargetLatency > 0:
			good = model.Fits(o.reading, request.TargetLatency) || o.predicted == cheapest
		case request.Progress == First:
			good = o.predicted == cheapest
		default:
			good = o.predicted <= cheapest+max(cheapest/10, leeway)
		}
		if good {
			return o
		}
	}
	return fresh
}

// Progress says which of a query's progressive answers is wanted.
type Progress int

// The zero Progress is a query's only answer, or its last.
const (
	First Progress = iota + 1
	between
)

// Refinement returns the request for the next answer to a progressive one, unless this was the last.
func (a *Answer) Refinement() (next Request, ok bool) {
	next = a.request
	next.After, next.TargetLatency, next.Progress = a.Snapshot.Seq, 0, between
	atHead := a.snapshot.cut.LeftOut.IsZero()
	if !atHead {
		next.After++
	}
	if a.request.Progress == between || atHead {
		next.MaxStaleness, next.Progress = 0, 0
	}
	return next, a.request.Progress != 0 && (!atHead || a.snapshot.lag > 0)
}
