package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// What a data directory holds.
const (
	formatFile  = "FORMAT"
	lockFile    = "LOCK"
	catalogFile = "catalog.sqlite"
	logDir      = "log"
	tablesDir   = "tables"
	scratchDir  = "scratch"
)

// A directory of version 1 opens as it is. It is then marked as 2, so that the release which wrote it keeps out.
const (
	formatVersion = "2"
	firstVersion  = "1"
)

// dirKind tells a directory that has a database from one that has only copies of a cluster's files.
type dirKind string

const (
	dataKind  dirKind = "data"
	cacheKind dirKind = "cache"
	// restoreKind becomes dataKind once it is whole.
	restoreKind dirKind = "restore"
)

func (k dirKind) formatPrefix() string { return "hitherto " + string(k) + " directory, format " }

// ErrInUse means that another process has the data directory open.
var ErrInUse = errors.New("in use by another process")

// dataDir is a data directory that this process has locked.
type dataDir struct {
	path string
	kind dirKind
	// outdated is set while it is marked with firstVersion.
	outdated bool
	lock     *flock.Flock
	// root is the only way to it once it is prepared, since the path may come to lead to another.
	root *disk.Root
}

func (d *dataDir) join(name string) string { return filepath.Join(d.path, name) }

func (d *dataDir) unlock() error { return d.lock.Close() }

func (d *dataDir) close() error { return errors.Join(d.root.Close(), d.unlock()) }

// IsNew reports whether Open would find no database at a path, and make one.
func IsNew(path string) bool {
	_, err := os.Stat(filepath.Join(path, formatFile))
	return errors.Is(err, fs.ErrNotExist)
}

func openDataDir(path string, kind dirKind) (*dataDir, error) {
	err := os.MkdirAll(path, 0o750)
	if err != nil {
		return nil, err
	}
	// The engine compares paths as text, so they must have one spelling.
	d := &dataDir{kind: kind}
	if d.path, err = filepath.Abs(path); err == nil {
		d.path, err = filepath.EvalSymlinks(d.path)
	}
	if err != nil {
		return nil, err
	}
	d.lock = flock.New(d.join(lockFile))
	locked, err := d.lock.TryLock()
	switch {
	case err != nil:
		return nil, err
	case !locked:
		return nil, fmt.Errorf("data directory %s is %w", path, ErrInUse)
	}
	if d.root, err = disk.OpenRoot(d.path); err != nil {
		return nil, errors.Join(err, d.unlock())
	}
	if err := d.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.close())
	}
	return d, nil
}

var errForeignFormat = fmt.Errorf("its %s file was not written by Hitherto", formatFile)

// readFormat reports whether the directory is marked as ours, and refuses any other mark.
func (d *dataDir) readFormat() (claimed bool, err error) {
	format, err := os.ReadFile(d.join(formatFile))
	version, ours := strings.CutPrefix(strings.TrimSpace(string(format)), d.kind.formatPrefix())
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
	case len(format) == 0:
		return false, nil
	case !ours && strings.HasPrefix(string(format), dataKind.formatPrefix()):
		err = errors.New("it holds a database of its own; give a cluster's process an empty directory, or move the data with hitherto migrate")
	case !ours && strings.HasPrefix(string(format), cacheKind.formatPrefix()):
		err = errors.New("it is the cache of a cluster's process, which needs --catalog and --store")
	case !ours && strings.HasPrefix(string(format), restoreKind.formatPrefix()):
		err = errors.New("a restore into it has not finished; if none is running, empty it and restore again")
	case !ours:
		err = errForeignFormat
	case version == firstVersion:
		d.outdated = true
	case version != formatVersion:
		err = fmt.Errorf("format version %s is unknown: this release reads up to version %s", version, formatVersion)
	}
	return err == nil, err
}

// upgrade changes one byte, which a crash cannot tear and a full disk has room for.
func (d *dataDir) upgrade() error {
	if !d.outdated {
		return nil
	}
	f, err := d.root.Open(d.join(formatFile), os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte(formatVersion), int64(len(d.kind.formatPrefix())))
	return errors.Join(err, f.Sync(), f.Close())
}

func (d *dataDir) prepare() error {
	claimed, err := d.readFormat()
	if err == nil && !claimed {
		err = d.claim()
	}
	if err != nil {
		return err
	}
	if d.kind == cacheKind { // its objects' names mean something else in another cluster
		err = os.RemoveAll(d.join(logDir))
	}
	if err := errors.Join(err, empty(d.join(scratchDir))); err != nil {
		return err
	}
	for _, name := range []string{logDir, tablesDir, scratchDir} {
		if err := os.MkdirAll(d.join(name), 0o750); err != nil {
			return err
		}
	}
	return errors.Join(d.root.Follow(logDir, tablesDir, scratchDir), d.root.Watch(lockFile, logDir, tablesDir), d.root.SyncDir(d.path))
}

// empty keeps the directory itself, which could not be made again on a full disk.
func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
	}
	return err
}

// checkCatalogKept refuses table files in a database that seems to have had no upload.
func (d *dataDir) checkCatalogKept(files disk.FS, head schema.Seq) error {
	if head > 0 {
		return nil
	}
	names, err := files.List(d.join(tablesDir))
	if len(names) > 0 {
		return fmt.Errorf("%s is empty or was lost, but %s holds files", d.join(catalogFile), d.join(tablesDir))
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// taken returns one of our names that the directory holds, or "".
func (d *dataDir) taken() string {
	for _, name := range []string{catalogFile, logDir, tablesDir, scratchDir} {
		if _, err := os.Lstat(d.join(name)); err == nil {
			return name
		}
	}
	return ""
}

// claim marks a new directory as ours. Recovery deletes what it does not
// recognise under our names, so none of them may be somebody else's.
func (d *dataDir) claim() error {
	if name := d.taken(); name != "" {
		return fmt.Errorf("it holds %q but no %s file, so it is not Hitherto's; choose an empty directory", name, formatFile)
	}
	f, err := os.Create(d.join(formatFile))
	if err != nil {
		return err
	}
	_, err = f.WriteString(d.kind.formatPrefix() + formatVersion + "\n")
	return errors.Join(err, f.Sync(), f.Close(), disk.OS{}.SyncDir(d.path), disk.OS{}.SyncDir(filepath.Dir(d.path)))
}
