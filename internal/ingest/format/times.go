package format

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// DateOrder says which comes first in a date such as 03/04/2006.
type DateOrder uint8

// The orders. With EitherOrder, only a date that reads one way is accepted.
const (
	EitherOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// Times says how to read times that do not speak for themselves.
type Times struct {
	// Zone is for times without one; nil means UTC.
	Zone *time.Location
	// Clocks takes the place of Zone in SQL, where a time means the same whatever came before it.
	Clocks schema.Clocks
	// Layout is tried first, if set. See ParseLayout.
	Layout string
	Order  DateOrder
	// Now places times that have no year. Without it they are refused.
	Now time.Time
	// Before is the time of the line before, if that is known. It places a time in an hour that the clocks repeat.
	Before schema.Value
}

const accessLayout = "02/Jan/2006:15:04:05 -0700"

const timeAdvice = "; write it like 2006-03-15T14:20:05Z, or give load a --time-format"

// A number is taken for Unix time only between these seconds. So its size tells its unit,
// and years, spreadsheets' day numbers and dates such as 200603151420 fall outside.
const (
	firstUnixTime = 315_532_800
	lastUnixTime  = 9_999_999_999
)

var (
	errNotTime       = errors.New("is not a TIMESTAMPTZ" + timeAdvice)
	errAmbiguousDate = errors.New("could be day first or month first" + timeAdvice)
	errNotUnixTime   = errors.New("is not a Unix time from 1980 to 2286, nor a date such as 20060315" + timeAdvice +
		" (%s for Unix seconds of any size)")

	earliest = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	latest   = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() - 1

	numericDate = regexp.MustCompile(`^(\d{1,2}|\d{4})([-/.])(\d{1,2})([-/.])(\d{4}|\d{1,2})` +
		`(?:(?:T|,? +)(\d{1,2})[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?[ \x{202f}]?(?i:([ap])m)? ` +
		`?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?(?: UTC)?)?$`)

	trailingZone = regexp.MustCompile(`^(.*:\d\d.*?) +([A-Z]{1,5})$`)

	leapSecond = regexp.MustCompile(`^(.*?\d:\d\d):60(?:[.,]\d+)?((?:[^\d:].*)?)$`)

	wordLayouts = []string{
		"Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 MST", "Mon, 2 Jan 2006 15:04:05",
		"Mon, 2 Jan 2006 15:04",
		time.RFC850, time.ANSIC, time.UnixDate, time.RubyDate,
		accessLayout, "2 Jan 2006 15:04:05", "2 Jan 2006 15:04", "2 Jan 2006", "2-Jan-2006 15:04:05", "2-Jan-2006",
		"2 January 2006", "Jan 2, 2006 15:04:05", "Jan 2, 2006", "January 2, 2006", "20060102T150405Z0700",
		"20060102T150405", time.Stamp,
		"Jan 2 2006 15:04:05", "2006 Jan 2 15:04:05",
	}

	// noZone marks the times that Go parsed without finding a zone. No text has its offset.
	noZone = time.FixedZone("", 1)
)

// Parse reads a time.
func (t *Times) Parse(text string) (time.Time, error) {
	micros, err := t.parse([]byte(text))
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", refusal.Excerpt(text), err)
	}
	return time.UnixMicro(micros).UTC(), nil
}

// parse returns microseconds since 1970.
func (t *Times) parse(b []byte) (int64, error) {
	// The usual time needs none of the rest.
	if len(b) > 0 && b[len(b)-1] == 'Z' && t.Layout == "" {
		if micros, ok := schema.ParseISOTime(b, time.UTC); ok {
			return micros, nil
		}
	}
	w, err := t.parseAny(b)
	if err != nil && len(b) <= 64 && errors.Is(err, errNotTime) {
		m := trailingZone.FindSubmatch(b)
		if m != nil && string(m[2]) != "AM" && string(m[2]) != "PM" {
			w, err = t.parseAny(m[1])
			if w.absolute || w.zoneName != "" {
				err = errNotTime
			}
			w.zoneName = string(m[2])
		}
		if errors.Is(err, errNotTime) && leapSecond.Match(b) {
			return t.parse(leapSecond.ReplaceAll(b, []byte("$1:59.999999$2")))
		}
	}
	if err != nil {
		return 0, err
	}
	micros, err := t.instant(w)
	if err == nil && (micros < earliest || micros > latest) {
		err = errNotTime
	}
	return micros, err
}

