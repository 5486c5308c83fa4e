package storage

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Matching returns the rows of one of a table's files whose text matches, or nil if the file has no index to tell.
func (v *Snapshot) Matching(
	ctx context.Context, t *schema.Table, f *tablefile.File, q *fulltext.Query,
) (bitset.Set, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return v.replica.Worker.Files.Matching(f, t.Text[0], q)
}

// Search is Lookup for the rows whose text matches, in no order. The table need not have a key.
func (v *Snapshot) Search(
	ctx context.Context, l Lookup, q *fulltext.Query, cut Cut,
) (found *schema.Batch, rows []int, err error) {
	t, runs := l.Table, v.Runs(l.Table, cut)
	if !t.Keyed() && len(v.Expiries(t, cut)) > 0 {
		return nil, nil, nil
	}
	found = schema.NewBatch(t)
	if ok, err := v.searchUnsorted(l, q, cut, found); !ok {
		return nil, nil, err
	}
	for row := range found.Deletes().Len() {
		rows = append(rows, row)
	}
	for i := range runs {
		first := found.Deletes().Len()
		if ok, err := v.searchRun(ctx, l, q, &runs[i], found); !ok {
			return nil, nil, err
		}
		rows = slices.Grow(rows, found.Deletes().Len()-first)
		last := !t.Keyed() || i == len(runs)-1 && cut.Seq <= v.state.Manifest.Sorted
		for row := first; row < found.Deletes().Len(); row++ {
			if !last {
				key := t.SortOrder().Key(found, row)
				newer, versions, err := v.newestVersions(Lookup{t, schema.KeyRange{Low: key, High: key}, t.Key, 1},
					cut, runs[i+1:])
				if newer == nil {
					return nil, nil, err
				} else if len(versions) > 0 {
					continue
				}
			}
			rows = append(rows, row)
		}
	}
	return found, slices.DeleteFunc(rows, found.IsDelete), nil
}

func (v *Snapshot) searchRun(
	ctx context.Context, l Lookup, q *fulltext.Query, run *manifest.Run, found *schema.Batch,
) (ok bool, err error) {
	reader := v.replica.Worker.Files.Search(l.Table, schema.KeyRange{})
	defer reader.Close()
	for i := range run.Files {
		matching, err := v.Matching(ctx, l.Table, &run.Files[i], q)
		n, vectors := matching.Len(), l.Vectors
		if matching == nil || found.Deletes().Len()+n > l.Most {
			return false, err
		}
		if run.Stage == manifest.Authority {
			found.Deletes().AppendRepeated(schema.BoolValue(false), n)
		} else {
			vectors = append(slices.Clip(vectors), len(found.Vectors)-1)
		}
		if err := reader.ReadRows(&run.Files[i], matching, found, vectors); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (v *Snapshot) searchUnsorted(l Lookup, q *fulltext.Query, cut Cut, found *schema.Batch) (ok bool, err error) {
	return v.withMemtable(l.Table, cut, func(mem *memtable) bool {
		b, matcher := mem.rows, q.Matcher()
		texts := &b.Vectors[l.Table.Text[0]]
		for row := 0; row < b.Len() && schema.Seq(b.Seqs().Words[row]) <= cut.Seq &&
			found.Deletes().Len() <= l.Most; row++ {
			if texts.IsNull(row) || !matcher.Matches(texts.Bytes(row)) {
				continue
			}
			order := l.Table.SortOrder()
			if !l.Table.Keyed() || mem.latest(order, order.Key(b, row), cut.Seq) == row {
				mem.give(row, l.Vectors, found)
			}
		}
		return found.Deletes().Len() <= l.Most
	})
}
