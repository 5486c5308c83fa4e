package trino

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxYear is about where microseconds since 1970 overflow.
const maxYear = 290_000

// parseTime reads a date, which a time of day and a zone may follow.
func parseTime(text string) (schema.Value, error) {
	date, rest, _ := strings.Cut(text, " ")
	clock, zoneName, _ := strings.Cut(rest, " ")
	// Go reads only years of four digits, so the rest is read in a leap year.
	split := max(0, len(date)-len("-01-02"))
	year, err := strconv.Atoi(date[:split])
	if err != nil || max(year, -year) > maxYear {
		return schema.Value{}, errMalformed
	}
	t, err := time.Parse(time.DateTime, "2000"+date[split:]+" "+cmp.Or(clock, noTime))
	if err != nil {
		return schema.Value{}, errMalformed
	}
	zone, err := findZone(zoneName)
	if err != nil {
		return schema.Value{}, err
	}
	return schema.TimeValue(time.Date(year, t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(),
		t.Nanosecond(), zone)), nil
}

// zones has each *time.Location that was asked for, by name, since loading one reads a file.
var zones sync.Map

// findZone takes an offset or a name.
// With a name, the hour that repeats in autumn is ambiguous, and Trino sends no more.
func findZone(name string) (*time.Location, error) {
	if name == "" || name == "UTC" {
		return time.UTC, nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if t, err := time.Parse("-07:00", name); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

func parseClock(text string) (schema.Value, error) { return schema.TextValue(trimFraction(text)), nil }

func trimFraction(clock string) string {
	if !strings.Contains(clock, ".") {
		return clock
	}
	return strings.TrimSuffix(strings.TrimRight(clock, "0"), ".")
}

// parseDayInterval turns "-3 04:05:06.700" into "-3 days -04:05:06.7".
func parseDayInterval(text string) (schema.Value, error) {
	sign, text := cutSign(text)
	days, clock, ok := strings.Cut(text, " ")
	if !ok {
		return schema.Value{}, errMalformed
	}
	parts := appendUnit(nil, sign, days, "day")
	if clock = trimFraction(clock); clock != noTime {
		parts = append(parts, sign+clock)
	}
	return interval(parts), nil
}

// parseYearInterval turns "1-2" into "1 year 2 months".
func parseYearInterval(text string) (schema.Value, error) {
	sign, text := cutSign(text)
	years, months, ok := strings.Cut(text, "-")
	if !ok {
		return schema.Value{}, errMalformed
	}
	return interval(appendUnit(appendUnit(nil, sign, years, "year"), sign, months, "month")), nil
}

const noTime = "00:00:00"

func cutSign(text string) (sign, rest string) {
	rest = strings.TrimPrefix(text, "-")
	return text[:len(text)-len(rest)], rest
}

func appendUnit(parts []string, sign, count, unit string) []string {
	switch count {
	case "0":
		return parts
	case "1":
	default:
		unit += "s"
	}
	return append(parts, fmt.Sprintf("%s%s %s", sign, count, unit))
}

func interval(parts []string) schema.Value {
	if len(parts) == 0 {
		return schema.TextValue(noTime)
	}
	return schema.TextValue(strings.Join(parts, " "))
}
