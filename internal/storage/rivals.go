package storage

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

// setBars gives each contender the time of its stored row or remembered delete, if that is after its first row's.
func (r *ruling) setBars(ctx context.Context, slice *schema.Batch) error {
	deleted, unknown, through := r.contest.store.ledgers.consult(r.ledger, r.contenders)
	if len(deleted)+len(unknown) == 0 {
		return nil
	}
	recalled, err := r.recallDeletes(ctx, slice, slices.Concat(deleted, unknown))
	if err != nil {
		return err
	}
	for i, at := range recalled {
		r.contenders[i].bar = at
	}
	s := rivalSearch{Snapshot: r.snapshot, table: r.table, keys: slice, vectors: []int{r.table.Time}}
	if len(unknown) > 0 {
		s.from = make([]int64, slice.Len())
	}
	for _, i := range unknown {
		c := &r.contenders[i]
		s.wanted, s.from[c.first] = append(s.wanted, c.first), c.time+1
		if c.bar != noTime { // a row that is there has come since the delete, however old it is
			s.from[c.first] = noTime
		}
	}
	s.found = func(key int32, b *schema.Batch, row int) {
		i := r.contenderOf[key]
		at, remembered := recalled[i]
		if !b.IsDelete(row) {
			at = compact.TimeAt(b.Column(r.table.Time), row)
		} else if !remembered {
			at = noTime
		}
		r.contenders[i].bar = at
	}
	return s.run(ctx, through)
}

// rivalSearch looks for the stored versions of many keys of a table.
type rivalSearch struct {
	*Snapshot
	table *schema.Table
	// keys starts with the columns of the table's order, and some of its rows are wanted.
	keys   *schema.Batch
	wanted []int32
	// from has, by row, the earliest time that is of interest. Once a version is found, so is any that has replaced it.
	from     []int64
	earliest int64
	// found is shown some vectors, and the deletes. Of several versions of a key, the newest comes last.
	vectors []int
	found   func(key int32, b *schema.Batch, row int)
}

// run leaves out the unsorted uploads after one.
func (s *rivalSearch) run(ctx context.Context, through schema.Seq) error {
	if len(s.wanted) == 0 {
		return nil
	}
	order, sorted := compact.Keys(s.table).SortOrder(), false
	s.earliest = s.from[slices.MinFunc(s.wanted, func(a, b int32) int { return cmp.Compare(s.from[a], s.from[b]) })]
	for _, f := range filesOf(s.Runs(s.table, s.Head())) {
		if f.TimesOf(s.table.Time).Greatest < s.earliest {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !sorted {
			compact.SortRows(order, s.keys, s.wanted)
			sorted = true
		}
		if err := s.inFile(f, order); err != nil {
			return err
		}
	}
	return s.inUnsorted(order, min(through, s.Head().Seq))
}

// nearRows is how far apart two rows of a file may be to be read at once.
const nearRows = 1024

func (s *rivalSearch) inFile(f stored, order schema.Order) error {
	wanted, inOrder := s.wanted, f.run.InOrder(f.File, s.table)
	if inOrder {
		past := func(bound schema.Key, least int) int {
			return sort.Search(len(wanted), func(i int) bool {
				return order.CompareKey(s.keys, int(wanted[i]), bound) >= least
			})
		}
		wanted = wanted[past(f.Min, 0):past(f.Max, 1)]
	}
	latest := f.TimesOf(s.table.Time).Greatest
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(key int32) bool { return s.from[key] > latest })
	search := s.replica.Worker.Files.Search(s.table, schema.KeyRange{})
	defer search.Close()
	var places []int64
	var asked []int32
	err := search.Locate(f.File, inOrder, s.keys, wanted, func(place int64, key int32) {
		places, asked = append(places, place), append(asked, key)
	})
	if err != nil || len(places) == 0 {
		return err
	}
	b, vectors := schema.NewBatch(s.table), append(slices.Clip(s.vectors), len(s.table.Columns)+1)
	var from, to int64
	for i, place := range places {
		if place >= to {
			near, _ := slices.BinarySearch(places, place+nearRows)
			from, to = place, places[near-1]+1
			b.Reset()
			if err := search.ReadRange(f.File, from, to, b, vectors); err != nil {
				return err
			}
		}
		s.from[asked[i]], s.earliest = noTime, noTime
		s.found(asked[i], b, int(place-from))
	}
	return nil
}

// inUnsorted passes over the log for many keys, since to index it would take longer.
func (s *rivalSearch) inUnsorted(order schema.Order, through schema.Seq) error {
	if through <= s.state.Manifest.Sorted {
		return nil
	}
	if len(s.wanted) <= manyRows {
		indexed, err := s.inMemtable(len(order), through)
		if indexed || err != nil {
			return err
		}
	}
	return s.among(s.replica.readUploads(s.table, s.state.uploadsFor(s.table, 0, through)))
}

// among passes over rows that are in the order of their arrival.
func (s *rivalSearch) among(arrivals compact.Stream) error {
	wanted := keyMap[int32]{slots: make([]keySlot[int32], 2<<bits.Len(uint(len(s.wanted))))}
	keys, rows := &stamper{key: compact.Keys(s.table).SortOrder()}, newStamper(s.table, noTime)
	for _, key := range s.wanted {
		*wanted.put(keys.fingerprint(s.keys, int(key))) = key
	}
	for b, err := range arrivals {
		if err != nil {
			return err
		}
		for row := range b.Len() {
			if key := wanted.get(rows.fingerprint(b, row)); key != nil {
				s.found(*key, b, row)
			}
		}
	}
	return nil
}

// inMemtable reports false if the unsorted rows are too many for that.
func (s *rivalSearch) inMemtable(columns int, through schema.Seq) (bool, error) {
	return s.withMemtable(s.table, Cut{Seq: through}, columns, func(mem *memtable) bool {
		values := make(schema.Key, columns)
		for _, key := range s.wanted {
			s.keys.Row(int(key), values)
			mem.visit(s.table.SortOrder(), schema.KeyRange{Low: values, High: values}, through, func(row int) bool {
				s.found(key, mem.rows, row)
				return false
			})
		}
		return true
	})
}

// latestInFiles returns a time that no sorted row of a table is after, in a range of its keys.
func (v *Snapshot) latestInFiles(t *schema.Table, keys schema.KeyRange) int64 {
	latest := int64(noTime)
	for _, f := range filesOf(v.Runs(t, v.Head())) {
		if !f.run.InOrder(f.File, t) || f.Reaches(keys) {
			latest = max(latest, f.TimesOf(t.Time).Greatest)
		}
	}
	return latest
}
