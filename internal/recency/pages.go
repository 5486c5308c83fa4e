package recency

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
)

// pageSize is the number of sources in a page, and of pages in a book. A page is one word of a Set.
const pageSize = 64

// pages is one version of the sources, by ID. Versions share nearly all their memory:
// an edit copies a page, and its book, when it first changes them.
type pages struct {
	books []*book
	// edit marks the books and pages that this version may change in place.
	edit  int64
	known int
	// changed has the numbers of the pages whose bounds are out of date.
	changed []int
}

type book struct {
	edit int64
	// known has a bit for each source that is expected or active.
	known  [pageSize]uint64
	bounds [pageSize]bounds
	pages  [pageSize]*page
}

// bounds sum up the known sources of a page, so that a report need not read those that hold nothing of note.
type bounds struct{ stalest, latest, due Instant }

// page keeps each field in an array of its own, since a report reads only the first two.
type page struct {
	recency, due, contact [pageSize]Instant
	standing              [pageSize]standing
	streams               [pageSize][]stream
	edit                  int64
}

var lastEdit atomic.Int64

// editable returns a version that can be changed without changing p.
func (p *pages) editable() pages {
	return pages{books: slices.Clone(p.books), edit: lastEdit.Add(1), known: p.known}
}

// page returns the page with a number, or nil.
func (p *pages) page(number int) *page {
	if number/pageSize >= len(p.books) {
		return nil
	}
	return p.books[number/pageSize].pages[number%pageSize]
}

// knownIn returns a bit for each known source of a page.
func (p *pages) knownIn(number int) uint64 {
	if number/pageSize >= len(p.books) {
		return 0
	}
	return p.books[number/pageSize].known[number%pageSize]
}

func (p *pages) get(id ID) Source {
	pg, i := p.page(int(id/pageSize)), id%pageSize
	if pg == nil {
		return noSource
	}
	return Source{pg.recency[i], pg.contact[i], pg.standing[i], pg.streams[i]}
}

func (p *pages) set(id ID, s Source) {
	number, i := int(id/pageSize), id%pageSize
	pg := p.own(number)
	pg.recency[i], pg.due[i], pg.contact[i], pg.standing[i], pg.streams[i] = s.Recency, s.due(), s.LastContact, s.standing, s.streams

	word := &p.books[number/pageSize].known[number%pageSize]
	p.known -= int(*word >> i & 1)
	if *word &^= 1 << i; s.listable() {
		*word |= 1 << i
		p.known++
	}
}

// own returns a page that may be changed, in a book that may be.
func (p *pages) own(number int) *page {
	for len(p.books) <= number/pageSize {
		p.books = append(p.books, &book{edit: p.edit})
	}
	b := &p.books[number/pageSize]
	if (*b).edit != p.edit {
		*b = new(**b)
		(*b).edit = p.edit
	}
	pg := &(*b).pages[number%pageSize]
	switch {
	case *pg == nil:
		*pg = &page{}
		for i := range pageSize {
			(*pg).recency[i], (*pg).contact[i] = Never, Never
		}
	case (*pg).edit != p.edit:
		*pg = new(**pg)
	default:
		return *pg
	}
	(*pg).edit, p.changed = p.edit, append(p.changed, number)
	return *pg
}

// seal brings the bounds up to date, at the end of an edit.
func (p *pages) seal() {
	for _, number := range p.changed {
		b := bounds{math.MaxInt64, Never, math.MaxInt64}
		for pg, word := p.page(number), p.knownIn(number); word != 0; word &= word - 1 {
			i := bits.TrailingZeros64(word)
			b = bounds{min(b.stalest, pg.recency[i]), max(b.latest, pg.recency[i]), min(b.due, pg.due[i])}
		}
		p.books[number/pageSize].bounds[number%pageSize] = b
	}
	p.changed = nil
}

func (p *pages) boundsOf(number int) bounds { return p.books[number/pageSize].bounds[number%pageSize] }
