package httpapi

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A stream that lasts for days is taken out of the hands of package http, which would keep 25 kB of buffers, headers
// and stacks for it. That is most of what a watch costs.

// detached is the connections that have been taken from one server.
type detached struct {
	// life ends when they have to be closed, and open counts them among all the server's.
	life    context.Context
	open    *atomic.Int64
	streams sync.WaitGroup
}

type detachedKey struct{}

// detach has a reply's events sent by a goroutine of their own, until life ends or a write fails.
// Nothing reads, which would take another goroutine, so a client that has gone is noticed at the next signs of life.
// It reports false if that cannot be done, as over HTTP/2.
func detach(life context.Context, w http.ResponseWriter, r *http.Request, stream func(context.Context, *events)) bool {
	all, ok := r.Context().Value(detachedKey{}).(*detached)
	if !ok || r.ProtoMajor != 1 || r.ProtoMinor == 0 {
		return false
	}
	w.Header().Set("Connection", "close")
	w.WriteHeader(http.StatusOK) // with no length, so the body comes in chunks
	all.streams.Add(1)           // while the server still waits for the request
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		all.streams.Done()
		return false
	}
	ctx, cancel := context.WithCancel(life)
	stop := context.AfterFunc(all.life, func() {
		_ = conn.Close() // which ends a write
		cancel()
	})
	go func() {
		defer all.streams.Done()
		stream(ctx, &events{write: func(event []byte) error { return writeChunk(conn, event) }})
		_ = writeChunk(conn, nil) // the last, for a client that is still there
		_ = conn.Close()
		stop()
		cancel()
		all.open.Add(-1)
	}()
	return true
}

func writeChunk(conn net.Conn, data []byte) error {
	chunk := eventBuffers.Get().(*[]byte)
	defer eventBuffers.Put(chunk)
	*chunk = append(strconv.AppendInt((*chunk)[:0], int64(len(data)), 16), "\r\n"...)
	*chunk = append(append(*chunk, data...), "\r\n"...)
	_ = conn.SetWriteDeadline(time.Now().Add(stallTime)) // if it is closed, the write says so
	_, err := conn.Write(*chunk)
	return err
}
