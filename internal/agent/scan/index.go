package scan

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// index is a file of entries in the order of their paths. No other process reads it,
// so it is never synced and has no version, and its size is kept here.
type index struct {
	path string
	size int64
}

// entry is a row, and what the scanner knows of the file besides.
type entry struct {
	row
	// inode is 0 if it is not known.
	inode uint64
	// binary is set if the file is known not to be text.
	binary bool
}

// An entry is stored as its length and its CRC, each of 4 bytes, and then:
//
//	flags (1), sum (32), size, modified, changed, inode (8 each),
//	bytes of the path that are those of the previous one (4), bytes of the owner (4), owner, rest of the path
const frameBytes = 8

const (
	flagText = 1 << iota
	flagBinary
)

var order = binary.LittleEndian

// encode overwrites b with the entry in its frame.
func (e entry) encode(b []byte, previous string) []byte {
	var flags byte
	if e.hasText {
		flags |= flagText
	}
	if e.binary {
		flags |= flagBinary
	}
	shared := 0
	for shared < min(len(previous), len(e.path)) && previous[shared] == e.path[shared] {
		shared++
	}
	b = append(b[:0], make([]byte, frameBytes)...)
	b = append(append(b, flags), e.sum[:]...)
	for _, word := range [...]uint64{uint64(e.size), uint64(e.modified), uint64(e.changed), e.inode} {
		b = order.AppendUint64(b, word)
	}
	b = order.AppendUint32(order.AppendUint32(b, uint32(shared)), uint32(len(e.owner)))
	b = append(append(b, e.owner...), e.path[shared:]...)
	order.PutUint32(b, uint32(len(b)-frameBytes))
	order.PutUint32(b[4:], crc32.ChecksumIEEE(b[frameBytes:]))
	return b
}

// decodeEntry reads what follows the frame.
func decodeEntry(b []byte, previous string) (e entry) {
	take := func(n int) (taken []byte) {
		taken, b = b[:n], b[n:]
		return taken
	}
	word := func() uint64 { return order.Uint64(take(8)) }
	flags := take(1)[0]
	e.hasText, e.binary = flags&flagText != 0, flags&flagBinary != 0
	e.sum = digest(take(len(e.sum)))
	e.size, e.modified, e.changed, e.inode = int64(word()), micros(word()), micros(word()), word()
	shared := order.Uint32(take(4))
	e.owner = string(take(int(order.Uint32(take(4)))))
	e.path = previous[:shared] + string(b)
	return e
}

// indexReader reads an index from its start.
type indexReader struct {
	// file is nil if the index is empty, as it may not exist then.
	file *os.File
	in   *bufio.Reader
	buf  []byte
	// left counts the bytes after the entry with the path last.
	left int64
	last string
}

func (x *index) open() (*indexReader, error) {
	if x.size == 0 {
		return &indexReader{}, nil
	}
	f, err := os.Open(x.path)
	if err != nil {
		return nil, fmt.Errorf("the scan's index: %w", err)
	}
	return &indexReader{file: f, in: bufio.NewReaderSize(f, 64<<10), left: x.size}, nil
}

// read returns the next entry, or at the end one with no path.
func (r *indexReader) read() (entry, error) {
	if r.left == 0 {
		return entry{}, nil
	}
	if err := r.readFrame(); err != nil {
		return entry{}, fmt.Errorf("the scan's index %s is damaged: %w", r.file.Name(), err)
	}
	e := decodeEntry(r.buf, r.last)
	r.last = e.path
	return e, nil
}

func (r *indexReader) readFrame() error {
	var frame [frameBytes]byte
	if _, err := io.ReadFull(r.in, frame[:]); err != nil {
		return err
	}
	length := int64(order.Uint32(frame[:]))
	r.left -= frameBytes + length
	if length == 0 || r.left < 0 {
		return errors.New("an entry has an impossible length")
	}
	r.buf = append(r.buf[:0], make([]byte, length)...)
	if _, err := io.ReadFull(r.in, r.buf); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(r.buf) != order.Uint32(frame[4:]) {
		return errors.New("an entry has the wrong checksum")
	}
	return nil
}

func (r *indexReader) close() {
	if r.file != nil {
		release(r.file)
	}
}

// indexWriter writes the file that is to replace an index.
type indexWriter struct {
	index *index
	file  *os.File
	out   *bufio.Writer
	buf   []byte
	// size counts the bytes up to the end of the entry with the path last.
	size int64
	last string
}

func (x *index) rewrite() (*indexWriter, error) {
	f, err := os.OpenFile(x.path+".next", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, fmt.Errorf("the scan's index: %w", err)
	}
	return &indexWriter{index: x, file: f, out: bufio.NewWriterSize(f, 64<<10)}, nil
}

func (w *indexWriter) write(e entry) error {
	if e.path <= w.last {
		return fmt.Errorf("paths are out of order: %q follows %q", e.path, w.last)
	}
	w.buf = e.encode(w.buf, w.last)
	w.size, w.last = w.size+int64(len(w.buf)), e.path
	_, err := w.out.Write(w.buf)
	return err
}

// commit replaces the index. If it fails, the index is as it was.
func (w *indexWriter) commit() error {
	if err := errors.Join(w.out.Flush(), w.file.Close()); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.index.path); err != nil {
		return err
	}
	w.index.size = w.size
	return nil
}

// close removes the file unless it was committed. One that is left behind is overwritten by the next.
func (w *indexWriter) close() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}
