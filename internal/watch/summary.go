package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// maxSetBack is for how long a window may stand still, until a clock that was set back has caught up.
const maxSetBack = time.Second

var errSetBack = errors.New("the server's clock was set back, and it is being read again")

// summaries are those that watches share.
type summaries struct {
	*env
	follower *follower
	taps     *taps

	byKey map[string]*summary
	// sliding has those that are loaded, and move with the time. due has those that are to be settled.
	sliding, due []*summary
	strips       map[stripKey]*strip
	// started is signalled for a new sliding one, and hungry when one cannot go on without rows from the store.
	started, hungry chan struct{}
	// reading is held while a strip is read. Loads give way to that, since running watches wait for it.
	reading sync.Mutex
}

// summary is the groups from which some watches make their answers. They differ only in what comes after GROUP BY.
type summary struct {
	// Summary is the loader's own until loaded is closed. err then says why it has ended, if it has.
	*series.Summary
	loaded chan struct{}
	err    error
	cancel context.CancelFunc

	all *summaries
	key string
	// uses has that of its table, and for the view of metrics then that of the series.
	uses    []*use
	watches []*watch
	// following is set once it takes the uploads itself.
	following, due bool
	// hungry is set while it cannot be settled for lack of a strip, and starved once a read of that has failed.
	hungry, starved bool
	// bytes is how much of the taps' is its own.
	bytes int64
	// It was last settled at one time, and is right until another.
	settled, until time.Time
}

// join adds a watch to the summary that it needs, which may have to be loaded first.
func (ss *summaries) join(w *watch, of *sqltree.Summary) (*summary, error) {
	definition, err := json.Marshal(of)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprint(of.Stored.ID, of.Series != nil, string(definition))
	s := ss.byKey[key]
	if s == nil {
		if s, err = ss.open(key, of); err != nil {
			return nil, err
		}
	}
	s.watches = append(s.watches, w)
	return s, nil
}

func (ss *summaries) open(key string, of *sqltree.Summary) (*summary, error) {
	s := &summary{all: ss, key: key, loaded: make(chan struct{})}
	from := ss.store.Now()
	s.Summary = series.NewSummary(of, from, s.labels)
	life, cancel := context.WithTimeout(ss.life, ss.Timeout)
	s.cancel = cancel
	ended := func(seq schema.Seq) { s.end(errRedefined, seq) }
	s.uses = []*use{{
		table: of.Stored, filter: &of.Where, columns: columnsOf(s.Columns()...), take: s.take, ended: ended,
		outlasts: func(e schema.Expiry) bool { return of.Outlasts(e, s.since(from)) },
	}}
	if of.Series != nil {
		s.uses = append(s.uses, &use{
			table: of.Series, filter: &schema.Predicate{}, columns: allColumns, take: s.takeSeries, ended: ended,
		})
	}
	for _, u := range s.uses {
		if err := ss.taps.begin(u); err != nil {
			s.end(err, 0)
			return nil, err
		}
	}
	ss.byKey[key] = s
	since := s.uses[0].tap.startBacklog()
	ss.spawn(func() { s.load(life, since) })
	return s, nil
}

// since returns an instant that its window is not behind, given that of its start.
func (s *summary) since(started time.Time) time.Time {
	if s.following && s.Sliding != nil {
		return s.Reached()
	}
	return started
}

// leave takes a watch off, and ends the summary with the last.
func (s *summary) leave(w *watch) {
	s.watches = slices.DeleteFunc(s.watches, func(other *watch) bool { return other == w })
	if len(s.watches) == 0 {
		s.end(context.Canceled, 0)
	}
}

// end has its watches run their queries, until they have another. It may be called again.
func (s *summary) end(why error, seq schema.Seq) {
	if s.err != nil {
		return
	}
	ss := s.all
	s.cancel()
	delete(ss.byKey, s.key)
	for _, u := range s.uses {
		u.end()
	}
	s.err, s.following, ss.taps.bytes = why, false, ss.taps.bytes-s.bytes
	if i := slices.Index(ss.sliding, s); i >= 0 {
		ss.sliding = slices.Delete(ss.sliding, i, i+1)
	}
	for _, w := range slices.Clone(s.watches) {
		if w.digest != nil {
			w.pause(seq)
			w.leaveSummary()
			w.noteFailure(why)
		}
	}
}

