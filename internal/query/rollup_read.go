package query

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/partials"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// sources is where the groups of a rolled mention come from. Each row of the snapshot is in at most one.
//
// Nothing is ever subtracted. A row group with a dead row is read as it is, until a fold gives the file a successor.
type sources struct {
	// partials serve for the whole buckets, and rest has the other rows of those.
	partials []filePartials
	rest     scan
	// edges has the rows at the ends of a range of time, and totals those of expired rows. Either may have no Scan.
	edges, totals scan
	// wanted is true of the groups that the query needs.
	wanted schema.Predicate

	// These count the partials, the rows that they stand for, and those of the files that have none.
	groups, summed, missing int64
}

// filePartials are a file's, from a place in the list of all on.
type filePartials struct {
	*partials.Partials
	file        tablefile.File
	maker       partials.Maker
	first, rows int
	// touched has the row groups whose partials do not count.
	touched bitset.Set
}

// gatherRolled finds a mention's sources. With makes, it has the partials made that are missing.
func (r *Runner) gatherRolled(ctx context.Context, a *Answer, m *rolled, makes bool) (err error) {
	s := &a.snapshot
	where, stats := s.want(ctx, m.Table).Where, &a.Stats
	if s.needsRows(m.Table) {
		stats = &Stats{}
	}
	scanOf := func(want storage.Want, stats *Stats) (scan, error) {
		planned, err := s.scan(ctx, want, stats)
		return scan{Scan: planned, table: want.Table}, err
	}
	plain := a.request.Unpruned || r.limit.Sifts(m.Table)
	m.wanted = m.Condition(schema.AllOf(where, m.Whole))
	m.rest, err = scanOf(storage.Want{Table: m.Table, Where: schema.AllOf(where, m.Whole), Unopened: !plain}, stats)
	if err == nil && !plain {
		err = r.takePartials(ctx, s, m, makes)
	}
	edges := m.edgeRows()
	if err == nil && len(m.Whole.Terms) > 0 {
		m.edges, err = scanOf(storage.Want{Table: m.Table, Where: schema.AllOf(where, edges)}, &Stats{})
	}
	if err == nil && m.expired != nil {
		m.totals, err = scanOf(storage.Want{Table: m.expired, Where: m.Condition(where)}, &a.Stats)
	}
	return err
}

// edgeRows is true of the rows that are in the range, and in none of its whole buckets.
func (m *rolled) edgeRows() schema.Predicate {
	timeless := schema.Predicate{Op: schema.IsNull, Column: schema.Ref{Column: m.Parts[0].Column}}
	return schema.AllOf(m.Within, schema.AnyOf(m.Whole.Not(), timeless))
}

// takePartials takes out of the rest whatever has partials.
func (r *Runner) takePartials(ctx context.Context, s *snapshot, m *rolled, makes bool) error {
	files := m.rest.Files
	m.rest.Files, m.rest.only = nil, map[string]string{}
	for _, f := range files {
		touched := touchedGroups(f)
		if f.Unsorted || f.Thinned || 2*int64(touched.Len()) > groupsIn(f.File) {
			m.rest.Files = append(m.rest.Files, f)
			continue
		}
		var now partials.Maker
		maker := r.maker(ctx, s.stored, m.rollup, f.File)
		if makes {
			now = maker
		}
		found, rows, err := r.store.Partials().Get(ctx, f.File, m.rollup.stored, now)
		switch {
		case err != nil:
			return err
		case found == nil:
			m.rest.Files, m.missing = append(m.rest.Files, f), m.missing+f.Rows
			continue
		case touched.Len() > 0:
			m.rest.Files, m.rest.only[f.Name] = append(m.rest.Files, f), inGroups(touched)
		}
		m.partials = append(m.partials, filePartials{found, f.File, maker, int(m.groups), rows, touched})
		m.groups, m.summed = m.groups+int64(rows), m.summed+max(0, f.Rows-int64(touched.Len())*tablefile.GroupRows)
	}
	return s.stored.Open(ctx, m.rest.Scan)
}

// Partials go by stretches of so many rows, which are the file's row groups unless its rows are very wide.
func groupsIn(f tablefile.File) int64 {
	return (f.Rows + tablefile.GroupRows - 1) / tablefile.GroupRows
}

func touchedGroups(f storage.ScanFile) bitset.Set {
	const words = tablefile.GroupRows / 64
	touched := bitset.New(groupsIn(f.File))
	for i, word := range f.Dead {
		if word != 0 {
			touched.Add(int64(i / words))
		}
	}
	return touched
}

