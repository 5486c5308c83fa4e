package pgfunc

import (
	"fmt"
	"strconv"
	"time"
)

// Parse reads a literal as PostgreSQL does, and returns text that the engine's CAST reads as the same value.
// The zone is the session's TimeZone, and now gives the meaning of 'now', 'today', 'yesterday' and 'tomorrow'.
func Parse(typ, text, zone string, now time.Time) (string, error) {
	location, err := LoadZone(zone)
	if err != nil {
		return "", err
	}
	switch now = now.In(location); typ {
	case "bool":
		b, err := ParseBool(text)
		return strconv.FormatBool(b), err
	case "int2", "int4", "int8":
		n, err := readInt(text, 8*int(typ[3]-'0'))
		return strconv.FormatInt(n, 10), err
	case "float4", "float8":
		f, err := readFloat(text, 8*int(typ[5]-'0'))
		return FloatText(f, 64), err
	case "date":
		return then(dateText)(readDate(text, now))
	case "time":
		return then(clockText)(readClock(text, now))
	case "timestamp":
		return then(timestampText)(readTimestamp(text, now))
	case "timestamptz":
		return then(func(t instant) (string, error) {
			return instantText(time.UTC, t)
		})(readInstant(location, text, now))
	case "interval":
		i, err := readInterval(text)
		return fmt.Sprintf("%d months %d days %d microseconds", i.months, i.days, i.micros), err
	case "json":
		return readJSON(text)
	case "jsonb":
		return readJSONB(text)
	}
	return "", Errorf(notSupported, "a literal of type %s is not supported", typ)
}

func then[T any](spell func(T) (string, error)) func(T, error) (string, error) {
	return func(value T, err error) (string, error) {
		if err != nil {
			return "", err
		}
		return spell(value)
	}
}
