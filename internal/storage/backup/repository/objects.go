package repository

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// objects is a bucket, or a directory that stands for one.
type objects interface {
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
	Remove(ctx context.Context, names ...string) error
	Close()
	// draft begins an object, and store gives that a name.
	draft() (disk.Draft, error)
	store(ctx context.Context, d disk.Draft, name string) error
}

// Is reports whether a place names a repository, and not a file: it is a bucket or a directory, or ends as one.
func Is(place string) bool {
	info, err := os.Stat(place)
	return strings.Contains(place, "://") || strings.HasSuffix(place, "/") || err == nil && info.IsDir()
}

// Open makes nothing yet.
func Open(ctx context.Context, place string) (Repository, error) {
	if !strings.Contains(place, "://") {
		return Repository{directory(place)}, nil
	}
	b, err := bucket.Open(ctx, place)
	return Repository{inBucket{b}}, err
}

type inBucket struct{ *bucket.Bucket }

func (inBucket) draft() (disk.Draft, error) {
	d, err := disk.NewDraft(filepath.Join(os.TempDir(), "hitherto-backup"))
	if err == nil {
		_ = os.Remove(d.Name()) // so that a kill leaves nothing, where the system allows that
	}
	return d, err
}

func (b inBucket) store(ctx context.Context, d disk.Draft, name string) error {
	size, err := d.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return b.Put(ctx, name, d, size)
}

type directory string

func (d directory) path(name string) string { return filepath.Join(string(d), name) }

func (directory) Close() {}

func (d directory) Get(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

func (d directory) List(_ context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		entries, err := os.ReadDir(d.path(prefix))
		for _, e := range entries {
			if !yield(prefix+e.Name(), nil) {
				return
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield("", err)
		}
	}
}

func (d directory) Remove(_ context.Context, names ...string) error {
	for _, name := range names {
		err := os.Remove(d.path(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return disk.OS{}.SyncDir(d.path(backupsPrefix))
}

func (d directory) draft() (disk.Draft, error) {
	err := errors.Join(disk.MakeDirs(d.path(backupsPrefix), 0o700), disk.MakeDirs(d.path(tablesPrefix), 0o700))
	if err != nil {
		return disk.Draft{}, err
	}
	disk.RemoveOldDrafts(d.path("object"))
	return disk.NewDraft(d.path("object"))
}

func (d directory) store(_ context.Context, draft disk.Draft, name string) error {
	return draft.Keep(d.path(name))
}
