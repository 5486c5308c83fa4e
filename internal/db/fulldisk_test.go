package db_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

var smallDisk = flag.String("small-disk", "",
	"an empty file system of about 64 MB, which a test fills to its last byte")

// inReserve is a disk that takes writes, but has only its reserve left.
var inReserve = &disk.Space{Free: 1 << 20, Total: 1 << 30}

// TestFullDisk has the writes fail unforeseen, as under a quota, unless it is given a real disk to fill.
func TestFullDisk(t *testing.T) {
	dbtest.Parallel(t)
	fs := &disktest.FS{}
	h := open(t, db.Options{Store: storage.Options{FS: fs}})
	fill := func() {
		fs.Intercept(func(op disktest.Op, _ string) error {
			return map[disktest.Op]error{disktest.Write: syscall.ENOSPC}[op]
		})
	}
	free := func() { fs.Intercept(nil) }
	if *smallDisk != "" {
		h.Dir = filepath.Join(*smallDisk, "data")
		h.Reopen()
		filler := filepath.Join(*smallDisk, "filler")
		fill = func() {
			f, err := os.OpenFile(filler, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
			for h.Must(err); err == nil; {
				_, err = f.Write(make([]byte, 1024))
			}
			h.Must(f.Close())
		}
		free = func() { h.Must(os.Remove(filler)) }
	}
	h.Run("CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT, j JSON)",
		"INSERT INTO t VALUES (-1, 'old', NULL), (0, 'old', NULL)")
	h.Flush(manifest.Authority)
	fill() // before the log has a segment
	h.Refuse("CREATE TABLE u (k BIGINT)", refusal.Unavailable, "no space left")
	h.Reopen()
	free()
	// These rows fill several pages, and a key comes twice in one upload.
	h.Run("INSERT INTO t SELECT i, md5(i::TEXT), to_json([i]) FROM range(50000) r(i)",
		"INSERT INTO t VALUES (7, 'first', NULL), (7, 'last', '{}')")
	h.Send(db.UploadOptions{}, "t", `{"k": -1, "_op": "delete"}`)
	for range 2 {
		fill()
		h.Refuse("INSERT INTO t VALUES (-2, 'refused', NULL)", refusal.Unavailable, "disk")
		if err := h.Pipeline().Flush(t.Context(), manifest.Sorted); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("a sort gave %v", err)
		}
		h.WantRows("SELECT count(*), count(*) FILTER (a.v = md5(k::TEXT) AND b.j->>0 = k::TEXT) FROM t a JOIN "+
			"t b USING (k)", "[50000,49999]")
		h.WantRows("FROM t WHERE k = 7 OR v = 'old'", `[7,"last",{}]`)
		tx := h.Begin(access.Grant{})
		_, err := tx.Exec(t.Context(), query.Request{SQL: "INSERT INTO t (k) VALUES (-2)"}, 0)
		h.Must(err)
		_, err = tx.Exec(t.Context(), query.Request{SQL: "FROM t"}, 0)
		h.WantRefusal(err, refusal.Unavailable, "no space left")
		tx.Close()
		h.Shut()
		fill()
		h.Reopen()
	}
	free()
	h.Run("INSERT INTO t VALUES (-3, 'taken', NULL)")
	h.Flush(manifest.Authority)
	h.WantRows("SELECT count(*), min(k) FROM t", "[50001,-3]")
}

func TestReserveIsForMakingRoom(t *testing.T) {
	dbtest.Parallel(t)
	fs := &disktest.FS{}
	h := open(t, db.Options{Store: storage.Options{FS: fs}}, "CREATE TABLE t (v TEXT)", "CREATE TABLE old (k BIGINT)")
	first := db.UploadOptions{Source: "a", Stream: "s", Batch: 1}
	h.Send(first, "t", "v\nneedle")
	fs.SetSpace(inReserve)
	h.Refuse("INSERT INTO t VALUES ('b')", refusal.Unavailable, "disk is full")
	if !h.Send(first, "t", "v\nneedle").Duplicate {
		t.Error("a retry was not recognised")
	}

	segment := filepath.Join(h.Dir, "log", fmt.Sprintf("%020d.log", 1))
	content, err := os.ReadFile(segment)
	h.Must(err)
	h.Must(os.WriteFile(segment, []byte(strings.Replace(string(content), "needle", "noodle", 1)), 0o600))
	h.Refuse("FROM t", refusal.Internal, filepath.Base(segment))
	h.Must(os.WriteFile(segment, content, 0o600))
	h.WantRows("FROM t", `["needle"]`)
	scratch, err := os.ReadDir(filepath.Join(h.Dir, "scratch"))
	if err != nil || len(scratch) > 0 {
		t.Errorf("the query wrote %v, %v", scratch, err)
	}

	h.Run("DROP TABLE old")
	h.Flush(manifest.Authority)

	// Beyond the reserve, there has to be room to sort what is taken.
	fs.SetSpace(&disk.Space{Free: 128<<20 + 1000, Total: 1 << 40})
	_, err = h.Upload(db.UploadOptions{}, "t", "v"+strings.Repeat("\n"+strings.Repeat("x", 1<<20), 6))
	h.WantRefusal(err, refusal.Unavailable, "disk is full")
	h.Send(db.UploadOptions{}, "t", "v\n"+strings.Repeat("x", 1000))
	h.Refuse("INSERT INTO t VALUES ('c')", refusal.Unavailable, "disk is full")
	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t VALUES ('c')")
}
