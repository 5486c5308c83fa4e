package tablefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Integers are stored as differences, in blocks of blockRows that each have miniblocks of one bit width.
const (
	blockRows  = 128
	miniblocks = 4
)

// packedPage is an index of the blocks of a page of integers, with which a few can be read without the rest.
// Pages are large for the sake of scans, and to decode a whole one would take longer than all else in a lookup.
type packedPage struct {
	rows int
	// before has the value that each block's differences start from, and starts has where each is, and the last ends.
	before []int64
	starts []uint32
	// The blocks are at offset in the file, unless compression changed them. Then they are data.
	offset int64
	data   []byte
	// sums has the checksum of each block, since it may be read long after the file was verified.
	sums []uint32
}

// indexPacked returns nil for a page of another kind, or with NULLs.
func indexPacked(raw []byte, offset int64, codec format.CompressionCodec) (*packedPage, error) {
	var header format.PageHeader
	err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(bytes.NewReader(raw))).Decode(&header)
	if err != nil {
		return nil, err
	}
	page := header.DataPageHeaderV2.V
	if header.Type != format.DataPageV2 || page.Encoding != format.DeltaBinaryPacked || page.NumNulls > 0 {
		return nil, nil
	}
	size := int(header.CompressedPageSize - page.DefinitionLevelsByteLength - page.RepetitionLevelsByteLength)
	start := len(raw) - int(header.CompressedPageSize)
	if size < 0 || start < 0 || start+size > len(raw) || int32(crc32.ChecksumIEEE(raw[start:])) != header.CRC {
		return nil, errMalformed
	}
	data, err := raw[len(raw)-size:], error(nil)
	if !page.IsCompressed.Valid || page.IsCompressed.V {
		data, err = parquet.LookupCompressionCodec(codec).Decode(nil, data)
	}
	var values []int64
	if err == nil {
		values, err = parquet.DeltaBinaryPacked.DecodeInt64(nil, data)
	}
	if err != nil || len(values) == 0 || !bytes.HasPrefix(data, appendPackedHeader(nil, len(values), values[0])) {
		return nil, err
	}
	p := &packedPage{rows: len(values), offset: offset + int64(len(raw)-len(data))}
	at := len(appendPackedHeader(nil, len(values), values[0]))
	for first := 0; first < len(values); first += blockRows {
		p.before, p.starts = append(p.before, values[first]), append(p.starts, uint32(at))
		block := data[at:][:blockSize(data[at:])]
		p.sums, at = append(p.sums, crc32.Checksum(block, castagnoli)), at+len(block)
	}
	if p.starts = append(p.starts, uint32(at)); !bytes.HasSuffix(raw, data) {
		p.data = bytes.Clone(data)
	}
	return p, nil
}

var errMalformed = errors.New("a page is malformed")

func appendPackedHeader(dst []byte, rows int, first int64) []byte {
	return binary.AppendVarint(binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, blockRows),
		miniblocks), uint64(rows)), first)
}

// blockSize measures the block that b starts with. The last of a page may be cut short, or missing.
func blockSize(b []byte) int {
	_, size := binary.Varint(b)
	widths := b[max(0, size):]
	for _, width := range widths[:min(miniblocks, len(widths))] {
		size += 1 + int(width)*blockRows/miniblocks/8
	}
	return min(max(0, size), len(b))
}

func (p *packedPage) size() int { return 8*len(p.before) + 8*len(p.starts) + len(p.data) }

// scratch is memory that one reader uses again and again.
type scratch struct {
	bytes []byte
	words []int64
	rows  []int32
}

// read returns the values from one place up to another, in the scratch memory.
func (p *packedPage) read(file io.ReaderAt, from, to int, s *scratch) (_ []int64, err error) {
	// The blocks are made into a page of their own, for the library to decode.
	first, last := from/blockRows, (to-1)/blockRows
	start, end := p.starts[first], p.starts[last+1]
	s.bytes = appendPackedHeader(s.bytes[:0], to-first*blockRows, p.before[first])
	if head := len(s.bytes); p.data != nil {
		s.bytes = append(s.bytes, p.data[start:end]...)
	} else {
		s.bytes = append(s.bytes, make([]byte, end-start)...)
		_, err = file.ReadAt(s.bytes[head:], p.offset+int64(start))
		for i := first; i <= last && err == nil; i++ {
			if crc32.Checksum(s.bytes[head:][p.starts[i]-start:p.starts[i+1]-start], castagnoli) != p.sums[i] {
				err = errDamaged
			}
		}
	}
	if err == nil {
		// The library leaves alone what has no bits.
		clear(s.words)
		s.words, err = parquet.DeltaBinaryPacked.DecodeInt64(s.words, s.bytes)
	}
	if err != nil {
		return nil, err
	}
	return s.words[from-first*blockRows:], nil
}
