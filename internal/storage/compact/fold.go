package compact

import (
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Share is the part of a fold that has the keys From one up To another. A nil key is no bound.
type Share struct {
	Base     manifest.Run
	Updates  []manifest.Run
	Expiries schema.Expiries
	From, To schema.Key
	// Dead has the rows that are retracted, by the names of their files.
	Dead map[string]bitset.Set `json:",omitempty"`
}

// Divide plans a fold of a table's oldest runs, the first of which may be the old authority.
// The new authority is the run that it returns, with the files of up to so many shares.
//
// Files whose ranges get no update are carried over as they are, as are large updates
// that change nothing else, and files whose rows have all expired are not read.
func (w Worker) Divide(
	ctx context.Context, t *schema.Table, runs []manifest.Run, shares int,
) (manifest.Run, []Share, error) {
	out := span(t, runs, manifest.Authority)
	whole := fold{Worker: w, table: t, order: out.Order, Share: Share{Expiries: manifest.Expiries(runs)}}
	bitmaps, err := w.marked(ctx, t, runs, true)
	if err != nil {
		return out, nil, err
	}
	whole.Dead = map[string]bitset.Set{}
	for _, m := range bitmaps {
		if m.Dead != nil {
			whole.Dead[m.File.Name] = m.Dead
		}
	}
	for _, run := range runs {
		run.Files = slices.DeleteFunc(slices.Clone(run.Files), func(f tablefile.File) bool {
			// An update that has expired still replaces the older versions of its keys.
			return run.Fate(f, whole.Expiries) == manifest.Expired && (!t.Keyed() || run.Stage == manifest.Authority) &&
				!w.Remembers
		})
		if run.Stage == manifest.Authority && run.Suits(t) {
			whole.Base = run
		} else {
			whole.Updates = append(whole.Updates, run)
		}
	}
	whole.adopt()
	return out, whole.divide(shares), nil
}

// divide gives each share about as many of the files that the updates reach.
func (s Share) divide(n int) (shares []Share) {
	files, reach := s.Base.Files, manifest.Reach{}
	for _, run := range s.Updates {
		reach = reach.With(s.Base.ReachOf(run))
	}
	n = max(1, min(n, reach.To-reach.From))
	for i, start := 1, 0; i <= n; i++ {
		end := len(files)
		if s.From, s.To = s.To, nil; i < n {
			end = reach.From + i*(reach.To-reach.From)/n
			s.To = files[end].Min
		}
		s.Base.Files, start = files[start:end], end
		shares = append(shares, s)
	}
	return shares
}

// Fold returns a share's files. If it fails, it leaves no new one behind.
func (w Worker) Fold(ctx context.Context, t *schema.Table, share Share) ([]tablefile.File, error) {
	f := fold{Worker: w, Share: share, table: t, order: t.SortOrder()}
	if err := f.run(ctx); err != nil {
		return nil, errors.Join(err, w.Files.Remove(f.written...))
	}
	return f.files, nil
}

type fold struct {
	Worker
	Share
	table *schema.Table
	order schema.Order
	// files is the output, of which some are newly written.
	files, written []tablefile.File
}

func (f *fold) run(ctx context.Context) error {
	updates, err := newCursor(f.readUpdates(ctx))
	defer updates.stop()
	for base := f.Base.Files; err == nil && (len(base) > 0 || updates.batch != nil); {
		if len(base) > 0 && f.untouched(base, updates) {
			f.files, base = append(f.files, base[0]), base[1:]
			continue
		}
		n := f.rangeToRewrite(base, updates)
		old := base[:n]
		var end schema.Key
		if base = base[n:]; len(base) > 0 {
			end = base[0].Min
		}
		rows := f.live(f.merge(f.table, f.readLive(f.table, old, f.Dead), updates.before(f.table, end)))
		var files []tablefile.File
		files, err = f.write(ctx, f.table, f.ahead(f.table, rows, rowsIn(f.Updates)), f.fileBytesFor(old))
		f.written, f.files = append(f.written, files...), append(f.files, files...)
	}
	return err
}

// readUpdates streams those within the share's keys.
func (f *fold) readUpdates(ctx context.Context) Stream {
	streams := make([]Stream, len(f.Updates))
	for i, run := range f.Updates {
		if run.ChainedIn(f.order) {
			run.Files = slices.DeleteFunc(slices.Clone(run.Files), func(file tablefile.File) bool {
				return f.From != nil && file.Max.Compare(f.From) < 0 || f.To != nil && file.Min.Compare(f.To) >= 0
			})
		}
		streams[i] = f.within(f.readRun(ctx, f.table, run, f.Dead))
	}
	return f.merge(f.table, streams...)
}

func (f *fold) within(rows Stream) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		for b, err := range rows {
			if err != nil {
				fail(yield, err)
				return
			}
			n := b.Len()
			from := sort.Search(n, func(i int) bool { return f.From == nil || f.order.CompareKey(b, i, f.From) >= 0 })
			to := sort.Search(n, func(i int) bool { return f.To != nil && f.order.CompareKey(b, i, f.To) >= 0 })
			if from < to && to-from < n {
				whole := b
				b = schema.NewBatch(f.table)
				b.AppendRange(whole, from, to)
			}
			if from < to && !yield(b, nil) || to < n {
				return
			}
		}
	}
}

