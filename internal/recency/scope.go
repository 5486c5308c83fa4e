package recency

import (
	"hash/maphash"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Scope is who could change an answer, and through which tables. The zero Scope is nobody.
//
// It does not depend on which tables a source has written so far.
// A report sorts that out, so a scope stays true while that changes.
type Scope struct {
	// Set has the sources of all the reaches.
	Set     Set
	reaches []reach
}

// reach is who could change an answer through one table.
type reach struct {
	// table is nil for the system tables, which any upload changes.
	table *schema.Table
	// The query or its rows name some, which a report lists in any case.
	// It lists the admitted ones only if they are the table's.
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

// Admit adds the known sources that pass a table's conditions, as new ones might.
// With no table, each counts with its least recency.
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

// IsCurrent reports whether the same sources are still known, and of the same tables.
func (r Roster) IsCurrent(now *Registry) bool { return r.roll == now.roll }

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
