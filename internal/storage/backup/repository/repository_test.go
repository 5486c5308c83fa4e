package repository_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// harness has a table with 1,000 readings of each hour so far.
type harness struct {
	*dbtest.Harness
	repository.Repository
	hours int
	// spoil changes an archive on its way.
	spoil func([]byte) []byte
}

func open(t *testing.T, place string) *harness {
	h := &harness{Harness: dbtest.Open(t, db.Options{Store: storage.Options{FileBytes: 64 << 10}},
		"CREATE TABLE t (host TEXT, at_time TIMESTAMP, v BIGINT) WITH (source = 'host', time = 'at_time')")}
	var err error
	h.Repository, err = repository.Open(t.Context(), place)
	h.Must(err)
	t.Cleanup(h.Repository.Close)
	return h
}

func (h *harness) grow(hours int) {
	h.Run(fmt.Sprintf("INSERT INTO t SELECT 'm' || range %% 10, "+
		"TIMESTAMP '2006-01-01' + to_milliseconds(3600 * range), hash(range) // 2 FROM range(%d000, %d000)",
		h.hours, h.hours+hours))
	h.hours += hours
	h.Flush(manifest.Authority)
}

func (h *harness) try(verify bool) (repository.Taken, error) {
	h.SetClock(h.Now().Add(time.Hour))
	return h.Take(h.T.Context(), func(ctx context.Context, without []string) (io.ReadCloser, error) {
		var archive bytes.Buffer
		err := h.Backup(ctx, &archive, without...)
		if h.spoil != nil {
			return io.NopCloser(bytes.NewReader(h.spoil(archive.Bytes()))), err
		}
		return io.NopCloser(&archive), err
	}, verify)
}

func (h *harness) take() repository.Taken {
	h.T.Helper()
	taken, err := h.try(false)
	h.Must(err)
	return taken
}

// wantBackups restores each, and takes the hours that they should have.
func (h *harness) wantBackups(hours ...int) {
	h.T.Helper()
	all, err := h.Backups(h.T.Context())
	if h.Must(err); len(all) != len(hours) {
		h.T.Fatalf("there are the backups %v, want %d", all, len(hours))
	}
	for i, e := range all {
		var archive bytes.Buffer
		h.Must(h.Archive(h.T.Context(), &archive, e))
		restored := dbtest.New(h.T, db.Options{})
		_, err := local.Restore(h.T.Context(), &archive, restored.Dir, storage.Options{})
		h.Must(err)
		restored.Reopen()
		restored.WantRows("SELECT count(*), count(DISTINCT v) FROM t", fmt.Sprintf("[%d000,%[1]d000]", hours[i]))
		restored.Shut()
	}
}

func (h *harness) storedFiles() (names []string) {
	for name, err := range h.List(h.T.Context(), "tables/") {
		h.Must(err)
		names = append(names, name)
	}
	return names
}

func growsAndExpires(t *testing.T, place string) {
	h := open(t, place)
	h.grow(400)
	first := h.take()
	h.grow(4)
	second := h.take()
	t.Logf("after 1%% more rows it moved %d bytes of %d", second.Moved, second.Bytes)
	if first.Moved != first.Bytes || second.Moved == 0 || second.Moved > second.Bytes/20 {
		t.Errorf("the backups moved %+v and %+v", first, second)
	}
	h.Run("DROP TABLE t", "CREATE TABLE t (host TEXT, at_time TIMESTAMP, v BIGINT)")
	h.hours = 0
	h.Flush(manifest.Authority)
	h.Run("INSERT INTO t SELECT 'm1', NULL, range FROM range(1000)") // which stays in the log
	h.take()
	h.wantBackups(400, 404, 1)

	h.Must(h.Expire(t.Context(), second.Taken))
	h.wantBackups(404, 1)
	before := len(h.storedFiles())
	h.Must(h.Expire(t.Context(), h.Now().Add(time.Hour)))
	h.wantBackups(1)
	if after := len(h.storedFiles()); after > before/4 {
		t.Errorf("of %d files, %d are left", before, after)
	}
}

func TestInADirectory(t *testing.T) { growsAndExpires(t, filepath.Join(t.TempDir(), "new", "backups")) }

func TestInAFlakyBucket(t *testing.T) {
	backends := clustertest.For(t)
	backends.FlakyS3(t, 0.02, 1)
	_, place, err := backends.NewCluster(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	growsAndExpires(t, place)
}

func TestSpoiledBackupSpoilsNoOther(t *testing.T) {
	dir := t.TempDir()
	h := open(t, dir)
	h.grow(40)
	for want, spoil := range map[string]func([]byte) []byte{
		"cut off": func(b []byte) []byte { return b[:len(b)/2] },
		"damaged": func(b []byte) []byte {
			b[bytes.LastIndex(b, []byte("PAR1"))] ^= 1
			return b
		},
	} {
		h.spoil = spoil
		_, err := h.try(false)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		h.wantBackups()
	}
	h.spoil = nil
	if taken := h.take(); taken.Moved > taken.Bytes/2 {
		t.Errorf("it did not go on from those: %+v", taken)
	}
	h.wantBackups(40)

	files := h.storedFiles()
	h.Must(os.Truncate(filepath.Join(dir, files[0]), 10))
	h.Must(os.Remove(filepath.Join(dir, files[1])))
	err := h.Archive(t.Context(), io.Discard, h.take().Entry)
	if err == nil ||
		!strings.Contains(err.Error(), filepath.Base(files[0])) {
		t.Errorf("a backup with a damaged file gave %v", err)
	}
	taken, err := h.try(true)
	if err != nil || len(taken.Damaged) != 1 {
		t.Errorf("verifying gave %+v, %v", taken, err)
	}
	h.wantBackups(40, 40, 40)
}
