package pgfunc

import (
	"math"
	"time"
)

// Lengths in microseconds.
const (
	perSecond = 1_000_000
	perMinute = 60 * perSecond
	perHour   = 60 * perMinute
	perDay    = 24 * perHour
)

const (
	daySeconds  = perDay / perSecond
	yearSeconds = 36525 * daySeconds / 100
)

// The years 1 to 9999 are from firstDay and before endDay.
const firstDay, endDay = -719162, 2932897

var errYearRange = Errorf(datetimeOverflow, "date or timestamp out of range: the year must be from 1 to 9999")

func init() {
	fn2("::(timestamp) timestamptz", toInstant)
	fn2("::(timestamptz) timestamp", toWall)
	fn2("::(date) timestamptz", func(zone *time.Location, d date) (instant, error) {
		return toInstant(zone, d.midnight())
	})
	fn2("::(timestamptz) date", func(zone *time.Location, t instant) (date, error) {
		wall, err := toWall(zone, t)
		return wall.date(), err
	})
	fn2("::(timestamptz) time", func(zone *time.Location, t instant) (clock, error) {
		if isInfinite(t) {
			return 0, errNull
		}
		wall, err := toWall(zone, t)
		return wall.clock(), err
	})
	fn1("::(interval) time", func(i interval) (clock, error) { return timestamp(i.micros).clock(), nil })
	fn1("::(time) interval", func(c clock) (interval, error) { return interval{micros: int64(c)}, nil })

	fn2("timezone(text, timestamp) timestamptz", atZone(argumentZones.get, toInstant))
	fn2("timezone(text, timestamptz) timestamp", atZone(argumentZones.get, toWall))
	fn2("timezone(interval, timestamp) timestamptz", atZone(intervalZone, toInstant))
	fn2("timezone(interval, timestamptz) timestamp", atZone(intervalZone, toWall))

	fn3("make_date(int4, int4, int4) date", makeDate)
	fn3("make_time(int4, int4, float8) time", makeClock)
	fnN("make_timestamp(int4, int4, int4, int4, int4, float8) timestamp", makeTimestamp)
	fnZonedN("make_timestamptz(int4, int4, int4, int4, int4, float8) timestamptz", makeInstant)
	fnN("make_timestamptz(int4, int4, int4, int4, int4, float8, text) timestamptz", makeInstantIn)
	fn1("to_timestamp(float8) timestamptz", fromEpoch)
}

// moment is either kind of timestamp.
type moment interface{ timestamp | instant }

func isInfinite[T moment](t T) bool { return t == infinity || t == -infinity }

func inYears[T moment](t T) (T, error) {
	if t < firstDay*perDay || t >= endDay*perDay {
		return 0, errYearRange
	}
	return t, nil
}

// floorMod is never negative, for a positive n.
func floorMod(a, n int64) int64 { return (a%n + n) % n }

func (t timestamp) clock() clock { return clock(floorMod(int64(t), perDay)) }

func (t timestamp) date() date {
	if isInfinite(t) {
		return date(t / infinity * infiniteDate)
	}
	return date((t - timestamp(t.clock())) / perDay)
}

// midnight keeps a date that is out of range so, without overflowing.
func (d date) midnight() timestamp {
	if d == infiniteDate || d == -infiniteDate {
		return timestamp(d / infiniteDate * infinity)
	}
	return timestamp(min(max(d, 2*firstDay), 2*endDay) * perDay)
}

// civil is for reading the fields of t.
func (t timestamp) civil() time.Time { return time.UnixMicro(int64(t)).UTC() }

// dateOf carries months and days that are out of range.
func dateOf(year int, month time.Month, day int) date {
	return date(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / daySeconds)
}

func daysIn(year int, month time.Month) int {
	return int(dateOf(year, month+1, 1) - dateOf(year, month, 1))
}

// offsetAt is in microseconds east.
func offsetAt(zone *time.Location, t instant) int64 {
	_, east := time.UnixMicro(int64(t)).In(zone).Zone()
	return int64(east) * perSecond
}

func toWall(zone *time.Location, t instant) (timestamp, error) {
	if isInfinite(t) {
		return timestamp(t), nil
	}
	return inYears(timestamp(t) + timestamp(offsetAt(zone, t)))
}

// toInstant reads a repeated hour with the later offset, and a skipped one with the earlier.
func toInstant(zone *time.Location, wall timestamp) (instant, error) {
	t := instant(wall)
	if isInfinite(t) {
		return t, nil
	}
	east := offsetAt(zone, t+perDay)
	if offsetAt(zone, t-instant(east)) != east {
		east = offsetAt(zone, t-perDay)
	}
	return inYears(t - instant(east))
}

func atZone[Z, A, R any](
	load func(Z) (*time.Location, error), convert func(*time.Location, A) (R, error),
) func(Z, A) (R, error) {
	return func(name Z, t A) (none R, _ error) {
		zone, err := load(name)
		if err != nil {
			return none, err
		}
		return convert(zone, t)
	}
}

func intervalZone(east interval) (*time.Location, error) {
	if east.months != 0 || east.days != 0 || east.micros < -perDay || east.micros > perDay {
		return nil, Errorf(badParameter,
			"an interval that is a time zone must have no months or days, and at most 24 hours")
	}
	return time.FixedZone("", int(east.micros/perSecond)), nil
}

func makeDate(year, month, day int64) (date, error) {
	if year < 1 || year > 9999 {
		return 0, errYearRange
	}
	if month < 1 || month > 12 || day < 1 || day > 28 && day > int64(daysIn(int(year), time.Month(month))) {
		return 0, Errorf(datetimeOverflow, "date field value out of range: %d-%02d-%02d", year, month, day)
	}
	return dateOf(int(year), time.Month(month), int(day)), nil
}

// makeClock allows a leap second, and 24:00.
func makeClock(hour, minute int64, second float64) (clock, error) {
	micros := math.RoundToEven(second * perSecond)
	c := clock(hour*perHour + minute*perMinute + int64(micros))
	if uint64(hour) > 24 || uint64(minute) > 59 || math.IsNaN(micros) || micros < 0 || micros > perMinute ||
		c > perDay {
		return 0, Errorf(datetimeOverflow, "time field value out of range: %d:%02d:%02g", hour, minute, second)
	}
	return c, nil
}

func makeTimestamp(v []Value) (timestamp, error) {
	d, err := makeDate(v[0].Word, v[1].Word, v[2].Word)
	if err != nil {
		return 0, err
	}
	c, err := makeClock(v[3].Word, v[4].Word, v[5].float())
	return d.midnight() + timestamp(c), err
}

func makeInstant(zone *time.Location, v []Value) (instant, error) {
	wall, err := makeTimestamp(v)
	if err != nil {
		return 0, err
	}
	return toInstant(zone, wall)
}

// makeInstantIn takes +03 for hours east, as a literal does.
func makeInstantIn(v []Value) (instant, error) {
	r := reader{v[6].Text}
	zone, err := r.zone()
	if err == nil && r.rest != "" {
		err = invalidInput(badParameter, "time zone", v[6].Text)
	}
	if err != nil {
		return 0, err
	}
	return makeInstant(zone, v)
}

func fromEpoch(seconds float64) (instant, error) {
	const year2000 = 946684800 // PostgreSQL counts from there, which decides how a fraction is rounded
	switch {
	case math.IsInf(seconds, 0):
		return instant(math.Copysign(1, seconds)) * infinity, nil
	case math.Abs(seconds) < 1e12:
		return inYears(instant(math.RoundToEven((seconds-year2000)*perSecond)) + year2000*perSecond)
	}
	return 0, errYearRange
}
