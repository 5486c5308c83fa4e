package recency

import "github.com/hitherto-db/hitherto/internal/schema"

// Rejects counts rows of hitherto.rejects by the source and the table that they name. Either may be "".
type Rejects map[Pair]int64

// Pair is a source and a table.
type Pair struct{ Source, Table string }

// maxRejectedTables keeps rejects from bringing names of tables without end. Past it they count for all tables.
const maxRejectedTables = 100_000

func (e *Edit) addRejects(rejects Rejects) {
	for by, count := range rejects {
		// A bad row's source may be anything, so it makes nobody known.
		if !e.next.Exists(by.Source) {
			by.Source = ""
		}
		names, has := e.next.TableNames(by.Table)
		if !has && (names >= maxRejectedTables || schema.CheckName("table", by.Table) != nil) {
			by.Table = ""
		}
		e.change(by.Source, forever, func(s *source) { s.addTable(e.tableID(by.Table)).rejected += count })
	}
}

func (e *Edit) clearRejects() {
	hasRejects := func(p *tablePage, i int, _ bool) bool { return p.countsOf(i).rejected > 0 }
	for id := range e.next.tables {
		if e.next.pagesOf(tableID(id)).rejected > 0 {
			e.each(tableID(id), hasRejects, func(t *table) { t.rejected = 0 })
		}
	}
}

// rejected counts the rejects that may be missing from an answer: those of the sources in its scope,
// and those that name none, or one that is not the table's, since then it is not known whose they are.
func (f Fleet) rejected(scope Scope) (count int64) {
	if f.Registry.rejected == 0 {
		return 0
	}
	sum := func(id tableID, counts func(number int, members uint64) uint64) {
		for number := 0; f.pagesOf(id).rejected > 0 && number < f.pagesOf(id).count(); number++ {
			p, members := f.tablePage(id, number)
			if p.counts.each == nil && p.counts.all.rejected == 0 {
				continue
			}
			for i := range eachBit(counts(number, members) & p.used) {
				rejected := p.counts.get(i).rejected
				if rejected > 0 && f.phase(ID(number*pageSize+i)) != retired {
					count += rejected
				}
			}
		}
	}
	readsTables := false
	for _, r := range scope.reaches {
		if r.table == nil {
			continue
		}
		readsTables = true
		sum(f.tableID(r.table.Name), func(number int, members uint64) uint64 {
			if p, _ := f.sourcePage(number); r.table.Source != schema.None {
				members |= p.everywhere
			}
			return r.named.word(number) | r.admitted.word(number) | ^members
		})
	}
	id := f.tableID("")
	if readsTables && f.pagesOf(id).rejected > 0 {
		listed := f.Listed(scope)
		sum(id, func(number int, _ uint64) uint64 {
			_, known := f.sourcePage(number)
			return listed.word(number) | ^known
		})
	}
	return count
}
