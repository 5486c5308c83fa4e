package recency

import (
	"math/bits"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A source ends in a table by an edit, and not by the clock alone. So all servers agree on it, waits wake up,
// and the sequencer knows which rows come after an answer that did not wait for them.

// Leaver is a source that has ended in a table, unless it has been heard of since.
type Leaver struct {
	Pair
	seen presence
}

// crowdSize is how many sources must have gone, and come, to show that a table's sources come and go.
const crowdSize = 32

// isCrowd reports whether so many of some sources have stopped that they may well come and go.
// Among others, one that stops is a fault, however long that lasts.
func isCrowd(stopped, all int) bool { return stopped >= crowdSize && 10*stopped >= all }

// Leavers returns the sources that have ended, but are still waited for. Their silence counts only from awake,
// and until the last contact of any other, so that nobody ends while all are cut off.
func (f Fleet) Leavers(awake Instant) (leavers []Leaver) {
	lastHeard := f.LastHeard()
	for _, t := range f.Tables.Sourced() {
		leavers = append(leavers, f.leaversOf(t, awake, lastHeard)...)
	}
	return leavers
}

// LastHeard returns the last contact of any source, or Never.
func (f Fleet) LastHeard() Instant {
	last := Never
	for number := range f.sources.count() {
		p, known := f.sourcePage(number)
		for i := range eachBit(known) {
			last = max(last, p.contact.get(i))
		}
	}
	return min(last, f.Now)
}

func (f Fleet) leaversOf(t *schema.Table, awake, lastHeard Instant) (leavers []Leaver) {
	id, s := f.tableID(t.Name), new(source)
	turnover, expiry := f.turnover(id), Never
	if kept := t.GreatestRetention(); kept > 0 {
		expiry = f.Now - Instant(kept.Microseconds())
	}
	var replaced []Leaver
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
			usual, until := 3*spanOf(seen.rhythm.longest), lastHeard
			if seen.closing {
				usual, until = 3*spanOf(seen.rhythm.period), f.Now
			}
			if last == Never || max(heard, awake)+max(oneMinute, usual, p.lateness.get(i).most()) >= until {
				continue
			}
			over := seen.closing || last < expiry
			if !over && !turnover.hasReplaced(seen.first, last) {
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
				replaced = append(replaced, leaver)
			}
		}
	}
	if isCrowd(len(replaced)+ended, all) {
		return append(leavers, replaced...)
	}
	return leavers
}

// turnover is how a table has gone on. Its sources are measured by that, so that none ends in one that is only history.
type turnover struct {
	// front is how far the furthest has got.
	front Instant
	// newcomers has the times at which the last of them began, in order.
	newcomers [crowdSize]Instant
}

func (f Fleet) turnover(id tableID) turnover {
	t := turnover{front: Never}
	for k := range t.newcomers {
		t.newcomers[k] = Never
	}
	for number := range f.pagesOf(id).count() {
		p, members := f.tablePage(id, number)
		for i := range eachBit(members) {
			t.front = max(t.front, believed(p.recency.get(i), f.Now))
			if first := p.first.get(i); first > t.newcomers[0] {
				place, _ := slices.BinarySearch(t.newcomers[:], first)
				copy(t.newcomers[:], t.newcomers[1:place])
				t.newcomers[place-1] = first
			}
		}
	}
	return t
}

// hasReplaced reports whether the table has gone on without a source that was there from first to last,
// for longer than with it, and with others in its place. Nobody takes the place of a machine that is only cut off.
// The first release did not keep first.
func (t *turnover) hasReplaced(first, last Instant) bool {
	const (
		leastWait = 2 * day // a nightly job may be late
		overlap   = hour    // a successor may start before it stops
	)
	return first != Never && t.newcomers[0] > max(first, last-overlap) && last+max(last-first, leastWait) < t.front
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
