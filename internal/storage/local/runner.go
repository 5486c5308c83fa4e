package local

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// runner implements storage.Runner. The one process always leads.
type runner struct {
	crew   storage.Crew
	paused atomic.Bool
}

func newRunner(o storage.Options) *runner {
	r := &runner{crew: storage.Crew{Workers: o.Workers, Capacity: o.Capacity(), Stretches: 1, Leads: true}}
	r.paused.Store(o.Paused)
	return r
}

func (*runner) TakeLead(context.Context) error                    { return nil }
func (*runner) ShareLead(bool)                                    {}
func (*runner) Members(context.Context) ([]storage.Member, error) { return nil, nil }

func (r *runner) Crew() storage.Crew {
	crew := r.crew
	crew.Paused = r.paused.Load()
	return crew
}

func (r *runner) SetPaused(_ context.Context, paused bool) error {
	r.paused.Store(paused)
	return nil
}

func (r *runner) Run(ctx context.Context, v *storage.Snapshot, w compact.Worker, jobs []*storage.Job) (func(), error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.crew.Workers)
	for _, j := range jobs {
		group.Go(func() error {
			err := j.Run(ctx, v, w, func(tablefile.File) error { return nil })
			if err != nil || j.Sort != nil {
				return err
			}
			earlier := manifest.AllFiles(v.Manifest().Runs[j.Table.ID])
			return readBack(ctx, w, manifest.Without(slices.Clone(j.Files), earlier))
		})
	}
	return func() {}, group.Wait()
}

// readBack verifies the large files that a step wrote, which would else hold up the first query after it.
func readBack(ctx context.Context, worker compact.Worker, files []tablefile.File) error {
	const largeBytes = 1 << 20
	for _, f := range files {
		if f.Bytes < largeBytes {
			continue
		}
		if worker.GiveWay != nil {
			worker.GiveWay(ctx)
		}
		if _, err := worker.Files.Lend(f); err != nil {
			return err
		}
	}
	return nil
}
