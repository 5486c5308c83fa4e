package schedule

import (
	"math"
	"time"
)

// meter measures how much of something comes in a second, with the recent past counting most.
type meter struct {
	Sum         float64
	First, Last time.Time
}

func fade(age, memory time.Duration) float64 {
	return math.Exp(-max(0, age.Seconds()) / memory.Seconds())
}

func (m *meter) add(now time.Time, amount float64, memory time.Duration) {
	if m.First.IsZero() {
		m.First = now
	}
	m.Sum, m.Last = m.Sum*fade(now.Sub(m.Last), memory)+amount, now
}

func (m meter) rate(now time.Time, memory time.Duration) float64 {
	// What has only just begun says little of its rate.
	watched := max(now.Sub(m.First), memory/4)
	return m.Sum * fade(now.Sub(m.Last), memory) / (memory.Seconds() * (1 - fade(watched, memory)))
}

const arrivalMemory = 15 * time.Second

// Arrivals measures the uploads to a table.
type Arrivals struct{ uploads, rows, bytes meter }

// Add takes in an upload's rows.
func (a *Arrivals) Add(now time.Time, size Size) {
	if !now.Equal(a.uploads.Last) { // those that are committed together come as one
		a.uploads.add(now, 1, arrivalMemory)
	}
	a.rows.add(now, float64(size.Rows), arrivalMemory)
	a.bytes.add(now, float64(size.Bytes), arrivalMemory)
}

// flow is a table's arrivals as they are now.
type flow struct {
	// rows and bytes are for a second, and gap is the seconds that the next upload may be expected to take.
	rows, bytes, gap float64
}

func (a Arrivals) at(now time.Time) flow {
	if a.uploads.Last.IsZero() {
		return flow{gap: math.Inf(1)}
	}
	usual, idle := 1/a.uploads.rate(a.uploads.Last, arrivalMemory), now.Sub(a.uploads.Last).Seconds()
	if idle > max(2, 4*usual) {
		return flow{gap: idle} // they have stopped, and the longer they have, the longer they will
	}
	return flow{a.rows.rate(now, arrivalMemory), a.bytes.rate(now, arrivalMemory), max(usual, idle)}
}

// secondsFor returns how long it takes for so many rows to come.
func (f flow) secondsFor(rows float64) float64 {
	if rows <= 0 {
		return 0
	}
	return rows / f.rows
}
