package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
)

// sorted turns rows in the order of their arrival into a sorted stream with one
// version of each key. What does not fit in memory waits in scratch files.
func (w Worker) sorted(ctx context.Context, t *schema.Table, rows Stream) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		s := spills{worker: w, table: t}
		defer s.remove(0) //nolint:errcheck // the next start empties the scratch directory
		held := schema.NewBatch(t)
		for b, err := range rows {
			if err == nil && held.Size() >= w.SortBytes {
				err = s.add(ctx, w.sortInMemory(t, held))
				held.Reset()
			}
			if err != nil {
				fail(yield, err)
				return
			}
			held.AppendRange(b, 0, b.Len())
		}
		w.merge(t, append(s.streams(0), w.sortInMemory(t, held))...)(yield)
	}
}

func (w Worker) sortInMemory(t *schema.Table, b *schema.Batch) Stream {
	return func(yield func(*schema.Batch, error) bool) {
		rows := sortedRows(t, b)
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

// sortedRows returns the numbers of b's rows in the table's order, without those that a later row replaces.
func sortedRows(t *schema.Table, b *schema.Batch) []int32 {
	order := t.SortOrder()
	rows := make([]int32, b.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	sortByColumns(b, order, rows)
	if !t.Keyed() {
		return rows
	}
	kept := rows[:0]
	for i, row := range rows {
		if i == len(rows)-1 || order.Compare(b, int(row), b, int(rows[i+1])) != 0 {
			kept = append(kept, row)
		}
	}
	return kept
}

// sortByColumns sorts ascending row numbers stably. Keys usually start with the source:
// few names, each with rows that arrive nearly in order. Grouping by that column
// first, which keeps arrival order, leaves the comparison sort almost nothing to do.
func sortByColumns(b *schema.Batch, order schema.Order, rows []int32) {
	groups := [][]int32{rows}
	if v := b.Column(order[0]); len(order) > 1 && v.Type == schema.Text && len(v.Nulls) == 0 {
		if found := groupByText(v, rows); found != nil {
			groups, order = found, order[1:]
		}
	}
	for _, group := range groups {
		slices.SortFunc(group, func(i, j int32) int {
			if c := order.Compare(b, int(i), b, int(j)); c != 0 {
				return c
			}
			return cmp.Compare(i, j)
		})
	}
}

// groupByText fills rows with a counting sort of all of v, and returns the part that each
// text takes. It gives up, and returns nil, if there are too many different texts.
func groupByText(v *schema.Vector, rows []int32) [][]int32 {
	type group struct {
		text string
		size int
		rows []int32
	}
	byText := map[string]*group{}
	var groups []*group
	groupOf := make([]*group, len(rows))
	for i := range rows {
		g := byText[string(v.Bytes(i))]
		if g == nil {
			if len(groups) > len(rows)/4 {
				return nil
			}
			g = &group{text: string(v.Bytes(i))}
			byText[g.text], groups = g, append(groups, g)
		}
		g.size++
		groupOf[i] = g
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.text, b.text) })
	parts := make([][]int32, len(groups))
	for i, g := range groups {
		parts[i], g.rows, rows = rows[:g.size], rows[:0], rows[g.size:]
	}
	for i, g := range groupOf {
		g.rows = append(g.rows, int32(i))
	}
	return parts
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
		files, err := WriteFiles(ctx, s.worker.Scratch, s.table, rows, math.MaxInt64)
		if err = errors.Join(err, s.remove(first)); err != nil {
			return err
		}
		s.list = append(s.list, spill{level, files})
		if first = len(s.list) - spillFanIn; first < 0 || s.list[first].level != level {
			return nil
		}
		rows = s.worker.merge(s.table, s.streams(first)...)
	}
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
