package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/bucket"
	"github.com/hitherto-db/hitherto/internal/store/cluster"
	"github.com/hitherto-db/hitherto/internal/store/filecache"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
	"github.com/hitherto-db/hitherto/internal/store/uploadlog"
)

// In a cluster, each process has the same immutable state as a store on its own, and moves it by the same two
// events: a group of uploads, and a step. It learns of both from the catalog, its own too, so that all go
// through one order. Its directory has only copies. The files member*.go have each a side of that.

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

// markObject says whose a store is. Two catalogs on one would each remove the other's files as orphans.
const markObject = "CLUSTER"

type member struct {
	*Store
	self    cluster.Member
	catalog *cluster.Catalog
	bucket  *bucket.Bucket
	cache   *filecache.Cache
	log     uploadlog.Shared

	// Whoever moves the state has moving. looking is set while one waits to, for sync, and looked rings when it has.
	moving   sync.Mutex
	looking  atomic.Bool
	looked   bell
	standing atomic.Pointer[standing]
	// These ring for the catalog's notices: of frames and steps, and of jobs.
	moved, worked bell

	own struct {
		sync.Mutex
		id cluster.MemberID
		// hold is what its views need. Its renewals have been on time from steadySince to renewed.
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

// connect opens a cluster's two parts, and checks that they belong together.
func connect(ctx context.Context, c *Cluster) (*cluster.Catalog, *bucket.Bucket, error) {
	files, err := bucket.Open(ctx, c.Store)
	if err != nil {
		return nil, nil, err
	}
	catalog, err := cluster.Open(ctx, c.Catalog)
	if err == nil {
		if err = checkMark(ctx, catalog, files); err == nil {
			return catalog, files, nil
		}
		err = errors.Join(fmt.Errorf("store %s: %w", c.Store, err), catalog.Close())
	}
	files.Close()
	return nil, nil, err
}

func checkMark(ctx context.Context, catalog *cluster.Catalog, files *bucket.Bucket) error {
	name, hasStore, err := catalog.Identity(ctx)
	if err != nil {
		return err
	}
	want := "hitherto cluster " + name + "\n"
	var mark []byte
	content, err := files.Get(ctx, markObject)
	if err == nil {
		mark, err = io.ReadAll(io.LimitReader(content, 256))
		err = errors.Join(err, content.Close())
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && hasStore:
		return errors.New("the catalog has another store")
	case missing:
		// The garbage collector would take whatever else is under these names. Another process may have begun meanwhile.
		for _, prefix := range cluster.Prefixes {
			for object, err := range files.List(ctx, prefix) {
				if _, begun, _ := catalog.Identity(ctx); begun {
					return checkMark(ctx, catalog, files)
				}
				return cmp.Or(err, fmt.Errorf("it holds %s, but is not Hitherto's; choose an empty prefix", object))
			}
		}
		err = files.Put(ctx, markObject, strings.NewReader(want), int64(len(want)))
	case err == nil && string(mark) != want:
		return errors.New("it belongs to another catalog")
	}
	if err != nil || hasStore {
		return err
	}
	return catalog.NoteStore(ctx)
}

// join is recover for a cluster.
func (s *Store) join(ctx context.Context) (err error) {
	c := s.options.Cluster
	lease := cmp.Or(c.Lease, defaultLease)
	m := &member{Store: s}
	if m.self = (cluster.Member{Name: c.Name, Slots: s.options.Workers, Capacity: s.options.capacity(), Patience: lease / 6, Lease: lease}); c.WorkOnly {
		m.self.Capacity = float64(m.self.Slots)
	}
	if m.catalog, m.bucket, err = connect(ctx, c); err != nil {
		return err
	}
	s.member, s.catalog = m, m.catalog.Catalog
	m.standing.Store(&standing{})
	m.cache = &filecache.Cache{Bucket: m.bucket, Life: s.life, Dir: s.dir.path, Scratch: s.ScratchDir(), Room: cmp.Or(c.DiskBytes, defaultDiskBytes), Evicted: m.evicted}
	m.cache.Lapsed = func() bool { return !m.steady(lease) }
	m.log = uploadlog.Shared{Objects: m.cache, Dir: s.dir.path, Own: s.ScratchDir()}
	s.worker.Files = tablefile.NewDir(m.cache, s.TablesDir())
	s.worker.Files.Refetch = m.cache.Refetch
	if m.own.id, err = m.catalog.Join(ctx, m.self); err != nil {
		return err
	}
	s.goroutines.Go(func() { m.every(m.beat(), nil, m.renew) })
	if err := errors.Join(s.loadLearned(ctx), m.reload(ctx)); err != nil {
		return err
	}
	if err := m.sync(ctx, time.Now()); err != nil {
		return err
	}
	// Copies from before a restart count towards the size once they are pinned.
	err = s.worker.Files.RemoveOthers(s.current().manifest.Files())
	kept, listErr := m.cache.List(s.TablesDir())
	for i, name := range kept {
		kept[i] = filepath.Join(s.TablesDir(), name)
	}
	unpin, pinErr := m.cache.Pin(ctx, kept)
	unpin()
	return errors.Join(err, listErr, pinErr)
}

func (m *member) start() {
	channels := []string{cluster.Steps, cluster.Jobs}
	if !m.options.Cluster.WorkOnly {
		channels = append(channels, cluster.Uploads)
		m.goroutines.Go(func() { m.every(m.beat(), nil, m.exchangeNews) })
		m.goroutines.Go(func() { m.every(m.beat(), nil, m.tidyJobs) })
		m.goroutines.Go(func() { m.every(m.beat(), nil, m.collector()) })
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

func (m *member) id() cluster.MemberID {
	m.own.Lock()
	defer m.own.Unlock()
	return m.own.id
}

// renew joins anew after an expulsion. Nothing that was begun under the old id can then be committed.
// One that cannot follow, as for a fault of its disk, lets its lease run out. Or it would keep the lead, and all the garbage.
func (m *member) renew() error {
	if s := m.standing.Load(); s.err != nil && time.Since(s.asOf) > m.self.Patience {
		return nil
	}
	m.own.Lock()
	id, hold := m.own.id, m.own.hold
	if hold.Settled = m.own.objects + 1; len(m.own.unsettled) > 0 {
		hold.Settled = m.own.unsettled[0]
	}
	m.own.Unlock()
	began := time.Now()
	kept, err := m.catalog.Renew(m.life, id, m.self, hold)
	if err == nil && !kept {
		m.options.Log.Warn("this process was silent for so long that it was expelled, and joins again")
		if next, failure := m.catalog.Join(m.life, m.self); failure == nil {
			id = next
		}
	}
	m.own.Lock()
	defer m.own.Unlock()
	if m.own.id = id; !kept || began.Sub(m.own.renewed) > m.self.Patience/2 {
		m.own.steadySince = time.Now()
	}
	m.own.renewed = began
	return err
}

// steady reports whether the member has been in touch for so long that it can blame another's silence on that one.
func (m *member) steady(long time.Duration) bool {
	m.own.Lock()
	defer m.own.Unlock()
	return time.Since(m.own.steadySince) > long && time.Since(m.own.renewed) < m.self.Patience/2
}

func (m *member) leave() error {
	defer m.bucket.Close()
	m.moving.Lock() // a look that its callers have left ends at once
	defer m.moving.Unlock()
	if err := m.catalog.Leave(context.WithoutCancel(m.life), m.id()); err != nil {
		m.options.Log.Warn("the others will have to notice that this process is gone", "error", err)
	}
	return errors.Join(m.catalog.Close(), m.log.Close())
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
