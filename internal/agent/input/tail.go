package input

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
)

const (
	// Files are looked at every minPoll, or so much more seldom that looking takes 1/pollShare of the time.
	minPoll   = 250 * time.Millisecond
	pollShare = 250
	// hurriedPoll is for a run that ends as soon as the files are at rest.
	hurriedPoll = 20 * time.Millisecond
	// A trickle makes a batch every trickle, and so spares the server. Past longQueue batches it makes one an interval.
	trickle   = time.Second
	longQueue = 100
)

// tailsOf returns the tails that fill a table, in the order of the configuration, and a rule for each.
// The files of those that are not to be read are left to them.
func tailsOf(env *config.Env, table string, read []*config.Input) (tails []*config.Input, rules []tail.Rule) {
	isOwn := func(path string) bool {
		return env.State != "" && strings.HasPrefix(path, env.State+string(filepath.Separator))
	}
	for _, in := range env.Inputs {
		if in.Kind == config.Tail && in.Table() == table {
			tails, rules = append(tails, in), append(rules, tail.Rule{
				Pattern: in.Target(), Dialect: in.Rows.Dialect, Encoding: in.Rows.Encoding,
				Hold: in.Hold, HalfLines: in.Get("hold") != "", Foreign: !slices.Contains(read, in),
				Excluded: func(path string) bool { return isOwn(path) || in.Excludes(path) },
			})
		}
	}
	return tails, rules
}

// Add implements tail.Outlet.
func (r *reader) Add(p tail.Piece) { r.batch.Add(p) }

// Reject implements tail.Outlet.
func (r *reader) Reject(at tail.Piece, cause string) {
	r.env.Log.Warn(cause, "file", at.File, "offset", at.Offset)
	r.batch.Reject(at, cause)
}

// follow runs all of a spool's tails for one table.
func (r *reader) follow(ctx context.Context) error {
	tails, rules := tailsOf(r.env, r.input.Table(), r.inputs)
	r.out.Amend(func(c *spool.Checkpoint) { resume(c, tails, rules) })
	t, err := tail.New(tail.Options{Rules: rules, Hurried: r.env.Once})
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
			nextSurvey = now.Add(min(max(minPoll, pollShare*time.Since(now)), r.env.Interval/2))
		}
		for rank, rule := range rules {
			if first && !rule.Foreign && !t.Matched(rank) && t.Problem() == nil {
				r.env.Log.Warn("no file matches yet", "tail", rule.Pattern)
			}
		}
		room, more := r.out.HasRoom(), false
		if room && !time.Now().Before(nextBatch) {
			var some bool
			if some, more, err = r.readTails(ctx, t, tails); err != nil {
				return err
			}
			if some && !more {
				nextBatch = time.Now().Add(r.pause())
			}
		}
		r.report(progressOf(t))
		switch {
		case r.env.Once && room && finished(r.env, t, began, more):
			return nil
		case more:
		case !room:
			sleep(ctx, min(5*hurriedPoll, r.env.Interval/2))
		case r.env.Once:
			nextSurvey, nextBatch = time.Time{}, time.Time{}
			sleep(ctx, hurriedPoll)
		default:
			sleep(ctx, time.Until(nextSurvey))
		}
	}
	return nil
}

// finished reports whether a run has read all that it can of what was there when it began.
func finished(env *config.Env, t *tail.Tailer, began time.Time, more bool) bool {
	resting, unfinished := t.Resting(began)
	if !resting || more && t.Through().Before(began) {
		return false
	}
	const advice = "the last record may be unfinished, so it is left for a later run; --hold 0s sends it now"
	for _, file := range unfinished {
		env.Log.Warn(advice, "file", file)
	}
	return true
}

func progressOf(t *tail.Tailer) spool.Progress {
	return spool.Progress{Through: t.Through(), Problem: t.Problem(), Awaited: t.Awaited()}
}

func (r *reader) pause() time.Duration {
	if _, count, _ := r.out.Waiting(); count > longQueue {
		return r.env.Interval
	}
	return min(trickle, r.env.Interval/2)
}

// readTails spools a batch for each tail that has something. It reports whether any had, and whether any has more.
func (r *reader) readTails(ctx context.Context, t *tail.Tailer, tails []*config.Input) (some, more bool, _ error) {
	for rank, in := range tails {
		if t.Rules[rank].Foreign {
			continue
		}
		more = t.Read(rank, r.batchBytes(), r) || more
		if len(r.batch.Entries) > 0 {
			some = true
		} else if !t.Changed() {
			continue
		}
		p, states := progressOf(t), t.States()
		// A host is vouched for only after a survey that began once its rows were read. So one upload does both.
		if in.Central() && !more {
			t.Survey()
			if through := t.Through(); through.After(p.Through) {
				p.Through = through
			}
		}
		err := r.flush(ctx, in, p, func(c *spool.Checkpoint) {
			for rank, state := range states {
				if !t.Rules[rank].Foreign {
					c.SetPositions(tails[rank], state)
				}
			}
		})
		if err != nil {
			return some, more, err
		}
	}
	return some, more, nil
}
