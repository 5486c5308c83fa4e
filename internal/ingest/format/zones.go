package format

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/zonename"
)

const (
	secondsPerDay   = 24 * 60 * 60
	microsPerSecond = 1_000_000
	// disorder is how far a log's time may step back without showing that the clocks were set back.
	disorder = 5 * time.Minute
)

// rfcZones are the names that RFC 822 defines, in hours east of UTC. Its military letters
// are left out, since RFC 1123 says that their signs are wrong.
var rfcZones = map[string]int64{
	"UT": 0, "UTC": 0, "GMT": 0, "Z": 0,
	"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}

var errUnknownZone = errors.New("write an offset such as +0100, or give load a --timezone that uses this name")

// writtenTime is a time before its zone is applied.
type writtenTime struct {
	// micros is the instant if absolute is set, and otherwise what a clock showed, taken as UTC.
	micros   int64
	absolute bool
	// zoneName is an abbreviation such as EST, or "".
	zoneName string
}

// instant returns microseconds since 1970.
func (t *Times) instant(w writtenTime) (int64, error) {
	if t.Clocks != nil && !w.absolute && w.zoneName == "" {
		return t.Clocks(w.micros), nil
	}
	zone := cmp.Or(t.Zone, time.UTC)
	if w.absolute || zone == time.UTC && w.zoneName == "" {
		return w.micros, nil
	}
	zoneAt := func(unix int64) (string, int64) {
		name, offset := time.Unix(unix, 0).In(zone).Zone()
		return name, int64(offset)
	}
	clock := time.UnixMicro(w.micros).Unix()
	// The zone's own names come before the RFC's: in China, CST is not Chicago's time.
	asOn := func(day int64) (micros int64, fits bool) {
		name, offset := zoneAt(day)
		_, actual := zoneAt(clock - offset)
		return w.micros - offset*microsPerSecond, w.zoneName == "" && actual == offset ||
			w.zoneName != "" && w.zoneName == name
	}
	first, firstFits := asOn(clock - secondsPerDay)
	if firstFits && t.follows(first) {
		return first, nil
	}
	// Of an hour that the clocks repeat, the second is taken only where the order calls for it,
	// so recency never overclaims.
	second, secondFits := asOn(clock + secondsPerDay)
	happened := t.Now.IsZero() || second <= t.Now.Add(disorder).UnixMicro()
	if secondFits && (!firstFits || t.follows(second) && happened) {
		return second, nil
	}
	if firstFits {
		return first, nil
	}
	switch hours, known := rfcZones[w.zoneName]; {
	case known:
		return w.micros - hours*3600*microsPerSecond, nil
	case w.zoneName != "":
		return 0, fmt.Errorf("has the zone %s, which has no one meaning; %w", w.zoneName, errUnknownZone)
	case w.micros%(secondsPerDay*microsPerSecond) == 0:
		// Where the clocks skip midnight, a date still has a start.
		_, offset := zoneAt(clock - secondsPerDay)
		return w.micros - offset*microsPerSecond, nil
	}
	return 0, fmt.Errorf(
		"does not exist in the zone %s, whose clocks skip it; give load the --timezone in which it was written", zone)
}

// follows reports whether a time is in order after the line before.
func (t *Times) follows(micros int64) bool {
	return t.Before.IsNull() || micros >= t.Before.Word-disorder.Microseconds()
}

// NearChange reports whether the clocks change within two hours of an instant,
// so that it may take more lines to place it.
func (t *Times) NearChange(at time.Time) bool {
	_, end := at.Add(-2 * time.Hour).In(cmp.Or(t.Zone, time.UTC)).ZoneBounds()
	return !end.IsZero() && end.Before(at.Add(2*time.Hour))
}

// ParseZone returns the zone with a name such as UTC or Europe/Paris, or an offset such as -06:00.
func ParseZone(text string) (*time.Location, error) {
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, text); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(text, offset), nil
		}
	}
	if zone, ok := zonename.Load(text); ok {
		return zone, nil
	}
	return time.LoadLocation(text) // for Local, or the error
}
