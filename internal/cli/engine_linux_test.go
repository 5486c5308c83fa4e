package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// engineOf returns the one child of a server.
func engineOf(t *testing.T, server *process) int {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", server.cmd.Process.Pid))
	succeed(t, err)
	var children []byte
	for _, thread := range threads {
		list, _ := os.ReadFile(thread) // a thread may have ended
		children = append(children, list...)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	succeed(t, err)
	return pid
}

// awaitEngine waits until the fields of a process's stat, from its state on, are as wanted. They are nil if it is gone.
func awaitEngine(t *testing.T, pid int, what string, wanted func(fields []string) bool) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if _, rest, _ := strings.Cut(string(stat), ") "); wanted(strings.Fields(rest)) {
			return
		}
	}
	t.Fatal("the engine never " + what)
}

// runEndless returns once the engine is at work on a query, whose error will come.
func runEndless(t *testing.T, server *process) (engine int, failed <-chan error) {
	engine, failure := engineOf(t, server), make(chan error, 1)
	const userTicks = 11
	before := -1
	awaitEngine(t, engine, "worked", func(fields []string) bool {
		ticks, err := strconv.Atoi(fields[userTicks])
		if succeed(t, err); before < 0 {
			before = ticks
			go func() {
				c := client.Client{Server: server.url}
				_, err := c.Exec(t.Context(), "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1")
				failure <- err
			}()
		}
		return ticks > before+10
	})
	return engine, failure
}

func TestNoQueryKillsTheServer(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server, err := startListening(ctx, "serve", "--data", t.TempDir(), "--http", "127.0.0.1:0",
		"--query-memory", "64MB")
	succeed(t, err)
	defer server.kill()
	c, s := &client.Client{Server: server.url}, &sender{name: "a"}
	_, logErr := c.Exec(ctx, "CREATE TABLE log (source TEXT, batch BIGINT, padding TEXT) WITH (source = 'source')")
	_, err = c.Exec(ctx, "CREATE TABLE latest (source TEXT PRIMARY KEY, batch BIGINT) WITH (source = 'source')")
	succeed(t, errors.Join(logErr, err))

	var uploading sync.WaitGroup
	var done atomic.Bool
	uploading.Go(func() {
		for ; !done.Load(); s.acknowledged++ {
			if _, err := s.send(ctx, c, s.acknowledged+1); err != nil {
				t.Error(err)
				return
			}
		}
	})
	wantFailure := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if _, err := s.check(ctx, c, 0); err != nil {
			t.Errorf("the next query gave %v", err)
		}
	}
	const deep = "repeat('[', 100000) || repeat(']', 100000)"
	for sql, want := range map[string]string{
		"SELECT repeat('x', 2000000000)":                                       "--query-memory",
		"SELECT list(a.range + b.range) FROM range(100000) a, range(100000) b": "--query-memory",
		"SELECT sum(len(repeat('x', 10000000 + range))) FROM range(2000)":      "its cap of",
		"SELECT json_contains(" + deep + ", " + deep + ")":                     "nests JSON very deeply",
	} {
		_, err := c.Exec(ctx, sql)
		wantFailure(err, want)
	}
	engine, failed := runEndless(t, server)
	succeed(t, syscall.Kill(engine, syscall.SIGKILL))
	wantFailure(<-failed, "signal: killed")

	done.Store(true)
	uploading.Wait()
	stored, err := s.check(ctx, c, 0)
	if err != nil || stored != s.acknowledged || stored == 0 {
		t.Errorf("%d uploads were acknowledged, and %d are stored: %v", s.acknowledged, stored, err)
	}

	engine, failed = runEndless(t, server)
	server.kill()
	<-failed
	awaitEngine(t, engine, "ended with its server", func(fields []string) bool {
		return len(fields) == 0 || fields[0] == "Z"
	})
}
