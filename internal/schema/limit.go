package schema

import (
	"slices"
	"strings"
)

// Limit is the part of a database that a client sees. To that client the rest does not exist.
// The zero Limit is all of it.
type Limit struct {
	// Tables has LIKE patterns for the names of tables and views, with commas between them.
	Tables string
	// It may have only one Source, or the Sources that match a LIKE pattern.
	Source, Sources string
}

// Any reports whether it leaves anything out.
func (l Limit) Any() bool { return l != Limit{} }

// OnSources reports whether it leaves out sources.
func (l Limit) OnSources() bool { return l.Source != "" || l.Sources != "" }

// HasTable reports whether the name of a user's table or view is within it.
func (l Limit) HasTable(name string) bool {
	if l.Tables == "" {
		return true
	}
	folded := []byte(FoldCase(name))
	for pattern := range strings.SplitSeq(FoldCase(l.Tables), ",") {
		if Matches(folded, []byte(strings.TrimSpace(pattern))) {
			return true
		}
	}
	return false
}

// HasSource reports whether a source is within it.
func (l Limit) HasSource(name string) bool {
	return (l.Source == "" || l.Source == name) && (l.Sources == "" || Matches([]byte(name), []byte(l.Sources)))
}

// SourceTest is HasSource for a column, and for a limit that is OnSources.
func (l Limit) SourceTest(column int) Predicate {
	if l.Source != "" {
		return Against(Ref{Column: column}, Eq, TextValue(l.Source))
	}
	return Against(Ref{Column: column}, Like, TextValue(l.Sources))
}

// Within returns the system's tables, and those of the user's that a limit has.
func (s Tables) Within(l Limit) Tables {
	switch {
	case l.Tables == "":
		return s
	case s.within == nil:
		return NewTables()
	}
	if part, known := s.within.Load(l.Tables); known {
		return part.(Tables)
	}
	part := NewTables(slices.DeleteFunc(s.All(), func(t *Table) bool { return t.IsSystem() || !l.HasTable(t.Name) })...)
	s.within.Store(l.Tables, part)
	return part
}

// Sifts reports whether a table that is within the limit may have rows that are not.
func (l Limit) Sifts(t *Table) bool {
	return l.OnSources() && (t.Source != None || t.Outlives != "") || l.Any() && t.IsSystem()
}
