package compact

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Bitmap is the deletion bitmap of a file, as of one upload.
type Bitmap struct {
	File *tablefile.File
	// Sorted is set if the file is in the table's present order.
	Sorted bool
	// Dead has the rows that the uploads up to Through have replaced. It is nil if there are none.
	// In a table with no key, the file's rows are those of the uploads After one and up to Through.
	Dead           bitset.Set
	After, Through schema.Seq

	// own is set once Dead is a copy, which no reader has.
	own bool
}

// BitmapsOf returns an empty one for each file of some runs.
func BitmapsOf(t *schema.Table, runs []manifest.Run) (bitmaps []*Bitmap) {
	for _, run := range runs {
		for i := range run.Files {
			f := &run.Files[i]
			bitmaps = append(bitmaps, &Bitmap{
				File: f, Sorted: run.InOrder(f, t), After: run.After, Through: run.Through,
			})
		}
	}
	return bitmaps
}

func (m *Bitmap) add(row int64, _ int32) {
	if !m.own {
		dead := bitset.New(m.File.Rows)
		copy(dead, m.Dead)
		m.Dead, m.own = dead, true
	}
	m.Dead.Add(row)
}

// Keys returns the table whose rows are the keys of another: its columns are those of that one's order.
func Keys(t *schema.Table) *schema.Table {
	keys := schema.NewTable(t.Name)
	for i, column := range t.SortOrder() {
		c := schema.Column{Name: schema.SeqName, Type: schema.BigInt}
		if column != schema.SeqColumn {
			c = t.Columns[column]
		}
		keys.Columns, keys.Key = append(keys.Columns, c), append(keys.Key, i)
	}
	keys.ID = t.ID
	return keys
}

// KeysOf streams a table's rows as those of its Keys.
func KeysOf(t *schema.Table, rows Stream) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		var keys schema.Batch
		for b, err := range rows {
			if err != nil {
				fail(yield, err)
				return
			}
			if keysInto(&keys, t, b); !yield(&keys, nil) {
				return
			}
		}
	}
}

// keysInto has a batch of Keys share the vectors of some rows.
func keysInto(keys *schema.Batch, t *schema.Table, b *schema.Batch) {
	keys.Vectors = keys.Vectors[:0]
	for _, column := range t.SortOrder() {
		keys.Vectors = append(keys.Vectors, b.Vectors[column])
	}
	keys.Vectors = append(keys.Vectors, *b.Seqs(), *b.Deletes())
}

// Mark brings bitmaps up to an upload. It is given the Keys that the uploads after one and up to another have written,
// in any order. No set that it is given is changed.
func (w Worker) Mark(
	ctx context.Context, t *schema.Table, bitmaps []*Bitmap, through schema.Seq,
	written func(after, through schema.Seq) Stream,
) error {
	// It goes back from the newest uploads, whose keys every file needs, so that each file is searched once.
	bitmaps = slices.SortedFunc(slices.Values(bitmaps), func(a, b *Bitmap) int {
		return cmp.Compare(b.Through, a.Through)
	})
	keys := Keys(t)
	newer := schema.NewBatch(keys)
	for left, upTo := bitmaps, through; len(left) > 0; {
		after := left[0].Through
		for b, err := range written(after, upTo) {
			if err == nil && newer.Size() >= w.SortBytes/2 {
				err = w.markKeys(ctx, t, left, newer, sortedRows(keys, newer, nil))
				newer.Reset()
			}
			if err != nil {
				return err
			}
			newer.AppendRange(b, 0, b.Len())
		}
		n := sort.Search(len(left), func(i int) bool { return left[i].Through < after })
		if err := w.markKeys(ctx, t, left[:n], newer, sortedRows(keys, newer, nil)); err != nil {
			return err
		}
		left, upTo = left[n:], after
	}
	for _, m := range bitmaps {
		m.Through, m.own = through, false
	}
	return nil
}

// markKeys takes rows of a batch of Keys that ascend.
func (w Worker) markKeys(
	ctx context.Context, t *schema.Table, bitmaps []*Bitmap, keys *schema.Batch, rows []int32,
) error {
	return w.locate(ctx, t, bitmaps, keys, rows, func(m *Bitmap) func(int64, int32) { return m.add })
}

// locate looks for such rows in the bitmaps' files. Each file has a function that is told where a key is.
func (w Worker) locate(
	ctx context.Context, t *schema.Table, bitmaps []*Bitmap, keys *schema.Batch, rows []int32,
	found func(*Bitmap) func(row int64, key int32),
) error {
	search, order := w.Files.Search(t, schema.KeyRange{}), Keys(t).SortOrder()
	defer search.Close()
	for _, m := range bitmaps {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		within, f := rows, m.File
		if m.Sorted {
			within = within[sort.Search(len(within), func(i int) bool {
				return order.CompareKey(keys, int(within[i]), f.Min) >= 0
			}):]
			within = within[:sort.Search(len(within), func(i int) bool {
				return order.CompareKey(keys, int(within[i]), f.Max) > 0
			})]
		}
		if column := slices.Index(t.SortOrder(), t.Time); column >= 0 {
			within = during(f.TimesOf(t.Time), keys.Vectors[column].Words, within)
		}
		if err := search.Locate(f, m.Sorted, keys, within, found(m)); err != nil {
			return err
		}
	}
	return nil
}

