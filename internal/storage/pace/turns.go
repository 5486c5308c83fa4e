package pace

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/cpus"
)

// Uploads and steps work in short pieces, and ask for their turn before each. Those of a lesser rank get only the cores
// that the others leave, and with no low or high upload about, nothing ever waits.
//
// A turn is a lease, which lapses unless it is asked for again. So work that blocks, on its sender or on a lock,
// need not say so, and no order of locks and turns can deadlock.

const (
	// A piece of an upload takes well under its lease. One of a step can be the sorting of all that fits in memory.
	uploadLease, stepLease = 5 * time.Millisecond, 2 * time.Second
	// slice is how long work keeps its place in the queue. Most uploads end in one, and so free their memory.
	slice = 50 * time.Millisecond
	// A rank that has had no turn for patience is owed a burst. For that it gets the spared core only in the end.
	patience, lastPatience, burst = 16 * time.Millisecond, 500 * time.Millisecond, 4 * time.Millisecond
	pollEvery                     = time.Millisecond
	// memory is how long more uploads of a priority are expected after the last.
	memory = 15 * time.Second
)

type rank int

// Steps go before low uploads, which so cannot outrun them.
const (
	lowRank rank = iota
	stepRank
	normalRank
	highRank
)

// Turns shares the cores among uploads and steps. Its zero value is ready for use.
type Turns struct {
	// Cores is 0 for all that the process has.
	Cores int

	mu    sync.Mutex
	ranks [highRank + 1]struct {
		running, waiting []*Turn
		// asked is when any of it last asked, and ran when it was last seen to have a turn.
		asked, ran time.Time
	}
	// polling is set while a timer looks for leases that have lapsed, as it does while any work waits.
	polling bool
}

// Turn is one piece of work's claim to a core. Call Leave when the work ends, or rests for long.
type Turn struct {
	turns *Turns
	rank  rank
	// asking lets goroutines share it, and all stop together.
	asking sync.Mutex

	// Turns.mu guards the rest. since is its place in the queue, which it keeps for what is left of its slice.
	since time.Time
	left  time.Duration
	// It has been running since started, perhaps in a burst that is owed to it until then.
	running       bool
	started, owed time.Time
	granted       chan struct{}
}

// ForUpload returns the turn of one.
func (ts *Turns) ForUpload(p Priority) *Turn {
	switch p {
	case Low:
		return &Turn{turns: ts, rank: lowRank}
	case Normal:
		return &Turn{turns: ts, rank: normalRank}
	}
	return &Turn{turns: ts, rank: highRank}
}

// ForStep returns the turn of one job of a step.
func (ts *Turns) ForStep() *Turn { return &Turn{turns: ts, rank: stepRank} }

// Await returns when the next piece may be done.
func (t *Turn) Await() {
	t.asking.Lock()
	defer t.asking.Unlock()
	if granted := t.ask(); granted != nil {
		<-granted
	} else if t.rank < normalRank && t.turns.Sparing() {
		cpus.Oversubscribe()
		// The thread that was waiting for the network may have taken up this work. This wakes another to wait.
		runtime.Gosched()
	}
}

func (t *Turn) ask() (granted chan struct{}) {
	ts, now := t.turns, time.Now()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	r := &ts.ranks[t.rank]
	r.asked = now
	if t.running && now.Before(t.owed) {
		return nil
	}
	if len(r.running)+len(r.waiting) == 0 {
		r.ran = now
	}
	if ts.stop(t, now); t.left <= 0 {
		t.since, t.left = now, slice
	}
	if !ts.polling && ts.hasRoom(t.rank, now) {
		ts.start(t, now)
		return nil
	}
	place, _ := slices.BinarySearchFunc(r.waiting, t.since, func(w *Turn, since time.Time) int {
		return w.since.Compare(since.Add(1)) // after those of the same instant
	})
	t.granted, r.waiting = make(chan struct{}), slices.Insert(r.waiting, place, t)
	ts.dispatch(now)
	return t.granted
}

