package tablefile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go"
)

// Integers are stored as differences, in blocks that each have miniblocks of one bit width.
const (
	blockRows = 128
	// alignedRows is the size of an aligned block, and of its one miniblock. Headers would spoil the code of its bytes.
	alignedRows = 512
)

type blocking struct{ rows, miniblocks int }

func (b blocking) appendHeader(dst []byte, rows int, first int64) []byte {
	for _, n := range []int{b.rows, b.miniblocks, rows} {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return binary.AppendVarint(dst, first)
}

// appendAligned takes the same amount from every difference, so that equal ones are equal bytes in all the page.
func (e *pageEncoder) appendAligned(dst []byte, words []int64) []byte {
	dst = blocking{alignedRows, 1}.appendHeader(dst, len(words), words[0])
	if len(words) == 1 {
		return dst
	}
	e.differences = slices.Grow(e.differences[:0], len(words)+alignedRows)[:len(words)-1]
	least := words[1] - words[0]
	for i := range e.differences {
		e.differences[i] = words[i+1] - words[i]
		least = min(least, e.differences[i])
	}
	for from := 0; from < len(e.differences); from += alignedRows {
		block, rows := e.differences[from:from+alignedRows], min(alignedRows, len(e.differences)-from)
		var all int64
		for i := range block[:rows] {
			block[i] -= least
			all |= block[i]
		}
		clear(block[rows:])
		width := (bits.Len64(uint64(all)) + 7) &^ 7
		dst = append(binary.AppendVarint(dst, least), byte(width))
		size := width * alignedRows / 8
		dst = slices.Grow(dst, size+64)
		bitpack.Pack(dst[len(dst):cap(dst)], block, uint(width))
		dst = dst[:len(dst)+size]
	}
	return dst
}

func decodePacked(dst []int64, data []byte) ([]int64, error) {
	clear(dst[:cap(dst)]) // the library leaves alone what has no bits
	return parquet.DeltaBinaryPacked.DecodeInt64(dst, data)
}

// packedPage is an index of the blocks of a page of integers, with which a few can be read without the rest.
// Pages are large for the sake of scans, and to decode a whole one would take longer than all else in a lookup.
type packedPage struct {
	blocking
	// before has the value that each block's differences start from, and starts has where each is, and the last ends.
	before []int64
	starts []uint32
	// The blocks are at offset in the file, unless compression changed them. Then they are data.
	offset int64
	data   []byte
	// sums has the checksum of each block in the file, since it may be read long after that was verified.
	sums []uint32
}

// indexPacked takes a page with no NULLs.
func indexPacked(page encodedPage, s *scratch) (_ *packedPage, err error) {
	if s.words, err = decodePacked(s.words, page.values); err != nil {
		return nil, err
	} else if len(s.words) != page.rows {
		return nil, errMalformed
	}
	rows, n := binary.Uvarint(page.values)
	p := &packedPage{blocking: blocking{int(rows), int(page.values[n])}, offset: page.offset}
	at, blocks := len(p.appendHeader(nil, page.rows, s.words[0])), 1+page.rows/p.rows
	p.before, p.starts = make([]int64, 0, blocks), make([]uint32, 0, blocks+1)
	for first := 0; first < page.rows; first += p.rows {
		p.before, p.starts = append(p.before, s.words[first]), append(p.starts, uint32(at))
		block := page.values[at:][:p.blockSize(page.values[at:])]
		if at += len(block); p.offset != 0 {
			p.sums = append(p.sums, crc32.Checksum(block, castagnoli))
		}
	}
	if p.starts = append(p.starts, uint32(at)); p.offset == 0 {
		p.data = bytes.Clone(page.values)
	}
	return p, nil
}

// blockSize measures the block that data starts with. The last of a page may be cut short, or missing.
func (b blocking) blockSize(data []byte) int {
	_, size := binary.Varint(data)
	widths := data[max(0, size):]
	for _, width := range widths[:min(b.miniblocks, len(widths))] {
		size += 1 + int(width)*b.rows/b.miniblocks/8
	}
	return min(max(0, size), len(data))
}

func (p *packedPage) size() int { return 8*len(p.before) + 8*len(p.starts) + len(p.data) }

// read returns the values from one place up to another, in the scratch memory.
func (p *packedPage) read(file io.ReaderAt, from, to int, s *scratch) (_ []int64, err error) {
	// The blocks are made into a page of their own, for the library to decode.
	first, last := from/p.rows, (to-1)/p.rows
	start, end, rows := p.starts[first], p.starts[last+1], to-first*p.rows
	s.bytes = p.appendHeader(s.bytes[:0], rows, p.before[first])
	if head := len(s.bytes); p.data != nil {
		s.bytes = append(s.bytes, p.data[start:end]...)
	} else {
		s.bytes = append(s.bytes, make([]byte, end-start)...)
		_, err = file.ReadAt(s.bytes[head:], p.offset+int64(start))
		for i := first; i <= last && err == nil; i++ {
			if crc32.Checksum(s.bytes[head:][p.starts[i]-start:p.starts[i+1]-start], castagnoli) != p.sums[i] {
				err = ErrDamaged
			}
		}
	}
	if err != nil {
		return nil, err
	}
	s.words = slices.Grow(s.words[:0], rows)
	words, err := decodePacked(s.words[:0:rows], s.bytes)
	if err != nil {
		return nil, err
	}
	return words[from-first*p.rows:], nil
}
