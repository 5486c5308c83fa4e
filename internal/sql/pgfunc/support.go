package pgfunc

import (
	"math"
	"regexp"
	"strings"
)

func init() {
	// _json_key makes the key of an object from any scalar.
	fn1("_json_key(text) text", func(value string) (string, error) {
		switch {
		case value == "null" || value[0] == '{' || value[0] == '[':
			return "", Errorf(badParameter, "the key of an object must be a scalar, and not NULL")
		case value[0] == '"':
			return value, nil
		}
		return `"` + value + `"`, nil
	})
	fn1("_read_uuid(text) text", ParseUUID)
	fn1("_epoch_micros(timestamp) int8", epochMicros[timestamp])
	fn1("_epoch_micros(timestamptz) int8", epochMicros[instant])
	fn2("_epoch_floor(timestamp, int8) int8", epochFloor[timestamp])
	fn2("_epoch_floor(timestamptz, int8) int8", epochFloor[instant])
	fn2("_round_seconds(timestamp, int4) timestamp", roundSeconds[timestamp])
	fn2("_round_seconds(timestamptz, int4) timestamptz", roundSeconds[instant])
}

// roundSeconds is the cast to a precision. A half goes away from the year 2000.
func roundSeconds[T moment](t T, places int64) (T, error) {
	const year2000 = 946_684_800_000_000
	if isInfinite(t) || places < 0 {
		return t, nil
	}
	unit, since := T(math.Pow10(6-int(places))), t-year2000
	return inYears(year2000 + (since+max(-1, min(1, since))*(unit/2))/unit*unit)
}

func epochMicros[T moment](t T) (int64, error) {
	if isInfinite(t) {
		return 0, Errorf(notSupported, "the epoch of an infinite time is not supported here; use date_part")
	}
	return int64(t), nil
}

// epochFloor is floor(extract(epoch FROM t) / seconds).
func epochFloor[T moment](t T, seconds int64) (int64, error) {
	micros, err := epochMicros(t)
	if seconds <= 0 || seconds > math.MaxInt32 {
		return 0, Errorf(notSupported, "a bucket cannot have %d seconds", seconds)
	}
	return (micros - floorMod(micros, seconds*1e6)) / (seconds * 1e6), err
}

var uuidSpelling = regexp.MustCompile(`^(?:[[:xdigit:]]{4}-?){7}[[:xdigit:]]{4}$`)

// ParseUUID reads a literal, and returns its digits.
func ParseUUID(text string) (string, error) {
	digits := text
	if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		digits = text[1 : len(text)-1]
	}
	if !uuidSpelling.MatchString(digits) {
		return "", invalidInput(badText, "uuid", text)
	}
	return strings.ReplaceAll(digits, "-", ""), nil
}
