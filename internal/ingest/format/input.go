package format

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/internal/base/charset"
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
	// base is the offset of buf in the input. It says nothing of the file if that had to be decoded.
	base    int64
	decoded bool
	// sound is where soundLines ends in buf. It is 0 until that has looked, and -1 if it found none.
	sound int

	// notText is the problem of a record that is not valid in its encoding. It is nil for a log, whose lines are kept.
	notText error
	// mended counts those lines, and mendedAt is the first.
	mended, mendedAt int64
}

// The ways in which users name an encoding.
const (
	loadAdvice   = "--encoding %s"
	uploadAdvice = "charset=%s in the Content-Type"
	copyAdvice   = "ENCODING '%s'"
)

// newInput reads a whole file. A byte order mark overrules e.
func newInput(r io.Reader, e charset.Encoding, advice string) (*input, error) {
	in := &input{r: r, line: 1}
	if err := in.fill(); err != nil {
		return nil, err
	}
	start := in.window()
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	switch e, in.pos = e.Marked(start); {
	case has("PK\x03\x04"), has("\xd0\xcf\x11\xe0"):
		return nil, errorAt(1, "this is a zip file or a spreadsheet; unpack it, or save it as CSV")
	case has("PAR1\x15"):
		return nil, errorAt(1, "this is Parquet, which only hitherto load reads, unpacked and with no other --format")
	case has("\xff\xfe\x00\x00"), has("\x00\x00"), has("BZh9"), has("\xfd7zXZ"):
		return nil, errorAt(1, "this is not text")
	case !e.IsUTF16() && len(start) > 3 && (start[0]|start[2] == 0 || start[1]|start[3] == 0):
		return nil, errorAt(1, "this has NULs, as UTF-16 has; name its encoding, such as "+advice, charset.UTF16LE)
	case !e.IsUTF8():
		in = &input{r: e.Reader(io.MultiReader(bytes.NewReader(in.window()), r)), line: 1, decoded: true}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
	name := strings.ToUpper(string(cmp.Or(e, charset.UTF8)))
	in.notText = fmt.Errorf("the text is not valid %s; name its encoding, such as "+advice, name, "windows-1252")
	return in, nil
}

// newLogInput is newInput for a log.
func newLogInput(r io.Reader, e charset.Encoding) (*input, error) {
	in, err := newInput(r, e, loadAdvice)
	if err == nil {
		in.notText = nil
	}
	return in, err
}

// pieceInput holds text from the middle of a file, where no bytes have a special meaning.
func pieceInput(text []byte, line int64) *input { return &input{buf: text, eof: true, line: line} }

func (in *input) window() []byte { return in.buf[in.pos:] }

func (in *input) offset() int64 {
	if in.decoded {
		return NoOffset
	}
	return in.base + int64(in.pos)
}

// fill makes the window longer, or sets eof. It moves the window's bytes.
func (in *input) fill() error {
	held := len(in.window())
	if held > MaxRecordBytes {
		return refusal.Errorf(refusal.TooLarge,
			"line %d: a record is longer than %d MiB; is a quote or a bracket left open?", in.line, MaxRecordBytes>>20)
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
	lines := bytes.Count(b, []byte("\n"))
	if bytes.IndexByte(b, '\r') >= 0 {
		lines += bytes.Count(b, []byte("\r")) - bytes.Count(b, []byte("\r\n"))
	}
	return int64(lines)
}

// mend returns a record with U+FFFD for the bytes that are not valid.
// It reports false, and copies nothing, if there are none.
func (in *input) mend(record []byte) ([]byte, bool) {
	if utf8.Valid(record) {
		return record, false
	}
	if in.mended++; in.mended == 1 {
		in.mendedAt = in.line
	}
	return charset.Mend(record), true
}

// Notes implements Reader.
func (in *input) Notes() []string {
	if in.mended == 0 || in.notText != nil {
		return nil
	}
	const note = "bytes that are not valid text are stored as U+FFFD, first at line %d (lines: %d); see --encoding"
	return []string{fmt.Sprintf(note, in.mendedAt, in.mended)}
}
