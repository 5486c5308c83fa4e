package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// maxRunning keeps watches from taking all of the engine's sessions.
	maxRunning = 8
	// maxSlow of those may be first runs, or of queries that last took longer than slowRun.
	// The rest are for quick ones.
	maxSlow = 6
	slowRun = time.Second
	// maxSkips bounds how many runs go by without a listing, after listings that were of no use.
	maxSkips = 16
)

// run runs the query for as long as there is a reason to. It then ends, since every
// collection would have to go through ten thousand idle goroutines.
func (w *watch) run() {
	for {
		places := []chan struct{}{w.all.slow, w.all.running}
		if w.quick {
			places = places[1:]
		}
		took, err := w.refreshIn(w.life, places)
		if w.quick = took <= slowRun; w.life.Err() != nil {
			return
		}
		rest, again := w.finish(err, took)
		if bell.Sleep(w.life, rest) != nil || again == nil && w.park() {
			return
		}
		select {
		case <-w.kicked:
		case <-again:
		case <-w.life.Done():
			return
		}
	}
}

func (w *watch) park() bool {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.parked = len(w.kicked) == 0
	return w.parked
}

// refreshIn refreshes once it has a place in each semaphore.
func (w *watch) refreshIn(ctx context.Context, places []chan struct{}) (took time.Duration, err error) {
	for _, place := range places {
		select {
		case place <- struct{}{}:
			defer func() { <-place }()
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	began := time.Now()
	err = w.refresh(ctx)
	return time.Since(began), err
}

// finish ends a run. It returns how long to rest, so that no watch takes more than
// half of a session's time, and for a query that uses the time, when to run it unasked.
func (w *watch) finish(err error, took time.Duration) (rest time.Duration, again <-chan time.Time) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.busy, w.pending, w.ranAt = false, nil, time.Now()
	if err != nil && w.program == nil && !w.closed() {
		w.failure = err
		for _, s := range w.subscribers {
			bell.Signal(s.wake)
		}
	}
	if w.current() {
		w.waiting = time.Time{}
	}
	if !poll(w.ready) {
		close(w.ready)
	}
	patience, period := time.Duration(math.MaxInt64), time.Duration(math.MaxInt64)
	for _, s := range w.subscribers {
		patience, period = min(patience, s.patience()), min(period, cmp.Or(s.MaxDelay, w.all.Tick))
	}
	if w.nature != nil && w.nature.Changing {
		again = time.After(period - min(took, period))
	}
	// Those who only ask for changes within some time can have them gathered.
	if w.program == nil {
		return max(took, min(patience/4, w.all.Tick)), again
	}
	return took, again
}

// refresh runs the query, publishes its answer, and compiles it if it can.
func (w *watch) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, w.all.Timeout,
		refusal.Errorf(refusal.Timeout, "the query was cancelled at its timeout of %s", duration.Approx(w.all.Timeout)))
	defer cancel()
	nature, compile := w.begin()
	for ; nature == nil; nature, compile = w.begin() {
		if err := w.inspect(ctx); err != nil {
			return err
		}
	}
	result, err := w.ask(ctx, nature)
	if err != nil {
		return err
	}
	w.publish(result)
	if compile {
		w.noteCompilation(w.compile(ctx, nature, result))
	}
	return nil
}

// begin makes sure that the hub sees every upload that could change the answer from now on.
// It does nothing, and returns nil, if the query has to be inspected first.
func (w *watch) begin() (nature *query.Nature, compile bool) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.nature == nil {
		return nil, false
	}
	poll(w.kicked)
	w.freeze()
	if w.busy, w.skips = true, w.skips-1; w.nature.Changing {
		w.waiting = cmp.Or(w.waiting, time.Now())
	}
	w.all.stats.Queries++
	compile = w.uses != nil && w.program == nil && w.skips < 0
	if compile && w.nature.Arithmetic.Tally {
		w.pending = []change{}
	}
	return w.nature, compile
}

// inspect sets the nature, unless a definition changes meanwhile.
func (w *watch) inspect(ctx context.Context) error {
	follower, viewChanges := w.all.follower, w.all.viewChanges.Load()
	nature, err := w.queries().Inspect(ctx, w.sql, w.params)
	if err != nil {
		return err
	}
	for _, t := range nature.Tables {
		if err := follower.awaitTable(ctx, t); err != nil {
			return err
		}
	}
	why := nature.Why
	var uses []*use
	if a := nature.Arithmetic; a != nil {
		for i := range a.Occurrences {
			u := newUse(a, i, w)
			if uses = append(uses, u); why == "" {
				err := w.all.mirrors.begin(ctx, u)
				if err != nil && !errors.Is(err, errRedefined) {
					why = err.Error()
				}
			}
		}
	}
	// Or else the uploads that the first run already includes would have it run again.
	follower.catchUp(ctx, w.all.store.Head().Seq)
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	outdated := ctx.Err() != nil || nature.ReadsViews && w.all.viewChanges.Load() != viewChanges ||
		slices.ContainsFunc(nature.Tables, func(t *schema.Table) bool { return redefined(t, follower.head) })
	w.uses = uses
	if outdated || slices.ContainsFunc(uses, func(u *use) bool { return u.mirror == nil }) {
		w.release()
	}
	if !outdated && (w.uses != nil || why != "") {
		w.nature, w.why, w.skips, w.fails = nature, why, 0, 0
	}
	return context.Cause(ctx)
}

// result is one run of the query.
type result struct {
	*answer
	asOf
	roster     recency.Roster
	exceptions uint64
}

func (w *watch) ask(ctx context.Context, nature *query.Nature) (r result, err error) {
	// The engine is not trusted to fail only by errors, and this is no request's goroutine.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the query failed: %v", fault)
		}
	}()
	request := query.Request{SQL: w.sql, Params: w.params, Report: report.Options{Mode: report.Joint}}
	a, err := w.queries().Run(ctx, request)
	if err != nil {
		return r, err
	}
	defer a.Close()
	r.asOf, r.roster = asOf{a.Snapshot.Seq, a.Sources(), a.Relevant}, a.Sources().Roster()
	r.exceptions = w.all.reports.exceptionsOf(r.asOf, w.all.store.Now())
	r.answer, err = readAnswer(a, nature)
	return r, err
}

func (w *watch) publish(r result) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	switch {
	case w.closed():
	case w.program != nil:
		w.setRelevant(r) // that is all that the run was for
	case r.seq >= w.frozen.seq:
		since := cmp.Or(w.waiting, time.Now())
		if w.waiting = (time.Time{}); w.touched > r.seq {
			w.waiting = time.Now()
		}
		w.answer, w.frozen, w.failure = r.answer, r.asOf, nil
		w.setRelevant(r)
		w.offer(nil, since)
	}
}

// noteCompilation decides when to try again, after a listing that gave an error or a program.
func (w *watch) noteCompilation(err error) {
	if errors.Is(err, errRounding) {
		w.all.Log.Warn("a compiled watch differs from its query, and will not be compiled", "sql", w.sql)
	}
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	_, lasting := errors.AsType[lastingError](err)
	switch {
	case err == nil:
		w.why, w.fails = "", 0
	case lasting:
		w.why = err.Error()
		w.release()
	default:
		w.why, w.skips, w.fails = err.Error(), min(1<<min(w.fails, 8)-1, maxSkips), w.fails+1
	}
}

// lastingError is a reason not to compile that the next upload will not end.
type lastingError struct{ error }
