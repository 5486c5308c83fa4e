package recency

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Choice says which sources to retire.
type Choice struct {
	// Names may have patterns as for LIKE, in which * is % too. What a source is called is never one,
	// nor is what has neither of those. No names stand for all.
	Names []string
	// Tables are those to retire them from. A pattern matches only the sources that are of them all.
	Tables []string
	// SilentSince leaves out those that have been in contact since then, or never, unless it is Never.
	SilentSince Instant
}

// Choose returns the names of the sources.
func (e *Edit) Choose(c Choice) (chosen []string, _ error) {
	r := &e.next
	if len(c.Names) == 0 {
		chosen = r.matching("%", c.Tables)
	}
	for _, name := range c.Names {
		if r.Exists(name) || !strings.ContainsAny(name, "%*") {
			if err := e.checkRetire(name, c.Tables); err != nil {
				return nil, err
			}
			chosen = append(chosen, name)
			continue
		}
		found := r.matching(strings.ReplaceAll(name, "*", "%"), c.Tables)
		if found == nil && c.SilentSince == Never {
			return nil, refusal.Errorf(refusal.NotFound, "there is no source %q, and none like it to retire", name)
		}
		chosen = append(chosen, found...)
	}
	slices.Sort(chosen)
	return slices.DeleteFunc(slices.Compact(chosen), func(name string) bool {
		p, i := r.sourceAt(r.names.find(name))
		return c.SilentSince != Never && (p.contact.get(i) == Never || p.contact.get(i) > c.SilentSince)
	}), nil
}

func (r *Registry) matching(pattern string, tables []string) (names []string) {
	for number := range r.sources.count() {
		_, sources := r.sourcePage(number)
		for _, table := range tables {
			_, members := r.tablePage(r.tableID(table), number)
			sources &= members
		}
		for i := range eachBit(sources) {
			if name := r.Name(ID(number*pageSize + i)); schema.Matches([]byte(name), []byte(pattern)) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Retire leaves sources out of the reports on some tables, or with none on all, until they report again there.
// If it fails it has changed nothing.
func (e *Edit) Retire(names []string, tables ...string) error {
	for _, name := range names {
		if err := e.checkRetire(name, tables); err != nil {
			return err
		}
	}
	for _, name := range names {
		e.change(name, forever, func(s *source) {
			if len(tables) == 0 {
				s.retire()
			}
			for _, table := range tables {
				t := s.table(e.next.tableID(table))
				t.tableFacts, t.courses = t.without(s.highest(t)), t.courses[:0]
			}
		})
	}
	return nil
}

func (e *Edit) checkRetire(name string, tables []string) error {
	if !e.next.Exists(name) {
		return refusal.Errorf(refusal.NotFound,
			"there is no source %q; to retire one that never reported, expect it first", name)
	}
	_, s := e.take(name)
	if len(tables) > 0 && s.everywhere() {
		return refusal.Errorf(refusal.BadRequest,
			"source %q vouches or is expected for all tables; retire it from all first", name)
	}
	for _, table := range tables {
		t := s.table(e.next.tableID(table))
		if t == nil || !t.member {
			return refusal.Errorf(refusal.NotFound, "%q is not a source of table %s", name, refusal.Excerpt(table))
		}
	}
	return nil
}

// retire closes the streams, and ends the source's place in the tables that are not its own.
// Its recency in those that are stays.
func (s *source) retire() {
	s.wanted = false
	promised := s.in(&table{tableFacts: tableFacts{member: true}}).Recency
	for i := range s.tables {
		t := &s.tables[i]
		if t.rhythm = (rhythm{}); t.member {
			m := s.in(t)
			t.courses, promised = t.courses[:0], min(promised, m.Recency)
			if f := t.addCourse(noStream, m.Promised); m.Basis() == Assumed {
				f.latest = m.Recency + t.lateness.most()
			}
		}
	}
	if s.phase, s.promised, s.streams = retired, promised, s.streams[:0]; s.scope == allTables {
		s.scope = ownTables
	}
}
