package recency

import "math/bits"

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
