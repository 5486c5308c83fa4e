// Package query answers a query from a snapshot of the store, with its recency report.
//
// It chooses the snapshot, binds each table's name to that snapshot's files, and runs
// the user's SQL as it was typed. Rows and report come from the same snapshot.
package query

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/query/trino"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

const (
	defaultMemoryBytes = 1 << 30
	spillBytes         = 32 << 30
	// Besides its Patience, an analysis may take patienceFactor times as long as a scan of a column of the tables.
	defaultPatience = 700 * time.Millisecond
	patienceFactor  = 200
)

// Runner runs queries on a store.
type Runner struct {
	store            *storage.Store
	engine           *engine.Engine
	parsed           parseCache
	plans            cache.LRU[string, *lookupPlan]
	series           cache.LRU[string, *seriesPlan]
	seriesBytes      *semaphore.Weighted
	views            *atomic.Pointer[map[string]string]
	viewsWithin      cache.LRU[string, viewsWithin]
	filters          report.Filters
	checkups         cache.LRU[checkupKey, *checkup]
	leeway, patience time.Duration
	trino            *trino.Client
	// zoneless has the views that are the same in every zone, by their queries and the definitions of their tables.
	zoneless cache.LRU[string, struct{}]
	rollups  *rollups
	log      *slog.Logger
	// limit is all that differs in the runners that Within makes.
	limit schema.Limit
}

// Options configure a runner. The zero value of each gives its default.
type Options struct {
	// MemoryBytes is shared by all running queries.
	MemoryBytes int64
	// A fresher snapshot is preferred if it costs at most a tenth more, or at most Leeway more.
	Leeway time.Duration
	// Patience is how long the probes for a report on small tables may take.
	Patience time.Duration
	// Trino is nil unless the store is in a cluster that has one.
	Trino *trino.Client
	Log   *slog.Logger
}

// NewRunner starts a runner.
func NewRunner(s *storage.Store, options Options) (*Runner, error) {
	memoryBytes := cmp.Or(options.MemoryBytes, defaultMemoryBytes)
	e, err := engine.Open(engine.Config{
		MemoryBytes: memoryBytes,
		ScratchDir:  s.ScratchDir(),
		SpillBytes:  spillBytes,
		ReadDirs:    []string{s.TablesDir(), s.ScratchDir()},
		Qualified:   qualifiedNames(),
		Macros: append([]string{
			sqltree.UnderFunction + "(path, root) AS " + schema.UnderSQL, sqltree.SearchedMacro, engine.QuickTrunc,
			sqltree.CompletenessMacro, sqltree.QuantileMacro,
		}, sqltree.CounterMacros...),
		Log: options.Log,
	})
	if err != nil {
		return nil, err
	}
	r := &Runner{
		store: s, engine: e, trino: options.Trino,
		leeway: cmp.Or(options.Leeway, defaultLeeway), patience: cmp.Or(options.Patience, defaultPatience),
		parsed: newParseCache(), plans: cache.New[string, *lookupPlan](maxPlans), filters: report.NewFilters(),
		series: cache.New[string, *seriesPlan](maxPlans), seriesBytes: semaphore.NewWeighted(memoryBytes / 4),
		checkups: cache.New[checkupKey, *checkup](maxCheckups), zoneless: cache.New[string, struct{}](maxZoneless),
		views: new(atomic.Pointer[map[string]string]), viewsWithin: cache.New[string, viewsWithin](maxLimits),
	}
	r.rollups, r.log = newRollups(), cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	r.SetViews(nil)
	return r, nil
}

// Close waits until every Answer is closed, and stops the engine.
func (r *Runner) Close() { r.engine.Close() }

// EnginePID returns the process ID that the engine has, or last had.
func (r *Runner) EnginePID() int { return r.engine.PID() }

