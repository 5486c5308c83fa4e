package query

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// A query as of the past has that time's tables, rows and sources, and its clock. All else is as for any other.

// commitTime is longer than an upload takes from being given its time to being visible.
const commitTime = time.Minute

// ParseAsOf reads a seq, a time, or a time ago.
func ParseAsOf(text string, now time.Time, clocks schema.Clocks) (*storage.AsOf, error) {
	seq, err := strconv.ParseUint(text, 10, 63)
	if err == nil {
		return &storage.AsOf{Seq: schema.Seq(seq)}, nil
	}
	at, err := recency.ParseInstant(text, now, clocks)
	if err != nil {
		return nil, refusal.Errorf(refusal.BadRequest,
			"%s is not a seq, a time such as 2006-03-15T03:00:00Z, or a time ago such as -2h", refusal.Excerpt(text))
	}
	// The zero time would be taken for none.
	return &storage.AsOf{Time: max(at, 0).Time()}, nil
}

// Find returns the moment of the past that a query would have.
func (r *Runner) Find(ctx context.Context, asOf storage.AsOf) (storage.Moment, error) {
	if _, _, err := r.reach(ctx, Request{AsOf: &asOf}); err != nil {
		return storage.Moment{}, err
	}
	v := r.store.SnapshotWithin(r.limit, r.HasView)
	defer v.Leave()
	return v.Find(asOf)
}

// awaitPast keeps an upload that is being written from changing, a moment later, the answer as of a recent time.
func (r *Runner) awaitPast(ctx context.Context, asOf *storage.AsOf) error {
	if asOf == nil || r.store.Now().Sub(asOf.Time) > commitTime {
		return nil
	}
	return r.store.AwaitCommits(ctx)
}

// rewind moves a snapshot to a moment, unless that is nil. A transaction's own writes came later.
func (s *snapshot) rewind(asOf *storage.AsOf) error {
	if asOf == nil {
		return nil
	}
	m, err := s.stored.Find(*asOf)
	s.past, s.Uncommitted = &m, nil
	return err
}

// definitions returns the stored tables as the query has them.
func (s *snapshot) definitions() schema.Tables {
	if s.past != nil {
		return s.past.Tables
	}
	return s.stored.Head().Tables
}

// clock returns the time at which the query is taken to run.
func (s *snapshot) clock() time.Time {
	if s.past != nil {
		return s.past.Time
	}
	return s.stored.Now()
}

// errTooNew explains that a name which has a table now had none at the query's moment, or returns nil.
func (s *snapshot) errTooNew(name string) error {
	if name = schema.FoldCase(name); name == schema.MetricsName {
		name = schema.Samples.Name
	}
	t := s.stored.Head().Tables.ByName(name)
	if s.past == nil || t == nil {
		return nil
	}
	return s.stored.Reaches(*s.past, []*schema.Table{t})
}

// takePast is take for a query as of the past.
func (r *Runner) takePast(ctx context.Context, a *Answer, now time.Time) error {
	s := &a.snapshot
	if clock := s.query.tree.RunningClock(); clock != "" {
		return refusal.Errorf(refusal.BadRequest, "as_of: %s would give the present time; use now()", clock)
	}
	if slices.Contains(s.tables, storageTable) {
		return refusal.Errorf(refusal.BadRequest, "as_of: %s has only the files of the present", storageTable.Name)
	}
	stored := slices.DeleteFunc(slices.Clone(s.tables), func(t *schema.Table) bool {
		return s.isLocal(t) || derivedTable(t.Name) != nil
	})
	cut, err := s.stored.CutAt(ctx, *s.past, stored)
	if err != nil {
		return err
	}
	s.cut = s.stored.Narrow(cut)
	if err := s.checkViewsKept(ctx); err != nil {
		return err
	}
	// It teaches the models nothing, but the cost of a fresh query is near enough to give way by.
	model := r.store.Models().Query(cost.Shape(s.query.tree.Shape))
	fresh := []option{{Cut: s.stored.Head()}}
	for _, t := range stored {
		s.addReadings(s.stored.Head().Tables.ByID(t.ID), fresh)
	}
	fresh[0].predicted = model.Time(fresh[0].reading)
	a.timing.chosen, a.Stats.Predicted = fresh[0], fresh[0].predicted
	a.timing.start(0, model, s.session)
	a.Snapshot = Snapshot{Seq: cut.Seq, AsOf: s.past.Time, Staleness: max(0, now.Sub(s.past.Time)), Past: true}
	s.reporter = r.reporter(a, cost.Guess().Extra(fresh[0].reading))
	return nil
}

// checkViewsKept refuses a view that had another query at the moment. One that was made since stands for its query.
func (s *snapshot) checkViewsKept(ctx context.Context) error {
	var views []view
	for _, q := range append([]parsed{s.query}, s.reported...) {
		views = append(views, q.views...)
	}
	if views == nil {
		return nil
	}
	if err := s.stored.Reaches(*s.past, []*schema.Table{schema.Views}); err != nil {
		return err
	}
	rows, err := s.stored.NamedRows(ctx, schema.Views, s.cut)
	for _, then := range rows {
		if slices.ContainsFunc(views, func(v view) bool {
			return v.name == schema.FoldCase(then.Name()) &&
				(v.sql != then.Text(schema.Views.Find("sql")) || s.lostTotals(v.name))
		}) {
			return refusal.Errorf(refusal.Gone, "as_of: view %s has been replaced since; "+
				"%s has its query of that time, if you read it with the same as_of", then.Name(), schema.Views.Name)
		}
	}
	return err
}

// lostTotals reports whether a view had totals of expired rows at the moment, which the one of today would not read.
func (s *snapshot) lostTotals(view string) bool {
	then := s.storedTable(schema.ExpiredTable(view))
	return then != nil && then.Outlives != "" && s.expiredTable(view) == nil
}
