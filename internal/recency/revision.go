package recency

import (
	"fmt"
	"time"
)

// Revision is the late rows that one upload has brought from a source for a table.
type Revision struct {
	Pair
	Rows             int64
	Earliest, Latest Instant
	// Basis is Promised if any of them is from before a promise.
	Basis Basis
	// Copied is set if the source had no part in the upload.
	Copied bool
}

// Include widens its times to one more, unless that is Never.
func (r *Revision) Include(at Instant) {
	if at != Never && (r.Earliest == Never || at < r.Earliest) {
		r.Earliest = at
	}
	r.Latest = max(r.Latest, at)
}

// Revise has broken promises show among their sources' problems.
func (e *Edit) Revise(revisions []Revision, now Instant) {
	for _, r := range revisions {
		if r.Basis == Promised && !r.Copied {
			text := fmt.Sprintf("late rows for %s, from as early as %s, broke its promise",
				r.Table, r.Earliest.Time().Format(time.RFC3339))
			e.change(r.Source, forever, func(s *source) { s.addNotice(r.Table, text, now) })
		}
	}
}

// Revises reports whether some of the late rows may be among those.
func (r Revision) Revises(rows Rows) bool {
	return rows.Table != nil && rows.Table.Name == r.Table && rows.meets(Period{r.Earliest, r.Latest})
}
