package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openWithFile returns an engine, and a wide file of one row in which A is 7.
func openWithFile(t *testing.T, config Config) (*Engine, string) {
	t.Parallel()
	dir := t.TempDir()
	type row struct{ A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P int64 }
	path := filepath.Join(dir, "file")
	must(t, parquet.WriteFile(path, []row{{A: 7}}))
	config.MemoryBytes, config.SpillBytes, config.Log = 64<<20, 1<<30, slog.New(slog.DiscardHandler)
	config.ScratchDir, config.ReadDirs = t.TempDir(), []string{dir}
	e, err := Open(config)
	must(t, err)
	t.Cleanup(e.Close)
	return e, path
}

func session(ctx context.Context, t *testing.T, e *Engine) *Session {
	s, err := e.Session(ctx)
	must(t, err)
	return s
}

// run returns the rows of a query in a session of its own, a line each.
func run(ctx context.Context, e *Engine, sql string) (string, error) {
	s, err := e.Session(ctx)
	if err != nil {
		return "", err
	}
	defer s.Close()
	return lines(s, sql)
}

func lines(s *Session, sql string) (string, error) {
	rows, err := s.Query(sql, nil)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var text []byte
	for rows.Next() {
		for i := range rows.Columns {
			text = append(rows.AppendJSON(text, i), ' ')
		}
		text[len(text)-1] = '\n'
	}
	return strings.TrimSpace(string(text)), rows.Err()
}

func checkSum(t *testing.T, e *Engine, paths ...string) {
	t.Helper()
	got, err := run(t.Context(), e, "SELECT sum(A) FROM "+ReadFiles(paths))
	want := fmt.Sprint(7 * len(paths))
	if err != nil || got != want {
		t.Fatalf("got %s, %v, want %s", got, err, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func TestFootersOfDeadFilesAreForgotten(t *testing.T) {
	const enough = 24 << 20
	for name, every := range map[string]time.Duration{"kept": time.Hour, "forgotten": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			e, path := openWithFile(t, Config{forgetEvery: every})
			paths := make([]string, 2000)
			for i := range paths {
				paths[i] = fmt.Sprint(path, i)
				must(t, os.Link(path, paths[i]))
			}
			checkSum(t, e, paths...)
			eventually(t, "the footers were "+name, func() bool {
				size, err := run(t.Context(), e,
					"SELECT memory_usage_bytes FROM duckdb_memory() WHERE tag = 'OBJECT_CACHE'")
				must(t, err)
				n, err := strconv.Atoi(size)
				must(t, err)
				return (n > enough) == (name == "kept")
			})
			checkSum(t, e, paths...)
			if limit, _ := run(t.Context(), e, "SELECT current_setting('memory_limit')"); limit != `"64.0 MiB"` {
				t.Errorf("the limit is left at %s", limit)
			}
		})
	}
}

func TestKilledProcessFailsItsQueriesAndLeavesNothing(t *testing.T) {
	e, path := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	rows, err := s.Query("SELECT range, -range FROM range(5000000) ORDER BY 2", nil)
	must(t, err)
	defer rows.Close()
	spilled := func() bool {
		files, err := fs.Glob(os.DirFS(e.config.ScratchDir), "*/*")
		must(t, err)
		return len(files) > 0
	}
	if !spilled() {
		t.Fatal("nothing has spilled")
	}
	checkSum(t, e, path) // which leaves an idle connection
	must(t, syscall.Kill(s.process.pid, syscall.SIGKILL))
	for rows.Next() { // those on their way are good
	}
	err = rows.Err()
	if err == nil || !strings.Contains(err.Error(), "ended while the query ran (signal: killed)") {
		t.Errorf("the rows ended with %v", err)
	}
	checkSum(t, e, path)
	eventually(t, "the spilled files were removed", func() bool { return !spilled() })
}

func TestMemoryIsCapped(t *testing.T) {
	e, path := openWithFile(t, Config{})
	for _, c := range []struct {
		sql, want string
		survives  bool
	}{
		{"SELECT len(repeat('x', 2000000000))", "the 64 MiB", true},
		{"SELECT len(list(a.range + b.range)) FROM range(100000) a, range(100000) b", "the 64 MiB", true},
		{"SELECT repeat('x', 20000000)", "a row of the answer takes about 19 MiB", true},
		{"SELECT " + strings.Repeat("repeat('x', 1000000), ", 20), "a row of the answer takes about 19 MiB", true},
		{"SELECT sum(len(repeat('x', 10000000 + range))) FROM range(2000)", "its cap of 352 MiB", false},
	} {
		before := e.process
		_, err := run(t.Context(), e, c.sql)
		if refusal.CodeOf(err) != refusal.OutOfMemory ||
			runtime.GOOS == "linux" && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v", c.sql, err)
		}
		checkSum(t, e, path)
		if runtime.GOOS == "linux" && (e.process == before) != c.survives {
			t.Errorf("after %s, whether the process is the same is not %v", c.sql, c.survives)
		}
	}
}

