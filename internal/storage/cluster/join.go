package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
)

// markObject says whose a store is. Two catalogs on one would each remove the other's files as orphans.
const markObject = "CLUSTER"

// objectStore keeps whole objects by their names. Its methods promise what those of a [bucket.Bucket] do.
type objectStore interface {
	filecache.Bucket
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
	Remove(ctx context.Context, names ...string) error
	URL(name string) string
	Close()
}

// connect opens a cluster's two parts, and checks that they belong together.
func (b Backend) connect(ctx context.Context) (*catalog.Catalog, objectStore, error) {
	files, err := bucket.Open(ctx, b.Store)
	if err != nil {
		return nil, nil, err
	}
	c, err := catalog.Open(ctx, b.Catalog)
	if err == nil {
		if err = checkMark(ctx, c, files); err == nil {
			return c, files, nil
		}
		err = errors.Join(fmt.Errorf("store %s: %w", b.Store, err), c.Close())
	}
	files.Close()
	return nil, nil, err
}

func checkMark(ctx context.Context, c *catalog.Catalog, files objectStore) error {
	name, hasStore, err := c.Identity(ctx)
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
		// The garbage collector would take whatever else is under these names.
		// Another process may have begun meanwhile.
		for _, prefix := range append([]string{progressObject}, catalog.Prefixes...) {
			for object, err := range files.List(ctx, prefix) {
				if _, begun, _ := c.Identity(ctx); begun {
					return checkMark(ctx, c, files)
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
	return c.NoteStore(ctx)
}

// Recover joins the cluster.
func (l *log) Recover(ctx context.Context) (err error) {
	if l.own.id, err = l.catalog.Join(ctx, l.self); err != nil {
		return err
	}
	l.repeat(l.beat(), nil, l.renew)
	noted, err := l.notedProgress(ctx) // first, so that a sound catalog is no less far
	if err != nil {
		return err
	}
	if err := l.reload(ctx); err != nil {
		return err
	}
	if l.progress().lacks(noted) {
		if err := l.catalog.Halt(ctx); err != nil {
			return err
		}
	}
	// A halted cluster can still be backed up.
	syncErr := l.sync(ctx, time.Now())
	if syncErr != nil && !errors.Is(syncErr, storage.ErrGoneBack) {
		return syncErr
	}
	// Copies from before a restart count towards the size once they are pinned.
	tables := l.replica.Dir.Join(datadir.TablesDir)
	err = l.replica.Worker.Files.RemoveOthers(l.replica.State().Manifest.Files())
	kept, listErr := l.cache.List(tables)
	for i, name := range kept {
		kept[i] = filepath.Join(tables, name)
	}
	unpin, pinErr := l.cache.Pin(ctx, kept)
	unpin()
	return errors.Join(err, listErr, pinErr)
}

// start begins the chores that follow the catalog, and keep it in order.
func (l *log) start() {
	channels := []string{catalog.Steps, catalog.Jobs}
	if !l.replica.Options.WorkOnly {
		channels = append(channels, catalog.Uploads)
		l.repeat(l.beat(), nil, l.retellGates)
		l.repeat(l.beat(), nil, l.collector())
		l.repeat(l.self.Patience, nil, l.noteProgressIfLeading)
	}
	bells := map[string]*bell.Bell{catalog.Uploads: &l.moved, catalog.Steps: &l.moved, catalog.Jobs: &l.worked}
	l.repeat(l.beat(), nil, func() error {
		return l.catalog.Listen(l.replica.Life, channels, func(channel string) { bells[channel].Ring() })
	})
	l.repeat(l.beat()/4, &l.moved, l.keepUp)
}

// Close leaves the cluster.
func (l *log) Close() error {
	defer l.bucket.Close()
	l.moving.Lock() // a look that its callers have left ends at once
	defer l.moving.Unlock()
	if l.progress() != (progress{}) && !l.replica.Options.WorkOnly {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(l.replica.Life), 5*time.Second)
		defer cancel()
		_ = l.noteProgress(ctx) // the last note is only a few seconds old
	}
	if err := l.catalog.Leave(context.WithoutCancel(l.replica.Life), l.id()); err != nil {
		l.replica.Options.Log.Warn("the others will have to notice that this process is gone", "error", err)
	}
	return errors.Join(l.catalog.Close(), l.wal.Close())
}
