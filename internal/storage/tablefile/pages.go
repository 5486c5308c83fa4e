package tablefile

import (
	"errors"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// pageTable lists a column's pages in a file.
type pageTable []pageEntry

type pageEntry struct {
	// The page has the file's rows from one up to another, and is in the row group that starts at groupStart.
	from, to, groupStart int64
	group                int
	offset, size         int64
	content              slot[page]
}

// page has one of its fields.
type page struct {
	packed *packedPage
	values schema.Vector
}

func (f *openFile) pageTable(column int) (*pageTable, error) {
	return f.pages[column].get(f.cache, func() (*pageTable, int, error) {
		var table pageTable
		for g, group := range f.parquet.RowGroups() {
			index, err := group.ColumnChunks()[column].OffsetIndex()
			if err != nil {
				return nil, 0, err
			}
			start := f.groupStarts[g]
			for i := range index.NumPages() {
				to := f.groupStarts[g+1]
				if i+1 < index.NumPages() {
					to = start + index.FirstRowIndex(i+1)
				}
				if index.CompressedPageSize(i) > f.parquet.Size() {
					return nil, 0, errMalformed
				}
				table = append(table, pageEntry{
					from: start + index.FirstRowIndex(i), to: to, groupStart: start, group: g, offset: index.Offset(i),
					size: index.CompressedPageSize(i),
				})
			}
		}
		return &table, 64 * len(table), nil
	})
}

func (f *openFile) loadPage(column int, t schema.Type, e *pageEntry) (*page, int, error) {
	if t == schema.BigInt || t == schema.Timestamp {
		raw := make([]byte, e.size)
		if _, err := f.file.ReadAt(raw, e.offset); err != nil {
			return nil, 0, err
		}
		packed, err := indexPacked(raw, e.offset,
			f.parquet.Metadata().RowGroups[e.group].Columns[column].MetaData.Codec)
		if err != nil {
			return nil, 0, err
		}
		if packed != nil && packed.rows == int(e.to-e.from) {
			return &page{packed: packed}, packed.size(), nil
		}
	}
	pages, p := f.parquet.RowGroups()[e.group].ColumnChunks()[column].Pages(), &page{values: schema.Vector{Type: t}}
	err := pages.SeekToRow(e.from - e.groupStart)
	if err == nil {
		err = readPage(&p.values, pages)
	}
	if err == nil && p.values.Len() != int(e.to-e.from) {
		err = errMalformed
	}
	return p, p.values.Size() * 5 / 4, errors.Join(err, pages.Close())
}

// maxReadBytes limits the rows that a search gathers,
// since searches do not wait their turn for memory as the engine's queries do.
const maxReadBytes = 4 << 20

var errTooMuch = errors.New("the rows are too large for a search")

// room returns the size to which a vector of a batch may grow.
func room(b *schema.Batch, v *schema.Vector) int { return maxReadBytes - b.Size() + v.Size() }

// pageOf returns the page of a column that has one of the file's rows, for appending to v, unless that is past a size.
func (f *openFile) pageOf(v *schema.Vector, most, column int, row int64) (*pageEntry, *page, error) {
	table, err := f.pageTable(column)
	if err != nil {
		return nil, nil, err
	} else if v.Size() > most {
		return nil, nil, errTooMuch
	}
	pages := *table
	e := &pages[sort.Search(len(pages), func(i int) bool { return pages[i].to > row })]
	p, err := e.content.get(f.cache, func() (*page, int, error) { return f.loadPage(column, v.Type, e) })
	return e, p, err
}

// read appends a column's values from one of the file's rows up to another.
func (f *openFile) read(v *schema.Vector, most, column int, from, to int64, s *scratch) error {
	for from < to {
		e, p, err := f.pageOf(v, most, column, from)
		if err != nil {
			return err
		}
		start, end := int(from-e.from), int(min(to, e.to)-e.from)
		if from = e.to; p.packed == nil {
			v.AppendRange(&p.values, start, end)
			continue
		}
		words, err := p.packed.read(f.file, start, end, s)
		if err != nil {
			return err
		}
		v.Words = append(v.Words, words...)
	}
	return nil
}

// pick appends a column's values in some rows, which ascend.
func (f *openFile) pick(v *schema.Vector, most, column int, rows []int64, s *scratch) error {
	for len(rows) > 0 {
		e, p, err := f.pageOf(v, most, column, rows[0])
		if err != nil {
			return err
		}
		n, _ := slices.BinarySearch(rows, e.to)
		values, first := &p.values, e.from
		if p.packed != nil {
			values, first = &schema.Vector{Type: v.Type}, rows[0]
			if values.Words, err = p.packed.read(f.file, int(first-e.from), int(rows[n-1]+1-e.from), s); err != nil {
				return err
			}
		}
		s.rows = s.rows[:0]
		for _, row := range rows[:n] {
			s.rows = append(s.rows, int32(row-first))
		}
		v.AppendRows(values, s.rows)
		rows = rows[n:]
	}
	return nil
}
