package recency

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// sheet is one page's share of a report. A source's progress is the least in the parts that have it.
type sheet struct {
	number int
	// listed has the relevant sources, ended those that would be had they not ended, and others the rest of the scope.
	listed, ended, others uint64
	parts                 []part
	now                   Instant
}

type part struct {
	*lane
	sources uint64
	// reach is the number of the one that they are from, and last the end of its period.
	reach int
	last  Instant
}

// add puts some sources of a reach on the last sheet.
func (all *sheets) add(reach int, l *lane, sources, ended uint64) {
	s := &all.last
	if s.ended, sources = s.ended|sources&ended, sources&^ended; sources != 0 {
		s.parts, s.listed = append(s.parts, part{l, sources, reach, all.scope.reaches[reach].Last}), s.listed|sources
	}
}

// sheets sorts a scope out by the tables that its sources belong to, a page at a time.
type sheets struct {
	Fleet
	scope Scope
	// tables has that of each reach. overall is the reach that has none, or -1.
	tables   []tableID
	overall  int
	laggards func(*sourcePage, int) uint64
	last     sheet
}

func (f Fleet) sheets(scope Scope) *sheets {
	all := &sheets{Fleet: f, scope: scope, tables: make([]tableID, len(scope.reaches)), overall: -1}
	for k, r := range scope.reaches {
		switch {
		case r.Table == nil:
			all.overall, all.laggards = k, f.laggards()
		case r.Table.ID.Provisional() && f.Tables.ByName(r.Table.Name) != nil:
			all.tables[k] = tableID(noID) // what is known under its name is of the table that it replaces
		default:
			all.tables[k] = f.tableID(r.Table.VouchedAs())
		}
	}
	return all
}

// at returns a page's sheet, which is valid until the next.
func (all *sheets) at(number int) *sheet {
	s, reaches := &all.last, all.scope.reaches
	*s = sheet{number: number, parts: s.parts[:0], now: all.Now}
	if all.overall >= 0 {
		r := &reaches[all.overall]
		p, _ := all.sourcePage(number)
		all.add(all.overall, &p.least, r.named.word(number)|r.admitted.word(number), p.ended)
		all.add(all.overall, &p.elsewhere, s.listed&all.laggards(p, number), 0)
	}
	// Those have the least recency of all their tables already.
	for k, counted := 0, s.listed; k < len(reaches); k++ {
		if k != all.overall {
			all.addTable(k, reaches[k].named.word(number), reaches[k].admitted.word(number)&^counted)
		}
	}
	s.others = all.scope.Set.word(number) &^ (s.listed | s.ended)
	return s
}

func (all *sheets) addTable(reach int, named, admitted uint64) {
	if named|admitted == 0 {
		return
	}
	t, members := all.tablePage(all.tables[reach], all.last.number)
	if all.add(reach, &t.lane, (named|admitted)&members, t.ended); (named|admitted)&^members != 0 {
		p, _ := all.sourcePage(all.last.number)
		all.add(reach, &p.elsewhere, (named|admitted&p.everywhere)&^members, p.ended&p.everywhere)
	}
}

// recencies returns those of the listed sources, in spare if need be. They must not be changed.
func (s *sheet) recencies(spare *[pageSize]Instant) *[pageSize]Instant {
	// Mostly one part has them all, and no other has anything staler.
	for _, p := range s.parts {
		differs := func(other part) bool {
			return other.latest > s.now || other.recency != p.recency && other.stalest < p.latest
		}
		if p.sources == s.listed && !slices.ContainsFunc(s.parts, differs) {
			return p.recency.values(spare)
		}
	}
	for i := range spare {
		spare[i] = forever
	}
	var same [pageSize]Instant
	for _, p := range s.parts {
		if p.sources == s.listed && p.latest <= s.now {
			for i, recency := range p.recency.values(&same) {
				spare[i] = min(spare[i], recency)
			}
			continue
		}
		for i := range eachBit(p.sources) {
			spare[i] = min(spare[i], believed(p.recency.get(i), s.now))
		}
	}
	return spare
}

func (s *sheet) overdue(i int, now Instant) bool {
	return slices.ContainsFunc(s.parts, func(p part) bool { return has(p.sources, i) && p.dueOf(i) < now })
}

// bounds may be wider than those of the listed sources.
func (s *sheet) bounds() bounds {
	b := bounds{forever, Never, forever}
	for _, p := range s.parts {
		b = bounds{min(b.stalest, p.stalest), max(b.latest, p.latest), min(b.due, p.due)}
	}
	if b.latest > s.now {
		b.stalest = Never
	}
	// A part that has them all is a limit for each.
	for _, p := range s.parts {
		if p.sources == s.listed {
			b.latest = min(b.latest, p.latest)
		}
	}
	return b
}

// Listed returns the known sources that a report on a scope lists.
func (f Fleet) Listed(scope Scope) Set { return f.gather(scope, false) }

func (f Fleet) gather(scope Scope, withEnded bool) Set {
	listed := Set{words: make([]uint64, len(scope.Set.words))}
	sheets := f.sheets(scope)
	for number, word := range scope.Set.words {
		if word != 0 {
			s := sheets.at(number)
			if listed.words[number] = s.listed; withEnded {
				listed.words[number] |= s.ended
			}
		}
	}
	return listed
}

// Untroubled reports whether a source is unknown,
// or sure to be normal and to have no rejects in a report on it alone in a table.
// Unlike that report, it takes the same time in a fleet of any size.
func (f Fleet) Untroubled(name []byte, t *schema.Table, asOf Instant) bool {
	id := f.names.find(string(name))
	if !f.isKnown(id) {
		return true
	}
	number, i := place(id)
	own, members := f.tablePage(f.tableID(t.Name), number)
	anywhere, _ := f.tablePage(f.tableID(""), number)
	return has(members, i) && believed(own.recency.get(i), f.Now) != Never && own.dueOf(i) >= asOf &&
		own.countsOf(i).rejected.Count+anywhere.countsOf(i).rejected.Count == 0
}
