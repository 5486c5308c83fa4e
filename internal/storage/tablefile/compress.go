package tablefile

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
)

// compressor says what is done to a page once it is encoded. Every kind of compression makes a frame of zstd.
type compressor int

const (
	uncompressed compressor = iota
	// huffman looks for no repeats. In small random numbers those are chance, and cost more than they save.
	huffman
	// huffmanByEighths has a code for each byte of numbers whose bytes have been split.
	huffmanByEighths
	repeating
	// thorough finds shorter repeats, in three times as long.
	thorough
)

// The options are valid. Frames have checksums for the engine's sake, which ignores those of pages.
var (
	zstdEncoders = map[compressor]*zstd.Encoder{
		repeating: newZstdEncoder(zstd.SpeedFastest), thorough: newZstdEncoder(zstd.SpeedDefault),
	}
	zstdDecoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true),
		zstd.IgnoreChecksum(true))
)

// newZstdEncoder sets the window before the level, which would else halve the blocks, and so split a full page.
func newZstdEncoder(level zstd.EncoderLevel) *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20), zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(true),
		zstd.WithAllLitEntropyCompression(true))
	return e
}

func (e *pageEncoder) compress(data []byte, c compressor) []byte {
	switch c {
	case uncompressed:
		return data
	case huffman:
		e.putLiterals(data, len(data))
	case huffmanByEighths:
		e.putLiterals(data, len(data)/8)
	default:
		e.compressed = zstdEncoders[c].EncodeAll(data, e.compressed[:0])
	}
	return e.compressed
}

// The parts of a frame, from RFC 8878.
const (
	frameHeader = "\x28\xb5\x2f\xfd\xa4" // a single segment with a checksum, whose size takes 4 bytes

	lastBlock, rawBlock, runBlock, compressedBlock = 1, 0 << 1, 1 << 1, 2 << 1

	fourCodedStreams, literalsHeaderBytes = 0b1110, 5 // with sizes of 18 bits
	noSequences                           = 0
)

// putLiterals makes a frame with no repeats, which the library cannot be asked for. A block has at most 128 KiB.
func (e *pageEncoder) putLiterals(data []byte, blockBytes int) {
	frame := binary.LittleEndian.AppendUint32(append(e.compressed[:0], frameHeader...), uint32(len(data)))
	var start int
	for block := range slices.Chunk(data, blockBytes) {
		start, e.huffman.Reuse = len(frame), huff0.ReusePolicyNone
		switch coded, _, err := huff0.Compress4X(block, &e.huffman); {
		case errors.Is(err, huff0.ErrUseRLE):
			frame = append(appendLittle(frame, runBlock|len(block)<<3, 3), block[0])
		case err != nil || len(coded) > len(block)*9/10-literalsHeaderBytes:
			frame = append(appendLittle(frame, rawBlock|len(block)<<3, 3), block...)
		default:
			frame = appendLittle(frame, compressedBlock|(literalsHeaderBytes+len(coded)+1)<<3, 3)
			frame = appendLittle(frame, fourCodedStreams|len(block)<<4|len(coded)<<22, literalsHeaderBytes)
			frame = append(append(frame, coded...), noSequences)
		}
	}
	frame[start] |= lastBlock
	e.compressed = binary.LittleEndian.AppendUint32(frame, uint32(xxhash.Sum64(data)))
}

func appendLittle(dst []byte, n, bytes int) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(n))[:len(dst)+bytes]
}
