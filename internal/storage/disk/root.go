package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// ErrDisplaced means that the next start would not find what is written now.
var ErrDisplaced = errors.New("the data directory, or a part of it, has been moved or removed")

// Root is the real file system within one directory. It takes paths as they were when that was opened,
// and stays with the directory whatever those lead to since. A sync fails while they lead elsewhere.
type Root struct {
	OS
	path string
	top  *os.Root
	// linked has the subdirectories that are symbolic links, as to another disk, which top would not follow.
	linked map[string]*os.Root
	// vital has what must stay at its path.
	vital map[string]fs.FileInfo
	// unlinked is set once a file has been removed while it was being written.
	unlinked atomic.Bool
}

// OpenRoot takes a clean, absolute path.
func OpenRoot(path string) (*Root, error) {
	top, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &Root{path: path, top: top, linked: map[string]*os.Root{}, vital: map[string]fs.FileInfo{}}, nil
}

// Follow lets some subdirectories be symbolic links. Call it before any concurrent use.
func (r *Root) Follow(names ...string) error {
	for _, name := range names {
		info, err := r.top.Lstat(name)
		if err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		target, err := os.OpenRoot(filepath.Join(r.path, name))
		if err != nil {
			return err
		}
		r.linked[name] = target
	}
	return nil
}

// Watch adds some of the directory's entries to what Check checks. Call it before any concurrent use.
func (r *Root) Watch(names ...string) error {
	for _, name := range names {
		path := filepath.Join(r.path, name)
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		r.vital[path] = info
	}
	return nil
}

// Check returns ErrDisplaced unless all that is watched is still at its path.
func (r *Root) Check() error {
	for path, opened := range r.vital {
		present, err := os.Stat(path)
		if err != nil || !os.SameFile(opened, present) {
			return ErrDisplaced
		}
	}
	if r.unlinked.Load() {
		return ErrDisplaced
	}
	return nil
}

// Close closes the directory, but none of its files.
func (r *Root) Close() error {
	err := r.top.Close()
	for _, target := range r.linked {
		err = errors.Join(err, target.Close())
	}
	return err
}

// resolve leaves a path from outside absolute, and so to be refused.
func (r *Root) resolve(path string) (_ *os.Root, name string) {
	const separator = string(filepath.Separator)
	if path == r.path {
		return r.top, "."
	}
	name = strings.TrimPrefix(path, r.path+separator)
	if first, rest, _ := strings.Cut(name, separator); r.linked[first] != nil {
		return r.linked[first], filepath.Clean(rest)
	}
	return r.top, name
}

// named gives an error the whole path.
func named(err error, path string) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = path
	}
	return err
}

func (r *Root) open(path string, flag int) (*os.File, error) {
	root, name := r.resolve(path)
	f, err := root.OpenFile(name, flag, fileMode)
	return f, named(err, path)
}

// Open implements FS.
func (r *Root) Open(path string, flag int) (File, error) {
	f, err := r.open(path, flag)
	if err != nil {
		return nil, err
	}
	return rootedFile{f, r}, nil
}

// Remove implements FS.
func (r *Root) Remove(path string) error {
	root, name := r.resolve(path)
	return named(root.Remove(name), path)
}

// Rename implements FS.
func (r *Root) Rename(from, to string) error {
	root, oldName := r.resolve(from)
	other, newName := r.resolve(to)
	if root != other {
		return fmt.Errorf("rename %s to %s: a symbolic link lies between them", from, to)
	}
	return root.Rename(oldName, newName)
}

// List implements FS.
func (r *Root) List(dir string) ([]string, error) {
	f, err := r.open(dir, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return list(f)
}

// SyncDir implements FS.
func (r *Root) SyncDir(dir string) error {
	f, err := r.open(dir, os.O_RDONLY)
	if err == nil {
		err = errors.Join(f.Sync(), f.Close())
	}
	return errors.Join(r.Check(), err)
}

type rootedFile struct {
	*os.File
	root *Root
}

// Sync checks last, so that the data was both durable and in its place at one moment.
func (f rootedFile) Sync() error {
	if err := f.File.Sync(); err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil && fileinfo.Unlinked(f.File, info) {
		f.root.unlinked.Store(true)
	}
	return f.root.Check()
}