// load does not need the lock.
func (s *summary) load(ctx context.Context, since *backlog) {
	defer close(s.loaded)
	ss := s.all
	seq, err := ss.follower.readAhead(ctx, s.Stored, func(snapshot *storage.Snapshot) error {
		return s.Load(ctx, snapshot, func() {
			ss.reading.Lock()
			defer ss.reading.Unlock()
		})
	})
	// Most of the backlog is applied without the lock.
	for last := false; err == nil && !last; {
		var written []storage.Written
		ss.locked(func() {
			const fewBytes = 64 << 10
			if last = since.bytes < fewBytes; !last {
				written, err = since.drain()
			}
		})
		s.catchUp(written, seq)
		err = errors.Join(err, context.Cause(ctx))
	}
	defer ss.lockBetweenUploads()()
	written, lacking := since.drain()
	if since.end(); s.err != nil {
		return
	}
	if err == nil {
		s.catchUp(written, seq)
	}
	if err = firstOf(s.Err(), err, lacking, s.account()); err != nil {
		s.end(err, 0)
		return
	}
	if s.following = true; s.Sliding != nil {
		ss.sliding = append(ss.sliding, s)
		ss.handOut()
		bell.Signal(ss.started)
	}
}

func firstOf(errs ...error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

func (s *summary) catchUp(written []storage.Written, seq schema.Seq) {
	for _, w := range written {
		s.Take(w, series.Unshared(w.Rows), series.After(w.Rows, seq))
	}
}

// account brings the hub's count of bytes up to date, and refuses growth past its limit.
func (s *summary) account() error {
	grown := int64(s.Size()) - s.bytes
	err := s.all.taps.roomFor(grown)
	s.bytes, s.all.taps.bytes = s.bytes+grown, s.all.taps.bytes+grown
	return err
}

func (s *summary) take(w storage.Written, rows []int32) {
	if s.following {
		s.Take(w, s.uses[0].tap.shared, rows)
		s.makeDue()
	}
}

func (s *summary) makeDue() {
	if !s.due {
		s.due, s.all.due = true, append(s.all.due, s)
	}
}

// labels returns those of a series. They never change, so any snapshot will do that has the series.
func (s *summary) labels(key schema.Key) ([]byte, error) {
	snapshot := s.all.store.Snapshot()
	defer snapshot.Leave()
	found, err := snapshot.Finder(s.Series, snapshot.Head()).Find(key)
	if found == nil {
		return nil, firstOf(err, errors.New("a sample has no series"))
	}
	return found.Vectors[schema.SeriesLabels].Bytes(0), nil
}

// takeSeries is for the view of metrics, whose reports go by the labels that each instance has had.
func (s *summary) takeSeries(w storage.Written, rows []int32) {
	seq, instances := schema.Seq(w.Rows.Seqs().Words[w.Rows.Len()-1]), map[string]struct{}{}
	for _, row := range rows {
		if w.Replaces(int(row)) {
			s.end(errRedefined, seq)
			return
		}
		instances[string(w.Rows.Vectors[schema.MetricInstance].Bytes(int(row)))] = struct{}{}
	}
	for _, watch := range s.watches {
		if !watch.compiled() || watch.asOf().lacksAny(instances) {
			watch.reshape(seq)
		}
	}
}

// settle brings the watches of those that are due up to an upload, which is the hub's head or its next.
func (ss *summaries) settle(seq schema.Seq) {
	for _, s := range ss.due {
		if s.due = false; s.following {
			s.settle(seq)
		}
	}
	clear(ss.due)
	ss.due = ss.due[:0]
}

// isAhead reports whether the clock has been set back so far that rows which have left its window count again.
func (s *summary) isAhead(now time.Time) bool {
	return s.Sliding != nil && s.Reached().Sub(now) > maxSetBack
}

func (s *summary) settle(seq schema.Seq) {
	if s.settled = s.all.store.Now(); s.isAhead(s.settled) {
		s.end(errSetBack, seq)
		return
	}
	ok := s.Settle(s.settled)
	if err := firstOf(s.Err(), s.account()); err != nil {
		s.end(err, seq)
		return
	}
	_, spoiled := s.Spoiled()
	s.until, s.hungry = (time.Time{}), !ok && !spoiled
	if ok && s.Sliding != nil {
		s.until = s.Until()
	} else if s.hungry {
		bell.Signal(s.all.hungry)
	}
	for _, w := range s.watches {
		if w.digest != nil && (!ok || !w.updateDigest(seq)) {
			w.pause(seq)
		}
	}
}
