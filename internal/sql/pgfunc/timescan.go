package pgfunc

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn2("to_date(text, text) date", func(text, format string) (date, error) {
		w, err := scanTime(text, format)
		return w.date, err
	})
	fn3("to_timestamp(text, text) timestamptz", func(zone *time.Location, text, format string) (instant, error) {
		w, err := scanTime(text, format)
		if err != nil {
			return 0, err
		}
		return toInstant(cmp.Or(w.zone, zone), w.date.midnight()+timestamp(w.clock))
	})
}

// scannedField is what a pattern reads.
type scannedField int

const (
	scannedYear scannedField = iota
	scannedMonth
	scannedDay
	scannedDayOfYear
	scannedWeekday
	scannedHour
	scannedAfternoon
	scannedMinute
	scannedSecond
	scannedMicros
	scannedZoneHour
	scannedZoneMinute
	scannedFields
)

// scanPatterns read a number of some digits, or else one of some words.
var scanPatterns = map[string]struct {
	field  scannedField
	digits int
	words  []string
}{
	"YYYY": {scannedYear, 4, nil}, "YY": {scannedYear, 2, nil}, "MM": {scannedMonth, 2, nil},
	"MONTH": {scannedMonth, 0, monthNames}, "MON": {scannedMonth, 0, shortNames(monthNames)},
	"DD": {scannedDay, 2, nil}, "DDD": {scannedDayOfYear, 3, nil},
	"DAY": {scannedWeekday, 0, weekdayNames}, "DY": {scannedWeekday, 0, shortNames(weekdayNames)},
	"HH24": {scannedHour, 2, nil}, "HH12": {scannedHour, 2, nil}, "HH": {scannedHour, 2, nil},
	"AM": {scannedAfternoon, 0, []string{"AM", "PM"}}, "A.M.": {scannedAfternoon, 0, []string{"A.M.", "P.M."}},
	"PM": {scannedAfternoon, 0, []string{"AM", "PM"}}, "P.M.": {scannedAfternoon, 0, []string{"A.M.", "P.M."}},
	"MI": {scannedMinute, 2, nil}, "SS": {scannedSecond, 2, nil},
	"MS": {scannedMicros, 3, nil}, "FF3": {scannedMicros, 3, nil}, "US": {scannedMicros, 6, nil},
	"FF6": {scannedMicros, 6, nil},
	"TZH": {scannedZoneHour, 2, nil}, "TZM": {scannedZoneMinute, 2, nil},
}

func shortNames(names []string) (short []string) {
	for _, name := range names {
		short = append(short, name[:3])
	}
	return short
}

// timeScanner reads a text by a format.
type timeScanner struct {
	reader
	values [scannedFields]int64
	seen   [scannedFields]bool
	// spare is how many more characters it has skipped since the last field than the format has.
	spare            int
	twelveHour, west bool
}

func isSeparator(c byte) bool {
	return isSpace(c) || c > ' ' && c < 0x7f && !isLetter(c) && !isDigit(c)
}

// scanTime is as lax as PostgreSQL: any separator stands for any other or for none, and either text may end first.
func scanTime(text, format string) (written, error) {
	items, err := timeFormats.get(format)
	if err != nil {
		return written{}, err
	}
	s := timeScanner{reader: reader{text}}
	for i := 0; i < len(items) && s.rest != ""; i++ {
		item := &items[i]
		if i == 0 || item.pattern != "" {
			s.spare += len(s.while(isSpace))
		}
		switch {
		case item.pattern != "":
			if err := s.field(item, items[i+1:], text[:len(text)-len(s.rest)]); err != nil {
				return written{}, err
			}
			s.spare = len(s.while(isSpace))
		case !item.quoted && isSeparator(item.text[0]) && isSeparator(s.peek()):
			s.next(1)
		case !item.quoted && isSeparator(item.text[0]) || s.spare > 0:
			s.spare--
		default:
			s.skipCharacter()
		}
	}
	return s.written(text)
}

