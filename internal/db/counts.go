package db

import (
	"maps"
	"sync"

	"github.com/hitherto-db/hitherto/internal/recency"
)

// LateKind is a table, and the basis of the recency that rows for it came behind.
type LateKind struct {
	Table string
	Basis recency.Basis
}

// LateRows counts those that this process has taken.
func (db *DB) LateRows() map[LateKind]int64 {
	return db.late.all(func(kind LateKind) bool { return db.counts(kind.Table) })
}

// SupersededRows counts those that this process has been sent, for each table.
func (db *DB) SupersededRows() map[string]int64 { return db.superseded.all(db.counts) }

// counts reports whether all the rows for a table are within the limit.
func (db *DB) counts(table string) bool { return db.limit.HasTable(table) && !db.limit.OnSources() }

type rowCounts[K comparable] struct {
	mu   sync.Mutex
	rows map[K]int64
}

func (c *rowCounts[K]) add(kind K, rows int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rows == nil {
		c.rows = map[K]int64{}
	}
	c.rows[kind] += rows
}

func (c *rowCounts[K]) all(wanted func(K) bool) map[K]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := maps.Clone(c.rows)
	maps.DeleteFunc(rows, func(kind K, _ int64) bool { return !wanted(kind) })
	return rows
}
