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

// snapshot is the tables that a query reads, at one cut.
type snapshot struct {
	view    *store.View
	session *engine.Session
	marker  *marker
	tables  []*schema.Table
	cut     store.Cut
	asOf    recency.Instant
	// toMark lists the tables that had to be joined with their updates.
	toMark []schema.TableID
}

// close asks for marks only now, so that making them does not slow the query that lacked them.
func (s *snapshot) close() {
	s.session.Close()
	s.view.Release()
	for _, table := range s.toMark {
		s.marker.want(table)
	}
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
func (s *snapshot) bind(ctx context.Context, withSeq bool, stats *Stats) error {
	stats.Files = map[catalog.Stage]int{}
	for _, t := range s.tables {
		scan, err := s.scan(ctx, t, stats.Files)
		if err != nil {
			return err
		}
		stats.Marked = stats.Marked || scan.unmarked != nil
		if err := s.session.Bind(t.Name, scan.sql(withSeq && derivedTable(t.Name) == nil)); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshot) scan(ctx context.Context, t *schema.Table, counts map[catalog.Stage]int) (*scan, error) {
	if rows := s.derive(t); rows != nil {
		files, err := s.view.Materialize(ctx, t, rows)
		return &scan{table: t, settled: files}, err
	}
	unsorted, err := s.view.UnsortedFiles(ctx, t, s.cut)
	if err != nil {
		return nil, err
	}
	counts[catalog.Unsorted] += len(unsorted)
	sc := &scan{table: t, unsorted: unsorted, through: s.cut.Seq}
	runs := s.view.Runs(t, s.cut)
	for _, run := range runs {
		counts[run.Stage] += len(run.Files)
	}
	if err := sc.addRuns(ctx, s.view, runs); err != nil || len(sc.base) == 0 {
		return sc, err
	}
	// Marks cover all of the authority, so they pay only if the updates reach most of it.
	untouched, touched := sc.untouched(runs)
	if len(touched) > len(untouched) {
		marks, outdated := s.marker.find(t, runs)
		if outdated {
			s.toMark = append(s.toMark, t.ID)
		}
		if marks != nil {
			sc.unmarked, sc.markedThrough = map[int]string{}, marks.through
			for width, mask := range marks.masks {
				sc.unmarked[width] = s.session.Unmasked(mask)
			}
			return sc, nil
		}
	}
	sc.settled, sc.base = untouched, touched
	return sc, nil
}
