package query_test

import (
	"fmt"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Each column takes another way through the writer.
// The engine reads what it wrote, and skips by its bounds, at each stage.
func TestFilesKeepEveryValue(t *testing.T) {
	dbtest.Parallel(t)
	const made = `(SELECT i AS k, NULL::TEXT AS absent, '' AS empty,
		if(i % 7 = 0, NULL, 'v' || i % 5) AS few, md5(i::TEXT) AS many,
		'r' || i // 2 AS outgrown, if(i < 20000, NULL, 'é' || i // 9000) AS late,
			if(i % 50000 = 1, repeat('z', 200000), NULL) AS huge,
		if(i % 3 = 0, NULL, i % 11 = 1) AS flag, [-9223372036854775808,
			9223372036854775807, NULL, 0][i % 4 + 1]::BIGINT AS wide,
		CASE WHEN i = 130000 THEN 'NaN'::DOUBLE WHEN i = 5 THEN '-inf' WHEN i % 2 = 0 THEN '-0' ELSE i / 4 END AS x,
		to_timestamp(i * 86400 - 2e9) AS seen, if(i % 2 = 0, NULL, to_json([i % 3])) AS doc,
		(50 + 20 * sin(i / 50) + hash(i) % 3)::BIGINT AS gauge, gauge::DOUBLE AS whole, 1 + hash(i) / 1e19 AS noise
		FROM range(140000) t(i))`
	h := open(t, db.Options{},
		`CREATE TABLE t (k BIGINT PRIMARY KEY, absent TEXT, empty TEXT, few TEXT,
			many TEXT, outgrown TEXT, late TEXT, huge TEXT,
		flag BOOLEAN, wide BIGINT, x DOUBLE, seen TIMESTAMPTZ, doc JSON, gauge BIGINT, whole DOUBLE, noise DOUBLE)`,
		"INSERT INTO t FROM "+made)
	filters := []string{
		"true", "absent IS NULL AND empty = ''", "few >= 'v4'", "many > 'fff'", "outgrown = 'r69999'", "late IS NULL",
		"late < 'é3'", "huge > 'y'",
		"flag", "wide < 0", "x > 1e300", "x < 0", "x = 0", "seen < '1910-01-01'", "whole = 31",
	}
	const digest = "SELECT count(*), bit_xor(hash(COLUMNS(*)::TEXT, k)) FROM %s WHERE %s"
	var want []string
	for _, filter := range filters {
		want = append(want, h.Query(fmt.Sprintf(digest, made, filter)).Rows[0])
	}
	check := func() {
		t.Helper()
		for i, filter := range filters {
			h.WantRows(fmt.Sprintf(digest, "t", filter), want[i])
		}
	}
	check()
	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t FROM t WHERE k % 1000 = 0") // so that the fold has to read all, and write it again
	h.Flush(manifest.Authority)
	check()
}

// A first load has no versions to resolve, unless it has a key twice.
func TestUnsortedRowsWithAKeyTwice(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (a TEXT, b BIGINT, v BIGINT, PRIMARY KEY (a, b))",
		"INSERT INTO t SELECT 'k' || i % 9, i // 9, 1 FROM range(9000) t(i)")
	h.WantRows("SELECT count(*), sum(v) FROM t", "[9000,9000]")
	h.Run("INSERT INTO t VALUES ('k0', 0, 5)")
	h.WantRows("SELECT count(*), sum(v) FROM t", "[9000,9004]")
	h.Reopen()
	h.WantRows("SELECT count(*), sum(v) FROM t", "[9000,9004]")
}
