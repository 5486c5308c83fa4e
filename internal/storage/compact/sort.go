package compact

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// sorted turns rows in the order of their arrival into a sorted stream with one
// version of each key. What does not fit in memory waits in scratch files.
func (w Worker) sorted(ctx context.Context, t *schema.Table, rows Stream, count int64) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		s := spills{worker: w, table: t}
		defer s.remove(0) //nolint:errcheck // the next start empties the scratch directory
		buffered := schema.NewBatch(t)
		for b, err := range rows {
			if err == nil && buffered.Size() >= w.SortBytes {
				err = s.add(ctx, w.sortInMemory(t, buffered))
				buffered.Reset()
			}
			if err != nil {
				fail(yield, err)
				return
			}
			reserve(buffered, b, count, w.SortBytes)
			buffered.AppendRange(b, 0, b.Len())
		}
		w.merge(t, append(s.streams(0), w.sortInMemory(t, buffered))...)(yield)
	}
}

// reserve gives a buffer that is empty room for so many rows like those of a batch, or for so many bytes.
func reserve(buffer, like *schema.Batch, count int64, bytes int) {
	if buffer.Len() == 0 && like.Len() > 0 {
		// A little extra saves growing when later rows are longer.
		buffer.Reserve(like, 1.1*min(float64(count)/float64(like.Len()), 1+float64(bytes)/float64(like.Size())))
	}
}

func (w Worker) sortInMemory(t *schema.Table, b *schema.Batch) Stream {
	return w.pick(t, b, sortedRows(t, b, w.Keeper))
}

// pick streams some rows of a batch.
func (w Worker) pick(t *schema.Table, b *schema.Batch, rows []int32) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		perBatch := min(w.batchRows(), 1+b.Len()*batchBytes/(1+b.Size()))
		out := schema.NewBatch(t)
		for some := range slices.Chunk(rows, perBatch) {
			out.Reset()
			if out.AppendRows(b, some); !yield(out, nil) {
				return
			}
		}
	}
}

// spills are sorted scratch files, oldest first. They are merged in levels, so
// that few are open at once however many rows are sorted.
type spills struct {
	worker Worker
	table  *schema.Table
	list   []spill
}

type spill struct {
	level int
	files []tablefile.File
}

func (s *spills) add(ctx context.Context, rows Stream) error {
	first := len(s.list)
	for level := 0; ; level++ {
		files, err := WriteFiles(ctx, s.worker.Scratch, withoutPaths(s.table), rows, math.MaxInt64)
		if err = errors.Join(err, s.remove(first)); err != nil {
			return err
		}
		s.list = append(s.list, spill{level, files})
		first = len(s.list) - spillFanIn
		if first < 0 || s.list[first].level != level {
			return nil
		}
		rows = s.worker.merge(s.table, s.streams(first)...)
	}
}

// withoutPaths has texts for a table's JSON, so that its files get no columns of paths, which only a query would read.
func withoutPaths(t *schema.Table) *schema.Table {
	t = t.Clone()
	for i, c := range t.Columns {
		if c.Type == schema.JSON {
			t.Columns[i].Type = schema.Text
		}
	}
	return t
}

func (s *spills) streams(first int) []Stream {
	var streams []Stream
	for _, spill := range s.list[first:] {
		streams = append(streams, ReadFiles(s.worker.Scratch, s.table, spill.files...))
	}
	return streams
}

func (s *spills) remove(first int) error {
	var err error
	for _, spill := range s.list[first:] {
		err = errors.Join(err, s.worker.Scratch.Remove(spill.files...))
	}
	s.list = s.list[:first]
	return err
}
