package sqltree

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const day = 24 * time.Hour

// units are those that are always as long in UTC.
var units = map[string]time.Duration{"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day}

var intervalText = regexp.MustCompile(`^(\d{1,5}) ?(second|minute|hour|day)s?$`)

// span is the length of an interval. One that is inDays has that length only in UTC.
type span struct {
	time.Duration
	inDays bool
}

// spanOf reads INTERVAL '5 minutes' and INTERVAL 5 MINUTE. Other ways to write one are left to the engine.
func spanOf(n node) (span, bool) {
	text := castFrom(n, "INTERVAL").child("literal").text("text")
	unit, ok := strings.CutPrefix(n.name(), "to_")
	if ok && isCall(n, n.name(), 1) {
		if whole := castFrom(n.arguments()[0], "BIGINT", "INTEGER"); isCall(whole, "trunc", 1) {
			text = castFrom(whole.arguments()[0], "DOUBLE").child("literal").text("text") + unit
		}
	}
	parts := intervalText.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return span{}, false
	}
	count, _ := strconv.Atoi(parts[1]) // the pattern has checked it
	return span{time.Duration(count) * units[parts[2]], parts[2] == "day"}, true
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
	sign := map[string]int64{"+": 1, "-": -1}[n.name()]
	switch {
	case n.text("class") == "FUNCTION" && clockType(n) == "TIMESTAMPTZ" && isCall(n, schema.FoldCase(n.name()), 0):
		return p.Now, !p.Now.IsNull()
	case castFrom(n, "TIMESTAMPTZ") != nil:
		v, ok := p.literal(n, schema.Timestamp)
		return v, ok && !v.IsNull()
	case sign == 0 || len(n.list("arguments")) != 2 ||
		!n.only("function_name", "qualified_name", "arguments", "is_operator", "order_bys"):
		return schema.Value{}, false
	}
	v, known := p.instant(n.arguments()[0])
	s, ok := spanOf(n.arguments()[1])
	v.Word += sign * s.Microseconds()
	// Before the Gregorian calendar, the engine's days are not plain either.
	return v, known && ok && (!s.inDays || p.Clocks == nil) && 1600 < v.Time().Year() && v.Time().Year() <= 9999
}
