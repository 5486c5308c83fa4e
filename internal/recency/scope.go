package recency

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Scope is who could change an answer, and through which tables. The zero Scope is nobody.
//
// It does not depend on which tables a source has written so far. A report sorts that out, so a scope stays true while that changes.
type Scope struct {
	// Set has the sources of all the reaches.
	Set     Set
	reaches []reach
}

// reach is who could change an answer through one table.
type reach struct {
	// table is nil for the system tables, which any upload changes.
	table *schema.Table
	// The query or its rows name some, which a report lists in any case. It lists the admitted ones only if they are the table's.
	named, admitted Set
	// open is set if a source that is not known yet would be admitted.
	open bool
}

func (s *Scope) reach(t *schema.Table) *reach {
	if t != nil && t.IsSystem() {
		t = nil
	}
	if r := find(s.reaches, func(r *reach) bool { return r.table == t }); r != nil {
		return r
	}
	s.reaches = append(s.reaches, reach{table: t})
	return &s.reaches[len(s.reaches)-1]
}

// Name adds sources that are asked for by name in a table. With none, it adds only the table, for its rejects.
func (s *Scope) Name(t *schema.Table, sources Set) {
	s.reach(t).named.Include(sources)
	s.Set.Include(sources)
}

// Admit adds the known sources that pass a table's conditions, as new ones might. With no table, each counts with its least recency.
func (s *Scope) Admit(t *schema.Table, sources Set) {
	r := s.reach(t)
	r.admitted.Include(sources)
	r.open = true
	s.Set.Include(sources)
}

// Has reports whether Name, or with admitted Admit, would add nothing.
func (s *Scope) Has(t *schema.Table, sources Set, admitted bool) bool {
	r := s.reach(t)
	if admitted {
		return r.open && r.admitted.Covers(sources)
	}
	return r.named.Covers(sources)
}

// Through returns those of some sources that matter through one table, as if they did so through another.
func (s *Scope) Through(from, to *schema.Table, sources Set) (through Scope) {
	r := s.reach(from)
	named, admitted := r.named.Clone(), r.admitted.Clone()
	named.Keep(sources)
	admitted.Keep(sources)
	if through.Name(to, named); r.open {
		through.Admit(to, admitted)
	}
	return through
}

// Include adds another scope.
func (s *Scope) Include(other Scope) {
	for _, r := range other.reaches {
		if s.Name(r.table, r.named); r.open {
			s.Admit(r.table, r.admitted)
		}
	}
}

// Open reports whether a source that is neither known nor named could matter too.
func (s Scope) Open() bool {
	return slices.ContainsFunc(s.reaches, func(r reach) bool { return r.open })
}

// Equal reports whether two scopes were made alike.
func (s Scope) Equal(other Scope) bool {
	return slices.EqualFunc(s.reaches, other.reaches, func(a, b reach) bool {
		return a.table == b.table && a.open == b.open && a.named.Equal(b.named) && a.admitted.Equal(b.admitted)
	})
}

// Sum returns a hash that equal scopes share.
func (s Scope) Sum(seed maphash.Seed) (sum uint64) {
	for _, r := range s.reaches {
		sum += maphash.Comparable(seed, struct {
			table           *schema.Table
			named, admitted uint64
		}{r.table, r.named.Sum(seed), r.admitted.Sum(seed)})
	}
	return sum
}

// Roster is who was known at some time.
type Roster struct {
	known Set
	ids   ID
	roll  int64
}

// Roster returns who is known now.
func (r *Registry) Roster() Roster { return Roster{r.Everyone(), r.IDs(), r.roll} }

// Holds reports whether the same sources are still known, and of the same tables.
func (r Roster) Holds(now *Registry) bool { return r.roll == now.roll }

