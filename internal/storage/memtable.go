package storage

import (
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxMemtableBytes limits the unsorted rows of a table that are kept in memory for lookups.
const maxMemtableBytes = 16 << 20

// memtable is a table's unsorted rows in memory, with an index of their keys.
type memtable struct {
	sync.RWMutex
	// rows has those up to the upload through. It is nil if they are too many, or a read failed.
	rows    *schema.Batch
	through schema.Seq
	// newest has the last row with each hash, and older the one before each, counted from 1.
	newest map[uint64]int32
	older  []int32
}

// withMemtable calls use on a table's unsorted rows, if the cut has any. Some may be past it.
// It reports false if they are too many, or use does.
func (v *Snapshot) withMemtable(t *schema.Table, cut Cut, use func(*memtable) bool) (ok bool, err error) {
	if cut.Seq <= v.state.Manifest.Sorted {
		return true, nil
	}
	mem := &v.state.cache.table(t).memtable
	if mem.RLock(); mem.through < cut.Seq {
		mem.RUnlock()
		if err := v.fill(mem, t, cut.Seq); err != nil {
			return false, err
		}
		mem.RLock()
	}
	defer mem.RUnlock()
	return mem.rows != nil && use(mem), nil
}

// latest returns the last row with a key up to an upload, or -1.
func (m *memtable) latest(order schema.Order, key schema.Key, through schema.Seq) int {
	row := int(m.newest[key.Hash()]) - 1
	for row >= 0 && (schema.Seq(m.rows.Seqs().Words[row]) > through || order.CompareKey(m.rows, row, key) != 0) {
		row = int(m.older[row]) - 1
	}
	return row
}

// give appends a row to some vectors of a batch, and to its deletes.
func (m *memtable) give(row int, vectors []int, found *schema.Batch) {
	for _, vector := range vectors {
		found.Vectors[vector].Append(m.rows.Vectors[vector].At(row))
	}
	found.Deletes().Append(m.rows.Deletes().At(row))
}

func (v *Snapshot) lookUpUnsorted(l Lookup, cut Cut, found *schema.Batch) (ok bool, err error) {
	return v.withMemtable(l.Table, cut, func(mem *memtable) bool {
		b, order := mem.rows, l.Table.SortOrder()
		if l.Keys.IsPoint(order) {
			if row := mem.latest(order, l.Keys.Low, cut.Seq); row >= 0 {
				mem.give(row, l.Vectors, found)
			}
			return true
		}
		key := make(schema.Key, len(order))
		for row := b.Len() - 1; row >= 0 && found.Deletes().Len() <= l.Most; row-- {
			for i, column := range order {
				key[i] = b.Vectors[column].At(row)
			}
			if schema.Seq(b.Seqs().Words[row]) <= cut.Seq && l.Keys.Has(key) {
				mem.give(row, l.Vectors, found)
			}
		}
		return found.Deletes().Len() <= l.Most
	})
}

func (v *Snapshot) fill(mem *memtable, t *schema.Table, through schema.Seq) error {
	mem.Lock()
	defer mem.Unlock()
	if mem.through == 0 {
		mem.rows, mem.newest = schema.NewBatch(t), map[uint64]int32{}
	}
	if mem.through >= through {
		return nil
	}
	uploads, rows := v.state.uploads(mem.through, through), mem.rows
	mem.through, mem.rows = through, nil
	// A value takes a byte in the log at least, and eight here.
	added := sizeOf(t, uploads)
	if rows == nil || int64(rows.Size())+added.Bytes+added.Rows*int64(8*len(rows.Vectors)) > maxMemtableBytes {
		mem.newest, mem.older = nil, nil
		return nil
	}
	order := t.SortOrder()
	for b, err := range v.replica.readUploads(t, uploads) {
		if err != nil {
			return err
		}
		rows.AppendRange(b, 0, b.Len())
		for i := range b.Len() {
			hash := order.Key(b, i).Hash()
			mem.older = append(mem.older, mem.newest[hash])
			mem.newest[hash] = int32(len(mem.older))
		}
	}
	mem.rows = rows
	return nil
}
