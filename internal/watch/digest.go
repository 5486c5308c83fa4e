package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var errPaused = errors.New("only the engine can compute its answer just now")

// digest makes a watch's answer from the groups of its summary.
type digest struct {
	*series.Rest
	columns []engine.Column
	// live is set while the watch's answer is its own. Otherwise the query is run.
	live bool
	// failed is set from when it has had no answer until the query has had one. Each try goes through all groups.
	failed bool
	// cells has those of the answer for each of the Rest's rows.
	cells [][]cell
	// moved has the slots that the last update has changed, and is nil if that has made another answer.
	moved []int
	// For a window that slides, the answer is right from the first instant to the last.
	first, last time.Time
	text        []byte
}

// summarize gives the watch a digest. It analyses the query too, if that has not been run.
func (w *watch) summarize(ctx context.Context, nature *query.Nature, columns []engine.Column, analyse bool) error {
	for i, c := range columns {
		if !agreesInType(nature.Standing.Cells[i].Type, c) {
			return lastingError{fmt.Errorf("its column %s has a type that only the engine can compute", c.Name)}
		}
	}
	ws := w.all
	s, err := w.joinSummary(nature)
	if err != nil {
		return err
	}
	select {
	case <-s.loaded:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var analysis result
	if analyse = analyse || s.Series != nil; analyse { // series may have come before the summary looked out for them
		if analysis, err = w.analyse(ctx, nature, w.clock(nature), nil); err != nil {
			return err
		}
	}
	if !ws.follower.catchUp(ctx, ws.store.Head().Seq) {
		return errSlowRead
	}
	defer ws.lockBetweenUploads()()
	switch {
	case w.nature != nature || w.summary != s:
		return errRedefined
	case s.err != nil:
		w.leaveSummary()
		return s.err
	case w.digest == nil:
		w.digest = &digest{Rest: series.NewRest(s.Summary, nature.Standing, MaxRows+1), columns: columns}
	}
	if w.digest.failed = false; analyse {
		w.setRelevant(analysis)
	}
	s.settle(ws.follower.head.Seq)
	ws.offerDigests()
	if !w.compiled() && !w.hungry() {
		return firstOf(s.err, errPaused)
	}
	return nil
}

func (w *watch) joinSummary(nature *query.Nature) (_ *summary, err error) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.nature != nature || w.closed() {
		return nil, errRedefined
	}
	if w.summary == nil {
		w.summary, err = w.all.summaries.join(w, &nature.Standing.Summary)
	}
	return w.summary, err
}

func (w *watch) leaveSummary() {
	if w.digest != nil {
		w.digest.Forget()
	}
	if s := w.summary; s != nil {
		w.summary, w.digest = nil, nil
		s.leave(w)
	}
}

func agreesInType(t schema.Type, c engine.Column) bool {
	scale, isNumber := scaleOf(c)
	switch {
	case t == schema.Double || !isNumber:
		return c.Type == t.String()
	case t.IsDecimal():
		return scale == t.Scale()
	}
	return t == schema.BigInt && scale == 0
}

// pause leaves the answer to the query, until the digest has one again.
func (w *watch) pause(seq schema.Seq) {
	if w.digest.Forget(); w.digest.live {
		w.freeze()
		w.digest.live, w.all.uncompiled[w] = false, struct{}{}
		w.touched, w.waiting = max(w.touched, seq), time.Now()
		w.kick()
	}
}

// updateDigest takes what the summary has settled, as of an upload. It reports false if it has no answer.
func (w *watch) updateDigest(seq schema.Seq) bool {
	d := w.digest
	// It must neither step back from a run of the query, nor go on with an analysis that is out of date.
	if !d.live && (d.failed || w.frozen.seq > seq || w.reshaped > w.analysed) {
		return false
	}
	changed, reshaped, ok := d.Update()
	if d.failed = !ok; d.failed {
		return false
	}
	if reshaped || !d.live || !d.move(w.answer, changed) {
		a, err := d.draft(w.nature)
		if err != nil {
			w.freeze()
			w.answer, d.failed = nil, true // some of whose numbers may have moved
			return false
		}
		w.answer, d.moved = a, nil
	}
	if d.Sliding != nil {
		d.first, d.last = w.summary.Reached(), w.summary.until
	}
	if !d.live {
		d.live = true
		w.becomeCompiled()
	}
	if d.moved == nil || len(d.moved) > 0 {
		w.all.digested = append(w.all.digested, w)
	}
	return true
}

// instant returns that at which the answer is right, as near to the present as can be.
func (d *digest) instant(now time.Time) time.Time {
	if now.After(d.last) {
		return d.last
	} else if now.Before(d.first) {
		return d.first
	}
	return now.Truncate(time.Microsecond)
}

// move gives the answer the numbers of some rows. It reports false if more than its slots has changed.
func (d *digest) move(a *answer, changed []*series.Row) bool {
	d.moved = append(d.moved, 0)[:0]
	for _, row := range changed {
		for column, c := range d.cells[row.Place] {
			v := row.Cells[column]
			if c.slot == noSlot {
				if d.text = v.AppendJSON(d.text[:0]); string(d.text) != c.json {
					return false
				}
				continue
			}
			x, ok := slotValue(v)
			if !ok {
				return false
			} else if x != a.numbers[c.slot] {
				a.numbers[c.slot], d.moved = x, append(d.moved, c.slot)
			}
		}
	}
	return true
}

// slotValue reports false for a value that a slot cannot hold.
func slotValue(v schema.Value) (float64, bool) {
	const most = 1e14
	if v.Type == schema.Double {
		return v.Float(), schema.IsFinite(v.Float())
	}
	fits := !v.IsNull() && !v.Type.HasBytes() && -most < v.Word && v.Word < most && v.Type.Scale() < exactDigits
	return float64(v.Word) / math.Pow10(v.Type.Scale()), fits
}

func (d *digest) draft(nature *query.Nature) (*answer, error) {
	draft := newDraft(d.columns, nature)
	d.cells = d.cells[:0]
	for place, row := range d.Rows() {
		cells, err := draft.add(func(dst []byte, column int) []byte { return row.Cells[column].AppendJSON(dst) })
		if err != nil {
			return nil, err
		}
		row.Place, d.cells = place, append(d.cells, cells)
	}
	a := draft.finish()
	a.computed = draft.tolerant
	return a, nil
}
