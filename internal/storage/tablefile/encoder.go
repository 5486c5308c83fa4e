package tablefile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var (
	textCodec     = zstd.Codec{Level: zstd.SpeedFastest}
	levelEncoding = rle.Encoding{BitWidth: 1}
)

// pageEncoder has the memory that a file's columns share. What it returns is valid until its next page.
// It keeps any error.
type pageEncoder struct {
	present, levels, values, compressed []byte
	offsets                             []uint32
	err                                 error
}

func (e *pageEncoder) check(data []byte, err error) []byte {
	e.err = errors.Join(e.err, err)
	return data
}

// takeNulls removes them from a vector, and returns the definition levels that say where they were.
func (e *pageEncoder) takeNulls(v *schema.Vector, optional bool) []byte {
	switch {
	case !optional:
		return nil
	case len(v.Nulls) == 0:
		e.levels = append(binary.AppendUvarint(e.levels[:0], uint64(v.Len())<<1), 1) // one run of ones
		return e.levels
	}
	v.PadNulls()
	ends, words := v.Ends[:0], v.Words[:0]
	e.present = append(e.present[:0], make([]byte, len(v.Nulls))...)
	for i, null := range v.Nulls {
		if null {
			continue
		}
		if e.present[i] = 1; v.Type.HasBytes() {
			ends = append(ends, v.Ends[i])
		} else {
			words = append(words, v.Words[i])
		}
	}
	v.Ends, v.Words, v.Nulls = ends, words, v.Nulls[:0]
	e.levels = e.check(levelEncoding.EncodeLevels(e.levels, e.present))
	return e.levels
}

// encode takes a vector with no NULLs.
func (e *pageEncoder) encode(v *schema.Vector) (format.Encoding, []byte) {
	switch e.values = e.values[:0]; {
	case v.Len() == 0:
	case v.Type.HasBytes():
		e.offsets = append(append(e.offsets[:0], 0), v.Ends...)
		e.values = e.check(parquet.DeltaLengthByteArray.EncodeByteArray(e.values, v.Data, e.offsets))
		return format.DeltaLengthByteArray, e.values
	case v.Type == schema.Boolean:
		e.values = append(e.values, make([]byte, (len(v.Words)+7)/8)...)
		for i, word := range v.Words {
			if word != 0 {
				e.values[i/8] |= 1 << (i % 8)
			}
		}
	case v.Type == schema.Double:
		for _, word := range v.Words {
			e.values = binary.LittleEndian.AppendUint64(e.values, uint64(word))
		}
	default:
		e.values = e.check(parquet.DeltaBinaryPacked.EncodeInt64(e.values, v.Words))
		return format.DeltaBinaryPacked, e.values
	}
	return format.Plain, e.values
}

func (e *pageEncoder) encodeNumbers(numbers []int32) (format.Encoding, []byte) {
	e.values = e.check(parquet.RLEDictionary.EncodeInt32(e.values, numbers))
	return format.RLEDictionary, e.values
}

func (e *pageEncoder) compress(data []byte, codec format.CompressionCodec) []byte {
	if codec == format.Uncompressed {
		return data
	}
	if codec == format.Snappy {
		e.compressed = s2.EncodeSnappy(e.compressed[:cap(e.compressed)], data)
	} else {
		e.compressed = e.check(textCodec.Encode(e.compressed[:0], data))
	}
	return e.compressed
}

// appendDataPage leaves the values as they are unless compression saves an eighth. Then lookups can read them in place.
func (e *pageEncoder) appendDataPage(
	dst []byte, chunk *format.ColumnMetaData, page format.DataPageHeaderV2, levels, values []byte,
	codec format.CompressionCodec,
) []byte {
	stored := e.compress(values, codec)
	if page.IsCompressed.Set(len(stored) < len(values)*7/8); !page.IsCompressed.V {
		stored = values
	}
	header := format.PageHeader{
		Type: format.DataPageV2, UncompressedPageSize: int32(len(levels) + len(values)),
		DataPageHeaderV2: thrift.New(page),
	}
	return e.appendPage(dst, chunk, &header, levels, stored)
}

func (e *pageEncoder) dictionaryPage(
	chunk *format.ColumnMetaData, entries *schema.Vector, codec format.CompressionCodec,
) []byte {
	e.values = e.values[:0]
	for i := range entries.Ends {
		e.values = append(binary.LittleEndian.AppendUint32(e.values, uint32(len(entries.Bytes(i)))),
			entries.Bytes(i)...)
	}
	header := format.PageHeader{Type: format.DictionaryPage, UncompressedPageSize: int32(len(e.values))}
	header.DictionaryPageHeader.Set(format.DictionaryPageHeader{
		NumValues: int32(entries.Len()), Encoding: format.Plain,
	})
	return e.appendPage(nil, chunk, &header, nil, e.compress(e.values, codec))
}

func (e *pageEncoder) appendPage(
	dst []byte, chunk *format.ColumnMetaData, header *format.PageHeader, levels, stored []byte,
) []byte {
	header.CompressedPageSize, header.CRC =
		int32(len(levels)+len(stored)), int32(crc32.Update(crc32.ChecksumIEEE(levels), crc32.IEEETable, stored))
	encoded := e.check(thrift.Marshal(new(thrift.CompactProtocol), header))
	chunk.TotalUncompressedSize += int64(len(encoded)) + int64(header.UncompressedPageSize)
	return append(append(append(dst, encoded...), levels...), stored...)
}
