package storage

import (
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxHeldBytes limits the unsorted rows of a table that are kept in memory for lookups.
const maxHeldBytes = 16 << 20

// heldRows is a table's unsorted rows in memory, with an index of their keys.
type heldRows struct {
	sync.RWMutex
	// rows has those up to the upload through. It is nil if they are too many, or a read failed.
	rows    *schema.Batch
	through schema.Seq
	// newest has the last row with each hash, and older the one before each, counted from 1.
	newest map[uint64]int32
	older  []int32
}

// withHeld calls use on a table's unsorted rows, if the cut has any. Some may be past it. It reports false if they are too many, or use does.
func (v *Snapshot) withHeld(t *schema.Table, cut Cut, use func(*heldRows) bool) (ok bool, err error) {
	if cut.Seq <= v.state.manifest.Sorted {
		return true, nil
	}
	held := &v.state.cache.table(t).held
	if held.RLock(); held.through < cut.Seq {
		held.RUnlock()
		if err := v.hold(held, t, cut.Seq); err != nil {
			return false, err
		}
		held.RLock()
	}
	defer held.RUnlock()
	return held.rows != nil && use(held), nil
}

// latest returns the last row with a key up to an upload, or -1.
func (h *heldRows) latest(order schema.Order, key schema.Key, through schema.Seq) int {
	row := int(h.newest[key.Hash()]) - 1
	for row >= 0 && (schema.Seq(h.rows.Seqs().Words[row]) > through || order.CompareKey(h.rows, row, key) != 0) {
		row = int(h.older[row]) - 1
	}
	return row
}

// give appends a row to some vectors of a batch, and to its deletes.
func (h *heldRows) give(row int, vectors []int, found *schema.Batch) {
	for _, vector := range vectors {
		found.Vectors[vector].Append(h.rows.Vectors[vector].At(row))
	}
	found.Deletes().Append(h.rows.Deletes().At(row))
}

func (v *Snapshot) lookUpUnsorted(l Lookup, cut Cut, found *schema.Batch) (ok bool, err error) {
	return v.withHeld(l.Table, cut, func(held *heldRows) bool {
		b, order := held.rows, l.Table.SortOrder()
		if l.Keys.IsPoint(order) {
			if row := held.latest(order, l.Keys.Low, cut.Seq); row >= 0 {
				held.give(row, l.Vectors, found)
			}
			return true
		}
		key := make(schema.Key, len(order))
		for row := b.Len() - 1; row >= 0 && found.Deletes().Len() <= l.Most; row-- {
			for i, column := range order {
				key[i] = b.Vectors[column].At(row)
			}
			if schema.Seq(b.Seqs().Words[row]) <= cut.Seq && l.Keys.Has(key) {
				held.give(row, l.Vectors, found)
			}
		}
		return found.Deletes().Len() <= l.Most
	})
}

func (v *Snapshot) hold(held *heldRows, t *schema.Table, through schema.Seq) error {
	held.Lock()
	defer held.Unlock()
	if held.through == 0 {
		held.rows, held.newest = schema.NewBatch(t), map[uint64]int32{}
	}
	if held.through >= through {
		return nil
	}
	uploads, rows := v.state.uploads(held.through, through), held.rows
	held.through, held.rows = through, nil
	// A value takes a byte in the log at least, and eight here.
	added := sizeOf(t, uploads)
	if rows == nil || int64(rows.Size())+added.Bytes+added.Rows*int64(8*len(rows.Vectors)) > maxHeldBytes {
		held.newest, held.older = nil, nil
		return nil
	}
	order := t.SortOrder()
	for b, err := range v.store.readUploads(t, uploads) {
		if err != nil {
			return err
		}
		rows.AppendRange(b, 0, b.Len())
		for i := range b.Len() {
			hash := order.Key(b, i).Hash()
			held.older = append(held.older, held.newest[hash])
			held.newest[hash] = int32(len(held.older))
		}
	}
	held.rows = rows
	return nil
}
