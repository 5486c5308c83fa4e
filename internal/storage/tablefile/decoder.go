package tablefile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var errMalformed = errors.New("a page is malformed")

// place is where a page is in its file.
type place struct {
	offset, size int64
	chunk        *format.ColumnMetaData
}

// encodedPage is a page that is checked and decompressed.
type encodedPage struct {
	encoding    format.Encoding
	rows, nulls int
	levels      []byte
	values      []byte
	// A page of lists has slots, which is what its levels and its nulls count.
	slots       int
	repetitions []byte
	// offset is where the values are in the file, or 0 if compression changed them.
	offset int64
}

// scratch is memory that one reader uses again and again.
type scratch struct {
	stored, bytes, levels []byte
	words                 []int64
	rows                  []int32
	offsets               []uint32
	repetitions           []byte
	items                 schema.Vector
}

// sized returns memory of a size, whose contents are arbitrary. The library's decoders read a little past the end.
func sized(b []byte, size int) []byte { return slices.Grow(b[:0], size+64)[:size] }

// readPage returns a page that lies in the scratch memory.
func (s *scratch) readPage(file io.ReaderAt, at place) (p encodedPage, err error) {
	s.stored = sized(s.stored, int(at.size))
	if _, err := file.ReadAt(s.stored, at.offset); err != nil {
		return p, err
	}
	var header format.PageHeader
	if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReaderFromBytes(s.stored)).Decode(&header); err != nil {
		return p, err
	}
	data, start := header.DataPageHeaderV2.V, len(s.stored)-int(header.CompressedPageSize)
	repetitions := int(data.RepetitionLevelsByteLength)
	levels := repetitions + int(data.DefinitionLevelsByteLength)
	size := int(header.UncompressedPageSize) - levels
	if start < 0 || repetitions < 0 || levels < repetitions || start+levels > len(s.stored) || size < 0 ||
		int64(size) > at.chunk.TotalUncompressedSize || int32(crc32.ChecksumIEEE(s.stored[start:])) != header.CRC {
		return p, errMalformed
	}
	p = encodedPage{
		encoding: data.Encoding, rows: int(data.NumRows), nulls: int(data.NumNulls), slots: int(data.NumValues),
		repetitions: s.stored[start:][:repetitions], levels: s.stored[start:][repetitions:levels],
		values: s.stored[start+levels:],
	}
	if header.Type == format.DictionaryPage {
		p.rows = int(header.DictionaryPageHeader.V.NumValues)
	}
	switch {
	case at.chunk.Codec == format.Uncompressed || data.IsCompressed.Valid && !data.IsCompressed.V:
		p.offset = at.offset + int64(start+levels)
	case at.chunk.Codec == format.Snappy: // in format 1
		s.bytes = sized(s.bytes, size)
		p.values, err = s2.Decode(s.bytes, p.values)
	default:
		s.bytes = sized(s.bytes, size)
		p.values, err = zstdDecoder.DecodeAll(p.values, s.bytes[:0])
	}
	if err == nil && (len(p.values) != size || p.nulls < 0 || p.nulls > max(p.rows, p.slots)) {
		err = errMalformed
	}
	return p, err
}

// decode fills an empty vector with a page's values. The dictionary is that of its chunk.
func (s *scratch) decode(v *schema.Vector, p encodedPage, dictionary *schema.Vector) (err error) {
	if v.Type.IsList() {
		return s.decodeLists(v, p, dictionary)
	}
	switch n := p.rows - p.nulls; {
	case n == 0:
	case p.encoding == format.RLEDictionary:
		if err = s.decodeNumbers(p, dictionary); err == nil {
			appendNumbered(v, dictionary, s.rows)
		}
	case p.encoding == format.DeltaBinaryPacked:
		v.Words, err = decodePacked(v.Words, p.values)
	case p.encoding == format.ByteStreamSplit:
		var doubles []float64
		doubles, err = parquet.ByteStreamSplit.DecodeDouble(unsafecast.Slice[float64](v.Words), p.values)
		v.Words = unsafecast.Slice[int64](doubles)
	case p.encoding == format.DeltaLengthByteArray:
		v.Data, s.offsets, err = parquet.DeltaLengthByteArray.DecodeByteArray(v.Data, p.values, s.offsets)
		if err == nil {
			v.Ends = append(v.Ends, s.offsets[1:]...)
		}
	case plainSize(v.Type) > 0:
		value := schema.Value{Type: v.Type}
		for stored := range slices.Chunk(p.values, plainSize(v.Type)) {
			setPlain(&value, stored)
			v.Append(value)
		}
	case v.Type.HasBytes():
		for rest := p.values; len(rest) > 0; {
			end := 4 + binary.LittleEndian.Uint32(rest)
			v.Append(schema.Value{Type: v.Type, Bytes: rest[4:end]})
			rest = rest[end:]
		}
	case v.Type == schema.Boolean:
		v.Words = slices.Grow(v.Words, 8*len(p.values))
		for i := range n {
			v.Words = append(v.Words, int64(p.values[i/8]>>(i%8)&1))
		}
	default:
		v.Words = append(v.Words, unsafecast.Slice[int64](p.values)...)
	}
	if err == nil && v.Len() != p.rows-p.nulls {
		err = errMalformed
	}
	if err != nil || p.nulls == 0 {
		return err
	}
	if s.levels, err = levelEncoding.DecodeLevels(s.levels, p.levels); err == nil {
		spread(v, s.levels[:p.rows])
	}
	return err
}

// appendNumbered appends entries of a dictionary. A sorted column has long runs of one.
func appendNumbered(v, dictionary *schema.Vector, numbers []int32) {
	const longRun = 16
	all := len(numbers)
	for runs := 0; v.Type.HasBytes() && len(numbers) > 0 && runs <= 1+(all-len(numbers))/longRun; runs++ {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0] {
			n++
		}
		v.AppendRepeated(dictionary.At(int(numbers[0])), n)
		numbers = numbers[n:]
	}
	v.AppendRows(dictionary, numbers)
}

// decodeNumbers puts a page's places in its dictionary in s.rows.
func (s *scratch) decodeNumbers(p encodedPage, dictionary *schema.Vector) (err error) {
	clear(s.rows[:cap(s.rows)]) // the library leaves alone what has no bits
	if s.rows, err = parquet.RLEDictionary.DecodeInt32(s.rows, p.values); err != nil {
		return err
	}
	if len(s.rows) < p.rows-p.nulls || dictionary.Len() == 0 {
		return errMalformed
	}
	s.rows = s.rows[:p.rows-p.nulls]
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
