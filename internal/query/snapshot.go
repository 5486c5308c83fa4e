package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// snapshot is the tables that a query reads, at one cut.
type snapshot struct {
	stored   *storage.Snapshot
	session  *engine.Session
	zone     *engine.Zone
	checkups cache.LRU[checkupKey, *checkup]
	Private
	// latest has the definitions as they are now, which a pinned snapshot may not.
	latest schema.Tables
	// locals has the Local tables that were looked up.
	locals []localTable
	// views has the SQL of the user's, by their folded names.
	views map[string]string
	// materialized has the names of those with rollups, and outliving those in the query that have expired totals.
	materialized []string
	outliving    []candidate
	// rolled has the mentions that read rollups. unread returns the scans that the query can so do without.
	rolled []*rolled
	unread func() ([]scan, error)
	// metrics is nil unless the query reads that view. matched is true of the samples that the query needs of it.
	metrics *schema.Table
	matched schema.Predicate
	query   parsed
	// params are those of a template that stands for the user's query, or nil.
	params []schema.Value
	// sql is what the engine runs for it.
	sql string
	// paths is run in its place, if it can be.
	paths sqltree.PathQuery
	// reported has the queries that it passes to recency().
	reported []parsed
	tables   []*schema.Table
	cut      storage.Cut
	// past is nil unless the query is as of that.
	past    *storage.Moment
	changed []changed
	// lag is how long before the query the snapshot may end, while a cluster cannot be reached.
	lag time.Duration
	// scans has one for each stored table, and derived the rows of each other.
	scans   []scan
	derived map[string]lentTable
	// now is the query's now(), if it has one and a report.
	now      schema.Value
	reporter report.Reporter
	// behindReports is who could change the rows of recency() and of changes().
	behindReports relevance.Result
	// plan is the query's blocks, or nil if it has not been analysed.
	plan *sqltree.Query
	// marked is set while the engine explains the query.
	marked bool
}

// lentTable is one whose rows the engine reads from the server, by a FROM item.
type lentTable struct {
	table   *schema.Table
	columns []schema.Column
	from    string
}

func (r *Runner) newSnapshot(session *engine.Session, private Private) snapshot {
	s := snapshot{
		session: session, zone: session.Zone(), checkups: r.checkups, Private: private,
		derived: map[string]lentTable{}, views: r.shownViews(),
	}
	s.materialized = *r.rollups.views.Load()
	if s.Uncommitted != nil && s.Uncommitted.Views != nil {
		s.views = s.Uncommitted.Views
	}
	r.lease(&s)
	return s
}

func (r *Runner) lease(s *snapshot) {
	if s.Pin.Held() {
		s.stored, s.latest = s.Pin.stored.Again(), r.store.Head().Tables.Within(r.limit)
	} else {
		s.stored = r.store.SnapshotWithin(r.limit, r.HasView)
	}
}

func (s *snapshot) close() {
	s.stored.Leave() // first, since the store may close once the last session has
	s.session.Close()
}

func (s *snapshot) lookup(name string) *schema.Table {
	if t := cmp.Or(s.local(name), derivedTable(name), s.storedTable(name)); t != nil {
		return t
	}
	return s.metricsView(name)
}

func (s *snapshot) storedTable(name string) *schema.Table {
	if s.Uncommitted != nil {
		if t, defined := s.Uncommitted.Defined[schema.FoldCase(name)]; defined {
			return t
		}
	}
	t := s.definitions().ByName(name)
	if t != nil || s.past != nil {
		return t
	}
	// A table that was made after a pinned snapshot has no rows in it. One that was renamed has its old name there.
	t = s.latest.ByName(name)
	if t != nil && !s.stored.Had(t) {
		return t
	}
	return nil
}

func (s *snapshot) fleet() recency.Fleet {
	return recency.Fleet{Registry: s.cut.Sources, Tables: s.definitions(), Now: recency.At(s.clock())}
}

