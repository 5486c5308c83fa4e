package series

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// panes is the ledger of a sliding window over a table that is stored by that time.
//
// Time is cut into panes, and a group has a partial for each in which it has rows. The edge is the oldest pane, of
// which only the later rows count. It has a partial for each of its rows, so that any of them can go at no cost.
// When the last has gone, the next pane becomes the edge, and the totals are added up anew from the others.
//
// Rows are kept only for the edge and a few panes after it. They are read from the store shortly before they are
// needed, so memory grows with the groups and the square root of the span, and each row is handled twice.
type panes struct {
	*Summary
	// grid has the Width and the Origin of the panes, and start is that of the edge.
	grid  sqltree.Item
	start int64
	edge
	// The stock has all rows from the start up to the time stocked.
	stock   []lot
	stocked int64
	// copied takes rows for the stock while the batches that come will not last.
	copied *schema.Batch
}

// lot is some rows of a batch that pass the WHERE. None is after the time last.
type lot struct {
	Shared
	rows  []int32
	last  int64
	bytes int
	// sorted is set if they are in the order of time, and after those of the sorted lots before.
	sorted bool
}

const (
	// A pane's width is the geometric mean of the span and this, which is about 2.5 s for 5 minutes.
	paneScale = 20 * time.Millisecond
	// leastLead is how long before rows are needed they are read, at least.
	leastLead = 2 * time.Second
)

func newPanes(s *Summary) *panes {
	width := max(paneScale.Microseconds(), int64(math.Sqrt(float64(max(0, s.Sliding.Span))*float64(paneScale/1000))))
	width = min(width, math.MaxInt32)
	// The origins differ, so that many summaries do not all turn to their next panes at once.
	p := &panes{Summary: s, grid: sqltree.Item{Width: width, Origin: rand.Int64N(width)}}
	p.start, p.stocked = bucketOf(p.grid, s.from), p.needed(s.from)
	return p
}

func (p *panes) end() int64  { return p.start + p.grid.Width }
func (p *panes) lead() int64 { return max(p.grid.Width/2, leastLead.Microseconds()) }

// needed returns how far the stock should reach when the window starts at some time.
func (p *panes) needed(from int64) int64 { return bucketOf(p.grid, from+p.lead()) + p.grid.Width }

func (p *panes) add(st *step) {
	for row, number := range st.groups {
		g := &p.groups[number]
		time, partial, i := st.times[row], st.partial(row), len(g.panes)-1
		if time < p.end() {
			p.insert(number, time, partial)
			continue
		} else if i < 0 || uint64(time-g.panes[i]) >= uint64(p.grid.Width) {
			i = p.paneOf(g, time)
		}
		p.measures.join(g.parts[i*st.width:], partial)
		p.measures.join(p.totalOf(number), partial)
	}
}

// paneOf returns the place of a time among a group's, and adds one if need be.
func (p *panes) paneOf(g *group, time int64) int {
	i := len(g.panes)
	for i > 0 && g.panes[i-1] > time {
		i--
	}
	if i > 0 && time < g.panes[i-1]+p.grid.Width {
		return i - 1
	}
	before := g.size()
	clear(p.combined)
	g.panes = slices.Insert(g.panes, i, bucketOf(p.grid, time))
	g.parts = slices.Insert(g.parts, i*len(p.combined), p.combined...)
	p.bytes += g.size() - before
	return i
}

func (p *panes) remove(*step, int) bool { return false }

// keep adds to the stock those of some new rows that belong there.
func (p *panes) keep(b Shared, rows []int32) {
	var kept []int32
	times := b.Vectors[p.Sliding.Column].Words
	for _, row := range rows {
		if times[row] < p.stocked {
			kept = append(kept, row)
		}
	}
	if p.copied == nil {
		p.addLot(lot{Shared: b, rows: kept, bytes: len(kept) * 8 * len(b.Vectors)})
		return
	}
	before := p.copied.Size()
	for _, column := range p.columns {
		p.copied.Vectors[column].AppendRows(&b.Vectors[column], kept)
	}
	p.bytes += p.copied.Size() - before
}

