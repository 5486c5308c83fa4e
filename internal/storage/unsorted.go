package storage

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Size is an amount of rows.
type Size = schedule.Size

func chunkSize(c wal.Chunk) Size { return Size{Rows: int64(c.Rows), Bytes: int64(c.Bytes)} }

func sizeOf(t *schema.Table, uploads []*wal.Upload) Size {
	var size Size
	for _, u := range uploads {
		for _, c := range u.Chunks {
			if c.Table == t.ID {
				size = size.Plus(chunkSize(c))
			}
		}
	}
	return size
}

// UnsortedSize measures a table's unsorted rows from the uploads after one seq and up to another.
func (v *Snapshot) UnsortedSize(t *schema.Table, after, through schema.Seq) Size {
	return v.state.unsortedSize(t, after, through)
}

// expiredIn returns the tables that lose old rows.
func expiredIn(uploads []*wal.Upload) (tables []schema.TableID) {
	for _, u := range uploads {
		if u.Expiry != nil {
			tables = append(tables, u.Expiry.Table)
		}
	}
	return tables
}

// readUploads streams a table's rows in the order of their arrival.
func readUploads(t *schema.Table, uploads []*wal.Upload) compact.Stream {
	const batchBytes = 256 << 10
	return func(yield func(*schema.Batch, error) bool) {
		var reader wal.Reader
		b := schema.NewBatch(t)
		for _, u := range uploads {
			for _, c := range u.Chunks {
				if c.Table != t.ID {
					continue
				}
				if err := reader.Read(b, u, c); err != nil {
					yield(nil, err)
					return
				}
				if b.Size() >= batchBytes {
					if !yield(b, nil) {
						return
					}
					b.Reset()
				}
			}
		}
		if b.Len() > 0 {
			yield(b, nil)
		}
	}
}

// readUploads first fetches any that are in objects, all at once. One after another, each would cost a wait.
func (r *Replica) readUploads(t *schema.Table, uploads []*wal.Upload) compact.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		unpin, err := r.files.Pin(r.Life, wal.Objects(uploads, t.ID))
		defer unpin()
		if err != nil {
			yield(nil, err)
			return
		}
		readUploads(t, uploads)(yield)
	}
}

// unsortedCache holds unsorted rows as scratch files, which is how the engine reads them.
// Each sort starts a new cache, so all its files begin at one seq.
type unsortedCache struct {
	mu     sync.Mutex
	tables map[*schema.Table]*cachedTable
	index  uploadIndex
}

type cachedTable struct {
	lock mutex
	// pieces cover the uploads up to through, oldest first.
	pieces  []piece
	through schema.Seq
	// converted is through, for those who do not have the lock.
	converted atomic.Int64

	memtable memtable
	// tails has the latest deletion bitmaps of the rows.
	tails versions[compact.Tail]
}

type piece struct {
	after schema.Seq
	bytes int64
	file  tablefile.File
}

func (c *unsortedCache) table(t *schema.Table) *cachedTable {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tables == nil {
		c.tables = map[*schema.Table]*cachedTable{}
	}
	if c.tables[t] == nil {
		c.tables[t] = &cachedTable{lock: newMutex()}
	}
	return c.tables[t]
}

// remove deletes the cache's files, once no snapshot has it.
func (c *unsortedCache) remove(scratch *tablefile.Dir) error {
	var err error
	for _, cached := range c.tables {
		for _, p := range cached.pieces {
			err = errors.Join(err, scratch.Remove(p.file))
		}
	}
	return err
}

// errNoScratch means that a scratch file could not be made, as on a full disk.
var errNoScratch = errors.New("cannot make a scratch file")

// Converted returns the upload up to which a table's rows are in scratch files.
func (v *Snapshot) Converted(t *schema.Table) schema.Seq {
	return schema.Seq(v.state.cache.table(t).converted.Load())
}

// unsortedFiles returns files that hold a table's unsorted rows up to a cut, in the order of their arrival.
// The last may hold rows past the cut too. After errNoScratch, the rows can still be had from loggedRows.
func (v *Snapshot) unsortedFiles(ctx context.Context, t *schema.Table, cut Cut) ([]LocalFile, error) {
	cached := v.state.cache.table(t)
	if err := cached.lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer cached.lock.release()
	if cached.through < cut.Seq {
		if err := v.extend(ctx, cached, t, cut.Seq); err != nil {
			return nil, err
		}
		cached.converted.Store(int64(cached.through))
	}
	var files []tablefile.File
	for _, p := range cached.pieces {
		if p.after < cut.Seq {
			files = append(files, p.file)
		}
	}
	return v.lend(ctx, v.replica.Worker.Scratch, files)
}

// uncommittedFiles returns at most one file,
// which has a body's rows for a table as if it were the snapshot's next upload. It lasts as long as the snapshot.
func (v *Snapshot) uncommittedFiles(ctx context.Context, t *schema.Table, body *wal.Body) ([]LocalFile, error) {
	scratch := v.replica.Worker.Scratch
	files, err := compact.WriteFiles(ctx, scratch, t, body.Batches(t, v.Head().Seq+1), math.MaxInt64)
	if err != nil && ctx.Err() == nil {
		return nil, Unwritable(err)
	} else if err != nil {
		return nil, err
	}
	v.own = append(v.own, files...)
	return v.lend(ctx, scratch, files)
}

// extend adds a piece. It takes in those before it that are not much larger, so that
// there are few pieces, and each row is written only a few times.
func (v *Snapshot) extend(ctx context.Context, cached *cachedTable, t *schema.Table, through schema.Seq) error {
	const smallBytes = 32 << 10
	added := piece{after: cached.through, bytes: v.UnsortedSize(t, cached.through, through).Bytes}
	if added.bytes == 0 {
		cached.through = through
		return nil
	}
	kept := cached.pieces
	var replaced []tablefile.File
	for len(kept) > 0 && kept[len(kept)-1].bytes <= max(smallBytes, 2*added.bytes) {
		last := kept[len(kept)-1]
		added.after, added.bytes = last.after, added.bytes+last.bytes
		kept, replaced = kept[:len(kept)-1], append(replaced, last.file)
	}
	if v.replica.room() < added.bytes {
		return errNoScratch
	}
	rows := v.replica.readUploads(t, v.state.uploadsFor(t, added.after, through))
	files, err := compact.WriteFiles(ctx, v.replica.Worker.Scratch, t, rows, math.MaxInt64)
	if err != nil && ctx.Err() == nil && refusal.CodeOf(err) != refusal.Unavailable {
		return errors.Join(errNoScratch, err)
	} else if err != nil {
		return err
	}
	added.file = files[0]
	cached.pieces, cached.through = slices.Concat(kept, []piece{added}), through
	if scratch := v.replica.Worker.Scratch; len(replaced) > 0 {
		v.replica.Retire(func() error { return scratch.Remove(replaced...) })
	}
	return nil
}
