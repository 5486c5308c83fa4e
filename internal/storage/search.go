package storage

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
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
	t := l.Table
	if len(v.Expiries(t, cut)) > 0 {
		return nil, nil, nil
	}
	files := filesOf(v.Runs(t, cut))
	tail, err := v.mark(ctx, t, cut, files)
	if err != nil {
		return nil, nil, err
	}
	found = schema.NewBatch(t)
	if ok, err := v.searchUnsorted(l, q, cut, tail.Dead, found); !ok {
		return nil, nil, err
	}
	reader := v.replica.Worker.Files.Search(t, schema.KeyRange{})
	defer reader.Close()
	n := found.Deletes().Len()
	for _, f := range files {
		matching, err := v.Matching(ctx, t, f.File, q)
		if matching == nil {
			return nil, nil, err
		}
		if n += matching.Without(f.dead).Len(); n > l.Most {
			return nil, nil, nil
		}
		if err := reader.ReadRows(f.File, matching, found, l.Vectors); err != nil {
			return nil, nil, err
		}
	}
	rows = make([]int, n)
	for i := range rows {
		rows[i] = i
	}
	return found, rows, nil
}

func (v *Snapshot) searchUnsorted(
	l Lookup, q *fulltext.Query, cut Cut, dead bitset.Set, found *schema.Batch,
) (ok bool, err error) {
	return v.withMemtable(l.Table, cut, 0, func(mem *memtable) bool {
		matcher, texts := q.Matcher(), &mem.rows.Vectors[l.Table.Text[0]]
		mem.visit(nil, schema.KeyRange{}, cut.Seq, func(row int) bool {
			live := !dead.Has(int64(row)) && !mem.rows.IsDelete(row)
			if live && !texts.IsNull(row) && matcher.Matches(texts.Bytes(row)) {
				mem.give(row, l.Vectors, found)
			}
			return found.Deletes().Len() <= l.Most
		})
		return found.Deletes().Len() <= l.Most
	})
}
