// Package batchpool has the batches of past uploads. To grow one anew costs a small upload as much as to fill it.
package batchpool

import (
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var pool = sync.Pool{New: func() any { return new(schema.Batch) }}

// Get returns an empty batch for a table, with the memory of one that may have been another's.
func Get(t *schema.Table) *schema.Batch {
	b, vectors := pool.Get().(*schema.Batch), len(t.Columns)+2
	b.Vectors = slices.Grow(b.Vectors[:0], vectors)[:vectors]
	b.Table = t
	for i, c := range t.Columns {
		b.Vectors[i].Type = c.Type
	}
	b.Seqs().Type, b.Deletes().Type = schema.BigInt, schema.Boolean
	b.Reset()
	return b
}

// Put takes a batch that nothing will use again.
func Put(b *schema.Batch) { pool.Put(b) }
