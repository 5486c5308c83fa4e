package tablefile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/huff0"
	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var levelEncoding = rle.Encoding{BitWidth: 1}

// pageEncoder has the memory that a file's columns share. What it returns is valid until its next page.
// It keeps any error.
type pageEncoder struct {
	// forTrino is as in Dir.
	forTrino bool

	present, levels, values, compressed []byte
	offsets                             []uint32
	differences                         []int64
	items                               schema.Vector
	repetitions                         []byte
	huffman                             huff0.Scratch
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

// encode takes a vector with no NULLs, which is the last that the dictionary has numbered if the method uses that.
func (e *pageEncoder) encode(v *schema.Vector, d *dictionary, m method) []byte {
	switch e.values = e.values[:0]; {
	case m.encoding == format.RLEDictionary:
		numbers := rle.Encoding{BitWidth: max(1, bits.Len(uint(d.entries.Len()-1)))}
		if m.aligned {
			numbers.BitWidth = (numbers.BitWidth + 7) &^ 7
		}
		e.values = slices.Insert(e.check(numbers.EncodeInt32(e.values, d.numbers)), 0, byte(numbers.BitWidth))
	case m.encoding == format.DeltaBinaryPacked && m.aligned:
		e.values = e.appendAligned(e.values, v.Words)
	case m.encoding == format.DeltaBinaryPacked:
		e.values = e.check(parquet.DeltaBinaryPacked.EncodeInt64(e.values, v.Words))
	case m.encoding == format.ByteStreamSplit:
		e.values = e.check(parquet.ByteStreamSplit.EncodeDouble(e.values, unsafecast.Slice[float64](v.Words)))
	case m.encoding == format.DeltaLengthByteArray:
		e.offsets = append(append(e.offsets[:0], 0), v.Ends...)
		e.values = e.check(parquet.DeltaLengthByteArray.EncodeByteArray(e.values, v.Data, e.offsets))
	case plainSize(v.Type) > 0:
		for i := range v.Len() {
			e.values = appendPlain(e.values, v.At(i))
		}
	case v.Type.HasBytes():
		for i := range v.Ends {
			e.values = append(binary.LittleEndian.AppendUint32(e.values, uint32(len(v.Bytes(i)))), v.Bytes(i)...)
		}
	case v.Type == schema.Boolean:
		e.values = append(e.values, make([]byte, (len(v.Words)+7)/8)...)
		for i, word := range v.Words {
			if word != 0 {
				e.values[i/8] |= 1 << (i % 8)
			}
		}
	default:
		e.values = append(e.values, unsafecast.Slice[byte](v.Words)...)
	}
	return e.values
}

// appendDataPage leaves the values as they are unless compression saves a tenth. Then lookups can read them in place.
func (e *pageEncoder) appendDataPage(
	dst []byte, chunk *format.ColumnMetaData, page format.DataPageHeaderV2, levels, values []byte, c compressor,
) []byte {
	stored := e.compress(values, c)
	if page.IsCompressed.Set(float64(len(stored)) < float64(len(values))*worthwhile); !page.IsCompressed.V {
		stored = values
	}
	header := format.PageHeader{
		Type: format.DataPageV2, UncompressedPageSize: int32(len(levels) + len(values)),
		DataPageHeaderV2: thrift.New(page),
	}
	return e.appendPage(dst, chunk, &header, levels, stored)
}

func (e *pageEncoder) dictionaryPage(chunk *format.ColumnMetaData, entries *schema.Vector, c compressor) []byte {
	values := e.encode(entries, nil, method{encoding: format.Plain})
	header := format.PageHeader{Type: format.DictionaryPage, UncompressedPageSize: int32(len(values))}
	header.DictionaryPageHeader.Set(format.DictionaryPageHeader{
		NumValues: int32(entries.Len()), Encoding: format.Plain,
	})
	return e.appendPage(nil, chunk, &header, nil, e.compress(values, c))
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