// addLot takes one whose bytes are its share of the batch's.
func (p *panes) addLot(l lot) {
	if l.last, l.bytes = p.stocked-1, l.bytes+4*cap(l.rows); len(l.rows) > 0 {
		p.stock, p.bytes = append(p.stock, l), p.bytes+l.bytes
	}
}

func (p *panes) advance() bool {
	if p.inserted = 0; p.from >= p.end() {
		p.turn()
	}
	if !p.built && p.stocked >= p.end() {
		p.build()
	}
	if p.built {
		p.expire()
	}
	return p.built
}

func (p *panes) oldest() int64 {
	if p.gone < len(p.rows) {
		return p.start + int64(p.rows[p.gone].offset)
	}
	return p.end() - 1
}

// turn makes the edge of the pane in which the window now starts.
func (p *panes) turn() {
	p.start, p.built = bucketOf(p.grid, p.from), false
	for _, g := range p.numbers {
		// The stock may lack those of its rows that have gone by now, so build would not find their groups.
		panes := p.groups[g].panes
		if p.edgeOf(g)[0].count > 0 || len(panes) > 0 && panes[0] < p.start || p.stocked < p.end() {
			p.touch(g)
		}
		clear(p.edgeOf(g))
		p.dropPanes(g, math.MinInt64, p.end())
	}
	p.gone, p.stocked = len(p.rows), max(p.stocked, p.start)
	p.stock = slices.DeleteFunc(p.stock, func(l lot) bool {
		if l.last < p.start {
			p.bytes -= l.bytes
		}
		return l.last < p.start
	})
}

// dropPanes takes out a group's that start from one time up to another.
func (p *panes) dropPanes(number int32, from, to int64) {
	g := &p.groups[number]
	i, _ := slices.BinarySearch(g.panes, from)
	j, _ := slices.BinarySearch(g.panes, to)
	if width := p.width; i < j {
		g.panes, g.parts = slices.Delete(g.panes, i, j), slices.Delete(g.parts, i*width, j*width)
		p.addUp(number)
	}
}

// Strip is the times From one and up To another.
type Strip struct{ From, To int64 }

// Wants returns the times whose rows are the next to be supplied, and whether that is due. Strips end at the multiples
// of a width, which similar spans share, so that they can be read once. That is 0 if it never wants any.
func (s *Summary) Wants(now time.Time) (strip Strip, width int64, due bool) {
	p, ok := s.ledger.(*panes)
	if !ok {
		return strip, 0, false
	}
	width = 1 << bits.Len64(uint64(max(p.grid.Width, 2*p.lead())))
	strip = Strip{p.stocked, bucketOf(sqltree.Item{Width: width}, p.stocked) + width}
	return strip, width, p.stocked < p.needed(max(p.from, now.UnixMicro()-p.Sliding.Span))
}

// Supply takes all the rows of the strip that it wants, as of the last upload that it has taken, and perhaps others:
// some of one batch, which is in the order of time, and all of another. It counts so many of their bytes as its own.
func (s *Summary) Supply(strip Strip, sorted Shared, rows []int32, late *schema.Batch, bytes int) {
	p := s.ledger.(*panes)
	p.stocked = strip.To
	for _, l := range []lot{
		{Shared: sorted, rows: rows, bytes: bytes, sorted: true},
		{Shared: Unshared(late), rows: All(late, s.Sliding.Column)},
	} {
		page := storage.Page{Batch: l.Batch, Live: l.between(s.Sliding.Column, strip.From, strip.To)}
		l.rows = slices.Clone(s.filter.apply(&s.Where, page))
		p.addLot(l)
	}
}

// All lists the rows of a batch, given a column that it has.
func All(b *schema.Batch, column int) []int32 { return ascending(b.Vectors[column].Len()) }

// After lists the rows of a batch that have come after an upload.
func After(b *schema.Batch, seq schema.Seq) (rows []int32) {
	for row, own := range b.Seqs().Words {
		if schema.Seq(own) > seq {
			rows = append(rows, int32(row))
		}
	}
	return rows
}
