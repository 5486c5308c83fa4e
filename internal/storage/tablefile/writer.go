package tablefile

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const magic = "PAR1"

// Writer writes one file. End it with Finish or Abort.
//
// It takes Parquet's encodings and structures from the library, but not its writer, which boxes every value.
type Writer struct {
	// expiry is there for its conditions.
	expiry schema.Expiry

	dir     *Dir
	table   *schema.Table
	file    disk.File
	out     io.Writer
	columns []columnWriter
	encoder pageEncoder
	paths   []*pathWriter
	indexer *indexer
	// pending is what comes next in the file, and err the first failure.
	pending []byte
	err     error

	footer format.FileMetaData
	// pages lists those of each chunk so far.
	pages []format.OffsetIndex

	written                File
	groupRows, groupedSize int
}

// Create starts a file for the table's rows.
func (d *Dir) Create(t *schema.Table) (*Writer, error) {
	// A name is never used twice, so caches can go by it.
	name := fmt.Sprintf("t%d_%s%s", t.ID, strings.ToLower(rand.Text()[:16]), extension)
	file, err := d.fs.Open(filepath.Join(d.path, name), disk.Create)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		dir: d, table: t, file: file, out: io.NewOffsetWriter(file, 0),
		pending: []byte(magic), paths: newPathWriters(t),
		written: File{
			Name: name, Columns: len(t.Columns), Times: NewTimes(t),
			Traits: Traits{
				NoDeletes: true, Sources: newSources(t), Keyed: t.Keyed(),
				Names: hashNames(t.Columns), Dropped: countDropped(t.Columns),
			},
		},
	}
	w.expiry = t.ExpiryAt(time.Time{})
	w.written.Traits.Oldest = newOldest(&w.expiry)
	w.encoder.forTrino = d.ForTrino
	w.footer = format.FileMetaData{
		Version: 2, Schema: fileSchema(t), CreatedBy: "hitherto",
		KeyValueMetadata: []format.KeyValue{{Key: versionKey, Value: version}},
	}
	for i, v := range schema.NewBatch(t).Vectors {
		w.columns = append(w.columns, newColumnWriter(v.Type, isOptional(t, i), d.durable, &w.encoder))
	}
	if t.Extends(schema.Samples) {
		w.columns[schema.SampleValue].mixed = true
	}
	if d.durable && len(t.Text) > 0 {
		w.indexer, w.written.Traits.Index = newIndexer(t.Text[0]), indexName(t)
	}
	return w, nil
}

// addColumn adds one that is not the table's, and returns its place.
func (w *Writer) addColumn(name string, t schema.Type) int {
	place := len(w.columns)
	w.columns = append(w.columns, newColumnWriter(t, true, w.dir.durable, &w.encoder))
	w.footer.Schema = append(w.footer.Schema, columnElement(name, t, FieldID(w.table, place), true))
	return place
}

// Written describes the file so far.
func (w *Writer) Written() File { return w.written }

// Write appends rows. It does not keep the batch.
func (w *Writer) Write(b *schema.Batch) error {
	rows := b.Len()
	if rows == 0 {
		return nil
	}
	order := w.table.SortOrder()
	if w.written.Rows == 0 {
		w.written.Min = order.Key(b, 0)
	}
	w.written.Max = order.Key(b, rows-1)
	if first := w.written.Rows; w.indexer != nil {
		// It takes longer than all else, so it gets a core of its own.
		w.indexer.working.Go(func() { w.indexer.add(b, first) })
	}
	w.written.Rows += int64(rows)
	w.written.Traits.NoDeletes = w.written.Traits.NoDeletes && !slices.Contains(b.Deletes().Words, 1)
	w.written.RawBytes += int64(b.Size())
	w.written.Times.Include(b)
	w.written.Traits.Seqs = w.written.Traits.Seqs.with(b)
	w.written.Traits.Oldest.include(&w.expiry, b)
	w.written.Traits.Sources = w.written.Traits.Sources.with(b)
	for from, to := 0, 0; from < rows; from = to {
		to = min(rows, from+rowGroupRows-w.groupRows)
		for i := range b.Vectors {
			w.columns[i].add(&b.Vectors[i], from, to)
		}
		for _, p := range w.paths {
			p.add(w, &b.Vectors[p.column], from, to)
		}
		w.groupRows += to - from
		w.groupedSize += (to - from) * (b.Size() / rows)
		if w.groupRows == rowGroupRows || w.groupedSize >= rowGroupBytes {
			w.endGroup()
		}
	}
	if w.indexer != nil {
		w.indexer.put(w)
	}
	return w.err
}

