package query_test

import (
	"fmt"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// TestBitmapsFollowUploadsAndSteps has each query start from the bitmaps of the one before.
func TestBitmapsFollowUploadsAndSteps(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{FileBytes: 64 << 10}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT)", "INSERT INTO t SELECT range, 1 FROM range(20000)")
	h.Flush(manifest.Authority)
	h.Run("ALTER TABLE t ADD note TEXT", "INSERT INTO t VALUES (0, 1, 'one file is now wider')")
	h.Flush(manifest.Authority)
	h.Run("INSERT INTO t (k, v) SELECT range, 2 FROM range(0, 20000, 10)", "DELETE FROM t WHERE k % 10 = 1")
	h.Flush(manifest.Sorted)

	check := func(want string) {
		t.Helper()
		a := h.Query("SELECT count(*), sum(v), count(*) FILTER (k = 19990), (SELECT sum(v) FROM t WHERE k BETWEEN " +
			"15000 AND 15002) FROM t")
		if fmt.Sprint(a.Rows) != want {
			t.Fatalf("got %v, want %s", a.Rows, want)
		}
	}
	check("[[18000,20000,1,3]]")
	h.Run("INSERT INTO t (k, v) VALUES (15000, 10), (15001, 10), (15002, 10)")
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged, manifest.Authority} {
		check("[[18001,20027,1,30]]")
		h.Flush(stage)
	}
	h.Run("DELETE FROM t WHERE k % 10 = 2")
	h.Flush(manifest.Sorted)
	check("[[16001,18018,1,20]]")
}

// A merge takes the bitmaps from the older updates, while a newer run, which deletes their rows, still has them.
func TestDeletesOutlastBitmaps(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT)",
		"INSERT INTO t SELECT range, 1 FROM range(20000)")
	h.Flush(manifest.Authority)
	h.Run("INSERT INTO t SELECT range, 2 FROM range(0, 20000, 10)")
	h.Flush(manifest.Sorted)
	older := h.Seq()
	// a DELETE would read the table, and have it marked too soon
	h.Run("INSERT INTO t (k, _op) SELECT range, 'delete' FROM range(0, 20000, 10)")
	h.Flush(manifest.Sorted)
	h.WantRows("SELECT count(*) FROM t", "[18000]")
	h.Must(h.Pipeline().Advance(t.Context(), schedule.Flush(manifest.Merged, older)))
	h.WantRows("SELECT count(*) FROM t", "[18000]")
}
