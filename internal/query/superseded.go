package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	// defaultMarkRows is the size of an authority below which a join is quick enough.
	defaultMarkRows = 1 << 18
	// After marking, the next waits this many times as long, which bounds the share of time spent on it.
	markingPause = 20
	// Marks that leave some updates to be joined only pay if the others are this share of the authority,
	// or so many that the join's table would be too large for the processor's caches.
	markedShare   = 16
	markedUpdates = 400_000
)

// superseded marks the rows of a table's runs that the uploads up to through replaced or deleted, and the deletes.
//
// Testing a mark costs a fraction of a join on the key. As it goes by seq, it holds for
// every snapshot from through on, however the updates are merged, until the next fold.
type superseded struct {
	// authority is the Through of the authority run.
	authority, through schema.Seq
	// rows counts the authority's, and updates those that were marked for.
	rows, updates int64
	// files has the rows by the name of each.
	files map[string]bitset.Set
}

// cover reports whether the marks know a run's files, which a merge may have written since.
func (s *superseded) cover(run manifest.Run) bool {
	return run.Through <= s.through &&
		!slices.ContainsFunc(run.Files, func(f tablefile.File) bool { return s.files[f.Name] == nil })
}

func (s *superseded) coverAll(runs []manifest.Run) bool {
	return !slices.ContainsFunc(runs, func(run manifest.Run) bool { return !s.cover(run) })
}

// marker works out superseded rows in the background, for the tables on which queries had to join.
// No query waits for it: one that reads a few keys would pay for a scan of all.
type marker struct {
	runner *Runner
	// minRows is the least authority worth marking, and maxRows the most rows for all tables.
	minRows, maxRows int64
	wanted           chan schema.TableID

	mu      sync.Mutex
	byTable map[schema.TableID]*superseded
}

// find returns marks that hold for a table's runs and pay, or nil, and whether new ones would cover more.
// With unsorted, some updates are in no run.
func (m *marker) find(t *schema.Table, runs []manifest.Run, unsorted bool) (marks *superseded, outdated bool) {
	if len(runs) < 2 || t.Find(engine.FileNumber) != schema.None {
		return nil, false
	}
	if rows, _ := runs[0].Size(); rows < m.minRows {
		return nil, false
	}
	m.mu.Lock()
	marks = m.byTable[t.ID]
	m.mu.Unlock()
	switch last := runs[len(runs)-1].Through; {
	case marks == nil || marks.authority != runs[0].Through || !marks.cover(runs[0]):
		return nil, true
	case marks.through > last:
		return nil, false
	case !marks.pay(unsorted || marks.through < last):
		return nil, marks.through < last
	default:
		return marks, !marks.coverAll(runs[1:])
	}
}

func (s *superseded) pay(withJoin bool) bool {
	return !withJoin || s.updates >= min(markedUpdates, s.rows/markedShare)
}

// want asks for new marks, unless other tables are waiting. Then the next query asks again.
func (m *marker) want(table schema.TableID) {
	select {
	case m.wanted <- table:
	default:
	}
}

func (m *marker) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-m.wanted:
			began := time.Now()
			_ = m.mark(ctx, id) // without marks queries join, and report any fault themselves
			select {
			case <-ctx.Done():
			case <-time.After(markingPause * time.Since(began)):
			}
		}
	}
}

func (m *marker) mark(ctx context.Context, id schema.TableID) error {
	session, err := m.runner.engine.Session(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	stored := m.runner.store.Snapshot()
	defer stored.Release()
	head := stored.Head()
	t := head.Tables.ByID(id)
	if t == nil {
		return nil
	}
	runs := stored.Runs(t, head)
	if len(runs) < 2 || runs[0].Stage != manifest.Authority {
		return nil
	}
	marks := &superseded{authority: runs[0].Through, through: runs[len(runs)-1].Through, files: map[string]bitset.Set{}}
	marks.rows, _ = runs[0].Size()
	for _, run := range runs[1:] {
		rows, _ := run.Size()
		marks.updates += rows
	}
	// While uploads keep coming, marks are behind as soon as they are made.
	if !marks.pay(stored.UnsortedSize(t, 0, head.Seq).Rows > 0) || !m.makeRoom(id, marks, runs, head.Tables) {
		return nil
	}
	session.GiveWay(m.runner.store.Cores().Begin(time.Now().Add(unhurried), unhurried).GiveWay)
	s := &scan{table: t}
	if err := s.addRuns(ctx, stored, runs); err != nil {
		return err
	}
	r := reading{s, session, nil}
	for _, files := range r.group(slices.Concat(s.base, s.updates)) {
		mask := make(engine.Mask, len(files))
		for i, f := range files {
			mask[i] = bitset.New(f.Rows)
			marks.files[f.Name] = mask[i]
		}
		sql := fmt.Sprintf(
			`SELECT %[1]s::BIGINT, %[2]s FROM (SELECT %[3]s, _seq, _deleted, %[1]s, %[2]s FROM %[4]s) AS version
			JOIN (SELECT %[3]s, max(_seq) AS _seq FROM (%[5]s) GROUP BY ALL) AS newest USING (%[3]s)
				WHERE version._deleted OR version._seq < newest._seq`,
			engine.FileNumber, engine.RowNumber, t.QuotedNames(t.Key), readFiles(files), r.read(s.updates))
		if err := markRows(session, sql, mask); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byTable[id] = marks
	return nil
}

// makeRoom forgets the marks of dropped tables, and reports whether these are new and fit.
func (m *marker) makeRoom(id schema.TableID, marks *superseded, runs []manifest.Run, tables schema.Tables) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.byTable[id]
	if old != nil && old.authority == marks.authority && old.coverAll(runs) {
		return false
	}
	maps.DeleteFunc(m.byTable, func(other schema.TableID, _ *superseded) bool { return tables.ByID(other) == nil })
	rows := marks.rows
	for other, kept := range m.byTable {
		if other != id {
			rows += kept.rows
		}
	}
	return rows <= m.maxRows
}

func markRows(session *engine.Session, sql string, mask engine.Mask) error {
	rows, err := session.Query(sql, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		mask[rows.Int(0)].Add(rows.Int(1))
	}
	return rows.Err()
}
