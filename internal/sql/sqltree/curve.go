package sqltree

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Curve is what is known of a function of time that rises, but for where the clocks are set back.
// Times are in microseconds since 1970.
type Curve struct {
	// Least returns a value that the function never falls below, from a time on.
	Least func(t int64) int64
	// Earliest returns a time before which the function is always below a value.
	Earliest func(value int64) int64
	// skips, if it is set, reports whether the function is sure never to have a value.
	skips func(value int64) bool
}

const (
	second = int64(time.Second / time.Microsecond)
	hour   = 3600 * second
	// longestChange is more than any zone moves its clocks by, and shorter than the time between two changes.
	longestChange = 3 * hour
)

// time_bucket counts from this Monday, and its months from this year.
var bucketOrigin = time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC).UnixMicro()

// A grid returns the start of the cell that has a time.
type grid func(t int64) int64

func every(width, origin int64) grid {
	return func(t int64) int64 { return t - ((t-origin)%width+width)%width }
}

func everyMonths(months int64) grid {
	return func(t int64) int64 {
		year, month, _ := time.UnixMicro(t).UTC().Date()
		start := every(months, 0)(int64(year-2000)*12 + int64(month-1))
		return time.Date(2000, time.Month(start+1), 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	}
}

// zone is schema.Clocks, and likewise UTC if it is nil.
type zone schema.Clocks

func (z zone) instant(shown int64) int64 {
	if z == nil {
		return shown
	}
	return z(shown)
}

// east returns the offset of the clocks at a time, or one that they have within a day of it.
func (z zone) east(t int64) int64 { return t - z.instant(t) }

// drift returns by how much the offsets differ around some times.
func (z zone) drift(times ...int64) int64 {
	least, most := z.east(times[0]+z.east(times[0])), z.east(times[0]+z.east(times[0]))
	for _, t := range times {
		for _, shown := range []int64{t + z.east(t) - 2*longestChange, t + z.east(t) + 2*longestChange} {
			least, most = min(least, z.east(shown)), max(most, z.east(shown))
		}
	}
	return most - least
}

// begun returns the start, on the clocks, of the last cell that they will not show less than again.
func (z zone) begun(cells grid, t int64) int64 {
	shown := cells(t + z.east(t) + longestChange)
	for z.instant(shown) > t {
		shown = cells(shown - 1)
	}
	return shown
}

// later adds an interval that has no months.
func (z zone) later(by interval) Curve {
	shift := by.nominal()
	if by.days == 0 {
		z = nil
	}
	return Curve{
		Least:    func(t int64) int64 { return t + shift - z.drift(t, t+shift) },
		Earliest: func(value int64) int64 { return value - shift - z.drift(value, value-shift) },
	}
}

// binned takes a time to the start of its cell, whatever the clocks show.
func binned(cells grid) Curve {
	return Curve{
		cells, func(value int64) int64 { return value }, func(value int64) bool { return cells(value) != value },
	}
}

// truncated takes a time to when the clocks show the start of its cell. Where they show that twice or never,
// the engine takes either side of the change, even for one function: its optimizer has a way of its own.
func (z zone) truncated(cells grid) Curve {
	if z == nil {
		return binned(cells)
	}
	least := func(t int64) int64 {
		shown := z.begun(cells, t)
		start := z.instant(shown)
		drift := z.drift(start)
		if z.east(shown-drift) > z.east(shown) || z.east(shown+drift) > z.east(shown) {
			return start - drift - 1
		}
		return start
	}
	return Curve{
		least, func(value int64) int64 { return value - z.drift(value) },
		func(value int64) bool { return least(value) != value && z.drift(value, least(value)) == 0 },
	}
}

// trimmed takes from a time what its clocks show beyond a whole unit.
func (z zone) trimmed(unit int64) Curve {
	c := binned(func(t int64) int64 {
		if z.drift(t)%unit != 0 {
			return t - unit + 1
		}
		return every(unit, -z.east(t+z.east(t)))(t)
	})
	c.skips = func(value int64) bool { return c.Least(value) != value && z.drift(value) == 0 }
	return c
}

// shown takes a time to what the clocks show at the start of its cell.
func (z zone) shown(cells grid) Curve {
	return Curve{
		Least:    func(t int64) int64 { return z.begun(cells, t) },
		Earliest: func(shown int64) int64 { return z.instant(shown) - z.drift(z.instant(shown)) },
	}
}