// Carry brings up to date a scope that was made with an earlier roster, and reports whether it had to guess.
// Where it is open it admits all who are new. It names those who are back from retirement, as it may have named them.
func (r *Registry) Carry(s Scope, then Roster) (carried Scope, guessed bool) {
	known := r.Everyone()
	joined := known.Clone()
	joined.Remove(then.known)
	back := joined.Clone()
	for id := then.ids; int(id/pageSize) < len(back.words); id++ {
		back.words[id/pageSize] &^= 1 << (id % pageSize)
	}
	for _, old := range s.reaches {
		if old.table != nil && old.table.Source == schema.None {
			carried.Name(old.table, Set{})
			continue
		}
		named, admitted := Set{words: slices.Clone(old.named.words)}, old.admitted.Clone()
		named.Keep(known)
		for name := range old.named.strangers {
			r.Add(&named, [][]byte{[]byte(name)})
		}
		guessed = guessed || !named.Covers(back) || old.open && !named.Covers(joined)
		if named.Include(back); old.open {
			admitted.Keep(known)
			admitted.Include(joined)
			carried.Admit(old.table, admitted)
		}
		carried.Name(old.table, named)
	}
	return carried, guessed
}

// sheet is one page's share of a report. A source's progress is the least in the parts that have it.
type sheet struct {
	number int
	// listed has the relevant sources, and others the rest of the scope.
	listed, others uint64
	parts          []part
	now            Instant
}

type part struct {
	*lane
	sources uint64
}

func (s *sheet) add(l *lane, sources uint64) {
	if sources != 0 {
		s.parts, s.listed = append(s.parts, part{l, sources}), s.listed|sources
	}
}

// sheets yields the pages that have sources of a scope. Each is valid until the next.
func (f Fleet) sheets(scope Scope) iter.Seq[*sheet] {
	ids := make([]tableID, len(scope.reaches))
	for k, r := range scope.reaches {
		if r.table != nil {
			ids[k] = f.tableID(r.table.Name)
		}
	}
	return func(yield func(*sheet) bool) {
		var s sheet
		for number, word := range scope.Set.words {
			if word == 0 {
				continue
			}
			s = sheet{number: number, parts: s.parts[:0], now: f.Now}
			for k := range scope.reaches {
				f.addParts(&s, &scope.reaches[k], ids[k])
			}
			if s.others = word &^ s.listed; !yield(&s) {
				return
			}
		}
	}
}

func (f Fleet) addParts(s *sheet, r *reach, id tableID) {
	named, admitted := r.named.word(s.number), r.admitted.word(s.number)
	if r.table == nil {
		p, _ := f.sourcePage(s.number)
		var lagging uint64
		for i := range eachBit((named | admitted) & p.lagging) {
			setBit(&lagging, i, f.hasOthers(s.number, i))
		}
		s.add(&p.least, named|admitted)
		s.add(&p.elsewhere, lagging)
		return
	}
	t, members := f.tablePage(id, s.number)
	if s.add(&t.lane, (named|admitted)&members); (named|admitted)&^members != 0 {
		p, _ := f.sourcePage(s.number)
		s.add(&p.elsewhere, (named|admitted&p.everywhere)&^members)
	}
}

// recencies returns those of the listed sources, in spare if need be. They must not be changed.
func (s *sheet) recencies(spare *[pageSize]Instant) *[pageSize]Instant {
	if len(s.parts) == 1 && s.parts[0].latest <= s.now {
		return s.parts[0].recency.values(spare)
	}
	for i := range spare {
		spare[i] = forever
	}
	for _, p := range s.parts {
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
func (f Fleet) Listed(scope Scope) Set {
	listed := Set{words: make([]uint64, len(scope.Set.words))}
	for s := range f.sheets(scope) {
		listed.words[s.number] = s.listed
	}
	return listed
}

// HoldsBack reports whether a source of a scope is sure to keep its report from reaching an instant.
func (f Fleet) HoldsBack(scope Scope, name string, through Instant) bool {
	id := f.names.find(name)
	if standing := f.standing(id); standing == unknown || standing == retired {
		return standing == unknown
	}
	number, i := place(id)
	scope.Set = Set{}
	scope.Set.Put(id)
	for s := range f.sheets(scope) {
		return s.number == number && has(s.listed, i) && s.recencies(new([pageSize]Instant))[i] < through
	}
	return false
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
			for i := range eachBit(counts(number, members)) {
				if rejected := p.counts.get(i).rejected; rejected > 0 && f.standing(ID(number*pageSize+i)) != retired {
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
	if id := f.tableID(""); readsTables && f.pagesOf(id).rejected > 0 {
		listed := f.Listed(scope)
		sum(id, func(number int, _ uint64) uint64 {
			_, known := f.sourcePage(number)
			return listed.word(number) | ^known
		})
	}
	return count
}
