package agent

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// Files are looked at every minPoll, or so much more seldom that looking takes 1/pollShare of the time.
	minPoll   = 250 * time.Millisecond
	pollShare = 250
	// A trickle makes a batch every trickle, and so spares the server. Past longQueue batches it makes one an interval.
	trickle   = time.Second
	longQueue = 100
)

// tailsOf returns the tails that fill a table, in the order of the configuration.
func (a *agent) tailsOf(table string) (tails []*input) {
	for _, in := range a.inputs {
		if in.kind == tailKind && schema.Fold(in.table()) == schema.Fold(table) {
			tails = append(tails, in)
		}
	}
	return tails
}

// rules returns one for each of a table's tails. The files of those that are not to be read are left to them.
func (a *agent) rules(tails, read []*input) []tail.Rule {
	own := a.state + string(filepath.Separator)
	rules := make([]tail.Rule, len(tails))
	for i, in := range tails {
		rules[i] = tail.Rule{
			Pattern: in.target(), Dialect: in.rows.Dialect, Hold: in.hold, HalfLines: in.get("hold") != "", Foreign: !slices.Contains(read, in),
			Encoding: in.rows.Encoding,
			Excluded: func(path string) bool { return a.state != "" && strings.HasPrefix(path, own) || in.excludes(path) },
		}
	}
	return rules
}

// soleTailer returns a tailer of one input's files, and that input's rank in it.
func (a *agent) soleTailer(in *input, from tail.State) (_ *tail.Tailer, rank int, err error) {
	tails := a.tailsOf(in.table())
	rules, rank := a.rules(tails, []*input{in}), slices.Index(tails, in)
	rules[rank].From = from
	t, err := tail.New(tail.Options{Rules: rules, Hurried: a.Once})
	return t, rank, err
}

// Add implements tail.Outlet.
func (f *feed) Add(p tail.Piece) { f.batch.Add(p) }

// Reject implements tail.Outlet.
func (f *feed) Reject(at tail.Piece, cause string) {
	f.Log.Warn(cause, "file", at.File, "offset", at.Offset)
	f.batch.Reject(at, cause)
}

// follow runs all of a stream's tails for one table, with one tailer, so that a file which several match is read once.
func (f *feed) follow(ctx context.Context) error {
	tails := f.tailsOf(f.input.table())
	rules := f.rules(tails, f.inputs)
	f.appending.Lock()
	f.ledger.resume(tails, rules)
	f.appending.Unlock()
	t, err := tail.New(tail.Options{Rules: rules, Hurried: f.Once})
	if err != nil {
		return err
	}
	defer t.Close()

	began := time.Now()
	var nextSurvey, nextBatch time.Time
	for first := true; ctx.Err() == nil; first = false {
		// Surveys go on while the spool is full, so that files are open before rotation deletes them.
		if now := time.Now(); !now.Before(nextSurvey) {
			t.Survey()
			nextSurvey = now.Add(min(max(minPoll, pollShare*time.Since(now)), f.interval/2))
		}
		if first {
			f.warnOfUnmatched(t)
		}
		room, more := f.hasRoom(), false
		if room && !time.Now().Before(nextBatch) {
			var some bool
			if some, more, err = f.readTails(ctx, t, tails); err != nil {
				return err
			}
			if some && !more {
				nextBatch = time.Now().Add(f.pause())
			}
		}
		f.report(f.input, progressOf(t))
		// With Once, what is written from here on is for the next run.
		if resting, unfinished := t.Resting(began); f.Once && room && resting && (!more || !t.Through().Before(began)) {
			f.warnOfUnfinished(unfinished)
			return nil
		}
		switch {
		case more:
		case !room:
			sleep(ctx, min(10*recheck, f.interval/2))
		case f.Once:
			nextSurvey, nextBatch = time.Time{}, time.Time{}
			sleep(ctx, 2*recheck)
		default:
			sleep(ctx, time.Until(nextSurvey))
		}
	}
	return nil
}

func progressOf(t *tail.Tailer) progress {
	return progress{through: t.Through(), problem: t.Problem(), awaited: t.Awaited()}
}

func (f *feed) pause() time.Duration {
	if _, count, _ := f.queue.Waiting(); count > longQueue {
		return f.interval
	}
	return min(trickle, f.interval/2)
}

// readTails spools a batch for each tail that has something. It reports whether any had, and whether any has more.
func (f *feed) readTails(ctx context.Context, t *tail.Tailer, tails []*input) (some, more bool, err error) {
	for rank, in := range tails {
		if t.Rules[rank].Foreign {
			continue
		}
		more = t.Read(rank, f.batchBytes(), f) || more
		if len(f.batch.Entries) > 0 {
			some = true
		} else if !t.Changed() {
			continue
		}
		if err := f.flushTail(ctx, t, tails, in, more); err != nil {
			return some, more, err
		}
	}
	return some, more, nil
}

func (f *feed) flushTail(ctx context.Context, t *tail.Tailer, tails []*input, in *input, more bool) error {
	p, states := progressOf(t), t.States()
	// A host is vouched for only after a survey that began once its rows were read. This one lets that be in the same upload.
	if f.input.central() && !more {
		t.Survey()
		if through := t.Through(); through.After(p.through) {
			p.through = through
		}
	}
	return f.flush(ctx, in, p, func(l *ledger) {
		for rank, state := range states {
			if !t.Rules[rank].Foreign {
				l.setPositions(tails[rank], state)
			}
		}
	})
}

func (a *agent) warnOfUnmatched(t *tail.Tailer) {
	for rank, rule := range t.Rules {
		if !rule.Foreign && !t.Matched(rank) && t.Problem() == nil {
			a.Log.Warn("no file matches yet", "tail", rule.Pattern)
		}
	}
}

func (a *agent) warnOfUnfinished(files []string) {
	for _, file := range files {
		a.Log.Warn("the last record may be unfinished, so it is left for a later run; --hold 0s sends it now", "file", file)
	}
}
