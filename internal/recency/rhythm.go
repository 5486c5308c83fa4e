package recency

import "time"

const (
	oneSecond = Instant(time.Second / time.Microsecond)
	oneMinute = 60 * oneSecond
	hour      = 60 * oneMinute
)

// rhythm is what the gaps between a source's uploads to a table have shown, in seconds.
type rhythm struct {
	// period is the longest recent gap. It sinks as time passes, so the several uploads of one beat leave it alone.
	period float32
	// kept is for how long the gaps have stayed near that, and owed for how long they must, if it has paused before.
	kept, owed float32
	// longest is the longest gap of all.
	longest float32
}

const (
	// A rhythm is believed after so many even beats, or four times as many uneven ones.
	leastBeats = 4
	// Quicker uploads are often a burst. They must go on for a minute, and are then held to a period of a second.
	quickest = 0.75
	// A long gap is forgotten over so many times its length.
	memory = 200
)

func seconds(span Instant) float32 { return float32(span) / float32(oneSecond) }

func spanOf(seconds float32) Instant { return Instant(float64(seconds) * float64(oneSecond)) }

func (r rhythm) beat() float32 { return max(r.period, 1) }

func (r rhythm) needed() float32 { return max((leastBeats-0.5)*r.beat(), r.owed) }

func (r rhythm) regular() bool { return r.kept >= r.needed() }

// grace is how long the source may keep quiet.
func (r rhythm) grace() Instant {
	if !r.regular() {
		return forever
	}
	return 3 * spanOf(r.beat())
}

// after learns from an upload that came some time after the last, and moved the source on by advance.
// It left a hole between its rows and the earlier ones.
func (r rhythm) after(gap, advance, hole float32) rhythm {
	r.longest = max(r.longest, gap)
	switch pause := gap > 3*r.beat(); {
	case pause && r.regular():
		r = r.afterPause(gap, hole)
	case pause && r.owed > 0 && r.kept >= leastBeats*r.beat():
		r.kept, r.owed = 0, max(r.owed, 4*r.kept)
	case advance > 3*max(gap, r.beat()):
		// A backfill goes faster than the clock, and will stop when it is done.
	case gap > 1.5*r.beat() && !r.regular():
		r.period, r.kept = gap, 0
	default:
		r.period, r.kept = max(gap, r.sunk(gap)), r.kept+r.credit(gap, advance)
	}
	return r
}

// afterPause is for a source that has been silent, and is back. So kept then counts from its last pause.
func (r rhythm) afterPause(gap, hole float32) rhythm {
	first, heldUp := r.owed == 0, hole <= 3*r.beat()
	switch {
	case !first && r.kept < r.needed()+r.beat()/2: // with no beat since the last one, it has slowed down
		r.kept = 0
	case !first && !heldUp && r.kept >= 10*gap && r.kept < memory*gap: // a lull, such as it has now and then
		r.period = gap
		r.kept = r.needed()
	case heldUp, r.kept >= 10*gap, first && r.kept > gap: // an outage: the network's, the server's or its own
		r.kept, r.owed = r.needed(), max(r.owed, r.beat())
	default: // it pauses for much of its time, and has to outlast such a burst before it is believed again
		r.kept, r.owed = 0, 4*r.kept
	}
	return r
}

// sunk returns the period after a shorter gap. One that is believed sinks slowly, as a long gap may be rare but usual.
func (r rhythm) sunk(gap float32) float32 {
	switch {
	case r.regular():
		return r.period - gap/memory
	case gap < r.period/20:
		return r.period * (1 - min(gap, 1)/20)
	}
	return r.period - gap/40
}

// credit is how much a gap adds to the belief in a rhythm.
func (r rhythm) credit(gap, advance float32) float32 {
	switch {
	case advance <= 0:
		return 0
	case r.regular(), gap >= quickest && gap > 0.85*r.period && gap < 1.15*r.beat():
		return gap
	case r.period < quickest:
		return gap / 15
	case gap > r.period/2:
		return gap / 4
	}
	return 0
}
