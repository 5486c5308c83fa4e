package watch

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// maxRunning keeps watches from taking all of the engine's sessions.
	maxRunning = 8
	// maxSlow of those may be first runs, or of queries that last took longer than slowRun.
	// The rest are for quick ones.
	maxSlow = 6
	slowRun = time.Second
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
		if w.rest(rest) != nil || again == nil && w.park() {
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

func (w *watch) rest(d time.Duration) error {
	w.all.resting.Add(1)
	defer w.all.resting.Add(-1)
	return bell.Sleep(w.life, d)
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

// finish ends a run. It returns how long to rest, and for a query that uses the time, when to run it unasked.
func (w *watch) finish(err error, took time.Duration) (rest time.Duration, again <-chan time.Time) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.busy, w.ranAt = false, time.Now()
	if err != nil && !w.compiled() && !w.closed() {
		w.failure = err
		for _, s := range w.subscribers {
			bell.Signal(s.wake)
		}
	}
	if w.current() && !w.hungry() {
		w.waiting = time.Time{}
	}
	if !poll(w.ready) {
		close(w.ready)
	}
	if w.program != nil {
		return took, nil
	} else if w.compiled() {
		return 0, nil
	}
	patience, period := time.Duration(math.MaxInt64), time.Duration(math.MaxInt64)
	for _, s := range w.subscribers {
		patience, period = min(patience, s.patience()), min(period, cmp.Or(s.MaxDelay, w.all.Tick))
	}
	if w.nature != nil && w.nature.Changing {
		again = time.After(period - min(took, period))
	}
	// All that are run over and over share half of one session's time, unless they would then wait more than a tick.
	// Those who only ask for changes within some time can have them gathered.
	share := took * time.Duration(1+2*w.all.resting.Load())
	return max(took, min(max(share, patience/4), w.all.Tick)), again
}

// refresh brings the answer up to date, and compiles the watch if it can.
func (w *watch) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, w.all.Timeout,
		refusal.Errorf(refusal.Timeout, "the query was cancelled at its timeout of %s", duration.Approx(w.all.Timeout)))
	defer cancel()
	job := w.begin()
	for ; job.nature == nil; job = w.begin() {
		if err := w.inspect(ctx); err != nil {
			return err
		}
	}
	switch {
	case job.idle:
		return nil
	case job.compiled:
		r, err := w.analyse(ctx, job.nature, w.clock(job.nature), nil)
		if err == nil {
			w.publish(r)
		}
		return err
	case job.columns == nil:
	case w.compile(ctx, job.nature, job.columns, nil) == nil:
		return nil
	case job.nature.Columns != nil && job.nature.Arithmetic != nil: // which has no listing
		w.all.locked(func() {
			w.unusual = true
			w.reset(0)
		})
		return w.refresh(ctx)
	}
	r, err := w.ask(ctx, job.nature)
	if err != nil {
		return err
	}
	if w.publish(r); !job.compile {
		return nil
	}
	if err = w.compile(ctx, job.nature, r.columns, &r); err == nil {
		w.queries().Learn(ctx, w.all.forms, w.sql, w.params, r.columns)
	}
	w.all.locked(func() {
		if w.nature != job.nature {
			return
		}
		w.columns = r.columns
		if err != nil && !w.compiled() {
			w.noteFailure(err)
		}
	})
	return nil
}

// job is what a run has to do.
type job struct {
	// nature is nil if the query has to be inspected first.
	nature *query.Nature
	// A watch that is compiled only needs its sources analysed. compile is set if it is to try.
	compiled, compile bool
	// idle is set if the rows that its summary lacks are on their way. A run would only hold those up.
	idle bool
	// columns is nil unless it may be able to without the engine.
	columns []engine.Column
}

// begin makes sure that the hub sees every upload that could change the answer from now on.
func (w *watch) begin() (j job) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.program == nil && w.uses != nil && w.nature.Columns != nil && w.nature.Arithmetic.Finding == nil {
		w.endUses() // it has been shed
		w.nature = nil
	}
	if w.nature == nil {
		return j
	}
	poll(w.kicked)
	w.freeze()
	if w.busy, w.skips = true, w.skips-1; w.compiled() {
		return job{nature: w.nature, compiled: true}
	}
	if w.nature.Changing {
		w.waiting = cmp.Or(w.waiting, time.Now())
	}
	if w.hungry() {
		return job{nature: w.nature, idle: true}
	}
	w.all.stats.Queries++
	j.nature, j.compile = w.nature, w.mayCompile && w.skips < 0
	if j.compile && w.fails == 0 && w.digest == nil && (w.uses == nil || w.nature.Arithmetic.Finding != nil) {
		j.columns = w.columns
	}
	return j
}

// clock returns the now() for a query whose window slides, and for any other the zero time.
func (w *watch) clock(nature *query.Nature) (now time.Time) {
	if nature.Slides() {
		now = w.all.store.Now().Truncate(time.Microsecond)
	}
	return now
}

// result is one run of the query. That of an analysis has no answer.
type result struct {
	*answer
	asOf
	roster     recency.Roster
	exceptions uint64
}

func (w *watch) resultOf(a query.Analysis, now time.Time) result {
	r := result{asOf: asOf{a.Seq, now, a.Sources, a.Relevant}, roster: a.Sources.Roster()}
	r.exceptions, _ = w.all.reports.exceptionsOf(r.asOf, w.all.store.Now())
	return r
}

// recovering is deferred around queries. The engine is not trusted to fail only by errors, and this is no request's
// goroutine.
func recovering(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("the query failed: %v", fault)
	}
}

func (w *watch) ask(ctx context.Context, nature *query.Nature) (r result, err error) {
	defer recovering(&err)
	w.all.locked(func() { w.all.stats.Runs++ })
	request := query.Request{SQL: w.sql, Params: w.params, Report: report.Options{Mode: report.Joint}}
	if request.Now = w.clock(nature); nature.Loose {
		request.Pin = &query.Pin{}
		defer request.Pin.Release()
	}
	a, err := w.queries().Run(ctx, request)
	if err != nil {
		return r, err
	}
	defer a.Close()
	r = w.resultOf(a.Analysis(), request.Now)
	r.answer, err = w.readWithMargin(ctx, request, a, nature)
	return r, err
}

// analyse is as in package query.
func (w *watch) analyse(
	ctx context.Context, nature *query.Nature, now time.Time, read func(*storage.Snapshot, storage.Cut) error,
) (r result, err error) {
	defer recovering(&err)
	a, err := w.queries().Analyse(ctx, nature, w.sql, w.params, now, read)
	if err != nil {
		return r, err
	}
	return w.resultOf(a, now), nil
}

func (w *watch) publish(r result) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	switch {
	case w.closed():
	case w.compiled():
		w.setRelevant(r)
	case r.answer != nil && r.seq >= w.frozen.seq:
		since := cmp.Or(w.waiting, time.Now())
		if w.waiting = (time.Time{}); w.touched > r.seq {
			w.waiting = time.Now()
		}
		w.answer, w.frozen, w.failure = r.answer, r.asOf, nil
		w.setRelevant(r)
		w.offer(nil, since)
	}
}
