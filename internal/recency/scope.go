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
	// Set has the sources of all the reaches, and perhaps others.
	Set     Set
	reaches []reach
}

// reach is who could change an answer through some rows. Any upload changes the system tables.
type reach struct {
	Rows
	// The query or its rows name some, which a report lists in any case.
	// It lists the admitted ones only if they are the table's.
	named, admitted Set
	// open is set if a source that is not known yet would be admitted.
	open bool
}

func (s *Scope) reach(rows Rows) *reach {
	rows.Table = rows.Table.Written()
	if rows.Table != nil && rows.Table.IsSystem() {
		rows.Table = nil
	}
	if r := find(s.reaches, func(r *reach) bool { return r.Rows == rows }); r != nil {
		return r
	}
	s.reaches = append(s.reaches, reach{Rows: rows})
	return &s.reaches[len(s.reaches)-1]
}

// Name adds sources that are asked for by name. With none, it adds only the rows, for their rejects.
func (s *Scope) Name(rows Rows, sources Set) {
	s.reach(rows).named.Include(sources)
	s.Set.Include(sources)
}

// Admit adds the known sources that pass a table's conditions, as new ones might.
// With no table, each counts with its least recency.
func (s *Scope) Admit(rows Rows, sources Set) {
	r := s.reach(rows)
	r.admitted.Include(sources)
	r.open = true
	s.Set.Include(sources)
}

// AdmitBut is Admit, but that some sources count as if they were not the table's.
func (s *Scope) AdmitBut(rows Rows, sources, others Set) {
	own := sources.Clone()
	own.Remove(others)
	s.Admit(rows, own)
	s.Set.Include(sources)
}

// Has reports whether Name, or with admitted Admit, would add nothing.
func (s *Scope) Has(rows Rows, sources Set, admitted bool) bool {
	rows = s.reach(rows).Rows
	return slices.ContainsFunc(s.reaches, func(r reach) bool {
		return r.Table == rows.Table && r.covers(rows.Period) &&
			(admitted && r.open && r.admitted.Covers(sources) || !admitted && r.named.Covers(sources))
	})
}

// Through returns those of some sources that matter through one table, as if they did so through other rows.
func (s *Scope) Through(from *schema.Table, to Rows, sources Set) (through Scope) {
	through.Name(to, Set{})
	for _, r := range s.reaches {
		if r.Table != from.Written() {
			continue
		}
		named, admitted := r.named.Clone(), r.admitted.Clone()
		named.Keep(sources)
		admitted.Keep(sources)
		if through.Name(to, named); r.open {
			through.Admit(to, admitted)
		}
	}
	return through
}

// Include adds another scope.
func (s *Scope) Include(other Scope) {
	s.Set.Include(other.Set)
	for _, r := range other.reaches {
		if s.Name(r.Rows, r.named); r.open {
			s.Admit(r.Rows, r.admitted)
		}
	}
}

// During returns the scope as if in each table the rows of one period mattered.
func (s Scope) During(p Period) Scope {
	s.reaches = slices.Clone(s.reaches)
	for i := range s.reaches {
		s.reaches[i].Period = p
	}
	return s
}

// Rows returns those that could matter.
func (s Scope) Rows() (rows []Rows) {
	for _, r := range s.reaches {
		rows = append(rows, r.Rows)
	}
	return rows
}

// Later returns the scope as if the end of each period were some time later.
func (s Scope) Later(span Instant) Scope {
	s.reaches = slices.Clone(s.reaches)
	for i, r := range s.reaches {
		s.reaches[i].Last = min(r.Last, forever-span) + span
	}
	return s
}

// Open reports whether a source that is neither known nor named could matter too.
func (s Scope) Open() bool {
	return slices.ContainsFunc(s.reaches, func(r reach) bool { return r.open })
}

// Equal reports whether two scopes were made alike.
func (s Scope) Equal(other Scope) bool {
	return slices.EqualFunc(s.reaches, other.reaches, func(a, b reach) bool {
		return a.Rows == b.Rows && a.open == b.open && a.named.Equal(b.named) && a.admitted.Equal(b.admitted)
	})
}

// Sum returns a hash that equal scopes share.
func (s Scope) Sum(seed maphash.Seed) (sum uint64) {
	for _, r := range s.reaches {
		sum += maphash.Comparable(seed, struct {
			rows            Rows
			named, admitted uint64
		}{r.Rows, r.named.Sum(seed), r.admitted.Sum(seed)})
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

// Roll changes whenever a source joins or leaves the known ones, or those of a table.
func (r *Registry) Roll() int64 { return r.roll }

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
		if old.Table != nil && old.Table.Source == schema.None {
			carried.Name(old.Rows, Set{})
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
			carried.Admit(old.Rows, admitted)
		}
		carried.Name(old.Rows, named)
	}
	known.Keep(s.Set)
	carried.Set.Include(known)
	return carried, guessed
}
