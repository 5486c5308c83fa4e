package pgfunc

import (
	"cmp"
	"math"
	"time"
)

func init() {
	fn2("+(timestamp, interval) timestamp", addToWall)
	fn2("-(timestamp, interval) timestamp", func(t timestamp, i interval) (timestamp, error) {
		return addToWall(t, i.negated())
	})
	fn3("+(timestamptz, interval) timestamptz", addInZone)
	fn3("-(timestamptz, interval) timestamptz", func(zone *time.Location, t instant, i interval) (instant, error) {
		return addInZone(zone, t, i.negated())
	})
	fn2("-(timestamp, timestamp) interval", elapsed[timestamp])
	fn2("-(timestamptz, timestamptz) interval", elapsed[instant])
	fn2("age(timestamp, timestamp) interval", func(a, b timestamp) (interval, error) {
		return age(time.UTC, instant(a), instant(b))
	})
	fn3("age(timestamptz, timestamptz) interval", age)

	fn2("*(interval, float8) interval", func(i interval, by float64) (interval, error) {
		return i.scaled(func(n int64) float64 { return float64(n) * by })
	})
	fn2("/(interval, float8) interval", func(i interval, by float64) (interval, error) {
		if by == 0 {
			return i, errDivisionByZero
		}
		return i.scaled(func(n int64) float64 { return float64(n) / by })
	})
	fn1("justify_hours(interval) interval", func(i interval) (interval, error) { return i.justifiedHours(), nil })
	fn1("justify_days(interval) interval", func(i interval) (interval, error) {
		i.months, i.days = carry(i.months, i.days, 30)
		return i, nil
	})
	fn1("justify_interval(interval) interval", func(i interval) (interval, error) {
		i = interval{days: i.months*30 + i.days, micros: i.micros}.justifiedHours()
		return interval{i.days / 30, i.days % 30, i.micros}, nil
	})

	fn3("generate_series(timestamp, timestamp, interval) setof timestamp",
		func(from, to timestamp, step interval) ([]Value, error) {
			return timeSeries(time.UTC, instant(from), instant(to), step)
		})
	fn4("generate_series(timestamptz, timestamptz, interval) setof timestamptz", timeSeries)
}

func (i interval) negated() interval { return interval{-i.months, -i.days, -i.micros} }

// carry moves whole large units out of small, and leaves the two with the same sign.
func carry(large, small, per int64) (int64, int64) {
	switch large, small = large+small/per, small%per; {
	case large > 0 && small < 0:
		return large - 1, small + per
	case large < 0 && small > 0:
		return large + 1, small - per
	}
	return large, small
}

func (i interval) justifiedHours() interval {
	i.days, i.micros = carry(i.days, i.micros, perDay)
	return i
}

func wholeMicros(micros float64) (int64, error) {
	if math.Abs(micros) < math.MaxInt64 {
		return int64(math.RoundToEven(micros)), nil
	}
	return 0, errIntervalRange
}

// scaled passes fractions down, with 30 days to a month and 24 hours to a day. Nothing is passed up.
func (i interval) scaled(scale func(int64) float64) (interval, error) {
	sixPlaces := func(f float64) float64 { return math.RoundToEven(f*1e6) / 1e6 }
	months, monthFraction := math.Modf(scale(i.months))
	days, dayFraction := math.Modf(scale(i.days))
	moreDays := sixPlaces(monthFraction * 30)
	seconds := sixPlaces((dayFraction + moreDays - math.Trunc(moreDays)) * daySeconds)
	days += math.Trunc(moreDays) + math.Trunc(seconds/daySeconds)
	micros, err := wholeMicros(scale(i.micros) + float64(math.Mod(seconds, daySeconds)*perSecond))
	if max(math.Abs(months), math.Abs(days)) > math.MaxInt32 {
		err = errIntervalRange
	}
	return interval{int64(months), int64(days), micros}, err
}

func addToWall(t timestamp, i interval) (timestamp, error) {
	sum, err := addInZone(time.UTC, instant(t), i)
	return timestamp(sum), err
}

// addInZone adds the months and then the days on the zone's calendar, and then the rest as elapsed time.
func addInZone(zone *time.Location, t instant, i interval) (instant, error) {
	if isInfinite(t) {
		return t, nil
	}
	t, err := inYears(t)
	if err == nil && i.months != 0 {
		t, err = changeDate(zone, t, func(d date) date {
			year, month, day := d.midnight().civil().Date()
			month += time.Month(i.months)
			return dateOf(year, month, min(day, daysIn(year, month)))
		})
	}
	if err == nil && i.days != 0 {
		t, err = changeDate(zone, t, func(d date) date { return d + date(i.days) })
	}
	if err != nil {
		return 0, err
	}
	return inYears(t + instant(i.micros)) // a sum that wraps around is far out of range
}

func changeDate(zone *time.Location, t instant, change func(date) date) (instant, error) {
	wall, err := toWall(zone, t)
	if err == nil {
		wall, err = inYears(min(max(change(wall.date()), firstDay-1), endDay).midnight() + timestamp(wall.clock()))
	}
	if err != nil {
		return 0, err
	}
	return toInstant(zone, wall)
}

func bothFinite[T moment](a, b T) error {
	if isInfinite(a) || isInfinite(b) {
		return Errorf(datetimeOverflow, "cannot subtract infinite timestamps")
	}
	_, errA := inYears(a)
	_, errB := inYears(b)
	return cmp.Or(errA, errB)
}

func elapsed[T moment](a, b T) (interval, error) {
	return interval{micros: int64(a - b)}.justifiedHours(), bothFinite(a, b)
}

// age subtracts field by field. A month that it borrows is as long as that of the earlier time.
func age(zone *time.Location, a, b instant) (interval, error) {
	late, errLate := toWall(zone, max(a, b))
	early, errEarly := toWall(zone, min(a, b))
	if err := cmp.Or(bothFinite(a, b), errLate, errEarly); err != nil {
		return interval{}, err
	}
	lateYear, lateMonth, lateDay := late.civil().Date()
	year, month, day := early.civil().Date()
	i := interval{
		int64((lateYear-year)*12 + int(lateMonth-month)), int64(lateDay - day), int64(late.clock() - early.clock()),
	}
	if i.micros < 0 {
		i.days, i.micros = i.days-1, i.micros+perDay
	}
	if i.days < 0 {
		i.months, i.days = i.months-1, i.days+int64(daysIn(year, month))
	}
	if a < b {
		return i.negated(), nil
	}
	return i, nil
}

const maxSeries = 1_000_000

// timeSeries adds the step to each item in turn, so a day of the month that was once cut short stays so.
func timeSeries(zone *time.Location, t, last instant, step interval) (items []Value, err error) {
	length := interval{days: step.months*30 + step.days, micros: step.micros}.justifiedHours()
	direction := cmp.Compare(cmp.Or(length.days, length.micros), 0)
	if direction == 0 {
		return nil, Errorf(badParameter, "step size cannot equal zero")
	}
	for err == nil && cmp.Compare(t, last) != direction {
		if len(items) == maxSeries || isInfinite(t) {
			return nil, Errorf(limitExceeded, "a series of times may have at most %d items: use a longer step",
				maxSeries)
		}
		items = append(items, Value{Word: int64(t)})
		t, err = addInZone(zone, t, step)
	}
	return items, err
}
