package storage

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// job is one worker's part of a step. It has one of Sort, Merge and Fold. In a cluster it travels as JSON.
type job struct {
	table *schema.Table
	Sort  *stretch       `json:",omitempty"`
	Merge []manifest.Run `json:",omitempty"`
	Fold  *compact.Share `json:",omitempty"`

	output `json:"-"`
}

// stretch is a table's rows in the uploads After one and up to another.
type stretch struct {
	After, Through schema.Seq
	Size
}

// output is what came of a job that succeeded.
type output struct {
	Files []tablefile.File
	Took  time.Duration
	// Crowd is as in cost.Work.
	Crowd float64
}

// runJobs gives each job its output. Unless all succeed, the caller must discard those.
func (s *Store) runJobs(ctx context.Context, v *Snapshot, worker compact.Worker, jobs []job) (*queued, error) {
	if s.member != nil {
		return s.member.dispatch(ctx, jobs)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.options.Workers)
	for i := range jobs {
		group.Go(func() error { return jobs[i].run(ctx, v, worker) })
	}
	return nil, group.Wait()
}

func (j *job) run(ctx context.Context, v *Snapshot, worker compact.Worker) (err error) {
	began, crowd := time.Now(), v.store.cores.MeasureCrowd()
	switch {
	case j.Merge != nil:
		j.Files, err = worker.Merge(ctx, j.table, j.Merge)
	case j.Fold != nil:
		j.Files, err = worker.Fold(ctx, j.table, *j.Fold)
	case j.Sort.After < v.state.manifest.Sorted || j.Sort.Through > v.state.head.Seq:
		err = fmt.Errorf("uploads %d to %d are not in the log", j.Sort.After+1, j.Sort.Through)
	default:
		j.Files, err = worker.Sort(ctx, j.table, v.store.readUploads(j.table, v.state.uploads(j.Sort.After, j.Sort.Through)), j.Sort.Rows)
	}
	j.Took, j.Crowd = time.Since(began), crowd()
	return err
}
