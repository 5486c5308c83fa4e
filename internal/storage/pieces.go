package storage

import (
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Page is some rows of a scan, with only some of their columns. It is valid until the next.
type Page struct {
	*schema.Batch
	// Live lists the rows that count. The reader may change it.
	Live []int32
	// Sorted is set if they are in the table's order.
	Sorted bool
}

// Piece is a part of a scan that can be read beside the others.
type Piece = iter.Seq2[Page, error]

// Pieces divides all of a scan's rows, for a reader in this process that wants some columns.
// Those past the table's own are the paths.
func (s *Scan) Pieces(columns []int, paths []tablefile.PathColumn) (pieces []Piece, _ error) {
	t, domains := s.table, s.wantedValues()
	p := projection{len(t.Columns), columns, paths}
	for i := range s.Files {
		f := &s.Files[i]
		groups, err := f.dir.Groups(t, &f.File, domains)
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			switch {
			case f.Thinned:
				pieces = append(pieces, p.extracting(s.readExcerpt(s.thinned(f, group), p.documents())))
			case p.isIn(f):
				pieces = append(pieces, live(f, f.dir.ReadGroup(t, &f.File, group, columns, paths...)))
			default:
				pieces = append(pieces, p.extracting(live(f, f.dir.ReadGroup(t, &f.File, group, p.documents()))))
			}
		}
	}
	if s.Rows != nil {
		pieces = append(pieces, p.extracting(s.readExcerpt(s.Rows, p.documents())))
	}
	return pieces, nil
}

// RowGroups returns a piece for each of a lent file's, with its dead rows too.
// It reports false unless each but the last has tablefile.GroupRows.
func (v *Snapshot) RowGroups(t *schema.Table, lent LocalFile, columns []int) (pieces []Piece, even bool, _ error) {
	f := &ScanFile{LocalFile: lent, dir: v.replica.Worker.Files}
	groups, err := f.dir.Groups(t, &f.File, nil)
	for i, group := range groups {
		if group.From != int64(i)*tablefile.GroupRows || group.Len() > tablefile.GroupRows {
			return nil, false, nil
		}
		pieces = append(pieces, live(f, f.dir.ReadGroup(t, &f.File, group, columns)))
	}
	return pieces, true, err
}

func (s *Scan) wantedValues() map[int]schema.Domain {
	domains := map[int]schema.Domain{}
	for _, ref := range s.where.Refs() {
		domains[ref.Column] = s.where.Domain(ref.Column)
	}
	return domains
}

// RowsRead counts the rows that the store reads itself, and those of the row groups that the condition allows.
func (s *Scan) RowsRead() (rows int64, _ error) {
	if s.Rows != nil {
		rows = int64(s.Rows.Len)
	}
	domains := s.wantedValues()
	for i := range s.Files {
		groups, err := s.Files[i].dir.Groups(s.table, &s.Files[i].File, domains)
		if err != nil {
			return 0, err
		}
		for _, group := range groups {
			rows += int64(group.Len())
		}
	}
	return rows, nil
}

// Unextracted counts the rows in files whose documents those pieces would have to look into.
func (s *Scan) Unextracted(columns []int, paths []tablefile.PathColumn) (rows int64) {
	for i := range s.Files {
		if f := &s.Files[i]; !(projection{len(s.table.Columns), columns, paths}).isIn(f) {
			rows += f.Rows
		}
	}
	return rows
}

// projection is some columns, of which those past the table's own are paths.
type projection struct {
	own     int
	columns []int
	paths   []tablefile.PathColumn
}

func (p projection) isIn(f *ScanFile) bool {
	return !slices.ContainsFunc(p.columns, func(c int) bool { return c >= p.own && !p.paths[c-p.own].IsIn(&f.File) })
}

// documents returns the columns, with each path's JSON column in its place.
func (p projection) documents() (columns []int) {
	for _, column := range p.columns {
		if column >= p.own {
			column = p.paths[column-p.own].Column
		}
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

// extracting adds the paths to pages that have the documents.
func (p projection) extracting(piece Piece) Piece {
	return func(yield func(Page, error) bool) {
		b := &schema.Batch{Vectors: make([]schema.Vector, p.own+len(p.paths))}
		for page, err := range piece {
			for i := 0; i < len(p.columns) && err == nil; i++ {
				if column := p.columns[i]; column < p.own {
					b.Vectors[column] = page.Vectors[column]
				} else {
					path := p.paths[column-p.own]
					b.Vectors[column], err = path.Extract(&page.Vectors[path.Column])
				}
			}
			page.Batch = b
			if !yield(page, err) || err != nil {
				return
			}
		}
	}
}

// thinned returns what the expiries have left of some of a file's rows.
func (s *Scan) thinned(f *ScanFile, span tablefile.Span) *schema.Rowset {
	e := &excerpt{table: s.table, expiries: s.Expiries}
	e.addSpans(f.dir, stored{File: &f.File, dead: f.Dead}, []tablefile.Span{span}, true)
	return e.rowset()
}

func (s *Scan) readExcerpt(rows *schema.Rowset, columns []int) Piece {
	const pageRows = 8192
	if len(columns) == 0 {
		columns = []int{len(s.table.Columns)} // the seqs, by which to count
	}
	return func(yield func(Page, error) bool) {
		page := Page{Batch: schema.NewBatch(s.table)}
		for from := 0; from < rows.Len; {
			vectors, end, err := rows.Read(from, min(from+pageRows, rows.Len), columns)
			if err != nil {
				yield(page, err)
				return
			}
			for i, column := range columns {
				page.Vectors[column] = vectors[i]
			}
			if page.Live, from = liveRows(page.Live, nil, 0, vectors[0].Len()), end; !yield(page, nil) {
				return
			}
		}
	}
}

func live(f *ScanFile, pages iter.Seq2[tablefile.Page, error]) Piece {
	return func(yield func(Page, error) bool) {
		var rows []int32
		for page, err := range pages {
			rows = liveRows(rows, f.Dead, page.First, page.Rows)
			if !yield(Page{page.Batch, rows, f.sorted}, err) || err != nil {
				return
			}
		}
	}
}

// ascending counts from 0, further than any page has rows.
var ascending = func() (rows [1 << 13]int32) {
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}()

// liveRows lists which of so many rows, counted from a first one, are not dead. It reuses a list's memory.
func liveRows(list []int32, dead bitset.Set, first int64, rows int) []int32 {
	list = list[:0]
	next := int64(0)
	for row := range dead.Slice(first, int64(rows)).All() {
		list, next = append(list, ascending[next:row]...), row+1
	}
	return append(list, ascending[next:rows]...)
}