// resolve adds the tables with these names.
func (s *snapshot) resolve(names []string) error {
	for _, name := range names {
		t := s.lookup(name)
		if t == nil {
			return cmp.Or(s.errTooNew(name), refusal.Errorf(refusal.NoTable,
				"there is no table %s; SHOW TABLES lists them", refusal.Excerpt(name)))
		}
		if t.Parts != nil {
			s.resolveMetrics(t)
		} else if !slices.Contains(s.tables, t) {
			s.tables = append(s.tables, t)
		}
	}
	return nil
}

// gather finds the files of the stored tables at the cut, and the rows of the derived ones.
func (s *snapshot) gather(ctx context.Context, stats *Stats) error {
	for _, t := range s.tables {
		if s.isLocal(t) || !s.needsRows(t) {
			continue
		}
		if (t == sourcesTable || t == sourceTablesTable) && s.cut.Sources.Missing() != nil {
			return s.cut.Sources.Missing()
		}
		if rows := s.derive(t); rows != nil {
			s.derived[t.Name] = lentTable{t, rows.Columns, s.session.ReadRows(rows)}
			continue
		}
		planned, err := s.scan(ctx, s.want(ctx, t), stats)
		if err != nil {
			return err
		}
		s.scans = append(s.scans, scan{Scan: planned, table: t})
	}
	return nil
}

// want returns what the query needs of a stored table.
func (s *snapshot) want(ctx context.Context, t *schema.Table) storage.Want {
	want := storage.Want{Table: t}
	if s.plan != nil && len(s.reported) == 0 {
		if want.Where, want.Last = s.plan.Condition(t), s.plan.Last(t); s.behindMetrics(t) {
			s.narrowByMetrics(ctx, &want)
		}
	}
	return want
}

// bind makes each table's name stand for its rows at the cut.
func (s *snapshot) bind(session *engine.Session, withSeq bool) error {
	views := map[string]string{}
	for name, d := range s.derived {
		views[name] = "FROM " + marking(d.from, s.markOf(d.table, session), d.columns)
	}
	for _, scan := range s.scans {
		scan.mark = s.markOf(scan.table, session)
		r := reading{scan, session, withSeq, nil}
		if session == s.session {
			s.addViews(views, r)
		} else { // a report's probes are not narrowed by a search
			r.search = nil
			views[scan.table.Name] = r.sql()
		}
	}
	hasSamples := func(sc scan) bool { return sc.table == s.metrics.Parts.Samples }
	if s.metrics != nil && slices.ContainsFunc(s.scans, hasSamples) { // planning has a session before that
		s.addMetricsViews(views, session, withSeq)
	}
	for _, m := range s.rolled {
		if session == s.session && m.rest.Scan != nil {
			views[m.name] = s.rolledSQL(m)
		}
	}
	for _, l := range s.locals {
		views[l.table.Name] = l.sql(withSeq)
	}
	for name, sql := range views {
		if err := session.Bind(name, sql); err != nil {
			return err
		}
	}
	return s.bindChanges(session)
}

// beside returns a second session on the snapshot.
func (s *snapshot) beside(ctx context.Context) (report.Session, error) {
	session, err := s.session.Beside(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.bind(session, s.query.tree.UsesSeq); err != nil {
		session.Close()
		return nil, err
	}
	if len(s.rolled) > 0 {
		return &probing{Session: session, s: s}, nil
	}
	return session, nil
}

// scan plans a read of a stored table at the cut.
func (s *snapshot) scan(ctx context.Context, want storage.Want, stats *Stats) (_ *storage.Scan, err error) {
	want.Cut = s.cut
	same := func(written *schema.Table) bool { return written.ID == want.Table.ID }
	if s.Uncommitted != nil && slices.ContainsFunc(s.Uncommitted.Tables, same) {
		if want.Own, err = s.Uncommitted.Body(); err != nil {
			return nil, err
		}
	}
	planned, err := s.stored.Scan(ctx, want)
	if err != nil {
		return nil, err
	}
	stats.Skipped += planned.Skipped.Files
	for stage, size := range s.stored.Stages(want.Table, s.cut) {
		stats.Files.add(stage, max(1, int(size.Files)))
	}
	return planned, nil
}
