// Package storage keeps a database, in a directory or in a cluster: it puts uploads in one order, makes them
// durable, moves them along the pipeline, and lends out consistent snapshots.
//
// Its promises:
//   - An upload for which Commit returns is on disk and in every later Snapshot.
//   - At each of a Snapshot's cuts, the rows of the tables and the recency of the
//     sources are those of exactly the uploads up to that cut.
//   - No file is deleted while a Snapshot may read it.
package storage

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Options configure a store. The zero value of each gives its default.
type Options struct {
	FS  disk.FS
	Now func() time.Time
	Log *slog.Logger
	// Policy drives the pipeline, unless it is Paused.
	Policy schedule.Policy
	Paused bool
	// Workers is how many steps run at once. In a cluster it may be NoWorkers.
	Workers int
	// SortBytes and FileBytes are as in pipeline.Worker.
	SortBytes int
	FileBytes int64
	// BacklogBytes is the size of the unsorted uploads at which new ones are refused.
	BacklogBytes int64
	// CacheBytes holds the indexes, filters and pages of lookups.
	CacheBytes int64
	// ScrubEvery is the time from the start of one pass of the scrub to that of the next.
	ScrubEvery time.Duration
	// Cluster is nil for a store that is all in its directory.
	Cluster *Cluster

	restoring bool
}

// NoWorkers leaves the steps to other processes.
const NoWorkers = -1

func (o Options) withDefaults() Options {
	if o.Policy == nil {
		o.Policy = schedule.Default
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Workers = cmp.Or(o.Workers, min(4, max(2, runtime.GOMAXPROCS(0)/2)))
	o.Workers = max(0, o.Workers)
	o.SortBytes = cmp.Or(o.SortBytes, 96<<20)
	o.FileBytes = cmp.Or(o.FileBytes, 96<<20)
	o.BacklogBytes = cmp.Or(o.BacklogBytes, 8<<30)
	o.CacheBytes = cmp.Or(o.CacheBytes, 128<<20)
	o.ScrubEvery = cmp.Or(o.ScrubEvery, 24*time.Hour)
	return o
}

// capacity is how many workers the scheduler may keep busy on average. Half of the cores are left to uploads and queries.
func (o Options) capacity() float64 { return min(float64(o.Workers), float64(runtime.GOMAXPROCS(0))/2) }

// Store is an open data directory.
type Store struct {
	options Options
	dir     *dataDir
	spill   spill
	catalog *manifest.Catalog
	worker  compact.Worker
	// It has either a log of its own, or is a member of a cluster.
	log    *wal.Log
	member *member

	requests chan *request
	driver   driver
	journal  journal
	learning learning
	refusals atomic.Pointer[schedule.Refusals]
	cores    pace.Cores
	// catalogMu puts the commits of steps in one order.
	catalogMu sync.Mutex
	// backingUp is shared by the backups, so that Close can wait for their snapshots.
	backingUp sync.RWMutex

	// life ends when the store closes.
	life       context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup
	cacheLost  chan struct{}

	mu struct {
		sync.Mutex
		state *state
		// sortTarget is where the latest sort stops. The next commit leaves a cut there.
		sortTarget schema.Seq
		garbage    garbage
		// advanced is closed at the next commit.
		advanced  chan struct{}
		followers []*follower
		arrivals  map[schema.TableID]schedule.Arrivals
		// changed has no less than the last upload with rows for each table.
		changed map[schema.TableID]schema.Seq
	}
}

// Open opens a data directory, making it if need be, and recovers it.
// Only one process can have it open.
func Open(ctx context.Context, path string, options Options) (*Store, error) {
	s := &Store{options: options.withDefaults(), requests: make(chan *request), cacheLost: make(chan struct{})}
	kind, load := dataKind, s.recover
	if options.Cluster != nil {
		kind, load = cacheKind, s.join
	} else if options.restoring {
		kind = restoreKind
	}
	var err error
	if s.dir, err = openDataDir(path, kind); err != nil {
		return nil, err
	}
	if s.spill, err = openSpill(s.ScratchDir()); err != nil {
		return nil, errors.Join(err, s.dir.close())
	}
	s.options.FS = cmp.Or[disk.FS](s.options.FS, s.dir.root)
	s.worker = compact.Worker{
		Files:     tablefile.NewDir(s.options.FS, s.TablesDir()),
		Scratch:   tablefile.NewScratchDir(s.options.FS, s.ScratchDir()),
		SortBytes: s.options.SortBytes,
		FileBytes: s.options.FileBytes,
	}
	s.life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.mu.advanced, s.mu.arrivals, s.mu.changed = make(chan struct{}), map[schema.TableID]schedule.Arrivals{}, map[schema.TableID]schema.Seq{}
	if err = load(ctx); err == nil {
		err = s.dir.upgrade()
	}
	if err != nil {
		s.stop()
		s.goroutines.Wait()
		return nil, errors.Join(err, s.closeFiles())
	}
	s.worker.Files.SetCache(s.options.CacheBytes)
	s.worker.Files.Noticed = s.noticed
	s.driver.init(s.options.Paused)
	s.goroutines.Go(s.keepCheckingDir)
	if s.member != nil {
		s.member.start()
	} else {
		s.goroutines.Go(s.keepScrubbing)
	}
	if options.Cluster == nil || !options.Cluster.WorkOnly {
		s.goroutines.Go(s.sequence)
		s.goroutines.Go(s.drive)
		s.goroutines.Go(s.keepLearned)
	}
	return s, nil
}

// Now reads the store's clock.
func (s *Store) Now() time.Time {
	switch {
	case s.options.Now != nil:
		return s.options.Now()
	case s.member != nil:
		return s.member.standing.Load().now()
	}
	return time.Now()
}

// Cores returns the place where queries that are in a hurry say so.
func (s *Store) Cores() *pace.Cores { return &s.cores }

// TablesDir returns the directory of the files that Snapshot.Lend gives out.
func (s *Store) TablesDir() string { return s.dir.join(tablesDir) }

// ScratchDir returns a directory for temporary files, which is emptied at each start.
func (s *Store) ScratchDir() string { return s.dir.join(scratchDir) }

func (s *Store) current() *state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mu.state
}