// changesNothing reports whether a time is read as it would be without t: it has an offset, or counts from 1970.
func (t *Times) changesNothing(f *Field) bool {
	b := f.Text
	if f.Kind == Number {
		return t.Layout == "" && !startsWithYear(b)
	}
	return t.Layout == "" && len(b) > len(time.DateTime) && b[4] == '-' &&
		(b[len(b)-1] == 'Z' || b[len(b)-3] == ':' && (b[len(b)-6] == '+' || b[len(b)-6] == '-'))
}

func (t *Times) parseAny(b []byte) (writtenTime, error) {
	if t.Layout != "" && t.Layout != unixSeconds {
		if w, ok := t.parseLayout(t.Layout, string(b)); ok {
			return w, nil
		}
	}
	if w, ok := parseISO(b); ok {
		return w, nil
	}
	if len(b) > 64 {
		return writtenTime{}, errNotTime
	}
	if isPlainNumber(b) {
		return t.parseNumber(b)
	}
	if layout := logLayout(b); layout != "" {
		if w, ok := t.parseLayout(layout, string(b)); ok {
			return w, nil
		}
	}
	m := numericDate.FindSubmatch(bytes.ToUpper(b))
	if m != nil && m[2][0] == m[4][0] {
		return t.parseNumericDate(m)
	}
	for _, layout := range wordLayouts {
		if w, ok := t.parseLayout(layout, string(b)); ok {
			return w, nil
		}
	}
	return writtenTime{}, errNotTime
}

// logLayout spares the times of syslog and of access logs a search through all layouts.
func logLayout(b []byte) string {
	switch {
	case len(b) < len(time.Stamp):
	case b[3] == ' ' && b[9] == ':':
		return time.Stamp
	case b[2] == '/' && b[6] == '/':
		return accessLayout
	}
	return ""
}

func parseISO(b []byte) (writtenTime, bool) {
	micros, ok := schema.ParseISOTime(b, time.UTC)
	hasOffset := ok && (b[len(b)-1] == 'Z' || schema.HasOffset(b))
	return writtenTime{micros: micros, absolute: hasOffset}, ok
}

func (t *Times) parseLayout(layout, text string) (w writtenTime, ok bool) {
	parsed, err := time.ParseInLocation(layout, text, noZone)
	if err != nil {
		return w, false
	}
	zone := time.UTC
	switch {
	case parsed.Location() == noZone:
	case strings.Contains(layout, "-07") || strings.Contains(layout, "Z07"):
		zone, w.absolute = parsed.Location(), true
	default:
		w.zoneName, _ = parsed.Zone()
	}
	in := func(year int) time.Time {
		return time.Date(year, parsed.Month(), parsed.Day(), parsed.Hour(), parsed.Minute(), parsed.Second(),
			parsed.Nanosecond(), zone)
	}
	if parsed.Year() > 0 {
		w.micros = in(parsed.Year()).UnixMicro()
		return w, true
	}
	// The latest year that is not in the future, allowing a day for clocks and zones.
	for year := t.Now.Year() + 1; !t.Now.IsZero() && year > t.Now.Year()-8; year-- {
		dated := in(year)
		if dated.Day() == parsed.Day() && dated.Before(t.Now.Add(24*time.Hour)) {
			w.micros = dated.UnixMicro()
			return w, true
		}
	}
	return w, false
}

