// Package datadir owns the directory of a process: its lock, the mark that says what it is, and the names in it.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// What a data directory holds.
const (
	FormatFile  = "FORMAT"
	LockFile    = "LOCK"
	CatalogFile = "catalog.sqlite"
	CatalogCopy = "catalog.copy"
	LogDir      = "log"
	TablesDir   = "tables"
	ScratchDir  = "scratch"
	// RollupsDir is made when it is first needed.
	RollupsDir = "rollups"
)

// A directory of version 1 opens as it is. It is then marked as 2, so that the release which wrote it keeps out.
const (
	formatVersion = "2"
	firstVersion  = "1"
)

// Kind tells a directory that has a database from one that has only copies of a cluster's files.
type Kind string

// The kinds.
const (
	Data  Kind = "data"
	Cache Kind = "cache"
	// Restoring becomes Data once it is whole.
	Restoring Kind = "restore"
)

func (k Kind) formatPrefix() string { return "hitherto " + string(k) + " directory, format " }

// Mark returns the content of the FormatFile.
func (k Kind) Mark() string { return k.formatPrefix() + formatVersion + "\n" }

// ErrInUse means that another process has the data directory open.
var ErrInUse = errors.New("in use by another process")

// Dir is a directory that this process has locked.
type Dir struct {
	Path string
	// Root is the only way to it once it is prepared, since the path may come to lead to another.
	Root *disk.Root
	// FS is Root, unless a test has given another.
	FS disk.FS

	kind Kind
	// outdated is set while it is marked with firstVersion.
	outdated bool
	lock     *flock.Flock
	lost     chan struct{}
}

// Join returns the path of one of its names.
func (d *Dir) Join(name string) string { return filepath.Join(d.Path, name) }

// Unlock lets others open it.
func (d *Dir) Unlock() error { return d.lock.Close() }

// Close unlocks it too.
func (d *Dir) Close() error { return errors.Join(d.Root.Close(), d.Unlock()) }

// IsNew reports whether Open would find no database at a path, and make one.
func IsNew(path string) bool {
	_, err := os.Stat(filepath.Join(path, FormatFile))
	return errors.Is(err, fs.ErrNotExist)
}

// Open locks a directory, which it makes if need be, and empties its scratch. files may be nil.
func Open(path string, kind Kind, files disk.FS) (*Dir, error) {
	err := disk.MakeDirs(path, 0o750)
	if err != nil {
		return nil, err
	}
	// The engine compares paths as text, so they must have one spelling.
	d := &Dir{kind: kind, lost: make(chan struct{})}
	if d.Path, err = filepath.Abs(path); err == nil {
		d.Path, err = filepath.EvalSymlinks(d.Path)
	}
	if err != nil {
		return nil, err
	}
	d.lock = flock.New(d.Join(LockFile))
	locked, err := d.lock.TryLock()
	switch {
	case err != nil:
		return nil, err
	case !locked:
		return nil, fmt.Errorf("data directory %s is %w", path, ErrInUse)
	}
	if d.Root, err = disk.OpenRoot(d.Path); err != nil {
		return nil, errors.Join(err, d.Unlock())
	}
	d.FS = cmp.Or[disk.FS](files, d.Root)
	if err := d.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.Close())
	}
	return d, nil
}

// Inspect locks a directory of data for reading, and changes nothing in it. Unlock it. Its mark may have a problem.
func Inspect(path string) (_ *Dir, problem, err error) {
	if _, err := os.Stat(path); err != nil {
		return nil, nil, err
	}
	// A copy of a directory may lack the file, and is then in nobody's use.
	d := &Dir{Path: path, FS: disk.OS{}, kind: Data}
	d.lock = flock.New(d.Join(LockFile), flock.SetFlag(os.O_RDONLY))
	locked, err := d.lock.TryRLock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	} else if err == nil && !locked {
		const advice = "stop its server, or see what that has found with hitherto status"
		return nil, nil, fmt.Errorf("data directory %s is %w; %s", path, ErrInUse, advice)
	}
	switch claimed, err := d.readFormat(); {
	case errors.Is(err, errForeignFormat):
		problem = errors.New("it is damaged, or was not written by Hitherto")
	case err != nil:
		return nil, nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.Unlock())
	case !claimed && d.taken() == "":
		return nil, nil, errors.Join(fmt.Errorf("%s is not a data directory", path), d.Unlock())
	case !claimed:
		problem = errors.New("it is missing or empty")
	}
	return d, problem, nil
}

