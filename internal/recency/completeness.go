package recency

import (
	"iter"
	"slices"
	"sort"
)

// Stake is some of the sources that could change the rows of an answer.
type Stake struct {
	Scope Scope
	// Least returns the least time that a row of the answer can have, if it is changed by one of theirs from
	// an instant on. It is nil if they could change a row of any time.
	Least func(int64) int64
}

// open returns the least time of the answer's rows that a source could still change.
func (s Stake) open(recency, last Instant) Instant {
	switch {
	case recency > last:
		return forever
	case recency == Never || s.Least == nil:
		return Never
	}
	return Instant(s.Least(int64(recency)))
}

// Labels say which sources could change the rows that have a label.
// With the zero value, each row has the empty label, and every source.
type Labels struct {
	// BySource is set if a label is the name of the only one.
	BySource bool
	Members  map[string][]string
}

// AnyTime stands for the time of a row that has none of its own.
const AnyTime = int64(forever - 1)

// Completeness gives, for each row of an answer, the share of its sources that can no longer change it.
type Completeness struct {
	Labels
	// Whole is the share for a row whose label is NULL, and Sourceless that for one with no source.
	Whole, Sourceless float64

	names  *Registry
	listed Set
	// open has the least time that each listed source could still change, by ID.
	open []Instant
	// ceiling is what rejects of no known source leave of those.
	ceiling Instant
	steps   map[string][]Step
}

// Step says that a share of a label's sources cannot change the rows from before a time.
// A label's steps ascend in time, so their shares fall.
type Step struct {
	Before Instant
	Share  float64
}

// Completeness works it out for an answer whose sources are all in the stakes.
func (f Fleet) Completeness(stakes []Stake, labels Labels) *Completeness {
	c := &Completeness{
		Labels: labels, names: f.Registry, open: slices.Repeat([]Instant{forever}, int(f.IDs())), ceiling: forever,
	}
	mayGrow := false
	for _, s := range stakes {
		c.add(f, s)
		mayGrow = mayGrow || s.Scope.Open()
	}
	everyone := make([]Instant, 0, c.listed.Len())
	for number, word := range c.listed.words {
		for i := range eachBit(word) {
			everyone = append(everyone, c.open[number*pageSize+i])
		}
	}
	everyone = append(everyone, slices.Repeat([]Instant{Never}, c.listed.Strangers())...)
	if c.ceiling == forever && (len(everyone) > 0 || !mayGrow) {
		c.Sourceless = 1
	}
	whole := c.stepsOf(everyone)
	c.Whole, c.steps = c.share(whole, AnyTime), map[string][]Step{}
	if labels.Members == nil && !labels.BySource {
		c.steps[""] = whole
	}
	for label, names := range labels.Members {
		var members []Instant
		for _, name := range names {
			if open, listed := c.openOf(name); listed {
				members = append(members, open)
			}
		}
		c.steps[label] = c.stepsOf(members)
	}
	return c
}

func (c *Completeness) add(f Fleet, stake Stake) {
	sheets, own := f.sheets(stake.Scope), Set{strangers: stake.Scope.Set.strangers}
	own.grow(len(stake.Scope.Set.words))
	for number, word := range stake.Scope.Set.words {
		if word == 0 {
			continue
		}
		s := sheets.at(number)
		own.words[number] = s.listed
		for _, p := range s.parts {
			// Neighbours mostly have one recency, and a bucket is dear to work out.
			recency, before := Never, stake.open(Never, p.last)
			open := c.open[number*pageSize:]
			for i := range eachBit(p.waiting(s.now)) {
				if own := believed(p.recency.get(i), s.now); own != recency {
					recency, before = own, stake.open(own, p.last)
				}
				open[i] = min(open[i], before)
			}
		}
	}
	c.listed.Include(own)
	for id, rejects := range f.rejects(stake.Scope) {
		open := &c.ceiling
		if own.has(id) {
			open = &c.open[id]
		}
		*open = min(*open, stake.open(rejects.First, forever))
	}
}

func (c *Completeness) openOf(name string) (_ Instant, listed bool) {
	if id := c.names.names.find(name); c.listed.has(id) {
		return c.open[id], true
	}
	_, listed = c.listed.strangers[name]
	return Never, listed
}

// stepsOf overwrites the times.
func (c *Completeness) stepsOf(open []Instant) (steps []Step) {
	all := len(open)
	open = slices.DeleteFunc(open, func(before Instant) bool { return before >= c.ceiling })
	slices.Sort(open)
	for i, before := range open {
		if i == 0 || before != open[i-1] {
			steps = append(steps, Step{before, float64(all-i) / float64(all)})
		}
	}
	if len(open) < all {
		steps = append(steps, Step{c.ceiling, float64(all-len(open)) / float64(all)})
	}
	return steps
}

func (c *Completeness) share(steps []Step, time int64) float64 {
	if len(steps) == 0 {
		return c.Sourceless
	}
	next := sort.Search(len(steps), func(i int) bool { return steps[i].Before > Instant(time) })
	if next == len(steps) {
		return 0
	}
	return steps[next].Share
}

// Of returns the share for a row. It is 1 just if the row is final.
func (c *Completeness) Of(label []byte, time int64) float64 {
	if !c.BySource {
		return c.share(c.steps[string(label)], time)
	}
	switch open, listed := c.openOf(string(label)); {
	case !listed:
		return c.Sourceless
	case min(open, c.ceiling) > Instant(time):
		return 1
	}
	return 0
}

// Steps yields those of every label that has a source.
func (c *Completeness) Steps() iter.Seq2[string, Step] {
	return func(yield func(string, Step) bool) {
		for label, steps := range c.steps {
			for _, step := range steps {
				if !yield(label, step) {
					return
				}
			}
		}
		for id := ID(0); c.BySource && int(id) < len(c.open); id++ {
			if c.listed.has(id) && !yield(c.names.Name(id), Step{min(c.open[id], c.ceiling), 1}) {
				return
			}
		}
		for name := range c.listed.strangers {
			if c.BySource && !yield(name, Step{Never, 1}) {
				return
			}
		}
	}
}
