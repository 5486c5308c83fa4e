package recency

import (
	"encoding/binary"
	"iter"
	"slices"
	"unique"
)

// A registry keeps its sources by columns, with pages of their own for each table. So a source that
// vouches for all tables costs none of them anything, and a report reads only the tables in question.

// sourcePage has what is known of some sources, apart from any one table.
type sourcePage struct {
	// These have source.elsewhere, source.least and source.everywhere.
	elsewhere, least lane
	everywhere       uint64
	// lagging has a bit for each source that is further behind elsewhere than in its own tables.
	lagging uint64
	// ended, grace and first have source.hasEnded, source.grace and source.first.
	ended        uint64
	grace, first column[Instant]
	used         uint64

	life                          column[life]
	contact, unnumbered, promised column[Instant]
	streams                       column[*[]stream]
	tables                        column[tableList]
}

// The values in these are those of a source of which nothing is known.
var (
	never           = column[Instant]{all: Never}
	blankSourcePage = sourcePage{
		life: column[life]{all: life{reached: noMark}}, contact: never, unnumbered: never, promised: never,
		grace: column[Instant]{all: forever}, first: never,
		tables: column[tableList]{all: new(lists).of(nil)},
	}
	blankTablePage tablePage
)

// tablePage has what is known of some sources in one table.
type tablePage struct {
	lane
	used     uint64
	reached  column[Mark]
	lateness column[lateness]
	counts   column[counts]
	// These are a presence.
	heard, first, last column[Instant]
	rhythm             column[rhythm]
	closing, ended     uint64
	// Few have more than the first course.
	courseID         column[courseID]
	promised, latest column[Instant]
	moreCourses      column[*[]course]
}

var noCourse = course{promised: Never, latest: Never}

func (p *tablePage) presence(i int) presence {
	return presence{p.heard.get(i), p.first.get(i), p.last.get(i), p.rhythm.get(i), has(p.closing, i), has(p.ended, i)}
}

func (p *tablePage) countsOf(i int) counts {
	if !has(p.used, i) {
		return counts{}
	}
	return p.counts.get(i)
}

// tablePages has the sources of one table.
type tablePages struct {
	pages[tablePage]
	rejected int64
}

// tableID is a table's name, as a dense number. Names stand for tables, as a stream may write one that is not made yet.
type tableID ID

// tableList has the tables of which something is known for a source. Sources that have the same ones share it.
type tableList struct{ packed unique.Handle[string] }

const tableIDBytes = 4

// lists makes them. It spares the search for one that is like the last, as most are.
type lists struct {
	packed []byte
	last   tableList
}

func (l *lists) of(tables []table) tableList {
	l.packed = l.packed[:0]
	for i := range tables {
		if !tables[i].empty() {
			l.packed = binary.LittleEndian.AppendUint32(l.packed, uint32(tables[i].id))
		}
	}
	if l.last == (tableList{}) || l.last.packed.Value() != string(l.packed) {
		l.last = tableList{unique.Make(string(l.packed))}
	}
	return l.last
}

func (l tableList) all() iter.Seq[tableID] {
	return func(yield func(tableID) bool) {
		for packed := l.packed.Value(); packed != ""; packed = packed[tableIDBytes:] {
			if !yield(tableID(binary.LittleEndian.Uint32([]byte(packed[:tableIDBytes])))) {
				return
			}
		}
	}
}

func place(id ID) (number, i int) { return int(id / pageSize), int(id % pageSize) }

// sourcePage returns a blank one if there is none, and the bits of its known sources.
func (r *Registry) sourcePage(number int) (*sourcePage, uint64) {
	if p, known := r.sources.page(number); p != nil {
		return p, known
	}
	return &blankSourcePage, 0
}

// sourceAt returns the page that has a source's values, and its place there. The ID may be noID.
func (r *Registry) sourceAt(id ID) (p *sourcePage, i int) {
	if id != noID {
		number, i := place(id)
		if p, _ := r.sourcePage(number); has(p.used, i) {
			return p, i
		}
	}
	return &blankSourcePage, 0
}

