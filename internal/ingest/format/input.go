package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// MaxRecordBytes is the size of the largest record.
const MaxRecordBytes = 16 << 20

// windowBytes is how much input is held, unless one record is larger.
const windowBytes = 128 << 10

const gzipMagic, zstdMagic = "\x1f\x8b", "\x28\xb5\x2f\xfd"

// IsCompressed reports whether Decompress would unpack a file.
func IsCompressed(file io.ReaderAt) bool {
	var start [len(zstdMagic)]byte
	_, _ = file.ReadAt(start[:], 0) // what cannot be read matches neither
	return bytes.HasPrefix(start[:], []byte(gzipMagic)) || string(start[:]) == zstdMagic
}

// Decompress returns r's content, unpacked if it is gzip or zstd.
func Decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 16)
	start, err := buffered.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return gzip.NewReader(bufio.NewReaderSize(buffered, 32<<10))
	case bytes.HasPrefix(start, []byte(zstdMagic)):
		// With one decoder it starts no goroutines, and so needs no Close.
		return zstd.NewReader(strictEnd{buffered}, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	}
	return buffered, nil
}

// strictEnd hides io.ErrUnexpectedEOF, which between two frames the zstd decoder would take for a proper end.
type strictEnd struct{ r io.Reader }

func (s strictEnd) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the input was cut off")
	}
	return n, err
}

// input is a sliding window on UTF-8 text. A reader looks for a whole record
// in the window, and calls fill and looks again if it finds only the start of one.
type input struct {
	r   io.Reader
	buf []byte
	pos int
	eof bool
	// line is the number of the line at pos.
	line int64
	// base is the offset of buf in the input. It says nothing of the file if that is wide, in UTF-16.
	base int64
	wide bool
	// sound is where soundLines ends in buf. It is 0 until that has looked, and -1 if it found none.
	sound int

	repaired   []byte
	repairs    int64
	repairedAt int64
}

func newInput(r io.Reader) (*input, error) {
	in := &input{r: r, line: 1}
	if err := in.fill(); err != nil {
		return nil, err
	}
	start := in.window()
	utf16 := func(order unicode.Endianness) (*input, error) {
		decoder := unicode.UTF16(order, unicode.UseBOM).NewDecoder()
		wide := &input{r: decoder.Reader(io.MultiReader(bytes.NewReader(start), r)), line: 1, wide: true}
		return wide, wide.fill()
	}
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	switch {
	case has("\xef\xbb\xbf"):
		in.pos = 3
	case has("PK\x03\x04"), has("\xd0\xcf\x11\xe0"):
		return nil, errorAt(1, "this is a zip file or a spreadsheet; unpack it, or save it as CSV")
	case has("PAR1\x15"):
		return nil, errorAt(1, "this is Parquet, which only hitherto load reads, unpacked and with no other --format")
	case has("\xff\xfe\x00\x00"), has("\x00\x00"), has("BZh9"), has("\xfd7zXZ"):
		return nil, errorAt(1, "this is not text")
	case has("\xff\xfe"), len(start) > 3 && start[1] == 0 && start[3] == 0:
		return utf16(unicode.LittleEndian)
	case has("\xfe\xff"), len(start) > 3 && start[0] == 0 && start[2] == 0:
		return utf16(unicode.BigEndian)
	}
	return in, nil
}

// pieceInput holds text from the middle of a file, where no bytes have a special meaning.
func pieceInput(text []byte, line int64) *input { return &input{buf: text, eof: true, line: line} }

func (in *input) window() []byte { return in.buf[in.pos:] }

func (in *input) offset() int64 {
	if in.wide {
		return NoOffset
	}
	return in.base + int64(in.pos)
}

// fill makes the window longer, or sets eof. It moves the window's bytes.
func (in *input) fill() error {
	held := len(in.window())
	if held > MaxRecordBytes {
		return refusal.Errorf(refusal.TooLarge, "line %d: a record is longer than %d MiB; is a quote or a bracket left open?", in.line, MaxRecordBytes>>20)
	}
	in.base += int64(in.pos)
	in.buf, in.pos, in.sound = append(in.buf[:0], in.window()...), 0, 0
	for want := min(max(windowBytes, 2*held), MaxRecordBytes+2); len(in.buf) < want; {
		// Growing by steps keeps a small upload from paying for a whole window.
		if len(in.buf) == cap(in.buf) {
			in.buf = slices.Grow(in.buf, min(want-len(in.buf), max(4096, len(in.buf))))
		}
		n, err := in.r.Read(in.buf[len(in.buf):min(want, cap(in.buf))])
		in.buf = in.buf[:len(in.buf)+n]
		if in.eof = err == io.EOF; in.eof { // a wrapped EOF is a cut-off input
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lineEnd returns the length of the line end that b starts with: LF, CRLF or CR.
// It returns -1 for a CR whose LF may be just outside the window.
func (in *input) lineEnd(b []byte) int {
	switch {
	case b[0] == '\n':
		return 1
	case len(b) == 1 && !in.eof:
		return -1
	case len(b) > 1 && b[1] == '\n':
		return 2
	}
	return 1
}

func countLines(b []byte) int64 {
	return int64(bytes.Count(b, []byte("\n")) + bytes.Count(b, []byte("\r")) - bytes.Count(b, []byte("\r\n")))
}

// repair returns a record with each byte that is not UTF-8 read as Windows-1252.
// It reports false, and copies nothing, if there is none.
func (in *input) repair(record []byte, line int64) ([]byte, bool) {
	if utf8.Valid(record) {
		return record, false
	}
	if in.repairs++; in.repairs == 1 {
		in.repairedAt = line
	}
	in.repaired = AppendRepaired(in.repaired[:0], record)
	return in.repaired, true
}

// AppendRepaired appends text, with each byte that is not UTF-8 read as Windows-1252.
func AppendRepaired(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(text[0])
		}
		dst, text = utf8.AppendRune(dst, r), text[size:]
	}
	return dst
}

// Notes implements Reader.
func (in *input) Notes() []string {
	if in.repairs == 0 {
		return nil
	}
	return []string{fmt.Sprintf("bytes that are not UTF-8 were read as Windows-1252, first at line %d (records: %d)", in.repairedAt, in.repairs)}
}
