package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	// Series whose last rows take more than maxLastBytes are scanned for.
	maxLastBytes = 16 << 20
	// keptLasts is for how many tables and kinds of series the last rows are kept, as far as CacheBytes has room.
	keptLasts = 256
)

var errManySeries = errors.New("the last rows are too many to keep")

// lastRows are those of some files or uploads, whether or not they are dead.
type lastRows struct {
	*schema.Batch
	// origins has where each is from. In the log that is the file "", whose rows are the unsorted ones.
	origins []origin
}

func (l lastRows) bytes() int64 {
	const originBytes = 24
	if l.Batch == nil {
		return 0
	}
	return int64(l.Size() + originBytes*len(l.origins))
}

type origin struct {
	file string
	row  int64
}

// lastCache has the last rows of each of a table's runs, and of its unsorted rows.
type lastCache struct {
	lock  mutex
	known lastKnown
	// bytes is the size of that, for those who do not have the lock.
	bytes atomic.Int64
}

type lastKnown struct {
	// byRun is by the names of each run's files. authority is the latest of that stage, which the next is made from.
	byRun     map[string]lastRows
	authority lastFolded
	tail      struct {
		lastRows
		// It has so many rows, from the uploads after one and up to another.
		after, through schema.Seq
		rows           int64
	}
	// tooMany is set for good once they have been.
	tooMany bool
}

// lastFolded are the last rows of an authority with these files.
type lastFolded struct {
	lastRows
	files map[string]bool
}

func (k *lastKnown) bytes() int64 {
	bytes := k.tail.bytes()
	for _, rows := range k.byRun {
		bytes += rows.bytes()
	}
	return bytes
}

// trimLasts drops those that were used longest ago, until the rest fit.
func (r *Replica) trimLasts() {
	room := r.Options.CacheBytes
	for _, key := range slices.Backward(r.lasts.Keys()) {
		if c, ok := r.lasts.Peek(key); ok {
			room -= c.bytes.Load()
		}
		if room < 0 {
			r.lasts.Remove(key)
		}
	}
}

type lastKey struct {
	table *schema.Table
	last  string
}

// lastRows returns the live ones of a table at a cut, or nil if they have to be scanned for.
// Once a run's are known, it reads only the files and uploads that are new, and so costs by the series.
func (v *Snapshot) lastRows(ctx context.Context, t *schema.Table, cut Cut, last *schema.Last) (*schema.Batch, error) {
	key, c := lastKey{t, fmt.Sprint(*last)}, &lastCache{lock: newMutex()}
	if known, ok, _ := v.replica.lasts.PeekOrAdd(key, c); ok {
		c = known
		v.replica.lasts.Get(key) // for it to stay
	}
	if err := c.lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer c.lock.release()
	if c.known.tooMany {
		return nil, nil
	}
	all, err := v.gatherLast(ctx, &c.known, t, cut, last)
	if errors.Is(err, errManySeries) || c.known.bytes() > v.replica.Options.CacheBytes {
		c.known, err = lastKnown{tooMany: true}, nil
	}
	if bytes := c.known.bytes(); bytes > c.bytes.Swap(bytes) {
		v.replica.trimLasts()
	}
	if c.known.tooMany || err != nil {
		return nil, err
	}
	return v.liveOf(ctx, t, cut, all)
}

func (v *Snapshot) gatherLast(
	ctx context.Context, c *lastKnown, t *schema.Table, cut Cut, last *schema.Last,
) (*lastFinder, error) {
	all, byRun := newLastFinder(t, last), map[string]lastRows{}
	if err := v.extendLast(c, t, cut, last); err != nil {
		return nil, err
	} else if err := all.addLast(c.tail.lastRows); err != nil {
		return nil, err
	}
	for _, run := range slices.Backward(v.state.Manifest.Runs[t.ID]) {
		name := namesOf(run.Files)
		rows, known := c.byRun[name]
		if known {
			byRun[name] = rows
		}
		if run.Through > cut.Seq {
			continue
		}
		var err error
		switch f, dir := newLastFinder(t, last), v.replica.Worker.Files; {
		case known:
		case run.Stage == manifest.Authority:
			rows, err = c.authority.refold(ctx, f, dir, run.Files)
		default:
			rows, err = f.addFiles(ctx, dir, run.Files)
		}
		if err == nil {
			byRun[name], err = rows, all.addLast(rows)
		}
		if err != nil {
			return nil, err
		}
	}
	c.byRun = byRun
	return all, nil
}