func TestProcessThatDoesNotStopIsKilled(t *testing.T) {
	e, path := openWithFile(t, Config{StopWithin: time.Millisecond})
	ctx, cancel := context.WithCancel(t.Context())
	s := session(ctx, t, e)
	must(t, syscall.Kill(s.process.pid, syscall.SIGSTOP))
	time.AfterFunc(10*time.Millisecond, cancel)
	if _, err := lines(s, endless); !errors.Is(err, context.Canceled) {
		t.Errorf("the query gave %v", err)
	}
	s.Close()
	<-s.process.ended
	checkSum(t, e, path)
}

const endless = "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1"

func TestCancelledQueryStopsAndSparesTheOthers(t *testing.T) {
	e, path := openWithFile(t, Config{})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	first := e.process
	if _, err := run(ctx, e, endless); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the query gave %v", err)
	}
	eventually(t, "the engine closed the connection", func() bool {
		connections, err := run(t.Context(), e, "FROM duckdb_connection_count()")
		must(t, err)
		return connections == "2" // its own, and this one
	})
	if checkSum(t, e, path); e.process != first {
		t.Error("the process was replaced")
	}
}

func TestProcessOutlastsTheSignalsThatStopAServer(t *testing.T) {
	e, path := openWithFile(t, Config{})
	checkSum(t, e, path)
	first := e.process
	must(t, errors.Join(syscall.Kill(first.pid, syscall.SIGTERM), syscall.Kill(first.pid, syscall.SIGINT)))
	if checkSum(t, e, path); e.process != first {
		t.Error("the process was replaced")
	}
}

func TestManyScansHaveFewPagesInTheServer(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	var reading atomic.Int64
	scan := "FROM " + s.ReadRows(&schema.Rowset{
		Columns: []schema.Column{{Name: "n", Type: schema.BigInt}}, Len: 1,
		Read: func(int, int, []int) ([]schema.Vector, int, error) {
			defer reading.Add(-1)
			if n := reading.Add(1); n > protocol.MaxReads {
				return nil, 0, fmt.Errorf("%d pages are read at once", n)
			}
			time.Sleep(5 * time.Millisecond) // for others to come, if they can
			return []schema.Vector{{Type: schema.BigInt, Words: []int64{1}}}, 1, nil
		},
	})
	got, err := lines(s, "SELECT count(*) FROM ("+strings.Repeat(scan+" UNION ALL ", 63)+scan+")")
	if err != nil || got != "64" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestManyNumbersMakeNoLargeRow(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	rows := 0
	sql := "SELECT " + strings.Repeat("range, ", 1100) + "FROM range(2048)"
	err := s.Scan(sql, nil, func(page []schema.Vector) bool {
		rows += page[0].Len()
		return true
	})
	if err != nil || rows != 2048 {
		t.Errorf("got %d rows, %v", rows, err)
	}
}
