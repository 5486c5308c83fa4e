package pgfunc

import (
	"math"
	"strconv"
	"time"
)

func init() {
	fn2("extract(text, date) numeric", asNumeric(fieldOfDate))
	fn2("extract(text, time) numeric", asNumeric(fieldOfClock))
	fn2("extract(text, timestamp) numeric", asNumeric(fieldOfTimestamp))
	fn2("extract(text, interval) numeric", asNumeric(fieldOfInterval))
	fn3("extract(text, timestamptz) numeric", func(zone *time.Location, unit string, t instant) (string, error) {
		f, err := fieldOfInstant(zone, unit, t)
		return f.numeric(), err
	})
	fn2("date_part(text, date) float8", asFloat(func(unit string, d date) (timeField, error) {
		return fieldOfTimestamp(unit, d.midnight())
	}))
	fn2("date_part(text, time) float8", asFloat(fieldOfClock))
	fn2("date_part(text, timestamp) float8", asFloat(fieldOfTimestamp))
	fn2("date_part(text, interval) float8", func(unit string, i interval) (float64, error) {
		if unitNamed(unit) != unitEpoch {
			return asFloat(fieldOfInterval)(unit, i)
		}
		seconds := float64(i.micros) / perSecond
		for _, part := range [...]int64{
			i.months / 12 * yearSeconds, i.months % 12 * 30 * daySeconds, i.days * daySeconds,
		} {
			seconds += float64(part)
		}
		return seconds, nil
	})
	fn3("date_part(text, timestamptz) float8", func(zone *time.Location, unit string, t instant) (float64, error) {
		f, err := fieldOfInstant(zone, unit, t)
		return f.float(), err
	})
}

// timeField is a number with so many decimal places, or one of the infinities.
type timeField struct {
	digits   int64
	places   int
	ofMinute bool
}

func (f timeField) float() float64 {
	if isInfinite(instant(f.digits)) {
		return math.Inf(int(f.digits / infinity))
	}
	if f.ofMinute { // the two parts are rounded apart
		scale := math.Pow10(f.places)
		return float64(f.digits-f.digits%perSecond)/scale + float64(f.digits%perSecond)/scale
	}
	return float64(f.digits) / math.Pow10(f.places)
}

func (f timeField) numeric() string {
	switch {
	case isInfinite(instant(f.digits)):
		return FloatText(f.float(), 64)
	case f.places == 0:
		return strconv.FormatInt(f.digits, 10)
	}
	text := append(appendPadded(make([]byte, 0, 32), f.digits, f.places+1), 0)
	point := len(text) - 1 - f.places
	copy(text[point+1:], text[point:])
	text[point] = '.'
	return string(text)
}

func asNumeric[T any](field func(string, T) (timeField, error)) func(string, T) (string, error) {
	return func(unit string, t T) (string, error) {
		f, err := field(unit, t)
		return f.numeric(), err
	}
}

func asFloat[T any](field func(string, T) (timeField, error)) func(string, T) (float64, error) {
	return func(unit string, t T) (float64, error) {
		f, err := field(unit, t)
		return f.float(), err
	}
}

func fieldOfClock(unit string, c clock) (timeField, error) {
	switch micros := int64(c); unitNamed(unit) {
	case unitMicrosecond:
		return timeField{digits: micros % perMinute}, nil
	case unitMillisecond:
		return timeField{digits: micros % perMinute, places: 3, ofMinute: true}, nil
	case unitSecond:
		return timeField{digits: micros % perMinute, places: 6, ofMinute: true}, nil
	case unitMinute:
		return timeField{digits: micros / perMinute % 60}, nil
	case unitHour:
		return timeField{digits: micros / perHour}, nil
	case unitEpoch:
		return timeField{digits: micros, places: 6}, nil
	}
	return timeField{}, wrongUnit(unit, "time without time zone")
}

// julian1970 is the Julian day of the date 0.
const julian1970 = 2440588

func fieldOfDate(unit string, d date) (timeField, error) {
	switch u := unitNamed(unit); {
	case u < unitDay || u >= unitZone:
		return timeField{}, wrongUnit(unit, "date")
	case isInfinite(d.midnight()):
	case u == unitEpoch:
		return timeField{digits: int64(d) * daySeconds}, nil
	case u == unitJulian:
		return timeField{digits: int64(d) + julian1970}, nil
	}
	return fieldOfTimestamp(unit, d.midnight())
}

func fieldOfTimestamp(unit string, t timestamp) (timeField, error) {
	if unitNamed(unit) >= unitZone {
		return timeField{}, wrongUnit(unit, "timestamp without time zone")
	}
	return fieldOfInstant(time.UTC, unit, instant(t))
}

func fieldOfInstant(zone *time.Location, unit string, t instant) (f timeField, _ error) {
	u := unitNamed(unit)
	switch {
	case u == 0:
		return f, wrongUnit(unit, "timestamp")
	case u == unitEpoch:
		return timeField{digits: int64(t), places: 6}, nil
	case isInfinite(t) && (u >= unitYear && u <= unitMillennium || u == unitISOYear || u == unitJulian):
		return timeField{digits: int64(t)}, nil
	case isInfinite(t): // the field goes round and round
		return f, errNull
	}
	wall, err := toWall(zone, t)
	if err != nil {
		return f, err
	}
	switch east := int64(wall) - int64(t); {
	case u < unitDay:
		return fieldOfClock(unit, wall.clock())
	case u == unitJulian:
		return f, Errorf(notSupported, "the Julian day of a timestamp is not supported: extract it from a date")
	case u == unitZone:
		f.digits = east / perSecond
	case u == unitZoneHour:
		f.digits = east / perHour
	case u == unitZoneMinute:
		f.digits = east / perMinute % 60
	default:
		f.digits = int64(calendarField(u, wall.civil()))
	}
	return f, nil
}

func calendarField(u timeUnit, t time.Time) int {
	switch u {
	case unitDay:
		return t.Day()
	case unitWeek:
		_, week := t.ISOWeek()
		return week
	case unitMonth:
		return int(t.Month())
	case unitQuarter:
		return int(t.Month()+2) / 3
	case unitDecade:
		return t.Year() / 10
	case unitCentury:
		return (t.Year() + 99) / 100
	case unitMillennium:
		return (t.Year() + 999) / 1000
	case unitDayOfWeek:
		return int(t.Weekday())
	case unitISODayOfWeek:
		return int(isoWeekday(t))
	case unitDayOfYear:
		return t.YearDay()
	case unitISOYear:
		year, _ := t.ISOWeek()
		return year
	}
	return t.Year()
}

func fieldOfInterval(unit string, i interval) (f timeField, _ error) {
	switch u := unitNamed(unit); {
	case u == unitEpoch:
		var s intervalSum
		s.add(i.months/12*yearSeconds+(i.months%12*30+i.days)*daySeconds, 0, unitSecond)
		s.add(i.micros, 0, unitMicrosecond)
		total, err := s.total()
		return timeField{digits: total.micros, places: 6}, err
	case !u.isLength() || u == unitWeek:
		return f, wrongUnit(unit, "interval")
	case u < unitDay:
		return fieldOfClock(unit, clock(i.micros))
	case u == unitDay:
		f.digits = i.days
	case u == unitMonth:
		f.digits = i.months % 12
	case u == unitQuarter:
		f.digits = i.months%12/3 + 1
	default:
		f.digits = i.months / unitLengths[u].months
	}
	return f, nil
}
