package watch

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	stockEvery = 200 * time.Millisecond
	// A strip is also read for the summaries that will want it within so many others.
	stripsAhead = 64
	// maxFilters is how many conditions are worth giving to one scan.
	maxFilters = 8
)

// strip is the rows of a few seconds of a table, which are about to leave some windows.
//
// Files are not in the order of time, so to read a strip may cost as much as to read minutes. It is therefore kept,
// while there is room, for the longer windows that it will leave later.
type strip struct {
	use
	series.Selection
	stripKey
	// read has the rows of a snapshot, and late those that have come since.
	read series.Shared
	late *schema.Batch
	// shares has the summaries that it was read for, with their rows of read if a router could tell those.
	// whole is set if it has the rows of any other too.
	shares map[*summary][]int32
	whole  bool
	// bytes is how much of the taps' is its own, and share that of each summary, which may keep its batch for longer.
	bytes int64
	share int
}

// stripKey says which times of which table a strip has.
type stripKey struct {
	of        *tap
	to, width int64
}

// stock supplies the summaries with the rows that are about to become too old, for as long as the hub lives.
func (ss *summaries) stock() {
	for bell.Await(ss.life, ss.hungry, stockEvery) == nil {
		for st, since := ss.supply(); st != nil; st, since = ss.supply() {
			if !ss.read(st, since) && bell.Sleep(ss.life, stockEvery) != nil {
				return
			}
		}
	}
}

// supply hands out the strips that there are. It returns the next to be read, if any, and a backlog for that.
func (ss *summaries) supply() (next *strip, since *backlog) {
	defer ss.lockBetweenUploads()()
	now := ss.store.Now()
	lacking := ss.handOut()
	for _, st := range ss.strips {
		wanted := slices.ContainsFunc(ss.sliding, func(s *summary) bool { return st.lies(s, now) && st.has(s) })
		if !wanted || st.stripKey == lacking || ss.taps.bytes > ss.KeptBytes/2 {
			ss.drop(st)
		}
	}
	if lacking.of == nil {
		return nil, nil
	}
	// Among many, it is read for all of the table's, and so for most of those that are yet to start.
	all := slices.DeleteFunc(slices.Clone(ss.sliding), func(s *summary) bool { return s.uses[0].tap != lacking.of })
	next = &strip{stripKey: lacking, whole: len(all) > maxFilters, shares: map[*summary][]int32{}}
	for _, s := range all {
		if lacking.lies(s, now) {
			next.shares[s] = nil
		}
	}
	if next.Selection = selection(all, func(s *summary) schema.Predicate { return s.Where }); next.whole {
		next.Where = schema.AllOf()
	}
	next.Where = schema.AllOf(series.Strip{From: next.to - next.width, To: next.to}.Of(next.Table.Time), next.Where)
	return next, lacking.of.startBacklog()
}

// lies reports whether a strip lies a short way ahead of a summary.
func (k stripKey) lies(s *summary, now time.Time) bool {
	wanted, width, _ := s.Wants(now)
	return s.uses[0].tap == k.of && width == k.width && wanted.To <= k.to && k.to <= wanted.To+stripsAhead*width
}

// has reports whether a strip, which may be nil, has the rows and columns of a summary.
func (st *strip) has(s *summary) bool {
	if st == nil {
		return false
	}
	_, named := st.shares[s]
	lacks := func(column int) bool { return !slices.Contains(st.Columns, column) }
	return named || st.whole && !slices.ContainsFunc(s.Columns(), lacks)
}

// handOut returns a strip that is due and is not there, if any is.
func (ss *summaries) handOut() (lacking stripKey) {
	now := ss.store.Now()
	for _, s := range ss.sliding {
		for wanted, width, due := s.Wants(now); due; wanted, width, due = s.Wants(now) {
			key := stripKey{s.uses[0].tap, wanted.To, width}
			if !ss.strips[key].has(s) {
				if lacking.of == nil || rand.IntN(2) == 0 { // so that one which keeps failing holds up no others
					lacking = key
				}
				break
			}
			ss.strips[key].give(s, wanted)
		}
	}
	return lacking
}

func (st *strip) give(s *summary, wanted series.Strip) {
	rows, named := st.shares[s]
	if !named || listOf(&s.Where, st.Table) == nil {
		rows = series.All(st.read.Batch, st.Table.Time)
	}
	delete(st.shares, s)
	s.Supply(wanted, st.read, rows, st.late, st.share)
	s.starved = false
}