func (s *timeScanner) skipCharacter() {
	_, size := utf8.DecodeRuneInString(s.rest)
	s.next(size)
}

func (s *timeScanner) field(item *formatItem, later []formatItem, before string) error {
	p, ok := scanPatterns[item.pattern]
	if !ok || s.seen[p.field] || item.translated {
		return Errorf(notSupported,
			"%s cannot be read here: use YYYY, MM, Mon, DD, HH24, MI, SS, US, TZH and TZM, each at most once",
			item.text)
	}
	s.seen[p.field] = true
	s.twelveHour = s.twelveHour || p.field == scannedAfternoon || p.field == scannedHour && item.pattern != "HH24"
	for i, word := range p.words {
		if s.takeFold(word) {
			s.values[p.field] = int64(i + 1)
			return nil
		}
	}
	if p.field == scannedZoneHour { // its minus may have been taken for a separator
		s.west = s.peek() != '+' && s.spare > 0 && strings.HasSuffix(before, "-")
		s.west = s.sign() < 0 || s.west
	}
	// A number has a fixed width if another follows at once.
	number, fixed := s.reader, !item.unpadded && item.ordinal == "" && len(later) > 0 && later[0].startsWithDigit()
	if fixed {
		number.rest = s.rest[:min(len(s.rest), p.digits)]
	}
	n, digits := number.number()
	if p.words != nil || digits == 0 || digits > 9 || fixed && digits < p.digits ||
		p.field == scannedMicros && digits > p.digits {
		return Errorf(badDatetime, "invalid value %s for %q", refusal.Excerpt(s.rest), item.text)
	}
	switch s.next(digits); {
	case p.field == scannedMicros:
		n *= powersOfTen[6-digits]
	case item.pattern == "YY" && digits == 3:
		return errYearRange
	case item.pattern == "YY" && digits < 3:
		n = nearYear(n)
	}
	for range item.ordinal {
		s.skipCharacter()
	}
	s.values[p.field] = n
	return nil
}

func (item *formatItem) startsWithDigit() bool {
	if item.pattern == "" {
		return isDigit(item.text[0])
	}
	return scanPatterns[item.pattern].words == nil && item.pattern != "TZH"
}

func (s *timeScanner) written(text string) (w written, err error) {
	v := &s.values
	if !s.seen[scannedYear] {
		return w, Errorf(notSupported,
			"%s has no year, which would make it 1 BC: give one, or cast a time of day to time", refusal.Excerpt(text))
	}
	for _, field := range [...]scannedField{scannedMonth, scannedDay} {
		if !s.seen[field] {
			v[field] = 1
		}
	}
	if w.date, err = makeDate(v[scannedYear], v[scannedMonth], v[scannedDay]); err != nil {
		return w, err
	}
	ok := v[scannedMinute] < 60 && v[scannedSecond] < 60 && v[scannedZoneHour] <= maxOffsetHours &&
		v[scannedZoneMinute] < 60
	if s.seen[scannedDayOfYear] {
		w.date += date(v[scannedDayOfYear] - 1)
		ok = ok && !s.seen[scannedMonth] && !s.seen[scannedDay] &&
			int64(w.date.midnight().civil().Year()) == v[scannedYear]
	}
	hour := v[scannedHour]
	if s.twelveHour {
		ok, hour = ok && hour >= 1 && hour <= 12, hour%12+v[scannedAfternoon]/2*12
	}
	if !ok || hour > 23 || s.seen[scannedZoneMinute] && !s.seen[scannedZoneHour] {
		return w, Errorf(datetimeOverflow, "date/time field value out of range: %s", refusal.Excerpt(text))
	}
	w.clock = clock(hour*perHour + v[scannedMinute]*perMinute + v[scannedSecond]*perSecond + v[scannedMicros])
	if east := int(v[scannedZoneHour]*3600 + v[scannedZoneMinute]*60); s.west {
		w.zone = time.FixedZone("", -east)
	} else if s.seen[scannedZoneHour] {
		w.zone = time.FixedZone("", east)
	}
	return w, nil
}
