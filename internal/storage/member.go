package storage

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// In a cluster, each process has the same immutable state as a store on its own, and moves it by the same two
// events: a group of uploads, and a step. It learns of both from the catalog, its own too, so that all go
// through one order. Its directory has only copies. Each file member_*.go has one side of that.

// Cluster says which one a store joins. The zero value of each number gives its default.
type Cluster struct {
	// Catalog is the URL of a PostgreSQL database, and Store that of a place in S3.
	Catalog, Store string
	// Name stands for the process in logs.
	Name string
	// DiskBytes limits the copies of files.
	DiskBytes int64
	// The rows of a group that has at most InlineBytes go in its frame. An object would take longer than the commit, and S3 charges for each.
	InlineBytes int64
	// Lease is how long files are kept for a process that has fallen silent. Its work is taken over after a sixth of that.
	Lease time.Duration
	// WorkOnly is for a process that takes no uploads, and leaves the scheduling to others.
	WorkOnly bool
}

// The defaults of a Cluster.
const (
	defaultDiskBytes   = 20 << 30
	defaultInlineBytes = 128 << 10
	defaultLease       = 30 * time.Second
)

type member struct {
	*Store
	self    cluster.Member
	catalog *cluster.Catalog
	bucket  *bucket.Bucket
	cache   *filecache.Cache
	log     wal.Shared

	// Whoever moves the state has moving. looking is set while one waits to, for sync, and looked rings when it has.
	moving   sync.Mutex
	looking  atomic.Bool
	looked   bell
	standing atomic.Pointer[standing]
	// stamp is that of the head's frame. It needs moving.
	stamp cluster.Stamp
	// These ring for the catalog's notices: of frames and steps, and of jobs.
	moved, worked bell

	own struct {
		sync.Mutex
		id cluster.MemberID
		// hold is what its snapshots need. Its renewals have been on time from steadySince to renewed.
		hold                 cluster.Hold
		steadySince, renewed time.Time
		// It has made so many objects, and may yet commit the unsettled ones.
		objects   int64
		unsettled []int64
		// journal is the leader's.
		journal Journal
	}
	// gating guards the tables for which it asks others to wait.
	gating sync.Mutex
	gates  []schema.TableID

	jobs dispatcher
	// commits and lost are as in Traffic.
	commits, lost atomic.Int64
}

func (m *member) start() {
	channels := []string{cluster.Steps, cluster.Jobs}
	if !m.options.Cluster.WorkOnly {
		channels = append(channels, cluster.Uploads)
		m.goroutines.Go(func() { m.every(m.beat(), nil, m.exchangeNews) })
		m.goroutines.Go(func() { m.every(m.beat(), nil, m.tidyJobs) })
		m.goroutines.Go(func() { m.every(m.beat(), nil, m.collector()) })
		m.goroutines.Go(func() { m.every(m.self.Patience, nil, m.noteProgressIfLeading) })
	}
	bells := map[string]*bell{cluster.Uploads: &m.moved, cluster.Steps: &m.moved, cluster.Jobs: &m.worked}
	m.goroutines.Go(func() {
		m.every(m.beat(), nil, func() error {
			return m.catalog.Listen(m.life, channels, func(channel string) { bells[channel].ring() })
		})
	})
	m.goroutines.Go(func() { m.every(m.beat()/4, &m.moved, m.keepUp) })
	if m.self.Slots > 0 {
		m.goroutines.Go(m.work)
	}
}

// beat is the period of a member's chores.
func (m *member) beat() time.Duration { return m.self.Patience / 5 }

// every does a chore until the store closes: after each period, and whenever a bell rings, unless that is nil. It logs the first of a row of failures.
func (m *member) every(period time.Duration, b *bell, chore func() error) {
	for failing := false; m.life.Err() == nil; {
		rung := b.next()
		err := chore()
		if err != nil && !failing && m.life.Err() == nil {
			m.options.Log.Warn("the cluster is not well", "error", err)
		}
		if failing = err != nil; failing {
			rung = nil
		}
		_ = await(m.life, rung, period) // the loop ends with the life
	}
}

func (m *member) paths(files []tablefile.File) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = filepath.Join(m.TablesDir(), f.Name)
	}
	return paths
}

func (m *member) evicted(path string) {
	if filepath.Dir(path) == m.TablesDir() {
		release := m.worker.Files.Forget(filepath.Base(path))
		m.collect(func(g *garbage) { g.retire(release) })
	}
}
