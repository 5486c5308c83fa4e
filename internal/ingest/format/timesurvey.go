package format

import (
	"errors"
)

// timeNames are what loggers call the time of a record.
var timeNames = []string{"time", "ts", "timestamp", "@timestamp"}

// timeSample is how many of a field's first values decide whether it is a record's time.
const timeSample = 1000

// TimeField returns the name of the first field that is called like a record's time and mostly holds times, or "".
func (s *Survey) TimeField() string {
	for _, f := range s.Fields {
		if f.times > min(f.values, timeSample)/2 {
			return f.Name
		}
	}
	return ""
}

// CallTimes says which fields are called like a record's time, before any is added.
// TimeField prefers them in that order.
func (s *Survey) CallTimes(names []string) {
	for i, name := range names {
		s.field(i, []byte(name)).timeName = true
	}
}

// CalledTime reports whether the field has a name such as time or ts.
func (f *FieldSurvey) CalledTime() bool { return f.timeName }

// HasValues reports whether any record had a value for the field.
func (f *FieldSurvey) HasValues() bool { return f.values > 0 }

func (f *FieldSurvey) addTime(text []byte, times, yearless *Times) {
	// Evidence of the order is wanted even from a column that has a bad value.
	if len(text) >= 8 && len(text) < 64 && isDigit(text[0]) && (isDateMark(text[1]) || isDateMark(text[2])) {
		readsAs := func(order DateOrder) bool {
			_, err := (&Times{Zone: times.Zone, Order: order}).parse(text)
			return err == nil
		}
		day, month := readsAs(DayFirst), readsAs(MonthFirst)
		f.dayFirst, f.monthFirst = f.dayFirst || day && !month, f.monthFirst || month && !day
	}
	f.notCompactHour = f.notCompactHour || !isCompactHour(text)
	if f.timeName && f.values <= timeSample {
		micros, err := times.parse(text)
		if err == nil && micros != 0 || errors.Is(err, errAmbiguousDate) {
			f.times++
		}
	}
	if !f.notTime {
		// A number, or a date without a year, is a time only where the user says so.
		_, err := yearless.parse(text)
		f.notTime = err != nil && (errors.Is(err, errNotTime) || errors.Is(err, errUnknownZone)) || isPlainNumber(text)
	}
}

func isDateMark(c byte) bool { return c == '/' || c == '-' }

func (s *Survey) timeStyle(f *FieldSurvey) (order DateOrder, notes []string, err error) {
	switch {
	case f.dayFirst && f.monthFirst && s.times.Layout == "":
		return EitherOrder, nil, errors.New("some dates have the day first, and some the month")
	case f.values > 0 && !f.notCompactHour && s.times.Layout == "":
		return EitherOrder, nil,
			errors.New("its numbers could be dates with an hour, or Unix times; give load --time-format %Y%m%d%H or %s")
	case f.dayFirst:
		return DayFirst, []string{"dates have the day first"}, nil
	case f.monthFirst:
		return MonthFirst, []string{"dates have the month first"}, nil
	}
	return EitherOrder, nil, nil
}