func (w *Writer) offset() int64 { return w.written.Bytes + int64(len(w.pending)) }

// put adds to the file. Small pieces gather first.
func (w *Writer) put(data []byte) {
	if len(data) < pageBytes && len(w.pending) < 16*pageBytes {
		w.pending = append(w.pending, data...)
		return
	}
	w.flush(data)
}

func (w *Writer) flush(more []byte) {
	for _, data := range [][]byte{w.pending, more} {
		if w.err == nil && len(data) > 0 {
			_, w.err = w.out.Write(data)
		}
		w.written.Bytes, w.written.Checksum = w.written.Bytes+int64(len(data)), crc32.Update(w.written.Checksum,
			castagnoli, data)
	}
	w.pending = w.pending[:0]
}

func (w *Writer) endGroup() {
	for _, p := range w.paths {
		p.choose(w)
	}
	group := format.RowGroup{
		NumRows: int64(w.groupRows), FileOffset: w.offset(), Ordinal: int16(len(w.footer.RowGroups)),
	}
	for i := range w.columns {
		chunk, pages := w.columns[i].endChunk(w)
		chunk.Type, chunk.PathInSchema = w.footer.Schema[1+i].Type.V, []string{w.footer.Schema[1+i].Name}
		group.TotalByteSize += chunk.TotalUncompressedSize
		group.Columns, w.pages = append(group.Columns, format.ColumnChunk{MetaData: chunk}), append(w.pages, pages)
	}
	group.TotalCompressedSize = w.offset() - group.FileOffset
	w.footer.RowGroups, w.groupRows, w.groupedSize = append(w.footer.RowGroups, group), 0, 0
}

func (w *Writer) putThrift(value any) (size int32) {
	data, err := thrift.Marshal(new(thrift.CompactProtocol), value)
	w.err = errors.Join(w.err, err)
	w.put(data)
	return int32(len(data))
}

func (w *Writer) putFooter() {
	if w.groupRows > 0 {
		w.endGroup()
	}
	if w.indexer != nil {
		w.footer.KeyValueMetadata = append(w.footer.KeyValueMetadata, w.indexer.finish(w))
	}
	for i := range w.pages {
		chunk := &w.footer.RowGroups[i/len(w.columns)].Columns[i%len(w.columns)]
		chunk.OffsetIndexOffset = w.offset()
		chunk.OffsetIndexLength = w.putThrift(&w.pages[i])
	}
	for _, p := range w.paths {
		p.describe(&w.written.Traits)
	}
	nestLists(&w.footer, w.columns)
	w.footer.NumRows, w.footer.Schema[0].NumChildren = w.written.Rows, thrift.New(int32(len(w.columns)))
	w.footer.ColumnOrders = slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(w.columns))
	w.put(append(binary.LittleEndian.AppendUint32(nil, uint32(w.putThrift(&w.footer))), magic...))
	w.flush(nil)
}

// Finish completes the file and syncs its contents. If it fails, the file is removed.
func (w *Writer) Finish() (File, error) {
	w.putFooter()
	if w.err == nil && w.dir.durable {
		w.err = w.file.Sync()
	}
	if w.err != nil {
		return File{}, errors.Join(w.err, w.Abort())
	}
	if err := w.file.Close(); err != nil {
		return File{}, errors.Join(err, w.dir.Remove(w.written))
	}
	return w.written, nil
}

// Abort removes the unfinished file.
func (w *Writer) Abort() error { return errors.Join(w.file.Close(), w.dir.Remove(w.written)) }
