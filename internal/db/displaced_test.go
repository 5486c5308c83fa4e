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
	h.flush(manifest.Sorted)
	h.send(firstBatch, "t", "k\n2")
	return h
}

func (h *harness) wantNothingAcknowledged() {
	h.t.Helper()
	h.refuse("INSERT INTO t VALUES (-1)", refusal.Unavailable, displaced)
	h.refuse("CREATE TABLE other (k BIGINT)", refusal.Unavailable, displaced)
	_, err := h.upload(firstBatch, "t", "k\n2")
	h.wantRefusal(err, refusal.Unavailable, displaced)
	h.wantRefusal(h.Health(), refusal.Unavailable, displaced)
}

// abandon closes a database whose directory is displaced, which may be reported once more.
func (h *harness) abandon() {
	h.t.Helper()
	err := h.Close()
	if h.DB = nil; !errors.Is(err, disk.ErrDisplaced) {
		h.must(err)
	}
}

// contents returns those of each file below a directory, and when each directory was changed.
func (h *harness) contents(dir string) map[string]string {
	found := map[string]string{}
	h.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		h.must(err)
		info, err := entry.Info()
		h.must(err)
		content, _ := os.ReadFile(path) // a directory has none
		found[path] = info.ModTime().String() + string(content)
		return nil
	}))
	return found
}

func TestRemovedDirectoryAcknowledgesNothing(t *testing.T) {
	for _, pattern := range []string{".", "LOCK", "catalog.sqlite", "log", "log/*", "tables"} {
		h := openWithRows(t, db.Options{})
		names, err := fs.Glob(os.DirFS(h.dir), pattern)
		h.must(err)
		h.must(os.RemoveAll(filepath.Join(h.dir, names[0])))
		h.wantNothingAcknowledged()
		h.abandon()
	}
}

func TestDirectoryThatIsPutBackGoesOn(t *testing.T) {
	h := openWithRows(t, db.Options{})
	h.must(os.Rename(h.dir, h.dir+".moved"))
	h.wantNothingAcknowledged()
	h.refuse("FROM t", refusal.Unavailable, displaced)
	rescued, _ := h.restore(h.backup())
	rescued.wantRows("FROM t ORDER BY k", "[1] [2]")

	h.must(os.Rename(h.dir+".moved", h.dir))
	h.must(h.Health())
	h.exec("INSERT INTO t VALUES (3)")
	h.reopen()
	h.wantRows("FROM t ORDER BY k", "[1] [2] [3]")
}

func TestServerLeavesAloneWhatIsRestoredToItsPath(t *testing.T) {
	parallel(t)
	old := openWithRows(t, db.Options{Query: query.Options{MemoryBytes: 64 << 20}})
	backup := old.backup()
	old.exec("INSERT INTO t VALUES (3)", "FROM t")
	const spilling = "SELECT range, -range FROM range(5000000) ORDER BY 2"
	unread, err := old.Exec(t.Context(), query.Request{SQL: spilling}, 0)
	old.must(err)
	unread.Answer.Next()
	if spills, _ := fs.Glob(os.DirFS(old.dir), "scratch/spill*/*"); len(spills) == 0 {
		t.Error("nothing has spilled")
	}
	old.must(os.Rename(old.dir, old.dir+".moved"))
	_, err = local.Restore(t.Context(), bytes.NewReader(backup), old.dir, old.options.Store)
	old.must(err)
	// As if its own server were running.
	old.must(os.WriteFile(filepath.Join(old.dir, "catalog.sqlite-wal"), nil, 0o600))
	before := old.contents(old.dir)

	old.wantNothingAcknowledged()
	old.refuse("INSERT INTO t SELECT hash(range) // 2 FROM range(800000)", refusal.Unavailable, displaced) // it is spooled
	if err := old.Pipeline().Flush(t.Context(), manifest.Authority); !errors.Is(err, disk.ErrDisplaced) {
		t.Errorf("a flush gave %v", err)
	}
	unread.Close()
	if runtime.GOOS == "linux" {
		_, _ = old.try(query.Request{SQL: spilling}) // it may fail, but must not spill into the restored one
	}
	old.abandon()
	if !maps.Equal(before, old.contents(old.dir)) {
		t.Error("the old server has changed the restored directory")
	}
	old.reopen()
	old.wantRows("FROM t ORDER BY k", "[1] [2]")
	old.dir += ".moved"
	old.reopen()
	old.wantRows("FROM t ORDER BY k", "[1] [2] [3]")
}

func TestPartsOfADirectoryMayBeLinks(t *testing.T) {
	h := openWithRows(t, db.Options{})
	h.close()
	for _, name := range []string{"log", "tables", "scratch"} {
		elsewhere := filepath.Join(t.TempDir(), name)
		h.must(errors.Join(os.Rename(filepath.Join(h.dir, name), elsewhere), os.Symlink(elsewhere, filepath.Join(h.dir, name))))
	}
	h.reopen()
	h.exec("INSERT INTO t VALUES (3)")
	h.wantRows("FROM t ORDER BY k", "[1] [2] [3]")
	h.flush(manifest.Authority)
	h.wantRows("FROM t ORDER BY k", "[1] [2] [3]")
	h.close()
}

func memberLeavesAloneWhatIsAtItsCachesPath(t *testing.T) {
	h := openWithRows(t, db.Options{})
	h.wantRows("FROM t ORDER BY k", "[1] [2]")
	h.must(os.Rename(h.dir, h.dir+".moved"))
	h.must(os.CopyFS(h.dir, os.DirFS(h.dir+".moved")))
	before := h.contents(h.dir)
	h.wantNothingAcknowledged()
	h.peer.exec("INSERT INTO t VALUES (3)")
	<-h.CacheLost()
	if h.abandon(); !maps.Equal(before, h.contents(h.dir)) {
		t.Error("the server has changed another's cache")
	}
	h.reopen()
	h.wantRows("FROM t ORDER BY k", "[1] [2] [3]")
}
