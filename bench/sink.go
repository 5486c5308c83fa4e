package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/client"
)

// sink listens on loopback, counts the lines that it is sent, and discards them.
type sink struct {
	address string
	// close returns once all that was sent has been counted. The sender must have ended.
	close func() error

	want  int64
	lines atomic.Int64
	// full is closed when the last line that is wanted arrives.
	full chan struct{}
}

func listen(ctx context.Context, want int) (*sink, net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	return &sink{address: listener.Addr().String(), want: int64(want), full: make(chan struct{})}, listener, nil
}

func (s *sink) Write(p []byte) (int, error) {
	n := int64(bytes.Count(p, []byte("\n")))
	total := s.lines.Add(n)
	if total >= s.want && total-n < s.want {
		close(s.full)
	}
	return len(p), nil
}

// startTCPSink takes bare lines.
func startTCPSink(ctx context.Context, want int) (*sink, error) {
	s, listener, err := listen(ctx, want)
	if err != nil {
		return nil, err
	}
	var readers sync.WaitGroup
	readers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			readers.Go(func() {
				_, _ = io.Copy(s, conn) // a failure shows as missing lines
				_ = conn.Close()
			})
		}
	})
	s.close = func() error {
		defer readers.Wait()
		return listener.Close()
	}
	return s, nil
}

// uploadSink is as much of a server as a new agent with one table needs.
type uploadSink struct {
	*sink
	table string

	mu         sync.Mutex
	definition string
	seq        int64
	unpacker   *zstd.Decoder
}

// startUploadSink takes an agent's uploads, and counts the rows for one table.
// It also serves as an HTTP proxy for any server.
func startUploadSink(ctx context.Context, table string, want int) (*sink, error) {
	unpacker, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	s, listener, err := listen(ctx, want)
	if err != nil {
		return nil, err
	}
	u, mux := &uploadSink{sink: s, table: table, unpacker: unpacker}, http.NewServeMux()
	mux.Handle("GET /v1/streams", u.handler(func(*http.Request) (any, error) { return client.Stream{}, nil }))
	mux.Handle("GET /v1/tables/"+table, u.handler(u.describe))
	mux.Handle("POST /v1/query", u.handler(u.create))
	mux.Handle("POST /v1/upload", u.handler(u.upload))
	server, stopped := &http.Server{Handler: mux}, make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	s.close = func() error {
		// An upload whose sender has gone is still counted to its end.
		err := server.Shutdown(context.WithoutCancel(ctx))
		if served := <-stopped; !errors.Is(served, http.ErrServerClosed) {
			return served
		}
		return err
	}
	return s, nil
}

var errNoTable = errors.New("there is no such table")

func (u *uploadSink) handler(answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		defer u.mu.Unlock()
		body, err := answer(r)
		if err != nil {
			status := http.StatusBadRequest
			if errors.Is(err, errNoTable) {
				status = http.StatusNotFound
			}
			w.WriteHeader(status)
			body = map[string]any{"error": map[string]string{"code": "sink", "message": err.Error()}}
		}
		_ = json.NewEncoder(w).Encode(body) // a lost reply shows as a batch that is counted twice
	}
}

func (u *uploadSink) describe(*http.Request) (any, error) {
	if u.definition == "" {
		return nil, errNoTable
	}
	return client.Table{Name: u.table, ID: 1, Kind: "log", Definition: u.definition}, nil
}

func (u *uploadSink) create(r *http.Request) (any, error) {
	var query struct{ SQL string }
	err := json.NewDecoder(r.Body).Decode(&query)
	u.definition = query.SQL
	return map[string]any{"command": "CREATE TABLE", "rows": []any{}}, err
}

func (u *uploadSink) upload(r *http.Request) (any, error) {
	parts, err := r.MultipartReader()
	for err == nil {
		err = u.countPart(parts)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	u.seq++
	return client.Receipt{Seq: u.seq}, nil
}

const zstdMagic = "\x28\xb5\x2f\xfd"

func (u *uploadSink) countPart(parts *multipart.Reader) error {
	part, err := parts.NextPart()
	switch {
	case err != nil, part.FormName() == "_state", part.FormName() == "_through":
		return err
	case part.FormName() != u.table:
		return fmt.Errorf("unexpected rows for %s", part.FormName())
	}
	body := bufio.NewReader(part)
	if start, _ := body.Peek(len(zstdMagic)); string(start) != zstdMagic {
		_, err = body.WriteTo(u.sink)
	} else if err = u.unpacker.Reset(body); err == nil {
		_, err = u.unpacker.WriteTo(u.sink)
	}
	return err
}
