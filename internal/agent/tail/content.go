package tail

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/ulikunitz/xz"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// errMoved is for a name that has come to mean another file since it was listed.
var errMoved = errors.New("the file moved")

// errPacking wraps what is wrong with a compressed file's bytes, as opposed to the disk.
var errPacking = errors.New("it cannot be unpacked")

const (
	gzipMagic  = "\x1f\x8b\x08"
	zstdMagic  = "\x28\xb5\x2f\xfd"
	xzMagic    = "\xfd7zXZ\x00"
	bzip2Magic = "BZh"
)

// content is the text of an open file, which may be compressed.
type content struct {
	file   *os.File
	packed bool

	// stream unpacks the file, and recent is its last bytes, which end at read.
	stream io.Reader
	recent []byte
	read   int64
}

func open(f *file) (*content, error) {
	beforeCall()
	opened, err := fileinfo.Open(string(f.path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	c := &content{file: opened}
	if err := c.identify(f); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *content) identify(f *file) error {
	beforeCall()
	info, err := c.file.Stat()
	if err != nil {
		return err
	}
	if id, err := fileinfo.IDOfFile(c.file, info); err != nil {
		return err
	} else if id != f.id {
		return errMoved
	}
	start, err := c.magic()
	has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	f.info, c.packed = info, f.packedName() || has(gzipMagic) || has(zstdMagic) || has(xzMagic)
	return err
}

func (c *content) magic() ([]byte, error) {
	start := make([]byte, len(xzMagic))
	beforeCall()
	n, err := readAt(c.file, start, 0)
	return start[:n], err
}

func (c *content) close() {
	_ = c.file.Close() // nothing was written
}

// rest frees the memory that unpacking takes.
func (c *content) rest() { c.stream, c.recent, c.read = nil, nil, 0 }

// ReadAt implements io.ReaderAt. In a compressed file it is quick only at or after the start of the last read.
func (c *content) ReadAt(b []byte, at int64) (int, error) {
	beforeCall()
	if !c.packed {
		return c.file.ReadAt(b, at)
	}
	n, err := c.unpackAt(b, at)
	_, ofDisk := errors.AsType[*fs.PathError](err)
	if err != nil && !ofDisk && !errors.Is(err, io.EOF) {
		c.rest()
		err = fmt.Errorf("%w: %w", errPacking, err)
	}
	return n, err
}

func (c *content) unpackAt(b []byte, at int64) (n int, err error) {
	if c.stream == nil || at < c.read-int64(len(c.recent)) {
		stream, err := c.unpack()
		if c.rest(); err != nil {
			return 0, err
		}
		c.stream = stream
	}
	if at > c.read {
		skipped, err := io.CopyN(io.Discard, c.stream, at-c.read)
		if c.read, c.recent = c.read+skipped, c.recent[:0]; err != nil {
			return 0, err
		}
	}
	c.recent = append(c.recent[:0], c.recent[len(c.recent)-int(c.read-at):]...)
	c.recent = slices.Grow(c.recent, max(0, len(b)-len(c.recent)))
	for len(c.recent) < len(b) && err == nil {
		n, err = c.stream.Read(c.recent[len(c.recent):len(b)])
		c.recent, c.read = c.recent[:len(c.recent)+n], c.read+int64(n)
	}
	if n = copy(b, c.recent); n == len(b) {
		err = nil
	}
	return n, err
}

func (c *content) unpack() (io.Reader, error) {
	start, err := c.magic()
	if err != nil {
		return nil, err
	}
	has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch r := bufio.NewReaderSize(io.NewSectionReader(c.file, 0, math.MaxInt64), 32<<10); {
	case has(gzipMagic), has(zstdMagic):
		return format.Decompress(r)
	case has(xzMagic):
		return xz.NewReader(r)
	case has(bzip2Magic):
		return bzip2.NewReader(r), nil
	}
	return nil, errors.New("it is not gzip, zstd, xz or bzip2")
}

// skipHole returns where the first byte is that is not NUL, or else the end.
// A writer that keeps its offset through a truncation leaves such a hole, of any size.
func (c *content) skipHole(at int64) (next int64, found bool, err error) {
	// The first read is small, since most files have no hole.
	for b := make([]byte, headBytes); ; {
		n, err := readAt(c, b, at)
		if bytes.Count(b[:n], []byte{0}) < n {
			return at + int64(n-len(bytes.TrimLeft(b[:n], "\x00"))), true, nil
		}
		if at += int64(n); n < len(b) {
			return at, false, err
		}
		b = slices.Grow(b[:0], windowBytes)[:windowBytes]
	}
}
