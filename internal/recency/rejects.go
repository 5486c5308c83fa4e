package recency

import (
	"iter"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Rejects counts rows of hitherto.rejects by the source and the table that they name. Either may be "".
type Rejects map[Pair]Tally

// Tally counts rejects, and has the period in which the rows that they stand for may lie. The zero Tally has none.
type Tally struct {
	Count int64
	Period
}

// Plus returns the tally of both.
func (t Tally) Plus(other Tally) Tally {
	if t.Count == 0 {
		return other
	}
	return Tally{t.Count + other.Count, Period{min(t.First, other.First), max(t.Last, other.Last)}}
}

func (t *table) reject(more Tally) { t.rejected = t.rejected.Plus(more) }

// Pair is a source and a table.
type Pair struct{ Source, Table string }

// maxRejectedTables keeps rejects from bringing names of tables without end. Past it they count for all tables.
const maxRejectedTables = 100_000

func (e *Edit) addRejects(rejects Rejects) {
	for by, tally := range rejects {
		// A bad row's source may be anything, so it makes nobody known.
		if !e.next.Exists(by.Source) {
			by.Source = ""
		}
		names, has := e.next.TableNames(by.Table)
		if !has && (names >= maxRejectedTables || schema.CheckName("table", by.Table) != nil) {
			by.Table = ""
		}
		e.change(by.Source, forever, func(s *source) { s.addTable(e.tableID(by.Table)).reject(tally) })
	}
}

func (e *Edit) clearRejects() {
	hasRejects := func(p *tablePage, i int, _ bool) bool { return p.countsOf(i).rejected.Count > 0 }
	for id := range e.next.tables {
		if e.next.pagesOf(tableID(id)).rejected > 0 {
			e.each(tableID(id), hasRejects, func(t *table) { t.rejected = Tally{} })
		}
	}
}

// rejects yields those that may be missing from an answer: those of the sources in its scope,
// and those that name none, or one that is not the table's, since then it is not known whose they are.
func (f Fleet) rejects(scope Scope) iter.Seq2[ID, Tally] {
	return func(yield func(ID, Tally) bool) {
		// What is missing may be anything, and so counts as a gap in every table.
		if f.missing != nil && len(scope.reaches) > 0 {
			yield(noID, Tally{1, Always})
			return
		}
		if f.rejected == 0 {
			return
		}
		var tables []*schema.Table
		for _, r := range scope.reaches {
			if r.Table != nil && !slices.Contains(tables, r.Table) {
				tables = append(tables, r.Table)
			}
		}
		for _, t := range tables {
			for id, tally := range f.rejectsIn(f.tableID(t.Name)) {
				missing := func(r reach) bool {
					return r.Table == t && r.meets(tally.Period) &&
						(r.named.has(id) || r.admitted.has(id) || !f.isOf(id, t))
				}
				if slices.ContainsFunc(scope.reaches, missing) && !yield(id, tally) {
					return
				}
			}
		}
		listed := sync.OnceValue(func() *Set { return new(f.gather(scope, true)) })
		for id, tally := range f.rejectsIn(f.tableID("")) {
			inTime := slices.ContainsFunc(scope.reaches, func(r reach) bool {
				return r.Table != nil && r.meets(tally.Period)
			})
			if inTime && (listed().has(id) || !f.isKnown(id)) && !yield(id, tally) {
				return
			}
		}
	}
}

// isOf reports whether a source is one of a table's.
func (r *Registry) isOf(id ID, t *schema.Table) bool {
	number, i := place(id)
	_, members := r.tablePage(r.tableID(t.Name), number)
	p, _ := r.sourcePage(number)
	return has(members, i) || t.Source != schema.None && has(p.everywhere, i)
}

// rejectsIn yields those that name a table, but for those of retired sources.
func (r *Registry) rejectsIn(table tableID) iter.Seq2[ID, Tally] {
	return func(yield func(ID, Tally) bool) {
		for number := 0; r.pagesOf(table).rejected > 0 && number < r.pagesOf(table).count(); number++ {
			p, _ := r.tablePage(table, number)
			if p.counts.each == nil && p.counts.all.rejected.Count == 0 {
				continue
			}
			for i := range eachBit(p.used) {
				id, tally := ID(number*pageSize+i), p.counts.get(i).rejected
				if tally.Count > 0 && r.phase(id) != retired && !yield(id, tally) {
					return
				}
			}
		}
	}
}
