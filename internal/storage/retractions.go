package storage

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// keptRetracted lets a stale query and a fresh one each find their bitmaps.
const keptRetracted = 2

// retracted is the deletion bitmaps of a table with no key, as of one upload. It is immutable.
//
// Of two rows that are the same, a retraction may take either. So the bitmaps hold only together,
// and are made anew when a step replaces a file that they cover.
type retracted struct {
	table *schema.Table
	// files names those, and the unsorted rows that they cover are the ones after sorted.
	files           string
	sorted, through schema.Seq
	byFile          map[string]bitset.Set
	unsorted        bitset.Set
}

func retracts(t *schema.Table, u *wal.Upload) bool {
	return !t.Keyed() && slices.ContainsFunc(u.Chunks, func(c wal.Chunk) bool { return c.Table == t.ID && c.Deletes })
}

// lastRetraction returns an upload up to a cut after which a table has none, or 0 if it has none at all.
func (v *Snapshot) lastRetraction(t *schema.Table, cut Cut) schema.Seq {
	if v.replica.Retracted(t) > v.state.Manifest.Sorted {
		for _, u := range slices.Backward(v.state.uploadsFor(t, 0, cut.Seq)) {
			if retracts(t, u) {
				return u.Seq
			}
		}
	}
	for _, run := range slices.Backward(v.Runs(t, cut)) {
		for i := 0; run.Stage != manifest.Authority && i < len(run.Files); i++ {
			if run.MayHaveDeletes(&run.Files[i]) {
				return run.Through
			}
		}
	}
	return 0
}

// markRetracted is mark for a table with no key.
func (v *Snapshot) markRetracted(ctx context.Context, t *schema.Table, cut Cut, files []stored) (compact.Tail, error) {
	tail, through := compact.Tail{Rows: v.UnsortedSize(t, 0, cut.Seq).Rows}, v.lastRetraction(t, cut)
	if through == 0 {
		return tail, nil
	}
	d := v.replica.deletionsOf(t)
	if err := d.lock.acquire(ctx); err != nil {
		return tail, err
	}
	defer d.lock.release()
	runs := v.Runs(t, Cut{Seq: through})
	r := retracted{table: t, files: namesOf(manifest.Files(runs)), sorted: min(through, v.state.Manifest.Sorted)}
	for _, known := range d.retracted {
		if known.table == t && known.files == r.files && known.sorted == r.sorted &&
			r.through < known.through && known.through <= through {
			r = known
		}
	}
	if r.through < through {
		var err error
		if r, err = v.retractUpTo(ctx, r, runs, through); err != nil {
			return tail, err
		}
		d.retracted = append(d.retracted[max(0, len(d.retracted)+1-keptRetracted):], r)
	}
	for i, f := range files {
		files[i].dead = r.byFile[f.Name]
	}
	tail.Dead = r.unsorted.Slice(0, tail.Rows)
	return tail, nil
}

// retractUpTo goes on from some bitmaps, which may be as of no upload yet.
func (v *Snapshot) retractUpTo(
	ctx context.Context, r retracted, runs []manifest.Run, through schema.Seq,
) (retracted, error) {
	t, worker, bitmaps := r.table, v.replica.Worker, compact.BitmapsOf(r.table, runs)
	for _, m := range bitmaps {
		m.Dead = r.byFile[m.File.Name]
	}
	logged := v.logged(t, through, r.unsorted, 0)
	first := v.UnsortedSize(t, 0, r.through).Rows
	retractions := compact.Retractions(t, v.replica.readUploads(t, v.state.uploadsFor(t, r.through, through)),
		func(row int64) { logged.Dead.Add(first + row) })
	if r.through == 0 {
		retractions = compact.Concat(worker.RetractionsIn(t, runs, bitmaps), retractions)
	}
	// Those that find no row have expired with it.
	if _, err := worker.Retract(ctx, t, retractions, bitmaps, logged); err != nil {
		return r, err
	}
	r.through, r.byFile, r.unsorted = through, map[string]bitset.Set{}, logged.Dead
	for _, m := range bitmaps {
		if m.Dead != nil {
			r.byFile[m.File.Name] = m.Dead
		}
	}
	return r, nil
}

// logged returns a table's unsorted rows up to an upload, with a copy of their bitmap that has room for more.
func (v *Snapshot) logged(t *schema.Table, through schema.Seq, dead bitset.Set, more int64) compact.Logged {
	uploads := v.state.uploadsFor(t, 0, through)
	l := compact.Logged{
		After: v.state.Manifest.Sorted, Rows: v.replica.readUploads(t, uploads),
		Dead: bitset.New(sizeOf(t, uploads).Rows + more),
	}
	copy(l.Dead, dead)
	return l
}

func bitmapsOf(t *schema.Table, files []stored) []*compact.Bitmap {
	bitmaps := make([]*compact.Bitmap, len(files))
	for i, f := range files {
		bitmaps[i] = &compact.Bitmap{
			File: f.File, Sorted: f.run.InOrder(f.File, t), Dead: f.dead, After: f.run.After, Through: f.run.Through,
		}
	}
	return bitmaps
}

// retractOwn is markOwn for a table with no key.
func (s *scanner) retractOwn(
	ctx context.Context, bitmaps []*compact.Bitmap, tail compact.Tail, count int64,
) (compact.Tail, error) {
	t, own := s.Table, s.Own.Batches(s.Table, s.Head().Seq+1)
	logged := s.logged(t, s.Cut.Seq, tail.Dead, count)
	logged.Rows = compact.Concat(logged.Rows, own)
	retractions := compact.Retractions(t, own, func(row int64) { logged.Dead.Add(tail.Rows + row) })
	_, err := s.replica.Worker.Retract(ctx, t, retractions, bitmaps, logged)
	return compact.Tail{Rows: tail.Rows + count, Dead: logged.Dead}, err
}
