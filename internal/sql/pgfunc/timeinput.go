package pgfunc

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn1("::(text) date", func(s string) (date, error) { return readDate(s, time.Time{}) })
	fn1("::(text) time", func(s string) (clock, error) { return readClock(s, time.Time{}) })
	fn1("::(text) timestamp", func(s string) (timestamp, error) { return readTimestamp(s, time.Time{}) })
	fn2("::(text) timestamptz", func(zone *time.Location, s string) (instant, error) {
		return readInstant(zone, s, time.Time{})
	})
}

// maxTimeBytes is a little under what PostgreSQL has room for.
const maxTimeBytes = 100

var (
	monthNames = strings.Fields(
		"January February March April May June July August September October November December")
	weekdayNames = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")

	errSpelling = Errorf(badDatetime, "not a date or time")
	errNoNow    = Errorf(notSupported,
		"'now', 'today', 'yesterday' and 'tomorrow' must be constants: use now() or current_date")
)

// nameNumber finds a word among names, whole or as three letters, and counts from 1.
func nameNumber(names []string, word string) int64 {
	return 1 + int64(slices.IndexFunc(names, func(name string) bool {
		return strings.EqualFold(word, name) || strings.EqualFold(word, name[:3])
	}))
}

// written is a date and time as a text has them.
type written struct {
	// shape has a letter for each field in turn: D a whole date, or else y, m and d; w a weekday,
	// T the letter, t a time, p AM or PM, z an offset or an abbreviation, Z a zone's name.
	shape                  []byte
	year, month, day, hour int64
	date                   date
	clock                  clock
	zone                   *time.Location
}

// PostgreSQL reads other orders too, each by rules of its own.
var dateShapes, clockShapes = shapes("w ", "D mdy dmy ymd", "t tp Tt ", "z Z "), shapes("t tp Dt Dtp", "z ")

func init() {
	for _, shape := range strings.Fields("wmdty wmdtzy wmdtyz mdty mdtzy") { // as date(1) writes
		dateShapes[shape] = true
	}
	clockShapes["DtZ"] = true
}

// shapes has each way to choose one from each list in turn. A list that ends in a space may be left out.
func shapes(lists ...string) map[string]bool {
	all := map[string]bool{"": true}
	for _, list := range lists {
		longer := map[string]bool{}
		for start := range all {
			for choice := range strings.SplitSeq(list, " ") {
				longer[start+choice] = true
			}
		}
		all = longer
	}
	return all
}

// readDate and its like take the time in the session's zone, or the zero time if there is none to take.
func readDate(text string, now time.Time) (date, error) {
	w, err := readWritten(text, "date", now)
	return w.date, err
}

func readClock(text string, now time.Time) (clock, error) {
	w, err := readWritten(text, "time", now)
	return w.clock, err
}

func readTimestamp(text string, now time.Time) (timestamp, error) {
	w, err := readWritten(text, "timestamp", now)
	return w.date.midnight() + timestamp(w.clock), err
}

func readInstant(zone *time.Location, text string, now time.Time) (instant, error) {
	w, err := readWritten(text, "timestamp with time zone", now)
	if err != nil {
		return 0, err
	}
	return toInstant(cmp.Or(w.zone, zone), w.date.midnight()+timestamp(w.clock))
}

func readWritten(text, typeName string, now time.Time) (w written, err error) {
	r, allowed := reader{strings.Trim(text, whiteSpace)}, dateShapes
	switch {
	case strings.EqualFold(r.rest, "now") && !now.IsZero():
		_, east := now.Zone()
		wall := timestamp(now.UnixMicro() + int64(east)*perSecond)
		return written{date: wall.date(), clock: wall.clock(), zone: time.FixedZone("", east)}, nil
	case typeName == "time":
		allowed = clockShapes
	case strings.EqualFold(r.rest, "epoch"):
		return written{zone: time.UTC}, nil
	case strings.EqualFold(r.rest, "infinity"):
		return written{date: infiniteDate}, nil
	case strings.EqualFold(r.rest, "-infinity"):
		return written{date: -infiniteDate}, nil
	}
	for r.rest != "" && err == nil && len(text) <= maxTimeBytes {
		var field byte
		field, err = w.field(&r, now)
		w.shape = append(w.shape, field)
		gap := r.while(func(c byte) bool { return isSpace(c) || c == ',' })
		if gap == "" && err == nil && !mayTouch(field, r.peek()) {
			err = errSpelling
		}
	}
	switch {
	case errors.Is(err, errSpelling) || err == nil && !allowed[string(w.shape)]:
		err = Errorf(badDatetime, "invalid input syntax for type %s: %s; write it as in 2026-03-01 09:00:00+00",
			typeName, refusal.Excerpt(text))
	case err == nil && w.shape[0] != 't':
		w.date, err = makeDate(w.year, w.month, w.day)
	}
	return w, err
}

// mayTouch reports whether a character can follow a field with no space between.
func mayTouch(field, c byte) bool {
	switch {
	case c == 0:
		return true
	case field == 't':
		return isLetter(c) || c == '+' || c == '-'
	case field == 'D':
		return c == 'T' || c == 't' || c == 'Z' || c == '+'
	}
	return field == 'T'
}

