package recency

import (
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Fleet is a registry as it is shown.
type Fleet struct {
	*Registry
	// Tables tell what "all tables" means.
	Tables schema.Tables
	// Now is the server's clock, which may have been set back since a source reported.
	Now Instant
}

// Source sums up a source for people.
type Source struct {
	Name string
	// Recency is the least of its tables'.
	Recency, LastContact Instant
	State                State
	// Problem is what its open streams last said was wrong, and what the server has lately seen in its rows.
	Problem string
}

// State is where a source is in its life.
type State string

// The states.
const (
	Expected  State = "expected"
	Reporting State = "reporting"
	Behind    State = "behind"
	Silent    State = "silent"
	Ended     State = "ended"
	Retired   State = "retired"
)

// laggards returns a function that tells which sources of a page are furthest behind in a table that is not their own.
func (f Fleet) laggards() func(p *sourcePage, number int) uint64 {
	tables := sync.OnceValue(func() (ids []tableID) {
		for _, t := range f.Tables.Sourced() {
			ids = append(ids, f.tableID(t.Name))
		}
		return ids
	})
	return func(p *sourcePage, number int) uint64 {
		if p.lagging == 0 {
			return 0
		}
		ownAll := p.lagging
		for _, id := range tables() {
			_, members := f.tablePage(id, number)
			if ownAll &= members; ownAll == 0 {
				break
			}
		}
		return p.lagging &^ ownAll
	}
}

// Describe returns a function that describes the source with an ID as of a time, or reports false if there is none.
func (f Fleet) Describe(asOf Instant) func(ID) (Source, bool) {
	laggards := f.laggards()
	return func(id ID) (Source, bool) {
		number, _ := place(id)
		p, i := f.sourceAt(id)
		return f.describe(id, p, has(laggards(p, number), i), asOf)
	}
}

func (f Fleet) describe(id ID, p *sourcePage, lagging bool, now Instant) (Source, bool) {
	_, i := place(id)
	life, streams := p.life.get(i), deref(p.streams.get(i))
	if life.phase == unknown {
		return Source{}, false
	}
	s := Source{Name: f.Name(id), Recency: p.least.recency.get(i), LastContact: p.contact.get(i), State: Reporting}
	due := p.least.dueOf(i)
	if lagging {
		s.Recency, due = min(s.Recency, p.elsewhere.recency.get(i)), min(due, p.elsewhere.dueOf(i))
	}
	switch s.Recency = believed(s.Recency, f.Now); {
	case life.phase == retired:
		s.State = Retired
	case has(p.ended, i):
		s.State = Ended
	case life.phase == expected:
		s.State = Expected
	case p.grace.get(i) < now-s.LastContact:
		s.State = Silent
	case due < now:
		s.State = Behind
	}
	var problems []string
	for _, o := range streams {
		if o.problem != nil {
			problems = append(problems, *o.problem)
		}
	}
	slices.Sort(problems)
	if all := life.notices.all(); len(all) > 0 {
		if now < all[0].At+day {
			problems = append(problems, all[0].Text)
		}
	}
	s.Problem = strings.Join(slices.Compact(problems), "; ")
	return s, true
}

// All yields every source, the retired ones too, in no useful order.
func (f Fleet) All() iter.Seq[Source] {
	return func(yield func(Source) bool) {
		describe := f.Describe(f.Now)
		for id := range f.IDs() {
			s, exists := describe(id)
			if exists && !yield(s) {
				return
			}
		}
	}
}

// SourceTable is how far a source has got in one of its tables.
type SourceTable struct {
	Source, Table string
	Recency       Instant
	Basis         Basis
	// Lateness is in seconds, since a row with the zero time comes later than a Duration can hold.
	Lateness float64
	// Period is that of its rhythm in seconds, or 0 if it has none.
	Period float64
	Ended  bool
}

// SourceTables numbers the tables of all known sources. For some of the numbers below count, at reports false.
func (f Fleet) SourceTables() (count int, at func(int) (SourceTable, bool)) {
	type stretch struct {
		id      tableID
		name    string
		table   *schema.Table
		number  int
		sources uint64
	}
	var stretches []stretch
	add := func(id tableID, name string, t *schema.Table) {
		for number := range f.sources.count() {
			p, known := f.sourcePage(number)
			_, sources := f.tablePage(id, number)
			if t != nil {
				sources |= p.everywhere
			}
			if sources &= known; sources != 0 {
				stretches = append(stretches, stretch{id, name, t, number, sources})
			}
		}
	}
	for _, t := range f.Tables.Sourced() {
		add(f.tableID(t.Name), t.Name, t)
	}
	for id := range tableID(len(f.tables)) {
		if name := f.tableName(id); f.Tables.ByName(name) == nil { // a stream may write one that is not made yet
			add(id, name, nil)
		}
	}
	return len(stretches) * pageSize, func(n int) (SourceTable, bool) {
		s, i := stretches[n/pageSize], n%pageSize
		if !has(s.sources, i) {
			return SourceTable{}, false
		}
		name := f.Name(ID(s.number*pageSize + i))
		p, members := f.tablePage(s.id, s.number)
		l, late, ended := &p.lane, p.lateness.get(i).most(), has(p.ended, i)
		if !has(members, i) {
			sources, _ := f.sourcePage(s.number)
			l, late, ended = &sources.elsewhere, 0, has(sources.ended, i)
		}
		row := SourceTable{name, s.name, believed(l.recency.get(i), f.Now), Promised, float64(late) / 1e6, 0, ended}
		if has(members, i) && p.rhythm.get(i).regular() {
			row.Period = math.Round(float64(p.rhythm.get(i).beat())*10) / 10
		}
		switch {
		case row.Recency == Never:
			row.Basis = ""
		case has(l.assumed, i):
			row.Basis = Assumed
		}
		return row, has(members, i) || s.table.Admits(name)
	}
}
