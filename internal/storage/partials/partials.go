// Package partials keeps what each rollup makes of each table file, for as long as that file is kept.
//
// Partials follow from their file alone, so any that are missing or damaged are made again. They are not synced,
// backed up or shared with other servers.
package partials

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const extension = ".partials"

// ErrUseless is for a Maker to say that a file is better read as it is. It is not asked again until a restart.
var ErrUseless = errors.New("the file has no partials")

// Dir is a directory of them.
type Dir struct {
	fs   disk.FS
	path string

	mu sync.Mutex
	// byFile has each table file's, by the IDs of their rollups.
	byFile map[string]map[string]*Partials
	// decoded has those that were read last, which take so many bytes.
	decoded cache.LRU[*Partials, *schema.Batch]
	bytes   int
}

// maxBytes bounds that. To read a file's partials takes longer than to merge them.
const maxBytes = 64 << 20

// Rollup is as much of one as its partials need. No two with one ID differ.
type Rollup struct {
	ID     string
	Layout *schema.Table
}

// Partials are those of one file and one rollup.
type Partials struct {
	dir  *Dir
	path string

	// turn guards the rest. It is held while they are made, so that queries share the work.
	turn *semaphore.Weighted
	// rows is -1 until they are known to be sound.
	rows    int
	useless bool
}

// NewDir returns one that need not exist.
func NewDir(files disk.FS, path string) *Dir {
	return &Dir{
		fs: files, path: path, byFile: map[string]map[string]*Partials{},
		decoded: cache.New[*Partials, *schema.Batch](math.MaxInt),
	}
}

// Load takes over the partials of some files, and removes the others.
func (d *Dir) Load(listed []tablefile.File) error {
	names, err := d.fs.List(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	keep := map[string]bool{}
	for _, f := range listed {
		keep[f.Name] = true
	}
	for _, name := range names {
		stem, ours := strings.CutSuffix(name, extension)
		rollup, file, _ := strings.Cut(stem, "-")
		if ours && keep[file] {
			d.entry(file, rollup)
		} else if ours {
			err = errors.Join(err, d.fs.Remove(filepath.Join(d.path, name)))
		}
	}
	return err
}

func (d *Dir) entry(file, rollup string) *Partials {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byFile[file] == nil {
		d.byFile[file] = map[string]*Partials{}
	}
	if d.byFile[file][rollup] == nil {
		path := filepath.Join(d.path, rollup+"-"+file+extension)
		d.byFile[file][rollup] = &Partials{dir: d, path: path, turn: semaphore.NewWeighted(1), rows: -1}
	}
	return d.byFile[file][rollup]
}

// Maker computes partials from their file, always in the same order.
type Maker func() (*schema.Batch, error)

// Get returns a file's partials and their number. It has any that are missing made, unless the maker is nil.
// The file must be pinned for as long as they are used. They are nil if they cannot be had.
func (d *Dir) Get(ctx context.Context, f tablefile.File, r Rollup, maker Maker) (_ *Partials, rows int, _ error) {
	p := d.entry(f.Name, r.ID)
	if p.turn.Acquire(ctx, 1) != nil {
		return nil, 0, context.Cause(ctx)
	}
	defer p.turn.Release(1)
	if p.useless {
		return nil, 0, nil
	}
	if p.rows < 0 {
		if b, err := p.read(f, r); err == nil {
			p.rows = b.Len()
		}
	}
	if p.rows < 0 && maker != nil {
		b, err := maker()
		p.useless = errors.Is(err, ErrUseless)
		if err != nil && !p.useless {
			return nil, 0, err
		} else if err == nil && p.write(f, b) == nil { // a full disk only makes queries slow
			p.rows = b.Len()
		}
	}
	if p.rows < 0 {
		return nil, 0, nil
	}
	return p, p.rows, nil
}

// checksum goes on from the file's, so that it fits no other file of that name.
func checksum(f tablefile.File, body []byte) uint32 {
	return crc32.Update(f.Checksum, crc32.IEEETable, body)
}

func (p *Partials) write(f tablefile.File, b *schema.Batch) error {
	if err := os.MkdirAll(p.dir.path, 0o750); err != nil {
		return err
	}
	file, err := p.dir.fs.Open(p.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	body := codec.AppendBatch(nil, b)
	_, err = file.WriteAt(binary.LittleEndian.AppendUint32(body, checksum(f, body)), 0)
	return errors.Join(err, file.Close())
}

func (p *Partials) read(f tablefile.File, r Rollup) (*schema.Batch, error) {
	file, err := p.dir.fs.Open(p.path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // nothing was written
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, err
	}
	end := len(data) - crc32.Size
	if end < 0 || checksum(f, data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, codec.ErrMalformed
	}
	b := schema.NewBatch(r.Layout)
	return b, codec.DecodeBatch(b, data[:end], 0)
}

// Read returns them, and has them made again if they have been lost since Get. The batch is shared.
func (p *Partials) Read(f tablefile.File, r Rollup, maker Maker) (*schema.Batch, error) {
	if b, ok := p.dir.decoded.Get(p); ok {
		return b, nil
	}
	b, err := p.read(f, r)
	if err != nil {
		if b, err = maker(); err != nil {
			return nil, err
		}
		_ = p.write(f, b) // or the next reader makes them too
	}
	p.dir.keep(p, b)
	return b, nil
}

func (d *Dir) keep(p *Partials, b *schema.Batch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget(p)
	d.decoded.Add(p, b)
	if d.bytes += b.Size(); d.bytes <= maxBytes {
		return
	}
	for _, oldest := range d.decoded.Keys() {
		if d.bytes > maxBytes*3/4 {
			d.forget(oldest)
		}
	}
}

// forget needs the lock.
func (d *Dir) forget(p *Partials) {
	if b, ok := d.decoded.Peek(p); ok {
		d.decoded.Remove(p)
		d.bytes -= b.Size()
	}
}

// Remove deletes those of a table file.
func (d *Dir) Remove(file string) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.byFile[file] {
		err = errors.Join(err, p.remove())
	}
	delete(d.byFile, file)
	return err
}

// HasOthers reports whether there are any of a rollup that is not wanted.
func (d *Dir) HasOthers(wanted map[string]bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, all := range d.byFile {
		for rollup := range all {
			if !wanted[rollup] {
				return true
			}
		}
	}
	return false
}

// RemoveOthers deletes those. No query may be reading them.
func (d *Dir) RemoveOthers(wanted map[string]bool) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, all := range d.byFile {
		for rollup, p := range all {
			if !wanted[rollup] {
				err = errors.Join(err, p.remove())
				delete(all, rollup)
			}
		}
	}
	return err
}

// remove needs the directory's lock.
func (p *Partials) remove() error {
	p.dir.forget(p)
	err := p.dir.fs.Remove(p.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove partials: %w", err)
	}
	return nil
}
