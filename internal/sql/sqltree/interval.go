package sqltree

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// interval has parts whose lengths depend on the month and the zone.
type interval struct{ months, days, micros int64 }

var units = map[string]interval{
	"microsecond": {micros: 1}, "millisecond": {micros: 1000}, "second": {micros: second},
	"minute": {micros: 60 * second}, "hour": {micros: hour},
	"day": {days: 1}, "week": {days: 7}, "month": {months: 1}, "quarter": {months: 3}, "year": {months: 12},
}

var (
	abbreviations = map[string]string{
		"ms": "millisecond", "s": "second", "sec": "second", "secs": "second",
		"m": "minute", "min": "minute", "mins": "minute", "h": "hour", "d": "day",
	}
	intervalPart = regexp.MustCompile(`^(-?\d{1,15}) ?([a-z]+) ?`)
	clockPart    = regexp.MustCompile(`(^| )(\d+):(\d\d):(\d\d)$`)
	signs        = map[string]int64{"+": 1, "-": -1}
)

// longest keeps sums of times and intervals from overflowing.
const longest = 1000 * 366 * 24 * hour

func (i interval) times(n int64) interval { return interval{i.months * n, i.days * n, i.micros * n} }

// nominal returns the length in UTC, if there are no months.
func (i interval) nominal() int64 { return i.days*24*hour + i.micros }

// isWidth reports whether just one part is set, and is positive.
func (i interval) isWidth() bool {
	parts := slices.Sorted(slices.Values([]int64{i.months, i.days, i.micros}))
	return parts[0] == 0 && parts[1] == 0 && parts[2] > 0
}

// grid returns that of buckets of this width, in UTC.
func (i interval) grid() grid {
	if i.months > 0 {
		return everyMonths(i.months)
	}
	return every(i.nominal(), bucketOrigin)
}

// intervalOf reads INTERVAL '5 minutes' and INTERVAL 5 MINUTE. Other ways to write one are left to the engine.
func intervalOf(n node) (interval, bool) {
	text := stringOf(castFrom(n, "INTERVAL"))
	unit, ok := strings.CutPrefix(n.name(), "to_")
	if ok && isCall(n, n.name(), 1) {
		count := n.arguments()[0]
		if whole := castFrom(count, "BIGINT", "INTEGER"); isCall(whole, "trunc", 1) {
			count = whole.arguments()[0]
		}
		text = castFrom(count, "DOUBLE").child("literal").text("text") + unit
	}
	return parseInterval(text)
}

func parseInterval(text string) (sum interval, ok bool) {
	if len(text) > 100 { // so that its parts cannot add up to an overflow either
		return sum, false
	}
	text = clockPart.ReplaceAllString(strings.ToLower(text), "$1${2}h ${3}m ${4}s")
	for text != "" || !ok {
		parts := intervalPart.FindStringSubmatch(text)
		if parts == nil {
			return sum, false
		}
		count, _ := strconv.ParseInt(parts[1], 10, 64) // the pattern has checked it
		unit, known := units[cmp.Or(abbreviations[parts[2]], strings.TrimSuffix(parts[2], "s"))]
		if !known || max(count, -count) > longest/(unit.months*31*24*hour+unit.nominal()) {
			return sum, false
		}
		part := unit.times(count)
		sum = interval{sum.months + part.months, sum.days + part.days, sum.micros + part.micros}
		text, ok = text[len(parts[0]):], true
	}
	return sum, true
}

// spanOf returns the length of an interval in UTC, or 0 if that is not known.
func spanOf(n node) int64 {
	i, ok := intervalOf(n)
	if ok && i.isWidth() {
		return i.nominal()
	}
	return 0
}

// castFrom returns what is cast to one of some types, or nil.
func castFrom(n node, types ...string) node {
	for _, name := range types {
		if n.text("type") == "OPERATOR_CAST" && n.only("child", "type_expr") &&
			n.child("type_expr").only("type_name", "qualified_name") &&
			strings.EqualFold(n.child("type_expr").name(), name) {
			return n.child("child")
		}
	}
	return nil
}

// instant is constant for the usual bounds of a range of time, such as now() - INTERVAL 1 HOUR, which so cost
// a query no calls to the engine.
func (p *planner) instant(n node) (schema.Value, bool) {
	sign := signs[n.name()]
	switch {
	case n.text("class") == "FUNCTION" && clockType(n) == "TIMESTAMPTZ" && isCall(n, schema.FoldCase(n.name()), 0):
		return p.Now, !p.Now.IsNull()
	case castFrom(n, "TIMESTAMPTZ") != nil:
		v, ok := p.literal(n, schema.Timestamp)
		return v, ok && !v.IsNull()
	case sign == 0 || !isOperator(n, n.name()):
		return schema.Value{}, false
	}
	v, known := p.instant(n.arguments()[0])
	by, ok := intervalOf(n.arguments()[1])
	v.Word += sign * by.nominal()
	// Before the Gregorian calendar, the engine's days are not plain either.
	return v, known && ok && by.months == 0 && (by.days == 0 || p.Clocks == nil) &&
		1600 < v.Time().Year() && v.Time().Year() <= 9999
}
