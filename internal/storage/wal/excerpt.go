package wal

import (
	"hash/crc32"
	"io"
	"math/rand/v2"
)

// excerptUploads bounds an excerpt's index, as segmentBytes does its rows.
const excerptUploads = 4096

// Excerpt is a copy of consecutive uploads as a segment of one frame, whichever log they are in.
type Excerpt struct {
	Uploads []*Upload

	header frameHeader
	index  []byte
}

// NewExcerpt takes as many of the first uploads as suit a segment, and at least one.
func NewExcerpt(uploads []*Upload) Excerpt {
	n, size := 0, int64(0)
	for ; n < min(len(uploads), excerptUploads) && size < segmentBytes; n++ {
		size += uploads[n].Size()
	}
	index := encodeFrameIndex(uploads[:n])
	return Excerpt{uploads[:n], frameHeader{size, int64(len(index)), crc32.Checksum(index, castagnoli)}, index}
}

// Name returns the segment's name in a log's directory.
func (e Excerpt) Name() string { return segmentName(e.Uploads[0].Seq) }

// Size returns the bytes that Copy writes.
func (e Excerpt) Size() int64 {
	return segmentHeaderSize + frameHeaderSize + e.header.chunkBytes + e.header.indexBytes
}

// Copy writes the segment, and verifies its rows on the way.
func (e Excerpt) Copy(w io.Writer) error {
	salt := rand.Uint32()
	if _, err := w.Write(append(segmentHeader(salt), e.header.encode(salt)...)); err != nil {
		return err
	}
	var r Reader
	for _, u := range e.Uploads {
		for _, c := range u.Chunks {
			data, err := r.checked(c)
			if err != nil {
				return c.blame(u, err)
			}
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
	}
	_, err := w.Write(e.index)
	return err
}
