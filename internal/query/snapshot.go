package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// FileCounts says how many files of each stage a query was given.
type FileCounts map[catalog.Stage]int

// snapshot is the tables that a query reads, at one cut.
type snapshot struct {
	view    *store.View
	session *engine.Session
	tables  []*schema.Table
	cut     store.Cut
	asOf    recency.Instant
}

func (s *snapshot) lookup(name string) *schema.Table {
	if t := derivedTable(name); t != nil {
		return t
	}
	return s.view.Head().Tables.ByName(name)
}

// resolve returns the different tables with these names.
func (s *snapshot) resolve(names []string) ([]*schema.Table, error) {
	var tables []*schema.Table
	for _, name := range names {
		t := s.lookup(name)
		if t == nil {
			return nil, refusal.Errorf(refusal.BadSQL, "there is no table %s; SHOW TABLES lists them", refusal.Excerpt(name))
		}
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// bind makes each table's name stand for its rows at the cut.
func (s *snapshot) bind(ctx context.Context, withSeq bool) (FileCounts, error) {
	counts := FileCounts{}
	for _, t := range s.tables {
		var sql string
		if rows := s.derive(t); rows != nil {
			files, err := s.view.Materialize(ctx, t, rows)
			if err != nil {
				return nil, err
			}
			sql = (&scan{table: t, settled: files}).sql(false)
		} else {
			scan, err := s.scan(ctx, t, counts)
			if err != nil {
				return nil, err
			}
			sql = scan.sql(withSeq)
		}
		if err := s.session.Bind(t.Name, sql); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

func (s *snapshot) scan(ctx context.Context, t *schema.Table, counts FileCounts) (*scan, error) {
	unsorted, err := s.view.UnsortedFiles(ctx, t, s.cut)
	if err != nil {
		return nil, err
	}
	counts[catalog.Unsorted] += len(unsorted)
	sc := &scan{table: t, unsorted: unsorted, through: s.cut.Seq}
	runs := s.view.Runs(t, s.cut)
	for _, run := range runs {
		files, err := s.view.Lend(ctx, run.Files)
		if err != nil {
			return nil, err
		}
		counts[run.Stage] += len(files)
		sc.addRun(run, files)
	}
	if t.Keyed() && len(unsorted) == 0 {
		sc.settleUntouched(runs)
	}
	return sc, nil
}
