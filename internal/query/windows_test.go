package query_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// A table that is given its time later has the files that the last release wrote for any: chained, and with no ranges.
func TestOldFilesBecomeWindowsInTheBackground(t *testing.T) {
	dbtest.Parallel(t)
	for _, key := range []string{"", ", PRIMARY KEY (host, ts)"} {
		h := open(t, db.Options{Store: storage.Options{FileBytes: 16 << 10}},
			"CREATE TABLE t (host TEXT, ts TIMESTAMPTZ, v BIGINT"+key+") WITH (source = 'host')",
			"INSERT INTO t SELECT 'h' || range % 10, to_timestamp(range // 10 * 60), range FROM range(10000)")
		h.Flush(manifest.Authority)
		h.Run("ALTER TABLE t SET (time = 'ts')")
		h.Flush(manifest.Sorted)

		const lastHour = "SELECT count(*), sum(v) FROM t WHERE ts >= '1970-01-01 15:40'"
		folds := 0
		h.Must(h.Pipeline().Advance(t.Context(), func(s schedule.State) []schedule.Step {
			h.WantRows(lastHour, "[600,5819700]")
			h.WantRows("SELECT v FROM t WHERE host = 'h3' AND ts = '1970-01-01 00:05'", "[53]")
			steps := schedule.Default(s)
			folds += len(steps)
			return steps
		}))
		e, err := h.Explain(t.Context(), query.Request{SQL: lastHour}, 0)
		h.Must(err)
		skipped := e.Tables[0].Skipped
		if folds < 3 || skipped.Rows < 5000 {
			t.Errorf("with the key %q, %+v are skipped after %d folds", key, skipped, folds)
		}
	}
}
