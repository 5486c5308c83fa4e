package format

import (
	"bytes"
	"fmt"
	"io"

	"github.com/hitherto-db/hitherto/internal/base/charset"
)

// ErrTooLong is the problem of a record past MaxRecordBytes.
var ErrTooLong = fmt.Errorf("the record is longer than %d MiB", MaxRecordBytes>>20)

// Line is one line of text, in UTF-8 and without its end. It is valid until the next is read.
type Line struct {
	Text           []byte
	Number, Offset int64
	// TooLong is set if Text is only the start of a line past MaxRecordBytes.
	TooLong bool
	// Verbatim is set if Text is the very bytes at Offset, so that places in it are places in the file.
	Verbatim bool
	// Unended is set if the input ends without ending the line.
	Unended bool
}

// Lines reads a log line by line.
type Lines struct {
	*input
	end     byte
	current Line
	holes   int
}

// NewLines returns the lines of a whole file.
func NewLines(r io.Reader, e charset.Encoding) (*Lines, error) {
	in, err := newLogInput(r, e)
	if err != nil {
		return nil, err
	}
	return &Lines{input: in, end: LineEnd(in.window())}, nil
}

// PieceLines returns the lines of text from anywhere in a file, numbered from first.
// Offsets are from the start of text.
func PieceLines(text []byte, first int64) *Lines {
	return &Lines{input: pieceInput(text, first), end: LineEnd(text)}
}

// LineEnd returns the byte that ends the lines of a text.
// Progress bars put CRs inside lines, so it is CR only where there is no LF.
func LineEnd(text []byte) byte {
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') >= 0 {
		return '\r'
	}
	return '\n'
}

// TrimLine takes off a line's end, and the NULs that a crash or a truncation leaves before it.
func TrimLine(line []byte) []byte {
	for len(line) > 0 && line[0] == 0 {
		line = line[1:]
	}
	for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	return line
}

// Next returns the next line, or nil at the end.
func (l *Lines) Next() (*Line, error) {
	line := &l.current
	*line = Line{Number: l.line, Offset: l.offset()}
	for {
		b := l.window()
		size := bytes.IndexByte(b, l.end) + 1
		if size == 0 && l.eof {
			size, line.Unended = len(b), true
		}
		switch {
		case size > 0, l.eof && line.TooLong:
			if !line.TooLong {
				mended := l.mended
				line.Text = l.clean(b[:size])
				line.Verbatim = line.Offset != NoOffset && b[0] != 0 && l.mended == mended
			}
			l.pos, l.line = l.pos+size, l.line+1
			return line, nil
		case l.eof:
			return nil, nil
		case line.TooLong:
			l.pos += len(b)
		case len(b) > MaxRecordBytes:
			line.Text, line.TooLong = bytes.Clone(l.clean(b[:1024])), true
			continue
		}
		if err := l.fill(); err != nil {
			return nil, err
		}
	}
}

func (l *Lines) clean(raw []byte) []byte {
	if raw[0] == 0 {
		l.holes++
	}
	text, _ := l.mend(TrimLine(raw))
	return text
}

// Notes tells what was unusual about the input so far.
func (l *Lines) Notes() []string {
	if l.holes == 0 {
		return l.input.Notes()
	}
	return append(l.input.Notes(), fmt.Sprintf("NUL bytes at the start of a line were skipped (lines: %d)", l.holes))
}
