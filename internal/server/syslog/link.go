package syslog

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// lastCall is for how long a sender must be quiet at a shutdown, before all that it sent is taken to have arrived.
const lastCall = 500 * time.Millisecond

var errStillSending = errors.New("it went on sending through the shutdown, and the rest is lost")

// link is a connection whose input ends at a shutdown, after what its sender has sent.
// To shut it for reading would not do: it then ends whenever our own buffer is empty, though the sender's is full.
type link struct {
	net.Conn
	// limit is when it is cut off, or nil until it is wound down.
	limit atomic.Pointer[time.Time]
}

// windDown tells the sender to keep the rest for the next server.
func (l *link) windDown() {
	l.limit.Store(new(time.Now().Add(drainTime)))
	_ = l.SetReadDeadline(time.Now().Add(lastCall)) // it may be closed already
	if tcp, ok := l.Conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}

func (l *link) Read(p []byte) (int, error) {
	// A deadline can pass while input waits, if this process is held up. So it takes two.
	for range 2 {
		if limit := l.limit.Load(); limit != nil {
			if time.Now().After(*limit) {
				return 0, errStillSending
			}
			_ = l.SetReadDeadline(time.Now().Add(lastCall)) // as above
		}
		if n, err := l.Conn.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, io.EOF
}
