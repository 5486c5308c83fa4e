// Package filecache keeps copies of a bucket's objects in a directory, under their own names, within a size.
//
// It is a disk.FS on which a file is fetched when it is opened to be read.
// Nothing in it is synced, since all can be fetched again.
package filecache

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// fetches is how many objects one caller fetches at once.
const fetches = 16

// Bucket has the objects.
type Bucket interface {
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	Put(ctx context.Context, name string, content io.ReaderAt, size int64) error
}

// Cache is one directory of copies. Set its fields before its first use.
type Cache struct {
	// FS has the directory.
	disk.FS
	Bucket Bucket
	// Life ends the fetches. Scratch is a directory for those in progress, on the same file system as Dir.
	Life         context.Context
	Dir, Scratch string
	// Room is the most bytes that it keeps, unless those in use are more.
	// Evicted is told of each file that goes for that.
	Room    int64
	Evicted func(path string)
	// Lapsed, if it is set, reports whether the bucket may have let go of objects that were still wanted here.
	Lapsed func() bool

	mu      sync.Mutex
	entries map[string]*entry
	// idle has the entries with no pins, least recently used first.
	idle list.List
	used int64

	stored, storedBytes, fetchedBytes atomic.Int64
}

// Counts has the size of the copies, and what has gone to and from the bucket.
type Counts struct{ Bytes, Stored, StoredBytes, FetchedBytes int64 }

// Counts returns the cache's.
func (c *Cache) Counts() Counts {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Counts{c.used, c.stored.Load(), c.storedBytes.Load(), c.fetchedBytes.Load()}
}

type entry struct {
	path string
	pins int
	// place is in idle.
	place *list.Element
	// ready is closed once size or err is set.
	ready chan struct{}
	size  int64
	err   error
}

func (c *Cache) name(path string) string { return filepath.ToSlash(path[len(c.Dir)+1:]) }

// pin returns a file's entry, which stays until unpin. If there is none, it makes one with the size that fill gives.
func (c *Cache) pin(path string, fill func(path string) (int64, error)) (*entry, error) {
	c.mu.Lock()
	e, known := c.entries[path]
	if !known {
		if e = (&entry{path: path, ready: make(chan struct{})}); c.entries == nil {
			c.entries = map[string]*entry{}
		}
		c.entries[path] = e
	} else if e.pins == 0 {
		c.idle.Remove(e.place)
	}
	e.pins++
	c.mu.Unlock()
	if !known {
		size, err := fill(path)
		c.mu.Lock()
		if e.err = err; err != nil {
			c.drop(e)
		} else if c.entries[path] == e {
			e.size, c.used = size, c.used+size
		}
		c.mu.Unlock()
		close(e.ready)
	}
	<-e.ready
	return e, e.err
}

func (c *Cache) unpin(e *entry) {
	c.mu.Lock()
	e.pins--
	if e.pins == 0 && c.entries[e.path] == e {
		e.place = c.idle.PushBack(e)
	}
	var evicted []string
	for c.used > c.Room && c.idle.Len() > 0 {
		oldest := c.idle.Front().Value.(*entry)
		c.drop(oldest)
		_ = c.FS.Remove(oldest.path) // the next start counts one that stays
		evicted = append(evicted, oldest.path)
	}
	c.mu.Unlock()
	for _, path := range evicted {
		c.Evicted(path)
	}
}

// drop needs the lock.
func (c *Cache) drop(e *entry) {
	if c.entries[e.path] != e {
		return
	}
	if delete(c.entries, e.path); e.pins == 0 {
		c.idle.Remove(e.place)
	}
	c.used -= e.size
}

