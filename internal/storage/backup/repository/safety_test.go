package repository_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func (h *harness) wantFailure(want string, err error) {
	h.T.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		h.T.Errorf("got %v, want %q", err, want)
	}
}

// replaceTable leaves none of the old one's files live.
func (h *harness) replaceTable(hours int) {
	h.Run("DROP TABLE t", "CREATE TABLE t (host TEXT, at_time TIMESTAMP, v BIGINT)")
	h.hours = 0
	h.Flush(manifest.Authority)
	h.grow(hours)
}

func lists(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "backups", "*.json"))
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

// A server that has lost its disk comes back empty, and its backups would push out those that can restore it.
func TestPlaceOfAnotherIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h, empty := open(t, dir), open(t, dir)
	h.grow(1)
	h.take()
	_, err := empty.try(false)
	h.wantFailure("another database", err)

	h.Must(os.WriteFile(filepath.Join(dir, "CLUSTER"), []byte("hitherto cluster fleet\n"), 0o600))
	_, err = h.try(false)
	h.wantFailure("a cluster's store", err)
}

func TestLatestIsNotChosenByTheClock(t *testing.T) {
	t.Parallel()
	h := open(t, t.TempDir())
	h.grow(1)
	h.take()
	h.grow(1)
	h.SetClock(h.Now().Add(-48 * time.Hour))
	h.take()
	h.Must(h.Expire(t.Context(), h.Now().Add(72*time.Hour)))
	h.wantBackups(2)
}

// meanwhile is an empty reader that does something when it is read.
type meanwhile func()

func (m meanwhile) Read([]byte) (int, error) {
	m()
	return 0, io.EOF
}

func TestBackupThatExpiresWhileItIsTakenFails(t *testing.T) {
	t.Parallel()
	h := open(t, t.TempDir())
	h.grow(1)
	_, err := h.Take(t.Context(), func(ctx context.Context, _ []string) (io.ReadCloser, error) {
		var archive bytes.Buffer
		err := h.Backup(ctx, &archive)
		return io.NopCloser(io.MultiReader(&archive, meanwhile(func() {
			h.replaceTable(2)
			h.Must(h.Expire(ctx, h.take().Taken))
		}))), err
	}, false)
	h.wantFailure("removed meanwhile", err)
	h.wantBackups(2)
}

func TestNothingExpiresWhileAListCannotBeRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := open(t, dir)
	h.grow(1)
	h.take()
	latest := h.take().Taken
	old, kept := lists(t, dir)[0], lists(t, dir)[1]
	h.Must(os.Rename(kept, kept+".away"))
	h.wantFailure(filepath.Base(kept), h.Expire(t.Context(), latest))
	h.Must(os.Rename(kept+".away", kept))

	// The files that only it names would stay for ever, with any rows that were purged since.
	h.Must(os.Remove(old))
	h.Must(os.Mkdir(old, 0o700))
	h.wantFailure(filepath.Base(old), h.Expire(t.Context(), latest))
	h.Must(os.Remove(old))
	h.Must(h.Expire(t.Context(), latest))
	all, err := h.Backups(t.Context())
	h.Must(err)
	if len(all) != 1 || h.Archive(t.Context(), io.Discard, all[0]) != nil {
		t.Errorf("there are the backups %v, want one that is whole", all)
	}
}

func TestMissingFileIsTold(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := open(t, dir)
	h.grow(1)
	h.take()
	lost := h.storedFiles()[0]
	h.Must(os.Remove(filepath.Join(dir, lost)))
	taken, err := h.try(true)
	if err != nil || len(taken.Damaged) != 1 || taken.Damaged[0] != filepath.Base(lost) {
		t.Errorf("verifying gave %+v, %v", taken, err)
	}
}
