package tablefile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// extentRows is how many rows share an entry of the index.
const extentRows = blockRows

// keys holds those of some rows, with a vector for each column of the order.
type keys []schema.Vector

func (k keys) len() int { return k[0].Len() }

func (k keys) size() (size int) {
	for i := range k {
		size += k[i].Size()
	}
	return size
}

// count returns how many of the keys are before a bound, which may be short.
// With equal, it counts those that start with it too.
func (k keys) count(bound schema.Key, equal bool) int {
	return sort.Search(k.len(), func(i int) bool {
		for column := range bound {
			if c := schema.Compare(k[column].At(i), bound[column]); c != 0 {
				return c > 0
			}
		}
		return !equal
	})
}

// add appends every step-th of other's.
func (k keys) add(other keys, step int) {
	for column := range k {
		for i := 0; i < other.len(); i += step {
			k[column].Append(other[column].At(i))
		}
	}
}

// Search looks for a range of keys in the files of a table, which must be in its present order. Close it.
type Search struct {
	dir   *Dir
	table *schema.Table
	order schema.Order
	keys  schema.KeyRange
	hash  uint64

	// opened is a file that the directory has no room to keep open, or nil.
	opened *openFile

	scratch scratch
	// extent has the keys that were read last: those of extentOf from the row extentFrom.
	extent     keys
	extentOf   *openFile
	extentFrom int64
}

var searches = sync.Pool{New: func() any { return new(Search) }}

// Search starts one.
func (d *Dir) Search(t *schema.Table, r schema.KeyRange) *Search {
	s := searches.Get().(*Search)
	if s.table != t {
		s.table, s.order = t, t.SortOrder()
		s.extent = s.newKeys()
	}
	if s.dir, s.keys, s.extentOf = d, r, nil; r.IsPoint(s.order) {
		s.hash = r.Low.Hash()
	}
	return s
}

// Close ends the search.
func (s *Search) Close() {
	s.opened.close()
	s.dir, s.extentOf, s.opened = nil, nil, nil
	searches.Put(s)
}

func (s *Search) newKeys() keys {
	k, b := make(keys, len(s.order)), schema.NewBatch(s.table)
	for i, column := range s.order {
		k[i].Type = b.Column(column).Type
	}
	return k
}

// open returns a file that is valid until the next call.
func (s *Search) open(file *File) (*openFile, error) {
	if s.opened != nil && s.opened.name == file.Name {
		return s.opened, nil
	}
	f, err := s.dir.openForSearch(file)
	if err == nil && !f.kept {
		s.opened.close()
		s.opened = f
	}
	return f, err
}

// Span is the rows of a file From one up To another.
type Span struct{ From, To int64 }

// Len counts them.
func (s Span) Len() int { return int(s.To - s.From) }

// Spans returns a file's for some ranges of keys. It leaves out those that are empty.
func (d *Dir) Spans(t *schema.Table, file *File, ranges []schema.KeyRange) (spans []Span, err error) {
	s := d.Search(t, schema.KeyRange{})
	defer s.Close()
	for _, s.keys = range ranges {
		if !file.Reaches(s.keys) {
			continue
		}
		if span, err := s.Find(file, false); err != nil {
			return nil, err
		} else if span.Len() > 0 {
			spans = append(spans, span)
		}
	}
	return spans, nil
}

// Find returns a file's span. For a file of updates, which will mostly lack a given key, a filter saves the search.
func (s *Search) Find(file *File, updates bool) (span Span, err error) {
	f, err := s.open(file)
	if err != nil {
		return span, err
	}
	if updates && s.keys.IsPoint(s.order) {
		if maybe, err := f.mayHave(s.hash, s); !maybe {
			return span, err
		}
	}
	if span.From, err = s.rowsBefore(f, s.keys.Low, s.keys.LowOpen); err == nil {
		span.To, err = s.rowsBefore(f, s.keys.High, !s.keys.HighOpen)
	}
	span.To = max(span.From, span.To)
	return span, err
}

// rowsBefore is keys.count for a whole file.
func (s *Search) rowsBefore(f *openFile, bound schema.Key, equal bool) (int64, error) {
	start, end, err := s.extentOfKey(f, bound, equal)
	if start == end {
		return 0, err
	}
	extent, err := s.readKeys(f, start, end)
	if err != nil {
		return 0, err
	}
	return start + int64(extent.count(bound, equal)), nil
}

