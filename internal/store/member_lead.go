package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/cluster"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
)

// One server, the leader, runs the scheduler. It queues each step's jobs, waits for their files, and commits the step.
// Two that both think they lead only waste work: a commit names its inputs, and the manifest that it follows.

var errNoWorker = refusal.Errorf(refusal.Unavailable, "the cluster has no worker; start one with hitherto worker")

func (m *member) leads() bool {
	s := m.standing.Load()
	return s.err == nil && s.Leader == m.id()
}

// mayStart reports whether the store's own policy may start steps, and whether another member is waiting for their end.
func (m *member) mayStart() (may, wanted bool) {
	s := m.standing.Load()
	return m.leads() && s.Slots > 0, s.WantedBy != 0 && s.WantedBy != s.Leader
}

// settleLead takes the lead if it is free, and gives it to another who wants it. It needs the driver's turn.
func (m *member) settleLead() {
	// After an error, it is tried again at the next turn.
	switch s := m.standing.Load(); {
	case s.err != nil:
	case s.WantedBy == m.id() && m.driver.waiting.Load() == 0: // its caller has left
		_ = m.catalog.Unask(m.life, m.id())
	case s.Leader == 0:
		_ = m.catalog.Lead(m.life, m.id(), false)
	case m.leads() && s.WantedBy != 0 && m.driver.waiting.Load() == 0:
		if m.catalog.GiveWay(m.life, m.id()) == nil {
			_ = m.sync(m.life, time.Now())
		}
	}
}

// takeLead returns when the leader's steps have ended, and it has given way. It needs the driver's turn.
func (m *member) takeLead(ctx context.Context) error {
	for {
		rung := m.moved.next()
		if err := m.sync(ctx, time.Now()); err != nil || m.leads() {
			return err
		}
		if s := m.standing.Load(); s.WantedBy != m.id() || s.Leader == 0 {
			if err := m.catalog.Lead(ctx, m.id(), true); err != nil {
				return err
			}
		}
		if err := errors.Join(await(ctx, nil, followPause), await(ctx, rung, m.beat())); err != nil {
			return context.Cause(ctx)
		}
	}
}

// markCut returns a head that every member will have as a cut.
func (m *member) markCut(ctx context.Context) (schema.Seq, error) {
	marked, err := m.catalog.MarkCut(ctx)
	if err == nil {
		err = m.sync(ctx, time.Now())
	}
	return marked, err
}

// dispatcher is what a leader knows of its jobs. Its lock is held while they are queued or tidied, so that a new one is not taken for a stray.
type dispatcher struct {
	sync.Mutex
	awaited []cluster.JobID
	// last has who last did each kind of job, and so has its files.
	last map[place]cluster.MemberID
}

// place is a table, and the number of a job among those of one step on it.
type place struct {
	table schema.TableID
	share int
}

// task is a job as a worker gets it, and result its reply.
type task struct {
	job
	Table      schema.TableID
	Version    schema.Seq
	Definition string
}

type result struct {
	output
	Error string `json:",omitempty"`
}

// queued is a step's jobs in the catalog. It is nil outside a cluster.
type queued struct {
	member    *member
	ids       []cluster.JobID
	committed bool
}

// dispatch queues jobs, and waits for their outputs.
func (m *member) dispatch(ctx context.Context, jobs []job) (*queued, error) {
	q, places, err := m.queue(ctx, jobs)
	for finished := false; err == nil && !finished; {
		rung := m.worked.next()
		var outcomes []cluster.Outcome
		outcomes, err = m.catalog.Outcomes(ctx, q.ids)
		finished = true
		for i := 0; i < len(outcomes) && err == nil; i++ {
			var r result
			if outcomes[i].Result == nil {
				finished = false
			} else if err = json.Unmarshal(outcomes[i].Result, &r); r.Error != "" {
				err = refusal.Errorf(refusal.Unavailable, "%s", r.Error)
			} else {
				jobs[i].output = r.output
				m.jobs.Lock()
				m.jobs.last[places[i]] = outcomes[i].Worker
				m.jobs.Unlock()
			}
		}
		switch {
		case err != nil || finished:
		case m.standing.Load().Slots == 0:
			err = errNoWorker
		default:
			err = await(ctx, rung, m.beat())
		}
	}
	return q, err
}

func (m *member) queue(ctx context.Context, jobs []job) (q *queued, places []place, err error) {
	m.jobs.Lock()
	defer m.jobs.Unlock()
	if m.jobs.last == nil {
		m.jobs.last = map[place]cluster.MemberID{}
	}
	tables := m.Head().Tables
	maps.DeleteFunc(m.jobs.last, func(p place, _ cluster.MemberID) bool { return tables.ByID(p.table) == nil })
	queue, shares := make([]cluster.Job, len(jobs)), map[schema.TableID]int{}
	for i, j := range jobs {
		t := j.table
		places = append(places, place{t.ID, shares[t.ID]})
		shares[t.ID]++
		queue[i] = cluster.Job{Urgent: j.Sort != nil, Preferred: m.jobs.last[places[i]]}
		if queue[i].Task, err = json.Marshal(task{j, t.ID, t.Version, t.SQL()}); err != nil {
			return nil, nil, err
		}
	}
	q = &queued{member: m}
	q.ids, err = m.catalog.Queue(ctx, m.id(), queue)
	m.jobs.awaited = append(m.jobs.awaited, q.ids...)
	return q, places, err
}

// end gives up the jobs, unless they were committed.
func (q *queued) end() {
	if q == nil {
		return
	}
	m := q.member
	if !q.committed {
		_ = m.catalog.GiveUp(m.life, q.ids) // or else they are tidied away
	}
	m.jobs.Lock()
	defer m.jobs.Unlock()
	m.jobs.awaited = slices.DeleteFunc(m.jobs.awaited, func(id cluster.JobID) bool { return slices.Contains(q.ids, id) })
}

func (m *member) commitStep(base *catalog.Manifest, change catalog.Change, freed []tablefile.File, jobs *queued) error {
	err := m.catalog.CommitStep(m.life, base, change, freed, jobs.ids)
	jobs.committed = err == nil
	return errors.Join(err, m.sync(m.life, time.Now()))
}

func (m *member) tidyJobs() error {
	if m.retellGates(); !m.leads() {
		return nil
	}
	m.jobs.Lock()
	defer m.jobs.Unlock()
	return m.catalog.Tidy(m.life, m.id(), m.jobs.awaited, m.steady(m.self.Patience))
}
