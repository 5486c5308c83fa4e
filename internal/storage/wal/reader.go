package wal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
)

// readAhead is the least that is read of a segment which has to be opened for it.
const readAhead = 256 << 10

// Reader reads the rows of uploads. Its zero value is ready, and it keeps a buffer between calls.
type Reader struct {
	// buf has the bytes of a segment from an offset.
	buf     []byte
	segment *segment
	offset  int64
}

// Read adds the rows of one of u's chunks to the batch.
func (r *Reader) Read(b *schema.Batch, u *Upload, c Chunk) error {
	data, err := r.checked(c)
	want := b.Len() + c.Rows
	if err == nil {
		err = codec.DecodeBatch(b, data, u.Seq)
	}
	if err == nil && b.Len() != want {
		err = codec.ErrMalformed
	}
	if err != nil {
		return c.blame(u, err)
	}
	return nil
}

func (c Chunk) blame(u *Upload, err error) error {
	return fmt.Errorf("upload %d in %s: %w", u.Seq, c.segment.path, err)
}

func (r *Reader) checked(c Chunk) ([]byte, error) {
	data, err := r.bytes(c)
	if err == nil && crc32.Checksum(data, castagnoli) != c.checksum {
		err = errTorn
	}
	return data, err
}

func (r *Reader) bytes(c Chunk) (_ []byte, err error) {
	if c.segment.fs == nil {
		r.buf, err = c.segment.read(r.buf, c.offset, int64(c.Bytes))
		return r.buf, err
	}
	start := c.offset - r.offset
	if r.segment == c.segment && start >= 0 && int(start)+c.Bytes <= len(r.buf) {
		return r.buf[start:][:c.Bytes], nil
	}
	file, err := c.segment.fs.Open(c.segment.path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // nothing was written
	size := max(c.Bytes, readAhead)
	r.buf = slices.Grow(r.buf[:0], size)
	n, err := file.ReadAt(r.buf[:size], c.offset)
	if r.buf, r.segment, r.offset = r.buf[:n], c.segment, c.offset; n >= c.Bytes {
		return r.buf[:c.Bytes], nil
	} else if errors.Is(err, io.EOF) {
		err = errTorn
	}
	return nil, err
}
