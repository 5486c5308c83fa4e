package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// copy returns a site with the same files, which is not open.
func (s *site) copy() *site {
	c := newSite(s.t)
	must(s.t, os.CopyFS(c.path, os.DirFS(s.path)))
	return c
}

func (s *site) wantContent(want content) {
	s.t.Helper()
	must(s.t, s.reopen())
	got, err := contentOf(s.Store)
	if must(s.t, errors.Join(err, s.close())); got.String() != want.String() {
		s.t.Fatalf("got %v, want %v", got, want)
	}
}

func TestLogIsRepairedWhereverABitFlips(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.withFile("a")
	must(t, errors.Join(s.upload(row{"keyed", 2, "bb"}), s.define("more", "k BIGINT, v TEXT"),
		s.upload(row{"more", 3, "ccc"})))
	want, err := contentOf(s.Store)
	must(t, err)
	vault, err := repository.Open(t.Context(), t.TempDir())
	must(t, err)
	_, err = vault.Take(t.Context(), func(ctx context.Context, without []string) (io.ReadCloser, error) {
		var archive bytes.Buffer
		return io.NopCloser(&archive), s.Backup(ctx, &archive, without...)
	}, false)
	must(t, errors.Join(err, s.close()))

	const segment = "log/00000000000000000003.log"
	info, err := os.Stat(filepath.Join(s.path, segment))
	must(t, err)
	for at := 0; at < int(info.Size()); at += 4 + at/4 { // the fields of the headers are the smallest
		c := s.copy()
		flip(t, filepath.Join(c.path, segment), at)
		if err := c.reopen(); !strings.Contains(fmt.Sprint(err), segment) {
			t.Fatalf("with a flip at byte %d, a start gave %v", at, err)
		}
		must(t, Repair(t.Context(), c.path, storage.Remedies{Spares: vault.Spares, Say: func(string, ...any) {}}))
		c.wantContent(want)
	}
}

func TestDamageToSortedUploadsDoesNotMatter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, s.reopen())
	must(t, errors.Join(s.define("keyed", "k BIGINT PRIMARY KEY, v TEXT"), s.upload(row{"keyed", 1, "a"})))
	must(t, s.Pipeline().Advance(t.Context(), schedule.Flush(manifest.Sorted, 2))) // which keeps a small log
	must(t, s.upload(row{"keyed", 2, "b"}))
	want, err := contentOf(s.Store)
	must(t, errors.Join(err, s.close()))
	flip(t, filepath.Join(s.path, "log/00000000000000000001.log"), 60)
	s.wantContent(want)
}

func TestCatalogHasACopyOnlyAfterACleanShutdown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, s.reopen())
	s.withFile("a") // which reopens it
	want, err := contentOf(s.Store)
	killed := s.copy()
	must(t, errors.Join(err, s.close()))
	for _, c := range []*site{s, killed} {
		must(t, os.RemoveAll(filepath.Join(c.path, datadir.CatalogFile+manifest.LogSuffix)))
		must(t, os.WriteFile(filepath.Join(c.path, datadir.CatalogFile), []byte("garbage"), 0o600))
		must(t, Repair(t.Context(), c.path, storage.Remedies{AcceptLoss: true, Say: t.Logf}))
	}
	s.wantContent(want)
	checked, err := Check(t.Context(), killed.path)
	if must(t, err); !strings.Contains(fmt.Sprint(checked.Notes), "the uploads since that backup are lost") {
		t.Errorf("a check gave %+v", checked)
	}
}
