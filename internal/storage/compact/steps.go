// Package compact does LazyBase's three steps: sort, merge and fold.
//
// A step reads immutable input and writes new files. It changes no answer, and
// nothing sees its output until the caller commits the run that it returns.
// Its memory is bounded by the Worker's settings, whatever the size of the input.
package compact

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	batchBytes = 1 << 20
	spillFanIn = 16
)

// Worker does steps. It keeps no state of its own, so any number of steps can run at once.
type Worker struct {
	Files, Scratch *tablefile.Dir
	// SortBytes is how many bytes of rows a sort holds in memory.
	SortBytes int
	// FileBytes is how many bytes of rows, before compression, fill a file.
	FileBytes int64
	// GiveWay, if it is set, is called between batches, and can hold the step up.
	GiveWay func(context.Context)
	// OneCore keeps it from reading and writing at once.
	OneCore bool
	// Wrote, if it is set, is told of each new file in Files as soon as that is complete.
	Wrote func(tablefile.File)
	// Purge has the folds that it plans rewrite the files which hold dropped columns.
	Purge bool
	// Keeper, if it is set, is given the rows that a job leaves out.
	Keeper *Keeper
	// Remembers has the folds that it plans leave out no row unseen by a Keeper, unless its file is kept whole.
	Remembers bool
}

// paced is a stream that gives way.
func (w Worker) paced(ctx context.Context, rows Stream) Stream {
	if w.GiveWay == nil {
		return rows
	}
	return func(yield func(*schema.Batch, error) bool) {
		for b, err := range rows {
			if w.GiveWay(ctx); !yield(b, err) {
				return
			}
		}
	}
}

// batchRows keeps batches well below the size of a file, since files end only between them.
func (w Worker) batchRows() int { return int(min(4096, 1+w.FileBytes/256)) }

// stepIn returns how many of a file's rows make a batch.
func (w Worker) stepIn(f *tablefile.File) int64 {
	return min(int64(w.batchRows()), 1+f.Rows*batchBytes/(1+f.RawBytes))
}

// Sort turns a table's rows, in the order of their arrival, into the files of a sorted run.
// It reserves memory by their count.
func (w Worker) Sort(ctx context.Context, t *schema.Table, rows Stream, count int64) ([]tablefile.File, error) {
	if t.Windowed() {
		return w.writeWindows(ctx, t, rows, count, t.Keyed())
	}
	return w.write(ctx, t, w.ahead(t, w.sorted(ctx, t, w.paced(ctx, rows), count), count), w.FileBytes)
}

func (w Worker) write(ctx context.Context, t *schema.Table, rows Stream, fileBytes int64) ([]tablefile.File, error) {
	return writeFiles(ctx, w.Files, t, w.paced(ctx, rows), fileBytes, w.Wrote)
}

// Merged describes the run that adjacent update runs make, but for its files.
// Deletes and expiries are kept, as older runs may have their rows.
func Merged(t *schema.Table, runs []manifest.Run) manifest.Run {
	out := span(t, runs, manifest.Merged)
	out.Expiries = manifest.Expiries(runs)
	for _, run := range runs {
		out.Level = max(out.Level, run.Level+1)
	}
	return out
}

// Merge writes the files of that run.
func (w Worker) Merge(ctx context.Context, t *schema.Table, runs []manifest.Run) ([]tablefile.File, error) {
	streams := make([]Stream, len(runs))
	for i, run := range runs {
		streams[i] = w.readRun(ctx, t, run, nil)
	}
	return w.write(ctx, t, w.ahead(t, w.merge(t, streams...), rowsIn(runs)), w.FileBytes)
}

func rowsIn(runs []manifest.Run) (rows int64) {
	for _, run := range runs {
		more, _ := run.Size()
		rows += more
	}
	return rows
}

func span(t *schema.Table, runs []manifest.Run, stage manifest.Stage) manifest.Run {
	first, last := runs[0], runs[len(runs)-1]
	return manifest.Run{
		Table: t.ID, After: first.After, Through: last.Through, Since: first.Since, Stage: stage, Order: t.SortOrder(),
	}
}

// readRun streams a run's rows in the table's present order.
func (w Worker) readRun(ctx context.Context, t *schema.Table, run manifest.Run, dead map[string]bitset.Set) Stream {
	rows := w.readLive(t, run.Files, dead)
	if run.ChainedIn(t.SortOrder()) {
		return rows
	}
	count, _ := run.Size()
	return w.sorted(ctx, t, rows, count)
}

// readLive streams the rows of files, less those of the bitmaps that they have by their names.
func (w Worker) readLive(t *schema.Table, files []tablefile.File, dead map[string]bitset.Set) Stream {
	streams := make([]Stream, len(files))
	for i, f := range files {
		streams[i] = Live(t, ReadFiles(w.Files, t, f), dead[f.Name], nil)
	}
	return Concat(streams...)
}
