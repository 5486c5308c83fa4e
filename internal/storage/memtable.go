package storage

import (
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// maxMemtableBytes limits the unsorted rows of a table that are kept in memory for small reads.
const maxMemtableBytes = 64 << 20

// memtable is a table's unsorted rows in memory, in the order of their arrival.
type memtable struct {
	sync.RWMutex
	// rows has those up to the upload through. It is nil if they are too many, or a read failed.
	rows    *schema.Batch
	through schema.Seq
	times   *tablefile.Times
	// chains has an index for each number of the order's first columns by which rows have been asked for.
	chains map[int]*chain
}

// chain links the rows whose values in some columns have the same hash.
type chain struct {
	// newest has the last row with each hash, and older the one before each, counted from 1.
	newest map[uint64]int32
	older  []int32
}

// withMemtable calls use on a table's unsorted rows, if the cut has any. Some may be past it.
// They are indexed by so many columns of the order. It reports false if they are too many, or use does.
func (v *Snapshot) withMemtable(t *schema.Table, cut Cut, indexed int, use func(*memtable) bool) (ok bool, err error) {
	if cut.Seq <= v.state.Manifest.Sorted {
		return true, nil
	}
	mem := &v.state.cache.table(t).memtable
	mem.RLock()
	if mem.through < cut.Seq || indexed > 0 && mem.rows != nil && mem.chains[indexed] == nil {
		mem.RUnlock()
		if err := v.fill(mem, t, cut.Seq, indexed); err != nil {
			return false, err
		}
		mem.RLock()
	}
	defer mem.RUnlock()
	return mem.rows != nil && use(mem), nil
}

// visit shows the rows up to an upload that are in a range of keys, newest first, while more reports true.
func (m *memtable) visit(order schema.Order, keys schema.KeyRange, through schema.Seq, more func(row int) bool) {
	row, fixed := m.rows.Len()-1, keys.Fixed()
	index := m.chains[fixed]
	if index != nil {
		row = int(index.newest[keys.Low[:fixed].Hash()]) - 1
	}
	key := make(schema.Key, max(len(keys.Low), len(keys.High)))
	for row >= 0 {
		for i := range key {
			key[i] = m.rows.Column(order[i]).At(row)
		}
		if schema.Seq(m.rows.Seqs().Words[row]) <= through && keys.Has(key) && !more(row) {
			return
		}
		if row--; index != nil {
			row = int(index.older[row+1]) - 1
		}
	}
}

// give appends a row to some vectors of a batch, and to its deletes.
func (m *memtable) give(row int, vectors []int, found *schema.Batch) {
	for _, vector := range vectors {
		found.Vectors[vector].Append(m.rows.Vectors[vector].At(row))
	}
	found.Deletes().Append(m.rows.Deletes().At(row))
}

func (v *Snapshot) lookUpUnsorted(l Lookup, cut Cut, found *schema.Batch) (ok bool, err error) {
	order := l.Table.SortOrder()
	point := l.Keys.IsPoint(order)
	return v.withMemtable(l.Table, cut, l.Keys.Fixed(), func(mem *memtable) bool {
		mem.visit(order, l.Keys, cut.Seq, func(row int) bool {
			mem.give(row, l.Vectors, found)
			return !point && found.Deletes().Len() <= l.Most
		})
		return found.Deletes().Len() <= l.Most
	})
}

// fromMemtable returns the wanted ones of so many unsorted rows, or nil if a scratch file is the better way.
func (s *scanner) fromMemtable(rows int64, dead bitset.Set) (found *schema.Batch, err error) {
	t, fixed := s.Table, len(s.Table.SortOrder())
	for _, keys := range s.ranges {
		fixed = min(fixed, keys.Fixed())
	}
	if fixed == 0 && rows > smallRows {
		return nil, nil
	}
	_, err = s.withMemtable(t, s.Cut, fixed, func(mem *memtable) bool {
		var wanted []int32
		take := func(row int) bool {
			if !dead.Has(int64(row)) && !mem.rows.IsDelete(row) { // a retraction from past the cut has an earlier seq
				wanted = append(wanted, int32(row))
			}
			return s.excerpt.hasRoom(int64(len(wanted)))
		}
		if mem.times == nil || s.domains[t.Time].Meets(mem.times.Domain()) {
			for _, keys := range s.ranges {
				mem.visit(t.SortOrder(), keys, s.Cut.Seq, take)
			}
		}
		if slices.Sort(wanted); s.excerpt.hasRoom(int64(len(wanted))) {
			found = schema.NewBatch(t)
			found.AppendRows(mem.rows, wanted)
		}
		return true
	})
	return found, err
}

func (v *Snapshot) fill(mem *memtable, t *schema.Table, through schema.Seq, indexed int) error {
	mem.Lock()
	defer mem.Unlock()
	if mem.through == 0 {
		mem.rows, mem.times, mem.chains = schema.NewBatch(t), tablefile.NewTimes(t), map[int]*chain{}
	}
	through = max(through, mem.through)
	uploads, rows := v.state.uploadsFor(t, mem.through, min(through, v.Head().Seq)), mem.rows
	mem.through, mem.rows = through, nil
	// A value takes a byte in the log at least, and eight here.
	added := sizeOf(t, uploads)
	if rows == nil || int64(rows.Size())+added.Bytes+added.Rows*int64(8*len(rows.Vectors)) > maxMemtableBytes {
		mem.chains = nil
		return nil
	}
	for b, err := range v.replica.readUploads(t, uploads) {
		if err != nil {
			return err
		}
		rows.AppendRange(b, 0, b.Len())
		mem.times.Include(b)
	}
	if indexed > 0 && mem.chains[indexed] == nil {
		mem.chains[indexed] = &chain{newest: map[uint64]int32{}}
	}
	for columns, index := range mem.chains {
		index.extend(rows, t.SortOrder()[:columns])
	}
	mem.rows = rows
	return nil
}

func (c *chain) extend(b *schema.Batch, columns schema.Order) {
	key := make(schema.Key, len(columns))
	for row := len(c.older); row < b.Len(); row++ {
		for i, column := range columns {
			key[i] = b.Column(column).At(row)
		}
		hash := key.Hash()
		c.older = append(c.older, c.newest[hash])
		c.newest[hash] = int32(len(c.older))
	}
}
