package recency

import "iter"

// Pulse is what is known of a source that is expected to keep in contact.
type Pulse struct {
	ID      ID
	Contact Instant
	// Grace is how long after that it is worth an alert: once it is Silent, but for a mere rhythm a minute at least,
	// since a busy log has its lulls.
	Grace Instant
}

// Pulses yields those of the sources that have an open stream or a rhythm.
func (r *Registry) Pulses() iter.Seq[Pulse] {
	return func(yield func(Pulse) bool) {
		for number := range r.sources.count() {
			p, known := r.sourcePage(number)
			for i := range eachBit(known) {
				least := oneMinute
				for _, o := range deref(p.streams.get(i)) {
					least = min(least, o.grace())
				}
				grace := max(p.grace.get(i), least)
				if grace != forever && !yield(Pulse{ID(number*pageSize + i), p.contact.get(i), grace}) {
					return
				}
			}
		}
	}
}