var errForeignFormat = fmt.Errorf("its %s file was not written by Hitherto", FormatFile)

// readFormat reports whether the directory is marked as ours, and refuses any other mark.
func (d *Dir) readFormat() (claimed bool, err error) {
	format, err := os.ReadFile(d.Join(FormatFile))
	version, ours := strings.CutPrefix(strings.TrimSpace(string(format)), d.kind.formatPrefix())
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
	case len(format) == 0:
		return false, nil
	case !ours && strings.HasPrefix(string(format), Data.formatPrefix()):
		err = errors.New("it holds a database of its own; give a cluster's process an empty directory, " +
			"or move the data with hitherto migrate")
	case !ours && strings.HasPrefix(string(format), Cache.formatPrefix()):
		err = errors.New("it is the cache of a cluster's process, which needs --catalog and --store")
	case !ours && strings.HasPrefix(string(format), Restoring.formatPrefix()):
		err = errors.New("a restore into it has not finished; if none is running, empty it and restore again")
	case !ours, strings.Trim(version, "0123456789") != "":
		err = errForeignFormat
	case version == firstVersion:
		d.outdated = true
	case version != formatVersion:
		err = fmt.Errorf("format version %s is unknown: this release reads up to version %s", version, formatVersion)
	}
	return err == nil, err
}

// Upgrade marks it with the present version: one byte, which a crash cannot tear and a full disk has room for.
func (d *Dir) Upgrade() error {
	if !d.outdated {
		return nil
	}
	f, err := d.Root.Open(d.Join(FormatFile), os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte(formatVersion), int64(len(d.kind.formatPrefix())))
	return errors.Join(err, f.Sync(), f.Close())
}

func (d *Dir) prepare() error {
	claimed, err := d.readFormat()
	if err == nil && !claimed {
		err = d.claim()
	}
	if err != nil {
		return err
	}
	if d.kind == Cache { // its objects' names mean something else in another cluster
		err = os.RemoveAll(d.Join(LogDir))
	}
	if err := errors.Join(err, empty(d.Join(ScratchDir))); err != nil {
		return err
	}
	for _, name := range []string{LogDir, TablesDir, ScratchDir} {
		if err := os.MkdirAll(d.Join(name), 0o750); err != nil {
			return err
		}
	}
	return errors.Join(d.Root.Follow(LogDir, TablesDir, ScratchDir), d.Root.Watch(LockFile, LogDir, TablesDir),
		d.Root.SyncDir(d.Path))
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

// taken returns one of our names that the directory holds, or "".
func (d *Dir) taken() string {
	for _, name := range []string{CatalogFile, LogDir, TablesDir, ScratchDir} {
		if _, err := os.Lstat(d.Join(name)); err == nil {
			return name
		}
	}
	return ""
}

// claim marks a new directory as ours. Recovery deletes what it does not
// recognise under our names, so none of them may be somebody else's.
func (d *Dir) claim() error {
	if name := d.taken(); name != "" {
		return fmt.Errorf("it holds %q but no %s file, so it is not Hitherto's; choose an empty directory",
			name, FormatFile)
	}
	f, err := os.Create(d.Join(FormatFile))
	if err != nil {
		return err
	}
	_, err = f.WriteString(d.kind.Mark())
	return errors.Join(err, f.Sync(), f.Close(), disk.OS{}.SyncDir(d.Path), disk.OS{}.SyncDir(filepath.Dir(d.Path)))
}

// Erase takes a restore back. The FORMAT file stays for as long as any data does.
func (d *Dir) Erase(keepDir bool) error {
	if err := d.Root.Check(); err != nil { // what is at the path is somebody else's
		return err
	}
	for _, name := range []string{
		LogDir, TablesDir, ScratchDir, CatalogFile, CatalogFile + "-wal", CatalogFile + "-shm", CatalogCopy,
		FormatFile, LockFile,
	} {
		if err := os.RemoveAll(d.Join(name)); err != nil {
			return err
		}
	}
	if keepDir {
		return nil
	}
	return os.Remove(d.Path)
}
