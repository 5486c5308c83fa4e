// Package parquetfile reads the Parquet files of other programs as records, with the types that the files give.
//
// It is apart from package format so that the agent need not link a Parquet library.
package parquetfile

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// HasMagic reports whether a file starts as Parquet does. The fifth byte tells it from a CSV header such as PAR1,PAR2.
func HasMagic(file io.ReaderAt) bool {
	var start [5]byte
	_, err := file.ReadAt(start[:], 0)
	return err == nil && string(start[:4]) == "PAR1" && start[4] < ' ' && start[4] != '\t' && start[4] != '\n' &&
		start[4] != '\r'
}

// Reader gives each row as the record of a JSON object, whose Line is the row's number.
type Reader struct {
	root   *node
	groups []parquet.RowGroup
	rows   parquet.Rows
	// unread is the part of batch that Next has yet to return.
	batch, unread []parquet.Row

	// documents has the places of the columns that are JSON in the file, and in the table.
	documents []int

	row    assembler
	parser format.ObjectParser
	record format.Record
}

// Open reads a file's schema. Close the reader after use.
func Open(file io.ReaderAt, size int64) (r *Reader, err error) {
	defer blameFile(&err)
	opened, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, fmt.Errorf("it cannot be read as Parquet: %w", err)
	}
	if err := checkTypes(opened.Metadata().Schema); err != nil {
		return nil, err
	}
	// The library cannot read a row group without rows, which pyarrow writes for an empty table.
	groups := slices.DeleteFunc(slices.Clone(opened.RowGroups()), func(g parquet.RowGroup) bool {
		return g.NumRows() == 0
	})
	r = &Reader{groups: groups, batch: make([]parquet.Row, 64), record: format.Record{Offset: format.NoOffset}}
	if r.root, err = newNode(opened.Root()); err != nil {
		return nil, err
	}
	r.row.values = make([][]parquet.Value, len(r.root.leaves))
	for i, n := range r.root.children {
		if n.Leaf() && n.value.column == schema.JSON {
			r.documents = append(r.documents, i)
		}
	}
	return r, nil
}

// blameFile turns a panic into an error, since the library trusts what a file says of itself.
func blameFile(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", cause)
	}
}

// Columns returns a column for each of the file's. Maps, structures, and lists of those or of lists are JSON.
func (r *Reader) Columns() []schema.Column {
	columns := make([]schema.Column, len(r.root.children))
	for i, n := range r.root.children {
		columns[i] = schema.Column{Name: n.Name(), Type: n.columnType()}
	}
	return columns
}

// Into says which table the rows are for, if that may not have the file's own types.
func (r *Reader) Into(t *schema.Table) {
	for i, n := range r.root.children {
		column := format.FindColumn(t, n.Name())
		if column == schema.None || t.Columns[column].Type != schema.JSON {
			r.documents = slices.DeleteFunc(r.documents, func(document int) bool { return document == i })
		}
		if column == schema.None || t.Columns[column].Type.Item() != schema.Bytea {
			n.readBytesAsText()
		}
	}
}

// Notes tells which columns have types that Hitherto lacks.
func (r *Reader) Notes() (notes []string) {
	for _, n := range r.root.children {
		if n.value.note != "" {
			notes = append(notes, fmt.Sprintf("column %s: %s", refusal.Excerpt(n.Name()), n.value.note))
		}
	}
	return notes
}

// Next returns the next record, or nil at the end.
func (r *Reader) Next() (_ *format.Record, err error) {
	defer blameFile(&err)
	for len(r.unread) == 0 {
		if r.rows == nil {
			if len(r.groups) == 0 {
				return nil, nil
			}
			r.rows, r.groups = r.groups[0].Rows(), r.groups[1:]
		}
		n, err := r.rows.ReadRows(r.batch)
		r.unread = r.batch[:n]
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("reading after row %d: %w", r.record.Line, err)
		}
		// Closing frees the pages that the rows point into.
		if n == 0 {
			if err := r.Close(); err != nil {
				return nil, err
			}
		}
	}
	r.record.Line++
	row := r.unread[0]
	r.record.Raw, r.unread = r.row.assemble(r.root, row), r.unread[1:]
	if r.record.Fields, r.record.Problem = r.parser.Parse(r.record.Raw); r.record.Problem == nil {
		r.keepJSONNulls(row)
	}
	return &r.record, nil
}

// keepJSONNulls tells JSON's null from NULL, as the record's text cannot.
func (r *Reader) keepJSONNulls(row parquet.Row) {
	for _, i := range r.documents {
		present := func(v parquet.Value) bool { return v.Column() == r.root.children[i].Index() && !v.IsNull() }
		f := &r.record.Fields[i]
		if f.Kind == format.Null && slices.ContainsFunc(row, present) {
			f.Kind, f.Text = format.Nested, []byte("null")
		}
	}
}

// Close frees the pages of the row group that is being read. It leaves the file open.
func (r *Reader) Close() error {
	rows := r.rows
	if r.rows, r.unread = nil, nil; rows == nil {
		return nil
	}
	return rows.Close()
}
