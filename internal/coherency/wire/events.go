package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

// Events reads a text/event-stream.
type Events struct {
	body  io.ReadCloser
	lines *bufio.Reader
}

// ReadEvents takes over the body of a response. It is closed if a read waits for longer than patience.
func ReadEvents(body io.ReadCloser, patience time.Duration) *Events {
	return &Events{body, bufio.NewReader(watchdog.Reader(body, patience))}
}

// Next returns the next event. Streams have no proper end, so every end is an error.
func (e *Events) Next() (name string, data []byte, err error) {
	for {
		line, err := e.lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return "", nil, errors.New("the connection was closed")
		} else if err != nil {
			return "", nil, err
		}
		line = bytes.TrimRight(line, "\r\n")
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); {
		case len(line) == 0 && name != "":
			return name, data, nil
		case len(line) == 0:
			data = nil
		case string(field) == "event":
			name = string(value)
		case string(field) == "data" && data == nil:
			data = value
		case string(field) == "data":
			data = append(append(data, '\n'), value...)
		}
	}
}

// Close ends the stream.
func (e *Events) Close() {
	_ = e.body.Close() // nothing was written
}
