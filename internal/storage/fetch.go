package storage

import (
	"bytes"
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// KeySet has some keys of one table. Its zero value is empty.
type KeySet struct {
	keys    keyMap[struct{}]
	stamper stamper
}

func (s *KeySet) fingerprint(t *schema.Table, rows *schema.Batch, row int) fingerprint {
	s.stamper.key = t.Key
	return s.stamper.fingerprint(rows, row)
}

// Add adds the key of a row, and reports whether it is new.
func (s *KeySet) Add(t *schema.Table, rows *schema.Batch, row int) bool {
	before := s.keys.len
	s.keys.put(s.fingerprint(t, rows, row))
	return s.keys.len > before
}

// Has reports whether the key of a row is in the set.
func (s *KeySet) Has(t *schema.Table, rows *schema.Batch, row int) bool {
	return s.keys.get(s.fingerprint(t, rows, row)) != nil
}

// Version is the row that a key has. Its zero value stands for none.
type Version struct {
	Seq    schema.Seq
	Values []schema.Value
}

// Fetch asks for the rows that have the keys of some others, no two of which share one.
type Fetch struct {
	Table *schema.Table
	Rows  *schema.Batch
	// Wanted lists those of the rows.
	Wanted []int32
	// Whole asks for their values too.
	Whole bool
	// Own is as in a Want.
	Own *wal.Body
}

// Fetch returns a version for each of the rows, as of the head. It costs by those, and not by the table.
func (v *Snapshot) Fetch(ctx context.Context, f Fetch) ([]Version, error) {
	t, versions, expiries := f.Table, make([]Version, f.Rows.Len()), v.Expiries(f.Table, v.Head())
	s := rivalSearch{Snapshot: v, table: t, wanted: slices.Clone(f.Wanted), vectors: []int{len(t.Columns)}}
	for keys := range compact.KeysOf(t, func(yield func(*schema.Batch, error) bool) { yield(f.Rows, nil) }) {
		s.keys = keys
	}
	s.from = slices.Repeat([]int64{noTime}, f.Rows.Len())
	for column := 0; column < len(t.Columns) && (f.Whole || len(expiries) > 0); column++ {
		s.vectors = append(s.vectors, column)
	}
	s.found = func(key int32, b *schema.Batch, row int) {
		versions[key] = (Version{})
		if b.IsDelete(row) || expiries.Remove(b, row) {
			return
		}
		if versions[key].Seq = schema.Seq(b.Seqs().Words[row]); f.Whole {
			values := b.Row(row, make([]schema.Value, len(t.Columns)))
			for i := range values {
				values[i].Bytes = bytes.Clone(values[i].Bytes)
			}
			versions[key].Values = values
		}
	}
	err := s.run(ctx, v.Head().Seq)
	if err != nil || f.Own == nil {
		return versions, err
	}
	return versions, s.among(f.Own.Batches(t, v.Head().Seq+1))
}

// Missing returns the numbers of those among some rows that a table with no key no longer has at the head.
func (v *Snapshot) Missing(ctx context.Context, t *schema.Table, rows compact.Stream) ([]int64, error) {
	files := filesOf(v.Runs(t, v.Head()))
	tail, err := v.mark(ctx, t, v.Head(), files)
	if err != nil {
		return nil, err
	}
	return v.replica.Worker.Retract(ctx, t, rows, bitmapsOf(t, files), v.logged(t, v.Head().Seq, tail.Dead, 0))
}

// Retracted returns no less than the last upload that has deleted from a table with no key.
func (s *Store) Retracted(t *schema.Table) schema.Seq { return s.replica.Retracted(t) }
