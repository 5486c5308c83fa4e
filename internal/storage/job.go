package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Job is one worker's part of a step. It has one of Sort, Merge, Fold, Rewrite and Gather, and can travel as JSON.
type Job struct {
	Table   *schema.Table    `json:"-"`
	Sort    *stretch         `json:",omitempty"`
	Merge   []manifest.Run   `json:",omitempty"`
	Fold    *compact.Share   `json:",omitempty"`
	Rewrite *compact.Rewrite `json:",omitempty"`
	Gather  []tablefile.File `json:",omitempty"`
	// Until is the step's last upload if the rows that it leaves out are kept as history, and else 0.
	Until schema.Seq `json:",omitempty"`

	// ID is for a Runner that has to tell the Log which job this was.
	ID     int64 `json:"-"`
	Output `json:"-"`
}

// stretch is a table's rows in the uploads After one and up to another.
type stretch struct {
	After, Through schema.Seq
	Size
}

// Output is what came of a job that succeeded.
type Output struct {
	// Files has those of the history too.
	Files []tablefile.File
	Took  time.Duration
	// Crowd is as in cost.Work.
	Crowd float64
}

// Run does the job in this process, and has each new file kept after a call of announce.
// If it fails, it leaves none in the directory.
func (j *Job) Run(ctx context.Context, v *Snapshot, worker compact.Worker, announce func(tablefile.File) error) error {
	began, crowd := time.Now(), v.replica.Cores.MeasureCrowd()
	// One file is kept while the next is written.
	keeping, ctx := errgroup.WithContext(ctx)
	keeping.SetLimit(2)
	var wrote []tablefile.File // a fold's output also has the files that it carries over
	var writing sync.Mutex     // a keeper may be on another goroutine
	worker.Wrote = func(f tablefile.File) {
		writing.Lock()
		defer writing.Unlock()
		wrote = append(wrote, f)
		keeping.Go(func() error {
			if err := announce(f); err != nil {
				return err
			}
			return v.replica.files.Keep(ctx, worker.Files.Path(f))
		})
	}
	turns, toQueries := &v.replica.Cores.Turns, worker.GiveWay
	turn := turns.ForStep()
	worker.OneCore, worker.GiveWay = turns.Sparing(), func(ctx context.Context) {
		if toQueries != nil {
			turn.Leave()
			toQueries(ctx)
		}
		turn.Await()
	}
	if j.Until > 0 {
		worker.Keeper = worker.NewKeeper(ctx, j.Table, j.Until)
	}
	files, err := j.write(ctx, v, worker)
	if err == nil && worker.Keeper != nil {
		var kept []tablefile.File
		kept, err = worker.Keeper.Finish()
		files = append(files, kept...)
	}
	turn.Leave()
	if err := cmp.Or(keeping.Wait(), err); err != nil {
		_ = worker.Files.Remove(wrote...) // a worker that has failed has done so itself
		return err
	}
	j.Output = Output{files, time.Since(began), crowd()}
	return nil
}

func (j *Job) write(ctx context.Context, v *Snapshot, worker compact.Worker) ([]tablefile.File, error) {
	switch {
	case j.Merge != nil:
		return worker.Merge(ctx, j.Table, j.Merge)
	case j.Fold != nil:
		return worker.Fold(ctx, j.Table, *j.Fold)
	case j.Rewrite != nil:
		return worker.Rewrite(ctx, j.Table, *j.Rewrite)
	case j.Gather != nil:
		return worker.Gather(ctx, j.Table, j.Gather)
	case j.Sort.After < v.state.Manifest.Sorted || j.Sort.Through > v.state.Head.Seq:
		return nil, fmt.Errorf("uploads %d to %d are not in the log", j.Sort.After+1, j.Sort.Through)
	}
	t, uploads := j.Table, v.state.uploadsFor(j.Table, j.Sort.After, j.Sort.Through)
	rows := v.replica.readUploads(t, uploads)
	if slices.ContainsFunc(uploads, func(u *wal.Upload) bool { return retracts(t, u) }) {
		rows = v.sortable(t, uploads, worker.Keeper)
	}
	files, err := worker.Sort(ctx, t, rows, j.Sort.Rows)
	if err != nil || t.ID != schema.Streams.ID || j.Until == 0 {
		return files, err
	}
	clock, err := worker.WriteClock(ctx, ticksIn(v.state.uploads(j.Sort.After, j.Sort.Through)))
	return append(files, clock...), err
}