// Leave gives up the core until the next Await.
func (t *Turn) Leave() {
	ts := t.turns
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t.running {
		now := time.Now()
		ts.stop(t, now)
		ts.dispatch(now)
	}
}

func (ts *Turns) start(t *Turn, now time.Time) {
	r := &ts.ranks[t.rank]
	t.running, t.started, r.running = true, now, append(r.running, t)
}

func (ts *Turns) stop(t *Turn, now time.Time) {
	if r := &ts.ranks[t.rank]; t.running {
		i := slices.Index(r.running, t)
		t.running, r.running, r.ran = false, slices.Delete(r.running, i, i+1), now
		t.left -= now.Sub(t.started)
	}
}

// hasRoom reports whether one more of a rank may run.
func (ts *Turns) hasRoom(of rank, now time.Time) bool {
	sparing := ts.sparing(now)
	if of == highRank || of != lowRank && !sparing && len(ts.ranks[highRank].running) == 0 {
		return true
	}
	return ts.busy(of, sparing, now) < ts.cores()
}

// busy counts the cores that work of a rank cannot have. It takes one from lesser work without waiting for the end of
// that piece, unless it would meanwhile be on the spared core.
func (ts *Turns) busy(of rank, sparing bool, now time.Time) (cores int) {
	for i := range ts.ranks {
		r := &ts.ranks[i]
		if rank(i) >= of || sparing {
			cores += len(r.running)
		} else if len(r.running) > 0 && now.Before(r.running[0].owed) {
			cores++
		}
	}
	if sparing && len(ts.ranks[highRank].running) == 0 {
		cores++
	}
	return cores
}

func (ts *Turns) cores() int {
	if ts.Cores == 0 {
		return cpus.Count()
	}
	return ts.Cores
}

// sparing reports whether a core is kept free for the next high upload, as it is at the cost of low ones only.
// The runtime may take 10 ms to notice a request while all its threads are busy.
func (ts *Turns) sparing(now time.Time) bool {
	expects := func(of rank) bool { return now.Sub(ts.ranks[of].asked) < memory }
	normal := &ts.ranks[normalRank]
	return expects(highRank) && expects(lowRank) && len(normal.running)+len(normal.waiting) == 0 && ts.cores() > 1
}

// Sparing reports that. A step should then use one core at a time.
func (ts *Turns) Sparing() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.sparing(time.Now())
}

// dispatch ends the leases that have lapsed, and gives turns to the work that waits.
func (ts *Turns) dispatch(now time.Time) {
	for of := range ts.ranks {
		r, lease := &ts.ranks[of], uploadLease
		if rank(of) == stepRank {
			lease = stepLease
		}
		for i := len(r.running) - 1; i >= 0; i-- {
			if now.Sub(r.running[i].started) > lease {
				ts.stop(r.running[i], now)
			}
		}
	}
	for of := range ts.ranks {
		if ts.isOwed(rank(of), now) {
			ts.grant(rank(of), now).owed = now.Add(burst)
		}
	}
	for of := highRank; of >= lowRank; of-- {
		r := &ts.ranks[of]
		for len(r.waiting) > 0 && ts.hasRoom(of, now) {
			ts.grant(of, now)
		}
		if len(r.waiting) > 0 && !ts.polling {
			ts.polling = true
			time.AfterFunc(pollEvery, ts.poll)
		}
	}
}

func (ts *Turns) isOwed(of rank, now time.Time) bool {
	r := &ts.ranks[of]
	waited := now.Sub(r.ran)
	if len(r.waiting) == 0 || len(r.running) > 0 || waited < patience {
		return false
	}
	return waited >= lastPatience || !ts.sparing(now) || ts.busy(lowRank, true, now) < ts.cores()
}

func (ts *Turns) grant(of rank, now time.Time) *Turn {
	r := &ts.ranks[of]
	t := r.waiting[0]
	r.waiting = slices.Delete(r.waiting, 0, 1)
	ts.start(t, now)
	close(t.granted)
	return t
}

func (ts *Turns) poll() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.polling = false
	ts.dispatch(time.Now())
}
