package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openWithFile returns an engine, and a wide file of one row in which A is 7.
func openWithFile(t *testing.T) (*Engine, string) {
	dir := t.TempDir()
	type row struct{ A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P int64 }
	path := filepath.Join(dir, "file")
	must(t, parquet.WriteFile(path, []row{{A: 7}}))
	e, err := Open(Config{MemoryBytes: 64 << 20, SpillDir: t.TempDir(), SpillBytes: 1 << 30, ReadDirs: []string{dir}})
	must(t, err)
	t.Cleanup(e.Close)
	return e, path
}

func checkSum(ctx context.Context, e *Engine, paths ...string) error {
	s, err := e.Session(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Bind("t", "FROM "+ReadFiles(paths)); err != nil {
		return err
	}
	got, err := s.text("SELECT sum(A)::VARCHAR || $1 FROM t", "")
	if want := fmt.Sprint(7 * len(paths)); err == nil && string(got) != want {
		err = fmt.Errorf("got %s, want %s", got, want)
	}
	return err
}

func TestFootersOfDeadFilesAreForgotten(t *testing.T) {
	e, path := openWithFile(t)
	r, ctx := renewer{engine: e}, t.Context()
	must(t, checkSum(ctx, e, path))
	r.check(ctx)
	var size int64
	for round := 0; size <= 2*r.needed+deadFooterBytes; round++ {
		r.check(ctx)
		paths := make([]string, 100)
		for i := range paths {
			paths[i] = fmt.Sprint(path, round, "-", i)
			must(t, os.Link(path, paths[i]))
		}
		must(t, checkSum(ctx, e, paths...))
		grown, err := e.footerBytes(ctx)
		if err != nil || grown <= size {
			t.Fatalf("the footers went from %d to %d bytes, %v", size, grown, err)
		}
		size = grown
	}
	r.check(ctx)
	if size, err := e.footerBytes(ctx); err != nil || size != 0 {
		t.Errorf("%d bytes of footers remain, %v", size, err)
	}
	must(t, checkSum(ctx, e, path))
}

func TestRenewalSparesAQueryThatHasSpilled(t *testing.T) {
	const count = 5_000_000
	e, path := openWithFile(t)
	s, err := e.Session(t.Context())
	must(t, err)
	defer s.Close()
	rows, err := s.Query(fmt.Sprintf("SELECT range, -range FROM range(%d) ORDER BY 2", count), nil)
	must(t, err)
	defer rows.Close()
	rows.Next()
	if spilled, err := os.ReadDir(e.config.SpillDir); len(spilled) == 0 {
		t.Fatalf("nothing has spilled, %v", err)
	}
	if err := e.renew(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("the renewal ended with %v", err)
	}
	must(t, checkSum(t.Context(), e, path))
	for want := int64(count - 2); want >= 0; want-- {
		if !rows.Next() || rows.Int(0) != want {
			t.Fatalf("row %d is not in its place, %v", want, rows.Err())
		}
	}
}

func TestQueriesGoOnThroughRenewals(t *testing.T) {
	e, path := openWithFile(t)
	group, ctx := errgroup.WithContext(t.Context())
	renewing, done := context.WithCancel(ctx)
	for range 4 {
		group.Go(func() (err error) {
			for err == nil && renewing.Err() == nil {
				err = checkSum(ctx, e, path)
			}
			return err
		})
	}
	for renewals := 0; renewals < 5 && ctx.Err() == nil; {
		if e.renew(ctx) == nil {
			renewals++
		}
	}
	done()
	must(t, group.Wait())
}
