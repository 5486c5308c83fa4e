package sqltree

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// The PostgreSQL port's functions. Those with a zone take it first.
const (
	pgTrunc      = "hitherto_pg_date_trunc_text_timestamptz_timestamptz"
	pgTruncIn    = "hitherto_pg_date_trunc_text_timestamptz_text_timestamptz"
	pgBin        = "hitherto_pg_date_bin_interval_timestamptz_timestamptz_timestamptz"
	pgPlus       = "hitherto_pg_plus_timestamptz_interval_timestamptz"
	pgMinus      = "hitherto_pg_minus_timestamptz_interval_timestamptz"
	pgDate       = "hitherto_pg_cast_timestamptz_date"
	pgEpochFloor = "hitherto_pg__epoch_floor_timestamptz_int8_int8"
	pgWall       = "hitherto_pg_cast_timestamptz_timestamp"
	pgWallIn     = "hitherto_pg_timezone_text_timestamptz_timestamp"
	pgWallTrunc  = "hitherto_pg_date_trunc_text_timestamp_timestamp"
	pgSeries     = "hitherto_pg_generate_series_timestamptz_timestamptz_interval_setof_timestamptz"
	pgFromEpoch  = "hitherto_pg_to_timestamp_float8_timestamptz"
)

// application is a function that has a curve, and the expression that it is applied to.
type application struct {
	argument node
	Curve
	from, to schema.Type
	function string
	steps    steps
}

// steps says that a function changes its value only every width from an origin, on the clocks of a zone.
// The width is 0 if that is not known.
type steps struct {
	width, origin int64
	zone          zone
}

// applied takes what tells the function from others.
func applied(argument node, c Curve, function ...any) *application {
	return &application{argument, c, schema.Timestamp, schema.Timestamp, fmt.Sprintln(function...), steps{}}
}

func (a *application) stepping(width, origin int64, z zone) *application {
	a.steps = steps{width, origin, z}
	return a
}

func (a *application) typed(from, to schema.Type) *application {
	a.from, a.to = from, to
	return a
}

// onWall is application for a wall time, to which functions do what they do to an instant in UTC.
func (p *planner) onWall(n node) *application {
	switch a := p.application(n, nil); {
	case castFrom(n, "DATE") != nil:
		return a.typed(wallType, dateType)
	case len(n.arguments()) == 2 && a.to == schema.Timestamp:
		return a.typed(wallType, wallType)
	}
	return nil
}

func (z zone) date(t node, name string) *application {
	return applied(t, z.shown(every(24*hour, 0)), "date", name).typed(schema.Timestamp, dateType).
		stepping(24*hour, 0, z)
}

// wall goes by whole minutes, as a search for the second would be slow.
func (z zone) wall(t node, name string) *application {
	return applied(t, z.shown(every(60*second, 0)), "wall", name).typed(schema.Timestamp, wallType).stepping(0, 0, z)
}

// application takes the query's own zone.
func (p *planner) application(n node, own zone) *application {
	name, arguments := schema.FoldCase(n.name()), n.arguments()
	if of := castFrom(n, "DATE"); of != nil {
		return own.date(of, "")
	}
	if of := castFrom(n, "TIMESTAMP"); of != nil {
		return own.wall(of, "")
	}
	if a := epochBucket(n); a != nil {
		return a
	}
	is := func(function string, count int) bool {
		return isCall(n, function, count) || count == 2 && isOperator(n, function)
	}
	switch {
	case is("+", 2) && isInterval(arguments[0]):
		return shifted(arguments[1], arguments[0], 1, own, "")
	case is("+", 2), is("-", 2):
		return shifted(arguments[0], arguments[1], signs[name], own, "")
	case is("date_trunc", 2):
		return truncation(arguments[1], stringOf(arguments[0]), own, time.Minute, "")
	case is("time_bucket", 2), is("time_bucket", 3):
		return p.bucket(arguments, own)
	case is("timezone", 2):
		if z, ok := p.zoneNamed(stringOf(arguments[0])); ok {
			return z.wall(arguments[1], stringOf(arguments[0]))
		}
	case is(pgWallTrunc, 2):
		return truncation(arguments[1], stringOf(arguments[0]), nil, 0, "")
	case is("to_timestamp", 1), is(pgFromEpoch, 1):
		return applied(withoutNumericCasts(arguments[0]), Curve{
			Least:    func(seconds int64) int64 { return seconds * second },
			Earliest: func(t int64) int64 { return t/second - 1 },
		}, "instant").typed(secondsType, schema.Timestamp)
	case is(pgBin, 3):
		width, ok := intervalOf(arguments[0])
		origin, known := p.instant(arguments[2])
		if ok && known && width.months == 0 && width.nominal() > 0 {
			return applied(arguments[1], binned(every(width.nominal(), origin.Word)), name, width, origin.Word).
				stepping(width.nominal(), origin.Word, nil)
		}
	// As an argument, an abbreviation or an offset means something else than as a setting.
	case is(pgWallIn, 2) && isZoneName(stringOf(arguments[0])):
		return inPostgresZone(pgWall, arguments)
	case is(pgTruncIn, 3) && isZoneName(stringOf(arguments[2])):
		return inPostgresZone(pgTrunc, []node{arguments[2], arguments[0], arguments[1]})
	case is(pgTrunc, 3), is(pgPlus, 3), is(pgMinus, 3), is(pgDate, 2), is(pgWall, 2):
		return inPostgresZone(name, arguments)
	}
	return nil
}

