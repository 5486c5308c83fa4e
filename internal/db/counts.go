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
func (db *DB) LateRows() map[LateKind]int64 { return db.late.all() }

// SupersededRows counts those that this process has been sent, for each table.
func (db *DB) SupersededRows() map[string]int64 { return db.superseded.all() }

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

func (c *rowCounts[K]) all() map[K]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.rows)
}
