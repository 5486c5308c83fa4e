package httpapi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// drainTime is how long requests get to finish at a shutdown, and a refused body to arrive.
	drainTime = 5 * time.Second
	// stallTime is how long a client may send nothing of a request, or take nothing of a reply, before it is cut off.
	stallTime      = time.Minute
	headerTime     = 30 * time.Second
	maxHeaderBytes = 64 << 10
	// Past the limit, so many connections at a time are told of it. Others are just closed.
	maxConnections, maxSurplus = 200_000, 64
)

// Serve serves until ctx ends. It then lets requests finish for a short while, and cancels the rest.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	// Connections must leave descriptors for the files.
	return serve(ctx, listener, handler, log, min(maxConnections, fileLimit()/4*3))
}

type (
	surplusKey struct{}
	servingKey struct{}
)

// whileServing returns the context for a request that never ends by itself, and would so use up the drainTime.
func whileServing(r *http.Request) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(r.Context())
	serving, ok := ctx.Value(servingKey{}).(context.Context)
	if !ok {
		serving = ctx
	}
	stop := context.AfterFunc(serving, func() { cancel(storage.ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger, limit int64) error {
	var open atomic.Int64
	life, closeStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer closeStreams()
	taken := &detached{life: life, open: &open}
	server := &http.Server{
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.WithValue(context.Background(), servingKey{}, ctx), detachedKey{}, taken)
		},
		ReadHeaderTimeout: headerTime, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			n := open.Add(1)
			if n > limit+maxSurplus {
				_ = conn.Close() // nothing was written
			}
			return context.WithValue(ctx, surplusKey{}, n > limit)
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Context().Value(surplusKey{}).(bool) {
				w.Header().Set("Connection", "close")
				writeError(w, http.StatusServiceUnavailable, client.Error{
					Code: string(refusal.Unavailable), Message: "the server has as many connections as it may",
				})
				return
			}
			if r.Body != http.NoBody {
				r.Body = &steadyBody{ReadCloser: r.Body, control: http.NewResponseController(w)}
			}
			handler.ServeHTTP(w, r)
		}),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	context.AfterFunc(drain, closeStreams)
	taken.streams.Wait()
	return nil
}

// errStalled is worth a retry. As a 400 it would have an agent set its batch aside.
var errStalled = refusal.Errorf(refusal.Unavailable, "nothing more of the body came for a minute")

// steadyBody fails once its client stalls. A limit on the whole would cut off a large upload on a slow link.
type steadyBody struct {
	io.ReadCloser
	control *http.ResponseController
	err     error
}

func (b *steadyBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	_ = b.control.SetReadDeadline(time.Now().Add(stallTime)) // not every connection has deadlines
	switch n, b.err = b.ReadCloser.Read(p); {
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		b.err = errStalled
	case errors.Is(b.err, io.EOF):
		_ = b.control.SetReadDeadline(time.Time{}) // or the request would be cancelled at it
	}
	return n, b.err
}

// drain reads the rest of a refused body for a short while.
// Many clients read no reply until they have sent everything, and would see only a broken pipe.
func drain(w http.ResponseWriter, r *http.Request) {
	body := r.Body
	if steady, ok := body.(*steadyBody); ok {
		body = steady.ReadCloser
	}
	if r.Header.Get("Expect") == "" && http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTime)) == nil {
		_, _ = io.Copy(io.Discard, body) // the reply goes out either way
	}
}
