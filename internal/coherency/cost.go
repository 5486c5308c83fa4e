package coherency

import "math"

// rate returns the messages per tick that a Filter lets through of a random
// walk with this variance per tick. A walk takes d²/V ticks to stray by d, and
// one that moves in steps overshoots by 0.583 of a step on average (Siegmund).
// A tick is taken to send at most one message.
func rate(variance, threshold float64) float64 {
	step := math.Sqrt(variance)
	return min(1, square(step/(threshold+0.583*step)))
}

// A motion describes the increments of a weighted item, or of a sum of them.
// Motions add, so trying an item in another part costs the same however large
// the parts are, where a sum over covariances would not.
type motion struct {
	// shared may cancel or reinforce that of another item.
	shared vector
	// own is the variance that is independent of every other item.
	own float64
}

func (m *motion) variance() float64 {
	return max(m.own, leastDeviation*leastDeviation) + m.shared.dot(&m.shared)
}

// add adds k·other to m, where k is 1, or −1 to undo that.
func (m *motion) add(other *motion, k float64) {
	m.own += k * other.own
	for i := range m.shared {
		m.shared[i] += k * other.shared[i]
	}
}

type vector [sketchSize]float64

func (v *vector) dot(w *vector) float64 {
	var a, b, c, d float64 // so that no addition waits for the one before
	for i := 0; i < len(v)-3; i += 4 {
		a += v[i] * w[i]
		b += v[i+1] * w[i+1]
		c += v[i+2] * w[i+2]
		d += v[i+3] * w[i+3]
	}
	return a + b + c + d
}

// variance returns the variance per tick of a part. A minimum or maximum moves
// as its leading term does.
func (pl Planner) variance(p Part) float64 {
	terms := p.Terms
	if p.Op != Sum {
		lead := p.Value(pl.Value)
		for i := range terms {
			if Within(Part{Op: p.Op, Terms: terms[i : i+1]}.Value(pl.Value), lead, 0) {
				terms = terms[i : i+1]
				break
			}
		}
	}
	var sum motion
	for _, t := range terms {
		m := pl.motion(t)
		sum.add(&m, 1)
	}
	return sum.variance()
}

func (pl Planner) motion(t Term) motion {
	return pl.Statistics.motion(t.Item, t.Weight, pl.Value(t.Item))
}

func (pl Planner) deviation(item Item) float64 {
	return pl.Statistics.deviation(item, pl.Value(item))
}

// crowding returns about how many times sooner the first of n walks leaves its
// range than one of them alone does.
func crowding(n int) float64 { return 1 + math.Log(float64(n)) }

// replans returns how often per tick one of the ranges is left.
func (pl Planner) replans(ranges []Range) float64 {
	var sum, most float64
	for _, r := range ranges {
		x := rate(square(pl.deviation(r.Item)), r.Radius)
		sum, most = sum+x, max(most, x)
	}
	return min(1, sum, most*crowding(max(1, len(ranges))))
}

// Cost returns the messages per tick that a plan would send under the planner's
// statistics, to compare with the Messages of a new one. It is +Inf if the plan
// cannot be kept, because a relay has gone or holds an item too loosely.
func (pl Planner) Cost(p Plan) float64 {
	messages := pl.replans(p.Ranges) * float64(len(p.Parts))
	for _, part := range p.Parts {
		floor := pl.Floor(part)
		if floor > part.Bound {
			return math.Inf(1)
		}
		messages += rate(pl.variance(part.Part), Threshold(part.Bound, floor))
	}
	return messages
}
