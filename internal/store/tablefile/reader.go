package tablefile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/disk"
)

// A batch that is read has at most this many rows, and about this many bytes.
const (
	readRows  = 4096
	readBytes = 512 << 10
)

// Reader reads a file from start to end, holding one page of each column.
type Reader struct {
	meta   File
	file   disk.File
	groups []parquet.RowGroup
	batch  *schema.Batch
	values []parquet.Value

	// columns and left belong to the row group being read.
	columns []columnReader
	left    int64
}

func openParquet(file disk.File, f File) (*parquet.File, error) {
	pf, err := parquet.OpenFile(file, f.Bytes, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, err
	}
	if found, _ := pf.Lookup(versionKey); found != version {
		return nil, fmt.Errorf("table file format version %q is unknown: this release reads version %s", found, version)
	}
	return pf, nil
}

// Open starts reading a file as rows of t, which may have gained columns since.
func (d *Dir) Open(t *schema.Table, f File) (*Reader, error) {
	path, err := d.Lend(f)
	if err != nil {
		return nil, err
	}
	file, err := d.fs.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	pf, err := openParquet(file, f)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("table file %s: %w", f.Name, err), file.Close())
	}
	rows := min(readRows, f.Rows, 1+f.Rows*readBytes/max(1, f.RawBytes))
	return &Reader{meta: f, file: file, groups: pf.RowGroups(), batch: schema.NewBatch(t), values: make([]parquet.Value, rows)}, nil
}

// Next returns the next rows, which are valid until the next call, or nil at the end.
func (r *Reader) Next() (*schema.Batch, error) {
	for r.left == 0 {
		if err := r.closeColumns(); err != nil || len(r.groups) == 0 {
			return nil, err
		}
		for _, chunk := range r.groups[0].ColumnChunks() {
			r.columns = append(r.columns, columnReader{pages: chunk.Pages()})
		}
		r.left, r.groups = r.groups[0].NumRows(), r.groups[1:]
	}
	rows := min(r.left, int64(len(r.values)))
	r.left -= rows
	r.batch.Reset()
	added := len(r.batch.Columns()) - r.meta.Columns
	for i := range added {
		r.batch.Vectors[r.meta.Columns+i].AppendRepeated(schema.Value{}, int(rows))
	}
	for i := range r.columns {
		vector := i
		if i >= r.meta.Columns {
			vector += added
		}
		if err := r.columns[i].read(&r.batch.Vectors[vector], r.values[:rows]); err != nil {
			return nil, fmt.Errorf("table file %s: %w", r.meta.Name, err)
		}
	}
	return r.batch, nil
}

func (r *Reader) closeColumns() error {
	var err error
	for _, c := range r.columns {
		parquet.Release(c.page)
		err = errors.Join(err, c.pages.Close())
	}
	r.columns = r.columns[:0]
	return err
}

// Close closes the file.
func (r *Reader) Close() error { return errors.Join(r.closeColumns(), r.file.Close()) }

type columnReader struct {
	pages parquet.Pages
	page  parquet.Page
	// values is nil once the page is used up.
	values parquet.ValueReader
}

// read appends as many values to v as fit in buf.
func (c *columnReader) read(v *schema.Vector, buf []parquet.Value) (err error) {
	for len(buf) > 0 {
		if c.values == nil {
			parquet.Release(c.page)
			if c.page, err = c.pages.ReadPage(); err != nil {
				return err
			}
			c.values = c.page.Values()
		}
		n, err := c.values.ReadValues(buf)
		if errors.Is(err, io.EOF) {
			c.values = nil
		} else if err != nil {
			return err
		}
		appendValues(v, buf[:n])
		buf = buf[n:]
	}
	return nil
}

func appendValues(v *schema.Vector, values []parquet.Value) {
	for i := range values {
		switch value := &values[i]; {
		case value.IsNull():
			v.Append(schema.Value{})
		case v.Type.HasBytes():
			v.Data = append(v.Data, value.ByteArray()...)
			v.Ends = append(v.Ends, uint32(len(v.Data)))
		default:
			// A value of any fixed width keeps its bits here.
			v.Words = append(v.Words, int64(value.Uint64()))
		}
	}
}
