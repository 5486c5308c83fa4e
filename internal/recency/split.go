package recency

import "slices"

// Unsplit returns the sources that were stored with one recency for all tables, and still have that.
func (r *Registry) Unsplit() (names []string) {
	for id := range r.IDs() {
		if p, i := r.sourceAt(id); p.life.get(i).scope == unsplit {
			names = append(names, r.Name(id))
		}
	}
	return names
}

// Split makes the one recency of such a source that of each table in which it has rows. With none, it stands for all tables.
//
// Nothing says which stream wrote which table. So each inherits them all, and keeps them until it names its own.
func (e *Edit) Split(name string, tables []string) {
	e.change(name, forever, func(s *source) {
		if s.scope != unsplit {
			return
		}
		if len(tables) == 0 {
			if s.scope = allTables; s.standing == retired || s.standing == active && s.promised == Never {
				s.scope = ownTables
			}
			return
		}
		for _, table := range tables {
			t := s.addTable(e.tableID(table))
			f := t.addFeed(noStream, Never)
			t.member, f.latest = true, max(f.latest, s.promised)
			for _, o := range s.streams {
				if !o.narrowed {
					t.feeds = append(t.feeds, feed{feeder{o.name, true}, Never, o.promised})
				}
			}
		}
		for i := range s.streams {
			s.streams[i].narrowed, s.streams[i].promised = true, Never
		}
		s.scope, s.promised = ownTables, Never
	})
}

// disinherit ends the feeds that a stream has only inherited.
func (s *source) disinherit(stream streamName) {
	for i := range s.tables {
		s.tables[i].feeds = slices.DeleteFunc(s.tables[i].feeds, func(f feed) bool { return f.feeder == feeder{stream, true} })
	}
}
