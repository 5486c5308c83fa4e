// Package tablefile owns the Parquet files that hold a table's rows.
//
// A file is written once and never changed. Its description, File, carries a
// checksum of all its bytes, and nothing reads a file before that is verified:
// the SQL engine ignores Parquet's own page checksums.
package tablefile

import (
	"errors"
	"hash/crc32"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const (
	extension  = ".parquet"
	versionKey = "hitherto.version"
	version    = "2"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// File describes a finished file.
type File struct {
	Name string
	Rows int64
	// Bytes is the size on disk, and RawBytes the size of the rows in memory.
	Bytes, RawBytes int64
	Checksum        uint32
	// Columns is how many columns the table had when the file was written.
	Columns int
	// Min and Max are the keys of the first and last rows, in the table's sort order.
	Min, Max schema.Key
	// Times is nil unless the table had a time column.
	Times  *Times
	Traits Traits
}

// Reaches reports whether a range overlaps the keys of a file that is in their order.
func (f *File) Reaches(keys schema.KeyRange) bool {
	return !keys.Follows(f.Max) && !keys.Precedes(f.Min)
}

// Traits are what a step or a scan has to know of a file without reading it. The zero value promises nothing.
type Traits struct {
	NoDeletes bool `json:"no_deletes,omitempty"`
	// Index names its text index, if it has one.
	Index string `json:"index,omitempty"`
	// Paths has those of its JSON columns that are columns too.
	Paths map[Path]Kind `json:"paths,omitempty"`
	// Sources is nil unless the table had a source column.
	Sources *Sources `json:"sources,omitempty"`
	// Oldest is nil unless the table had a retain with a condition.
	Oldest *Oldest `json:"oldest,omitempty"`
	// Keyed is set if its rows can replace others.
	Keyed  bool   `json:"keyed,omitempty"`
	Layout Layout `json:"layout,omitempty"`
	// Names is a hash of what its columns are called inside it.
	Names string `json:"names,omitempty"`
	// Dropped counts the columns that had been dropped when it was written, and so are all NULL.
	Dropped int `json:"dropped,omitempty"`
	// Seqs is the range of its rows' seqs. SeqsIn also answers for a file that lacks it.
	Seqs *Seqs `json:"seqs,omitempty"`
	// Past is nil unless it is a file of its run's history.
	Past *Past `json:"past,omitempty"`
}

// Layout says how a file lies among the others of its run.
type Layout string

// Either all of a run's files are Chained, or none is.
const (
	// Chained files are in the run's order, and so is each after the one before.
	Chained Layout = ""
	// A Window has rows of a stretch of time, in the run's order. A Partial one has too few to stay as it is.
	Window  Layout = "window"
	Partial Layout = "partial"
	// A Wide file has a range of the keys of several old windows.
	Wide Layout = "wide"
	// The others are from before the table had its present windows. Only an Ordered one is in the run's order.
	Ordered   Layout = "ordered"
	Unordered Layout = "unordered"
)

// Dir is a directory of table files.
type Dir struct {
	fs   disk.FS
	path string
	// durable is false for files that need not outlive the process.
	durable bool
	// ForTrino has new files do without split bytes, which it cannot read. Noisy doubles then take an eighth more.
	ForTrino bool
	// Refetch, if it is set, replaces a damaged copy, or returns errors.ErrUnsupported.
	Refetch func(path string) error
	// Removed, if it is set, removes what has been made of a file.
	Removed func(name string) error
	// Noticed, if it is set, is told when a file is found damaged, or sound after that. release is as from Forget.
	Noticed func(f File, damage *Damage, release func() error)
	// Note, if it is set, gives that of a Damage.
	Note func(File) string

	// These have what the latest attempt to verify each file found: when it had been modified, or its damage.
	mu      sync.Mutex
	sound   map[string]int64
	damaged map[string]*Damage

	finder finder
}

// NewDir returns a directory whose files are synced as they are finished.
func NewDir(fs disk.FS, path string) *Dir {
	return &Dir{fs: fs, path: path, durable: true, sound: map[string]int64{}, damaged: map[string]*Damage{}}
}

// NewScratchDir returns a directory for short-lived files, which are written for speed.
func NewScratchDir(fs disk.FS, path string) *Dir {
	return &Dir{fs: fs, path: path}
}

// Path returns where a file is read.
func (d *Dir) Path(f File) string { return d.path + string(filepath.Separator) + f.Name }

// Paths is Path for many.
func (d *Dir) Paths(files []File) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = d.Path(f)
	}
	return paths
}

// Sync makes the names of finished files durable.
func (d *Dir) Sync() error { return d.fs.SyncDir(d.path) }

// Forget has a file verified and opened anew at its next use. Call release when no search from before is left.
func (d *Dir) Forget(name string) (release func() error) {
	d.mu.Lock()
	delete(d.sound, name)
	delete(d.damaged, name)
	d.mu.Unlock()
	return d.finder.forget(name)
}

// Remove deletes files.
func (d *Dir) Remove(files ...File) error {
	var err error
	for _, f := range files {
		err = errors.Join(err, d.Forget(f.Name)(), d.fs.Remove(d.Path(f)))
		if d.Removed != nil {
			err = errors.Join(err, d.Removed(f.Name))
		}
	}
	return err
}

// RemoveOthers deletes every table file that is not listed: the
// output of steps that never committed, and the input of those that did.
func (d *Dir) RemoveOthers(listed []File) error {
	keep := map[string]bool{}
	for _, f := range listed {
		keep[f.Name] = true
	}
	names, err := d.fs.List(d.path)
	for _, name := range names {
		if strings.HasSuffix(name, extension) && !keep[name] {
			err = errors.Join(err, d.Remove(File{Name: name}))
		}
	}
	return err
}
