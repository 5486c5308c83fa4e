package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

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
	// Layout is tried first, if set. See ParseLayout.
	Layout string
	Order  DateOrder
	// Now places times that have no year. Without it they are refused.
	Now time.Time
}

var (
	errNotTime       = errors.New("is not a TIMESTAMPTZ")
	errAmbiguousDate = errors.New("could be day first or month first")

	earliest = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	latest   = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() - 1

	numericDate = regexp.MustCompile(`^(\d{1,2}|\d{4})([-/.])(\d{1,2})([-/.])(\d{4}|\d{1,2})` +
		`(?:(?:T|,? +)(\d{1,2})[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?[ \x{202f}]?(?i:([ap])m)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?(?: UTC)?)?$`)

	wordLayouts = []string{
		time.RFC1123Z, time.RFC1123, "Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 MST", time.RFC850, time.ANSIC, time.UnixDate, time.RubyDate,
		"02/Jan/2006:15:04:05 -0700", "2 Jan 2006 15:04:05", "2 Jan 2006 15:04", "2 Jan 2006", "2-Jan-2006 15:04:05", "2-Jan-2006",
		"2 January 2006", "Jan 2, 2006 15:04:05", "Jan 2, 2006", "January 2, 2006", "20060102T150405Z0700", "20060102T150405", time.Stamp,
	}
)

// parse returns microseconds since 1970.
func (t *Times) parse(b []byte) (int64, error) {
	micros, err := t.parseAny(b)
	if err == nil && (micros < earliest || micros > latest) {
		err = errNotTime
	}
	return micros, err
}

func (t *Times) parseAny(b []byte) (int64, error) {
	zone := cmp.Or(t.Zone, time.UTC)
	if t.Layout != "" {
		if micros, ok := t.parseLayout(t.Layout, string(b), zone); ok {
			return micros, nil
		}
	}
	if micros, ok := schema.ParseISOTime(b, zone); ok {
		return micros, nil
	}
	if len(b) > 64 {
		return 0, errNotTime
	}
	if isPlainNumber(b) {
		return t.parseNumber(b, zone)
	}
	if m := numericDate.FindSubmatch(bytes.ToUpper(b)); m != nil && m[2][0] == m[4][0] {
		return t.parseNumericDate(m, zone)
	}
	for _, layout := range wordLayouts {
		if micros, ok := t.parseLayout(layout, string(b), zone); ok {
			return micros, nil
		}
	}
	return 0, errNotTime
}

func (t *Times) parseLayout(layout, text string, zone *time.Location) (int64, bool) {
	parsed, err := time.ParseInLocation(layout, text, zone)
	if err != nil {
		return 0, false
	}
	// Go takes an abbreviation that it does not know for UTC, which would shift the time.
	if name, offset := parsed.Zone(); parsed.Location() != zone && offset == 0 && name != "" && name != "UTC" && name != "GMT" {
		return 0, false
	}
	if parsed.Year() > 0 {
		return parsed.UnixMicro(), true
	}
	// The latest year that is not in the future, allowing a day for clocks and zones.
	for year := t.Now.Year() + 1; !t.Now.IsZero() && year > t.Now.Year()-8; year-- {
		dated := time.Date(year, parsed.Month(), parsed.Day(), parsed.Hour(), parsed.Minute(), parsed.Second(), parsed.Nanosecond(), parsed.Location())
		if dated.Day() == parsed.Day() && dated.Before(t.Now.Add(24*time.Hour)) {
			return dated.UnixMicro(), true
		}
	}
	return 0, false
}

// parseNumber reads Unix time. Its size tells the unit, for any time from March 1973 to the year 5138.
func (t *Times) parseNumber(b []byte, zone *time.Location) (int64, error) {
	// 20060315 and 20060315142005 are dates, not a day in 1970 or in 2605.
	if text := string(b); (len(b) == 8 || len(b) == 14) && text >= "19" && text < "21" {
		if micros, ok := t.parseLayout("20060102150405"[:len(b)], text, zone); ok {
			return micros, nil
		}
	}
	if f, _ := parseFloat(b); bytes.ContainsAny(b, "eE") {
		b = strconv.AppendFloat(nil, f, 'f', 6, 64)
	}
	whole, fraction, _ := bytes.Cut(b, []byte("."))
	n, ok := parseInt(whole)
	if !ok {
		return 0, errNotTime
	}
	millionths, _ := parseDigits(append(bytes.Clone(fraction), "000000"...)[:6])
	if b[0] == '-' {
		millionths = -millionths
	}
	switch size := max(n, -n); {
	case size < 0:
		return 0, errNotTime
	case size < 1e11:
		return n*1e6 + millionths, nil
	case size < 1e14:
		return n*1e3 + millionths/1e3, nil
	case size < 1e17:
		return n, nil
	}
	return n / 1e3, nil
}

// parseNumericDate takes the groups of numericDate.
func (t *Times) parseNumericDate(m [][]byte, zone *time.Location) (int64, error) {
	number := func(group int) int64 {
		n, _ := parseDigits(m[group])
		return n
	}
	year, month, day := number(1), number(3), number(5)
	if len(m[1]) != 4 {
		if len(m[5]) != 4 {
			return 0, errNotTime // with a short year there are three readings
		}
		year, day = day, year
		switch {
		// Nobody writes the month first with dots.
		case t.Order == DayFirst, m[2][0] == '.', day == month, t.Order == EitherOrder && day > 12:
		case t.Order == MonthFirst, month > 12:
			month, day = day, month
		default:
			return 0, errAmbiguousDate
		}
	}
	hour := number(6)
	if len(m[10]) > 0 {
		if hour > 12 {
			return 0, errNotTime
		}
		if hour %= 12; m[10][0] == 'P' {
			hour += 12
		}
	}
	offset := strings.NewReplacer("UTC", "Z", "GMT", "Z").Replace(string(m[11]))
	iso := fmt.Appendf(nil, "%04d-%02d-%02dT%02d:%02d:%02d.%s0%s", year, month, day, hour, number(7), number(8), m[9], offset)
	if micros, ok := schema.ParseISOTime(iso, zone); ok {
		return micros, nil
	}
	return 0, errNotTime
}

var strftime = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "1", 'd': "2", 'e': "_2", 'j': "002", 'b': "Jan", 'B': "January", 'a': "Mon", 'A': "Monday",
	'H': "15", 'I': "3", 'M': "04", 'S': "05", 'f': "999999999", 'p': "PM", 'z': "Z0700", 'Z': "MST",
	'F': "2006-01-02", 'T': "15:04:05", '%': "%",
}

// ParseLayout returns the Layout for a time format, which is in strftime's
// notation (%d/%m/%Y %H:%M) or already in Go's (02/01/2006 15:04).
func ParseLayout(format string) (string, error) {
	if !strings.Contains(format, "%") {
		if time.Unix(0, 0).UTC().Format(format) == format {
			return "", fmt.Errorf("%q names no part of a time; write it like %%d/%%m/%%Y %%H:%%M:%%S", format)
		}
		return format, nil
	}
	var layout strings.Builder
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			layout.WriteByte(format[i])
			continue
		}
		if i++; i == len(format) || strftime[format[i]] == "" {
			return "", fmt.Errorf("%q has an unknown directive at %q", format, format[i-1:])
		}
		// Where fields touch, only fixed widths can tell them apart.
		part := strftime[format[i]]
		if touches := i > 2 && format[i-3] == '%' || strings.HasPrefix(format[i+1:], "%"); touches && len(part) == 1 && part != "%" {
			part = "0" + part
		}
		layout.WriteString(part)
	}
	return layout.String(), nil
}
