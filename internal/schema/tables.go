package schema

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// Tables is an immutable set of definitions.
type Tables struct {
	byID   map[TableID]*Table
	byName map[string]*Table
	// These are ordered by id.
	all, sourced []*Table
	// history is the longest of the users' tables.
	history time.Duration
	// within has what Within has returned, by the limit's Tables. A request asks again for each table that it names.
	within *sync.Map
}

// NewTables returns the set of the given tables and the stored system tables.
func NewTables(tables ...*Table) Tables {
	s := Tables{byID: map[TableID]*Table{}, byName: map[string]*Table{}}
	for _, t := range slices.Concat(systemTables, tables) {
		s.add(t)
	}
	return s.listing(slices.SortedFunc(maps.Values(s.byID), func(a, b *Table) int { return compareID(a, b.ID) }))
}

func compareID(t *Table, id TableID) int { return cmp.Compare(t.ID, id) }

func (s Tables) add(t *Table) {
	if s.byID[t.ID] = t; !t.Hidden() {
		s.byName[FoldCase(t.Name)] = t
	}
}

// listing completes a set that has only its maps.
func (s Tables) listing(all []*Table) Tables {
	for _, t := range all {
		if t.Source != None {
			s.sourced = append(s.sourced, t)
		}
		if !t.IsSystem() {
			s.history = max(s.history, t.history())
		}
	}
	s.all, s.within = all, &sync.Map{}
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
	for _, t := range s.all {
		if t.FirstID() == id {
			return t
		}
	}
	return nil
}

// All returns every table, ordered by id.
func (s Tables) All() []*Table { return slices.Clone(s.all) }

// Sourced returns the tables that have a source column. The slice must not be changed.
func (s Tables) Sourced() []*Table { return s.sourced }

// With returns the set in which id has the definition t, or is dropped if t is nil.
func (s Tables) With(id TableID, t *Table) Tables {
	all := s.All()
	i, replaces := slices.BinarySearchFunc(all, id, compareID)
	if replaces {
		all = slices.Delete(all, i, i+1)
	}
	if t != nil {
		all = slices.Insert(all, i, t)
	}
	// Two tables have one name for a moment as they swap theirs. The other must then be found again.
	if s.byID == nil || s.SharesName() {
		return NewTables(slices.DeleteFunc(all, (*Table).IsSystem)...)
	}
	next := Tables{byID: maps.Clone(s.byID), byName: maps.Clone(s.byName)}
	if replaces {
		delete(next.byName, FoldCase(s.byID[id].Name))
		delete(next.byID, id)
	}
	if t != nil {
		next.add(t)
	}
	return next.listing(all)
}

// SharesName reports whether two of the tables have one name.
func (s Tables) SharesName() bool { return len(s.byName) < len(s.byID)-hiddenTables }

var hiddenTables = len(slices.DeleteFunc(slices.Clone(systemTables), func(t *Table) bool { return !t.Hidden() }))
