package series

import (
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// holder is the ledger for rows that are replaced all the time, or are not stored by the time that slides.
// To read a group again for each would cost too much, so it holds each row's partial.
//
// A group's rows are on short shelves, by a hash. When a row goes, its shelf is added up anew, and then all.
type holder struct {
	*Summary
	// least is a time that no row is before.
	least int64
	// thinned has the groups that have lost rows since the last advance.
	thinned []int32
}

// shelfRows is about how many a shelf may have.
const shelfRows = 128

type shelves struct {
	all   []shelf
	least int64
	// rows counts them, and peak is the most that there have been, each of rowBytes.
	rows, peak, rowBytes int
	thinned              bool
}

type shelf struct {
	rows     []heldRow
	partials []state
	least    int64
	thinned  bool
}

type heldRow struct {
	hash uint64
	time int64
}

func (s *shelves) size() int {
	if s == nil {
		return 0
	}
	return 64*(1+len(s.all)) + s.peak*s.rowBytes
}

func (s *shelves) place(row heldRow) int { return int(row.hash % uint64(len(s.all))) }

func (h *holder) identify(st *step, i int) heldRow {
	var room [4]schema.Value
	key := append(room[:0], schema.IntValue(st.times[i]))
	for _, column := range h.Stored.Key {
		key = append(key, st.Vectors[column].At(int(st.rows[i])))
	}
	return heldRow{schema.Key(key).Hash(), st.times[i]}
}

func (h *holder) add(st *step) {
	for i, number := range st.groups {
		g := &h.groups[number]
		before := g.size()
		if g.held == nil || g.held.rows >= shelfRows*len(g.held.all) {
			h.spread(g)
		}
		h.shelve(g, h.identify(st, i), st.partial(i))
		h.measures.join(h.totalOf(number), st.partial(i))
		h.least, h.bytes = min(h.least, st.times[i]), h.bytes+g.size()-before
	}
}

func (h *holder) shelve(g *group, row heldRow, partial []state) {
	i := g.held.place(row)
	s := &g.held.all[i]
	s.rows, s.partials, s.least = append(s.rows, row), append(s.partials, partial...), min(s.least, row.time)
	g.held.rows++
	g.held.least, g.held.peak = min(g.held.least, row.time), max(g.held.peak, g.held.rows)
	h.measures.join(g.parts[i*len(partial):], partial)
}

// spread gives a group more shelves.
func (h *holder) spread(g *group) {
	width := h.measures.width
	if g.held == nil {
		g.held = &shelves{least: math.MaxInt64, rowBytes: (16 + width*stateBytes) * 3 / 2}
	}
	old := g.held.all
	g.held.all, g.held.rows = make([]shelf, 1+3*len(old)), 0
	g.parts = make([]state, len(g.held.all)*width)
	for i := range g.held.all {
		g.held.all[i].least = math.MaxInt64
	}
	for _, s := range old {
		for i, row := range s.rows {
			h.shelve(g, row, s.partials[i*width:][:width])
		}
	}
}

func (h *holder) remove(st *step, row int) bool {
	if g := &h.groups[st.groups[row]]; g.held != nil {
		wanted, width := h.identify(st, row), h.measures.width
		s := &g.held.all[g.held.place(wanted)]
		for i, own := range s.rows {
			if own == wanted && slices.Equal(s.partials[i*width:][:width], st.partial(row)) {
				h.unshelve(st.groups[row], s, i)
				return true
			}
		}
	}
	h.err = errValue // the store has given a value in two forms, as a NaN has many
	return true
}

func (h *holder) unshelve(number int32, s *shelf, i int) {
	g, last, width := &h.groups[number], len(s.rows)-1, h.width
	s.rows[i] = s.rows[last]
	copy(s.partials[i*width:], s.partials[last*width:])
	s.rows, s.partials, s.thinned = s.rows[:last], s.partials[:last*width], true
	if g.held.rows--; !g.held.thinned {
		g.held.thinned, h.thinned = true, append(h.thinned, number)
	}
	h.touch(number)
}

func (h *holder) advance() bool {
	if h.least < h.from {
		h.least = math.MaxInt64
		for number, g := range h.groups {
			if g.held != nil {
				h.expire(int32(number))
				h.least = min(h.least, g.held.least)
			}
		}
	}
	width := h.measures.width
	for _, number := range h.thinned {
		g := &h.groups[number]
		for i := range g.held.all {
			s, part := &g.held.all[i], g.parts[i*width:][:width]
			if !s.thinned {
				continue
			}
			clear(part)
			for at := 0; at < len(s.partials); at += width {
				h.measures.join(part, s.partials[at:])
			}
			s.thinned = false
		}
		g.held.thinned = false
		h.addUp(number)
	}
	h.thinned = h.thinned[:0]
	return true
}

// expire drops a group's rows that are too old.
func (h *holder) expire(number int32) {
	g := &h.groups[number]
	if g.held.least >= h.from {
		return
	}
	g.held.least = math.MaxInt64
	for i := range g.held.all {
		s := &g.held.all[i]
		if s.least < h.from {
			s.least = math.MaxInt64
			for i, row := range slices.Backward(s.rows) {
				if row.time < h.from {
					h.unshelve(number, s, i)
				} else {
					s.least = min(s.least, row.time)
				}
			}
		}
		g.held.least = min(g.held.least, s.least)
	}
}

func (h *holder) oldest() int64 { return h.least }
