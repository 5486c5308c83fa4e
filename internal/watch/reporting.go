package watch

import (
	"hash/maphash"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	listedSources = 20
	// reportAge is how long a report may be used again.
	reportAge = 10 * time.Millisecond
	// watchedExceptions is how many exceptional sources are told apart. Past those, only their number counts.
	watchedExceptions = 1000
	// retryTicks is how often a query that failed is run again, if no upload gives a reason to.
	retryTicks = 5
	// analysesPerTick keeps one new source from having all watches crowd out those that are out of date.
	analysesPerTick = 32

	// unlisted stands for the exceptions of a report that does not list them all, or is still being made.
	unlisted = math.MaxUint64

	newSources relevance.Doubt = "sources have been added since the analysis"
)

// asOf is an upload at which an answer is right, and the sources that could change it from there.
type asOf struct {
	seq schema.Seq
	// now is the query's, if its window slides.
	now      time.Time
	sources  recency.Fleet
	relevant relevance.Result
}

// reporting is what a watch knows of its sources.
type reporting struct {
	// frozen is where the answer is known to be right, while it is not current.
	frozen asOf
	// relevant goes with the roster known.
	relevant relevance.Result
	known    *recency.Roster
	// listed has the sources in the report of its formulas.
	listed recency.Set
	// guessed is set if relevant has sources that no analysis has put there.
	guessed    bool
	exceptions uint64
	// analyses counts the times that relevant was set, which it last was as of the upload analysed.
	analyses int
	analysed schema.Seq
	// rejects is set if its report had any at the last tick.
	rejects bool
}

func (w *watch) setRelevant(r result) {
	w.relevant, w.known, w.guessed = r.relevant, &r.roster, false
	w.analyses, w.analysed = w.analyses+1, r.seq
	w.setExceptions(r.exceptions)
}

// setExceptions pushes to those whose last report had other exceptions, or too many to tell.
func (w *watch) setExceptions(sum uint64) {
	changed := sum != w.exceptions
	for _, s := range w.subscribers {
		told := s.exceptions.Load()
		if !s.due && told != sum && (changed || told != unlisted) {
			w.all.reports.last.Store(nil)
			s.makeDue()
		}
	}
	w.exceptions = sum
	if changed && w.program != nil {
		w.all.reports.last.Store(nil)
		w.program.voidFormulas()
	}
}

// voidForNewSources ends the formulas whose reports lack a source, since relays bring its rows and no word of it.
func (ws *watches) voidForNewSources() {
	for _, w := range ws.byKey {
		if w.program == nil || w.program.void == nil {
			continue
		}
		at := w.asOf()
		if w.guessed || !w.listed.Covers(at.sources.Listed(at.relevant.Scope)) {
			w.program.voidFormulas()
		}
	}
}

// asOf returns the latest upload at which the answer is known to be right.
func (w *watch) asOf() asOf {
	if !w.current() {
		return w.frozen
	}
	head := w.all.follower.head
	if w.all.roster == nil {
		w.all.roster = new(head.Sources.Roster())
	}
	roster := w.all.roster
	if w.limit.Any() {
		if head, roster = w.all.store.Within(head, w.limit), w.known; !roster.IsCurrent(head.Sources) {
			roster = new(head.Sources.Roster())
		}
	}
	// A source that is new must not be missing from a report while the analysis is done again.
	if !w.known.IsCurrent(head.Sources) {
		var guessed bool
		if w.relevant.Scope, guessed = head.Sources.Carry(w.relevant.Scope, *w.known); guessed {
			w.relevant.Doubts, w.guessed = []relevance.Doubt{newSources}, true
		}
	}
	w.known = roster
	now, instant := w.all.store.Now(), w.frozen.now
	if w.digest != nil && w.digest.live {
		instant = w.digest.instant(now)
	}
	return asOf{head.Seq, instant, head.Fleet(now), w.relevant}
}

// reports makes the reports of all watches, and hashes of their exceptions. It needs no lock.
type reports struct {
	now  func() time.Time
	seed maphash.Seed
	last atomic.Pointer[madeReport]
}

// madeReport is a report, and what it was made from.
type madeReport struct {
	asOf
	at time.Time
	*report.Report
}

// of uses the last report again if it can: the pushes that one upload causes mostly have the same sources.
func (rs *reports) of(s asOf) *report.Report {
	now, last := rs.now(), rs.last.Load()
	if last != nil && last.sources.Registry == s.sources.Registry && now.Sub(last.at).Abs() < reportAge &&
		last.Exact == s.relevant.Exact() && last.relevant.Equal(s.relevant.Scope) {
		return last.Report
	}
	reporter := report.Reporter{Sources: s.sources, AsOf: recency.At(now)}
	made := &madeReport{s, now, reporter.Describe(s.relevant, report.Options{List: listedSources})}
	rs.last.Store(made)
	return made.Report
}

