package coherency

import "math"

const (
	// memory is the number of ticks over which an increment's weight falls by a factor of e.
	memory = 512
	// sketchSize makes the error of a correlation about 1/√64.
	sketchSize = 64
	// trust discounts correlations. A search among many items would otherwise
	// find sets that seem to cancel entirely, in nothing but the sketches' error.
	trust = 0.9
	// Deviations are kept between these, so that their squares can be added and divided.
	leastDeviation, mostDeviation = 1e-100, 1e100
)

// Statistics learns how items move from one tick to the next, recent ticks
// counting most. Moments are taken about zero, since a drift costs messages too.
//
// A matrix of covariances would be quadratic in the items. Instead each item
// that moves has a sketch of its increments, 256 bytes, into which every tick is
// added at a place and with a sign that all items share. The cosine of two
// sketches estimates their items' correlation.
//
// The zero value is ready to use. Observe, Tick and Forget must not run
// alongside any other use.
type Statistics struct {
	now     uint64
	items   map[Item]*history
	changed []*history
}

type history struct {
	// ticked is the value at the last tick, and value the latest.
	ticked, value float64
	changed       bool
	// born is the tick of the first observation, and moved that of the last increment.
	born, moved uint64
	// step is the last increment, or a guess if there has been none.
	step float64
	// energy is the weighted sum of squared increments, as of moved.
	energy float64
	// sketch is divided by √energy, to fit a float32 whatever the item's unit.
	sketch *[sketchSize]float32
}

// guess is the increment expected of an item that has not been seen to move.
func guess(value float64) float64 {
	if !finite(value) {
		value = 0
	}
	return max(math.Abs(value), 1) / 1000
}

// Observe notes an item's new value. It ignores NaN and the infinities.
func (s *Statistics) Observe(item Item, value float64) {
	if !finite(value) {
		return
	}
	h := s.items[item]
	if h == nil {
		if s.items == nil {
			s.items = map[Item]*history{}
		}
		s.items[item] = &history{ticked: value, value: value, born: s.now, moved: s.now, step: guess(value)}
		return
	}
	h.value = value
	if !h.changed {
		h.changed = true
		s.changed = append(s.changed, h)
	}
}

// Forget drops all that is known of an item.
func (s *Statistics) Forget(item Item) { delete(s.items, item) }

// Tick ends a tick, in time linear in the items observed during it.
func (s *Statistics) Tick() {
	s.now++
	sign := coin(s.now)
	for _, h := range s.changed {
		if step := math.Abs(h.value - h.ticked); step > 0 {
			h.record(s.now, sign*math.Copysign(clampDeviation(step), h.value-h.ticked))
		}
		h.ticked, h.changed = h.value, false
	}
	clear(s.changed)
	s.changed = s.changed[:0]
}

// coin returns 1 or −1, with no pattern that a periodic item could follow.
func coin(tick uint64) float64 {
	const golden = 0x9e3779b97f4a7c15
	x := tick * golden
	x = (x ^ x>>32) * golden
	x = (x ^ x>>29) * golden
	return float64(x>>63)*2 - 1
}

func (h *history) record(now uint64, step float64) {
	if h.sketch == nil {
		h.sketch = new([sketchSize]float32)
	}
	old := h.energy * decay(now-h.moved)
	h.energy, h.step, h.moved = old+step*step, step, now
	keep := float32(math.Sqrt(old / h.energy))
	for i := range h.sketch {
		h.sketch[i] *= keep
	}
	h.sketch[now%sketchSize] += float32(step / math.Sqrt(h.energy))
}

func decay(ticks uint64) float64 { return math.Exp(-float64(ticks) / memory) }

func clampDeviation(x float64) float64 { return min(max(x, leastDeviation), mostDeviation) }

// Select returns a copy of what is known of some items, so that planning need
// not hold up observing.
func (s *Statistics) Select(items []Item) *Statistics {
	c := &Statistics{now: s.now, items: make(map[Item]*history, len(items))}
	for _, item := range items {
		if h := s.items[item]; h != nil {
			h := *h
			h.value, h.changed = h.ticked, false
			if h.sketch != nil {
				h.sketch = new(*h.sketch)
			}
			c.items[item] = &h
		}
	}
	return c
}

// deviation returns the root of an item's variance, guessing from its value if it is unknown.
func (s *Statistics) deviation(item Item, value float64) float64 {
	if s == nil || s.items[item] == nil {
		return clampDeviation(guess(value))
	}
	h := s.items[item]
	age := max(1, s.now-h.born)
	weights := (1 - decay(age)) / (1 - decay(1))
	// However long it has been still, an item may move again as it last did.
	return clampDeviation(math.Sqrt(max(h.energy*decay(s.now-h.moved)/weights, h.step*h.step/float64(age))))
}

// motion returns how weight·item moves.
func (s *Statistics) motion(item Item, weight, value float64) motion {
	deviation := clampDeviation(math.Abs(weight) * s.deviation(item, value))
	m := motion{own: deviation * deviation}
	if s == nil || s.items[item] == nil || s.items[item].sketch == nil {
		return m
	}
	h := s.items[item]
	for i, x := range h.sketch {
		m.shared[i] = float64(x)
	}
	if length := math.Sqrt(m.shared.dot(&m.shared)); length > 0 {
		// Over a few ticks, any two items seem to be correlated.
		age := float64(s.now - h.born)
		share := trust * age / (age + 8)
		k := math.Copysign(deviation*math.Sqrt(share)/length, weight)
		for i := range m.shared {
			m.shared[i] *= k
		}
		m.own *= 1 - share
	}
	return m
}