func (ss *summaries) drop(st *strip) {
	if ss.strips[st.stripKey] == st {
		delete(ss.strips, st.stripKey)
		ss.taps.bytes -= st.bytes
		st.end()
	}
}

// selection returns what some summaries of one table need of the rows that meet a condition for each.
func selection(all []*summary, where func(*summary) schema.Predicate) series.Selection {
	selected := series.Selection{Table: all[0].Stored, Where: schema.AnyOf(), Most: math.MaxInt64}
	for _, s := range all {
		selected.Where.Terms = append(selected.Where.Terms, where(s))
		selected.Columns = append(selected.Columns, s.Columns()...)
	}
	slices.Sort(selected.Columns)
	selected.Columns = slices.Compact(selected.Columns)
	return selected
}

// read reads one, and hands it out. It does not need the lock.
func (ss *summaries) read(st *strip, since *backlog) (ok bool) {
	ctx, cancel := context.WithTimeout(ss.life, ss.Timeout)
	defer cancel()
	seq, err := ss.follower.readAhead(ctx, st.Table, func(snapshot *storage.Snapshot) error {
		ss.reading.Lock()
		defer ss.reading.Unlock()
		b, err := st.ReadByTime(ctx, snapshot)
		if st.read = series.Share(b); err == nil {
			st.shareOut()
		}
		return err
	})
	defer ss.lockBetweenUploads()()
	written, lacking := since.drain()
	since.end()
	st.late = schema.NewBatch(st.Table)
	st.use = use{
		table: st.Table, filter: &st.Where, columns: columnsOf(st.Columns...), ended: func(schema.Seq) { ss.drop(st) },
		outlasts: func(e schema.Expiry) bool { return e.SparesFrom(st.Table.Time, st.to-st.width) },
		take: func(w storage.Written, rows []int32) {
			if !st.addLate(w, rows) {
				ss.drop(st)
			}
		},
	}
	err = firstOf(err, lacking)
	if err == nil && slices.ContainsFunc(since.expiries, st.endsWith) {
		err = errSpoiled
	}
	for i := 0; i < len(written) && err == nil; i++ {
		if !st.addLate(written[i], series.After(written[i].Rows, seq)) {
			err = errSpoiled
		}
	}
	if err == nil {
		err = ss.taps.begin(&st.use)
	}
	if err == nil {
		st.bytes, st.share = int64(st.read.Size()), st.read.Size()/len(st.shares)
		ss.strips[st.stripKey], ss.taps.bytes = st, ss.taps.bytes+st.bytes
		ss.handOut()
		return true
	}
	for s := range st.shares {
		s.starved = true
		if !errors.Is(err, errSpoiled) && !errors.Is(err, errSlowRead) {
			s.end(err, ss.follower.head.Seq)
		}
	}
	return false
}

// addLate reports false if one of the strip's rows has been replaced.
func (st *strip) addLate(w storage.Written, rows []int32) bool {
	has := func(b *schema.Batch, row int) bool {
		before := st.to - b.Vectors[st.Table.Time].Words[row] // which rules nearly all out
		return 0 < before && before <= st.width && st.Where.EvalAt(b, row) == schema.True
	}
	var late []int32
	for _, i := range rows {
		row := int(i)
		if w.Replaces(row) && has(w.Replaced, row) {
			return false
		} else if !w.Rows.IsDelete(row) && has(w.Rows, row) {
			late = append(late, i)
		}
	}
	for i := 0; i < len(st.Columns) && late != nil; i++ {
		st.late.Vectors[st.Columns[i]].AppendRows(&w.Rows.Vectors[st.Columns[i]], late)
	}
	return true
}

// shareOut finds the rows of the summaries that list the values of a column.
func (st *strip) shareOut() {
	var r router
	of := map[*use]*summary{}
	for s := range st.shares {
		if u := (&use{table: st.Table, filter: &s.Where}); listOf(u.filter, u.table) != nil {
			of[u] = s
			r.add(u)
		}
	}
	count := st.read.Vectors[st.Table.Time].Len()
	r.route(storage.Written{Rows: st.read.Batch}, count, func(u *use, rows []int32) { st.shares[of[u]] = rows })
}