// tablePage returns a blank one if there is none, and the bits of the table's members.
func (r *Registry) tablePage(table tableID, number int) (*tablePage, uint64) {
	if p, members := r.pagesOf(table).page(number); p != nil {
		return p, members
	}
	return &blankTablePage, 0
}

var noPages tablePages

func (r *Registry) pagesOf(table tableID) *tablePages {
	if table < 0 || int(table) >= len(r.tables) || r.tables[table] == nil {
		return &noPages
	}
	return r.tables[table]
}

func deref[T any](list *[]T) []T {
	if list == nil {
		return nil
	}
	return *list
}

// unpack fills in s, whose memory it uses again. With noID it gives a source of which nothing is known.
func (r *Registry) unpack(s *source, id ID) {
	p, i := r.sourceAt(id)
	p.unpack(s, i)
	tables := p.tables.get(i)
	s.tables = slices.Grow(s.tables, len(tables.packed.Value())/tableIDBytes)
	for table := range tables.all() {
		r.unpackTable(s, id, table)
	}
	s.findTableless()
}

// unpack leaves out the source's tables.
func (p *sourcePage) unpack(s *source, i int) {
	*s = source{
		life: p.life.get(i), contact: p.contact.get(i), unnumbered: p.unnumbered.get(i), promised: p.promised.get(i),
		streams: append(s.streams[:0], deref(p.streams.get(i))...), tables: s.tables[:0],
	}
}

// unpackTable adds a table to a source and returns it, or nil if nothing was ever known of the source there.
func (r *Registry) unpackTable(s *source, id ID, of tableID) *table {
	if id == noID {
		return nil
	}
	number, i := place(id)
	p, members := r.tablePage(of, number)
	if !has(p.used, i) {
		return nil
	}
	t := s.appendTable(of)
	t.tableFacts = tableFacts{has(members, i), p.reached.get(i), p.lateness.get(i), p.presence(i), p.counts.get(i)}
	if first := (course{p.courseID.get(i), p.promised.get(i), p.latest.get(i)}); first != noCourse {
		t.courses = append(t.courses, first)
	}
	t.courses = append(t.courses, deref(p.moreCourses.get(i))...)
	return t
}

// copyTo is quicker than to unpack again, for which each table has a page of its own to be fetched.
func (s *source) copyTo(to *source) {
	streams, tables := to.streams[:0], to.tables[:0]
	*to, streams = *s, append(streams, s.streams...)
	to.streams, to.tables = streams, slices.Grow(tables, len(s.tables))
	for i := range s.tables {
		t := to.appendTable(s.tables[i].id)
		t.tableFacts, t.courses = s.tables[i].tableFacts, append(t.courses, s.tables[i].courses...)
	}
}

func setList[T comparable](c *column[*[]T], at slot, list []T) {
	switch {
	case slices.Equal(deref(c.get(at.i)), list):
	case len(list) == 0:
		c.set(at, nil)
	default:
		c.set(at, new(slices.Clone(list)))
	}
}

// pack stores a source, of which old is the version that was unpacked.
func (e *Edit) pack(id ID, old, s *source) {
	number, i := place(id)
	p, known := e.next.sources.own(number)
	elsewhere, least := s.elsewhere(), s.least()
	relist := !has(p.used, i) || len(s.tables) > len(old.tables)
	at := use(&p.used, i)
	p.elsewhere.set(at, elsewhere)
	p.least.set(at, least)
	setBit(&p.lagging, i, s.everywhere() && elsewhere.least(least) != least)
	joined := setBit(known, i, s.phase == expected || s.phase == active)
	e.next.known += joined
	if setBit(&p.everywhere, i, s.everywhere()) != 0 || joined != 0 {
		e.next.roll = e.id
	}
	setBit(&p.ended, i, s.hasEnded())
	p.grace.set(at, s.grace())
	p.first.set(at, s.first())
	p.life.set(at, s.life)
	p.contact.set(at, s.contact)
	p.unnumbered.set(at, s.unnumbered)
	p.promised.set(at, s.promised)
	setList(&p.streams, at, s.streams)
	e.next.stateBytes += stateBytes(s.streams) - stateBytes(old.streams)

	for k := range s.tables {
		t := &s.tables[k]
		if k < len(old.tables) {
			was := &old.tables[k]
			if t.tableFacts == was.tableFacts && slices.Equal(t.courses, was.courses) && s.in(t) == old.in(was) {
				continue
			}
		}
		relist = relist || t.empty()
		e.packTable(id, t, s.in(t))
	}
	if relist {
		p.tables.set(at, e.lists.of(s.tables))
	}
}

