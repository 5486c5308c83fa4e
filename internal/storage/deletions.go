package storage

import (
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

const (
	// A table's bitmaps follow its uploads and steps for markingLasts after it was last scanned whole.
	markingLasts = time.Minute
	// They are brought up to date at most this often, and in at most 1/markingPause of the time.
	markingInterval = 50 * time.Millisecond
	markingPause    = 5
	// They stop following once that has taken markingStart, and 1/markingShare of the time, since the last scan.
	// At such a rate of uploads, it is cheaper for the next scan to look up all their keys at once.
	markingStart, markingShare = 250 * time.Millisecond, 20
	// keptVersions is how many bitmaps are kept of a file.
	keptVersions = 5
)

// deletions has the deletion bitmaps of a table. With a key, each is that of one file as of one upload, so it holds
// however the later uploads are sorted and merged, and the next is made from it by looking up only their keys.
//
// They follow from the files, and so are not stored: a step need not agree with those beside it on where rows are.
type deletions struct {
	lock   mutex
	byFile map[string]*versions[bitset.Set]
	// retracted stands in for those if the table has no key.
	retracted []retracted

	// marked is the latest upload up to which all files were marked.
	marked atomic.Int64

	following struct {
		sync.Mutex
		// scanned is zero unless a goroutine does. It has spent so long on that since.
		scanned time.Time
		spent   time.Duration
	}
}

func (r *Replica) deletionsOf(t *schema.Table) *deletions {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mu.deletions[t.ID] == nil {
		r.mu.deletions[t.ID] = &deletions{lock: newMutex()}
	}
	return r.mu.deletions[t.ID]
}

// versions has some of a value, each as of an upload, oldest first.
type versions[T any] []version[T]

type version[T any] struct {
	seq   schema.Seq
	value T
}

// at returns the latest that is not after an upload.
func (h versions[T]) at(seq schema.Seq) (_ version[T], ok bool) {
	n := sort.Search(len(h), func(i int) bool { return h[i].seq > seq })
	if n == 0 {
		return version[T]{}, false
	}
	return h[n-1], true
}

// add keeps versions further apart the older they are, so that a stale query finds one not far before its cut.
func (h *versions[T]) add(seq schema.Seq, value T) {
	all := *h
	place := sort.Search(len(all), func(i int) bool { return all[i].seq >= seq })
	if place < len(all) && all[place].seq == seq {
		return
	}
	if all = slices.Insert(all, place, version[T]{seq, value}); len(all) > keptVersions {
		gap := func(i int) float64 {
			return float64(all[i+1].seq-all[i-1].seq) / float64(all[len(all)-1].seq-all[i-1].seq)
		}
		least := 1
		for i := 2; i < len(all)-1; i++ {
			if gap(i) < gap(least) {
				least = i
			}
		}
		all = slices.Delete(all, least, least+1)
	}
	*h = all
}

// stored is a file of a run.
type stored struct {
	*tablefile.File
	run *manifest.Run
	// dead is its deletion bitmap at the cut that is being read.
	dead bitset.Set
}

func filesOf(runs []manifest.Run) (files []stored) {
	for i := range runs {
		for j := range runs[i].Files {
			files = append(files, stored{File: &runs[i].Files[j], run: &runs[i]})
		}
	}
	return files
}

// mark gives some of a table's files their bitmaps at a cut, and returns that of its unsorted rows.
// This is the one place that says which rows a scan sees.
func (v *Snapshot) mark(ctx context.Context, t *schema.Table, cut Cut, files []stored) (compact.Tail, error) {
	if !t.Keyed() {
		return v.markRetracted(ctx, t, cut, files)
	} else if v.Folded(t, cut) {
		return compact.Tail{Rows: v.UnsortedSize(t, 0, cut.Seq).Rows}, nil
	}
	d := v.replica.deletionsOf(t)
	if err := d.lock.acquire(ctx); err != nil {
		return compact.Tail{}, err
	}
	defer d.lock.release()
	through := v.lastChange(t, cut)
	if err := v.markFiles(ctx, d, t, v.Runs(t, cut), through, files); err != nil {
		return compact.Tail{}, err
	}
	return v.markTail(ctx, t, through)
}

// lastChange returns an upload up to a cut after which a table has no rows. Those of other tables need no new bitmaps.
func (v *Snapshot) lastChange(t *schema.Table, cut Cut) schema.Seq {
	for _, u := range slices.Backward(v.state.uploadsFor(t, 0, cut.Seq)) {
		if sizeOf(t, []*wal.Upload{u}).Rows > 0 {
			return u.Seq
		}
	}
	if runs := v.Runs(t, cut); len(runs) > 0 {
		return runs[len(runs)-1].Through
	}
	return 0
}

func (v *Snapshot) markFiles(
	ctx context.Context, d *deletions, t *schema.Table, runs []manifest.Run, through schema.Seq, files []stored,
) error {
	worker, all := v.replica.Worker, filesOf(v.state.Manifest.Runs[t.ID])
	if len(d.byFile) > len(all) || d.byFile == nil {
		kept := make(map[string]*versions[bitset.Set], len(all))
		for _, f := range all {
			kept[f.Name] = d.byFile[f.Name]
		}
		d.byFile = kept
	}
	bitmaps := make([]*compact.Bitmap, len(files))
	for i, f := range files {
		if d.byFile[f.Name] == nil {
			d.byFile[f.Name] = &versions[bitset.Set]{}
		}
		last, ok := d.byFile[f.Name].at(through)
		// A step that has carried the file over has left no key of it in another of the run's.
		bitmaps[i] = &compact.Bitmap{
			File: f.File, Sorted: f.run.InOrder(f.File, t), Dead: last.value, Through: max(last.seq, f.run.Through),
		}
		if !ok && f.run.MayHaveDeletes(f.File) {
			if err := worker.MarkDeletes(t, bitmaps[i]); err != nil {
				return err
			}
		}
	}
	err := worker.Mark(ctx, t, bitmaps, through, func(after, through schema.Seq) compact.Stream {
		return compact.Concat(worker.RunKeys(t, runs, bitmaps, after, through),
			compact.KeysOf(t, v.replica.readUploads(t, v.state.uploadsFor(t, after, through))))
	})
	if err != nil {
		return err
	}
	for i, m := range bitmaps {
		files[i].dead = m.Dead
		d.byFile[m.File.Name].add(through, m.Dead)
	}
	if len(files) == len(all) {
		d.marked.Store(max(d.marked.Load(), int64(through)))
	}
	return nil
}

// markTail needs the lock of the table's deletions.
func (v *Snapshot) markTail(ctx context.Context, t *schema.Table, through schema.Seq) (tail compact.Tail, err error) {
	cached := v.state.cache.table(t)
	last, _ := cached.tails.at(through)
	if last.seq == through {
		return last.value, nil
	} else if !last.value.Extensible() {
		last = version[compact.Tail]{}
	}
	uploads := v.state.uploadsFor(t, last.seq, through)
	tail, err = v.replica.Worker.Extend(ctx, t, last.value, v.replica.readUploads(t, uploads), sizeOf(t, uploads).Rows)
	if err == nil {
		// A tail has its keys, and so only the latest are kept.
		cached.tails.add(through, tail)
		cached.tails = slices.Delete(cached.tails, 0, max(0, len(cached.tails)-2))
	}
	return tail, err
}

// Marked returns the upload up to which all of a keyed table's files have their bitmaps ready.
func (v *Snapshot) Marked(t *schema.Table) schema.Seq {
	if !t.Keyed() {
		return v.Head().Seq
	}
	return schema.Seq(v.replica.deletionsOf(t).marked.Load())
}

// follow keeps a table's bitmaps up with its uploads and steps for a while, so that its next scans find them ready.
// A table that nobody scans fresh so pays nothing.
func (r *Replica) follow(t *schema.Table) {
	d := r.deletionsOf(t)
	f := &d.following
	f.Lock()
	defer f.Unlock()
	idle := f.scanned.IsZero()
	if f.scanned, f.spent = time.Now(), 0; !idle {
		return
	}
	wanted := func(took time.Duration) bool {
		f.Lock()
		defer f.Unlock()
		f.spent += took
		since := time.Since(f.scanned)
		if since > markingLasts || f.spent > markingStart+since/markingShare {
			f.scanned = time.Time{}
		}
		return !f.scanned.IsZero()
	}
	r.Go(func() {
		var last *State
		var took time.Duration
		for bell.Sleep(r.Life, max(markingInterval, markingPause*took)) == nil && wanted(took) {
			began, v := time.Now(), r.Snapshot()
			t := v.Head().Tables.ByID(t.ID)
			if t != nil && v.state != last {
				_, _ = v.mark(r.Life, t, v.Head(), filesOf(v.Runs(t, v.Head()))) // a scan will meet any fault itself
			}
			last, took = v.state, time.Since(began)
			v.Release()
		}
		d.forgetOlder(r.Life)
	})
}

// forgetOlder keeps only the latest bitmap of each file.
func (d *deletions) forgetOlder(ctx context.Context) {
	if d.lock.acquire(ctx) != nil {
		return
	}
	defer d.lock.release()
	for _, h := range d.byFile {
		if h != nil {
			*h = slices.Delete(*h, 0, max(0, len(*h)-1))
		}
	}
}
