package compact

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// GoneRow is one that a Keeper has kept.
type GoneRow struct {
	// Seq wrote it, and no snapshot has it from Until on. For a retraction, Until is the upload that took the row.
	Seq, Until schema.Seq
	Deleted    bool
}

// ReadGone streams, as rows of the table, those of a Gone file that uploads up to one have written and pick chooses.
// They come with the Seq and the Deleted that it leaves.
func (w Worker) ReadGone(t *schema.Table, f tablefile.File, through schema.Seq, pick func(*GoneRow) bool) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		gone, out := goneTable(t), schema.NewBatch(t)
		search, b := w.Files.Search(gone, schema.KeyRange{}), schema.NewBatch(gone)
		defer search.Close()
		// Most stretches have no such row, and so are spared the reading of the table's own columns.
		var own []int
		for column := range t.Columns {
			own = append(own, 1+column)
		}
		stamps, step := []int{0, len(gone.Columns), len(gone.Columns) + 1}, w.stepIn(&f)
		for from, more := int64(0), true; more && from < f.Rows; from += step {
			b.Reset()
			to := min(from+step, f.Rows)
			err := search.ReadRange(&f, from, to, b, stamps)
			var rows []int32
			if err == nil {
				more = schema.Seq(b.Seqs().Words[b.Len()-1]) <= through
				rows = pickGone(b, through, pick)
			}
			if len(rows) > 0 {
				err = search.ReadRange(&f, from, to, b, own)
			}
			if err != nil {
				fail(yield, err)
				return
			}
			if len(rows) > 0 {
				out.Reset()
				out.AppendRows(&schema.Batch{Vectors: b.Vectors[1:]}, rows)
				more = yield(out, nil) && more
			}
		}
	}
}

func pickGone(b *schema.Batch, through schema.Seq, pick func(*GoneRow) bool) (rows []int32) {
	var row GoneRow
	for i, written := range b.Seqs().Words {
		row = GoneRow{schema.Seq(written), schema.Seq(b.Vectors[0].Words[i]), b.IsDelete(i)}
		if row.Seq <= through && pick(&row) {
			rows = append(rows, int32(i))
			b.Stamp(i, row.Seq, row.Deleted)
		}
	}
	return rows
}

// Later returns the rows of a file that are from after an upload.
func (w Worker) Later(t *schema.Table, f *tablefile.File, seq schema.Seq) (bitset.Set, error) {
	search, b, later := w.Files.Search(t, schema.KeyRange{}), schema.NewBatch(t), bitset.New(f.Rows)
	defer search.Close()
	const step = 1 << 16
	for from := int64(0); from < f.Rows; from += step {
		b.Reset()
		if err := search.ReadRange(f, from, min(from+step, f.Rows), b, []int{len(t.Columns)}); err != nil {
			return nil, err
		}
		for i, written := range b.Seqs().Words {
			if schema.Seq(written) > seq {
				later.Add(from + int64(i))
			}
		}
	}
	return later, nil
}

// ByKey sorts versions of a keyed table's rows, in any order, by their keys and then their seqs.
func (w Worker) ByKey(ctx context.Context, t *schema.Table, versions Stream) Stream {
	all := schema.NewTable(t.Name, t.Columns...)
	all.ID, all.Order = t.ID, append(slices.Clone(t.SortOrder()), schema.SeqColumn)
	return w.sorted(ctx, all, versions, 0)
}

// Newest streams the last of the rows that are the same in an order by which they come.
func Newest(t *schema.Table, order schema.Order, versions Stream) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		// A batch's last row waits for the first of the next.
		held, out := schema.NewBatch(t), schema.NewBatch(t)
		for b, err := range versions {
			if err != nil {
				fail(yield, err)
				return
			}
			out.Reset()
			if held.Len() > 0 && order.Compare(held, 0, b, 0) != 0 {
				out.AppendRange(held, 0, 1)
			}
			for i := range b.Len() - 1 {
				if order.Compare(b, i, b, i+1) != 0 {
					out.AppendRange(b, i, i+1)
				}
			}
			held.Reset()
			held.AppendRange(b, b.Len()-1, b.Len())
			if out.Len() > 0 && !yield(out, nil) {
				return
			}
		}
		Once(held)(yield)
	}
}

// Standing streams those of the Newest versions from a run's history that are no deletes, and that none of the
// run's own rows replaces. later has the rows of those files that are yet to come, or nil.
// It marks the keys of all the versions in the bitmaps of older runs.
func (w Worker) Standing(
	ctx context.Context, t *schema.Table, newest Stream, own, older []*Bitmap,
	later func(*tablefile.File) (bitset.Set, error),
) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		out := schema.NewBatch(t)
		for b, err := range newest {
			var rows []int32
			if err == nil {
				rows, err = w.standingIn(ctx, t, b, own, older, later)
			}
			if err != nil {
				fail(yield, err)
				return
			}
			out.Reset()
			out.AppendRows(b, rows)
			if len(rows) > 0 && !yield(out, nil) {
				return
			}
		}
	}
}

func (w Worker) standingIn(
	ctx context.Context, t *schema.Table, b *schema.Batch, own, older []*Bitmap,
	later func(*tablefile.File) (bitset.Set, error),
) ([]int32, error) {
	type rival struct {
		file *tablefile.File
		row  int64
		key  int32
	}
	var rivals []rival
	keys, rows := &schema.Batch{}, make([]int32, b.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	keysInto(keys, t, b)
	if err := w.markKeys(ctx, t, older, keys, rows); err != nil {
		return nil, err
	}
	err := w.locate(ctx, t, own, keys, rows, func(m *Bitmap) func(int64, int32) {
		return func(row int64, key int32) { rivals = append(rivals, rival{m.File, row, key}) }
	})
	for i := 0; i < len(rivals) && err == nil; i++ {
		var unwritten bitset.Set
		if unwritten, err = later(rivals[i].file); !unwritten.Has(rivals[i].row) {
			rows[rivals[i].key] = replaced
		}
	}
	return slices.DeleteFunc(rows, func(row int32) bool { return row == replaced || b.IsDelete(int(row)) }), err
}
