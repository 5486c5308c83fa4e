package storage

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// The rows outside a snapshot's limit are left out here, and never by the engine, which runs a query's conditions
// in any order and quotes values in its errors. So it gets a file only if all of its rows are within the limit.

// Scan plans a read of the rows that are within the snapshot's limit.
func (v *Snapshot) Scan(ctx context.Context, w Want) (*Scan, error) {
	if !w.Cut.Past {
		return v.scanWithin(ctx, w)
	}
	// The files are as the table is now. Its columns had the same numbers then, under their names of the time.
	then := w.Table
	w.Table = v.state.Head.Tables.ByID(then.ID)
	s, err := v.scanWithin(ctx, w)
	if err == nil && s.Rows != nil {
		copy(s.Rows.Columns, then.Columns)
	}
	return s, err
}

func (v *Snapshot) scanWithin(ctx context.Context, w Want) (*Scan, error) {
	t := w.Table
	if !v.limit.Sifts(t) {
		return v.scanWhole(ctx, w)
	}
	tests := v.sieve(t)
	if tests == nil {
		return &Scan{table: t}, nil
	}
	if w.Last = nil; !t.IsSystem() { // the last row of all may be another source's
		w.Where = schema.AllOf(w.Where, v.limit.SourceTest(t.Source))
	}
	s, err := v.scanWhole(ctx, w)
	if err != nil {
		return nil, err
	}
	files, mixed := s.Files, excerpt{table: t, expiries: s.Expiries}
	s.Files, s.Skipped = nil, StageSize{}
	for _, f := range files {
		if !t.IsSystem() && v.hasAllSources(t, &f.File) {
			s.Files = append(s.Files, f)
			continue
		}
		spans, err := s.wantedSpans(f)
		if err != nil {
			return nil, err
		}
		mixed.addSpans(f.dir, stored{File: &f.File, dead: f.Dead}, spans, f.Thinned)
	}
	s.Rows = tests.sift(joinRows(mixed.rowset(), s.Rows))
	return s, nil
}

// hasAllSources reports whether the limit surely has every source of a file.
func (v *Snapshot) hasAllSources(t *schema.Table, f *tablefile.File) bool {
	sources := f.Traits.Sources
	if sources == nil || sources.Column != t.Source {
		return false
	}
	// All that lies between two names with a prefix has it too.
	isPrefix := !strings.ContainsAny(strings.TrimSuffix(v.limit.Sources, "%"), "%_")
	return v.limit.HasSource(string(sources.Least)) && v.limit.HasSource(string(sources.Greatest)) &&
		(isPrefix || bytes.Equal(sources.Least, sources.Greatest))
}

func (s *Scan) wantedSpans(f ScanFile) ([]tablefile.Span, error) {
	ranges := s.table.SortOrder().Ranges(s.where, maxRanges)
	if f.sorted && (&scanner{ranges: ranges}).selective() {
		return f.dir.Spans(s.table, &f.File, ranges)
	}
	return f.dir.Groups(s.table, &f.File, s.wantedValues())
}

// joinRows returns the rows of one excerpt, and then those of another. Either may be nil.
func joinRows(a, b *schema.Rowset) *schema.Rowset {
	if a == nil {
		return b
	} else if b == nil {
		return a
	}
	read := func(from, to int, columns []int) ([]schema.Vector, int, error) {
		if from < a.Len {
			return a.Read(from, min(to, a.Len), columns)
		}
		page, end, err := b.Read(from-a.Len, to-a.Len, columns)
		return page, a.Len + end, err
	}
	return &schema.Rowset{Columns: a.Columns, Len: a.Len + b.Len, Read: read}
}

// sieve passes the rows in which each of some columns has a name that is within a limit. NULL is not.
type sieve []nameTest

type nameTest struct {
	column int
	within func(name string) bool
}

// sieve returns that of a table which the limit Sifts, or nil if none of its rows is within that.
// So it is for any system table that is not named here.
func (v *Snapshot) sieve(t *schema.Table) (tests sieve) {
	source := t.Source
	switch {
	case t == schema.Views:
		return sieve{{t.Find("name"), v.hasView}}
	case t == schema.Rejects, t == schema.Revisions:
		if source = t.Find("source"); v.limit.Tables != "" {
			tests = sieve{{t.Find("table_name"), v.limit.HasTable}}
		}
	case t.IsSystem(), source == schema.None: // totals that mix the sources
		return nil
	}
	if v.limit.OnSources() {
		tests = append(tests, nameTest{source, v.limit.HasSource})
	}
	return tests
}

// passes reports whether row i of b is within the limit.
func (s sieve) passes(b *schema.Batch, i int) bool {
	return !slices.ContainsFunc(s, func(test nameTest) bool {
		name := b.Vectors[test.column].Bytes(i)
		return len(name) == 0 || !test.within(string(name))
	})
}

// sift takes the rows of an excerpt, or nil.
func (s sieve) sift(rows *schema.Rowset) *schema.Rowset {
	if rows == nil {
		return nil
	}
	read := func(from, to int, columns []int) ([]schema.Vector, int, error) {
		all := slices.Clone(columns)
		for _, test := range s {
			all = append(all, test.column)
		}
		page, end, err := rows.Read(from, to, all)
		if err != nil {
			return nil, 0, err
		}
		names := page[len(columns):]
		passed := make([]int32, 0, names[0].Len())
		for row := range names[0].Len() {
			passed = append(passed, int32(row))
		}
		for i, test := range s {
			passed = test.keep(passed, &names[i])
		}
		for i, whole := range page[:len(columns)] {
			if len(passed) < whole.Len() {
				page[i] = schema.Vector{Type: whole.Type}
				page[i].AppendRows(&whole, passed)
			}
		}
		return page[:len(columns)], end, nil
	}
	return &schema.Rowset{Columns: rows.Columns, Len: rows.Len, Read: read}
}

// keep tests a name only if it differs from the last, since rows mostly come by their sources.
func (t nameTest) keep(rows []int32, names *schema.Vector) []int32 {
	var last []byte
	within := false
	return slices.DeleteFunc(rows, func(row int32) bool {
		if name := names.Bytes(int(row)); !bytes.Equal(name, last) {
			last, within = name, len(name) > 0 && t.within(string(name))
		}
		return !within
	})
}
