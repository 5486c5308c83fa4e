package watch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// maxSkips bounds how many runs go by without an attempt to compile, after attempts that were of no use.
	maxSkips = 16
	// After maxChurns programs in a row have failed, or lasted less than churnTime, a summary is cheaper.
	maxChurns, churnTime = 3, time.Second
)

// lastingError is a reason not to compile that the next upload will not end.
type lastingError struct{ error }

// compilation is what a watch knows of how its query compiles.
type compilation struct {
	// nature is nil until the query has been inspected, and why says why it is not compiled.
	nature *query.Nature
	why    string
	// columns are those of its answer, or nil until they are known.
	columns []engine.Column
	// uses tie a query that compiles to a program to its tables, whether or not it has one.
	uses    []*use
	program *program
	// summary may still be loading, and digest is nil until then.
	summary *summary
	digest  *digest

	// mayCompile is unset if no attempt is of any use.
	mayCompile   bool
	skips, fails int
	// churns is not counted once relays have asked for the program. unusual has its form passed over once.
	churns           int
	relayed, unusual bool
}

// compiled reports whether the hub keeps the answer up by itself.
func (c *compilation) compiled() bool { return c.program != nil || c.digest != nil && c.digest.live }

// hungry reports whether all that keeps its digest from an answer is a strip, which is on its way.
func (c *compilation) hungry() bool { return c.digest != nil && c.summary.hungry && !c.summary.starved }

// inspect sets the nature, unless a definition changes meanwhile.
func (w *watch) inspect(ctx context.Context) (err error) {
	ws := w.all
	var unusual bool
	ws.locked(func() { unusual, w.unusual = w.unusual, false })
	viewChanges, nature := ws.viewChanges.Load(), w.queries().Recognise(ws.forms, w.sql, w.params)
	if nature == nil || unusual {
		if nature, err = w.queries().Inspect(ctx, w.sql, w.params); err != nil {
			return err
		}
	}
	for _, t := range nature.Tables {
		if err := ws.follower.awaitTable(ctx, t); err != nil {
			return err
		}
	}
	// Or else the uploads that the first run already includes would have it run again.
	ws.follower.catchUp(ctx, ws.store.Head().Seq)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ctx.Err() != nil || nature.ReadsViews && ws.viewChanges.Load() != viewChanges ||
		slices.ContainsFunc(nature.Tables, func(t *schema.Table) bool { return redefined(t, ws.follower.head) }) {
		return context.Cause(ctx)
	}
	for i := 0; nature.Arithmetic != nil && i < len(nature.Arithmetic.Occurrences); i++ {
		w.uses = append(w.uses, newUse(&nature.Arithmetic.Occurrences[i], w.reshape, w.reset))
		if err := ws.taps.begin(w.uses[i]); err != nil {
			w.release()
			return err
		}
	}
	w.nature, w.why, w.columns, w.mayCompile = nature, nature.Why, nature.Columns, nature.Why == ""
	w.skips, w.fails = 0, 0
	return nil
}

// compile takes the engine's answer, or nil to do without.
func (w *watch) compile(ctx context.Context, nature *query.Nature, columns []engine.Column, ran *result) error {
	switch {
	case w.wantsSummary(nature):
		return w.summarize(ctx, nature, columns, ran == nil)
	case ran == nil:
		return w.findProgram(ctx, nature, columns)
	}
	err := w.listProgram(ctx, nature, *ran)
	if err == nil || nature.Standing == nil || errors.Is(err, errRounding) || errors.Is(err, errRedefined) {
		return err
	}
	w.all.locked(func() {
		_, lasting := errors.AsType[lastingError](err)
		if (lasting || errors.Is(err, errTerms)) && w.nature == nature {
			w.endUses()
		} else if !w.relayed {
			w.churns++
		}
	})
	if w.wantsSummary(nature) {
		return w.summarize(ctx, nature, columns, false)
	}
	return err
}

func (w *watch) wantsSummary(nature *query.Nature) bool {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.nature == nature && nature.Standing != nil && w.churns >= maxChurns {
		w.endUses()
	}
	return nature.Standing != nil && w.uses == nil
}

// becomeCompiled is for when a program or a digest has taken the answer over.
func (w *watch) becomeCompiled() {
	delete(w.all.uncompiled, w)
	w.why, w.fails, w.skips, w.failure, w.waiting = "", 0, 0, nil, time.Time{}
	poll(w.kicked) // it has the changes for which another run was asked
}

// noteFailure decides when to try to compile again. That is after some runs, each of which costs about as much.
func (w *watch) noteFailure(err error) {
	if errors.Is(err, errRounding) {
		w.all.Log.Warn("a compiled watch differs from its query, and will not be compiled", "sql", w.sql)
	}
	w.why, w.skips, w.fails = err.Error(), min(1<<min(w.fails, 8)-1, maxSkips), w.fails+1
	if _, lasting := errors.AsType[lastingError](err); lasting {
		w.mayCompile = false
		w.release()
	}
}

// reshape notes an upload by which a row has joined or left a program, or a source may have joined a digest's.
func (w *watch) reshape(seq schema.Seq) {
	switch w.reshaped = max(w.reshaped, seq); {
	case w.digest != nil:
		w.pause(seq)
	case w.program == nil:
	case w.relayed || time.Since(w.ranAt) > churnTime:
		w.churns = 0
		w.dropProgram()
	default:
		w.churns++
		w.dropProgram()
	}
	w.touch(seq)
}

func (w *watch) dropProgram() {
	w.freeze()
	w.program.unbind()
	w.program, w.answer, w.all.uncompiled[w] = nil, nil, struct{}{}
}

// reset has the query inspected again.
func (w *watch) reset(seq schema.Seq) {
	w.reshape(seq)
	w.release()
	w.nature, w.churns = nil, 0
	w.kick()
}

// release lets go of the taps.
func (w *watch) release() {
	if w.program != nil {
		w.dropProgram()
		w.kick()
	} else if w.digest != nil {
		w.pause(0)
	}
	w.endUses()
	w.leaveSummary()
}

func (w *watch) endUses() {
	for _, u := range w.uses {
		u.end()
	}
	w.uses = nil
}
