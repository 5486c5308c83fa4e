package recency

import (
	"slices"
	"strings"
	"unique"
)

// Unsplit returns the sources that were stored with one recency for all tables, and still have that.
func (r *Registry) Unsplit() (names []string) {
	for id := range r.IDs() {
		if p, i := r.sourceAt(id); p.life.get(i).scope == unsplit {
			names = append(names, r.Name(id))
		}
	}
	return names
}

// Split makes the one recency of such a source that of each table in which it has rows.
// With none, it stands for all tables.
//
// Nothing says which stream wrote which table. So each inherits them all, and keeps them until it names its own.
func (e *Edit) Split(name string, tables []string) {
	e.change(name, forever, func(s *source) {
		if s.scope != unsplit {
			return
		}
		if len(tables) == 0 && len(s.streams) == 0 {
			s.scope = allTables
			if s.phase == retired || s.phase == active && s.promised == Never {
				s.scope = ownTables
			}
			return
		}
		for _, table := range tables {
			t := s.addTable(e.tableID(table))
			f := t.addCourse(noStream, Never)
			t.member, f.latest = true, max(f.latest, s.promised)
			for _, o := range s.streams {
				if !o.narrowed {
					t.courses = append(t.courses, course{courseID{o.name, true}, Never, o.promised})
				}
			}
		}
		// With no rows the streams still write all tables,
		// and the source leaves with them those that they turn out not to write.
		for i := 0; len(tables) > 0 && i < len(s.streams); i++ {
			s.streams[i].narrowed, s.streams[i].promised = true, Never
		}
		s.scope, s.promised = ownTables, Never
	})
}

// CopyStreams gives their owners and each of some patterns a copy of the streams that name no source,
// which format 1 had one set of.
// Nothing says whose each was. A second call copies only what the first has not.
func (e *Edit) CopyStreams(patterns []string) {
	e.next.closed.each(e.next.names.find(""), func(c *closedStream) {
		if c.began != Never || strings.Contains(c.name, "\n") {
			return
		}
		for _, pattern := range append([]string{""}, patterns...) {
			if owner, name := PositionKey(pattern, "", c.name); e.next.Position(owner, name).Seq < c.position.Seq {
				e.setPosition(owner, unique.Make(name), &c.position, Never)
			}
		}
	})
}

// carryInherited moves the courses that are only inherited.
// A stream that sends nothing but rows would else hold those tables back for ever.
// Such a course follows its stream's rows for other tables, but gets no further than those who do write its table.
func (s *source) carryInherited() {
	for i := range s.tables {
		for k := range s.tables[i].courses {
			if f := &s.tables[i].courses[k]; f.inherited {
				f.latest = max(f.latest, min(s.latestOf(f.stream), max(s.promised, s.tables[i].furthest())))
			}
		}
	}
}

// latestOf returns how far a stream has got by its rows, in any table.
func (s *source) latestOf(stream streamName) Instant {
	latest := Never
	for i := range s.tables {
		f := s.tables[i].course(stream)
		if f != nil && !f.inherited {
			latest = max(latest, f.latest)
		}
	}
	return latest
}

// furthest returns how far the furthest course has got that is not inherited.
func (t *table) furthest() Instant {
	furthest := Never
	for _, f := range t.courses {
		if !f.inherited {
			furthest = max(furthest, f.promised, f.latest)
		}
	}
	return furthest
}

// disinherit ends the courses that a stream has only inherited.
func (s *source) disinherit(stream streamName) {
	for i := range s.tables {
		s.tables[i].courses = slices.DeleteFunc(s.tables[i].courses, func(f course) bool {
			return f.courseID == courseID{stream, true}
		})
	}
}
