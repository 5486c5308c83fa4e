package db_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const timedKeys = "CREATE TABLE t (k BIGINT PRIMARY KEY, seen TIMESTAMPTZ) WITH (time = 'seen')"

// sendKeys sends the keys below a number, each on its day of a month, and then some more rows.
func (h *harness) sendKeys(keys int, day func(k int) int, more string, superseded int64) {
	h.T.Helper()
	text := []byte("k,seen\n")
	for k := range keys {
		text = fmt.Appendf(text, "%d,2006-01-%02d\n", k, day(k))
	}
	if receipt := h.Send(plainly, "t", string(text)+more); receipt.Superseded != superseded {
		h.T.Errorf("got %+v, want %d superseded", receipt, superseded)
	}
}

// The uploads are too large to be judged at once, and large enough to be searched for a key that comes twice.
func TestLargeUploadInNoOrderWinsOnlyIfItsKeysDiffer(t *testing.T) {
	t.Parallel()
	const keys = 1 << 18
	h := open(t, db.Options{Store: storage.Options{SortBytes: 32 << 20}}, timedKeys)
	h.sendKeys(keys, func(k int) int { return 10 - k%2 }, "", 0)
	h.sendKeys(2, func(int) int { return 9 }, "", 1)
	h.sendKeys(keys, func(k int) int { return 20 - k%2 }, "0,2006-01-19\n", 1)
}

// The cache is too small to know any of the keys.
func TestManyRivalsAreFoundInTheLogAndInFiles(t *testing.T) {
	t.Parallel()
	const keys = 20_000
	h := open(t, db.Options{Store: storage.Options{CacheBytes: 1 << 16}}, timedKeys)
	h.sendKeys(keys, func(k int) int { return 20 - k%2*10 }, "", 0)
	h.sendKeys(keys, func(int) int { return 15 }, "", keys/2)
	h.Flush(manifest.Sorted)
	h.sendKeys(keys, func(k int) int { return 14 + k%4 }, "", keys/2)
}

// The mark moves between the reading of an upload's rows and its commit.
func TestSupersededRowsAreNotLateWhereverTheMarkGoes(t *testing.T) {
	t.Parallel()
	for day, want := range map[string]int64{"01": 0, "04": 1, "09": 2} {
		h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, host TEXT, seen TIMESTAMPTZ) "+
			"WITH (source = 'host', time = 'seen')")
		h.Send(from("b"), "t", "k,seen\n1,2006-01-20\n")
		u, err := h.NewUpload(from("a"))
		h.Must(err)
		const rows = "k,seen\n1,2006-01-02\n2,2006-01-03\n3,2006-01-05\n"
		h.Must(u.AddRows("t", format.CSV, charset.UTF8, strings.NewReader(rows)))
		h.Send(db.UploadOptions{Source: "a", Through: new(dbtest.Instant("2006-01-" + day + "T00:00:00Z"))})
		receipt, err := u.Commit(t.Context())
		u.Close()
		h.Must(err)
		h.wantLate(receipt, want)
	}
}

// The second run of each could take a quicker way, on which values are told apart by their bits.
func TestDoublesThatAreEqualAreOneSeries(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{}, "CREATE TABLE t (k DOUBLE, seen TIMESTAMPTZ, n BIGINT) WITH (time = 'seen')")
	h.Send(plainly, "t", "k,seen,n\n0.0,2006-01-01,1\n-0.0,2006-01-02,2\nNaN,2006-01-01,3\n")
	h.Run("INSERT INTO t SELECT -('NaN'::DOUBLE), TIMESTAMPTZ '2006-01-02', 4")
	for range 3 {
		h.WantRows("SELECT DISTINCT ON (k) n FROM t ORDER BY k, seen DESC", "[2] [4]")
		h.WantRows("SELECT arg_max(n, seen) FROM t GROUP BY k ORDER BY 1", "[2] [4]")
		h.WantRows("SELECT count(*) FROM t GROUP BY k", "[2] [2]")
		h.Flush(manifest.Authority)
	}
}
