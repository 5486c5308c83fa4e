package query_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// Each file is a piece for some goroutine to read. This test is short enough for the race detector.
func TestSeriesReadsFilesSideBySide(t *testing.T) {
	dbtest.Parallel(t)
	l := &timeline{
		r: rand.New(rand.NewPCG(0, 0)), now: time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC),
		rows: map[string]map[string]int{"series": {}},
	}
	l.harness = open(t, db.Options{},
		"CREATE TABLE series (host TEXT, ts TIMESTAMPTZ, k BIGINT, v BIGINT, f DOUBLE"+timelineTables["series"])
	for range 6 {
		l.Flush(manifest.Sorted)
		l.upload("series")
	}
	for _, sql := range []string{
		"SELECT host, count(*), max(v) FROM series WHERE k > 1 GROUP BY host ORDER BY host",
		"SELECT k, avg(v) FROM series GROUP BY k ORDER BY k",
	} {
		if !l.check(sql).Series {
			t.Errorf("the engine has answered %s", sql)
		}
	}
}
