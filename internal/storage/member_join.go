package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// markObject says whose a store is. Two catalogs on one would each remove the other's files as orphans.
const markObject = "CLUSTER"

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
		for _, prefix := range append([]string{progressObject}, cluster.Prefixes...) {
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
	m.cache = &filecache.Cache{
		FS: s.dir.root, Bucket: m.bucket, Life: s.life, Dir: s.dir.path, Scratch: s.ScratchDir(),
		Room: cmp.Or(c.DiskBytes, defaultDiskBytes), Evicted: m.evicted,
	}
	m.cache.Lapsed = func() bool { return !m.steady(lease) }
	m.log = wal.Shared{Objects: m.cache, Disk: s.dir.root, Dir: s.dir.path, Own: s.ScratchDir()}
	s.worker.Files = tablefile.NewDir(m.cache, s.TablesDir())
	s.worker.Files.Refetch = m.cache.Refetch
	if m.own.id, err = m.catalog.Join(ctx, m.self); err != nil {
		return err
	}
	s.goroutines.Go(func() { m.every(m.beat(), nil, m.renew) })
	noted, err := m.notedProgress(ctx) // first, so that a sound catalog is no less far
	if err != nil {
		return err
	}
	if err := errors.Join(s.loadLearned(ctx), m.reload(ctx)); err != nil {
		return err
	}
	if m.progress().lacks(noted) {
		if err := m.catalog.Halt(ctx); err != nil {
			return err
		}
	}
	// A halted cluster can still be backed up.
	if err := m.sync(ctx, time.Now()); err != nil && !errors.Is(err, ErrGoneBack) {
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

func (m *member) leave() error {
	defer m.bucket.Close()
	m.moving.Lock() // a look that its callers have left ends at once
	defer m.moving.Unlock()
	if m.current() != nil && !m.options.Cluster.WorkOnly {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(m.life), 5*time.Second)
		defer cancel()
		_ = m.noteProgress(ctx) // the last note is only a few seconds old
	}
	if err := m.catalog.Leave(context.WithoutCancel(m.life), m.id()); err != nil {
		m.options.Log.Warn("the others will have to notice that this process is gone", "error", err)
	}
	return errors.Join(m.catalog.Close(), m.log.Close())
}