// parseNumber reads a date without separators, or Unix time.
func (t *Times) parseNumber(b []byte) (writtenTime, error) {
	if w, ok := t.parseCompact(b); ok {
		return w, nil
	}
	if bytes.ContainsAny(b, "eE") {
		f, _ := parseFloat(b)
		b = strconv.AppendFloat(nil, f, 'f', 6, 64)
	}
	whole, fraction, _ := bytes.Cut(b, []byte("."))
	n, ok := parseInt(whole)
	if !ok {
		return writtenTime{}, errNotUnixTime
	}
	millionths, _ := parseDigits(append(bytes.Clone(fraction), "000000"...)[:6])
	if b[0] == '-' {
		millionths = -millionths
	}
	counts := func(perSecond int64) bool { return n/perSecond >= firstUnixTime && n/perSecond <= lastUnixTime }
	w := writtenTime{absolute: true}
	switch {
	case counts(1), n == 0 && millionths == 0, t.Layout == unixSeconds && n > -1e12 && n < 1e12:
		w.micros = n*1e6 + millionths
	case counts(1e3):
		w.micros = n*1e3 + millionths/1e3
	case counts(1e6):
		w.micros = n
	case counts(1e9):
		w.micros = n / 1e3
	default:
		return w, errNotUnixTime
	}
	return w, nil
}

// parseCompact reads 20060315, and that followed by a time to the minute, second, millisecond or microsecond.
func (t *Times) parseCompact(b []byte) (writtenTime, bool) {
	const layout = "20060102150405"
	if t.Layout == unixSeconds || !startsWithYear(b) {
		return writtenTime{}, false
	}
	switch whole, _, _ := bytes.Cut(b, []byte(".")); len(whole) {
	case 8, 12, 14:
		return t.parseLayout(layout[:len(whole)], string(b))
	case 17, 20:
		return t.parseLayout(layout, string(b[:len(layout)])+"."+string(b[len(layout):]))
	}
	return writtenTime{}, false
}

func startsWithYear(b []byte) bool {
	return bytes.HasPrefix(b, []byte("19")) || bytes.HasPrefix(b, []byte("20"))
}

// isCompactHour reports whether b is like 2006031514, which is also a Unix time in the 2030s.
func isCompactHour(b []byte) bool {
	const layout = "2006010215"
	if len(b) != len(layout) || !startsWithYear(b) {
		return false
	}
	_, err := time.Parse(layout, string(b))
	return err == nil
}

// parseNumericDate takes the groups of numericDate.
func (t *Times) parseNumericDate(m [][]byte) (writtenTime, error) {
	number := func(group int) int64 {
		n, _ := parseDigits(m[group])
		return n
	}
	year, month, day := number(1), number(3), number(5)
	if len(m[1]) != 4 {
		if len(m[5]) != 4 {
			return writtenTime{}, errNotTime // with a short year there are three readings
		}
		year, day = day, year
		switch {
		// Nobody writes the month first with dots.
		case t.Order == DayFirst, m[2][0] == '.', day == month, t.Order == EitherOrder && day > 12:
		case t.Order == MonthFirst, month > 12:
			month, day = day, month
		default:
			return writtenTime{}, errAmbiguousDate
		}
	}
	hour := number(6)
	if len(m[10]) > 0 {
		if hour > 12 {
			return writtenTime{}, errNotTime
		}
		if hour %= 12; m[10][0] == 'P' {
			hour += 12
		}
	}
	offset := strings.NewReplacer("UTC", "Z", "GMT", "Z").Replace(string(m[11]))
	iso := fmt.Appendf(nil, "%04d-%02d-%02dT%02d:%02d:%02d.%s0%s",
		year, month, day, hour, number(7), number(8), m[9], offset)
	if w, ok := parseISO(iso); ok {
		return w, nil
	}
	return writtenTime{}, errNotTime
}