// field reads one, and returns its letter.
func (w *written) field(r *reader, now time.Time) (byte, error) {
	if isDigit(r.peek()) {
		return w.numbers(r)
	}
	start := *r
	word := strings.ToLower(r.while(isLetter))
	if word == "t" && isDigit(r.peek()) {
		return 'T', nil
	}
	if month := nameNumber(monthNames, word); month > 0 {
		w.month = month
		return 'm', nil
	}
	if nameNumber(weekdayNames, word) > 0 {
		return 'w', nil
	}
	switch word {
	case "am", "pm":
		if w.hour > 12 {
			return 0, errSpelling
		}
		if w.clock -= clock(w.hour / 12 * 12 * perHour); word == "pm" {
			w.clock += 12 * perHour
		}
		if w.clock > perDay {
			return 0, errSpelling
		}
		return 'p', nil
	case "now", "yesterday", "today", "tomorrow":
		if now.IsZero() {
			return 0, errNoNow
		}
		days := slices.Index([]string{"yesterday", "today", "tomorrow"}, word) - 1
		if days < -1 || r.rest != "" && !isSpace(r.peek()) {
			return 0, errSpelling
		}
		year, month, day := time.Date(now.Year(), now.Month(), now.Day()+days, 0, 0, 0, 0, time.UTC).Date()
		w.year, w.month, w.day = int64(year), int64(month), int64(day)
		return 'D', nil
	}
	*r = start
	var err error
	switch w.zone, err = r.zone(); {
	case err != nil && !strings.Contains(start.rest, "/"): // it may not be meant for a zone
		return 0, errSpelling
	case word != "" && !isAbbreviation(start.rest[:len(start.rest)-len(r.rest)]):
		return 'Z', err
	}
	return 'z', err
}

func isAbbreviation(word string) bool {
	_, ok := abbreviations[strings.ToUpper(word)]
	return ok
}

// numbers reads a field that starts with a digit.
func (w *written) numbers(r *reader) (field byte, err error) {
	n, digits := r.number()
	switch c := r.peek(); {
	case r.take(':'):
		hours, minutes, micros, ok := r.afterHours(n)
		if !ok {
			return 0, errSpelling
		}
		w.hour = hours
		w.clock, err = makeClock(hours, minutes, float64(micros)/perSecond)
		return 't', err
	case digits == 6 && slices.Contains(w.shape, 'D'):
		fraction, _ := r.fraction()
		if r.peek() == '-' && strings.Contains(r.rest, ":") {
			return 0, errSpelling
		}
		w.hour = n / 10000
		w.clock, err = makeClock(w.hour, n/100%100, float64(n%100)+fraction)
		return 't', err
	case c == '-' || c == '/' || c == '.':
		return 'D', w.wholeDate(r, n, digits)
	case digits == 8:
		w.year, w.month, w.day = n/10000, n/100%100, n%100
		return 'D', nil
	case digits == 4:
		w.year = n
		return 'y', nil
	case digits <= 2:
		w.day = n
		return 'd', nil
	}
	return 0, errSpelling
}

// wholeDate reads the rest of 2026-03-01, 3/1/2026, 3/1/26, 2026-Mar-01 or 01-Mar-2026.
func (w *written) wholeDate(r *reader, first int64, firstDigits int) error {
	separator := r.next(1)[0]
	middle, middleDigits := r.number()
	if middleDigits == 0 {
		middle = nameNumber(monthNames, r.while(isLetter))
	}
	if !r.take(separator) || middleDigits > 2 {
		return errSpelling
	}
	switch last, lastDigits := r.number(); {
	case middleDigits == 0 && (middle == 0 || isLetter(r.peek())):
		return errSpelling
	case firstDigits == 4 && (lastDigits == 1 || lastDigits == 2):
		w.year, w.month, w.day = first, middle, last
	case firstDigits > 2 || lastDigits != 2 && lastDigits != 4:
		return errSpelling
	default:
		if w.year, w.month, w.day = last, first, middle; middleDigits == 0 {
			w.month, w.day = middle, first
		}
		if lastDigits == 2 {
			w.year = nearYear(last)
		}
	}
	return nil
}

// nearYear completes a year of two digits.
func nearYear(year int64) int64 { return 1970 + (year+30)%100 }

// zone reads a name, or an offset east such as +01, -0530 or +05:30.
func (r *reader) zone() (*time.Location, error) {
	if isLetter(r.peek()) {
		name := r.while(func(c byte) bool { return !isSpace(c) && c != ',' })
		// Other letters before a number may be a field of another kind.
		posix := reader{name}
		if strings.ContainsAny(name, "0123456789") && !posix.takeFold("UTC") && !posix.takeFold("GMT") &&
			!posix.takeFold("Etc/") {
			return nil, errSpelling
		}
		return argumentZones.get(name)
	}
	signed, sign := r.peek() == '+' || r.peek() == '-', r.sign()
	hours, digits := r.number()
	var minutes, seconds int64
	switch {
	case digits > 0 && r.take(':'):
		minutes, digits = r.number()
		if digits > 0 && r.take(':') {
			seconds, digits = r.number()
		}
	case digits > 2:
		hours, minutes = hours/100, hours%100
	}
	if !signed || digits == 0 || hours > maxOffsetHours || minutes > 59 || seconds > 59 {
		return nil, Errorf(badParameter, "a time zone must be a name, or an offset from -15:59 to +15:59")
	}
	return time.FixedZone("", int(sign*(hours*3600+minutes*60+seconds))), nil
}
