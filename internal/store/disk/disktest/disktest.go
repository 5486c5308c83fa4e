// Package disktest is a file system for tests that fails a chosen call.
package disktest

import (
	"errors"
	"os"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/store/disk"
)

// ErrInjected is the error of the call that fails.
var ErrInjected = errors.New("injected fault")

// FS is the real file system, except for one call that would change it.
type FS struct {
	disk.OS
	// left counts down to the failure, and is not positive when none is planned.
	left atomic.Int64
}

// FailAt makes the n-th changing call from now fail, or none if n is 0.
// It reports whether the failure that was planned before has happened.
func (fs *FS) FailAt(n int64) (happened bool) { return fs.left.Swap(n) <= 0 }

func (fs *FS) do(call func() error) error {
	if fs.left.Add(-1) == 0 {
		return ErrInjected
	}
	return call()
}

// Open implements disk.FS.
func (fs *FS) Open(path string, flag int) (disk.File, error) {
	if flag == os.O_RDONLY {
		return fs.OS.Open(path, flag)
	}
	f := &file{fs: fs}
	if err := fs.do(func() (err error) {
		f.File, err = fs.OS.Open(path, flag)
		return err
	}); err != nil {
		return nil, err
	}
	return f, nil
}

// Remove implements disk.FS.
func (fs *FS) Remove(path string) error { return fs.do(func() error { return fs.OS.Remove(path) }) }

// Rename implements disk.FS.
func (fs *FS) Rename(from, to string) error {
	return fs.do(func() error { return fs.OS.Rename(from, to) })
}

// SyncDir implements disk.FS.
func (fs *FS) SyncDir(dir string) error { return fs.do(func() error { return fs.OS.SyncDir(dir) }) }

type file struct {
	disk.File
	fs *FS
}

// WriteAt writes half of b when it fails, as a disk that fills up does.
func (f *file) WriteAt(b []byte, offset int64) (int, error) {
	if f.fs.left.Add(-1) == 0 {
		n, _ := f.File.WriteAt(b[:len(b)/2], offset)
		return n, ErrInjected
	}
	return f.File.WriteAt(b, offset)
}

func (f *file) Sync() error { return f.fs.do(f.File.Sync) }
