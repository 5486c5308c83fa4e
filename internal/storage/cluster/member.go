// Package cluster is the backend of a store that several processes share: a catalog in PostgreSQL orders its events,
// and a bucket keeps its files. The directory of a process has only copies.
//
// Each process has the same replica as a store on its own, and moves it by the same two events: a group of uploads,
// and a step. It learns of both from the catalog, its own too, so that all go through one order.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Backend implements storage.Backend. It says which cluster to join. The zero value of each number gives its default.
type Backend struct {
	// Catalog is the URL of a PostgreSQL database, and Store that of a place in S3.
	Catalog, Store string
	// Name stands for the process in logs.
	Name string
	// DiskBytes limits the copies of files.
	DiskBytes int64
	// The rows of a group that has at most InlineBytes go in its frame.
	// An object would take longer than the commit, and S3 charges for each.
	InlineBytes int64
	// Lease is how long files are kept for a process that has fallen silent.
	// Its work is taken over after a sixth of that.
	Lease time.Duration
}

// The defaults of a Backend.
const (
	defaultDiskBytes   = 20 << 30
	defaultInlineBytes = 128 << 10
	defaultLease       = 30 * time.Second
)

// Open joins the cluster, with a directory for its copies.
func (b Backend) Open(ctx context.Context, dir string, options storage.Options) (*storage.Store, error) {
	l, r, err := b.parts(ctx, dir, options)
	if err != nil {
		return nil, err
	}
	s, err := storage.Open(ctx, l.replica, l, r)
	if err == nil {
		l.start()
		r.start(s)
	}
	return s, err
}

func (b Backend) parts(ctx context.Context, path string, options storage.Options) (*log, *runner, error) {
	dir, err := datadir.Open(path, datadir.Cache, options.FS)
	if err != nil {
		return nil, nil, err
	}
	m, scratch, lease := &member{}, dir.Join(datadir.ScratchDir), cmp.Or(b.Lease, defaultLease)
	if m.catalog, m.bucket, err = b.connect(ctx); err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	m.cache = &filecache.Cache{
		FS: dir.Root, Bucket: m.bucket, Dir: dir.Path, Scratch: scratch, Room: cmp.Or(b.DiskBytes, defaultDiskBytes),
		Lapsed: func() bool { return !m.steady(lease) },
	}
	m.replica = storage.NewReplica(ctx, dir, files{m.cache, m}, options)
	m.replica.Worker.Files.ForTrino = true
	m.cache.Life, m.cache.Evicted = m.replica.Life, m.replica.Evicted
	m.wal = wal.Shared{Objects: m.cache, Disk: dir.Root, Dir: dir.Path, Own: scratch}
	o := m.replica.Options
	m.self = catalog.Member{Name: b.Name, Slots: o.Workers, Capacity: o.Capacity(), Patience: lease / 6, Lease: lease}
	m.heard.Store(&heard{})
	l := &log{member: m, Notebook: m.catalog, inlineBytes: cmp.Or(b.InlineBytes, defaultInlineBytes)}
	return l, newRunner(m), nil
}

// member is a process's place in the cluster, which its log, its files and its runner share:
// it keeps up its lease, and follows the catalog.
type member struct {
	replica *storage.Replica
	self    catalog.Member
	catalog *catalog.Catalog
	bucket  objectStore
	cache   *filecache.Cache
	wal     wal.Shared

	// Whoever moves the replica has moving. looking is set while one waits to, for sync, and looked rings when it has.
	moving  sync.Mutex
	looking atomic.Bool
	looked  bell.Bell
	heard   atomic.Pointer[heard]
	// stamp is that of the head's frame. It needs moving.
	stamp catalog.Stamp
	// These ring for the catalog's notices: of frames and steps, and of jobs.
	moved, worked bell.Bell

	own struct {
		sync.Mutex
		id catalog.MemberID
		// needs is for its snapshots. Its renewals have been on time from steadySince to renewed.
		needs                catalog.Needs
		steadySince, renewed time.Time
		// It has made so many objects, and may yet commit the pending ones, which are oldest first.
		objects int64
		pending []object
	}
}

// beat is the period of a member's chores.
func (m *member) beat() time.Duration { return m.self.Patience / 5 }

// repeat starts a chore, which is done until the store closes: after each period, and whenever a bell rings, unless
// that is nil. It logs the first of a row of failures.
func (m *member) repeat(period time.Duration, b *bell.Bell, chore func() error) {
	life := m.replica.Life
	m.replica.Go(func() {
		for failing := false; life.Err() == nil; {
			rung := b.Next()
			err := chore()
			if err != nil && !failing && life.Err() == nil {
				m.replica.Options.Log.Warn("the cluster is not well", "error", err)
			}
			if failing = err != nil; failing {
				rung = nil
			}
			_ = bell.Await(life, rung, period) // the loop ends with the life
		}
	})
}