// Head returns the cut after the latest upload.
func (s *Store) Head() Cut { return s.current().head }

// HeadAfter waits until there is an upload after seq, and returns the head.
func (s *Store) HeadAfter(ctx context.Context, seq schema.Seq) (Cut, error) {
	for {
		s.mu.Lock()
		head, advanced := s.mu.state.head, s.mu.advanced
		s.mu.Unlock()
		if ctx.Err() != nil {
			return Cut{}, context.Cause(ctx)
		}
		if head.Seq > seq {
			return head, nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
		case <-s.life.Done():
			return Cut{}, errClosed
		}
	}
}

// Close abandons the steps in progress and closes the directory. Every Snapshot must have been released.
func (s *Store) Close() error {
	s.stop()
	s.backingUp.Lock()
	defer s.backingUp.Unlock()
	s.goroutines.Wait()
	last := s.current()
	err := last.cache.remove(s.worker.Scratch)
	if s.member == nil {
		// Without the mark, as on a full disk, the next start is like one after a crash.
		if err := s.catalog.MarkClosed(context.WithoutCancel(s.life), last.head.Seq); err != nil {
			s.options.Log.Warn("the clean shutdown was not recorded", "error", err)
		}
	}
	return errors.Join(err, s.closeFiles())
}

func (s *Store) closeFiles() error {
	err := s.worker.Files.Close()
	if s.log != nil {
		err = errors.Join(err, s.log.Close())
	}
	if s.member != nil {
		err = errors.Join(err, s.member.leave())
	} else if s.catalog != nil {
		err = errors.Join(err, s.catalog.Close())
	}
	return errors.Join(err, s.spill.scratch.Close(), s.dir.close())
}
