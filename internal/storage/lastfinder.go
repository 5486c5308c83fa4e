package storage

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// lastFinder gathers the last rows of what it is shown.
type lastFinder struct {
	table *schema.Table
	last  *schema.Last
	lastRows
	// series has the greatest time of each so far. Rows that it has passed stay until tidy.
	series map[string]*series
	key    []byte
}

type series struct {
	time int64
	// rows has those with that time in what is being shown.
	rows []int64
}

func newLastFinder(t *schema.Table, last *schema.Last) *lastFinder {
	return &lastFinder{
		table: t, last: last, lastRows: lastRows{Batch: schema.NewBatch(t)}, series: map[string]*series{},
	}
}

// seriesOf returns that of a row, and its time.
func (f *lastFinder) seriesOf(b *schema.Batch, row int) (*series, int64) {
	f.key = f.key[:0]
	for _, column := range f.last.Series {
		f.key = b.Vectors[column].AppendKey(f.key, row)
	}
	for _, column := range f.last.Values {
		f.key = append(f.key, byte(b.Vectors[column].At(row).Type))
	}
	time := b.Vectors[f.table.Time].At(row)
	f.key = append(f.key, byte(time.Type))
	s := f.series[string(f.key)]
	if s == nil {
		s = &series{time: time.Word}
		f.series[string(f.key)] = s
	}
	return s, time.Word
}

// find returns the rows of some pages that are not before the last of their series.
func (f *lastFinder) find(pages iter.Seq2[tablefile.Page, error]) (rows []int64, _ error) {
	var raised []*series
	for page, err := range pages {
		if err != nil {
			return nil, err
		}
		// Where time ascends, to go backwards raises each series once.
		for row := page.Rows - 1; row >= 0; row-- {
			s, time := f.seriesOf(page.Batch, row)
			switch {
			case time < s.time:
				continue
			case len(s.rows) == 0:
				raised = append(raised, s)
			case time > s.time:
				s.rows = s.rows[:0]
			}
			s.time, s.rows = time, append(s.rows, page.First+int64(row))
		}
		if len(f.series) > maxExcerptRows {
			return nil, errManySeries
		}
	}
	for _, s := range raised {
		rows, s.rows = append(rows, s.rows...), s.rows[:0]
	}
	slices.Sort(rows)
	return rows, nil
}

// add shows the finder a batch, and where its rows are from.
func (f *lastFinder) add(b *schema.Batch, originOf func(row int64) origin) error {
	rows, err := f.find(func(yield func(tablefile.Page, error) bool) {
		yield(tablefile.Page{Batch: b, Rows: b.Len()}, nil)
	})
	picked := make([]int32, len(rows))
	for i, row := range rows {
		picked[i], f.origins = int32(row), append(f.origins, originOf(row))
	}
	f.AppendRows(b, picked)
	return errors.Join(err, f.limit())
}

func (f *lastFinder) addLast(l lastRows) error {
	if l.Batch == nil {
		return nil
	}
	return f.add(l.Batch, func(row int64) origin { return l.origins[row] })
}

// addFiles returns all the last rows that the finder then has. The later files come first, as they have most of those.
func (f *lastFinder) addFiles(ctx context.Context, dir *tablefile.Dir, files []tablefile.File) (lastRows, error) {
	for i := range slices.Backward(files) {
		if err := f.addFile(ctx, dir, &files[i]); err != nil {
			return lastRows{}, err
		}
	}
	return f.tidy(), nil
}

// isBehind reports whether some series has got further in another finder.
func (f *lastFinder) isBehind(other *lastFinder) bool {
	for key, theirs := range other.series {
		if f.series[key] == nil || f.series[key].time < theirs.time {
			return true
		}
	}
	return false
}

// addFile reads only the columns that tell, and then the rows that it has found.
func (f *lastFinder) addFile(ctx context.Context, dir *tablefile.Dir, file *tablefile.File) error {
	columns := slices.Concat(f.last.Series, f.last.Values, []int{f.table.Time})
	slices.Sort(columns)
	rows, err := f.find(dir.ReadGroup(f.table, file, tablefile.Span{To: file.Rows}, slices.Compact(columns)))
	search, vectors := dir.Search(f.table, schema.KeyRange{}), make([]int, len(f.Vectors))
	defer search.Close()
	for i := range vectors {
		vectors[i] = i
	}
	for _, row := range rows {
		if err = errors.Join(err, search.ReadRange(file, row, row+1, f.Batch, vectors)); err == nil {
			f.origins = append(f.origins, origin{file.Name, row})
			err = f.limit()
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(err, context.Cause(ctx))
}

func (f *lastFinder) limit() error {
	if f.Size() > 2*maxLastBytes {
		if f.tidy(); f.Size() > maxLastBytes {
			return errManySeries
		}
	}
	return nil
}

// tidy drops the rows that have been passed, and returns the others.
func (f *lastFinder) tidy() lastRows {
	f.lastRows = f.keep(func(row int) bool {
		s, time := f.seriesOf(f.Batch, row)
		return time == s.time
	})
	return f.lastRows
}

func (f *lastFinder) keep(wanted func(row int) bool) lastRows {
	var rows []int32
	kept := lastRows{Batch: schema.NewBatch(f.table)}
	for row, from := range f.origins {
		if wanted(row) {
			rows, kept.origins = append(rows, int32(row)), append(kept.origins, from)
		}
	}
	kept.AppendRows(f.Batch, rows)
	return kept
}