// during returns those of some rows whose times are in a range.
func during(r tablefile.Times, times []int64, rows []int32) (kept []int32) {
	for _, row := range rows {
		if r.Least <= times[row] && times[row] <= r.Greatest {
			kept = append(kept, row)
		}
	}
	return kept
}

// RunKeys is what Mark needs of the uploads in some runs. It leaves out the files that can replace no row of a bitmap.
func (w Worker) RunKeys(t *schema.Table, runs []manifest.Run, bitmaps []*Bitmap, after, through schema.Seq) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		for _, run := range runs {
			for i := 0; run.Through > after && run.After < through && i < len(run.Files); i++ {
				f := &run.Files[i]
				newer := Bitmap{File: f, Sorted: run.InOrder(f, t)}
				if !slices.ContainsFunc(bitmaps, func(m *Bitmap) bool {
					return m.Through < run.Through && mayShareKeys(t, m, &newer)
				}) {
					continue
				}
				for b, err := range Filter(Keys(t), w.readKeys(t, f), func(b *schema.Batch, row int) bool {
					seq := schema.Seq(b.Seqs().Words[row])
					return after < seq && seq <= through
				}) {
					if !yield(b, err) || err != nil {
						return
					}
				}
			}
		}
	}
}

func mayShareKeys(t *schema.Table, a, b *Bitmap) bool {
	if a.Sorted && b.Sorted && (a.File.Max.Compare(b.File.Min) < 0 || b.File.Max.Compare(a.File.Min) < 0) {
		return false
	}
	return !slices.Contains(t.Key, t.Time) || a.File.TimesOf(t.Time).Overlaps(b.File.TimesOf(t.Time))
}

// readKeys is KeysOf for a file, whose other columns it does not read.
func (w Worker) readKeys(t *schema.Table, f *tablefile.File) Stream {
	vectors := append(slices.Clone(t.SortOrder()), len(t.Columns), len(t.Columns)+1)
	return KeysOf(t, func(yield func(*schema.Batch, error) bool) {
		search, b := w.Files.Search(t, schema.KeyRange{}), schema.NewBatch(t)
		defer search.Close()
		for from, step := int64(0), int64(w.batchRows()); from < f.Rows; from += step {
			b.Reset()
			err := search.ReadRange(f, from, min(from+step, f.Rows), b, vectors)
			if !yield(b, err) || err != nil {
				return
			}
		}
	})
}

// MarkDeletes adds a file's deletes to its bitmap, since a reader wants those no more than the rows that they replace.
func (w Worker) MarkDeletes(t *schema.Table, m *Bitmap) error {
	row := int64(0)
	for b, err := range w.readKeys(t, m.File) {
		if err != nil {
			return err
		}
		for i := range b.Len() {
			if b.IsDelete(i) {
				m.add(row, 0)
			}
			row++
		}
	}
	return nil
}

// Tail is the deletion bitmap of rows that are in the order of their arrival. It is immutable.
type Tail struct {
	// Dead has those of the Rows that are deletes, or that a later one replaces. It is nil if there are none.
	Dead bitset.Set
	Rows int64
	// newest has the last version of each of the Keys, in their order, with its row for a seq.
	// It is nil if they are too many to keep.
	newest *schema.Batch
}

// Extensible reports whether Extend can take the tail.
func (t Tail) Extensible() bool { return t.Rows == 0 || t.newest != nil }

// Extend returns a tail with the rows of a stream after its own, which are so many.
func (w Worker) Extend(ctx context.Context, t *schema.Table, tail Tail, rows Stream, count int64) (Tail, error) {
	if count == 0 {
		return tail, nil
	}
	keys := Keys(t)
	if tail.Rows == 0 && AreDistinct(t, rows, count) {
		return Tail{Rows: count}, nil
	}
	sorted := w.sorted(ctx, keys, numbered(KeysOf(t, rows), tail.Rows), count)
	if tail.Rows > 0 {
		sorted = w.merge(keys, Once(tail.newest), sorted)
	}
	next := Tail{Dead: bitset.New(tail.Rows + count), Rows: tail.Rows + count, newest: schema.NewBatch(keys)}
	live := int64(0)
	for b, err := range sorted {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return Tail{}, err
		}
		for i, row := range b.Seqs().Words {
			if !b.IsDelete(i) {
				next.Dead.Add(row)
				live++
			}
		}
		if next.newest != nil && next.newest.Size() < w.SortBytes/4 {
			next.newest.AppendRange(b, 0, b.Len())
		} else {
			next.newest = nil
		}
	}
	if next.Dead.Invert(); live == next.Rows {
		next.Dead = nil
	}
	return next, nil
}

// numbered gives each row its number, from a first one on, in place of its seq.
func numbered(rows Stream, next int64) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		var numbers []int64
		for b, err := range rows {
			if err == nil {
				numbers = numbers[:0]
				for range b.Len() {
					numbers, next = append(numbers, next), next+1
				}
				b.Seqs().Words = numbers
			}
			if !yield(b, err) {
				return
			}
		}
	}
}

// Live streams the rows that are not in a bitmap, which may be nil, and have not expired.
func Live(t *schema.Table, rows Stream, dead bitset.Set, expiries schema.Expiries) Stream {
	if dead == nil && len(expiries) == 0 {
		return rows
	}
	return func(yield func(*schema.Batch, error) bool) {
		row := int64(-1)
		Filter(t, rows, func(b *schema.Batch, i int) bool {
			row++
			return !dead.Has(row) && (len(expiries) == 0 || !expiries.Remove(b, i))
		})(yield)
	}
}
