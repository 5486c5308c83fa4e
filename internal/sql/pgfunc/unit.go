package pgfunc

import (
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// timeUnit is a length of time, in rising order up to a millennium, or else a field that can only be extracted.
type timeUnit int

const (
	unitMicrosecond timeUnit = iota + 1
	unitMillisecond
	unitSecond
	unitMinute
	unitHour
	unitDay
	unitWeek
	unitMonth
	unitQuarter
	unitYear
	unitDecade
	unitCentury
	unitMillennium

	unitEpoch
	unitDayOfWeek
	unitISODayOfWeek
	unitDayOfYear
	unitISOYear
	unitJulian
	unitZone
	unitZoneHour
	unitZoneMinute
)

var timeUnits = func() map[string]timeUnit {
	byName := map[string]timeUnit{}
	for u, names := range [...]string{
		unitMicrosecond: "microsecond microseconds us usec usecs usecond useconds",
		unitMillisecond: "millisecond milliseconds ms msec msecs msecond mseconds",
		unitSecond:      "second seconds s sec secs", unitMinute: "minute minutes m min mins",
		unitHour: "hour hours h hr hrs",
		unitDay:  "day days d", unitWeek: "week weeks w", unitMonth: "month months mon mons",
		unitQuarter: "quarter qtr",
		unitYear:    "year years y yr yrs", unitDecade: "decade decades dec decs",
		unitCentury:    "century centuries c cent",
		unitMillennium: "millennium millenniums millennia mil mils",
		unitEpoch:      "epoch", unitDayOfWeek: "dow", unitISODayOfWeek: "isodow", unitDayOfYear: "doy",
		unitISOYear: "isoyear",
		unitJulian:  "julian", unitZone: "timezone", unitZoneHour: "timezone_hour", unitZoneMinute: "timezone_minute",
	} {
		for _, name := range strings.Fields(names) {
			byName[name] = timeUnit(u)
		}
	}
	return byName
}()

// unitLengths has each length in just one of an interval's parts.
var unitLengths = [...]interval{
	unitMicrosecond: {micros: 1}, unitMillisecond: {micros: 1000}, unitSecond: {micros: perSecond},
	unitMinute: {micros: perMinute}, unitHour: {micros: perHour}, unitDay: {days: 1}, unitWeek: {days: 7},
	unitMonth: {months: 1}, unitQuarter: {months: 3}, unitYear: {months: 12},
	unitDecade: {months: 120}, unitCentury: {months: 1200}, unitMillennium: {months: 12000},
}

// unitNamed returns 0 if there is none.
func unitNamed(name string) timeUnit { return timeUnits[strings.ToLower(name)] }

func (u timeUnit) isLength() bool { return u >= unitMicrosecond && u <= unitMillennium }

func wrongUnit(name, typeName string) error {
	if unitNamed(name) == 0 {
		return Errorf(badParameter, "unit %s not recognized for type %s", refusal.Excerpt(name), typeName)
	}
	return Errorf(notSupported, "unit %s not supported for type %s", refusal.Excerpt(name), typeName)
}
