package recency

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// sender uploads rows with no interval, and notes how often it is missed before they come.
type sender struct {
	presence
	now    Instant
	missed int
}

func newSender() *sender { return &sender{presence: noPresence, now: 1000 * day} }

// send waits some seconds, and sends a row of the present.
func (s *sender) send(gaps ...float64) *sender {
	for _, gap := range gaps {
		s.sendRows(gap, 0, 0)
	}
	return s
}

// sendRows sends rows from so many seconds ago until so many.
func (s *sender) sendRows(gap, from, until float64) {
	if s.now += minute(gap / 60); s.due() < s.now {
		s.missed++
	}
	earliest, latest := s.now-minute(from/60), s.now-minute(until/60)
	s.attend(nil, TableVouch{Earliest: earliest, Latest: latest}, latest, arrival{now: s.now})
}

func every(times int, gaps ...float64) []float64 { return slices.Repeat(gaps, times) }

func TestRegularSourcesAreMissedAfterThreePeriods(t *testing.T) {
	heldUp := newSender().send(every(10, 15)...)
	heldUp.sendRows(3600, 3585, 0)
	batching := newSender().send(every(9000, 10)...)
	for range 9 {
		batching.sendRows(60, 50, 0)
	}
	for name, c := range map[string]struct {
		*sender
		period float64
		missed int
	}{
		"even":               {newSender().send(every(6, 15)...), 15, 0},
		"each second":        {newSender().send(every(3, 0.99, 1.02)...), 1, 0},
		"daily":              {newSender().send(every(6, 86400)...), 86400, 0},
		"in several uploads": {newSender().send(every(7, 14.9, 0.05, 0.05)...), 15, 0},
		"uneven":             {newSender().send(every(12, 10, 20, 15)...), 20, 0},
		"without a break":    {newSender().send(every(700, 0.1)...), 1, 0},
		"quicker than once":  {newSender().send(every(9, 60)...).send(every(1200, 10)...), 10, 0},
		"after a first try":  {newSender().send(1, 1e5).send(every(1000, 10)...), 10, 0},
		"slower than once":   {newSender().send(every(9000, 10)...).send(every(9, 60)...), 60, 2},
		"in larger batches":  {batching, 60, 2},
		"after an outage":    {newSender().send(every(1000, 15)...).send(600, 15), 15, 1},
		"after an early one": {newSender().send(every(10, 15)...).send(60, 15), 15, 1},
		"after ours":         {heldUp.send(15), 15, 1},
	} {
		got := float64(seconds(c.due()-c.now)) / c.period
		if got < 2.4 || got > 3.1 || c.missed != c.sender.missed {
			t.Errorf("%s: due in %.2f periods, and missed %d times, want %d", name, got, c.sender.missed, c.missed)
		}
	}
}

func TestIrregularSourcesDoNotFlap(t *testing.T) {
	bursts := func(length int, gap, pause float64) *sender {
		return newSender().send(every(20, append(every(length, gap), pause)...)...)
	}
	backfill := newSender()
	for i := range 500 {
		backfill.sendRows(2, float64(600-i)*60, float64(599-i)*60)
	}
	for name, c := range map[string]struct {
		*sender
		// Nothing tells the end of the first long burst from a death.
		most int
	}{
		"quick bursts": {bursts(200, 0.1, 600), 0},
		"short bursts": {bursts(3, 5, 600), 0},
		"long bursts":  {bursts(60, 1, 600), 1},
		"short pauses": {bursts(60, 1, 20), 2},
		"office hours": {bursts(480, 60, 16*3600), 1},
		"lulls":        {bursts(1500, 0.2, 5), 2},
		"long lulls":   {bursts(1500, 1, 90), 2},
		"a backfill":   {backfill.send(1e6), 0},
	} {
		if c.missed > c.most {
			t.Errorf("%s: missed %d times", name, c.missed)
		}
	}
	r, flapped := rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		s := newSender()
		for range 1000 {
			s.send(60 * r.ExpFloat64())
		}
		flapped += s.missed
	}
	if flapped > 10 {
		t.Errorf("200 sources that send 1,000 times at random were missed %d times", flapped)
	}
}
