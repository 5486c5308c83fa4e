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
	// draft begins an object.
	draft() (draft, error)
}

// draft is a temporary file. Discard it, whether or not it has been stored.
type draft struct {
	*os.File
	store func(ctx context.Context, name string) error
}

func (d draft) discard() { _, _ = d.Close(), os.Remove(d.Name()) } // it may have neither to do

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

func (b inBucket) draft() (draft, error) {
	file, err := os.CreateTemp("", "hitherto-backup-")
	if err != nil {
		return draft{}, err
	}
	_ = os.Remove(file.Name()) // so that a kill leaves nothing, where the system allows that
	return draft{file, func(ctx context.Context, name string) error {
		size, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		return b.Put(ctx, name, file, size)
	}}, nil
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

func (d directory) draft() (draft, error) {
	err := errors.Join(disk.MakeDirs(d.path(backupsPrefix), 0o700), disk.MakeDirs(d.path(tablesPrefix), 0o700))
	if err != nil {
		return draft{}, err
	}
	file, err := os.CreateTemp(string(d), "*.partial")
	return draft{file, func(_ context.Context, name string) error {
		if err := file.Sync(); err != nil {
			return err
		}
		if err := os.Rename(file.Name(), d.path(name)); err != nil {
			return err
		}
		return disk.OS{}.SyncDir(filepath.Dir(d.path(name)))
	}}, err
}
