package logs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// MaxFrameBytes limits a message of syslog on the wire.
const MaxFrameBytes = 64 << 10

// The problems of a frame.
var (
	ErrLongFrame = fmt.Errorf("the message is longer than %d KiB", MaxFrameBytes>>10)
	ErrCutFrame  = errors.New("the connection ended in the middle of the message")
)

// Frame is one message, or with a Problem its start.
type Frame struct {
	Text    []byte
	Problem error
	// Unended is set if only the end of the input has ended it.
	Unended bool
}

// ReadFrame reads a message of syslog over TCP, which has its length before it, or a LF or NUL after it (RFC 6587).
// It returns an error only between messages. The frame's text is the caller's own, and may be empty.
func ReadFrame(r *bufio.Reader) (Frame, error) {
	if _, err := r.Peek(1); err != nil {
		return Frame{}, err
	}
	if size, ok := readLength(r); ok {
		return readCounted(r, size), nil
	}
	var f Frame
	for {
		if _, err := r.Peek(1); err != nil {
			if f.Unended = true; !errors.Is(err, io.EOF) {
				f.Problem = ErrCutFrame
			}
			return f, nil
		}
		chunk, _ := r.Peek(r.Buffered())
		end := bytes.IndexAny(chunk, "\n\x00")
		if end >= 0 {
			chunk = chunk[:end]
		}
		room := MaxFrameBytes - len(f.Text)
		if f.Text = append(f.Text, chunk[:min(room, len(chunk))]...); len(chunk) > room {
			f.Problem = ErrLongFrame
		}
		if _, _ = r.Discard(len(chunk)); end >= 0 {
			_, _ = r.Discard(1) // all of it is buffered
			f.Text = bytes.TrimSuffix(f.Text, []byte("\r"))
			return f, nil
		}
	}
}

// readLength takes a number and a space, if a <PRI> follows. A line may start with a number too.
func readLength(r *bufio.Reader) (size int64, ok bool) {
	const maxDigits = 9
	for digits := 0; digits <= maxDigits; digits++ {
		// It looks no further than it must, as the sender may have nothing more to say for now.
		b, err := r.Peek(digits + 1)
		if err != nil {
			break
		}
		c := b[digits]
		if c >= '0' && c <= '9' {
			size = 10*size + int64(c-'0')
			continue
		}
		if c == ' ' && size > 0 {
			b, _ = r.Peek(digits + 2)
			if bytes.HasSuffix(b, []byte("<")) {
				_, _ = r.Discard(digits + 1)
				return size, true
			}
		}
		break
	}
	return 0, false
}

func readCounted(r *bufio.Reader, size int64) (f Frame) {
	f.Text = make([]byte, min(size, MaxFrameBytes))
	n, err := io.ReadFull(r, f.Text)
	switch {
	case err != nil:
		return Frame{Text: f.Text[:n], Problem: ErrCutFrame}
	case size > MaxFrameBytes:
		_, _ = io.CopyN(io.Discard, r, size-MaxFrameBytes) // the next read meets any error again
		f.Problem = ErrLongFrame
	}
	f.Text = bytes.TrimRight(f.Text, "\r\n\x00")
	return f
}

// Parser returns a function that reads some text as one record, whatever line ends it has.
// The record is valid until the next call.
func (d *Dialect) Parser() func(text []byte) *format.Record {
	var f fields
	var record format.Record
	return func(text []byte) *format.Record {
		f.reset()
		problem := d.parse(&f, text)
		record = format.Record{Offset: format.NoOffset, Fields: f.finish(), Raw: text, Problem: problem}
		return &record
	}
}