// live applies deletes and expiries. No older row is left below the authority, so they end here.
func (f *fold) live(rows Stream) Stream {
	return Filter(f.table, rows, func(b *schema.Batch, i int) bool {
		gone := b.IsDelete(i) || len(f.Expiries) > 0 && f.Expiries.Remove(b, i)
		if gone {
			f.Keeper.keep(b, i)
		}
		return !gone
	})
}

// isSmall reports whether a file of an authority should take in its neighbours' rows when it can,
// so that a trickle of new keys does not leave a file behind for every fold.
func (w Worker) isSmall(f tablefile.File) bool {
	return f.RawBytes < w.FileBytes/2 && !w.Files.Unreadable(f)
}

// loses reports whether one of a run's files may have rows that the fold drops.
func (f *fold) loses(run manifest.Run, file tablefile.File) bool {
	return run.Fate(file, f.Expiries) != manifest.Spared || f.Dead[file.Name] != nil
}

// untouched reports whether base[0] can stay as it is, and comes before the next update.
func (f *fold) untouched(base []tablefile.File, updates *cursor) bool {
	switch {
	case f.loses(f.Base, base[0]):
		return false
	case updates.batch == nil:
		return true
	case f.isSmall(base[0]):
		return len(base) > 1 && f.order.CompareKey(updates.batch, updates.row, base[1].Min) >= 0
	}
	return f.order.CompareKey(updates.batch, updates.row, base[0].Max) > 0
}

// rangeToRewrite returns how many of the next files to merge with the next updates:
// none if those fall in the gap before a full file.
func (f *fold) rangeToRewrite(base []tablefile.File, updates *cursor) int {
	if len(base) == 0 ||
		updates.batch != nil && !f.isSmall(base[0]) && f.order.CompareKey(updates.batch, updates.row, base[0].Min) < 0 {
		return 0
	}
	n := 1
	for n < len(base) && f.isSmall(base[n]) {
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
	limit := w.FileBytes * 3 / 2
	if size < limit*9/10 && size > w.FileBytes/2 {
		return limit
	}
	return w.FileBytes
}

// before streams the cursor's rows up to a key, or all if that is nil.
func (c *cursor) before(t *schema.Table, key schema.Key) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		order, part := t.SortOrder(), schema.NewBatch(t)
		for c.batch != nil {
			end := c.extent(func(row int) bool { return key == nil || order.CompareKey(c.batch, row, key) < 0 })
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
