package pgfunc

import (
	"time"
)

func init() {
	fn2("date_trunc(text, timestamp) timestamp", func(unit string, t timestamp) (timestamp, error) {
		start, err := truncateInZone(time.UTC, unit, instant(t))
		return timestamp(start), err
	})
	fn3("date_trunc(text, timestamptz) timestamptz", truncateInZone)
	fn3("date_trunc(text, timestamptz, text) timestamptz", func(unit string, t instant, name string) (instant, error) {
		zone, err := argumentZones.get(name)
		if err != nil {
			return 0, err
		}
		return truncateInZone(zone, unit, t)
	})
	fn2("date_trunc(text, interval) interval", truncateInterval)
	fn3("date_bin(interval, timestamp, timestamp) timestamp", dateBin[timestamp])
	fn3("date_bin(interval, timestamptz, timestamptz) timestamptz", dateBin[instant])
}

// truncateInZone keeps the offset of t for units under a day, so that each of a repeated hour's two halves stays apart.
func truncateInZone(zone *time.Location, unit string, t instant) (instant, error) {
	u := unitNamed(unit)
	if !u.isLength() {
		return 0, wrongUnit(unit, "timestamp")
	}
	wall, err := toWall(zone, t)
	if err != nil || isInfinite(t) {
		return t, err
	}
	d := wall.date()
	switch length := unitLengths[u]; {
	case u < unitDay:
		return t - instant(floorMod(int64(wall), length.micros)), nil
	case u == unitWeek:
		d -= date(isoWeekday(wall.civil()) - 1)
	case u > unitWeek:
		year, month, _ := wall.civil().Date()
		months, first := int64(year*12+int(month)-1), int64(0)
		if u >= unitCentury { // they start with the year 1, and decades with the year 0
			first = 12
		}
		d = dateOf(0, time.Month(1+months-(months-first)%length.months), 1)
	}
	return toInstant(zone, d.midnight())
}

func isoWeekday(t time.Time) int64 { return int64(t.Weekday()+6)%7 + 1 }

func truncateInterval(unit string, i interval) (interval, error) {
	switch u := unitNamed(unit); {
	case !u.isLength() || u == unitWeek:
		return i, wrongUnit(unit, "interval")
	case u < unitDay:
		i.micros -= i.micros % unitLengths[u].micros
	case u == unitDay:
		i.micros = 0
	default:
		i = interval{months: i.months - i.months%unitLengths[u].months}
	}
	return i, nil
}

func dateBin[T moment](stride interval, t, origin T) (T, error) {
	const longest = (endDay - firstDay) * perDay
	switch micros := float64(stride.days)*perDay + float64(stride.micros); {
	case isInfinite(t):
		return t, nil
	case stride.months != 0:
		return 0, Errorf(notSupported,
			"timestamps cannot be binned into intervals containing months or years: use date_trunc")
	case micros <= 0:
		return 0, Errorf(datetimeOverflow, "stride must be greater than zero")
	case micros > longest:
		return 0, errIntervalRange
	}
	return t - T(floorMod(int64(t-origin), stride.days*perDay+stride.micros)), bothFinite(t, origin)
}
