package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
)

// Fold makes a new authority from a table's oldest runs, the first of which may be the
// old authority. Files of that whose ranges get no update are carried over as they are.
func (w Worker) Fold(ctx context.Context, t *schema.Table, runs []catalog.Run) (catalog.Run, error) {
	out := span(t, runs, catalog.Authority)
	var base []tablefile.File
	if runs[0].Stage == catalog.Authority && slices.Equal(runs[0].Order, out.Order) {
		base, runs = runs[0].Files, runs[1:]
	}
	updates, err := newCursor(w.mergeRuns(ctx, t, runs))
	defer updates.stop()

	var written []tablefile.File
	for err == nil && (len(base) > 0 || updates.batch != nil) {
		if len(base) > 0 && w.untouched(out.Order, base, updates) {
			out.Files, base = append(out.Files, base[0]), base[1:]
			continue
		}
		n := w.rangeToRewrite(out.Order, base, updates)
		old := base[:n]
		base = base[n:]
		// No older version of any key is left below the authority, so deletes end here.
		rows := withoutDeletes(t, w.merge(t, ReadFiles(w.Files, t, old...), updates.before(t, base)))
		var files []tablefile.File
		files, err = WriteFiles(ctx, w.Files, t, rows, w.fileBytesFor(old))
		written, out.Files = append(written, files...), append(out.Files, files...)
	}
	if err != nil {
		return out, errors.Join(err, w.Files.Remove(written...))
	}
	return out, nil
}

// isSmall reports whether a file should take in its neighbours' rows when it can,
// so that a trickle of new keys does not leave a file behind for every fold.
func (w Worker) isSmall(f tablefile.File) bool { return f.RawBytes < w.FileBytes/2 }

// untouched reports whether base[0] can stay as it is, and comes before the next update.
func (w Worker) untouched(order schema.Order, base []tablefile.File, updates *cursor) bool {
	switch {
	case updates.batch == nil:
		return true
	case w.isSmall(base[0]):
		return len(base) > 1 && order.CompareKey(updates.batch, updates.row, base[1].Min) >= 0
	}
	return order.CompareKey(updates.batch, updates.row, base[0].Max) > 0
}

// rangeToRewrite returns how many of the next files to merge with the next updates:
// none if those fall in the gap before a full file.
func (w Worker) rangeToRewrite(order schema.Order, base []tablefile.File, updates *cursor) int {
	if len(base) == 0 || !w.isSmall(base[0]) && order.CompareKey(updates.batch, updates.row, base[0].Min) < 0 {
		return 0
	}
	n := 1
	for n < len(base) && w.isSmall(base[n]) {
		n++
	}
	return n
}

// fileBytesFor lets a file that is rewritten grow by a third before it splits.
// Cutting it at the usual size would shed a sliver each time.
func (w Worker) fileBytesFor(old []tablefile.File) int64 {
	var size int64
	for _, f := range old {
		size += f.RawBytes
	}
	if limit := w.FileBytes * 3 / 2; size < limit*9/10 && size > w.FileBytes/2 {
		return limit
	}
	return w.FileBytes
}

// before streams the cursor's rows up to the range of the first of the files, or all if there is none.
func (c *cursor) before(t *schema.Table, files []tablefile.File) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		order, part := t.SortOrder(), schema.NewBatch(t)
		for c.batch != nil {
			end := c.extent(func(row int) bool { return len(files) == 0 || order.CompareKey(c.batch, row, files[0].Min) < 0 })
			if end == c.row {
				return
			}
			part.Reset()
			part.AppendRange(c.batch, c.row, end)
			if err := c.moveTo(end); err != nil {
				fail(yield, err)
				return
			}
			if !yield(part, nil) {
				return
			}
		}
	}
}
