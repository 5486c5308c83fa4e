package storage

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Snapshot pins the store as it is now. It can be read at any of its cuts.
type Snapshot struct {
	replica *Replica
	state   *State
	epoch   *epoch
	// own has the scratch files that no other snapshot reads.
	own []tablefile.File
	// unpin lets go of the files that it has lent.
	unpin []func()
	narrowing
}

// LocalFile is a table file at a path where the engine can read it.
type LocalFile struct {
	tablefile.File
	Path string
}

// Snapshot takes one. Release it.
func (r *Replica) Snapshot() *Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.snapshot()
}

// snapshot needs the lock.
func (r *Replica) snapshot() *Snapshot {
	v := &Snapshot{replica: r, state: r.mu.state, epoch: r.mu.garbage.current()}
	v.epoch.snapshots++
	return v
}

// Again pins the same state once more, however old that is by now.
func (v *Snapshot) Again() *Snapshot {
	v.replica.mu.Lock()
	defer v.replica.mu.Unlock()
	v.epoch.snapshots++
	return &Snapshot{replica: v.replica, state: v.state, epoch: v.epoch, narrowing: v.narrowing}
}

// Release unpins the state.
func (v *Snapshot) Release() { v.replica.remove(v.end()) }

// Leave is Release for a query, which should not wait while the files of a whole fold are removed.
func (v *Snapshot) Leave() {
	if due := v.end(); len(due) > 0 {
		v.replica.Go(func() { v.replica.remove(due) })
	}
}

func (v *Snapshot) end() (due []*epoch) {
	for _, unpin := range v.unpin {
		unpin()
	}
	due = v.replica.changeGarbage(func(g *garbage) {
		if v.epoch.snapshots--; len(v.own) > 0 {
			g.removing++
		}
	})
	if len(v.own) > 0 {
		due = append(slices.Clip(due), &epoch{
			remove: func() error { return v.replica.Worker.Scratch.Remove(v.own...) },
		})
	}
	return due
}

// Head returns the cut after the snapshot's last upload.
func (v *Snapshot) Head() Cut {
	if v.head != nil {
		return *v.head
	}
	return v.state.Head
}

// Manifest lists all the files that the snapshot has.
func (v *Snapshot) Manifest() *manifest.Manifest { return v.state.Manifest }

// Now reads the store's clock.
func (v *Snapshot) Now() time.Time { return v.replica.Now() }

// Require refuses a seq unless the snapshot has its upload. Zero names none.
func (v *Snapshot) Require(seq schema.Seq) error {
	if head := v.Head().Seq; seq > head {
		return refusal.Errorf(refusal.BadRequest, "there is no upload %d: the latest is %d", seq, head)
	}
	for _, gap := range v.state.Manifest.Gaps {
		if gap.Has(seq) {
			return refusal.Errorf(refusal.BadRequest, "upload %d is lost: the database was restored from a backup "+
				"that ends at upload %d, and goes on from %d", seq, gap.Backup, gap.Restore)
		}
	}
	return nil
}

// Backlog describes the snapshot's unsorted uploads.
func (v *Snapshot) Backlog() schedule.Backlog { return v.state.backlog() }

// Cuts returns the cuts at which the tables can be read with their current
// definitions, oldest first. The last is the head.
func (v *Snapshot) Cuts(tables []*schema.Table) []Cut {
	cuts := slices.DeleteFunc(slices.Clone(v.state.cuts), func(c Cut) bool {
		return slices.ContainsFunc(tables, func(t *schema.Table) bool {
			return c.Seq < t.Version || v.state.Manifest.Straddles(t.ID, c.Seq)
		})
	})
	return append(cuts, v.Head())
}

// Runs returns a table's runs up to one of its cuts, oldest first.
func (v *Snapshot) Runs(t *schema.Table, cut Cut) []manifest.Run {
	runs := v.state.Manifest.Runs[t.ID]
	for len(runs) > 0 && runs[len(runs)-1].Through > cut.Seq {
		runs = runs[:len(runs)-1]
	}
	return runs
}

// Expiries returns a table's up to one of its cuts, except for those that a fold has carried out.
func (v *Snapshot) Expiries(t *schema.Table, cut Cut) schema.Expiries {
	return manifest.Expiries(v.Runs(t, cut)).With(v.state.expiries(t.ID, 0, cut.Seq)...)
}

// Folded reports whether all of a table's rows at one of its cuts, and no others, are in its authority.
func (v *Snapshot) Folded(t *schema.Table, cut Cut) bool {
	runs := v.Runs(t, cut)
	return (len(runs) == 0 || len(runs) == 1 && runs[0].Stage == manifest.Authority) &&
		v.UnsortedSize(t, 0, cut.Seq).Rows == 0 && len(v.Expiries(t, cut)) == 0
}

// Lend verifies the files of a run and returns their paths.
func (v *Snapshot) Lend(ctx context.Context, files []tablefile.File) ([]LocalFile, error) {
	unpin, err := v.replica.files.Pin(ctx, v.replica.Worker.Files.Paths(files))
	if v.unpin = append(v.unpin, unpin); err != nil {
		return nil, err
	}
	return v.lend(ctx, v.replica.Worker.Files, files)
}

func (v *Snapshot) lend(ctx context.Context, dir *tablefile.Dir, files []tablefile.File) ([]LocalFile, error) {
	if len(files) == 0 {
		return nil, nil
	}
	if err := v.replica.Dir.Check(); err != nil { // the engine goes by their paths
		return nil, err
	}
	local := make([]LocalFile, len(files))
	for i, f := range files {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		path, err := dir.Lend(f)
		if err != nil {
			return nil, err
		}
		local[i] = LocalFile{f, path}
	}
	return local, nil
}

// StageSize measures one stage of a table. Rows counts versions and deletes.
type StageSize struct{ Files, Rows, Bytes int64 }

func (s StageSize) with(f *tablefile.File) StageSize {
	return StageSize{s.Files + 1, s.Rows + f.Rows, s.Bytes + f.Bytes}
}

// Stages measures a table up to one of its cuts. It leaves out the stages that hold nothing,
// and all of them if they would count rows outside the snapshot's limit.
func (v *Snapshot) Stages(t *schema.Table, cut Cut) map[manifest.Stage]StageSize {
	stages := map[manifest.Stage]StageSize{}
	if v.limit.Sifts(t) {
		return stages
	}
	if size := v.UnsortedSize(t, 0, cut.Seq); size.Rows > 0 {
		stages[manifest.Unsorted] = StageSize{Rows: size.Rows, Bytes: size.Bytes}
	}
	runs := v.Runs(t, cut)
	if cut.Past && v.state.Manifest.Straddles(t.ID, cut.Seq) {
		runs = v.state.Manifest.Runs[t.ID][:len(runs)+1]
	}
	for _, run := range runs {
		rows, bytes := run.Size()
		size := stages[run.Stage]
		stages[run.Stage] = StageSize{size.Files + int64(len(run.Files)), size.Rows + rows, size.Bytes + bytes}
	}
	return stages
}
