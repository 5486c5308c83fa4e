// Package storage keeps a database: it decides which uploads are taken, moves them along the pipeline, and lends
// out consistent snapshots. It does so over a Log, Files and a Runner, and does not know where those keep things.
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
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/cpus"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// Options configure a store. The zero value of each gives its default.
type Options struct {
	FS  disk.FS
	Now func() time.Time
	Log *slog.Logger
	// Policy drives the pipeline, unless it is Paused.
	Policy schedule.Policy
	Paused bool
	// Workers is how many steps run at once. It may be NoWorkers if there are other processes.
	Workers int
	// SortBytes and FileBytes are as in compact.Worker.
	SortBytes int
	FileBytes int64
	// BacklogBytes is the size of the unsorted uploads at which new ones are refused.
	BacklogBytes int64
	// CacheBytes holds the indexes, filters and pages of lookups. Last rows may take as much again.
	CacheBytes int64
	// ScrubEvery is the time from the start of one pass of the scrub to that of the next.
	ScrubEvery time.Duration
	// SourcesHistoryBytes is the most disk that the history of the sources takes. Past that, it reaches less far back.
	SourcesHistoryBytes int64
	// WorkOnly is for a process that takes no uploads, and leaves the scheduling to others.
	WorkOnly bool
}

// DefaultSortBytes is also the most that is of use.
const DefaultSortBytes = 96 << 20

// NoWorkers leaves the steps to other processes.
const NoWorkers = -1

func (o Options) withDefaults() Options {
	if o.Policy == nil {
		o.Policy = schedule.Default
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Workers = cmp.Or(o.Workers, min(4, max(2, cpus.Count()/2)))
	o.Workers = max(0, o.Workers)
	o.SortBytes = cmp.Or(o.SortBytes, DefaultSortBytes)
	o.FileBytes = cmp.Or(o.FileBytes, 96<<20)
	o.BacklogBytes = cmp.Or(o.BacklogBytes, 8<<30)
	o.CacheBytes = cmp.Or(o.CacheBytes, 128<<20)
	o.ScrubEvery = cmp.Or(o.ScrubEvery, 24*time.Hour)
	o.SourcesHistoryBytes = cmp.Or(o.SourcesHistoryBytes, 16e9)
	return o
}

// Capacity is how many workers may be kept busy on average. A server leaves half of its cores to uploads and queries.
func (o Options) Capacity() float64 {
	if o.WorkOnly {
		return float64(o.Workers)
	}
	return min(float64(o.Workers), float64(cpus.Count())/2)
}

// Store is an open database.
type Store struct {
	Peers
	replica   *Replica
	log       Log
	sequencer *sequencer
	pipeline  *Pipeline
	ledgers   *ledgers
	lenses    cache.LRU[schema.Limit, *recency.Lens]
	// backingUp is shared by the backups, so that Close can wait for their snapshots.
	backingUp sync.RWMutex
}

// Open recovers a database, and starts to work on it. It takes over the parts, and closes them if it fails.
func Open(ctx context.Context, r *Replica, log Log, runner Runner) (*Store, error) {
	if r.clock == nil {
		r.clock = log.Now
	}
	s := &Store{Peers: log, replica: r, log: log, sequencer: newSequencer(r, log)}
	s.pipeline, s.ledgers = newPipeline(r, log, runner, s.sequencer), newLedgers(r.Options)
	s.lenses = cache.New[schema.Limit, *recency.Lens](maxLenses)
	err := log.Recover(ctx)
	if err == nil {
		err = s.pipeline.load(ctx)
	}
	if err == nil {
		err = r.partials.Load(r.State().Manifest.Files())
	}
	if err == nil {
		err = r.Dir.Upgrade()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	r.Go(func() { r.Dir.Watch(r.Life, r.Options.Log) })
	r.Go(s.keepScrubbing)
	if !r.Options.WorkOnly {
		r.Go(s.sequencer.run)
		r.Go(s.pipeline.drive)
		r.Go(s.pipeline.keepSaving)
	}
	return s, nil
}

// Close abandons the steps in progress and closes the directory. Every Snapshot must have been released.
func (s *Store) Close() error {
	r := s.replica
	r.stop()
	s.backingUp.Lock()
	defer s.backingUp.Unlock()
	r.goroutines.Wait()
	return errors.Join(s.log.Close(), r.State().cache.remove(r.Worker.Scratch), r.Worker.Files.Close(), r.Dir.Close())
}

// Now reads the store's clock.
func (s *Store) Now() time.Time { return s.replica.Now() }

// Snapshot takes one. Release it.
func (s *Store) Snapshot() *Snapshot { return s.replica.Snapshot() }

// Head returns the cut after the latest upload.
func (s *Store) Head() Cut { return s.replica.State().Head }

// HeadAfter waits until there is an upload after seq, and returns the head.
func (s *Store) HeadAfter(ctx context.Context, seq schema.Seq) (Cut, error) {
	for ctx.Err() == nil {
		advanced := s.replica.advanced.Next()
		if head := s.Head(); head.Seq > seq {
			return head, nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
		case <-s.replica.Life.Done():
			return Cut{}, ErrClosed
		}
	}
	return Cut{}, context.Cause(ctx)
}

// Pipeline returns the store's.
func (s *Store) Pipeline() *Pipeline { return s.pipeline }

// Models returns the models of queries and steps.
func (s *Store) Models() *cost.Book { return &s.pipeline.models }

// Cores returns the place where queries that are in a hurry say so.
func (s *Store) Cores() *pace.Cores { return &s.replica.Cores }

// TablesDir returns the directory of the files that Snapshot.Lend gives out.
func (s *Store) TablesDir() string { return s.replica.Dir.Join(datadir.TablesDir) }

// ScratchDir returns a directory for temporary files, which is emptied at each start.
func (s *Store) ScratchDir() string { return s.replica.Dir.Join(datadir.ScratchDir) }

// CacheLost is the directory's Lost.
func (s *Store) CacheLost() <-chan struct{} { return s.replica.Dir.Lost() }
