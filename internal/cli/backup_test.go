//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runCommand(ctx context.Context, args ...string) error {
	if said, err := exec.CommandContext(ctx, "hitherto", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}

// TestClientsOutliveARestore gives the restored server as many uploads as were lost,
// so that counting on would repeat a seq and an ETag.
func TestClientsOutliveARestore(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	backup, restored, config := filepath.Join(dir, "backup"), filepath.Join(dir, "restored"), filepath.Join(dir,
		"relay.yaml")
	server, err := startServerAt(ctx, t.TempDir(), porttest.Address(t))
	succeed(t, err)
	defer server.kill()
	succeed(t, os.WriteFile(config,
		[]byte("server: "+server.url+"\nlisten: 127.0.0.1:0\nhold:\n  - {table: t, column: n, tolerance: 1}\n"), 0o600))
	relay, err := startListening(ctx, "relay", "--config", config)
	succeed(t, err)
	defer relay.kill()

	c := &client.Client{Server: server.url}
	run := func(sql string) int64 {
		done, err := c.Exec(ctx, sql)
		succeed(t, err)
		return done.Snapshot.Seq
	}
	const sum = "SELECT sum(n) FROM t"
	run("CREATE TABLE t (k TEXT PRIMARY KEY, n BIGINT)")
	run("INSERT INTO t VALUES ('a', 100)")
	succeed(t, runCommand(ctx, "view", "add", "total", sum, "--server", server.url))
	succeed(t, runCommand(ctx, "backup", backup, "--server", server.url))
	w, err := c.Watch(ctx, client.Watch{SQL: sum, Tolerance: client.Tolerance{Amount: 10}})
	succeed(t, err)
	defer w.Close()

	lost := run("INSERT INTO t VALUES ('a', 200)")
	awaitValue(t, w, "200")
	tags := map[string]string{}
	for _, url := range []string{server.url, relay.url} {
		tags[url] = awaitView(ctx, t, url, "", "200")
	}
	server.kill()
	succeed(t, runCommand(ctx, "restore", backup, "--data", restored))
	again, err := startUntil(ctx, `address=\S+`, "serve", "--data", restored, "--http",
		strings.TrimPrefix(server.url, "http://"), "--pg", "127.0.0.1:0")
	succeed(t, err)
	defer again.kill()

	if seq := awaitValue(t, w, "100"); seq <= lost {
		t.Errorf("the watch went back to upload %d from %d", seq, lost)
	}
	run("INSERT INTO t VALUES ('a', 300)")
	awaitValue(t, w, "300")
	for url, tag := range tags {
		awaitView(ctx, t, url, tag, "300")
	}

	session, err := pgx.Connect(ctx,
		"postgres://hitherto@"+strings.TrimPrefix(again.url, "address=")+"/hitherto?sslmode=disable")
	succeed(t, err)
	defer session.Close(ctx) //nolint:errcheck // the server is about to be killed
	_, err = session.Exec(ctx, "CREATE TABLE later (k BIGINT)")
	succeed(t, err)
	var oid uint32 // a larger one would not scan
	succeed(t, session.QueryRow(ctx, "SELECT oid FROM pg_class WHERE relname = 'later'").Scan(&oid))
	// By now it has seen a later upload than the lost one.
	_, err = session.Exec(ctx, fmt.Sprintf("SET hitherto.after = %d; %s", lost, sum))
	if err == nil || !strings.Contains(err.Error(), "is lost") {
		t.Errorf("a session that asks for a lost upload got %v", err)
	}
}

// awaitValue returns the seq with which a watch comes to a value.
func awaitValue(t *testing.T, w *client.Watcher, want string) int64 {
	t.Helper()
	for {
		e, err := w.Next()
		succeed(t, err)
		if e.Value != nil && string(e.Value.Rows[0][0]) == want {
			return e.Value.Seq
		}
	}
}

// awaitView asks for the view, unless it has a tag, until it comes with a value. It returns that one's tag.
func awaitView(ctx context.Context, t *testing.T, url, tag, want string) string {
	t.Helper()
	for ; ; time.Sleep(20 * time.Millisecond) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/v1/views/total", nil)
		succeed(t, err)
		request.Header.Set("If-None-Match", tag)
		response, err := http.DefaultClient.Do(request)
		succeed(t, err)
		body, err := io.ReadAll(response.Body)
		if succeed(t, errors.Join(err, response.Body.Close())); strings.Contains(string(body), "[["+want+"]]") {
			return response.Header.Get("ETag")
		}
	}
}

func TestFailedBackupKeepsTheOneBefore(t *testing.T) {
	t.Parallel()
	ctx, data, dir := t.Context(), t.TempDir(), t.TempDir()
	server, err := startServer(ctx, data)
	succeed(t, err)
	defer server.kill()
	c, path := &client.Client{Server: server.url}, filepath.Join(dir, "backup")
	succeed(t, runCommand(ctx, "query", "CREATE TABLE t (k BIGINT); INSERT INTO t VALUES (1)", "--server", server.url))
	succeed(t, c.Flush(ctx, client.Authority))
	succeed(t, backUp(ctx, c, path))
	before, err := os.ReadFile(path)
	succeed(t, err)

	files, err := filepath.Glob(filepath.Join(data, "tables", "t1_*"))
	succeed(t, err)
	for _, file := range files {
		succeed(t, os.Truncate(file, 10))
	}
	err = backUp(ctx, c, path)
	if err == nil || !strings.Contains(err.Error(), "the server could not finish the backup: table file t1_") {
		t.Errorf("got %v", err)
	}
	after, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	info, err := os.Stat(path)
	if err != nil || info.Mode() != 0o600 || len(entries) != 1 || string(after) != string(before) {
		t.Errorf("it left %v, with %v, %v", entries, info, err)
	}

	// A client that does not verify is not misled either.
	body, err := c.Backup(ctx)
	succeed(t, err)
	if _, err := io.Copy(io.Discard, body); errors.Join(err, body.Close()) == nil {
		t.Error("the download ended well")
	}
}

func TestRestoreWarnsOfAClockThatIsBehind(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	w, err := backup.NewWriter(&file, backup.Contents{
		Taken: time.Now().Add(time.Hour), Manifest: &manifest.Manifest{Tables: schema.NewTables()},
	})
	succeed(t, err)
	succeed(t, w.Finish())
	cmd := exec.CommandContext(t.Context(), "hitherto", "restore", "-", "--data", t.TempDir())
	cmd.Stdin = strings.NewReader(file.String())
	said, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(said), "This machine's clock is before that time") {
		t.Errorf("got %v: %s", err, said)
	}
}
