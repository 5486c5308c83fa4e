package httpapi

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

func TestDetachedStreamEndsWithItsClientItsTokenOrItsServer(t *testing.T) {
	for _, end := range []string{"client", "token", "server"} {
		synctest.Test(t, func(t *testing.T) {
			token, revoke := context.WithCancelCause(context.Background())
			defer revoke(nil)
			ended, pipe := make(chan error, 2), NewPipe()
			handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !detach(token, w, r, func(ctx context.Context, out *events) {
					_ = out.sendJSON("first", 1) // the client checks it
					for bell.Sleep(ctx, time.Hour) == nil && out.sendJSON("alive", 2) == nil {
						continue
					}
					ended <- context.Cause(ctx)
				}) {
					t.Error("it was not detached")
				}
			})
			ctx, stop := context.WithCancel(context.Background())
			stopped := make(chan error, 1)
			go func() { stopped <- serve(ctx, pipe, handler, slog.New(slog.DiscardHandler), 1) }()
			get := func() (net.Conn, *http.Response) {
				conn, _ := pipe.Dial(t.Context(), "", "")
				_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n") // the reply shows any failure
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				if err != nil {
					t.Fatal(err)
				}
				return conn, response
			}
			conn, response := get() //nolint:bodyclose // its connection is closed
			defer conn.Close()      //nolint:errcheck // nothing is left to write
			body := make(chan string, 1)
			go func() {
				text, _ := io.ReadAll(response.Body) // which is cut off in two of the cases
				body <- string(text)
			}()
			other, surplus := get() //nolint:bodyclose // likewise
			if _ = other.Close(); surplus.StatusCode != http.StatusServiceUnavailable {
				t.Errorf("a detached connection was not counted: got %s", surplus.Status)
			}
			revoked := errors.New("revoked")
			synctest.Wait()
			map[string]func(){
				"client": func() { _ = conn.Close() }, "token": func() { revoke(revoked) }, "server": stop,
			}[end]()
			why, text := <-ended, <-body
			if errors.Is(why, revoked) != (end == "token") || text != "event: first\ndata: 1\n\n" {
				t.Errorf("with its %s, it ended for %v, after %q", end, why, text)
			}
			if stop(); <-stopped != nil {
				t.Error("the server has failed")
			}
		})
	}
}
