package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxSkips bounds how many runs go by without a listing, after listings that were of no use.
const maxSkips = 16

// run runs the query for as long as there is a reason to. It then ends, since every
// collection would have to go through ten thousand idle goroutines.
func (w *watch) run(ctx context.Context) {
	for {
		places := []chan struct{}{w.slow, w.running}
		if w.quick {
			places = places[1:]
		}
		took, err := w.refreshIn(ctx, places)
		if w.quick = took <= slowRun; ctx.Err() != nil {
			return
		}
		rest, again := w.finish(err, took)
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		if again == nil && w.park() {
			return
		}
		select {
		case <-w.kicked:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

func (w *watch) park() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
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

// errOvertaken is for work that an upload or a definition has made useless. Another run is on its way.
var errOvertaken = errors.New("rows join and leave faster than they can be listed")

// finish ends a run. It returns how long to rest, so that no watch takes more than
// half of a session's time, and for a query that uses the time, when to run it unasked.
func (w *watch) finish(err error, took time.Duration) (rest time.Duration, again <-chan time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy, w.pending, w.ranAt = false, nil, time.Now()
	if err != nil && w.program == nil && !w.closed() {
		w.failure = err
		for _, s := range w.subscribers {
			signal(s.wake)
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
		patience, period = min(patience, s.patience()), min(period, cmp.Or(s.MaxDelay, w.Tick))
	}
	if w.nature != nil && w.nature.Changing {
		again = time.After(period - min(took, period))
	}
	// Those who only ask for changes within some time can have them gathered.
	if w.program == nil {
		return max(took, min(patience/4, w.Tick)), again
	}
	return took, again
}

// refresh runs the query, publishes its answer, and compiles it if it can.
func (w *watch) refresh(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, w.Timeout,
		refusal.Errorf(refusal.Timeout, "the query was cancelled at its timeout of %s", duration.Approx(w.Timeout)))
	defer cancel()
	nature, compile, err := w.begin(ctx)
	if err != nil {
		return err
	}
	result, err := w.ask(ctx, nature)
	if err != nil {
		return err
	}
	w.publish(result)
	if !compile {
		return nil
	}
	l, err := w.list(ctx, nature.Arithmetic)
	if err == nil {
		if err := w.reach(ctx, l.seq); err != nil {
			return err
		}
	} else {
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	if err == nil && w.nature == nature && w.uses != nil {
		err = w.install(l, result)
	}
	w.noteCompilation(err)
	return nil
}

// begin makes sure that the hub sees every upload that could change the answer from now on.
func (w *watch) begin(ctx context.Context) (nature *query.Nature, compile bool, err error) {
	for w.mu.Lock(); w.nature == nil; w.mu.Lock() {
		w.mu.Unlock()
		if err := w.inspect(ctx); err != nil {
			return nil, false, err
		}
	}
	defer w.mu.Unlock()
	poll(w.kicked)
	w.freeze()
	if w.busy, w.skips = true, w.skips-1; w.nature.Changing {
		w.waiting = cmp.Or(w.waiting, time.Now())
	}
	w.stats.Queries++
	if compile = w.uses != nil && w.program == nil && w.skips < 0; compile && w.nature.Arithmetic.Tally {
		w.pending = []change{}
	}
	return w.nature, compile, nil
}

// inspect sets the nature, unless a definition changes meanwhile.
func (w *watch) inspect(ctx context.Context) error {
	w.mu.Lock()
	viewChanges := w.viewChanges
	w.mu.Unlock()
	nature, err := w.queries.Inspect(ctx, w.sql, w.params)
	if err != nil {
		return err
	}
	why := nature.Why
	var uses []*use
	if a := nature.Arithmetic; a != nil {
		for i := range a.Occurrences {
			u := newUse(a, i, w)
			if uses = append(uses, u); why == "" {
				if err := w.beginUse(ctx, u); err != nil && !errors.Is(err, errRedefined) {
					why = err.Error()
				}
			}
		}
	}
	if err = w.reach(ctx, w.store.Head().Seq); err != nil {
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	outdated := nature.ReadsViews && w.viewChanges != viewChanges ||
		slices.ContainsFunc(nature.Tables, func(t *schema.Table) bool { return t.ID >= 0 && w.head.Tables.ByID(t.ID) != t })
	w.uses = uses
	if slices.ContainsFunc(uses, func(u *use) bool { return u.mirror == nil }) || outdated || w.closed() {
		w.release()
	}
	if err = errors.Join(err, context.Cause(ctx)); err == nil && !outdated && (w.uses != nil || why != "") {
		w.nature, w.why, w.skips, w.fails = nature, why, 0, 0
	} else {
		w.release()
	}
	return err
}

// result is one run of the query.
type result struct {
	*answer
	standing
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
	a, err := w.queries.Run(ctx, query.Request{SQL: w.sql, Params: w.params, Report: report.Options{Mode: report.Joint}})
	if err != nil {
		return r, err
	}
	defer a.Close()
	r.standing, r.roster = standing{a.Snapshot.Seq, a.Sources(), a.Relevant}, a.Sources().Roster()
	r.exceptions = r.exceptional(w.seed, w.store.Now())
	r.answer, err = readAnswer(a, nature)
	return r, err
}

func (w *watch) publish(r result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.closed():
	case w.program != nil:
		w.setRelevant(r) // that is all that the run was for
	case r.seq >= w.frozen.seq:
		since := cmp.Or(w.waiting, time.Now())
		if w.waiting = (time.Time{}); w.touched > r.seq {
			w.waiting = time.Now()
		}
		w.answer, w.frozen, w.failure = r.answer, r.standing, nil
		w.setRelevant(r)
		w.offer(nil, since)
	}
}

// noteCompilation decides when to try again, after a listing that gave an error or a program.
func (w *watch) noteCompilation(err error) {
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
