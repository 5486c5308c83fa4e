package storage

import (
	"cmp"
	"context"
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
	for _, i := range unknown {
		c := &r.contenders[i]
		wanted := rival{contender: i, row: c.first, from: c.time + 1}
		if c.bar != noTime { // a row that is there has come since the delete, however old it is
			wanted.from = noTime
		}
		s.wanted = append(s.wanted, wanted)
	}
	s.found = func(i int32, b *schema.Batch, row int) {
		at, remembered := recalled[i]
		if !b.IsDelete(row) {
			at = timeAt(b.Column(r.table.Time), row)
		} else if !remembered {
			at = noTime
		}
		r.contenders[i].bar = at
	}
	return s.run(ctx, through)
}

// rivalSearch looks for the stored versions of many keys of a table with a time.
type rivalSearch struct {
	*Snapshot
	table *schema.Table
	// keys starts with the columns of the table's order.
	keys   *schema.Batch
	wanted []rival
	// found is shown some vectors, and the deletes. Of several versions of a key, the newest comes last.
	vectors []int
	found   func(contender int32, b *schema.Batch, row int)

	// byRow is made when the wanted ones are sorted, which is when a file is first needed.
	byRow []*rival
}

type rival struct {
	contender, row int32
	// from is the earliest time that is of interest. Once a version is found, so is any that has replaced it.
	from int64
}

// run leaves out the unsorted uploads after one.
func (s *rivalSearch) run(ctx context.Context, through schema.Seq) error {
	if len(s.wanted) == 0 {
		return nil
	}
	order := compact.Keys(s.table).SortOrder()
	earliest := slices.MinFunc(s.wanted, func(a, b rival) int { return cmp.Compare(a.from, b.from) }).from
	for _, f := range filesOf(s.Runs(s.table, s.Head())) {
		if f.TimesOf(s.table.Time).Greatest < earliest {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if s.byRow == nil {
			s.byRow = make([]*rival, s.keys.Len())
			slices.SortFunc(s.wanted, func(a, b rival) int {
				return order.Compare(s.keys, int(a.row), s.keys, int(b.row))
			})
		}
		if found, err := s.inFile(f, order); err != nil {
			return err
		} else if found {
			earliest = noTime
		}
	}
	return s.inUnsorted(order, min(through, s.Head().Seq))
}

// nearRows is how far apart two rows of a file may be to be read at once.
const nearRows = 1024

func (s *rivalSearch) inFile(f stored, order schema.Order) (found bool, err error) {
	wanted, inOrder := s.wanted, f.run.InOrder(f.File, s.table)
	if inOrder {
		past := func(bound schema.Key, least int) int {
			return sort.Search(len(wanted), func(i int) bool {
				return order.CompareKey(s.keys, int(wanted[i].row), bound) >= least
			})
		}
		wanted = wanted[past(f.Min, 0):past(f.Max, 1)]
	}
	var rows []int32
	latest := f.TimesOf(s.table.Time).Greatest
	for i, w := range wanted {
		if w.from <= latest {
			rows, s.byRow[w.row] = append(rows, w.row), &wanted[i]
		}
	}
	search := s.replica.Worker.Files.Search(s.table, schema.KeyRange{})
	defer search.Close()
	var places []int64
	var asked []int32
	err = search.Locate(f.File, inOrder, s.keys, rows, func(place int64, row int32) {
		places, asked = append(places, place), append(asked, row)
	})
	if err != nil || len(places) == 0 {
		return false, err
	}
	b, vectors := schema.NewBatch(s.table), append(slices.Clip(s.vectors), len(s.table.Columns)+1)
	var from, to int64
	for i, place := range places {
		if place >= to {
			near, _ := slices.BinarySearch(places, place+nearRows)
			from, to = place, places[near-1]+1
			b.Reset()
			if err := search.ReadRange(f.File, from, to, b, vectors); err != nil {
				return false, err
			}
		}
		w := s.byRow[asked[i]]
		w.from = noTime
		s.found(w.contender, b, int(place-from))
	}
	return true, nil
}

func (s *rivalSearch) inUnsorted(order schema.Order, through schema.Seq) error {
	if through <= s.state.Manifest.Sorted {
		return nil
	}
	indexed, err := s.withMemtable(s.table, Cut{Seq: through}, len(order), func(mem *memtable) bool {
		key := make(schema.Key, len(order))
		for _, w := range s.wanted {
			for column := range key {
				key[column] = s.keys.Vectors[column].At(int(w.row))
			}
			mem.visit(s.table.SortOrder(), schema.KeyRange{Low: key, High: key}, through, func(row int) bool {
				s.found(w.contender, mem.rows, row)
				return false
			})
		}
		return true
	})
	if indexed || err != nil {
		return err
	}
	var contenders keyMap[int32]
	keys, rows := &stamper{key: order}, newStamper(s.table, noTime)
	for _, w := range s.wanted {
		contender, _ := contenders.put(keys.fingerprint(s.keys, int(w.row)))
		*contender = w.contender
	}
	for b, err := range s.replica.readUploads(s.table, s.state.uploads(0, through)) {
		if err != nil {
			return err
		}
		for row := range b.Len() {
			if contender := contenders.get(rows.fingerprint(b, row)); contender != nil {
				s.found(*contender, b, row)
			}
		}
	}
	return nil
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
