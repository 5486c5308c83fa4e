package compact

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/cpus"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/batchpool"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Stream yields a table's rows in batches, each valid until the next, or the end. An error ends it.
type Stream = iter.Seq2[*schema.Batch, error]

// ReadFiles streams the rows of files, one file after another.
func ReadFiles(dir *tablefile.Dir, t *schema.Table, files ...tablefile.File) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		for _, f := range files {
			if !readFile(dir, t, f, yield) {
				return
			}
		}
	}
}

func readFile(dir *tablefile.Dir, t *schema.Table, f tablefile.File, yield func(*schema.Batch, error) bool) bool {
	r, err := dir.Open(t, f)
	if err != nil {
		return fail(yield, err)
	}
	defer r.Close() //nolint:errcheck // nothing was written
	for {
		b, err := r.Next()
		if err != nil {
			return fail(yield, err)
		}
		if b == nil || !yield(b, nil) {
			return b == nil
		}
	}
}

// Concat streams the rows of one stream after another's.
func Concat(streams ...Stream) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		for _, rows := range streams {
			for b, err := range rows {
				if !yield(b, err) || err != nil {
					return
				}
			}
		}
	}
}

// Once streams the rows of a batch.
func Once(b *schema.Batch) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		if b.Len() > 0 {
			yield(b, nil)
		}
	}
}

// Lazily streams the rows of a stream that is made only when they are asked for.
func Lazily(open func() (Stream, error)) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		if rows, err := open(); err != nil {
			fail(yield, err)
		} else {
			rows(yield)
		}
	}
}

// Until streams rows for as long as a context lasts.
func Until(ctx context.Context, rows Stream) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		for b, err := range rows {
			err = cmp.Or(err, context.Cause(ctx))
			if !yield(b, err) || err != nil {
				return
			}
		}
	}
}

// fail yields an error, and reports that the stream is over.
func fail(yield func(*schema.Batch, error) bool, err error) bool {
	yield(nil, err)
	return false
}

// Filter streams the rows that pass a test.
func Filter(t *schema.Table, rows Stream, keep func(b *schema.Batch, row int) bool) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		kept := batchpool.Get(t)
		defer batchpool.Put(kept)
		var live []int32
		for b, err := range rows {
			if err != nil {
				fail(yield, err)
				return
			}
			live = slices.Grow(live[:0], b.Len())
			for i := range b.Len() {
				if keep(b, i) {
					live = append(live, int32(i))
				}
			}
			if len(live) < b.Len() {
				kept.Reset()
				kept.AppendRows(b, live)
				b = kept
			}
			if b.Len() > 0 && !yield(b, nil) {
				return
			}
		}
	}
}

// aheadRows is how many rows make a stream worth reading ahead.
const aheadRows = 100_000

// ahead reads a stream of about so many rows on another core, so that to make its batches and to write them overlap.
func (w Worker) ahead(t *schema.Table, rows Stream, count int64) Stream {
	if count < aheadRows || w.OneCore || cpus.Count() == 1 {
		return rows
	}
	return func(yield func(*schema.Batch, error) bool) {
		const waiting = 2
		ready, stop := make(chan *schema.Batch, waiting), make(chan struct{})
		var failure error
		go func() {
			defer close(ready)
			var copies [waiting + 2]*schema.Batch // with the one being filled, and the one being used
			next := 0
			for b, err := range rows {
				if failure = err; err != nil {
					return
				}
				if next = (next + 1) % len(copies); copies[next] == nil {
					copies[next] = schema.NewBatch(t)
				}
				copies[next].Reset()
				copies[next].AppendRange(b, 0, b.Len())
				select {
				case ready <- copies[next]:
				case <-stop:
					return
				}
			}
		}()
		wanted := true
		for b := range ready {
			if wanted && !yield(b, nil) {
				wanted = false
				close(stop)
			}
		}
		if wanted && failure != nil {
			fail(yield, failure)
		}
	}
}

// WriteFiles writes a stream to new files, starting another whenever one holds
// fileBytes of rows. If it fails, it leaves no file behind.
func WriteFiles(
	ctx context.Context, dir *tablefile.Dir, t *schema.Table, rows Stream, fileBytes int64,
) ([]tablefile.File, error) {
	return writeFiles(ctx, dir, t, rows, fileBytes, nil)
}

func writeFiles(
	ctx context.Context, dir *tablefile.Dir, t *schema.Table, rows Stream, fileBytes int64, wrote func(tablefile.File),
) (files []tablefile.File, err error) {
	var w *tablefile.Writer
	finish := func() error {
		f, err := w.Finish()
		if w = nil; err == nil {
			if files = append(files, f); wrote != nil {
				wrote(f)
			}
		}
		return err
	}
	defer func() {
		if w != nil {
			err = errors.Join(err, w.Abort())
		}
		if err != nil {
			files, err = nil, errors.Join(err, dir.Remove(files...))
		}
	}()
	for b, err := range rows {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil && w == nil {
			w, err = dir.Create(t)
		}
		if err == nil {
			err = w.Write(b)
		}
		if err == nil && w.Written().RawBytes >= fileBytes {
			err = finish()
		}
		if err != nil {
			return files, err
		}
	}
	if w != nil {
		err = finish()
	}
	return files, err
}
