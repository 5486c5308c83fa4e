package query

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const (
	// hurryFactor is how much slower a query can be for sharing the cores.
	// One whose target allows for that is in no hurry.
	hurryFactor = 10
	// A query can always spare 1/courtesy of its target:
	// sharing the cores with a short one would cost it about as much as waiting.
	courtesy = 8
	// longQuery is the time from which a query is worth stopping for others.
	// unhurried is the deadline of one that has none.
	longQuery = 30 * time.Millisecond
	unhurried = 24 * time.Hour
	// A query with a target and no bound is as fresh as the pipeline lets it be, so the pipeline aims at this for it.
	impliedStaleness = time.Minute
)

// timing is what an answer has to do with time: it tells the scheduler of the query, and teaches its model.
type timing struct {
	store  *storage.Store
	began  time.Time
	shape  cost.Shape
	chosen option
	ended  bool
	// unhurry is nil unless the query has claimed the cores.
	unhurry func()
	// These are nil unless it is a long one.
	giveWay func(context.Context)
	vacate  func()
}

// start decides who gives way to whom: a query does to those that are due before it, for as long as it can spare.
func (t *timing) start(target time.Duration, model cost.Query, session *engine.Session) {
	predicted, slack := t.chosen.predicted, unhurried
	if target == 0 {
		target = unhurried
	} else if slack = max(target/courtesy,
		target-time.Duration(model.Margin*float64(predicted))); hurryFactor*predicted > target {
		t.unhurry = t.store.Cores().Hurry(t.began.Add(target))
	}
	if predicted >= longQuery {
		t.giveWay = t.store.Cores().Begin(t.began.Add(target), slack).GiveWay
		session.GiveWay(t.giveWay)
		t.vacate = t.store.Cores().Occupy()
	}
}

// leaveCores is called at the first row. From there on a query mostly waits for its client.
func (t *timing) leaveCores() {
	if t.vacate != nil {
		t.vacate()
		t.vacate = nil
	}
}

// end is called when the rows end, or are abandoned with an error or none.
func (t *timing) end(whole bool, err error) {
	if t.unhurry != nil {
		t.unhurry()
	}
	t.leaveCores()
	// A query that timed out would have taken at least as long.
	took := time.Since(t.began)
	if !t.ended && t.shape != 0 &&
		(whole || err != nil && refusal.CodeOf(err) == refusal.Timeout && took > t.chosen.predicted) {
		t.store.Models().LearnQuery(t.shape, t.chosen.reading, took)
	}
	t.ended = true
}

// Next moves to the next row. When it returns false, check Err.
func (a *Answer) Next() bool {
	if a.Rows.Next() {
		a.timing.leaveCores()
		return true
	}
	a.timing.end(a.Err() == nil, a.Err())
	return false
}

// MissedTarget reports whether an answer that took so long to deliver was too slow for its request.
func (a *Answer) MissedTarget(took time.Duration) bool {
	return a.request.TargetLatency > 0 && took > a.request.TargetLatency
}

// demand returns a query as the scheduler sees it.
func demand(request Request, p parsed, reported []parsed) schedule.Query {
	q := schedule.Query{
		SQL: request.SQL, Demand: schedule.Demand{
			Shape: cost.Shape(p.tree.Shape), MaxStaleness: request.MaxStaleness, TargetLatency: request.TargetLatency,
		},
	}
	if q.MaxStaleness == AnyStaleness {
		q.MaxStaleness = impliedStaleness
	}
	for _, p := range append([]parsed{p}, reported...) {
		for _, name := range p.tree.Tables {
			name = schema.FoldCase(name)
			if derivedTable(name) == nil && !slices.Contains(q.Tables, name) {
				q.Tables = append(q.Tables, name)
			}
		}
	}
	return q
}

// Demand returns a request as the scheduler sees it. Its tables need not exist.
func (r *Runner) Demand(ctx context.Context, request Request) (schedule.Query, error) {
	session, err := r.engine.Session(ctx)
	if err != nil {
		return schedule.Query{}, err
	}
	s := &snapshot{stored: r.store.Snapshot(), session: session}
	defer s.close()
	if s.query, err = r.parse(s, request.SQL); err != nil {
		return schedule.Query{}, err
	}
	reported, err := r.parseReported(s)
	return demand(request, s.query, reported), err
}

// noteDemand leaves out what only looks at the system, and the progressive answers for which nobody set a time.
func (a *Answer) noteDemand() {
	s := &a.snapshot
	if !a.request.Derived && !a.ReadsLocal() && s.past == nil &&
		(a.request.Progress == 0 || a.request.TargetLatency > 0) &&
		slices.ContainsFunc(s.tables, func(t *schema.Table) bool { return !t.IsSystem() }) {
		a.timing.store.Pipeline().NoteQuery(demand(a.request, s.query, s.reported))
	}
}
