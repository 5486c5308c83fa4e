package tablefile

import (
	"errors"
	"slices"
	"sort"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// columnWriter gathers a column's values into pages, and holds those until their row group ends.
type columnWriter struct {
	*pageEncoder
	optional bool
	codec    format.CompressionCodec
	// waiting has the values of the next page.
	waiting schema.Vector

	// These belong to the chunk: the column's part of the row group.
	chunk      format.ColumnMetaData
	data       []byte
	pages      []format.PageLocation
	bounds     bounds
	dictionary dictionary
}

func newColumnWriter(t schema.Type, optional, compress bool, encoder *pageEncoder) columnWriter {
	c := columnWriter{pageEncoder: encoder, optional: optional, waiting: schema.Vector{Type: t}}
	switch {
	case !compress:
	case t.HasBytes():
		c.codec = format.Zstd
	default:
		c.codec = format.Snappy
	}
	return c
}

func (c *columnWriter) add(v *schema.Vector, from, to int) {
	for from < to {
		end := min(to, from+pageRows-c.waiting.Len())
		if v.Type.HasBytes() {
			full := v.Ends[from] - uint32(len(v.Bytes(from))) + pageBytes - uint32(len(c.waiting.Data))
			end = from + 1 + sort.Search(end-from-1, func(i int) bool { return v.Ends[from+i] >= full })
		}
		c.waiting.AppendRange(v, from, end)
		from = end
		if c.waiting.Len() == pageRows || len(c.waiting.Data) >= pageBytes {
			c.endPage()
		}
	}
}

func (c *columnWriter) endPage() {
	v, rows := &c.waiting, c.waiting.Len()
	levels := c.takeNulls(v, c.optional)
	page := format.DataPageHeaderV2{
		NumValues: int32(rows), NumRows: int32(rows), NumNulls: int32(rows - v.Len()),
		DefinitionLevelsByteLength: int32(len(levels)),
	}
	var values []byte
	if v.Type.HasBytes() && c.dictionary.add(v) {
		page.Encoding, values = c.encodeNumbers(c.dictionary.numbers)
	} else {
		c.bounds.include(v)
		page.Encoding, values = c.encode(v)
	}
	start := len(c.data)
	c.data = c.appendDataPage(c.data, &c.chunk, page, levels, values, c.codec)
	c.pages = append(c.pages, format.PageLocation{
		Offset: int64(start), CompressedPageSize: int32(len(c.data) - start), FirstRowIndex: c.chunk.NumValues,
	})
	c.chunk.NumValues, c.chunk.Statistics.NullCount = c.chunk.NumValues+int64(rows), c.chunk.Statistics.NullCount+
		int64(page.NumNulls)
	c.uses(page.Encoding)
	v.Reset()
}

func (c *columnWriter) uses(encoding format.Encoding) {
	if !slices.Contains(c.chunk.Encoding, encoding) {
		c.chunk.Encoding = append(c.chunk.Encoding, encoding)
	}
}

// endChunk puts the pages in the file, and describes them.
func (c *columnWriter) endChunk(w *Writer) (format.ColumnMetaData, format.OffsetIndex) {
	if c.waiting.Len() > 0 {
		c.endPage()
	}
	start := w.offset()
	if entries := &c.dictionary.entries; entries.Len() > 0 {
		c.bounds.include(entries)
		c.uses(format.Plain)
		w.put(c.dictionaryPage(&c.chunk, entries, c.codec))
		c.chunk.DictionaryPageOffset = start
	}
	c.uses(format.RLE)
	chunk, pages := c.chunk, c.pages
	chunk.Codec, chunk.DataPageOffset = c.codec, w.offset()
	for i := range pages {
		pages[i].Offset += chunk.DataPageOffset
	}
	w.put(c.data)
	chunk.TotalCompressedSize = w.offset() - start
	chunk.Statistics.MinValue, chunk.Statistics.MaxValue = c.bounds.statistics()

	w.err = errors.Join(w.err, c.err)
	c.chunk, c.data, c.pages, c.bounds = format.ColumnMetaData{}, c.data[:0], nil, bounds{}
	c.dictionary.reset()
	return chunk, format.OffsetIndex{PageLocations: pages}
}
