// Package recency owns what is known of each source: up to when it has
// delivered everything for each table, its streams, and the statistics of a report.
//
// It is pure: the time is always passed in. A Registry is one immutable version
// of that knowledge, so each snapshot has the recency that goes with its rows.
package recency

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Instant is a time in microseconds since 1970.
type Instant int64

// Never is the recency of a source that has vouched for nothing. It is before every other instant.
const Never Instant = math.MinInt64

// forever is after every other instant.
const forever Instant = math.MaxInt64

const day = Instant(24 * time.Hour / time.Microsecond)

// At returns t as an Instant.
func At(t time.Time) Instant { return Instant(t.UnixMicro()) }

// ParseInstant reads "now", a time as in RFC 3339, which is on the clocks unless it has an offset,
// or a time before now such as -30s.
func ParseInstant(text string, now time.Time, clocks schema.Clocks) (Instant, error) {
	if ago, ok := strings.CutPrefix(text, "-"); ok {
		d, err := duration.Parse(ago)
		return At(now.Add(-d)), err
	}
	if text == "now" {
		return At(now), nil
	}
	micros, ok := schema.ParseTime([]byte(text), clocks)
	minutes := len("2006-01-02T15:04")
	if !ok && len(text) >= minutes {
		micros, ok = schema.ParseTime([]byte(text[:minutes]+":00"+text[minutes:]), clocks)
	}
	if !ok {
		return Never, fmt.Errorf("%s is not now, a time such as 2006-03-15T14:20:05Z, or a time ago such as -30s",
			refusal.Excerpt(text))
	}
	return Instant(micros), nil
}

// Time returns the instant in UTC, or the zero time for Never.
func (i Instant) Time() time.Time {
	if i == Never {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

// OrNil is Time, but gives nil for Never.
func (i Instant) OrNil() *time.Time {
	if i == Never {
		return nil
	}
	return new(i.Time())
}

// Less moves an instant back. Never stays.
func (i Instant) Less(span Instant) Instant {
	if i == Never {
		return Never
	}
	return i - span
}

// jitter is how far the clock may go back unremarked: those of a cluster's servers differ by less.
const jitter = Instant(time.Second / time.Microsecond)

// believed returns a recency, or Never if it is after now.
// It then goes by a clock that has proved wrong, by nobody knows how much.
func believed(recency, now Instant) Instant {
	if recency > now+jitter {
		return Never
	}
	return min(recency, now)
}

// Value returns the instant as a TIMESTAMPTZ, or NULL for Never.
func (i Instant) Value() schema.Value {
	if i == Never {
		return schema.Value{}
	}
	return schema.Value{Type: schema.Timestamp, Word: int64(i)}
}
