// Package duration reads and prints lengths of time as users write them.
package duration

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// Parse reads a duration such as 200ms, 5m, 1h30m, 30d or 2y, where a year is 365 days. It refuses negative ones.
func Parse(text string) (time.Duration, error) {
	bad := fmt.Errorf("%q is not a duration such as 200ms, 5m or 30d", text)
	var total time.Duration
	rest := text
	for _, unit := range []struct {
		name   string
		length time.Duration
	}{{"y", year}, {"d", day}} {
		count, after, ok := strings.Cut(rest, unit.name)
		if !ok {
			continue
		}
		n, err := strconv.ParseFloat(count, 64)
		if err != nil || !(n >= 0 && float64(total)+n*float64(unit.length) < math.MaxInt64) {
			return 0, bad
		}
		if total, rest = total+time.Duration(n*float64(unit.length)), after; rest == "" {
			return total, nil
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || total+d < 0 {
		return 0, bad
	}
	return total + d, nil
}

// Exact prints d as briefly as Parse can read it back: 200ms, 1h30m, 30d.
func Exact(d time.Duration) string {
	if d >= day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	text := d.String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeros) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// Approx prints d for people, in at most two units: 3 ms, 20m, 2d 21h.
func Approx(d time.Duration) string {
	two := func(big, small time.Duration, bigName, smallName string) string {
		if rest := d % big / small; rest > 0 {
			return fmt.Sprintf("%d%s %d%s", d/big, bigName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/big, bigName)
	}
	switch {
	case d <= 0:
		return "0s"
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(1, d.Round(time.Millisecond).Milliseconds()))
	case d < 10*time.Second:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", d.Seconds()), ".0") + "s"
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return two(time.Minute, time.Second, "m", "s")
	case d < day:
		return two(time.Hour, time.Minute, "h", "m")
	case d < year:
		return two(day, time.Hour, "d", "h")
	}
	return two(year, day, "y", "d")
}
