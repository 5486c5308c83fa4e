package wal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const (
	segmentMagic      = "HITHLOG\n"
	segmentVersion    = 2
	segmentHeaderSize = 8 + 4 + 4 + 4
)

// errTorn means that bytes are not what was written, as after a crash in mid-write.
var errTorn = errors.New("wrong checksum or length")

// segment is one file of the log.
type segment struct {
	path string
	file disk.File
	salt uint32
	// outdated is set for version 1, which reads as 2 does, but cannot have all that 2 can.
	outdated bool
	// size and last count only whole, synced frames.
	size int64
	last schema.Seq
	// A cluster's objects are many, so they have no file, and are opened on fs for each read.
	fs disk.FS
}

func (s *segment) writeHeader() error {
	s.salt, s.size, s.outdated = rand.Uint32(), segmentHeaderSize, false
	_, err := s.file.WriteAt(segmentHeader(s.salt), 0)
	return err
}

func segmentHeader(salt uint32) []byte {
	b := binary.LittleEndian.AppendUint32([]byte(segmentMagic), segmentVersion)
	b = binary.LittleEndian.AppendUint32(b, salt)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func (s *segment) readHeader() error {
	b, err := s.read(nil, 0, segmentHeaderSize)
	if err != nil {
		return err
	}
	version := binary.LittleEndian.Uint32(b[8:])
	if string(b[:8]) == segmentMagic && version > segmentVersion {
		return fmt.Errorf("upload log format version %d is unknown: this release reads up to version %d",
			version, segmentVersion)
	}
	if binary.LittleEndian.Uint32(b[16:]) != crc32.Checksum(b[:16], castagnoli) {
		return errTorn
	}
	s.salt, s.size, s.outdated = binary.LittleEndian.Uint32(b[12:]), segmentHeaderSize, version < segmentVersion
	return nil
}

// read reads into buf's memory if it is large enough.
func (s *segment) read(buf []byte, offset, size int64) ([]byte, error) {
	buf = slices.Grow(buf[:0], int(size))[:size]
	if n, err := s.file.ReadAt(buf, offset); n < len(buf) {
		if errors.Is(err, io.EOF) {
			err = errTorn
		}
		return nil, err
	}
	return buf, nil
}

func (s *segment) readChecked(buf []byte, offset, size int64, checksum uint32) ([]byte, error) {
	buf, err := s.read(buf, offset, size)
	if err == nil && crc32.Checksum(buf, castagnoli) != checksum {
		err = errTorn
	}
	return buf, err
}

// writeFrame writes a frame at s.size, and returns its end. It does not sync.
// The first entry's spool, if it has one, is this segment: those chunks are in place.
func (s *segment) writeFrame(entries []Entry, buffer *bufio.Writer) (end int64, err error) {
	start := s.size + frameHeaderSize
	buffer.Reset(io.NewOffsetWriter(s.file, start+firstBody(entries).spooled))
	uploads := make([]*Upload, len(entries))
	end = start
	for i, e := range entries {
		e.Chunks, uploads[i] = e.Body.logged(), e.Upload
		end = e.place(s, end)
		_, _ = buffer.Write(e.Body.tail) // Flush reports any error
	}
	index := encodeFrameIndex(uploads)
	_, _ = buffer.Write(index)
	if err := buffer.Flush(); err != nil {
		return 0, err
	}
	h := frameHeader{end - start, int64(len(index)), crc32.Checksum(index, castagnoli)}
	if _, err := s.file.WriteAt(h.encode(s.salt), s.size); err != nil {
		return 0, err
	}
	return end + h.indexBytes, nil
}

// readFrame checks all of the frame at s.size, and moves past it.
func (s *segment) readFrame(fileSize int64) ([]*Upload, error) {
	uploads, end, err := s.readIndex(fileSize)
	if err == nil {
		err = s.checkChunks(uploads)
	}
	if err != nil {
		return nil, err
	}
	s.size, s.last = end, uploads[len(uploads)-1].Seq
	return uploads, nil
}

// readIndex returns the uploads of the frame at s.size, and its end.
func (s *segment) readIndex(fileSize int64) ([]*Upload, int64, error) {
	buf, err := s.read(nil, s.size, frameHeaderSize)
	if err != nil {
		return nil, 0, err
	}
	h, ok := decodeFrameHeader(buf, s.salt)
	end := s.size + frameHeaderSize
	if !ok || h.chunkBytes < 0 || h.chunkBytes > fileSize-end-h.indexBytes {
		return nil, 0, errTorn
	}
	indexStart := end + h.chunkBytes
	if buf, err = s.readChecked(buf, indexStart, h.indexBytes, h.indexChecksum); err != nil {
		return nil, 0, err
	}
	uploads, err := decodeFrameIndex(buf)
	if err != nil {
		return nil, 0, err
	}
	for _, u := range uploads {
		if end = u.place(s, end); end > indexStart {
			return nil, 0, codec.ErrMalformed
		}
	}
	return uploads, indexStart + h.indexBytes, nil
}

func (s *segment) checkChunks(uploads []*Upload) (err error) {
	var buf []byte
	for _, u := range uploads {
		for _, c := range u.Chunks {
			if buf, err = s.readChecked(buf, c.offset, int64(c.Bytes), c.checksum); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextFrame returns the offset of the first frame header past the one at s.size, or else the file's size.
func (s *segment) nextFrame(fileSize int64) (int64, error) {
	const window = 1 << 20
	var buf []byte
	for offset := s.size + 1; offset < fileSize; offset += window {
		var err error
		if buf, err = s.read(buf, offset, min(window+frameHeaderSize, fileSize-offset)); err != nil {
			return 0, err
		}
		for rest := buf; ; rest = rest[1:] {
			at := bytes.Index(rest, []byte(frameMagic))
			if at < 0 {
				break
			}
			rest = rest[at:]
			if _, ok := decodeFrameHeader(rest, s.salt); ok {
				return offset + int64(len(buf)-len(rest)), nil
			}
		}
	}
	return fileSize, nil
}

// truncate drops whatever follows the last whole frame.
func (s *segment) truncate() error {
	if err := s.file.Truncate(s.size); err != nil {
		return err
	}
	return s.file.Sync()
}
