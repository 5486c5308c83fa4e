package storage

import (
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	// The engine reads a rowset on one core, so past maxExcerptRows it is given files.
	maxExcerptRows = 1 << 17
	// So few rows are quicker to hand over than any file is to open.
	smallRows = 1024
)

// excerpt is the rows of a scan that the store reads itself. It does so as the engine asks, and only those columns.
type excerpt struct {
	table    *schema.Table
	expiries schema.Expiries
	parts    []part
	rows     int
}

// part is consecutive rows of a file, a batch or the log.
type part struct {
	// first is where it starts in the excerpt, and from where in what it is part of.
	first, rows int
	from        int64
	// step is how many rows are safe to read at once.
	step    int
	read    func(from, to int64, into *schema.Batch, vectors []int) error
	dead    bitset.Set
	thinned bool
}

func (e *excerpt) hasRoom(rows int64) bool { return int64(e.rows)+rows <= maxExcerptRows }

func (e *excerpt) add(p part) {
	if p.rows > 0 {
		p.first, e.rows = e.rows, e.rows+p.rows
		e.parts = append(e.parts, p)
	}
}

// stepFor returns how many of some rows fill a page.
func stepFor(rows, bytes int64) int { return int(1 + rows*pageBytes/max(1, bytes)) }

func (e *excerpt) addSpans(dir *tablefile.Dir, f stored, spans []tablefile.Span, thinned bool) {
	read := func(from, to int64, into *schema.Batch, vectors []int) error {
		search := dir.Search(e.table, schema.KeyRange{})
		defer search.Close()
		return search.ReadRange(f.File, from, to, into, vectors)
	}
	for _, span := range spans {
		e.add(part{
			rows: span.Len(), from: span.From, step: stepFor(f.Rows, f.RawBytes), read: read, dead: f.dead,
			thinned: thinned,
		})
	}
}

// addBatch takes live rows, or nil.
func (e *excerpt) addBatch(b *schema.Batch) {
	if b == nil {
		return
	}
	e.add(part{
		rows: b.Len(), step: stepFor(int64(b.Len()), int64(b.Size())), thinned: len(e.expiries) > 0,
		read: func(from, to int64, into *schema.Batch, vectors []int) error {
			appendVectors(into, b, vectors, int(from), int(to))
			return nil
		},
	})
}

func (e *excerpt) addLogged(l *loggedRows, dead bitset.Set) {
	for i := range l.pages {
		page := &l.pages[i]
		e.add(part{
			rows: page.len, from: int64(page.first), step: page.len, dead: dead, thinned: len(e.expiries) > 0,
			read: func(from, to int64, into *schema.Batch, vectors []int) error {
				b, err := l.read(page)
				if err == nil {
					appendVectors(into, b, vectors, int(from)-page.first, int(to)-page.first)
				}
				return err
			},
		})
	}
}

func appendVectors(into, b *schema.Batch, vectors []int, from, to int) {
	for _, v := range vectors {
		into.Vectors[v].AppendRange(&b.Vectors[v], from, to)
	}
}

// rowset returns the rows, with _seq after the table's columns, or nil if there are none.
func (e *excerpt) rowset() *schema.Rowset {
	if e.rows == 0 {
		return nil
	}
	columns := append(slices.Clip(e.table.Columns), schema.Column{Name: schema.SeqName, Type: schema.BigInt})
	return &schema.Rowset{Columns: columns, Len: e.rows, Read: e.read}
}

// read is that of the rowset.
func (e *excerpt) read(from, to int, columns []int) (page []schema.Vector, end int, err error) {
	vectors := slices.Clone(columns)
	for _, expiry := range e.expiries {
		vectors = append(append(vectors, expiry.Columns()...), len(e.table.Columns))
	}
	slices.Sort(vectors)
	vectors = slices.Compact(vectors)

	b, live := schema.NewBatch(e.table), make([]int32, 0, to-from)
	parts := e.parts[sort.Search(len(e.parts), func(i int) bool { return e.parts[i].first > from })-1:]
	for end = from; end < to && b.Size() < pageBytes; {
		p := &parts[0]
		start, n := p.from+int64(end-p.first), min(to-end, p.first+p.rows-end, p.step)
		if err := p.read(start, start+int64(n), b, vectors); err != nil {
			return nil, 0, err
		}
		for i := range n {
			row := end - from + i
			if !p.dead.Has(start+int64(i)) && (!p.thinned || !e.expiries.Remove(b, row)) {
				live = append(live, int32(row))
			}
		}
		if end += n; end == p.first+p.rows {
			parts = parts[1:]
		}
	}
	page = make([]schema.Vector, len(columns))
	for i, column := range columns {
		if page[i] = b.Vectors[column]; len(live) < end-from {
			page[i] = schema.Vector{Type: page[i].Type}
			page[i].AppendRows(&b.Vectors[column], live)
		}
	}
	return page, end, nil
}
