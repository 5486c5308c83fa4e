// Package disk is the one way in which the upload log and the table files reach
// the file system, so that tests can fail or drop any write.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// FS is what storage needs of a file system.
type FS interface {
	// Open takes the flags of os.OpenFile.
	Open(path string, flag int) (File, error)
	Remove(path string) error
	Rename(from, to string) error
	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)
	// SyncDir makes the directory's new and removed names durable.
	SyncDir(dir string) error
	// Space measures the file system that a directory is on.
	Space(dir string) (Space, error)
}

// Space is in bytes. Free leaves out what is kept for the superuser.
type Space struct{ Free, Total int64 }

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (os.FileInfo, error)
	Truncate(size int64) error
	Sync() error
}

// Create holds the flags for a file that must be new.
const Create = os.O_RDWR | os.O_CREATE | os.O_EXCL

const fileMode = 0o640

// OS is the real file system.
type OS struct{}

// Open implements FS.
func (OS) Open(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, fileMode)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// List implements FS.
func (OS) List(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	return list(f)
}

// list closes the directory.
func list(dir *os.File) ([]string, error) {
	names, err := dir.Readdirnames(0)
	slices.Sort(names)
	return names, errors.Join(err, dir.Close())
}

// SyncDir implements FS.
func (OS) SyncDir(dir string) error {
	if runtime.GOOS == "windows" { // which has no such call, and journals names by itself
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MakeDirs is os.MkdirAll, after which the directories outlast a power cut.
func MakeDirs(path string, mode fs.FileMode) error {
	parent := filepath.Dir(filepath.Clean(path))
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) || parent == path {
		return os.MkdirAll(path, mode)
	}
	if err := MakeDirs(parent, mode); err != nil {
		return err
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return OS{}.SyncDir(parent)
}
