package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// server is a Hitherto server in a process of its own, with default settings.
type server struct {
	*client.Client
	process *exec.Cmd
	command []string
	dir     string
	keep    string
}

func waitUntil(ctx context.Context, ready func() error) (err error) {
	for range 1500 {
		err = ready()
		if err == nil || ctx.Err() != nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return err
}

// newServer returns one that is yet to be started.
func newServer(s setup) (*server, error) {
	port, err := porttest.Reserve(1)
	if err != nil {
		return nil, err
	}
	h := &server{Client: &client.Client{Server: fmt.Sprintf("127.0.0.1:%d", port)}, dir: filepath.Join(s.dir, "data")}
	h.keep = s.keep
	h.command = []string{s.binary, "serve", "--data", h.dir, "--http", h.Server}
	return h, nil
}

func startServer(ctx context.Context, s setup) (*server, error) {
	h, err := newServer(s)
	if err != nil {
		return nil, err
	}
	return h, h.start(ctx)
}

// onServer starts one for a workload, and stops it afterwards.
func onServer(work func(context.Context, setup, *server) error) workload {
	return func(ctx context.Context, s setup) error {
		h, err := startServer(ctx, s)
		if err != nil {
			return err
		}
		return errors.Join(work(ctx, s, h), h.stop())
	}
}

// startWithProtocol also returns a session of the PostgreSQL protocol.
func startWithProtocol(ctx context.Context, s setup) (h *server, conn *pgx.Conn, err error) {
	port, err := porttest.Reserve(1)
	if err == nil {
		h, err = newServer(s)
	}
	if err != nil {
		return nil, nil, err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	h.command = append(h.command, "--pg", address)
	if err := h.start(ctx); err != nil {
		return nil, nil, err
	}
	if err := waitUntil(ctx, func() (err error) {
		conn, err = pgx.Connect(ctx, "postgres://bench@"+address+"/hitherto?sslmode=disable")
		return err
	}); err != nil {
		return nil, nil, errors.Join(err, h.end())
	}
	return h, conn, nil
}

func (h *server) start(ctx context.Context) error {
	h.process = exec.CommandContext(ctx, h.command[0], h.command[1:]...)
	if err := h.process.Start(); err != nil {
		return err
	}
	if err := waitUntil(ctx, func() error {
		_, err := h.Status(ctx)
		return err
	}); err != nil {
		return errors.Join(err, h.end())
	}
	return nil
}

func (h *server) end() error {
	return errors.Join(h.process.Process.Signal(syscall.SIGTERM), h.process.Wait())
}

func (h *server) restart(ctx context.Context) error {
	if err := h.end(); err != nil {
		return err
	}
	return h.start(ctx)
}

// upload sends CSV for one table.
func (h *server) upload(ctx context.Context, u client.Upload, table string, body []byte) error {
	u.Parts = []client.Part{{Table: table, Format: client.CSV, Body: bytes.NewReader(body)}}
	_, err := h.Upload(ctx, u)
	return err
}

// uploadPatiently is sendPatiently for CSV.
func (h *server) uploadPatiently(ctx context.Context, table, header string, rows []byte) error {
	return h.sendPatiently(ctx, table, client.CSV, append([]byte(header+"\n"), rows...))
}

// sendPatiently obeys each refusal that says when to try again.
func (h *server) sendPatiently(ctx context.Context, table string, format client.Format, body []byte) error {
	for {
		part := client.Part{Table: table, Format: format, Body: bytes.NewReader(body)}
		_, err := h.Upload(ctx, client.Upload{Parts: []client.Part{part}})
		refusal, ok := errors.AsType[*client.Error](err)
		if !ok || refusal.RetryAfter == 0 {
			return err
		}
		time.Sleep(refusal.RetryAfter)
	}
}

// stop ends the server, prints its peak memory, and removes its data unless that is to be kept.
func (h *server) stop() error {
	peak, known := peakMemory(h.process.Process.Pid)
	if known {
		fmt.Printf("Peak memory of the Hitherto server: %d MB\n", peak/1e6)
	}
	if h.keep == "" {
		return errors.Join(h.end(), os.RemoveAll(h.dir))
	}
	kept := filepath.Join(h.keep, fmt.Sprint("data-", h.process.Process.Pid))
	fmt.Println("Its data is kept in", kept)
	return errors.Join(h.end(), os.Rename(h.dir, kept))
}

// queryRow scans the one row of an answer.
func (h *server) queryRow(ctx context.Context, q client.Query, dest ...any) (client.Summary, error) {
	rows, err := h.Query(ctx, q)
	if err != nil {
		return client.Summary{}, err
	}
	defer rows.Close()
	if rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return client.Summary{}, err
		}
	}
	return rows.Summary()
}

// scan is queryRow for a query with no options.
func (h *server) scan(ctx context.Context, sql string, dest ...any) error {
	_, err := h.queryRow(ctx, client.Query{SQL: sql}, dest...)
	return err
}

func (h *server) execAll(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := h.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// request returns the body of a 200 response.
func (h *server) request(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+h.Server+path, body)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		text, err := io.ReadAll(response.Body)
		return nil, errors.Join(fmt.Errorf("%s: %s: %s", path, response.Status, text), err, response.Body.Close())
	}
	return response.Body, nil
}

// fetch reads an answer without decoding it, which would take the client longer than the server.
func (h *server) fetch(ctx context.Context, into *bytes.Buffer, sql string) error {
	body, err := h.request(ctx, http.MethodPost, "/v1/query", strings.NewReader(fmt.Sprintf(`{"sql": %q}`, sql)))
	if err != nil {
		return err
	}
	into.Reset()
	_, err = into.ReadFrom(body)
	return errors.Join(err, body.Close())
}