func namesOf(files []tablefile.File) string {
	var names []byte
	for i := range files {
		names = append(names, files[i].Name...)
	}
	return string(names)
}

// refold moves on to the next authority. It reads only the files that are new, unless a series has lost its last row.
func (a *lastFolded) refold(
	ctx context.Context, f *lastFinder, dir *tablefile.Dir, files []tablefile.File,
) (lastRows, error) {
	names, before := map[string]bool{}, newLastFinder(f.table, f.last)
	for _, file := range files {
		names[file.Name] = true
	}
	if err := before.addLast(a.lastRows); err != nil {
		return lastRows{}, err
	}
	if err := f.addLast(before.keep(func(row int) bool { return names[before.origins[row].file] })); err != nil {
		return lastRows{}, err
	}
	added := slices.DeleteFunc(slices.Clone(files), func(file tablefile.File) bool { return a.files[file.Name] })
	rows, err := f.addFiles(ctx, dir, added)
	if err == nil && f.isBehind(before) {
		rows, err = newLastFinder(f.table, f.last).addFiles(ctx, dir, files)
	}
	if err == nil {
		*a = lastFolded{rows, names}
	}
	return rows, err
}

// extendLast brings those of the unsorted rows to a cut.
func (v *Snapshot) extendLast(c *lastKnown, t *schema.Table, cut Cut, last *schema.Last) error {
	tail, f := c.tail, newLastFinder(t, last)
	sorted := v.state.Manifest.Sorted
	if tail.after != sorted || tail.through > cut.Seq {
		tail.lastRows, tail.after, tail.through, tail.rows = lastRows{}, sorted, 0, 0
	}
	if uploads := v.state.uploadsFor(t, tail.through, cut.Seq); sizeOf(t, uploads).Rows > 0 {
		if err := f.addLast(tail.lastRows); err != nil {
			return err
		}
		for b, err := range v.replica.readUploads(t, uploads) {
			if err == nil {
				err = f.add(b, func(row int64) origin { return origin{row: tail.rows + row} })
			}
			if err != nil {
				return err
			}
			tail.rows += int64(b.Len())
		}
		tail.lastRows = f.tidy()
	}
	tail.through = cut.Seq
	c.tail = tail
	return nil
}

// liveOf returns those of the last rows that are live, or nil if that leaves a series with none.
// It may then have an earlier row, which is known again after the next fold.
func (v *Snapshot) liveOf(ctx context.Context, t *schema.Table, cut Cut, f *lastFinder) (*schema.Batch, error) {
	f.tidy()
	dead := map[string]bitset.Set{}
	for _, from := range f.origins {
		dead[from.file] = nil
	}
	files := slices.DeleteFunc(filesOf(v.Runs(t, cut)), func(file stored) bool {
		_, needed := dead[file.Name]
		return !needed
	})
	tail, err := v.mark(ctx, t, cut, files)
	if err != nil {
		return nil, err
	}
	dead[""] = tail.Dead
	for _, file := range files {
		dead[file.Name] = file.dead
	}
	expiries, left := v.Expiries(t, cut), map[*series]bool{}
	live := f.keep(func(row int) bool {
		from := f.origins[row]
		if dead[from.file].Has(from.row) || expiries.Remove(f.Batch, row) {
			return false
		}
		s, _ := f.seriesOf(f.Batch, row)
		left[s] = true
		return true
	})
	if len(left) < len(f.series) {
		return nil, nil
	}
	return live.Batch, nil
}
