// Package disktest is a file system for tests. It fails chosen calls, and shows what a power cut could leave.
package disktest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

var (
	// ErrInjected is the error of a call that FailAt has chosen.
	ErrInjected = errors.New("injected fault")
	// ErrKilled is for a call that the process did not live to make. After any other error a call may have done harm.
	ErrKilled = errors.New("killed")
)

// Op is a kind of call that changes the disk.
type Op string

// The kinds. Open is only that for writing.
const (
	Open     Op = "open"
	Write    Op = "write"
	Truncate Op = "truncate"
	Sync     Op = "sync"
	Remove   Op = "remove"
	Rename   Op = "rename"
	SyncDir  Op = "sync directory"
)

// FS is the real file system, except that it only takes note of what is synced. Its zero value is ready for use.
type FS struct {
	disk.OS
	// left counts down to the failure, and is not positive when none is planned.
	left      atomic.Int64
	intercept atomic.Pointer[func(Op, string) error]
	space     atomic.Pointer[disk.Space]

	mu   sync.Mutex
	dirs map[string]*directory
}

// FailAt makes the n-th changing call from now fail, or none if n is 0.
// It reports whether the failure that was planned before has happened.
func (fs *FS) FailAt(n int64) (happened bool) { return fs.left.Swap(n) <= 0 }

// Intercept has before called ahead of each changing call, which fails with its error. It may be nil.
func (fs *FS) Intercept(before func(op Op, path string) error) { fs.intercept.Store(&before) }

// SetSpace sets what Space reports, or with nil has it tell the truth. It fails no write.
func (fs *FS) SetSpace(space *disk.Space) { fs.space.Store(space) }

// Space implements disk.FS.
func (fs *FS) Space(dir string) (disk.Space, error) {
	if space := fs.space.Load(); space != nil {
		return *space, nil
	}
	return fs.OS.Space(dir)
}

func (fs *FS) fault(op Op, path string) error {
	if fs.left.Add(-1) == 0 {
		return ErrInjected
	}
	before := fs.intercept.Load()
	if before != nil && *before != nil {
		return (*before)(op, path)
	}
	return nil
}

// change makes a call that changes a directory, unless it is to fail.
func (fs *FS) change(op Op, path, dir string, call func(*directory) error) error {
	if err := fs.fault(op, path); err != nil {
		return err
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	d, err := fs.directory(dir)
	if err != nil {
		return err
	}
	return call(d)
}

// Open implements disk.FS.
func (fs *FS) Open(path string, flag int) (disk.File, error) {
	if flag == os.O_RDONLY {
		return fs.OS.Open(path, flag)
	}
	f, name := &file{fs: fs, path: path}, filepath.Base(path)
	if err := fs.change(Open, path, filepath.Dir(path), func(d *directory) (err error) {
		if f.File, err = fs.OS.Open(path, flag); err != nil {
			return err
		}
		if f.content = d.names[name]; f.content == nil {
			f.content = &content{}
			d.add(link{to: name, content: f.content})
		} else if flag&os.O_TRUNC != 0 {
			f.content.unsynced = append(f.content.unsynced, write{truncates: true})
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return f, nil
}

// Remove implements disk.FS.
func (fs *FS) Remove(path string) error {
	return fs.change(Remove, path, filepath.Dir(path), func(d *directory) error {
		err := fs.OS.Remove(path)
		if err == nil {
			d.add(link{from: filepath.Base(path)})
		}
		return err
	})
}

// Rename implements disk.FS, within one directory.
func (fs *FS) Rename(from, to string) error {
	return fs.change(Rename, to, filepath.Dir(to), func(d *directory) error {
		err := fs.OS.Rename(from, to)
		if err == nil {
			d.add(link{filepath.Base(from), filepath.Base(to), d.names[filepath.Base(from)]})
		}
		return err
	})
}

// SyncDir implements disk.FS.
func (fs *FS) SyncDir(dir string) error {
	return fs.change(SyncDir, dir, dir, func(d *directory) error {
		d.synced, d.unsynced = d.after(func() bool { return true }), nil
		return nil
	})
}

type file struct {
	disk.File
	fs      *FS
	path    string
	content *content
}

func (f *file) note(w write) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.content.unsynced = append(f.content.unsynced, w)
}

// WriteAt writes half of b when it fails, as a disk that fills up does.
func (f *file) WriteAt(b []byte, offset int64) (int, error) {
	fault := f.fs.fault(Write, f.path)
	if errors.Is(fault, ErrKilled) {
		return 0, fault
	} else if fault != nil {
		b = b[:len(b)/2]
	}
	n, err := f.File.WriteAt(b, offset)
	f.note(write{offset: int(offset), data: slices.Clone(b[:n])})
	return n, errors.Join(fault, err)
}

func (f *file) Truncate(size int64) error {
	if err := f.fs.fault(Truncate, f.path); err != nil {
		return err
	}
	f.note(write{offset: int(size), truncates: true})
	return f.File.Truncate(size)
}

// Sync fails as on Linux: the writes can still be read, but no later sync makes sure of them.
func (f *file) Sync() error {
	err := f.fs.fault(Sync, f.path)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err == nil {
		f.content.sync()
	} else if !errors.Is(err, ErrKilled) {
		for i := range f.content.unsynced {
			f.content.unsynced[i].forgotten = true
		}
	}
	return err
}
