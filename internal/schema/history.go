package schema

import (
	"slices"
	"time"
)

// DefaultHistory is how far back a table can be read, unless it says otherwise.
const DefaultHistory = 24 * time.Hour

// History returns how long the rows that a table has lost are kept, for reading its past and its changes.
// The system's tables keep theirs for as long as any other, since each answer has a report.
func (s Tables) History(t *Table) time.Duration {
	switch {
	case !t.IsSystem():
		return t.history()
	case t.Hidden() && t != Streams:
		return 0
	}
	return s.history
}

// history is no longer than the retention unless it was asked for, or it would take many times the table's disk.
func (t *Table) history() time.Duration {
	switch kept := t.GreatestRetention(); {
	case t.History != nil:
		return *t.History
	case kept > 0:
		return min(kept, DefaultHistory)
	}
	return DefaultHistory
}

// The values of the column _op in a table's changes. Only a table with no key has inserts.
const (
	OpInsert = "insert"
	OpUpsert = "upsert"
	OpDelete = "delete"
)

// Changes returns the definition of the table's changes: its columns, and then _op.
func (t *Table) Changes() *Table {
	changes := NewTable(t.Name, append(slices.Clone(t.Columns), Column{Name: OpName, Type: Text})...)
	changes.ID = t.ID
	for i := range t.Columns {
		changes.Columns[i].NotNull = false // a delete need have only its key
	}
	return changes
}
