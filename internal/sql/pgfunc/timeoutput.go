package pgfunc

import (
	"bytes"
	"strconv"
	"time"
)

func init() {
	fn1("::(date) text", dateText)
	fn1("::(time) text", clockText)
	fn1("::(timestamp) text", timestampText)
	fn2("::(timestamptz) text", instantText)
	fn1("::(interval) text", intervalText)
}

func dateText(d date) (string, error) {
	text, err := timestampText(d.midnight())
	return text[:min(len(text), len(time.DateOnly))], err
}

func clockText(c clock) (string, error) {
	return string(appendClock(make([]byte, 0, 32), uint64(c))), nil
}

func timestampText(t timestamp) (string, error) {
	text, err := appendTimestamp(make([]byte, 0, 32), t)
	return string(text), err
}

func instantText(zone *time.Location, t instant) (string, error) {
	wall, err := toWall(zone, t)
	if err != nil {
		return "", err
	}
	text, err := appendTimestamp(make([]byte, 0, 40), wall)
	if !isInfinite(t) {
		text = appendOffset(text, int((wall-timestamp(t))/perSecond))
	}
	return string(text), err
}

func appendTimestamp(dst []byte, t timestamp) ([]byte, error) {
	switch t {
	case infinity:
		return append(dst, "infinity"...), nil
	case -infinity:
		return append(dst, "-infinity"...), nil
	}
	_, err := inYears(t)
	return appendClock(t.civil().AppendFormat(dst, "2006-01-02 "), uint64(t.clock())), err
}

func appendClock(dst []byte, micros uint64) []byte {
	dst = appendPadded(dst, int64(micros/perHour), 2)
	dst = appendPadded(append(dst, ':'), int64(micros/perMinute%60), 2)
	dst = appendPadded(append(dst, ':'), int64(micros/perSecond%60), 2)
	if micros%perSecond != 0 {
		dst = bytes.TrimRight(appendPadded(append(dst, '.'), int64(micros%perSecond), 6), "0")
	}
	return dst
}

// intervalText is in IntervalStyle postgres, where a positive part has a sign if the part before it is negative.
func intervalText(i interval) (string, error) {
	text, afterNegative := make([]byte, 0, 80), false
	start := func(n int64) (size uint64) {
		if len(text) > 0 {
			text = append(text, ' ')
		}
		if size = uint64(n); n < 0 {
			text, size = append(text, '-'), -size
		} else if afterNegative {
			text = append(text, '+')
		}
		afterNegative = n < 0
		return size
	}
	for part, n := range [...]int64{i.months / 12, i.months % 12, i.days} {
		if n != 0 {
			size := start(n)
			text = append(strconv.AppendUint(text, size, 10), [...]string{" year", " mon", " day"}[part]...)
			if n != 1 {
				text = append(text, 's')
			}
		}
	}
	if i.micros != 0 || len(text) == 0 {
		size := start(i.micros)
		text = appendClock(text, size)
	}
	return string(text), nil
}
