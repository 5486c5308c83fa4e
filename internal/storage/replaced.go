package storage

import (
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// ErrNoLookup is for a key that only a scan could find, as while its table has very many unsorted rows.
var ErrNoLookup = errors.New("the table's keys cannot be looked up just now")

// Written is the rows and deletes that some uploads have for a table, in their order. Each has the seq of its upload.
type Written struct {
	Rows *schema.Batch
	// Replaced has, in the same places, the row that each has taken away, or a delete if it has taken none.
	// It is nil if none has.
	Replaced *schema.Batch
}

// Replaces reports whether row i has taken one away.
func (w Written) Replaces(i int) bool { return w.Replaced != nil && !w.Replaced.IsDelete(i) }

// Expired returns the expiries among the uploads, by their tables.
func (c Changes) Expired() (expiries map[schema.TableID][]schema.Expiry) {
	for _, id := range expiredIn(c.uploads()) {
		if expiries == nil {
			expiries = map[schema.TableID][]schema.Expiry{}
		}
		expiries[id] = c.state.expiries(id, c.After, c.Head().Seq)
	}
	return expiries
}

// Written reads a table's. It leaves the expiries among the uploads to the caller.
func (c Changes) Written(t *schema.Table) (w Written, err error) {
	unpin, err := c.replica.files.Pin(c.replica.Life, wal.Objects(c.uploadsFor(t), t.ID))
	defer unpin()
	if err != nil {
		return w, err
	}
	var reader wal.Reader
	w.Rows = schema.NewBatch(t)
	for _, u := range c.uploadsFor(t) {
		first := w.Rows.Len()
		for _, chunk := range u.Chunks {
			if chunk.Table == t.ID && err == nil {
				err = reader.Read(w.Rows, u, chunk)
			}
		}
		// A retraction has come with the seq of the row that it copies.
		for i := first; i < w.Rows.Len(); i++ {
			w.Rows.Seqs().Words[i] = int64(u.Seq)
		}
	}
	switch {
	case err != nil:
	case t.Keyed():
		w.Replaced, err = c.replacedByKey(w.Rows)
	case slices.Contains(w.Rows.Deletes().Words, 1):
		w.Replaced = &schema.Batch{Vectors: slices.Clone(w.Rows.Vectors), Table: t}
		*w.Replaced.Deletes() = schema.Vector{Type: schema.Boolean}
		for i := range w.Rows.Len() {
			w.Replaced.Deletes().Append(schema.BoolValue(!w.Rows.IsDelete(i)))
		}
	}
	return w, err
}

func (c Changes) replacedByKey(rows *schema.Batch) (replaced *schema.Batch, _ error) {
	t := rows.Table
	order, finder := t.SortOrder(), c.Finder(t, Cut{Seq: c.After})
	key, none := make(schema.Key, len(order)), make([]schema.Value, len(t.Columns))
	// These link the rows whose keys have the same hash, counted from 1.
	newest, older := make(map[uint64]int32, rows.Len()), make([]int32, rows.Len())
	for i := range rows.Len() {
		for k, column := range order {
			key[k] = rows.Column(column).At(i)
		}
		hash := key.Hash()
		older[i], newest[hash] = newest[hash], int32(i+1)
		from, row := rows, int(older[i])-1
		for row >= 0 && order.Compare(rows, row, rows, i) != 0 {
			row = int(older[row]) - 1
		}
		if row < 0 {
			var err error
			if from, err = finder.Find(key); err != nil {
				return nil, err
			}
			row = 0
		}
		if replaced == nil && from == nil {
			continue
		} else if replaced == nil {
			replaced = schema.NewSmallBatch(t, rows.Len())
		}
		for replaced.Deletes().Len() < i {
			replaced.Append(none, true)
		}
		if from != nil {
			replaced.Append(from.Row(row, none), from.IsDelete(row))
			clear(none)
		}
	}
	for replaced != nil && replaced.Deletes().Len() < rows.Len() {
		replaced.Append(none, true)
	}
	return replaced, nil
}

// Finder looks up whole rows of a keyed table, one at a time. It lasts as long as its snapshot.
type Finder struct {
	snapshot *Snapshot
	lookup   Lookup
	cut      Cut
	runs     []manifest.Run
	expiries schema.Expiries
	found    *schema.Batch
}

// Finder returns one for a cut, which may be at any upload that is not sorted yet.
func (v *Snapshot) Finder(t *schema.Table, cut Cut) *Finder {
	f := &Finder{
		snapshot: v, lookup: Lookup{Table: t, Most: 1}, cut: cut,
		runs: v.Runs(t, cut), expiries: v.Expiries(t, cut), found: schema.NewSmallBatch(t, 1),
	}
	for vector := range len(t.Columns) + 1 { // with the seqs, which expiries go by
		f.lookup.Vectors = append(f.lookup.Vectors, vector)
	}
	return f
}

// Find takes a key in the table's order. It returns a batch that has its row until the next call, or nil.
func (f *Finder) Find(key schema.Key) (*schema.Batch, error) {
	f.found.Reset()
	f.lookup.Keys = schema.KeyRange{Low: key, High: key}
	ok, err := f.snapshot.lookUpUnsorted(f.lookup, f.cut, f.found)
	if ok && f.found.Len() == 0 && len(f.runs) > 0 {
		search := f.snapshot.replica.Worker.Files.Search(f.lookup.Table, f.lookup.Keys)
		defer search.Close()
		for i := len(f.runs) - 1; ok && i >= 0 && f.found.Len() == 0; i-- {
			ok, err = lookUpRun(f.lookup, &f.runs[i], search, f.found)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case !ok:
		return nil, ErrNoLookup
	case f.found.Len() == 0 || f.found.IsDelete(0) || f.expiries.Remove(f.found, 0):
		return nil, nil
	}
	return f.found, nil
}
