// Package recency owns what is known of each source: up to when it has
// delivered everything, its streams, and the statistics of a recency report.
//
// It is pure: the time is always passed in. A Registry is one immutable version
// of that knowledge, so each snapshot has the recency that goes with its rows.
package recency

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Instant is a time in microseconds since 1970.
type Instant int64

// Never is the recency of a source that has vouched for nothing. It is before every other instant.
const Never Instant = math.MinInt64

// At returns t as an Instant.
func At(t time.Time) Instant { return Instant(t.UnixMicro()) }

// Time returns the instant in UTC, or the zero time for Never.
func (i Instant) Time() time.Time {
	if i == Never {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

// Value returns the instant as a TIMESTAMPTZ, or NULL for Never.
func (i Instant) Value() schema.Value {
	if i == Never {
		return schema.Value{}
	}
	return schema.Value{Type: schema.Timestamp, Word: int64(i)}
}

// standing is where a source is in its life. The numbers are stored on disk.
type standing uint8

const (
	unknown standing = iota
	expected
	active
	retired
)

// Source is what is known of one source.
type Source struct {
	Recency     Instant
	LastContact Instant
	standing    standing
	// open is shared between versions, and so is copied to be changed.
	open []openStream
}

var noSource = Source{Recency: Never, LastContact: Never}

// openStream is a stream that has promised to report for a source at an interval.
type openStream struct {
	name     string
	recency  Instant
	interval time.Duration
}

// State sums up a source for people.
type State string

// The states.
const (
	Expected  State = "expected"
	Reporting State = "reporting"
	Behind    State = "behind"
	Silent    State = "silent"
	Retired   State = "retired"
)

// State returns the source's state at a given time.
func (s Source) State(now Instant) State {
	switch {
	case s.standing == retired:
		return Retired
	case s.standing != active:
		return Expected
	case s.silent(now):
		return Silent
	case s.overdue(now):
		return Behind
	}
	return Reporting
}

// missed reports whether then is more than three of the stream's intervals before now.
func (o openStream) missed(then, now Instant) bool {
	return then < now-3*Instant(o.interval.Microseconds())
}

func (s Source) silent(now Instant) bool {
	for _, o := range s.open {
		if o.missed(s.LastContact, now) {
			return true
		}
	}
	return false
}

// overdue judges each stream by its own interval, so that an hourly stream
// neither raises a false alarm nor hides a stalled one that is due every second.
func (s Source) overdue(now Instant) bool {
	for _, o := range s.open {
		if o.missed(o.recency, now) {
			return true
		}
	}
	return false
}

// listable reports whether the source counts as known.
func (s Source) listable() bool { return s.standing == expected || s.standing == active }
