package tablefile

import (
	"errors"
	"fmt"
	"math"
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
	meta    File
	file    disk.File
	parquet *parquet.File
	groups  []parquet.RowGroup
	batch   *schema.Batch
	// batchRows is how many rows are read at once.
	batchRows int64

	// columns and left belong to the row group being read.
	columns []columnReader
	left    int64
}

func openParquet(file disk.File, f File) (*parquet.File, error) {
	pf, err := parquet.OpenFile(file, f.Bytes, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, err
	}
	if found, _ := pf.Lookup(versionKey); found != version {
		return nil, fmt.Errorf("table file format version %q is unknown: this release reads version %s", found, version)
	}
	if pf.NumRows() != f.Rows || len(pf.Root().Columns()) != f.Columns+2 {
		return nil, errDamaged
	}
	return pf, nil
}

// Open starts reading a file as rows of t, which may have gained columns since.
// It verifies the file anew, or a step would copy recent damage into a file with a good checksum.
func (d *Dir) Open(t *schema.Table, f File) (*Reader, error) {
	if err := d.Verify(f, nil); err != nil {
		return nil, err
	}
	file, err := d.fs.Open(d.Path(f), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	pf, err := openParquet(file, f)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("table file %s: %w", f.Name, err), file.Close())
	}
	rows := min(readRows, f.Rows, 1+f.Rows*readBytes/max(1, f.RawBytes))
	return &Reader{
		meta: f, file: file, parquet: pf, groups: pf.RowGroups(), batch: schema.NewBatch(t), batchRows: rows,
		columns: make([]columnReader, f.Columns+2),
	}, nil
}

// Next returns the next rows, which are valid until the next call, or nil at the end.
func (r *Reader) Next() (*schema.Batch, error) {
	for r.left == 0 {
		err := r.closeColumns()
		if err != nil || len(r.groups) == 0 {
			return nil, err
		}
		for i, chunk := range r.groups[0].ColumnChunks() {
			r.columns[i].pages = chunk.Pages()
		}
		r.left, r.groups = r.groups[0].NumRows(), r.groups[1:]
	}
	rows := min(r.left, r.batchRows)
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
		if err := r.columns[i].read(&r.batch.Vectors[vector], int(rows)); err != nil {
			return nil, fmt.Errorf("table file %s: %w", r.meta.Name, err)
		}
	}
	return r.batch, nil
}

func (r *Reader) closeColumns() error {
	var err error
	for i, c := range r.columns {
		if c.pages != nil {
			err, r.columns[i].pages = errors.Join(err, c.pages.Close()), nil
		}
	}
	return err
}

// Close closes the file.
func (r *Reader) Close() error { return errors.Join(r.closeColumns(), r.file.Close()) }

type columnReader struct {
	pages parquet.Pages
	// page is decoded, and used up to a row.
	page schema.Vector
	used int
}

// read appends so many values to v.
func (c *columnReader) read(v *schema.Vector, rows int) error {
	for rows > 0 {
		if c.used == c.page.Len() {
			c.page.Reset()
			c.page.Type, c.used = v.Type, 0
			if err := readPage(&c.page, c.pages); err != nil {
				return err
			}
		}
		n := min(rows, c.page.Len()-c.used)
		v.AppendRange(&c.page, c.used, c.used+n)
		c.used, rows = c.used+n, rows-n
	}
	return nil
}

// readPage decodes the next page into an empty vector.
func readPage(v *schema.Vector, pages parquet.Pages) error {
	page, err := pages.ReadPage()
	if err != nil {
		return err
	}
	defer parquet.Release(page)
	switch values, n := page.Data(), int(page.NumValues()-page.NumNulls()); {
	case n == 0:
	case page.Dictionary() != nil:
		entries := page.Dictionary().Page().Data()
		data, offsets := entries.ByteArray()
		for _, i := range values.Int32()[:n] {
			v.Data = append(v.Data, data[offsets[i]:offsets[i+1]]...)
			v.Ends = append(v.Ends, uint32(len(v.Data)))
		}
	case v.Type.HasBytes():
		data, offsets := values.ByteArray()
		v.Data, v.Ends = append(v.Data, data[:offsets[n]]...), append(v.Ends, offsets[1:n+1]...)
	case v.Type == schema.Boolean:
		bits := values.Boolean()
		for i := range n {
			v.Words = append(v.Words, int64(bits[i/8]>>(i%8)&1))
		}
	case v.Type == schema.Double:
		for _, f := range values.Double()[:n] {
			v.Words = append(v.Words, int64(math.Float64bits(f)))
		}
	default:
		v.Words = append(v.Words, values.Int64()[:n]...)
	}
	if page.NumNulls() > 0 {
		spread(v, page.DefinitionLevels())
	}
	return nil
}

// spread moves the values apart, to give each NULL its slot. A level is 1 for a value.
func spread(v *schema.Vector, levels []byte) {
	left := v.Len()
	if v.Nulls = append(v.Nulls, make([]bool, len(levels))...); v.Type.HasBytes() {
		v.Ends = append(v.Ends, make([]uint32, len(levels)-left)...)
	} else {
		v.Words = append(v.Words, make([]int64, len(levels)-left)...)
	}
	for i := len(levels) - 1; i >= 0; i-- {
		switch v.Nulls[i] = levels[i] == 0; {
		case v.Type.HasBytes() && left == 0:
			v.Ends[i] = 0
		case v.Type.HasBytes():
			v.Ends[i] = v.Ends[left-1]
		case v.Nulls[i]:
			v.Words[i] = 0
		default:
			v.Words[i] = v.Words[left-1]
		}
		left -= int(levels[i])
	}
}
