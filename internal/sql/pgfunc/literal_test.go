package pgfunc

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func stateOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.State
	}
	return ""
}

func TestParse(t *testing.T) {
	// In London it is already the 25th, and the clocks are about to go back.
	now := time.Date(2026, 10, 24, 23, 30, 0, 500_000_000, time.UTC)
	for _, c := range []struct{ typ, text, want string }{
		{"timestamptz", "now", "2026-10-24 23:30:00.5+00"},
		{"timestamp", " NOW ", "2026-10-25 00:30:00.5"},
		{"time", "now", "00:30:00.5"},
		{"date", "today", "2026-10-25"},
		{"timestamptz", "yesterday", "2026-10-23 23:00:00+00"},
		{"timestamptz", "tomorrow 09:00", "2026-10-26 09:00:00+00"},
		{"timestamptz", "2026-10-25 01:30", "2026-10-25 01:30:00+00"},
		{"timestamptz", "2026-07-25 00:00:00 PST", "2026-07-25 08:00:00+00"},
		{"timestamptz", "soon", badDatetime},
		{"date", "2026-02-29", datetimeOverflow},
		{"interval", "1.5 months 1h30m", "1 months 15 days 5400000000 microseconds"},
		{"bool", "Y", "true"},
		{"int2", "32768", numberOutOfRange},
		{"int8", " +007", "7"},
		{"float4", "0.1", "0.10000000149011612"},
		{"json", `{"b":1, "a":1e1}`, `{"b":1, "a":1e1}`},
		{"jsonb", `{"b":1, "a":1e1}`, `{"a": 10, "b": 1}`},
	} {
		got, err := Parse(c.typ, c.text, "Europe/London", now)
		if err != nil {
			got = stateOf(err)
		}
		if got != c.want {
			t.Errorf("%s %q: got %s, %v; want %s", c.typ, c.text, got, err, c.want)
		}
	}
	if _, err := cast("text", "date", Value{Text: "today"}, time.UTC); stateOf(err) != notSupported {
		t.Errorf("a cast of each row read 'today': %v", err)
	}
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		call func([]Value) (Value, error)
		want string
	}{
		{func(args []Value) (Value, error) { return args[0], nil }, internalError},
		{func([]Value) (Value, error) { return put(strings.Repeat("x", MaxResultBytes), nil) }, limitExceeded},
		{func([]Value) (Value, error) { return put(interval{days: 1 << 31}, nil) }, datetimeOverflow},
		{func([]Value) (Value, error) {
			return put(canonical(strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6)))
		}, "54001"},
		{
			func([]Value) (Value, error) {
				return put(timeSeries(time.UTC, -infinity, 0, interval{days: 1}))
			}, limitExceeded,
		},
	} {
		if _, err := (&Function{call: c.call}).Call(nil); stateOf(err) != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// Any query can call a function by the engine's name for it, with text that is no value of the type.
// It must then end, whatever it gives.
func TestNonsenseEnds(t *testing.T) {
	r := rand.New(rand.NewPCG(*seed, 0))
	texts := strings.Split(`||UTC|[|{"a":|[[,|"\|{"a"}|]|-|.|1e|x1|1..2|0|-0.0|\x80|9999999999999999999999`, "|")
	var value func(depth int) Value
	value = func(depth int) Value {
		v := Value{
			Text: texts[r.IntN(len(texts))],
			Word: []int64{0, 7, -1, math.MaxInt64, math.MinInt64, r.Int64()}[r.IntN(6)],
		}
		for range depth * r.IntN(8) {
			v.Items = append(v.Items, value(0))
		}
		return v
	}
	for _, f := range Functions {
		for range 25 {
			args := make([]Value, len(f.Params))
			for i := range args {
				args[i] = value(1)
			}
			if f.Zoned {
				args[0].Text = "Europe/London"
			}
			_, err := f.Call(args)
			if err != nil && stateOf(err) == "" {
				t.Errorf("%s: %v has no SQLSTATE", f.Signature, err)
			}
		}
	}
}