func (c *Cache) sizeOf(path string) (int64, error) {
	file, err := c.FS.Open(path, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // nothing was written
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// fetch takes a file that is there already, such as one from before a restart.
func (c *Cache) fetch(path string) (size int64, err error) {
	if size, err = c.sizeOf(path); err == nil {
		return size, nil
	}
	return c.download(path)
}

// Refetch replaces a copy that is damaged. Whoever has it pinned keeps it so.
func (c *Cache) Refetch(path string) error {
	e, err := c.pin(path, c.fetch)
	defer c.unpin(e)
	if err != nil {
		return err
	}
	size, err := c.download(path)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.entries[path] == e {
		e.size, c.used = size, c.used+size-e.size
	}
	return err
}

// AtHand reports whether there is a copy.
func (c *Cache) AtHand(path string) bool {
	_, err := c.sizeOf(path)
	return err == nil
}

// Original reads the object itself, and so evicts nothing.
func (c *Cache) Original(ctx context.Context, path string) (io.ReadCloser, error) {
	return c.Bucket.Get(ctx, c.name(path))
}

func (c *Cache) download(path string) (size int64, err error) {
	content, err := c.Bucket.Get(c.Life, c.name(path))
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && c.Lapsed != nil && c.Lapsed():
		return 0, refusal.Errorf(refusal.Unavailable,
			"%s is gone, perhaps since this process was out of touch with its cluster", c.name(path))
	case missing:
		return 0, err
	case err != nil:
		return 0, unavailable(err)
	}
	defer content.Close() //nolint:errcheck // nothing was written
	partialPath := filepath.Join(c.Scratch, rand.Text())
	partial, err := c.FS.Open(partialPath, disk.Create)
	if err != nil {
		return 0, unavailable(err)
	}
	size, err = io.Copy(io.NewOffsetWriter(partial, 0), content)
	c.fetchedBytes.Add(size)
	if err = errors.Join(err, partial.Close()); err == nil {
		err = c.Rename(partialPath, path)
	}
	if err != nil {
		return 0, unavailable(errors.Join(err, c.FS.Remove(partialPath)))
	}
	return size, nil
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	// it must not pass for a missing object
	return refusal.Errorf(refusal.Unavailable, "the file store is unavailable: %s", err.Error())
}

// Pin fetches files, and keeps them at their paths until release is called, which is needed after an error too.
// It passes over any that the bucket lacks, whose readers can say more.
func (c *Cache) Pin(ctx context.Context, paths []string) (release func(), err error) {
	entries := make([]*entry, len(paths))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetches)
	for i, path := range paths {
		group.Go(func() (err error) {
			if err = context.Cause(ctx); err == nil {
				entries[i], err = c.pin(path, c.fetch)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	return func() {
		for _, e := range entries {
			if e != nil {
				c.unpin(e)
			}
		}
	}, group.Wait()
}

// Keep puts a file that was written in the directory into the bucket. From then on it is a copy like any other.
func (c *Cache) Keep(ctx context.Context, path string) error {
	e, err := c.pin(path, c.sizeOf)
	defer c.unpin(e)
	if err != nil {
		return err
	}
	file, err := c.FS.Open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // nothing was written
	c.stored.Add(1)
	c.storedBytes.Add(e.size)
	return unavailable(c.Bucket.Put(ctx, c.name(path), file, e.size))
}

// Open implements disk.FS. A file that is open can be read to its end, even if it is evicted.
func (c *Cache) Open(path string, flag int) (disk.File, error) {
	if flag == os.O_RDONLY {
		e, err := c.pin(path, c.fetch)
		defer c.unpin(e)
		if err != nil {
			return nil, err
		}
	}
	file, err := c.FS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return unsynced{file}, nil
}

type unsynced struct{ disk.File }

func (unsynced) Sync() error { return nil }

// SyncDir implements disk.FS.
func (*Cache) SyncDir(string) error { return nil }

// Space implements disk.FS. A cache keeps to its Room, whatever the disk has.
func (*Cache) Space(string) (disk.Space, error) { return disk.Space{}, errors.ErrUnsupported }

// Remove implements disk.FS. It removes only the copy, if there is one.
func (c *Cache) Remove(path string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[path]; e != nil {
		c.drop(e)
	}
	if err := c.FS.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
