package tablefile

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// maxOpen limits the files that are kept open for searches.
const maxOpen = 2048

// finder has the files of a directory that have been searched. They stay open until they are removed.
type finder struct {
	cache cache

	mu   sync.RWMutex
	open map[string]*openFile
}

// openFile is a file, and what is derived from it as searches need it.
type openFile struct {
	name string
	// kept is false if the finder has too many. Whoever has opened it then closes it.
	kept    bool
	file    disk.File
	parquet *parquet.File
	cache   *cache
	// columns is as in File. groupStarts has the first row of each row group, and then rows.
	rows        int64
	columns     int
	groupStarts []int64

	// The extent index has two levels: the first key of each row group, and that of each extent in a group.
	groupKeys slot[keys]
	extents   []extentIndex
	pages     []slot[pageTable]
	filter    slot[filter]
	searches  atomic.Int64
	text      slot[textIndex]
}

func newOpenFile(file disk.File, f File) (*openFile, error) {
	pf, err := openParquet(file, f)
	if err != nil {
		return nil, err
	}
	opened := &openFile{
		file: file, parquet: pf, rows: f.Rows, columns: f.Columns, groupStarts: []int64{0},
		extents: make([]extentIndex, len(pf.RowGroups())),
		pages:   make([]slot[pageTable], len(pf.Schema().Columns())),
	}
	for i, group := range pf.RowGroups() {
		opened.groupStarts = append(opened.groupStarts, opened.groupStarts[i]+group.NumRows())
	}
	return opened, nil
}

// extentIndex is that of one row group. misses counts the searches that have found it empty.
type extentIndex struct {
	keys   slot[keys]
	misses atomic.Int64
}

// SetCache says how many bytes searches may keep. Call it before the first.
func (d *Dir) SetCache(bytes int64) { d.finder.cache.room = bytes }

// close takes a file that may be nil, or kept.
func (f *openFile) close() {
	if f != nil && !f.kept {
		_ = f.file.Close() // nothing was written
	}
}

func (d *Dir) openForSearch(f *File) (*openFile, error) {
	d.finder.mu.RLock()
	opened := d.finder.open[f.Name]
	d.finder.mu.RUnlock()
	if opened != nil {
		return opened, nil
	}
	path, err := d.Lend(*f)
	if err != nil {
		return nil, err
	}
	file, err := d.fs.Open(path, os.O_RDONLY) // which may fetch it, and so comes before the lock
	if err != nil {
		return nil, err
	}
	d.finder.mu.Lock()
	defer d.finder.mu.Unlock()
	if opened = d.finder.open[f.Name]; opened != nil {
		return opened, file.Close()
	}
	if opened, err = newOpenFile(file, *f); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	opened.name, opened.kept = f.Name, len(d.finder.open) < maxOpen
	if opened.cache = &d.finder.cache; d.finder.open == nil {
		d.finder.open = map[string]*openFile{}
	}
	if opened.kept {
		d.finder.open[f.Name] = opened
	}
	return opened, nil
}

// forget returns what closes a file. What the cache has of it is evicted in time.
func (f *finder) forget(name string) func() error {
	f.mu.Lock()
	opened := f.open[name]
	delete(f.open, name)
	f.mu.Unlock()
	if opened == nil {
		return func() error { return nil }
	}
	return opened.file.Close
}

// Close closes the files that were searched.
func (d *Dir) Close() (err error) {
	for name := range d.finder.open {
		err = errors.Join(err, d.finder.forget(name)())
	}
	return err
}
