package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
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

// wantSeries checks each query against the engine, and that package series has answered just those that it should.
func wantSeries(l *timeline, queries map[string]bool) {
	for sql, want := range queries {
		request := query.Request{SQL: sql, Unpruned: true}
		whole, wholeErr := l.Try(request)
		request.Unpruned = false
		got, err := l.Try(request)
		slices.Sort(got.Rows)
		slices.Sort(whole.Rows)
		switch {
		case fmt.Sprint(err) != fmt.Sprint(wholeErr) || !slices.Equal(got.Rows, whole.Rows):
			l.T.Errorf("%s\n got %.300s, %v\nwant %.300s, %v", sql, got.Rows, err, whole.Rows, wholeErr)
		case err == nil && (got.Answer.Stats.Series != want || !slices.Equal(got.Answer.Columns, whole.Answer.Columns)):
			l.T.Errorf("%s: series is %t, with %v", sql, !want, got.Answer.Columns)
		}
	}
}

func TestEngineFinishesWhatSeriesHasGrouped(t *testing.T) {
	dbtest.Parallel(t)
	l := &timeline{harness: open(t, db.Options{}, "CREATE TABLE t AS SELECT 'h' || range % 3 AS host, "+
		"to_timestamp(range * 100) AS ts, nullif(range % 5, 4) AS k, range AS v FROM range(300)")}
	wantSeries(l, map[string]bool{
		"SELECT sum(v)::BIGINT, round(avg(v)), count(k) FROM t":                                true,
		"SELECT count(*) + 1, coalesce(max(v), -1) FROM t WHERE v < 0":                         true,
		"SELECT upper(u.host), sum(u.v) AS s, s + 1 FROM t u GROUP BY host, k":                 true,
		"SELECT DISTINCT count(*) FROM t GROUP BY date_trunc('hour', ts)":                      true,
		"SELECT k FROM t WHERE v IN (1, 6, 7) GROUP BY k HAVING count(*) > 1":                  true,
		"SELECT host, k FROM t GROUP BY ALL ORDER BY sum(v) DESC LIMIT 2 OFFSET 1":             true,
		"SELECT host, k FROM t GROUP BY 1, 2 QUALIFY rank() OVER (ORDER BY max(v)) = 2":        true,
		"SELECT k, median(k) + count(*) FROM t GROUP BY k":                                     false,
		"SELECT k, count(DISTINCT k), sum(1), count(*) FILTER (k > 1) FROM t GROUP BY k":       false,
		"SELECT date_trunc('hour', ts), minute(ts), count(*) + 0 FROM t GROUP BY ALL":          false,
		"SELECT count(*) + 0 FROM t GROUP BY date_trunc('day', ts), date_trunc('hour', ts)":    false,
		"SELECT k, count(*) + 0 FROM t GROUP BY ROLLUP (k)":                                    false,
		"SELECT k AS v, count(*) + 0 FROM t GROUP BY k ORDER BY max(v) LIMIT 1":                false,
		"SELECT count(*) + (SELECT max(1)), now() = current_timestamp FROM t WHERE ts < now()": false,
		"SELECT sum(v) OVER () FROM t":                                                         false,
	})
	const small = "SELECT sum(v)::TINYINT FROM t WHERE v < "
	wantSeries(l, map[string]bool{small + "5": true})
	wantSeries(l, map[string]bool{small + "50": true}) // which fails
}

func TestSeriesReadsPathsFromColumnsAndDocuments(t *testing.T) {
	dbtest.Parallel(t)
	const rows = `SELECT range AS k, json_object('s', 's' || range % 3, 'b', range % 2 = 0, 'f', range / 4, ` +
		`'o', {'n': nullif(range % 7, 0)}, 'odd', if(range = 9, '"7"', '5')::JSON) AS j FROM range`
	l := &timeline{harness: open(t, db.Options{}, "CREATE TABLE t AS "+rows+"(100)")}
	l.Flush(manifest.Sorted)
	l.Run("INSERT INTO t " + rows + "(20)") // too few for columns
	l.Flush(manifest.Sorted)
	l.Run("INSERT INTO t "+rows+"(5)", "INSERT INTO t VALUES (0, NULL), (0, '[1]'), (0, '{\"o\":5}')")
	wantSeries(l, map[string]bool{
		"SELECT (j->'o'->>'n')::BIGINT, sum((j->>'f')::DOUBLE) FROM t WHERE (j->>'b')::BOOLEAN GROUP BY 1": true,
		"SELECT j->>'s' AS s, round(avg((j->>'$.o.n')::DOUBLE), 2) FROM t GROUP BY s":                      true,
		"SELECT *, j->>'b', j->>'none' FROM t WHERE (j->>'s') = 's1' AND (j->>'$.o.n')::BIGINT > 2":        true,
		"SELECT j->>'odd', count(*) FROM t GROUP BY ALL":                                                   true,
		"SELECT sum((j->>'odd')::BIGINT) FROM t":                                                           false,
		"SELECT j->>'f' FROM t":                                                                            false,
		"SELECT j->>'o' FROM t":                                                                            false,
		"SELECT j->>'/s' FROM t":                                                                           false,
		"SELECT k, j->>'s' AS j FROM t WHERE (j->>'s') = 's1'":                                             false,
	})
}

func TestSeriesQueriesShareAQuarterOfTheMemory(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Query: query.Options{MemoryBytes: 64 << 20}},
		"CREATE TABLE t AS SELECT repeat('x', 10000) AS words FROM range(1000)")
	request := query.Request{SQL: "SELECT words FROM t"}
	h.Query(request.SQL)
	held, err := h.Exec(t.Context(), request, 0)
	h.Must(err)
	if !held.Answer.Stats.Series || h.Query(request.SQL).Answer.Stats.Series {
		t.Error("just the first of two answers of 10 MB should be a series query's")
	}
	held.Close()
	if !h.Query(request.SQL).Answer.Stats.Series {
		t.Error("a closed answer has kept its memory")
	}
}

// Ids that are far apart all try the same slot first.
func TestSeriesGroupsManyRowsByNumbers(t *testing.T) {
	dbtest.Parallel(t)
	l := &timeline{harness: open(t, db.Options{}, "CREATE TABLE t AS SELECT range AS v, range % 2 = 0 AS b, "+
		"nullif(range * 7919 % 5000 - 9, 0) * 1048576 AS id, range % 9 || 'x' AS word FROM range(70000)")}
	l.Flush(manifest.Sorted)
	l.Run("INSERT INTO t FROM t WHERE v < 3000")
	wantSeries(l, map[string]bool{
		"SELECT id, sum(v), min(v) FROM t GROUP BY id ORDER BY 2 DESC, 1 LIMIT 10": true,
		"SELECT b, id, max(v) + count(id) FROM t WHERE v > 9 GROUP BY ALL":         true,
		"SELECT word, count(*) FROM t GROUP BY word":                               false,
	})
}

func TestSeriesKeepsOnlyTheFirstRowsOfAnOrder(t *testing.T) {
	dbtest.Parallel(t)
	// These are more bytes than a series query may hold.
	l := &timeline{harness: open(t, db.Options{}, "CREATE TABLE t AS SELECT nullif(range * 7919 % 1000, 3) AS k, "+
		"range AS v, repeat('x', 4000) || range AS wide FROM range(5000)")}
	l.Flush(manifest.Sorted)
	wantSeries(l, map[string]bool{
		"SELECT * FROM t ORDER BY k, v DESC LIMIT 12":              true,
		"SELECT * FROM t ORDER BY k DESC NULLS FIRST, v LIMIT 300": true,
	})
}
