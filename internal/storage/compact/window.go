package compact

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// windowBytes is the size of a window. One of half that is full, and no step takes it for being small.
// So a window is as wide as its table is slow, and its width needs no setting.
func (w Worker) windowBytes() int64 { return (w.FileBytes + 1) / 2 }

// writeWindows writes so many rows of a table as windows. If it fails, it leaves no file behind.
//
// It cuts each memoryful by time, which is enough for rows that come about in the order of their times.
// With byTime, more than one are sorted by time first. That also brings the versions of a key together.
func (w Worker) writeWindows(
	ctx context.Context, t *schema.Table, rows Stream, count int64, byTime bool,
) (files []tablefile.File, err error) {
	defer func() {
		if err != nil {
			files, err = nil, errors.Join(err, w.Files.Remove(files...))
		}
	}()
	buffered := schema.NewBatch(t)
	flush := func() error {
		written, err := w.cutByTime(ctx, t, buffered)
		files = append(files, written...)
		buffered.Reset()
		return err
	}
	for b, err := range w.paced(ctx, rows) {
		if err != nil {
			return files, err
		}
		full := int64(buffered.Size()) >= w.FileBytes
		// The first rows mostly show that all will not fit, which saves filling a buffer in vain.
		if byTime && (full || buffered.Len() == 0 && count*int64(b.Size()) > 5*w.FileBytes/4*int64(b.Len())) {
			buffered, w.SortBytes = nil, (w.SortBytes+1)/2 // the sort's buffer comes on top of the windows'
			return w.writeWindows(ctx, t, w.sorted(ctx, inTimeOrder(t), rows, count), count, false)
		}
		if full {
			if err := flush(); err != nil {
				return files, err
			}
		}
		reserve(buffered, b, count, int(w.FileBytes))
		buffered.AppendRange(b, 0, b.Len())
	}
	err = flush()
	return files, err
}

func inTimeOrder(t *schema.Table) *schema.Table {
	c := t.Clone()
	c.Order = append(schema.Order{t.Time}, slices.DeleteFunc(slices.Clone(t.Key), func(column int) bool {
		return column == t.Time
	})...)
	return c
}

// cutByTime sorts a batch, and writes a file for each of its windows. After an error it returns those that it has.
func (w Worker) cutByTime(ctx context.Context, t *schema.Table, b *schema.Batch) (files []tablefile.File, _ error) {
	times := b.Column(t.Time)
	ends := w.windowEnds(times, int64(b.Size()))
	windows := make([][]int32, len(ends)+1)
	for _, row := range sortedRows(t, b, w.Keeper) {
		i, _ := slices.BinarySearch(ends, TimeAt(times, int(row)))
		windows[i] = append(windows[i], row)
	}
	for _, rows := range windows {
		written, err := w.write(ctx, t, w.ahead(t, w.pick(t, b, rows), int64(len(rows))), math.MaxInt64)
		if err != nil {
			return files, err
		}
		for _, f := range written {
			if f.Traits.Layout = tablefile.Window; f.RawBytes < w.windowBytes()/2 {
				f.Traits.Layout = tablefile.Partial
			}
			files = append(files, f)
		}
	}
	return files, nil
}

// NoTime stands for NULL, and is before every time.
const NoTime = math.MinInt64

// TimeAt returns a time, or NoTime.
func TimeAt(times *schema.Vector, row int) int64 {
	if times.IsNull(row) {
		return NoTime
	}
	return times.Words[row]
}

// windowEnds returns the last time of each window but the newest, for rows of some size.
//
// The few that lie far from the rest, being very late or from a wrong clock, get windows of their own.
// They would else stretch the range of a full window, and have it read by queries of any time.
func (w Worker) windowEnds(times *schema.Vector, size int64) (ends []int64) {
	const (
		sampled = 509 // a prime, so that the sample is not in step with the sources
		// Rows that are spread evenly end half of the distance between the quartiles beyond those.
		fence = 0.6
	)
	if size < w.windowBytes()/2 || times.Len() == 0 {
		return nil
	}
	sample := make([]int64, sampled)
	for i := range sample {
		sample[i] = TimeAt(times, i*times.Len()/sampled)
	}
	slices.Sort(sample)
	n := max(1, int(size/w.windowBytes()))
	for i := 1; i < n; i++ {
		ends = append(ends, sample[i*sampled/n])
	}
	low, high := sample[sampled/4], sample[sampled*3/4]
	if low < high && low > NoTime {
		margin := int64(fence*float64(high-low)) + 1
		ends = append(ends, low-margin, high+margin)
	}
	slices.Sort(ends)
	return ends
}

// Rewrite is the part of a merge or fold that replaces some files of a table with windows.
type Rewrite struct {
	Inputs []Input
	// Expiries are those that it carries out.
	Expiries schema.Expiries
	// Widen is set if the inputs are windows that are to become one.
	Widen bool
}

// Input is a file, less the rows of its deletion bitmap. So no two have a key in common.
type Input struct {
	tablefile.File
	Dead bitset.Set
}

// Rewrite returns the new files. If it fails, it leaves none behind.
func (w Worker) Rewrite(ctx context.Context, t *schema.Table, r Rewrite) ([]tablefile.File, error) {
	streams, rows := make([]Stream, len(r.Inputs)), int64(0)
	for i, in := range r.Inputs {
		streams[i], rows = w.surviving(t, in, r.Expiries), rows+in.Rows
	}
	if !r.Widen {
		return w.writeWindows(ctx, t, Concat(streams...), rows, true)
	}
	files, err := w.write(ctx, t, w.ahead(t, w.merge(t, streams...), rows), w.FileBytes)
	for i := range files {
		files[i].Traits.Layout = tablefile.Wide
	}
	return files, err
}

// surviving is Live for an input. The keeper gets each other row once, however often the stream is read.
func (w Worker) surviving(t *schema.Table, in Input, expiries schema.Expiries) Stream {
	rows, seen := ReadFiles(w.Files, t, in.File), int64(0)
	if w.Keeper == nil || in.Dead == nil && len(expiries) == 0 {
		return Live(t, rows, in.Dead, expiries)
	}
	return func(yield func(*schema.Batch, error) bool) {
		row := int64(-1)
		Filter(t, rows, func(b *schema.Batch, i int) bool {
			row++
			dead := in.Dead.Has(row)
			gone := dead || expiries.Remove(b, i)
			// A row that is retracted was kept when its retraction was sorted.
			if gone && row >= seen && (t.Keyed() || !dead) {
				w.Keeper.keep(b, i)
			}
			seen = max(seen, row+1)
			return !gone
		})(yield)
	}
}
