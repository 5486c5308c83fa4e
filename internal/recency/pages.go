package recency

import (
	"iter"
	"math/bits"
	"slices"
	"sync/atomic"
)

// pageSize is the number of sources in a page, and of pages in a book. A page is one word of a Set.
const pageSize = 64

// pages is one version of something about each source, by ID. Versions share nearly all
// their memory: an edit copies a page, and its book, when it first changes them.
type pages[P any] struct {
	books []*book[P]
	// edit marks the books that this version may change in place.
	edit int64
	// changed has the numbers of the pages that it has copied.
	changed []int
}

type book[P any] struct {
	edit int64
	// copied has a bit for each page that this edit may change in place.
	copied uint64
	// listed has a bit for each source that counts: that is known, or a member of the table.
	listed [pageSize]uint64
	pages  [pageSize]*P
}

var lastEdit atomic.Int64

// editable returns a version that can be changed without changing p.
func (p *pages[P]) editable(edit int64) pages[P] {
	return pages[P]{books: slices.Clone(p.books), edit: edit}
}

// page returns the page with a number, or nil, and the bits of its listed sources.
func (p *pages[P]) page(number int) (*P, uint64) {
	if number/pageSize >= len(p.books) || p.books[number/pageSize] == nil {
		return nil, 0
	}
	b := p.books[number/pageSize]
	return b.pages[number%pageSize], b.listed[number%pageSize]
}

// count returns a number that is above those of all pages.
func (p *pages[P]) count() int { return len(p.books) * pageSize }

// own returns a page that may be changed, and the bits of its listed sources.
func (p *pages[P]) own(number int) (*P, *uint64) {
	if more := number/pageSize + 1 - len(p.books); more > 0 {
		p.books = append(p.books, make([]*book[P], more)...)
	}
	b, i := p.books[number/pageSize], number%pageSize
	switch {
	case b == nil:
		b = &book[P]{edit: p.edit}
	case b.edit != p.edit:
		b = &book[P]{edit: p.edit, listed: b.listed, pages: b.pages}
	}
	p.books[number/pageSize] = b
	if !has(b.copied, i) {
		own := new(P)
		if b.pages[i] != nil {
			*own = *b.pages[i]
		}
		b.pages[i], b.copied, p.changed = own, b.copied|1<<i, append(p.changed, number)
	}
	return b.pages[i], &b.listed[i]
}

func has(word uint64, i int) bool { return word>>i&1 != 0 }

// eachBit yields the places of a word's bits.
func eachBit(word uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for word != 0 && yield(bits.TrailingZeros64(word)%pageSize) {
			word &= word - 1
		}
	}
}

// setBit reports by how many the word's bits have grown.
func setBit(word *uint64, i int, on bool) int {
	before := bits.OnesCount64(*word)
	if *word &^= 1 << i; on {
		*word |= 1 << i
	}
	return bits.OnesCount64(*word) - before
}

// column has a value for each source of a page. Sources that report alike have the same
// in most columns, which then hold it once. So a million cost little more than their times.
type column[T comparable] struct {
	all T
	// each is nil if all have the same. It is shared between versions, unless it has been copied since the last seal.
	each   *[pageSize]T
	copied bool
}

func (c *column[T]) get(i int) T {
	if c.each == nil {
		return c.all
	}
	return c.each[i]
}

// values returns them all, in spare if need be. They must not be changed.
func (c *column[T]) values(spare *[pageSize]T) *[pageSize]T {
	if c.each != nil {
		return c.each
	}
	for i := range spare {
		spare[i] = c.all
	}
	return spare
}

// slot is a source's place in a page. The values in the places that are not in use mean nothing.
type slot struct {
	i int
	// alone is set if no other is in use.
	alone bool
}

func use(used *uint64, i int) slot {
	*used |= 1 << i
	return slot{i, *used == 1<<i}
}

func (c *column[T]) set(at slot, value T) {
	if at.alone {
		*c = column[T]{all: value}
	}
	if c.get(at.i) == value {
		return
	}
	if !c.copied {
		own := new([pageSize]T)
		*own = *c.values(own)
		c.each, c.copied = own, true
	}
	c.each[at.i] = value
}

// seal ends an edit.
func (c *column[T]) seal() {
	if c.copied && !slices.ContainsFunc(c.each[1:], func(value T) bool { return value != c.each[0] }) {
		c.all, c.each = c.each[0], nil
	}
	c.copied = false
}

// share has a sealed column use the memory of another, if they are alike.
func (c *column[T]) share(other *column[T]) {
	if c.each != nil && other.each != nil && *c.each == *other.each {
		c.each = other.each
	}
}

// lane is the progress of a page's sources, as reports read it.
type lane struct {
	recency column[Instant]
	// slack is from the recency until the source is due, which is mostly the same for all.
	slack column[Instant]
	// assumed has a bit for each recency with that basis.
	assumed uint64
	bounds
}

// bounds sum up the listed sources of a lane, so that a report need not read those that hold nothing of note.
type bounds struct{ stalest, latest, due Instant }

func (l *lane) dueOf(i int) Instant {
	if slack := l.slack.get(i); slack != forever {
		return l.recency.get(i) + slack
	}
	return forever
}

func (l *lane) set(at slot, p progress) {
	l.recency.set(at, p.Recency)
	if p.due == forever {
		l.slack.set(at, forever)
	} else {
		l.slack.set(at, p.due-p.Recency) // for Never this wraps around, and dueOf wraps back
	}
	setBit(&l.assumed, at.i, p.Basis() == Assumed)
}

func (l *lane) seal(listed uint64) {
	l.recency.seal()
	l.slack.seal()
	b := bounds{forever, Never, forever}
	for ; listed != 0; listed &= listed - 1 {
		i := bits.TrailingZeros64(listed)
		recency := l.recency.get(i)
		b = bounds{min(b.stalest, recency), max(b.latest, recency), min(b.due, l.dueOf(i))}
	}
	l.bounds = b
}
