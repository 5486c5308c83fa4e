package recency

import (
	"slices"
	"sync"
	"weak"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Lens makes the versions of one registry into what they would be if nothing outside a limit had ever been sent.
// All that reads a registry is then right for that limit, with no word of it.
//
// Sources keep their IDs. Each version is made from the last, by the pages that differ.
type Lens struct {
	limit schema.Limit

	mu sync.Mutex
	// part was made from whole, which had these pages. A lens that is no longer used keeps neither alive.
	part  *Registry
	whole weak.Pointer[Registry]
	pages []weak.Pointer[sourcePage]
}

// NewLens returns one for a limit.
func NewLens(limit schema.Limit) *Lens { return &Lens{limit: limit} }

// Limit returns that of the lens which made the registry, if any did.
func (r *Registry) Limit() schema.Limit { return r.limit }

// Narrow returns the part of a registry that is within the limit.
func (l *Lens) Narrow(whole *Registry) *Registry {
	if whole.limit == l.limit {
		return whole
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.whole.Value() == whole {
		return l.part
	}
	if l.part == nil || l.part.names != whole.names {
		l.part, l.pages = whole.Emptied(), nil
	}
	e := l.part.Edit()
	e.Miss(whole.missing)
	// The last may have been a later version, whose IDs are still in its pages.
	if e.next.limit = l.limit; whole.IDs() > e.next.IDs() {
		e.next.list = whole.list
	}
	if len(whole.tableList.ends) > len(e.next.tableList.ends) {
		e.next.tableList = whole.tableList
	}
	count := int(e.next.IDs()+pageSize-1) / pageSize
	l.pages = append(l.pages, make([]weak.Pointer[sourcePage], count-len(l.pages))...)
	for number := range count {
		// No source changes without its page.
		p, _ := whole.sources.page(number)
		if p == nil || p != l.pages[number].Value() {
			l.narrowPage(e, whole, number)
			l.pages[number] = weak.Make(p)
		}
	}
	l.part, l.whole = e.Done(), weak.Make(whole)
	return l.part
}

func (l *Lens) narrowPage(e *Edit, whole *Registry, number int) {
	from, _ := whole.sourcePage(number)
	had, _ := e.next.sourcePage(number)
	e.needScratch()
	used, s := had.used, &e.source
	for i := range eachBit(from.used | used) {
		id := ID(number*pageSize + i)
		if !has(from.used, i) || !l.take(s, whole, id) {
			if !has(used, i) {
				continue
			}
			whole.unpack(s, noID)
		}
		// To be packed, it must begin with the tables that it had.
		e.next.unpack(&e.old, id)
		for k, was := range e.old.tables {
			s.addTable(was.id)
			at := slices.IndexFunc(s.tables, func(t table) bool { return t.id == was.id })
			s.tables[k], s.tables[at] = s.tables[at], s.tables[k]
		}
		s.findTableless()
		e.pack(id, &e.old, s)
	}
}

// take unpacks what is within the limit of a source, and reports whether that is anything.
// The empty name stays, for the rejects of which nobody knows whose they are.
func (l *Lens) take(s *source, whole *Registry, id ID) bool {
	name := whole.Name(id)
	if name != "" && !l.limit.HasSource(name) {
		return false
	}
	if whole.unpack(s, id); l.limit.Tables == "" {
		return true
	}
	var shown []string
	hidden := false
	for i := range s.tables {
		switch t, table := &s.tables[i], whole.tableName(s.tables[i].id); {
		case table == "":
		case l.limit.HasTable(table):
			shown = append(shown, table)
		default:
			for _, f := range t.courses {
				if o := s.stream(f.stream); o != nil {
					o.problem = nil // which may be of this table
				}
			}
			t.tableFacts, t.courses, hidden = noFacts, t.courses[:0], true
		}
	}
	s.notices = s.notices.without(func(n notice) bool { return !slices.Contains(shown, n.Table) })
	for i, o := range s.streams {
		if o.position != nil && !o.position.tables.within(l.limit) { // as when such a table has been dropped
			s.streams[i].problem = nil
		}
	}
	if hidden {
		s.forgetOtherContacts()
	}
	return name == "" || shown != nil || s.everywhere()
}

// forgetOtherContacts drops the streams and the uploads that were only for tables which it no longer has.
func (s *source) forgetOtherContacts() {
	s.streams = slices.DeleteFunc(s.streams, func(o stream) bool {
		return o.narrowed && !slices.ContainsFunc(s.tables, func(t table) bool { return t.course(o.name) != nil })
	})
	if len(s.streams) > 0 || s.promised != Never {
		return
	}
	s.contact = Never
	for _, t := range s.tables {
		s.contact = max(s.contact, t.heard)
	}
	if s.contact == Never && s.wanted && s.phase == active {
		s.phase = expected
	}
}
