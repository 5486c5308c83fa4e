package pgwire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/db"
)

const (
	maxMessageBytes = 16 << 20
	// heldBytes is how much output is gathered before it is sent.
	heldBytes = 64 << 10
	// patience is how long a client may take over the rest of a message, or to make room for more output.
	patience = 5 * time.Minute
	// Only a statement that takes longer than watchAfter is worth watching its connection for.
	watchAfter = 100 * time.Millisecond
)

// conn frames messages. After the first failure to write, it drops all output.
type conn struct {
	net.Conn
	in      *bufio.Reader
	out     []byte
	writeBy time.Time
	broken  error
	// pass is set once the client is let in.
	pass *db.Pass
}

func newConn(c net.Conn) *conn { return &conn{Conn: c, in: bufio.NewReaderSize(c, 16<<10)} }

// await reports whether a message has begun to arrive by a deadline, which may be zero.
func (c *conn) await(deadline time.Time) (arrived bool, err error) {
	if c.in.Buffered() == 0 {
		if err = c.SetReadDeadline(deadline); err == nil {
			_, err = c.in.Peek(1)
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}

// header reads a message's kind, and the size of its body.
func (c *conn) header() (kind byte, size int, err error) {
	const headerSize = 5
	if err := c.expect(headerSize); err != nil {
		return 0, 0, err
	}
	header, err := c.in.Peek(headerSize)
	if err != nil {
		return 0, 0, err
	}
	kind, size = header[0], int(int32(binary.BigEndian.Uint32(header[1:])))-4
	if _, _ = c.in.Discard(headerSize); size < 0 { // they are there
		return 0, 0, errorf(protocolViolation, "a message has an impossible length")
	}
	return kind, size, c.expect(size)
}

// expect limits the wait for some bytes, unless they have come.
func (c *conn) expect(size int) error {
	if c.in.Buffered() >= size {
		return nil
	}
	return c.SetReadDeadline(time.Now().Add(patience))
}

func (c *conn) body(size int) ([]byte, error) {
	body := make([]byte, size)
	_, err := io.ReadFull(c.in, body)
	return body, err
}

// follows reports whether the next message has come, and is of a kind.
func (c *conn) follows(kind byte) bool {
	next, _ := c.in.Peek(min(1, c.in.Buffered())) // it is there
	return len(next) == 1 && next[0] == kind
}

func (c *conn) send(messages ...pgproto3.BackendMessage) {
	for _, m := range messages {
		if out, err := m.Encode(c.out); err == nil {
			c.out = out
		} else if c.broken == nil {
			c.broken = err
		}
	}
}

// flushIfFull gives the client until a deadline to take the output, or with zero the usual time.
func (c *conn) flushIfFull(deadline time.Time) error {
	if len(c.out) < heldBytes {
		return c.broken
	}
	return c.flushBy(deadline)
}

func (c *conn) flush() error { return c.flushBy(time.Time{}) }

func (c *conn) flushBy(deadline time.Time) error {
	if c.broken == nil && len(c.out) > 0 {
		if deadline.IsZero() {
			deadline = time.Now().Add(patience)
		}
		// To move a timer can wake another thread, which would slow a lookup.
		if deadline.Sub(c.writeBy).Abs() > time.Second {
			c.writeBy, c.broken = deadline, c.SetWriteDeadline(deadline)
		}
		if c.broken == nil {
			_, c.broken = c.Write(c.out)
		}
	}
	if c.out = c.out[:0]; cap(c.out) > 4*heldBytes {
		c.out = nil
	}
	return c.broken
}

// watch calls left if the client hangs up before stop is called. Nothing else may read meanwhile.
func (c *conn) watch(left func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(watchAfter, func() {
		defer close(stopped)
		err := c.SetReadDeadline(time.Time{})
		select {
		case <-stopping:
			return
		default:
		}
		for err == nil {
			_, err = c.in.Peek(c.in.Buffered() + 1)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, bufio.ErrBufferFull) {
			left()
		}
	})
	return func() {
		if !timer.Stop() {
			close(stopping)
			_ = c.SetReadDeadline(time.Unix(1, 0)) // if that fails, so does the read
			<-stopped
		}
	}
}
