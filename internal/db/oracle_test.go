package db_test

import (
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// world is what the database should hold after one upload, in plain maps.
type world struct {
	acknowledged time.Time
	tables       map[string]*plainTable
	sources      map[string]*plainSource
}

type plainRow map[string]any

type plainTable struct {
	columns, key []string
	// rows is by key. A log's rows get keys of their own.
	rows   map[string]plainRow
	added  int
	retain time.Duration
}

func (w world) clone() world {
	next := world{tables: map[string]*plainTable{}, sources: map[string]*plainSource{}}
	for name, t := range w.tables {
		next.tables[name] = &plainTable{slices.Clone(t.columns), t.key, maps.Clone(t.rows), t.added, t.retain}
	}
	for name, s := range w.sources {
		next.sources[name] = s.clone()
	}
	return next
}

func (t *plainTable) values(row plainRow, columns []string) string {
	var values []any
	for _, c := range columns {
		values = append(values, row[c])
	}
	return dbtest.JSON(values)
}

func (t *plainTable) put(row plainRow) {
	switch key := t.values(row, t.key); {
	case t.key == nil:
		t.rows[dbtest.JSON(t.added)], t.added = row, t.added+1
	case row["_op"] == "delete":
		delete(t.rows, key)
	default:
		t.rows[key] = row
	}
}

func (t *plainTable) expire(now time.Time) {
	maps.DeleteFunc(t.rows, func(_ string, row plainRow) bool {
		at, timed := row["at"].(time.Time)
		return timed && at.Before(now.Add(-t.retain))
	})
}
