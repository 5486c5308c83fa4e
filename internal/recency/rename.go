package recency

import "slices"

// Rename moves what is known of the sources of some tables to their new names, which may be each other's old ones.
// The counts of rejects stay, since those follow the rejects themselves.
//
// A source that was waited for under a new name already, and is not the table's, still is.
func (e *Edit) Rename(newNames map[string]string) {
	moves, affected := map[tableID]tableID{}, map[ID]bool{}
	for old, name := range newNames {
		from := e.tableID(old)
		moves[from] = e.tableID(name)
		for number := range e.next.pagesOf(from).count() {
			p, _ := e.next.tablePage(from, number)
			for i := range eachBit(p.used) {
				affected[ID(number*pageSize+i)] = true
			}
		}
	}
	// It does not go through change, since no mark falls: each only moves.
	for id := range affected {
		_, s := e.take(e.next.Name(id))
		var moved []table
		for i := range s.tables {
			t := &s.tables[i]
			if to, moves := moves[t.id]; moves {
				moved = append(moved, table{to, t.tableFacts, slices.Clone(t.courses)})
				rejected := t.rejected
				t.tableFacts, t.courses = noFacts, t.courses[:0]
				t.rejected = rejected
			}
		}
		for _, from := range moved {
			t := s.addTable(from.id)
			if from.member || !t.member {
				from.rejected = t.rejected
				*t = from
			}
		}
		e.record(id, &e.old, s)
		e.pack(id, &e.old, s)
	}
}
