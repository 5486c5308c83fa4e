package recency

import (
	"iter"
	"math/bits"
	"slices"
)

// Holdup sums up what keeps an answer from being final. While it stays the same, so does the verdict.
type Holdup struct {
	Pending  int
	Rejected int64
	// Contact is when a pending source was last heard from.
	Contact Instant
}

// Holdup costs less than a report, and leaves out the sources that were not known when the scope was made.
func (f Fleet) Holdup(scope Scope) Holdup {
	h, sheets := Holdup{Contact: Never}, f.sheets(scope)
	for number, word := range scope.Set.words {
		if word == 0 {
			continue
		}
		var waiting uint64
		for _, p := range sheets.at(number).parts {
			waiting |= p.waiting(f.Now)
		}
		page, known := f.sourcePage(number)
		h.Pending += bits.OnesCount64(waiting & known)
		for i := range eachBit(waiting & known) {
			h.Contact = max(h.Contact, page.contact.get(i))
		}
	}
	for name := range scope.Set.strangers {
		if f.Awaits(scope, name) {
			h.Pending++
		}
	}
	for _, rejects := range f.rejects(scope) {
		h.Rejected += rejects.Count
	}
	return h
}

// Roll changes whenever a source joins or leaves the known ones, or those of a table.
func (r *Registry) Roll() int64 { return r.roll }

// Rows returns those that could matter.
func (s Scope) Rows() (rows []Rows) {
	for _, r := range s.reaches {
		rows = append(rows, r.Rows)
	}
	return rows
}

// Later returns the scope as if the end of each period were some time later.
func (s Scope) Later(span Instant) Scope {
	s.reaches = slices.Clone(s.reaches)
	for i, r := range s.reaches {
		s.reaches[i].Last = min(r.Last, forever-span) + span
	}
	return s
}

// Revises reports whether some of the late rows may be among those.
func (r Revision) Revises(rows Rows) bool {
	return rows.Table != nil && rows.Table.Name == r.Table && rows.meets(Period{r.Earliest, r.Latest})
}

// Pulse is what is known of a source that is expected to keep in contact.
type Pulse struct {
	ID      ID
	Contact Instant
	// Grace is how long after that it becomes Silent.
	Grace Instant
}

// Pulses yields those of the sources that have an open stream or a rhythm.
func (r *Registry) Pulses() iter.Seq[Pulse] {
	return func(yield func(Pulse) bool) {
		for number := range r.sources.count() {
			p, known := r.sourcePage(number)
			for i := range eachBit(known) {
				grace := p.grace.get(i)
				if grace != forever && !yield(Pulse{ID(number*pageSize + i), p.contact.get(i), grace}) {
					return
				}
			}
		}
	}
}
