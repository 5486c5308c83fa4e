package watch

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// watches are all those of a hub, and what they share.
type watches struct {
	*env
	follower  *follower
	taps      *taps
	summaries *summaries
	forms     query.Forms
	reports   reports
	// running and slow are the semaphores of maxRunning and maxSlow.
	running, slow chan struct{}
	// viewChanges counts the views that were added or removed.
	viewChanges atomic.Int64
	// resting counts those that have just run their queries.
	resting atomic.Int64

	byKey map[string]*watch
	// uncompiled are those whose queries have to be run just now, and terms counts those of all programs.
	uncompiled map[*watch]struct{}
	terms      int
	// The uploads being applied have changed the edited programs, and moved the strayed out of their deadbands.
	edited, strayed []*program
	// digested are those whose digests have changed their answers.
	digested []*watch
	// roster is the head's, or nil until it is needed.
	roster *recency.Roster
	stats  Stats
}

func newWatches(ts *taps) *watches {
	return &watches{
		env: ts.env, follower: ts.follower, taps: ts, reports: reports{now: ts.store.Now, seed: maphash.MakeSeed()},
		forms: query.NewForms(), summaries: &summaries{
			env: ts.env, follower: ts.follower, taps: ts, byKey: map[string]*summary{},
			strips:  map[stripKey]*strip{},
			started: make(chan struct{}, 1), hungry: make(chan struct{}, 1),
		},
		running: make(chan struct{}, maxRunning), slow: make(chan struct{}, maxSlow),
		byKey: map[string]*watch{}, uncompiled: map[*watch]struct{}{},
	}
}

// reset starts over with those that are outdated, or may be.
func (ws *watches) reset(seq schema.Seq, outdated func(*query.Nature) bool) {
	for _, w := range ws.byKey {
		if w.nature == nil || outdated(w.nature) {
			w.reset(seq)
		}
	}
}

func (w *watch) reads(t *schema.Table) bool {
	return w.nature != nil && slices.Contains(w.nature.Tables, t)
}

// anyAsleep reports whether some watch on a table stays as it is unless one of its own sources has sent rows.
func (ws *watches) anyAsleep(t *schema.Table) bool {
	for w := range ws.uncompiled {
		if t.Source != schema.None && w.reads(t) && w.current() && !w.asOf().coversAll() {
			return true
		}
	}
	return false
}

// touch tells those that are not compiled of rows that may change their answers.
func (ws *watches) touch(a arrival, seq schema.Seq) {
	for w := range ws.uncompiled {
		if w.reads(a.table) && (a.senders == nil || a.unread || !w.current() || w.asOf().hasAny(a.senders)) {
			w.touch(seq)
		}
	}
}

// compute brings the programs' answers up to their items. Those whose numbers have moved stay edited.
func (ws *watches) compute(seq schema.Seq) {
	for _, p := range ws.strayed {
		if p.installed() && !p.emptyDeadband() {
			p.watch.reshape(seq)
		}
	}
	ws.edited = slices.DeleteFunc(ws.edited, func(p *program) bool {
		if p.installed() && !p.compute() {
			p.watch.reshape(seq)
		}
		return !p.installed() || len(p.moved) == 0
	})
}

// offer shows the subscribers what compute has found, once the head has moved.
func (ws *watches) offer() {
	if ws.roster != nil && (len(ws.byKey) == 0 || !ws.roster.IsCurrent(ws.follower.head.Sources)) {
		ws.roster = nil
		ws.voidForNewSources()
	}
	now := time.Now()
	for _, p := range ws.edited {
		p.watch.offer(p.moved, now)
	}
	for _, p := range ws.strayed {
		if p.installed() {
			p.setDeadband()
		}
	}
	ws.edited, ws.strayed = ws.edited[:0], ws.strayed[:0]
	ws.offerDigests()
}

func (ws *watches) offerDigests() {
	now := time.Now()
	for _, w := range ws.digested {
		if w.digest != nil && w.digest.live {
			w.offer(w.digest.moved, now)
		}
	}
	clear(ws.digested)
	ws.digested = ws.digested[:0]
}
