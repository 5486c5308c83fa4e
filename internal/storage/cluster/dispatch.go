package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// The leader queues each step's jobs, waits for their files, and commits the step.

// dispatcher is what a leader knows of its jobs.
// They are queued and tidied under its lock, so that a new one is not taken for a stray.
type dispatcher struct {
	sync.Mutex
	awaited []catalog.JobID
	// last has who last did each kind of job, and so has its files.
	last map[place]catalog.MemberID
}

// place is a table, and the number of a job among those of one step on it.
type place struct {
	table schema.TableID
	share int
}

// task is a job as a worker gets it, and result its reply.
type task struct {
	*storage.Job
	Table      schema.TableID
	Version    schema.Seq
	Definition string
}

type result struct {
	storage.Output
	Error string `json:",omitempty"`
	// Damaged is the file that the worker could not read, if that was its error.
	Damaged *tablefile.File `json:",omitempty"`
}

// Run queues the jobs, and waits for their outputs. Whatever is left of them at the end is given up.
func (r *runner) Run(ctx context.Context, _ *storage.Snapshot, _ compact.Worker, jobs []*storage.Job) (func(), error) {
	ids, places, err := r.queue(ctx, jobs)
	for finished := false; err == nil && !finished; {
		rung := r.worked.Next()
		switch finished, err = r.collect(ctx, ids, places, jobs); {
		case err != nil || finished:
		case r.heard.Load().Slots == 0:
			err = storage.ErrNoWorker
		default:
			err = bell.Await(ctx, rung, r.beat())
		}
	}
	return func() {
		_ = r.catalog.GiveUp(r.replica.Life, ids) // or else they are tidied away
		r.jobs.Lock()
		defer r.jobs.Unlock()
		ended := func(id catalog.JobID) bool { return slices.Contains(ids, id) }
		r.jobs.awaited = slices.DeleteFunc(r.jobs.awaited, ended)
	}, err
}

// collect gives the jobs that are finished their outputs, and reports whether all are.
func (r *runner) collect(ctx context.Context, ids []catalog.JobID, places []place, jobs []*storage.Job) (bool, error) {
	outcomes, err := r.catalog.Outcomes(ctx, ids)
	if err != nil {
		return false, err
	}
	finished := true
	for i, outcome := range outcomes {
		if outcome.Result == nil {
			finished = false
			continue
		}
		var got result
		if err := json.Unmarshal(outcome.Result, &got); err != nil {
			return false, err
		}
		if got.Damaged != nil { // so that the next plan goes around it
			if err := r.replica.Mend(ctx, *got.Damaged); err != nil {
				return false, err
			}
		}
		if got.Error != "" {
			return false, refusal.Errorf(refusal.Unavailable, "%s", got.Error)
		}
		jobs[i].ID, jobs[i].Output = int64(ids[i]), got.Output
		r.jobs.Lock()
		r.jobs.last[places[i]] = outcome.Worker
		r.jobs.Unlock()
	}
	return finished, nil
}

func (r *runner) queue(ctx context.Context, jobs []*storage.Job) (ids []catalog.JobID, places []place, err error) {
	r.jobs.Lock()
	defer r.jobs.Unlock()
	tables := r.replica.State().Head.Tables
	maps.DeleteFunc(r.jobs.last, func(p place, _ catalog.MemberID) bool { return tables.ByID(p.table) == nil })
	queue, shares := make([]catalog.Job, len(jobs)), map[schema.TableID]int{}
	for i, j := range jobs {
		t := j.Table
		places = append(places, place{t.ID, shares[t.ID]})
		shares[t.ID]++
		queue[i] = catalog.Job{Urgent: j.Sort != nil, Preferred: r.jobs.last[places[i]]}
		if queue[i].Task, err = json.Marshal(task{j, t.ID, t.Version, t.StoredSQL()}); err != nil {
			return nil, nil, err
		}
	}
	ids, err = r.catalog.Queue(ctx, r.id(), queue)
	r.jobs.awaited = append(r.jobs.awaited, ids...)
	return ids, places, err
}

func (r *runner) tidyJobs() error {
	if !r.leads() {
		return nil
	}
	r.jobs.Lock()
	defer r.jobs.Unlock()
	return r.catalog.Tidy(r.replica.Life, r.id(), r.jobs.awaited, r.steady(r.self.Patience))
}
