package storage

import (
	"slices"
	"sort"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// uploadIndex lists the unsorted uploads by table, so that what is asked of one table costs nothing for the others.
// The states between two sorts share one, which has got as far as the latest of them that has asked.
type uploadIndex struct {
	mu sync.Mutex
	// count is how many uploads it has been through.
	count  int
	tables map[schema.TableID]*tableUploads
}

// tableUploads are in order. Their slices only grow, so a copy stays as it is.
type tableUploads struct {
	// writing have rows for the table. totals has the size of those up to each.
	writing []*wal.Upload
	totals  []Size
	// expiring take rows away from it.
	expiring []*wal.Upload
}

// of takes all the unsorted uploads of a state. What it returns may have later ones too.
func (x *uploadIndex) of(id schema.TableID, unsorted []*wal.Upload) tableUploads {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ; x.count < len(unsorted); x.count++ {
		u := unsorted[x.count]
		for _, c := range u.Chunks {
			x.table(c.Table).add(u, chunkSize(c))
		}
		if u.Expiry != nil {
			t := x.table(u.Expiry.Table)
			t.expiring = append(t.expiring, u)
		}
	}
	if t := x.tables[id]; t != nil {
		return *t
	}
	return tableUploads{}
}

func (x *uploadIndex) table(id schema.TableID) *tableUploads {
	if x.tables == nil {
		x.tables = map[schema.TableID]*tableUploads{}
	}
	if x.tables[id] == nil {
		x.tables[id] = &tableUploads{}
	}
	return x.tables[id]
}

func (t *tableUploads) add(u *wal.Upload, size Size) {
	n := len(t.writing)
	if n == 0 || t.writing[n-1] != u {
		t.writing, t.totals = append(t.writing, u), append(t.totals, t.before(n))
	}
	last := &t.totals[len(t.totals)-1]
	*last = last.Plus(size)
}

// before returns the size of the rows in so many of the first uploads.
func (t tableUploads) before(n int) Size {
	if n == 0 {
		return Size{}
	}
	return t.totals[n-1]
}

// span finds the uploads after one seq and up to another.
func span(uploads []*wal.Upload, after, through schema.Seq) (from, to int) {
	upTo := func(seq schema.Seq) int {
		return sort.Search(len(uploads), func(i int) bool { return uploads[i].Seq > seq })
	}
	return upTo(min(after, through)), upTo(through)
}

// uploadsFor returns the unsorted uploads after one seq and up to another that have rows for a table.
func (s *State) uploadsFor(t *schema.Table, after, through schema.Seq) []*wal.Upload {
	writing := s.cache.index.of(t.ID, s.Unsorted).writing
	from, to := span(writing, after, min(through, s.Head.Seq))
	return slices.Clip(writing[from:to])
}

// unsortedSize measures those rows.
func (s *State) unsortedSize(t *schema.Table, after, through schema.Seq) Size {
	all := s.cache.index.of(t.ID, s.Unsorted)
	from, to := span(all.writing, after, min(through, s.Head.Seq))
	first, last := all.before(from), all.before(to)
	return Size{Rows: last.Rows - first.Rows, Bytes: last.Bytes - first.Bytes}
}

// allExpiries returns a table's among the unsorted uploads after one seq and up to another.
func (s *State) allExpiries(id schema.TableID, after, through schema.Seq) (expiries schema.Expiries) {
	expiring := s.cache.index.of(id, s.Unsorted).expiring
	from, to := span(expiring, after, min(through, s.Head.Seq))
	for _, u := range expiring[from:to] {
		expiries = append(expiries, u.Expiry.Expiry)
	}
	return expiries
}

// expiries is allExpiries without those that a later one covers.
func (s *State) expiries(id schema.TableID, after, through schema.Seq) schema.Expiries {
	return schema.Expiries(nil).With(s.allExpiries(id, after, through)...)
}
