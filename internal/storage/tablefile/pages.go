package tablefile

import (
	"errors"
	"slices"
	"sort"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// pageTable lists a column's pages in a file.
type pageTable []pageEntry

type pageEntry struct {
	place
	// The page has the file's rows from one up to another.
	from, to int64
	group    *pageGroup
	content  slot[page]
}

// pageGroup is what a column's pages in one row group share. Its place is that of its dictionary, or has no size.
type pageGroup struct {
	place
	dictionary slot[schema.Vector]
}

// page has one of its fields.
type page struct {
	packed *packedPage
	// numbers are places in the dictionary.
	numbers []uint16
	values  schema.Vector
}

// find returns the place of the page that has a row.
func (t pageTable) find(row int64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].to > row })
}

func (f *openFile) pageTable(column int) (*pageTable, error) {
	return f.pages[column].get(f.cache, func() (*pageTable, int, error) {
		table, err := f.listPages(column)
		return &table, 64 * len(table), err
	})
}

func (f *openFile) listPages(column int) (table pageTable, _ error) {
	for g, group := range f.parquet.RowGroups() {
		index, err := group.ColumnChunks()[column].OffsetIndex()
		if err != nil {
			return nil, err
		}
		meta := &f.parquet.Metadata().RowGroups[g].Columns[column].MetaData
		start, shared := f.groupStarts[g], &pageGroup{}
		if at := meta.DictionaryPageOffset; at != 0 {
			shared.place = place{at, meta.DataPageOffset - at, meta}
		}
		for i := range index.NumPages() {
			to := f.groupStarts[g+1]
			if i+1 < index.NumPages() {
				to = start + index.FirstRowIndex(i+1)
			}
			if index.CompressedPageSize(i) > f.parquet.Size() {
				return nil, errMalformed
			}
			table = append(table, pageEntry{
				place: place{index.Offset(i), index.CompressedPageSize(i), meta},
				from:  start + index.FirstRowIndex(i), to: to, group: shared,
			})
		}
	}
	return table, nil
}

func (f *openFile) readDictionary(c *pageGroup, t schema.Type, s *scratch) (schema.Vector, error) {
	entries := schema.Vector{Type: t.Item()}
	if c.size == 0 {
		return entries, nil
	}
	p, err := s.readPage(f.file, c.place)
	if err == nil {
		err = s.decode(&entries, p, nil)
	}
	return entries, err
}

func (f *openFile) dictionary(c *pageGroup, t schema.Type, s *scratch) (*schema.Vector, error) {
	return c.dictionary.get(f.cache, func() (*schema.Vector, int, error) {
		entries, err := f.readDictionary(c, t, s)
		return &entries, entries.Size() * 5 / 4, err
	})
}

func (f *openFile) loadPage(e *pageEntry, t schema.Type, s *scratch) (*page, int, error) {
	dictionary, err := f.dictionary(e.group, t, s)
	if err != nil {
		return nil, 0, err
	}
	encoded, err := s.readPage(f.file, e.place)
	p := &page{values: schema.Vector{Type: t}}
	switch {
	case err != nil:
		return nil, 0, err
	case encoded.rows != int(e.to-e.from):
		return nil, 0, errMalformed
	case t.IsList():
	case encoded.nulls == 0 && encoded.encoding == format.DeltaBinaryPacked:
		if p.packed, err = indexPacked(encoded, s); err != nil {
			return nil, 0, err
		}
		return p, p.packed.size(), nil
	case encoded.nulls == 0 && encoded.encoding == format.RLEDictionary:
		err = s.decodeNumbers(encoded, dictionary)
		p.numbers = make([]uint16, len(s.rows))
		for i, number := range s.rows {
			p.numbers[i] = uint16(number)
		}
		return p, 2 * len(p.numbers), err
	}
	err = s.decode(&p.values, encoded, dictionary)
	return p, p.values.Size() * 5 / 4, err
}

// maxReadBytes limits the rows that a search gathers,
// since searches do not wait their turn for memory as the engine's queries do.
const maxReadBytes = 4 << 20

var errTooMuch = errors.New("the rows are too large for a search")

// room returns the size to which a vector of a batch may grow.
func room(b *schema.Batch, v *schema.Vector) int { return maxReadBytes - b.Size() + v.Size() }

// pageOf returns the page of a column that has one of the file's rows, for appending to v, unless that is past a size.
func (f *openFile) pageOf(v *schema.Vector, most, column int, row int64, s *scratch) (*pageEntry, *page, error) {
	table, err := f.pageTable(column)
	if err != nil {
		return nil, nil, err
	} else if v.Size() > most {
		return nil, nil, errTooMuch
	}
	e := &(*table)[table.find(row)]
	p, err := e.content.get(f.cache, func() (*page, int, error) { return f.loadPage(e, v.Type, s) })
	return e, p, err
}

// read appends a column's values from one of the file's rows up to another.
func (f *openFile) read(v *schema.Vector, most, column int, from, to int64, s *scratch) error {
	for from < to {
		e, p, err := f.pageOf(v, most, column, from, s)
		if err != nil {
			return err
		}
		start, end := int(from-e.from), int(min(to, e.to)-e.from)
		switch from = e.to; {
		case p.packed != nil:
			var words []int64
			words, err = p.packed.read(f.file, start, end, s)
			v.Words = append(v.Words, words...)
		case p.numbers != nil:
			s.rows = s.rows[:0]
			for _, number := range p.numbers[start:end] {
				s.rows = append(s.rows, int32(number))
			}
			err = f.appendEntries(v, e.group, s)
		default:
			v.AppendRange(&p.values, start, end)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// appendEntries appends those of a chunk's dictionary that s.rows lists.
func (f *openFile) appendEntries(v *schema.Vector, c *pageGroup, s *scratch) error {
	dictionary, err := f.dictionary(c, v.Type, s)
	if err == nil {
		appendNumbered(v, dictionary, s.rows)
	}
	return err
}

// pick appends a column's values in some rows, which ascend.
func (f *openFile) pick(v *schema.Vector, most, column int, rows []int64, s *scratch) error {
	for len(rows) > 0 {
		e, p, err := f.pageOf(v, most, column, rows[0], s)
		if err != nil {
			return err
		}
		n, _ := slices.BinarySearch(rows, e.to)
		s.rows = s.rows[:0]
		for _, row := range rows[:n] {
			s.rows = append(s.rows, int32(row-e.from))
		}
		switch rows = rows[n:]; {
		case p.packed != nil:
			first := s.rows[0]
			words, err := p.packed.read(f.file, int(first), int(s.rows[n-1])+1, s)
			if err != nil {
				return err
			}
			for _, row := range s.rows {
				v.Words = append(v.Words, words[row-first])
			}
		case p.numbers != nil:
			for i, row := range s.rows {
				s.rows[i] = int32(p.numbers[row])
			}
			if err := f.appendEntries(v, e.group, s); err != nil {
				return err
			}
		default:
			v.AppendRows(&p.values, s.rows)
		}
	}
	return nil
}
