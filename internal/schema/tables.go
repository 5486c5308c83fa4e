package schema

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Tables is an immutable set of definitions.
type Tables struct {
	byID    map[TableID]*Table
	byName  map[string]*Table
	sourced []*Table
	// history is the longest of the users' tables.
	history time.Duration
}

// NewTables returns the set of the given tables and the stored system tables.
func NewTables(tables ...*Table) Tables {
	s := Tables{byID: map[TableID]*Table{}, byName: map[string]*Table{}}
	for _, t := range slices.Concat(systemTables, tables) {
		if s.byID[t.ID] = t; !t.Hidden() {
			s.byName[FoldCase(t.Name)] = t
		}
		if t.Source != None {
			s.sourced = append(s.sourced, t)
		}
		if !t.IsSystem() {
			s.history = max(s.history, t.history())
		}
	}
	return s
}

// ByID returns the table with the id, or nil.
func (s Tables) ByID(id TableID) *Table { return s.byID[id] }

// ByName returns the table with the name, or nil.
func (s Tables) ByName(name string) *Table { return s.byName[FoldCase(name)] }

// ByFirstID returns the table that senders know by the id, or nil.
func (s Tables) ByFirstID(id TableID) *Table {
	if t := s.byID[id]; t != nil {
		return t
	}
	for _, t := range s.byID {
		if t.FirstID() == id {
			return t
		}
	}
	return nil
}

// All returns every table, ordered by id.
func (s Tables) All() []*Table {
	return slices.SortedFunc(maps.Values(s.byID), func(a, b *Table) int { return cmp.Compare(a.ID, b.ID) })
}

// Sourced returns the tables that have a source column. The slice must not be changed.
func (s Tables) Sourced() []*Table { return s.sourced }

// With returns the set in which id has the definition t, or is dropped if t is nil.
func (s Tables) With(id TableID, t *Table) Tables {
	tables := slices.DeleteFunc(s.All(), func(old *Table) bool { return old.ID == id || old.IsSystem() })
	if t != nil {
		tables = append(tables, t)
	}
	return NewTables(tables...)
}
