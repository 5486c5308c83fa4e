package storage

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// The leader queues each step's jobs, waits for their files, and commits the step.

var errNoWorker = refusal.Errorf(refusal.Unavailable, "the cluster has no worker; start one with hitherto worker")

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

func (m *member) commitStep(base *manifest.Manifest, change manifest.Change, freed []tablefile.File, jobs *queued) error {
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
