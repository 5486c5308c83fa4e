package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// claimer returns the chore of starting on jobs. While all its slots have long ones, it takes a sort besides.
func (r *runner) claimer() func() error {
	var mu sync.Mutex
	urgent := map[catalog.JobID]bool{} // of those that are running
	return func() error {
		for {
			mu.Lock()
			running, sorting :=
				slices.Collect(maps.Keys(urgent)), slices.Contains(slices.Collect(maps.Values(urgent)), true)
			mu.Unlock()
			full := len(running) >= r.self.Slots
			if full && sorting {
				return nil
			}
			a, err := r.catalog.Claim(r.replica.Life, r.id(), running, full)
			if a == nil {
				return err
			}
			mu.Lock()
			urgent[a.Job] = a.Urgent
			mu.Unlock()
			r.replica.Go(func() {
				r.attempt(a)
				mu.Lock()
				delete(urgent, a.Job)
				mu.Unlock()
				r.worked.Ring()
			})
		}
	}
}

// attempt does a job for as long as it is wanted, and reports what came of it.
func (r *runner) attempt(a *catalog.Attempt) {
	ctx, cancel := context.WithCancelCause(r.replica.Life)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for bell.Sleep(ctx, r.beat()) == nil {
			if err := r.catalog.Wanted(ctx, a); errors.Is(err, storage.ErrGivenUp) {
				cancel(err)
			}
		}
	})
	var got result
	var err error
	if got.Output, err = r.perform(ctx, a); err != nil {
		got.Error = r.self.Name + ": " + err.Error()
	}
	if damage, ok := errors.AsType[*tablefile.Damage](err); ok {
		got.Damaged = &damage.File
	}
	text, _ := json.Marshal(got) // it has nothing that JSON cannot hold
	for backoff := (retry.Backoff{Limit: r.beat()}); ; {
		err := r.catalog.Finish(ctx, a, text)
		if err == nil || errors.Is(err, storage.ErrGivenUp) || backoff.Wait(ctx, 0) != nil {
			return
		}
	}
}

func (r *runner) perform(ctx context.Context, a *catalog.Attempt) (_ storage.Output, err error) {
	j := &storage.Job{}
	t := task{Job: j}
	if err := errors.Join(json.Unmarshal(a.Task, &t), r.sync(ctx, time.Now())); err != nil {
		return j.Output, err
	}
	v := r.replica.Snapshot()
	defer v.Release()
	if j.Table = v.Head().Tables.ByID(t.Table); t.Table > 0 {
		if j.Table, err = statement.ParseTable(t.Definition, t.Table, t.Version); err != nil {
			return j.Output, err
		}
	}
	err = j.Run(ctx, v, r.replica.Worker, func(f tablefile.File) error {
		return r.catalog.Announce(ctx, a, catalog.TableObject(f))
	})
	return j.Output, err
}
