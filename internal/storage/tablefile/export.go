package tablefile

import (
	"io"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Export writes a Parquet file for other programs: it has only the columns that it is given, and goes to a stream.
// Until Finish has written the footer, no program reads it.
type Export struct{ w *Writer }

// NewExport starts a file. Give it its columns before any rows.
func NewExport(out io.Writer) Export {
	return Export{&Writer{
		out: out, pending: []byte(magic),
		footer: format.FileMetaData{
			Version: 2, Schema: []format.SchemaElement{{Name: "hitherto"}}, CreatedBy: "hitherto",
		},
	}}
}

// AddColumn adds one. With zoneless, its times are on a clock, and are not instants.
func (e Export) AddColumn(name string, t schema.Type, zoneless bool) {
	w := e.w
	element := columnElement(name, t, len(w.columns)+1, true)
	if times, ok := element.LogicalType.Value.(*format.TimestampType); ok {
		times.IsAdjustedToUTC = !zoneless
	}
	w.columns = append(w.columns, newColumnWriter(t, true, true, &w.encoder))
	w.footer.Schema = append(w.footer.Schema, element)
}

// Write appends rows, with a vector for each column.
func (e Export) Write(page []schema.Vector) error {
	w, rows := e.w, page[0].Len()
	for i := range page {
		w.columns[i].add(&page[i], 0, rows)
		w.groupedSize += page[i].Size()
	}
	w.written.Rows += int64(rows)
	w.groupRows += rows
	if w.groupRows >= rowGroupRows || w.groupedSize >= rowGroupBytes {
		w.endGroup()
		w.pages = nil // an offset index is for lookups, and would grow with the file
	}
	return w.err
}

// Finish ends the file, with one pair of metadata.
func (e Export) Finish(key, value string) error {
	w := e.w
	if w.groupRows > 0 {
		w.endGroup()
	}
	w.pages, w.footer.KeyValueMetadata = nil, []format.KeyValue{{Key: key, Value: value}}
	w.putFooter()
	return w.err
}
