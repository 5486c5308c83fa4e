package storage

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/partials"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Replica is the database as one process has it: an immutable State that its Log replaces, and the files that
// snapshots may still read. All the parts of a store share it.
type Replica struct {
	// Options have their defaults.
	Options Options
	Dir     *datadir.Dir
	Worker  compact.Worker
	Cores   pace.Cores
	// Life ends when the store closes.
	Life context.Context

	stop       context.CancelFunc
	goroutines sync.WaitGroup
	files      Files
	clock      func() time.Time
	// advanced rings when the head has moved.
	advanced bell.Bell
	lasts    cache.LRU[lastKey, *lastCache]
	// pastSources has the sources as of the uploads that were last asked for.
	pastSources cache.LRU[schema.Seq, *recency.Registry]

	partials *partials.Dir
	expirer  atomic.Pointer[Expirer]

	mu struct {
		sync.Mutex
		state     *State
		garbage   garbage
		followers []*follower
		arrivals  map[schema.TableID]schedule.Arrivals
		changed   map[schema.TableID]schema.Seq
		// deleted is changed for deletes alone.
		deleted   map[schema.TableID]schema.Seq
		deletions map[schema.TableID]*deletions
	}
}

// NewReplica returns an empty one.
func NewReplica(ctx context.Context, dir *datadir.Dir, files Files, options Options) *Replica {
	r := &Replica{Options: options.withDefaults(), Dir: dir, files: files, clock: options.Now}
	r.Life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.Worker = compact.Worker{
		Files:     tablefile.NewDir(files, dir.Join(datadir.TablesDir)),
		Scratch:   tablefile.NewScratchDir(dir.FS, dir.Join(datadir.ScratchDir)),
		SortBytes: r.Options.SortBytes,
		FileBytes: r.Options.FileBytes,
	}
	r.partials = partials.NewDir(dir.FS, dir.Join(datadir.RollupsDir))
	r.Worker.Files.Removed = r.partials.Remove
	r.Worker.Files.SetCache(r.Options.CacheBytes)
	r.Worker.Files.Refetch, r.Worker.Files.Noticed, r.Worker.Files.Note = files.Refetch, r.noticed, r.note
	r.mu.state = &State{Manifest: &manifest.Manifest{}, cache: &unsortedCache{}}
	r.mu.state.Head.Sources = recency.NewRegistry()
	r.mu.arrivals, r.mu.changed = map[schema.TableID]schedule.Arrivals{}, map[schema.TableID]schema.Seq{}
	r.lasts = cache.New[lastKey, *lastCache](keptLasts)
	r.pastSources = cache.New[schema.Seq, *recency.Registry](keptPastSources)
	r.mu.deleted, r.mu.deletions = map[schema.TableID]schema.Seq{}, map[schema.TableID]*deletions{}
	return r
}

// Go starts a goroutine that must end with Life. The store waits for it before it closes the Log.
func (r *Replica) Go(run func()) { r.goroutines.Go(run) }

// Now reads the store's clock.
func (r *Replica) Now() time.Time { return r.clock() }

// State returns the present one. Only a Snapshot keeps its files.
func (r *Replica) State() *State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mu.state
}

// Changed returns no less than the last upload with rows for a table.
func (r *Replica) Changed(t *schema.Table) schema.Seq {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastOf(r.mu.changed, t.ID)
}

// Retracted is Changed for the deletes of a table with no key.
func (r *Replica) Retracted(t *schema.Table) schema.Seq {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastOf(r.mu.deleted, t.ID)
}

// lastOf gives the head for a table that has been dropped and forgotten. It needs mu.
func (r *Replica) lastOf(uploads map[schema.TableID]schema.Seq, id schema.TableID) schema.Seq {
	seq, known := uploads[id]
	if known || id.Provisional() || r.mu.state.Head.Tables.ByID(id) != nil {
		return seq
	}
	return r.mu.state.Head.Seq
}

func forgetDropped[V any](byTable map[schema.TableID]V, tables schema.Tables) {
	maps.DeleteFunc(byTable, func(id schema.TableID, _ V) bool { return tables.ByID(id) == nil })
}

// ApplyUploads moves the replica by uploads that another process has decided. With cut, it leaves one before them.
func (r *Replica) ApplyUploads(uploads []*wal.Upload, cut bool) error {
	sources, tables, err := r.State().after(uploads)
	if err == nil {
		r.advance(uploads, sources, tables, cut)
	}
	return err
}

func (r *Replica) advance(uploads []*wal.Upload, sources *recency.Registry, tables schema.Tables, cut bool) {
	defer r.advanced.Ring()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mu.state = r.mu.state.withUploads(uploads, sources, tables, cut)
	for _, u := range uploads {
		for _, c := range u.Chunks {
			arrivals := r.mu.arrivals[c.Table]
			arrivals.Add(u.Acknowledged, chunkSize(c))
			r.mu.arrivals[c.Table], r.mu.changed[c.Table] = arrivals, u.Seq
			if c.Deletes {
				r.mu.deleted[c.Table] = u.Seq
			}
		}
	}
}

// Release is called once no snapshot is older than a manifest, with the uploads that have left the log for that.
type Release func(m *manifest.Manifest, sorted []*wal.Upload) error

// ApplyStep moves the replica by the next step. The files that it frees go with the last snapshot that has them.
func (r *Replica) ApplyStep(change manifest.Change, release Release) error {
	next, freed, err := r.State().Manifest.Apply(change)
	if err != nil {
		return err
	}
	r.collect(func(g *garbage) {
		r.saveForFollowers(next.Sorted)
		before := r.mu.state
		r.mu.state = before.withManifest(next, change)
		if tables := r.mu.state.Head.Tables; change.Sorted > 0 {
			forgetDropped(r.mu.deletions, tables)
			forgetDropped(r.mu.arrivals, tables)
			forgetDropped(r.mu.changed, tables)
			forgetDropped(r.mu.deleted, tables)
		}
		g.retire(func() error {
			err := r.Worker.Files.Remove(freed...)
			if next.Sorted > before.Manifest.Sorted {
				err = errors.Join(err, before.cache.remove(r.Worker.Scratch))
			}
			return errors.Join(err, release(next, before.uploads(0, next.Sorted)))
		})
	})
	return nil
}

// Reset replaces the state with one from Load. All the uploads of the old one are released.
func (r *Replica) Reset(st *State, release Release) {
	defer r.advanced.Ring()
	r.collect(func(g *garbage) {
		old := r.mu.state
		r.mu.state = st
		for _, t := range st.Head.Tables.All() {
			r.mu.changed[t.ID], r.mu.deleted[t.ID] = st.Head.Seq, st.Head.Seq
		}
		g.retire(func() error {
			err := r.Worker.Files.Remove(manifest.Without(old.Manifest.Files(), st.Manifest.Files())...)
			return errors.Join(err, old.cache.remove(r.Worker.Scratch), release(st.Manifest, old.Unsorted))
		})
	})
}

// Evicted is for Files to call when they have removed a copy.
func (r *Replica) Evicted(path string) {
	if filepath.Dir(path) == r.Dir.Join(datadir.TablesDir) {
		r.Retire(r.Worker.Files.Forget(filepath.Base(path)))
	}
}

// closing returns a context that also ends when the store closes.
func (r *Replica) closing(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(r.Life, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