func inPostgresZone(function string, arguments []node) *application {
	name := stringOf(arguments[0])
	location, err := pgfunc.LoadZone(name)
	if err != nil || name == "" {
		return nil
	}
	switch z := zone(schema.ClocksOf(location)); function {
	case pgTrunc:
		return truncation(arguments[2], stringOf(arguments[1]), z, time.Hour, name)
	case pgPlus:
		return shifted(arguments[1], arguments[2], 1, z, name)
	case pgMinus:
		return shifted(arguments[1], arguments[2], -1, z, name)
	case pgWall:
		return z.wall(arguments[1], "port "+name)
	default:
		return z.date(arguments[1], "port "+name)
	}
}

func isZoneName(name string) bool { return name == "UTC" || strings.Contains(name, "/") }

// zoneNamed returns one that is an argument of the engine's own functions.
func (p *planner) zoneNamed(name string) (zone, bool) {
	if !isZoneName(name) || p.Engine == nil {
		return nil, false
	}
	clocks, err := p.Engine.Clocks(name)
	return zone(clocks), err == nil
}

func isInterval(n node) bool {
	_, ok := intervalOf(n)
	return ok
}

func shifted(t, by node, sign int64, z zone, zoneName string) *application {
	length, ok := intervalOf(by)
	if !ok || length.months != 0 {
		return nil
	}
	length = length.times(sign)
	return applied(t, z.later(length), "+", length, zoneName)
}

// truncation is date_trunc. Up to some unit, it leaves a time in the offset that it has.
func truncation(t node, unit string, z zone, keepsOffset time.Duration, zoneName string) *application {
	width, ok := units[strings.TrimSuffix(strings.ToLower(unit), "s")]
	switch {
	case !ok:
		return nil
	case width.months == 0 && width.nominal() <= keepsOffset.Microseconds():
		return applied(t, z.trimmed(width.micros), "date_trunc", width, zoneName).stepping(width.micros, 0, z)
	}
	return applied(t, z.truncated(width.grid()), "date_trunc", width, zoneName).
		stepping(cmp.Or(width.micros, 24*hour), 0, z)
}

// bucket is time_bucket, whose third argument may be a zone or an origin.
func (p *planner) bucket(arguments []node, z zone) *application {
	width, ok := intervalOf(arguments[0])
	if !ok {
		width, ok = parseInterval(stringOf(arguments[0]))
	}
	var third string
	origin, isElapsed := z.instant(bucketOrigin), width == interval{micros: width.micros}
	if len(arguments) == 3 {
		third = stringOf(arguments[2])
		if named, known := p.zoneNamed(third); known {
			z, origin = named, named.instant(bucketOrigin)
		} else {
			given, known := p.instant(arguments[2])
			origin, ok = given.Word, ok && known && isElapsed
		}
	}
	switch {
	case !ok || !width.isWidth():
		return nil
	case isElapsed:
		return applied(arguments[1], binned(every(width.micros, origin)), "time_bucket", width, origin).
			stepping(width.micros, origin, nil)
	}
	return applied(arguments[1], z.truncated(width.grid()), "time_bucket", width, third).stepping(24*hour, 0, z)
}

// epochBucket reads floor(epoch(t) / n) * n, which is how dashboards make their buckets.
func epochBucket(n node) *application {
	if n = withoutNumericCasts(n); !isOperator(n, "*") {
		return nil
	}
	quotient, width := withoutNumericCasts(n.arguments()[0]), wholeNumber(n.arguments()[1])
	var t, divisor node
	switch inner := quotient.arguments(); {
	case isCall(quotient, pgEpochFloor, 2):
		t, divisor = inner[0], inner[1]
	case isCall(quotient, "floor", 1) && isOperator(inner[0], "/"):
		t, divisor = epochOf(inner[0].arguments()[0]), inner[0].arguments()[1]
	}
	if t == nil || width <= 0 || width != wholeNumber(divisor) {
		return nil
	}
	return applied(t, Curve{
		Least: func(t int64) int64 { return every(width*second, 0)(t) / second },
		// A quotient may be rounded up to a whole number.
		Earliest: func(seconds int64) int64 { return seconds*second - 1 },
	}, "epoch", width).typed(schema.Timestamp, secondsType).stepping(width*second, 0, nil)
}

// epochOf returns the argument of epoch(), or nil.
func epochOf(n node) node {
	switch arguments := n.arguments(); {
	case isCall(n, "epoch", 1):
		return arguments[0]
	case isCall(n, "date_part", 2) && strings.EqualFold(stringOf(arguments[0]), "epoch"):
		return arguments[1]
	}
	return nil
}

// withoutNumericCasts strips those that leave a count of seconds as it is.
func withoutNumericCasts(n node) node {
	for n.text("type") == "OPERATOR_CAST" &&
		slices.Contains([]string{"DECIMAL", "BIGINT", "DOUBLE"}, strings.ToUpper(n.child("type_expr").name())) {
		n = n.child("child")
	}
	return n
}

// wholeNumber returns a constant's value, or 0 if it is no such number, or a large one.
func wholeNumber(n node) int64 {
	number, err := strconv.ParseInt(withoutNumericCasts(n).child("literal").text("text"), 10, 32)
	if err != nil {
		return 0
	}
	return number
}

// stringOf returns the text of a constant string, or "".
func stringOf(n node) string {
	if literal := n.child("literal"); literal.text("kind") == "STRING" {
		return literal.text("text")
	}
	return ""
}
