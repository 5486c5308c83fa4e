package series

import (
	"cmp"
	"slices"
	"sort"
)

// edge has the rows of the oldest pane that still count, by their times. Each has the partial of its group's later
// rows there, which is what the group is left with when the row goes.
type edge struct {
	// rows[gone:] are left. They are right only if built is set.
	rows  []edgeRow
	gone  int
	after []state
	built bool
	// inserted counts the rows that have come for it since the last advance.
	inserted int
}

type edgeRow struct {
	group int32
	// offset is its time from the start of the pane, and at where its partial is.
	offset, at uint32
}

func (e *edge) edgeBytes() int { return 12*cap(e.rows) + stateBytes*cap(e.after) }

func byOffset(a, b edgeRow) int { return cmp.Compare(a.offset, b.offset) }

// set is copy for a partial, which is too short for that to be quick.
func set(to, from []state) {
	for i, s := range from[:len(to)] {
		to[i] = s
	}
}

// build makes the edge from the stock.
func (p *panes) build() {
	for _, row := range p.rows[p.gone:] {
		clear(p.edgeOf(row.group))
	}
	before, lists, count := p.edgeBytes(), make([][]int32, len(p.stock)), 0
	for i, l := range p.stock {
		lists[i] = l.between(p.Sliding.Column, p.start, p.end())
		count += len(lists[i])
	}
	room := count + count/32 // for those that are late
	p.edge = edge{rows: withRoom(p.rows, room), after: withRoom(p.after, room*p.measures.width), built: true}
	var unsorted []edgeRow
	for i, l := range p.stock {
		rows := &unsorted
		if l.sorted {
			rows = &p.rows
		}
		p.steps(l.Shared, lists[i], func(st *step) {
			for i, g := range st.groups {
				*rows = append(*rows, edgeRow{g, uint32(st.times[i] - p.start), uint32(len(p.after) + i*st.width)})
			}
			p.after = append(p.after, st.partials...)
		})
	}
	p.rows = merged(p.rows, unsorted)
	for _, row := range slices.Backward(p.rows) {
		own, edge := p.after[row.at:], p.edgeOf(row.group)
		for i, later := range edge {
			p.combined[i], own[i] = own[i], later
		}
		p.measures.join(edge, p.combined)
	}
	p.bytes += p.edgeBytes() - before
}

// withRoom returns an empty list, in the memory of another if that is about right.
func withRoom[T any](old []T, room int) []T {
	if room <= cap(old) && cap(old) <= 2*room {
		return old[:0]
	}
	return make([]T, 0, room+room/8)
}

// between lists the lot's rows from one time up to another. The list must not be changed.
func (l lot) between(column int, from, to int64) []int32 {
	times := &l.Vectors[column]
	if !l.sorted {
		return between(times, slices.Clone(l.rows), from, to)
	}
	first := func(time int64) int {
		return sort.Search(len(l.rows), func(i int) bool { return times.Words[l.rows[i]] >= time })
	}
	return l.rows[first(from):first(to)]
}

// merged adds some rows to those that are sorted.
func merged(sorted, others []edgeRow) []edgeRow {
	slices.SortFunc(others, byOffset)
	left := len(sorted)
	sorted = append(sorted, others...)
	for i, row := range slices.Backward(others) {
		for ; left > 0 && sorted[left-1].offset > row.offset; left-- {
			sorted[left+i] = sorted[left-1]
		}
		sorted[left+i] = row
	}
	return sorted
}

// insert adds a late row to the edge. After a few, it is quicker to build that again.
func (p *panes) insert(g int32, time int64, partial []state) {
	const few = 32
	if p.inserted++; p.inserted > few {
		p.built = false
	}
	if !p.built {
		return
	}
	before, left := p.edgeBytes(), p.rows[p.gone:]
	own := edgeRow{g, uint32(time - p.start), uint32(len(p.after))}
	place, _ := slices.BinarySearchFunc(left, own, byOffset)
	p.after = append(p.after, p.edgeOf(g)...)
	p.measures.join(p.edgeOf(g), partial)
	for _, row := range left[:place] {
		if row.group == g {
			set(p.after[own.at:][:p.width], p.after[row.at:])
			p.measures.join(p.after[row.at:], partial)
		}
	}
	p.rows = slices.Insert(p.rows, p.gone+place, own)
	p.bytes += p.edgeBytes() - before
}

// expire drops the edge's rows that are too old.
func (p *panes) expire() {
	for rows, from := p.rows, uint32(p.from-p.start); p.gone < len(rows) && rows[p.gone].offset < from; p.gone++ {
		row := rows[p.gone]
		set(p.edgeOf(row.group), p.after[row.at:])
		p.touch(row.group)
	}
}