// extentOfKey returns the last extent that starts with a key that counts, or an empty one.
func (s *Search) extentOfKey(f *openFile, bound schema.Key, equal bool) (start, end int64, err error) {
	groups, err := f.groupKeys.get(f.cache, func() (*keys, int, error) {
		sample := s.newKeys()
		for _, start := range f.groupStarts[:len(f.extents)] {
			first, err := s.readKeys(f, start, start+1)
			if err != nil {
				return nil, 0, err
			}
			sample.add(first, 1)
		}
		return &sample, sample.size(), nil
	})
	if err != nil {
		return 0, 0, err
	}
	group := groups.count(bound, equal) - 1
	if group < 0 {
		return 0, 0, nil
	}
	if start, err = s.extentStart(f, group, bound, equal); err != nil {
		return 0, 0, err
	}
	return start, min(start+extentRows, f.groupStarts[group+1]), nil
}

// Indexing a row group decodes all of its pages.
// Bisecting decodes a few, of which the next search needs the first again.
const searchesPerIndex = 64

// extentStart returns the first row of the last extent in a group that starts with a key that counts.
func (s *Search) extentStart(f *openFile, group int, bound schema.Key, equal bool) (_ int64, err error) {
	start, end, index := f.groupStarts[group], f.groupStarts[group+1], &f.extents[group]
	if index.keys.peek() == nil && index.misses.Add(1)%searchesPerIndex != 0 {
		extent := sort.Search(int(end-start-1)/extentRows, func(i int) bool {
			row := start + int64(i+1)*extentRows
			first, failure := s.readKeys(f, row, row+1)
			err = cmp.Or(err, failure)
			return err != nil || first.count(bound, equal) == 0
		})
		return start + int64(extent)*extentRows, err
	}
	extents, err := index.keys.get(f.cache, func() (*keys, int, error) {
		sample := s.newKeys()
		for from := start; from < end; from += readRows {
			some, err := s.readKeys(f, from, min(from+readRows, end))
			if err != nil {
				return nil, 0, err
			}
			sample.add(some, extentRows)
		}
		return &sample, sample.size(), nil
	})
	if err != nil {
		return 0, err
	}
	return start + int64(extents.count(bound, equal)-1)*extentRows, nil
}

// readKeys returns keys that are valid until the next call.
func (s *Search) readKeys(f *openFile, from, to int64) (keys, error) {
	if s.extentOf == f && s.extentFrom == from && int64(s.extent.len()) == to-from {
		return s.extent, nil
	}
	s.extentOf = nil
	for i, column := range s.order {
		if s.extent[i].Reset(); column == schema.SeqColumn {
			column = f.columns
		}
		if err := f.read(&s.extent[i], math.MaxInt, column, from, to, &s.scratch); err != nil {
			return nil, err
		}
	}
	s.extentOf, s.extentFrom = f, from
	return s.extent, nil
}

// Read appends a span's values to some vectors of a batch, unless that would grow too large for a lookup.
func (s *Search) Read(file *File, span Span, b *schema.Batch, vectors []int) error {
	return s.read(file, span, b, vectors, func(v *schema.Vector) int { return room(b, v) })
}

// ReadRange is Read for a caller who has limited the rows by their size.
func (s *Search) ReadRange(file *File, from, to int64, b *schema.Batch, vectors []int) error {
	return s.read(file, Span{from, to}, b, vectors, func(*schema.Vector) int { return math.MaxInt })
}

func (s *Search) read(file *File, span Span, b *schema.Batch, vectors []int, most func(*schema.Vector) int) error {
	f, err := s.open(file)
	if err != nil {
		return err
	}
	from := int(span.From - s.extentFrom)
	inExtent := s.extentOf == f && from >= 0 && from+span.Len() <= s.extent.len()
	for _, vector := range vectors {
		v, key := &b.Vectors[vector], slices.Index(s.order, vector)
		if column, stored := f.column(s.table, vector); !stored {
			v.AppendRepeated(s.table.Columns[vector].Unstored(), span.Len())
		} else if inExtent && key >= 0 {
			v.AppendRange(&s.extent[key], from, from+span.Len())
		} else if err := f.read(v, most(v), column, span.From, span.To, &s.scratch); err != nil {
			return fmt.Errorf("table file %s: %w", file.Name, err)
		}
	}
	return nil
}