func (e *Edit) packTable(id ID, t *table, reached progress) {
	number, i := place(id)
	all := e.ownTable(t.id)
	p, members := all.own(number)
	if setBit(members, i, t.member)|setBit(&p.ended, i, t.ended) != 0 {
		e.next.roll = e.id
	}
	more := t.rejected.Count - p.countsOf(i).rejected.Count
	at := use(&p.used, i)
	all.rejected, e.next.rejected = all.rejected+more, e.next.rejected+more
	p.set(at, reached)
	p.reached.set(at, t.reached)
	p.lateness.set(at, t.lateness)
	p.counts.set(at, t.counts)
	p.heard.set(at, t.heard)
	p.first.set(at, t.first)
	p.last.set(at, t.last)
	p.rhythm.set(at, t.rhythm)
	setBit(&p.closing, i, t.closing)
	first, rest := noCourse, t.courses
	if len(rest) > 0 {
		first, rest = rest[0], rest[1:]
	}
	p.courseID.set(at, first.courseID)
	p.promised.set(at, first.promised)
	p.latest.set(at, first.latest)
	setList(&p.moreCourses, at, rest)
}

func (e *Edit) ownTable(id tableID) *tablePages {
	shared := e.next.pagesOf(id)
	if shared.edit == e.id {
		return shared
	}
	if len(e.changed) == 0 {
		e.next.tables = slices.Clone(e.next.tables)
	}
	if more := int(id) + 1 - len(e.next.tables); more > 0 {
		e.next.tables = append(e.next.tables, make([]*tablePages, more)...)
	}
	own := &tablePages{shared.editable(e.id), shared.rejected}
	e.next.tables[id], e.changed = own, append(e.changed, own)
	return own
}

// seal ends an edit of the pages.
func (e *Edit) seal() {
	for _, number := range e.next.sources.changed {
		p, known := e.next.sources.page(number)
		p.elsewhere.seal(known &^ (p.ended & p.everywhere))
		p.least.seal(known &^ p.ended)
		p.least.recency.share(&p.elsewhere.recency)
		for _, c := range []interface{ seal() }{
			&p.life, &p.contact, &p.unnumbered, &p.promised, &p.streams, &p.tables, &p.grace, &p.first,
		} {
			c.seal()
		}
	}
	for _, table := range e.changed {
		for _, number := range table.changed {
			p, members := table.page(number)
			p.seal(members &^ p.ended)
			for _, c := range []interface{ seal() }{
				&p.reached, &p.lateness, &p.counts, &p.courseID, &p.promised, &p.latest, &p.moreCourses,
				&p.heard, &p.first, &p.last, &p.rhythm,
			} {
				c.seal()
			}
			// A table's recency is mostly all that is known of the source, and came as it is.
			sources, _ := e.next.sourcePage(number)
			p.recency.share(&sources.least.recency)
			p.latest.share(&p.recency)
			p.promised.share(&p.recency)
			p.last.share(&p.recency)
			p.heard.share(&sources.contact)
			p.first.share(&sources.first)
		}
		table.changed = nil
	}
	e.next.sources.changed, e.changed = nil, nil
}
