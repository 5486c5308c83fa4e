package datadir

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
)

// Spill returns a path at which the engine, which takes only paths, can make a directory for its temporary files.
func (d *Dir) Spill() string { return d.spill.path }

// spill leads into the scratch directory by its descriptor, where the system allows that, and so never into another at its path.
// Elsewhere its name at least is no other server's.
type spill struct {
	scratch *os.File
	path    string
}

func openSpill(scratch string) (spill, error) {
	dir, err := os.Open(scratch)
	if err != nil {
		return spill{}, err
	}
	byDescriptor := fmt.Sprint("/proc/self/fd/", dir.Fd())
	if _, err := os.Stat(byDescriptor); err == nil {
		scratch = byDescriptor
	}
	return spill{dir, filepath.Join(scratch, "spill-"+rand.Text())}, nil
}

func (s spill) close() error {
	if s.scratch == nil {
		return nil
	}
	return s.scratch.Close()
}
