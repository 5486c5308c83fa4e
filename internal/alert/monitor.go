package alert

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/cpus"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Rules is a database's, with what they run on.
type Rules struct {
	Store   *storage.Store
	Queries *query.Runner
	Log     *slog.Logger
	// CatchUp returns when the store and the rules are as the rest of the cluster has them.
	CatchUp func(context.Context) error
	// Refused counts the deliveries that have failed.
	Refused atomic.Int64
	current atomic.Pointer[[]*Rule]
}

// Set replaces the rules. One that is the same value as before keeps running.
func (rules *Rules) Set(all []*Rule) { rules.current.Store(&all) }

func (rules *Rules) list() []*Rule {
	if all := rules.current.Load(); all != nil {
		return *all
	}
	return nil
}

// Check runs a rule on its first window, for its errors.
func (rules *Rules) Check(ctx context.Context, r *Rule) error {
	_, err := rules.evaluate(ctx, r, r.Created.Truncate(r.Every))
	return err
}

// live is the world of the present.
type live struct {
	*Rules
	ctx context.Context //nolint:containedctx // it is that of one step
	// slots leaves some cores to the other queries.
	slots *semaphore.Weighted
}

func (l live) now() time.Time       { return l.Store.Now().UTC() }
func (l live) fleet() recency.Fleet { return l.Store.Head().Fleet(l.Store.Now()) }

func (l live) evaluate(r *Rule, end time.Time) (o *outcome, err error) {
	if l.slots.Acquire(l.ctx, 1) == nil {
		defer l.slots.Release(1)
		// Outside a request, a fault over one query would end the server, and again after each start.
		defer func() {
			if fault := recover(); fault != nil {
				o, err = nil, fmt.Errorf("internal error: %v", fault)
			}
		}()
		o, err = l.Rules.evaluate(l.ctx, r, end)
	}
	if l.ctx.Err() != nil || l.Store.OutOfTouch() { // that is no fault of the rule's
		return nil, nil
	}
	return o, err
}

// Monitor runs the rules, for as long as this process is the one to do so.
type Monitor struct {
	*Rules
	receivers []Receiver
	sender    sender
	book      *book
	// saved is the upload that last stored the book, and revised the last whose late rows the rules have been given.
	saved, revised schema.Seq
	runners        map[string]*runner
	slots          *semaphore.Weighted
	running        sync.WaitGroup
	watchman       watchman
	// The chores are next done then.
	chores time.Time
}

// runner steps a machine in the background, so that a slow rule holds up no other.
type runner struct {
	machine
	busy      atomic.Bool
	stop      context.CancelFunc
	due       time.Time
	revisions []revision
}

// NewMonitor takes up the alerts that are stored. Give all its calls the same context.
func (rules *Rules) NewMonitor(receivers []Receiver) (*Monitor, error) {
	s, err := rules.load()
	m := &Monitor{
		Rules: rules, receivers: receivers, sender: s.sender, book: newBook(s.records), saved: s.seq, revised: s.seq,
		runners: map[string]*runner{}, slots: semaphore.NewWeighted(int64(max(2, cpus.Count()/2))),
	}
	m.watchman = watchman{book: m.book}
	for name := range m.book.byRule {
		if name != client.AlertSourceSilent {
			m.runners[name] = &runner{machine: machine{Rule: &Rule{}}, stop: func() {}} // its rule may be gone
		}
	}
	return m, err
}

// Step does all that is due by the store's clock, and returns when that is stored, and the receivers have been tried.
func (m *Monitor) Step(ctx context.Context) error {
	m.start(ctx)
	m.running.Wait()
	err := m.save(ctx)
	for i := range m.receivers {
		if err == nil {
			_, err = m.tell(ctx, i)
		}
	}
	if err != nil {
		return err
	}
	return m.save(ctx)
}

// start begins the steps that are due.
func (m *Monitor) start(ctx context.Context) {
	present := live{m.Rules, ctx, m.slots}
	now := present.now()
	if !now.Before(m.chores) || m.chores.Sub(now) > time.Minute {
		began := time.Now()
		if fleet := present.fleet(); fleet.Missing() == nil {
			m.watchman.look(fleet, now)
		}
		m.book.prune(now)
		m.passOnRevisions(ctx)
		m.chores = now.Add(min(max(time.Second, choresRest*time.Since(began)), maxChoresRest))
	}
	for _, r := range m.follow(present, now) {
		if r.busy.Load() || now.Before(r.due) && r.due.Sub(now) <= r.Every {
			continue
		}
		revisions := r.revisions
		r.revisions, r.due = nil, now.Truncate(r.Every/looks).Add(r.Every/looks)
		r.busy.Store(true)
		m.running.Go(func() {
			defer r.busy.Store(false)
			r.step(revisions)
		})
	}
}

// The chores go through all sources and all alerts, and then rest this many times as long.
const choresRest, maxChoresRest = 100, 5 * time.Second

// follow returns a runner for each rule, and resolves the alerts of those that are gone.
func (m *Monitor) follow(present live, now time.Time) (runners []*runner) {
	rules := map[string]*Rule{}
	for _, rule := range m.list() {
		rules[rule.Name] = rule
	}
	for name, r := range m.runners {
		if rules[name] == r.Rule {
			continue
		}
		if r.stop(); r.busy.Load() {
			continue
		}
		// Only alerts that were loaded from the store can belong to the rule that has the name now.
		delete(m.runners, name)
		if rules[name] == nil || r.book != nil {
			m.book.disown(name, now.Add(1), now)
		}
	}
	for name, rule := range rules {
		if m.runners[name] == nil {
			own, r := present, &runner{}
			own.ctx, r.stop = context.WithCancel(present.ctx)
			r.machine, m.runners[name] = machine{Rule: rule, world: own, book: m.book}, r
			r.wake(now)
		}
		if m.runners[name].Rule == rule {
			runners = append(runners, m.runners[name])
		}
	}
	return runners
}

// The uploads of one source's backlog make one revision, while rows that are late by very different amounts do not.
const revisionsSQL = `SELECT table_name, min(earliest), max(latest), max(seq) FROM hitherto.revisions WHERE seq > $1
	GROUP BY table_name, date_trunc('minute', earliest), date_trunc('minute', latest) ORDER BY 3 DESC LIMIT 1000`

// passOnRevisions gives the rules the late rows that have come since the last time. If it fails, the next time will do.
func (m *Monitor) passOnRevisions(ctx context.Context) {
	if len(m.runners) == 0 {
		m.revised = m.Store.Head().Seq
	}
	if m.Store.Written(schema.Revisions) <= m.revised {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := m.Queries.Run(ctx, query.Request{
		SQL: revisionsSQL, Params: []schema.Value{schema.IntValue(int64(m.revised))},
		Report: report.Options{Mode: report.Off}, Derived: true,
	})
	if err != nil {
		return
	}
	defer answer.Close()
	for answer.Next() {
		late := revision{seq: schema.Seq(answer.Int(3))}
		late.Table = string(answer.Bytes(0))
		late.Earliest, late.Latest = recency.Instant(answer.Int(1)), recency.Instant(answer.Int(2))
		for _, r := range m.runners {
			r.revisions = append(r.revisions, late)
		}
	}
	if answer.Err() == nil {
		m.revised = answer.Snapshot.Seq
	}
}