// Run starts a query, which is cancelled when ctx ends.
func (r *Runner) Run(ctx context.Context, request Request) (*Answer, error) {
	request.Asked = cmp.Or(request.Asked, time.Now())
	if request.Engine == Trino {
		if a, err := r.runOnTrino(ctx, request); !errors.Is(err, errSessionsOwn) {
			return a, err
		}
		request.Engine = LocalEngine
	}
	if a := r.Lookup(ctx, request); a != nil {
		return a, nil
	}
	a, err := r.runSeries(ctx, request)
	if errors.Is(err, series.ErrDeclined) {
		a, err = r.runOnEngine(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	a.noteDemand()
	request.Pin.take(a)
	return a, nil
}

func (r *Runner) runOnEngine(ctx context.Context, request Request) (*Answer, error) {
	a, err := r.open(ctx, request, false)
	if err != nil {
		return nil, err
	}
	plan, template := r.planLookup(&a.snapshot, request)
	if err := a.start(ctx, request, func() error { return a.run(ctx) }); err != nil {
		a.timing.end(false, err)
		if a.Close(); a.refusesRollups(err) {
			request.unrolled = true
			return r.runOnEngine(ctx, request)
		}
		return nil, err
	}
	if a.Columns = a.snapshot.named(request.SQL, a.Columns); plan != nil {
		plan.columns = a.Columns
		r.plans.Add(template, plan)
	}
	r.planSeries(ctx, a)
	return a, nil
}

// begin returns an answer that has the store's present state, and the time at which it was asked for.
func (r *Runner) begin(ctx context.Context, request Request) (*Answer, time.Time, error) {
	began := time.Now()
	// The time is read first, so that the snapshot has every upload acknowledged by then.
	now, lag, err := r.reach(ctx, request)
	if err != nil {
		return nil, now, err
	}
	session, err := r.session(ctx, request)
	if err != nil {
		return nil, now, err
	}
	a := &Answer{
		request: request, snapshot: r.newSnapshot(session, request.Private),
		timing: timing{store: r.store, began: began},
	}
	a.snapshot.lag = lag
	if err := a.snapshot.rewind(request.AsOf); err != nil {
		a.Close()
		return nil, now, err
	}
	if past := a.snapshot.past; past != nil {
		a.request.Now = past.Time
	}
	return a, now, nil
}

// open returns an answer that has its snapshot, and no report or rows yet.
func (r *Runner) open(ctx context.Context, request Request, explain bool) (_ *Answer, err error) {
	a, now, err := r.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	s, session := &a.snapshot, a.snapshot.session
	if err := r.parseAll(s, request.SQL); err != nil {
		return nil, err
	}
	if err := r.checkViews(s); err != nil {
		return nil, err
	}
	if err := r.stopClock(s, a.request.Now); err != nil {
		return nil, err
	}
	if err := r.take(ctx, a, request, now); err != nil {
		return nil, err
	}
	if s.query.tree.UsesClock {
		if s.now, err = session.StopClock(); err != nil {
			return nil, err
		}
	}
	if s.readsStored() && !request.Unpruned {
		s.plan = s.reporter.Plan(ctx, s.question(request))
	}
	if err := r.gather(ctx, a, explain); err != nil {
		return nil, err
	}
	if len(s.reported) > 0 {
		if err := s.bindReported(ctx, s.query.tree.Reported, s.reported, request.Report, explain); err != nil {
			return nil, err
		}
	}
	if err := a.edit(ctx); err != nil {
		return nil, err
	}
	if !explain && !request.Unpruned {
		if err := s.planPaths(); err != nil {
			return nil, err
		}
	}
	if err := s.bind(session, s.query.tree.UsesSeq); err != nil {
		return nil, err
	}
	if err := s.query.tree.CheckStrings(session, request.Params); err != nil {
		return nil, err
	}
	return a, nil
}

// gather finds what an answer reads: rows, and the groups of any rollups.
func (r *Runner) gather(ctx context.Context, a *Answer, explain bool) error {
	if err := r.planRollups(ctx, a); err != nil {
		return err
	}
	if err := a.snapshot.gather(ctx, &a.Stats); err != nil {
		return err
	}
	for _, m := range a.snapshot.rolled {
		if err := r.gatherRolled(ctx, a, m, !explain); err != nil {
			return err
		}
	}
	return a.snapshot.gatherChanges(ctx, a.request.Params)
}

// stopClock has the query's now() give a time, unless that is zero.
func (r *Runner) stopClock(s *snapshot, now time.Time) error {
	if now.IsZero() || !s.query.tree.UsesClock {
		return nil
	}
	sql, err := s.query.tree.Edited(s.session, s.query.tree.StoppedClock(now, s.lookup))
	if err != nil {
		return err
	}
	views := s.query.views
	s.query, err = parse(s.session, sql)
	s.query.views = views
	return err
}

// edit makes the SQL that the engine runs.
func (a *Answer) edit(ctx context.Context) error {
	s := &a.snapshot
	searches, err := s.planSearches(ctx, a.request.Params)
	if err != nil {
		return err
	}
	counters, err := s.query.tree.CounterEdits(s.session, s.lookup)
	if err != nil {
		return err
	}
	merges, err := s.rollupEdits()
	if err != nil {
		return err
	}
	shares, err := s.planCompleteness(ctx, a.request)
	edits := slices.Concat(searches, shares, counters, merges)
	s.sql, a.Stats.Indexed = s.query.sql, searches != nil
	if err != nil || len(edits) == 0 {
		return err
	}
	s.sql, err = s.query.tree.Edited(s.session, edits)
	return err
}

// reach has the store catch up with its cluster, as far as a request needs.
func (r *Runner) reach(ctx context.Context, request Request) (now time.Time, lag time.Duration, err error) {
	if err := r.awaitPast(ctx, request.AsOf); err != nil {
		return now, 0, err
	}
	return r.store.Reach(ctx, cmp.Or(request.Asked, time.Now()), request.Tolerance(r.store.Head().Seq))
}

// parseAll gives a snapshot its queries and their tables.
func (r *Runner) parseAll(s *snapshot, sql string) (err error) {
	if s.query, err = r.parse(s, sql); err != nil {
		return err
	}
	if s.reported, err = r.parseReported(s); err != nil {
		return err
	}
	for _, q := range slices.Concat([]parsed{s.query}, s.reported) {
		if err := s.resolve(q.tree.Tables); err != nil {
			return err
		}
	}
	if err := s.resolveChanges(); err != nil {
		return err
	}
	if err := s.resolveExpired(); err != nil {
		return err
	}
	return s.checkPrivate()
}

// take chooses the answer's cut.
func (r *Runner) take(ctx context.Context, a *Answer, request Request, now time.Time) error {
	s := &a.snapshot
	since, err := s.latestSince(request.Params)
	if request.After = max(request.After, since); err != nil {
		return err
	}
	if s.past != nil && (s.readsStored() || len(s.query.views) > 0) {
		return r.takePast(ctx, a, now)
	}
	if s.Pin.Held() && request.After > s.Pin.cut.Seq {
		return refusal.Errorf(refusal.InTransaction, "upload %d is after the transaction's snapshot, which is at %d",
			request.After, s.Pin.cut.Seq)
	}
	if err := s.stored.Require(request.After); err != nil {
		return err
	}
	if s.readsStored() { // the others, such as the VALUES of an INSERT, would only crowd the models
		a.timing.shape = cost.Shape(s.query.tree.Shape)
	}
	model := r.store.Models().Query(a.timing.shape)
	chosen := choose(s.options(request, now, model), request, model, r.leeway)
	s.cut, a.timing.chosen, a.Stats.Predicted = s.stored.Narrow(chosen.Cut), chosen, chosen.predicted
	a.timing.start(request.TargetLatency, model, s.session)
	a.Snapshot = r.describeCut(s, now)
	s.reporter = r.reporter(a, cost.Guess().Extra(chosen.reading))
	return nil
}

func (r *Runner) describeCut(s *snapshot, now time.Time) Snapshot {
	asOf := now.Add(-s.lag)
	switch {
	case !s.cut.LeftOut.IsZero():
		asOf = s.cut.LeftOut
	case s.Pin.Held() && r.store.Head().Seq > s.cut.Seq:
		asOf = s.Pin.taken
	}
	return Snapshot{Seq: s.cut.Seq, AsOf: asOf, Staleness: now.Sub(asOf)}
}

// reporter returns that of an answer whose tables take so many seconds to scan.
func (r *Runner) reporter(a *Answer, scan float64) report.Reporter {
	s := &a.snapshot
	return report.Reporter{
		Connect: s.beside, Table: s.lookup, Sources: s.fleet(), AsOf: recency.At(a.Snapshot.AsOf),
		Filters: r.filters, Zone: s.zone.String(), Clocks: s.zone.Clocks(),
		Patience: r.patience + time.Duration(patienceFactor*scan*float64(time.Second)),
	}
}
