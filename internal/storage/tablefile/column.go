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
	// mixed is set if it holds series of every kind, so that its first page says nothing of the others.
	mixed bool
	// compressor is that of texts, and of dictionaries.
	compressor compressor
	// waiting has the values of the next page.
	waiting schema.Vector

	// These belong to the chunk: the column's part of the row group.
	chunk      format.ColumnMetaData
	rows       int64
	data       []byte
	pages      []format.PageLocation
	bounds     bounds
	dictionary dictionary
	// best and plain are as from choose.
	best, plain method
}

func newColumnWriter(t schema.Type, optional, compress bool, encoder *pageEncoder) columnWriter {
	c := columnWriter{pageEncoder: encoder, optional: optional, waiting: schema.Vector{Type: t}}
	if compress {
		c.compressor = repeating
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
	v, rows := &c.waiting, int32(c.waiting.Len())
	page := format.DataPageHeaderV2{NumValues: rows, NumRows: rows}
	var levels []byte
	if v.Type.IsList() {
		v, levels = c.takeItems(v, &page)
	} else {
		levels = c.takeNulls(v, c.optional)
	}
	page.NumNulls = page.NumValues - int32(v.Len())
	page.Statistics.NullCount = int64(page.NumNulls) // the library writes this, even if it is not set
	page.DefinitionLevelsByteLength = int32(len(levels)) - page.RepetitionLevelsByteLength
	if v.Len() > 0 && c.chunk.NumValues == c.chunk.Statistics.NullCount { // these are its first values
		c.best, c.plain = c.choose(v, int(page.NumValues))
	}
	m := c.best
	if v.Len() == 0 {
		m = method{encoding: format.Plain}
	} else if m.encoding != format.RLEDictionary || !c.dictionary.add(v) {
		m = c.plain
		c.bounds.include(v)
	}
	page.Encoding = m.encoding
	start := len(c.data)
	c.data = c.appendDataPage(c.data, &c.chunk, page, levels, c.encode(v, &c.dictionary, m), m.compressor)
	c.pages = append(c.pages, format.PageLocation{
		Offset: int64(start), CompressedPageSize: int32(len(c.data) - start), FirstRowIndex: c.rows,
	})
	c.rows += int64(rows)
	c.chunk.NumValues += int64(page.NumValues)
	c.chunk.Statistics.NullCount += int64(page.NumNulls)
	c.uses(page.Encoding)
	c.waiting.Reset()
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
		w.put(c.dictionaryPage(&c.chunk, entries, c.compressor))
		c.chunk.DictionaryPageOffset = start
	}
	c.uses(format.RLE)
	chunk, pages := c.chunk, c.pages
	if chunk.DataPageOffset = w.offset(); c.compressor != uncompressed {
		chunk.Codec = format.Zstd
	}
	for i := range pages {
		pages[i].Offset += chunk.DataPageOffset
	}
	w.put(c.data)
	chunk.TotalCompressedSize = w.offset() - start
	chunk.Statistics.MinValue, chunk.Statistics.MaxValue = c.bounds.statistics()

	w.err = errors.Join(w.err, c.err)
	c.chunk, c.rows, c.data, c.pages, c.bounds = format.ColumnMetaData{}, 0, c.data[:0], nil, bounds{}
	c.dictionary.reset()
	return chunk, format.OffsetIndex{PageLocations: pages}
}
