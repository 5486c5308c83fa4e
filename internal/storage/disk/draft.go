package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const draftSuffix = ".partial"

// Draft is a file that gets its name only once it is whole and synced. Only its owner can read it.
// Discard it, whether or not it has been kept.
type Draft struct{ *os.File }

// NewDraft begins one beside a path, and names it after that.
func NewDraft(path string) (Draft, error) {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*"+draftSuffix)
	return Draft{file}, err
}

// RemoveOldDrafts removes those of a path that a killed process has left: any that has not been written to for a day.
func RemoveOldDrafts(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // they only take room
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), filepath.Base(path)+".") || !strings.HasSuffix(e.Name(), draftSuffix) {
			continue
		}
		info, err := e.Info()
		if err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.Remove(filepath.Join(filepath.Dir(path), e.Name()))
		}
	}
}

// Keep puts it at a path on the same file system, in the place of any file there.
func (d Draft) Keep(path string) error {
	if err := errors.Join(d.Sync(), d.Close()); err != nil {
		return err
	}
	if err := os.Rename(d.Name(), path); err != nil {
		return err
	}
	return OS{}.SyncDir(filepath.Dir(path))
}

// Discard removes one that was not kept.
func (d Draft) Discard() { _, _ = d.Close(), os.Remove(d.Name()) } // it may have neither to do

// Replace writes a file by way of a Draft.
func Replace(path string, write func(io.Writer) error) error {
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and so is not replaced", path)
	}
	d, err := NewDraft(path)
	if err != nil {
		return err
	}
	defer d.Discard()
	if err := write(d); err != nil {
		return fmt.Errorf("%s was not written: %w", path, err)
	}
	return d.Keep(path)
}
