package db_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

const displaced = "has been moved or removed"

var firstBatch = db.UploadOptions{Source: "m1", Stream: "s", Batch: 1}

// openWithRows has a row in a file, and one in the log.
func openWithRows(t *testing.T, options db.Options) *harness {
	h := open(t, options, "CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	h.Flush(manifest.Sorted)
	h.Send(firstBatch, "t", "k\n2")
	return h
}

func (h *harness) wantNothingAcknowledged() {
	h.T.Helper()
	h.Refuse("INSERT INTO t VALUES (-1)", refusal.Unavailable, displaced)
	h.Refuse("CREATE TABLE other (k BIGINT)", refusal.Unavailable, displaced)
	_, err := h.Upload(firstBatch, "t", "k\n2")
	h.WantRefusal(err, refusal.Unavailable, displaced)
	h.WantRefusal(h.Health(), refusal.Unavailable, displaced)
}

// abandon closes a database whose directory is displaced, which may be reported once more.
func (h *harness) abandon() {
	h.T.Helper()
	err := h.Close()
	if h.DB = nil; !errors.Is(err, disk.ErrDisplaced) {
		h.Must(err)
	}
}

// contents returns those of each file below a directory, and when each directory was changed.
func (h *harness) contents(dir string) map[string]string {
	found := map[string]string{}
	h.Must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		h.Must(err)
		info, err := entry.Info()
		h.Must(err)
		content, _ := os.ReadFile(path) // a directory has none
		found[path] = info.ModTime().String() + string(content)
		return nil
	}))
	return found
}

func TestRemovedDirectoryAcknowledgesNothing(t *testing.T) {
	dbtest.Parallel(t)
	for _, pattern := range []string{".", "LOCK", "catalog.sqlite", "log", "log/*", "tables"} {
		h := openWithRows(t, db.Options{})
		names, err := fs.Glob(os.DirFS(h.Dir), pattern)
		h.Must(err)
		h.Must(os.RemoveAll(filepath.Join(h.Dir, names[len(names)-1]))) // an earlier segment may be on its way out
		h.wantNothingAcknowledged()
		h.abandon()
	}
}

func TestDirectoryThatIsPutBackGoesOn(t *testing.T) {
	dbtest.Parallel(t)
	h := openWithRows(t, db.Options{})
	h.Must(os.Rename(h.Dir, h.Dir+".moved"))
	h.wantNothingAcknowledged()
	h.Refuse("FROM t", refusal.Unavailable, displaced)
	rescued, _ := h.restore(h.backup())
	rescued.WantRows("FROM t ORDER BY k", "[1] [2]")

	h.Must(os.Rename(h.Dir+".moved", h.Dir))
	h.Must(h.Health())
	h.Run("INSERT INTO t VALUES (3)")
	h.Reopen()
	h.WantRows("FROM t ORDER BY k", "[1] [2] [3]")
}

func TestServerLeavesAloneWhatIsRestoredToItsPath(t *testing.T) {
	dbtest.Parallel(t)
	old := openWithRows(t, db.Options{Query: query.Options{MemoryBytes: 64 << 20}})
	backup := old.backup()
	old.Run("INSERT INTO t VALUES (3)", "FROM t")
	const spilling = "SELECT range, -range FROM range(5000000) ORDER BY 2"
	unread, err := old.Exec(t.Context(), query.Request{SQL: spilling}, 0)
	old.Must(err)
	unread.Answer.Next()
	if spills, _ := fs.Glob(os.DirFS(old.Dir), "scratch/spill*/*"); len(spills) == 0 {
		t.Error("nothing has spilled")
	}
	old.Must(os.Rename(old.Dir, old.Dir+".moved"))
	_, err = local.Restore(t.Context(), bytes.NewReader(backup), old.Dir, old.Options.Store)
	old.Must(err)
	// As if its own server were running.
	old.Must(os.WriteFile(filepath.Join(old.Dir, "catalog.sqlite-wal"), nil, 0o600))
	before := old.contents(old.Dir)

	old.wantNothingAcknowledged()
	// it is spooled
	old.Refuse("INSERT INTO t SELECT hash(range) // 2 FROM range(800000)", refusal.Unavailable, displaced)
	if err := old.Pipeline().Flush(t.Context(), manifest.Authority); !errors.Is(err, disk.ErrDisplaced) {
		t.Errorf("a flush gave %v", err)
	}
	unread.Close()
	if runtime.GOOS == "linux" {
		_, _ = old.Try(query.Request{SQL: spilling}) // it may fail, but must not spill into the restored one
	}
	old.abandon()
	if !maps.Equal(before, old.contents(old.Dir)) {
		t.Error("the old server has changed the restored directory")
	}
	old.Reopen()
	old.WantRows("FROM t ORDER BY k", "[1] [2]")
	old.Dir += ".moved"
	old.Reopen()
	old.WantRows("FROM t ORDER BY k", "[1] [2] [3]")
}

func TestPartsOfADirectoryMayBeLinks(t *testing.T) {
	dbtest.Parallel(t)
	h := openWithRows(t, db.Options{})
	h.Shut()
	for _, name := range []string{"log", "tables", "scratch"} {
		elsewhere := filepath.Join(t.TempDir(), name)
		h.Must(errors.Join(os.Rename(filepath.Join(h.Dir, name), elsewhere),
			os.Symlink(elsewhere, filepath.Join(h.Dir, name))))
	}
	h.Reopen()
	h.Run("INSERT INTO t VALUES (3)")
	h.WantRows("FROM t ORDER BY k", "[1] [2] [3]")
	h.Flush(manifest.Authority)
	h.WantRows("FROM t ORDER BY k", "[1] [2] [3]")
	h.Shut()
}

func memberLeavesAloneWhatIsAtItsCachesPath(t *testing.T) {
	h := openWithRows(t, db.Options{})
	h.WantRows("FROM t ORDER BY k", "[1] [2]")
	h.Must(os.Rename(h.Dir, h.Dir+".moved"))
	h.Must(os.CopyFS(h.Dir, os.DirFS(h.Dir+".moved")))
	before := h.contents(h.Dir)
	h.wantNothingAcknowledged()
	h.Peer.Run("INSERT INTO t VALUES (3)")
	<-h.CacheLost()
	if h.abandon(); !maps.Equal(before, h.contents(h.Dir)) {
		t.Error("the server has changed another's cache")
	}
	h.Reopen()
	h.WantRows("FROM t ORDER BY k", "[1] [2] [3]")
}