func inGroups(groups bitset.Set) string {
	var ranges []string
	for group := range groups.All() {
		ranges = append(ranges, fmt.Sprintf("%s BETWEEN %d AND %d",
			engine.RowNumber, group*tablefile.GroupRows, (group+1)*tablefile.GroupRows-1))
	}
	return "(" + strings.Join(ranges, " OR ") + ")"
}

// rolledSQL returns the query for the groups that a mention reads.
func (s *snapshot) rolledSQL(m *rolled) string {
	items := func(item func(place int) string) (list []string) {
		for _, place := range m.Used {
			list = append(list, item(place)+" AS "+schema.QuoteName(m.Parts[place].Name))
		}
		return list
	}
	read := func(sc scan, where schema.Predicate) string {
		sc.mark = s.markOf(sc.table, s.session)
		rows := reading{scan: sc, session: s.session}.sql()
		return selecting([]string{"*"}, "("+rows+")", []string{sc.table.CheckSQL(where)})
	}
	rows := read(m.rest, m.Whole)
	if m.edges.Scan != nil && (len(m.edges.Files) > 0 || m.edges.Rows != nil) {
		rows += " UNION ALL " + read(m.edges, m.edgeRows())
	}
	var parts []string
	if m.groups == 0 || len(m.rest.Files) > 0 || m.rest.Rows != nil || m.edges.Scan != nil {
		parts = append(parts, m.rollup.aggregating(items(m.FromRows), rows))
	}
	if m.groups > 0 {
		restored := func(place int) string { return m.rollup.restored(place, m.Parts[place].Name) }
		parts = append(parts, selecting(items(restored), s.session.ReadRows(m.partialRows()), nil))
	}
	if m.totals.Scan != nil {
		restored := func(place int) string { return m.rollup.restored(place, m.expired.Columns[place].Name) }
		parts = append(parts, selecting(items(restored), "("+read(m.totals, schema.AllOf())+")", nil))
	}
	sql := "(" + strings.Join(parts, ") UNION ALL (") + ")"
	if m.Named.Parts == nil {
		return sql
	}
	series := reading{scan: s.scanOf(m.Named.Parts.Series), session: s.session}
	series.search, series.mark = nil, s.markOf(series.table, s.session)
	return fmt.Sprintf("SELECT a.*, b.labels FROM (%s) a JOIN (%s) b USING (%s)",
		sql, series.sql(), schema.Series.QuotedNames(schema.Series.Key))
}

// partialRows reads the files' partials as the engine asks for them, and holds those of one file at a time.
func (m *rolled) partialRows() *schema.Rowset {
	type loaded struct {
		of *filePartials
		*schema.Batch
	}
	var last atomic.Pointer[loaded]
	layout := m.rollup.stored.Layout
	read := func(from, to int, columns []int) (page []schema.Vector, end int, err error) {
		page = make([]schema.Vector, len(columns))
		for i, column := range columns {
			page[i].Type = layout.Columns[column].Type
		}
		var rows []int32
		for end = from; end < to; {
			p := &m.partials[sort.Search(len(m.partials), func(i int) bool { return m.partials[i].first > end })-1]
			b := last.Load()
			if b == nil || b.of != p {
				b = &loaded{of: p}
				if b.Batch, err = p.Read(p.file, m.rollup.stored, p.maker); err != nil {
					return nil, 0, err
				}
				last.Store(b)
			}
			start := end
			end = min(to, p.first+p.rows)
			rows = m.appendWanted(rows[:0], p, b.Batch, start-p.first, end-p.first)
			for i, column := range columns {
				page[i].AppendRows(&b.Vectors[column], rows)
			}
		}
		return page, end, nil
	}
	return &schema.Rowset{Columns: slices.Clip(layout.Columns), Len: int(m.groups), Read: read}
}

// appendWanted lists those of a stretch of a file's partials that count.
func (m *rolled) appendWanted(rows []int32, p *filePartials, b *schema.Batch, from, to int) []int32 {
	groups, all := b.Vectors[len(m.Parts)].Words, len(m.wanted.Refs()) == 0 && m.wanted.Eval(nil) == schema.True
	for row := from; row < to; row++ {
		if !p.touched.Has(groups[row]) && (all || m.wanted.EvalAt(b, row) == schema.True) {
			rows = append(rows, int32(row))
		}
	}
	return rows
}