func (s asOf) coversAll() bool {
	return s.relevant.Set.Len()-s.relevant.Set.Strangers() == s.sources.Known()
}

// hasAny reports whether any of these sources may be relevant.
func (s asOf) hasAny(names map[string]struct{}) bool {
	for name := range names {
		if !s.sources.Excludes(s.relevant.Set, name) {
			return true
		}
	}
	return s.coversAll()
}

// lacksAny reports whether any of these sources is known, and yet not in the report.
func (s asOf) lacksAny(names map[string]struct{}) bool {
	listed := s.sources.Listed(s.relevant.Scope)
	for name := range names {
		if s.sources.Excludes(listed, name) {
			return true
		}
	}
	return false
}

func (rs *reports) exceptionsOf(s asOf, now time.Time) (sum uint64, rejects bool) {
	r := s.sources.Report(s.relevant.Scope, recency.Robust, watchedExceptions, recency.At(now))
	return rs.exceptionsIn(r), r.Rejected > 0
}

// exceptionsIn returns a hash of the sources that are far behind, or have never reported,
// of whether there are rejects, and of the verdict.
func (rs *reports) exceptionsIn(r recency.Report) uint64 {
	sum := uint64(r.Exceptional.Count)<<32 + uint64(r.NeverReported.Count) + uint64(min(r.Rejected, 1))<<63
	for _, e := range slices.Concat(r.Exceptional.Sources, r.NeverReported.Sources) {
		sum += maphash.String(rs.seed, e.Source)
	}
	if r.Final {
		sum += 1 << 62
	} else if r.Bound != recency.Never { // so a watch counts down the last few that it waits for
		sum += uint64(min(r.Pending.Count, listedSources)) << 56
	}
	return sum
}

// noteExceptions remembers those of a report that is sent.
func (s *Subscription) noteExceptions(r *report.Report) {
	if max(r.Exceptional.Count, r.NeverReported.Count) <= listedSources {
		s.exceptions.Store(s.watch.all.reports.exceptionsIn(r.Report))
	}
}

// tick does what depends on the time.
func (ws *watches) tick() {
	ticker := time.NewTicker(ws.Tick)
	defer ticker.Stop()
	for checks := []check(nil); ; {
		select {
		case <-ticker.C:
			checks = ws.lookOver(checks[:0])
			ws.checkSources(checks)
			clear(checks)
		case <-ws.life.Done():
			return
		}
	}
}

// check is a watch's sources, to be judged outside the lock.
type check struct {
	watch *watch
	asOf
	analyses int
	finding
}

// finding is what a check has found.
type finding struct {
	exceptions uint64
	rejects    bool
}

// lookOver appends a check for each watch that is current.
func (ws *watches) lookOver(checks []check) []check {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	analyses := 0
	for _, w := range ws.byKey {
		if w.current() {
			// Without this, each watch would keep a version of all the sources alive.
			w.freeze()
			checks = append(checks, check{watch: w, asOf: w.frozen, analyses: w.analyses})
		}
		// Rejects may have slid out of the window since the last analysis.
		outdated := w.guessed || w.rejects && w.compiled() && w.nature.Slides()
		if outdated && analyses < analysesPerTick {
			analyses++
			w.kick()
		}
		if w.failure != nil && !w.busy && time.Since(w.ranAt) > retryTicks*ws.Tick {
			w.kick()
		}
		for _, s := range w.subscribers {
			if s.suspended {
				continue
			}
			ws.stats.WatchedSeconds += ws.Tick.Seconds()
			if s.due || w.failure != nil || !w.waiting.IsZero() && s.patience() == 0 {
				ws.stats.OutSeconds += ws.Tick.Seconds()
			}
		}
	}
	return checks
}

func (ws *watches) checkSources(checks []check) {
	type sources struct {
		limit schema.Limit
		sum   uint64
	}
	now, bySet := ws.store.Now(), map[sources]finding{}
	for i, c := range checks {
		set := sources{c.watch.limit, c.relevant.Sum(ws.reports.seed)}
		found, done := bySet[set]
		if !done {
			found.exceptions, found.rejects = ws.reports.exceptionsOf(c.asOf, now)
			bySet[set] = found
		}
		checks[i].finding = found
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, c := range checks {
		if c.watch.analyses == c.analyses {
			c.watch.rejects = c.rejects
			c.watch.setExceptions(c.exceptions)
		}
	}
}
