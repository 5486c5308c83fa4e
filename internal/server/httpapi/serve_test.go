package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// serveSlowWork serves a route that reads a number, works for an hour, and replies with as many bytes.
// dial starts a request with a body of two.
func serveSlowWork(t *testing.T, limit int64) (dial func() net.Conn) {
	a, pipe := &api{log: slog.New(slog.DiscardHandler)}, NewPipe()
	handler := a.handler([]route{
		{http.MethodPost, "/work", public, nil, func(w http.ResponseWriter, r *http.Request) (any, error) {
			var size int
			if err := readJSON(w, r, &size); err != nil {
				return nil, err
			}
			time.Sleep(time.Hour)
			return strings.Repeat("x", size<<10), r.Context().Err()
		}},
	})
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- serve(ctx, pipe, handler, a.log, limit) }()
	t.Cleanup(func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return func() net.Conn {
		conn, err := pipe.Dial(t.Context(), "", "")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		// reply shows any failure
		_, _ = io.WriteString(conn, "POST /work HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n")
		return conn
	}
}

func reply(conn net.Conn) string {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "closed"
	}
	defer response.Body.Close() //nolint:errcheck // nothing was written
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %.100s", response.StatusCode, body)
}

func TestOnlyClientsThatStallAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := serveSlowWork(t, 10)
		slow, stalled, deaf := dial(), dial(), dial()
		_, _ = io.WriteString(deaf, "99")
		go func() {
			for range 2 {
				time.Sleep(stallTime - time.Second)
				_, _ = io.WriteString(slow, "1")
			}
		}()
		got := reply(stalled)
		if !strings.HasPrefix(got, `503 {"error":{"code":"unavailable","message":"nothing more`) {
			t.Errorf("a stalled client got %s", got)
		}
		if got := reply(slow); !strings.HasPrefix(got, `200 "xxx`) {
			t.Errorf("a slow client got %s", got)
		}
		if got := reply(deaf); got != "closed" {
			t.Errorf("a client that did not read got %s", got)
		}
	})
}

func TestConnectionsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := serveSlowWork(t, 1)
		first := dial()
		ask := func() string {
			conn := dial()
			go io.WriteString(conn, "10") //nolint:errcheck // reply shows any failure
			defer synctest.Wait()
			defer conn.Close() //nolint:errcheck // likewise
			return reply(conn)
		}
		if got := ask(); !strings.Contains(got, "503") {
			t.Errorf("one too many got %s", got)
		}
		_ = first.Close()
		if synctest.Wait(); !strings.HasPrefix(ask(), "200") {
			t.Error("a connection that was closed still counts")
		}
	})
}

func TestShutdownLetsRequestsFinishForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe, stopped := NewPipe(), make(chan error)
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			stopped <- Serve(ctx, pipe, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if body, err := io.ReadAll(r.Body); err == nil {
					_, _ = w.Write(body) // reply shows any failure
				}
			}), slog.New(slog.DiscardHandler))
		}()
		var conns [2]net.Conn
		for i := range conns {
			conns[i], _ = pipe.Dial(ctx, "", "") // it is listening
			_, _ = io.WriteString(conns[i], "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n")
		}
		synctest.Wait()
		stop()
		began := time.Now()
		time.Sleep(drainTime - time.Second)
		_, _ = io.WriteString(conns[0], "ok")
		if got := reply(conns[0]); got != "200 ok" {
			t.Errorf("a request that finished in time got %s", got)
		}
		got, err := reply(conns[1]), <-stopped
		if got != "closed" || err != nil || time.Since(began) != drainTime {
			t.Errorf("one that did not got %s after %s, and the server %v", got, time.Since(began), err)
		}
	})
}

func TestHeadersAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe := NewPipe()
		//nolint:errcheck // reply shows any failure
		go Serve(t.Context(), pipe, http.NotFoundHandler(), slog.New(slog.DiscardHandler))
		ask := func(rest string) string {
			conn, _ := pipe.Dial(t.Context(), "", "") // it is listening
			defer conn.Close()                        //nolint:errcheck // never fails
			//nolint:errcheck // reply shows any failure
			go io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\nX: "+rest)
			return reply(conn)
		}
		if got := ask(strings.Repeat("x", 2*maxHeaderBytes) + "\r\n\r\n"); !strings.HasPrefix(got, "431") {
			t.Errorf("large headers got %s", got)
		}
		began := time.Now()
		got := ask("unfinished\r\n")
		if got != "closed" || time.Since(began) != headerTime {
			t.Errorf("unfinished ones got %s after %s", got, time.Since(began))
		}
		time.Sleep(time.Minute) // net/http lingers after a refusal
	})
}
