package local

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// fillCatalog has SQLite find the disk full, by putting /dev/full behind the descriptor of its log.
func (s *site) fillCatalog() (free func()) {
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	must(s.t, err)
	defer full.Close() //nolint:errcheck // nothing was written
	for fd := range 1024 {
		target, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
		if target == filepath.Join(s.path, datadir.CatalogFile+manifest.LogSuffix) {
			kept, err := syscall.Dup(fd)
			must(s.t, errors.Join(err, syscall.Dup3(int(full.Fd()), fd, 0)))
			return func() { must(s.t, errors.Join(syscall.Dup3(kept, fd, 0), syscall.Close(kept))) }
		}
	}
	s.t.Fatal("the catalog's log is not open")
	return nil
}

func TestCatalogOnAFullDisk(t *testing.T) {
	s := newSite(t)
	must(t, s.reopen())
	must(t, errors.Join(s.define("plain", "k BIGINT, v TEXT"), s.upload(row{"plain", 1, "a"})))
	free := s.fillCatalog()
	err := s.flush(manifest.Sorted)
	left, _ := os.ReadDir(s.TablesDir())
	if !manifest.IsFull(err) || len(left) > 0 {
		t.Errorf("a sort gave %v, and left %v", err, left)
	}
	free()
	must(t, s.flush(manifest.Sorted))

	must(t, s.upload(row{"plain", 2, "b"}))
	s.fillCatalog()
	must(t, s.close())
}

func TestStartEmptiesScratchInPlace(t *testing.T) {
	s := newSite(t)
	must(t, s.reopen())
	must(t, os.MkdirAll(filepath.Join(s.ScratchDir(), "spill", "left"), 0o700))
	dir, err := os.Open(s.ScratchDir())
	must(t, errors.Join(err, s.reopen()))
	defer dir.Close() //nolint:errcheck // nothing was written

	// A directory that was removed cannot be listed.
	names, err := dir.Readdirnames(0)
	if err != nil || len(names) > 0 {
		t.Errorf("it holds %q: %v", names, err)
	}
}
