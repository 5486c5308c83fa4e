package recency

import (
	"math/bits"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A source ends in a table by an edit, and not by the clock alone. So all servers agree on it, waits wake up,
// and the sequencer knows which rows come after an answer that did not wait for them.

// Leaver is a source that has ended in a table, unless it has been heard of since.
type Leaver struct {
	Pair
	seen presence
}

// patience is how far a source with a life so long may fall behind the rest, before it looks as if it had ended.
func patience(life Instant) Instant { return min(max(life, day), 7*day) }

// isCrowd reports whether so many of some sources have stopped that they evidently come and go.
// Among others, one that stops is a fault, however long that lasts.
func isCrowd(stopped, all int) bool { return stopped >= 32 && 10*stopped >= all }

// Leavers returns the sources that have ended, but are still waited for. Their silence counts only from awake.
func (f Fleet) Leavers(awake Instant) (leavers []Leaver) {
	for _, t := range f.Tables.Sourced() {
		leavers = append(leavers, f.leaversOf(t, awake)...)
	}
	return leavers
}

func (f Fleet) leaversOf(t *schema.Table, awake Instant) (leavers []Leaver) {
	id, s := f.tableID(t.Name), new(source)
	front, lastHeard := f.front(id)
	expiry := Never
	if t.Retain > 0 {
		expiry = f.Now - Instant(t.Retain.Microseconds())
	}
	var lapsed []Leaver
	var all, ended int
	for number := range f.pagesOf(id).count() {
		p, members := f.tablePage(id, number)
		sources, known := f.sourcePage(number)
		members &= known
		all, ended = all+bits.OnesCount64(members), ended+bits.OnesCount64(members&p.ended)
		for i := range eachBit(members &^ p.ended) {
			seen := p.presence(i)
			heard, last := seen.heard, max(seen.last, p.recency.get(i))
			if heard == Never {
				heard = sources.contact.get(i)
			}
			// Rows may be on their way still, by another path than those that have come.
			usual := 3 * spanOf(seen.rhythm.longest)
			if seen.closing {
				usual = 3 * spanOf(seen.rhythm.period)
			}
			quietSince := max(heard, awake)
			if last == Never || quietSince+max(oneMinute, usual, p.lateness.get(i).most()) >= f.Now {
				continue
			}
			over := seen.closing || last < expiry
			life := last - earlier(seen.first, last)
			if !over && (last+patience(life) >= front || quietSince+10*oneMinute >= lastHeard) {
				continue
			}
			source := ID(number*pageSize + i)
			f.unpack(s, source)
			if s.wanted || s.isFed(s.table(id)) {
				continue
			}
			if leaver := (Leaver{Pair{f.Name(source), t.Name}, seen}); over {
				leavers = append(leavers, leaver)
			} else {
				lapsed = append(lapsed, leaver)
			}
		}
	}
	if isCrowd(len(lapsed)+ended, all) {
		return append(leavers, lapsed...)
	}
	return leavers
}

// front returns how far the furthest source of a table has got, and when the last was in contact.
// Others are measured by that, so that nobody ends while all are cut off, or in a table that is only history.
func (f Fleet) front(id tableID) (front, contact Instant) {
	front, contact = Never, Never
	for number := range f.pagesOf(id).count() {
		p, members := f.tablePage(id, number)
		sources, _ := f.sourcePage(number)
		for i := range eachBit(members) {
			front, contact = max(front, believed(p.recency.get(i), f.Now)), max(contact, sources.contact.get(i))
		}
	}
	return front, contact
}

// End takes leavers out of the reports on their tables.
func (e *Edit) End(leavers []Leaver) {
	for _, l := range leavers {
		e.change(l.Source, forever, func(s *source) {
			t := s.addTable(e.tableID(l.Table))
			if t.member && t.presence == l.seen && !s.wanted && !s.isFed(t) {
				t.ended = true
			}
		})
	}
}

// Recall brings back sources that have ended, in some tables or with none in all.
func (e *Edit) Recall(names, tables []string, now Instant) {
	for _, name := range names {
		e.change(name, now, func(s *source) {
			for i := 0; len(tables) == 0 && i < len(s.tables); i++ {
				s.tables[i].ended, s.tables[i].closing = false, false
			}
			for _, table := range tables {
				t := s.addTable(e.tableID(table))
				t.ended, t.closing = false, false
			}
		})
	}
}
