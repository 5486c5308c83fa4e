package storage

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// work does jobs until the store closes. While all its slots have long ones, it takes a sort besides.
func (m *member) work() {
	var mu sync.Mutex
	urgent := map[cluster.JobID]bool{} // of those that are running
	m.every(m.beat()/2, &m.worked, func() error {
		for {
			mu.Lock()
			running, sorting := slices.Collect(maps.Keys(urgent)), slices.Contains(slices.Collect(maps.Values(urgent)), true)
			mu.Unlock()
			full := len(running) >= m.self.Slots
			if full && sorting {
				return nil
			}
			a, err := m.catalog.Claim(m.life, m.id(), running, full)
			if a == nil {
				return err
			}
			mu.Lock()
			urgent[a.Job] = a.Urgent
			mu.Unlock()
			m.goroutines.Go(func() {
				m.attempt(a)
				mu.Lock()
				delete(urgent, a.Job)
				mu.Unlock()
				m.worked.ring()
			})
		}
	})
}

// attempt does a job for as long as it is wanted, and reports what came of it.
func (m *member) attempt(a *cluster.Attempt) {
	ctx, cancel := context.WithCancelCause(m.life)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for await(ctx, nil, m.beat()) == nil {
			if err := m.catalog.Wanted(ctx, a); errors.Is(err, cluster.ErrGivenUp) {
				cancel(err)
			}
		}
	})
	var r result
	var err error
	if r.output, err = m.perform(ctx, a); err != nil {
		r.Error = m.self.Name + ": " + err.Error()
	}
	text, _ := json.Marshal(r) // it has nothing that JSON cannot hold
	for err = m.catalog.Finish(ctx, a, text); err != nil && !errors.Is(err, cluster.ErrGivenUp) && await(ctx, nil, m.beat()) == nil; {
		err = m.catalog.Finish(ctx, a, text)
	}
}

func (m *member) perform(ctx context.Context, a *cluster.Attempt) (_ output, err error) {
	var t task
	if err := errors.Join(json.Unmarshal(a.Task, &t), m.sync(ctx, time.Now())); err != nil {
		return output{}, err
	}
	v := m.Snapshot()
	defer v.Release()
	if t.table = v.Head().Tables.ByID(t.Table); t.Table > 0 {
		if t.table, err = statement.ParseTable(t.Definition, t.Table, t.Version); err != nil {
			return output{}, err
		}
	}
	// One file is stored while the next is written.
	began, worker := time.Now(), m.worker
	storing, ctx := errgroup.WithContext(ctx)
	storing.SetLimit(2)
	var wrote []tablefile.File // a fold's output also has the files that it carries over
	worker.Wrote = func(f tablefile.File) {
		wrote = append(wrote, f)
		storing.Go(func() error {
			if err := m.catalog.Announce(ctx, a, cluster.TableObject(f)); err != nil {
				return err
			}
			return m.cache.Store(ctx, m.paths([]tablefile.File{f})[0])
		})
	}
	err = t.run(ctx, v, worker)
	if failure := storing.Wait(); failure != nil {
		err = failure
	}
	if t.Took = time.Since(began); err != nil {
		return output{}, errors.Join(err, worker.Files.Remove(wrote...))
	}
	return t.output, nil
}
