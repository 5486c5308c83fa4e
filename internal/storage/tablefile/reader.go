package tablefile

import (
	"errors"
	"fmt"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// A batch that is read has at most this many rows, and about this many bytes.
const (
	readRows  = 4096
	readBytes = 512 << 10
)

// Reader reads a file from start to end, holding one page of each column.
type Reader struct {
	meta  File
	file  *openFile
	batch *schema.Batch
	// batchRows is how many rows are read at once, and left how many remain.
	batchRows, left int64
	columns         []columnReader
	scratch         scratch
}

func openParquet(file disk.File, f File) (*parquet.File, error) {
	pf, err := parquet.OpenFile(file, f.Bytes, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	found, _ := pf.Lookup(versionKey)
	if found != version && found != "1" {
		return nil, fmt.Errorf("table file format version %q is unknown: this release reads versions 1 and %s",
			found, version)
	}
	last, _ := pf.Schema().Lookup(schema.DeletedName)
	if pf.NumRows() != f.Rows || last.ColumnIndex != f.Columns+1 {
		return nil, ErrDamaged
	}
	for path, kind := range f.Traits.Paths {
		if pf.Root().Column(path.Column(kind)) == nil {
			return nil, ErrDamaged
		}
	}
	return pf, nil
}

// Open starts reading a file as rows of t, which may have gained and dropped columns since.
// It verifies the file anew, or a step would copy recent damage into a file with a good checksum.
func (d *Dir) Open(t *schema.Table, f File) (*Reader, error) {
	if err := d.Verify(f, nil); err != nil {
		return nil, err
	}
	file, err := d.fs.Open(d.Path(f), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	opened, err := newOpenFile(file, f)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("table file %s: %w", f.Name, err), file.Close())
	}
	rows := min(readRows, f.Rows, 1+f.Rows*readBytes/max(1, f.RawBytes))
	return &Reader{
		meta: f, file: opened, batch: schema.NewBatch(t), batchRows: rows, left: f.Rows,
		columns: make([]columnReader, f.Columns+2),
	}, nil
}

// Next returns the next rows, which are valid until the next call, or nil at the end.
func (r *Reader) Next() (*schema.Batch, error) {
	if r.left == 0 {
		return nil, nil
	}
	rows := min(r.left, r.batchRows)
	r.left -= rows
	r.batch.Reset()
	for vector := range r.batch.Vectors {
		v := &r.batch.Vectors[vector]
		if column, stored := r.file.column(r.batch.Table, vector); !stored {
			v.AppendRepeated(r.batch.Table.Columns[vector].Unstored(), int(rows))
		} else if err := r.read(v, column, int(rows)); err != nil {
			return nil, fmt.Errorf("table file %s: %w", r.meta.Name, err)
		}
	}
	return r.batch, nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.file.Close() }

type columnReader struct {
	// pages has those that are yet to be read.
	pages pageTable
	// page is decoded, and used up to a row.
	page schema.Vector
	used int
	// dictionary is that of the group which the last page was in.
	group      *pageGroup
	dictionary schema.Vector
}

// read appends so many values of a column to v.
func (r *Reader) read(v *schema.Vector, column, rows int) error {
	for c := &r.columns[column]; rows > 0; {
		if c.used == c.page.Len() {
			if err := r.turnPage(column, v.Type); err != nil {
				return err
			}
		}
		n := min(rows, c.page.Len()-c.used)
		if n == c.page.Len() && v.Len() == 0 { // which saves copying it
			*v, c.page, rows = c.page, *v, rows-n
			continue
		}
		v.AppendRange(&c.page, c.used, c.used+n)
		c.used, rows = c.used+n, rows-n
	}
	return nil
}

func (r *Reader) turnPage(column int, t schema.Type) (err error) {
	c := &r.columns[column]
	if c.pages == nil {
		if c.pages, err = r.file.listPages(column); err != nil {
			return err
		}
	}
	e := &c.pages[0]
	if c.group != e.group {
		if c.dictionary, err = r.file.readDictionary(e.group, t, &r.scratch); err != nil {
			return err
		}
	}
	c.page.Reset()
	c.pages, c.group, c.page.Type, c.used = c.pages[1:], e.group, t, 0
	p, err := r.scratch.readPage(r.file.file, e.place)
	if err != nil {
		return err
	}
	return r.scratch.decode(&c.page, p, &c.dictionary)
}
