package watch_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// wantAsQuery compares a new watch's first value with the engine's answer, and returns how often that was run for it.
func (h *harness) wantAsQuery(sql string) (s dbtest.Subscription, runs int64) {
	h.T.Helper()
	runs = -h.Watches().Stats().Runs
	s = h.Subscribe(sql, "", 0)
	runs += h.Watches().Stats().Runs
	got, want := s.Event().Value, h.askEngine(sql, h.Now())
	if problem := differ(sql, got.Rows, want.Rows, 0); problem != "" {
		h.T.Errorf("%s: %s", sql, problem)
	}
	if fmt.Sprint(got.Columns, reported(got.Report)) != fmt.Sprint(want.Answer.Columns, reported(want.Answer.Report)) {
		h.T.Errorf("%s: got %v and %v, want %v and %v",
			sql, got.Columns, reported(got.Report), want.Answer.Columns, reported(want.Answer.Report))
	}
	return s, runs
}

func TestWatchOfAKnownFormStartsWithoutTheEngine(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	for form, values := range map[string][][]any{
		"SELECT sum(n * price) FROM (VALUES ('%s', %v), ('S2', %v)) w(symbol, n) JOIN prices USING (symbol)": {
			{"S1", 1, 2}, {"S3", 0.25, -3}, {"S2", 5_000_000_000, 1}, {"none", 1, 1},
		},
		"SELECT h.symbol, sum(shares * price * rate) FROM holdings h, prices p, fx WHERE owner = '%s' " +
			"AND h.symbol = p.symbol AND fx.currency = p.currency GROUP BY 1": {{"b"}, {"a"}},
		"SELECT sensor, x FROM perimeter WHERE sensor IN ('%s', 's3') AND y < %v": {{"s1", 1}, {"s2", 2.5}},
		"SELECT host, sum(bytes) FROM packets WHERE dst_port = %v GROUP BY 1 HAVING max(took) > %v": {
			{22, 0}, {80, 1.25}, {80, 1.5},
		},
	} {
		for i, own := range values {
			if _, runs := h.wantAsQuery(fmt.Sprintf(form, own...)); (runs == 0) != (i > 0) {
				t.Errorf("%s with %v was run %d times", form, own, runs)
			}
		}
	}
	// These values change the type of a column, leave no term, or cannot be read.
	const volume = "SELECT sum(n * volume) FROM (VALUES ('%s', %v)) w(symbol, n) JOIN prices USING (symbol)"
	for _, own := range [][]any{{"S2", 1}, {"S2", 1.5}, {"none", 2}} {
		s, _ := h.wantAsQuery(fmt.Sprintf(volume, own...))
		h.awaitCompiled(s, func() {})
	}
	h.wantAsQuery("SELECT count(*) FROM packets WHERE dst_port = '22'")
	_, err := h.Watch(t.Context(), watch.Request{SQL: "SELECT count(*) FROM packets WHERE dst_port = 'x'"})
	if err == nil {
		t.Error("a text that is no number was taken")
	}
}

func TestOnlyWatchedRowsAreKept(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{KeptBytes: 5000})
	h.Run("INSERT INTO prices SELECT 'x' || range, 'f', range, 1, 'USD' FROM range(5000)")
	h.Flush(manifest.Authority)
	worth := h.Subscribe("SELECT sum(shares * price) FROM holdings JOIN prices USING (symbol)", "", 0)
	counts := h.Subscribe("SELECT currency, count(*) FROM prices GROUP BY 1", "", 0)
	worth.Want("[[1310]]")
	counts.Want(`[["EUR",2],["USD",5002]]`)
	before := h.Watches().Stats().Queries
	h.Send(db.UploadOptions{Source: "f"}, "prices", "symbol,price,currency\nx1,0,EUR\nS1,11,USD")
	worth.Want("[[1411]]")
	counts.Want(`[["EUR",3],["USD",5001]]`)
	stats := h.Watches().Stats()
	if stats.Queries != before || stats.Compiled != 2 {
		t.Errorf("got %+v", stats)
	}
}

func TestWatchIsCompiledRightAfterABurst(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE jobs (job BIGINT PRIMARY KEY, n BIGINT)", "INSERT INTO jobs VALUES (0, 1)")
	one := h.Subscribe("SELECT sum(n) FROM jobs WHERE job = 0", "", 0)
	all := h.Subscribe("SELECT count(*) FROM jobs", "", 0)
	one.Want("[[1]]")
	all.Want("[[1]]")
	h.Run("INSERT INTO jobs SELECT range, 2 FROM range(200001)")
	one.Want("[[2]]")
	all.Want("[[200001]]")
	for h.Watches().Stats().Compiled < 2 {
		h.Must(t.Context().Err())
		time.Sleep(time.Millisecond)
	}
}

// randomExpression returns a number, made of some others.
func randomExpression(r *rand.Rand, depth int, leaves ...string) string {
	if depth == 0 || r.IntN(5) == 0 {
		return dbtest.Pick(r, append(leaves, dbtest.Pick(r, "2", "0", "-3", "0.5", "1.25", "1e1", "NULL"))...)
	}
	form := dbtest.Pick(r, "(@ + @)", "(@ - @)", "(@ * @)", "(@ / @)", "(@ // 2)", "(@ % -3)", "(- @)", "abs(@)",
		"round(@ / 3, 2)", "floor(@ / 2)", "ceil(@::DOUBLE)", "coalesce(@, @)", "nullif(@, @)", "(@ ^ 2)",
		"sqrt(abs(@))", "CASE WHEN @ > @ OR NOT @ <= 1 THEN @ END", "CASE WHEN @ BETWEEN 0 AND @ THEN @ ELSE @ END",
		"(@ IN (2, @) AND @ IS NOT NULL)::INT")
	for strings.Contains(form, "@") {
		form = strings.Replace(form, "@", "("+randomExpression(r, depth-1, leaves...)+")", 1)
	}
	return form
}

func TestExpressionsAgreeWithTheEngine(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{}, "CREATE TABLE t (g TEXT, i BIGINT, f DOUBLE, d DECIMAL(9, 2))",
			"INSERT INTO t VALUES ('a', 7, 0.5, 1.25), ('a', -3, -2.25, NULL), ('a', 0, NULL, -0.5), "+
				"('b', NULL, 0, 3), ('c', 2, 'NaN', 0), ('c', 5, 1, 9.75), "+
				"('d', -7, 'Infinity', 2), (NULL, 1, 4, 1)")
		compiled := 0
		const queries = 24
		for range queries {
			aggregate := func() string {
				return dbtest.Pick(r, "sum", "avg", "min", "max", "count") +
					"(" + randomExpression(r, 2, "i", "f", "d") + ")" +
					dbtest.Pick(r, "", "", " FILTER (i > 0)", " FILTER (i * 2 <> f)")
			}
			sql := "SELECT g, " + randomExpression(r, 2, aggregate(), aggregate()) + " FROM t GROUP BY g"
			if s, err := h.Watch(t.Context(), watch.Request{SQL: sql}); err == nil { // the engine refuses a few
				own, _ := h.wantAsQuery(sql)
				if is, _ := own.Route(); is {
					compiled++
				}
				s.Close()
			}
		}
		if compiled < queries/3 {
			t.Errorf("only %d were compiled", compiled)
		}
	})
}

func TestHavingTakesAnAliasAsTheEngineDoes(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	h.Send(db.UploadOptions{Source: "a"}, "requests", "status\n200\n503")
	h.wantEngine(h.observe(
		"SELECT status // 100 AS status, count(*) FROM requests GROUP BY 1 HAVING status // 100 = 5"))
}

func TestGroupingByAllOfNothingKeepsTheRows(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	h.request("requests", "a", 0, 1, 0, 2)
	h.wantEngine(h.observe("SELECT 'up' FROM requests GROUP BY ALL"))
}

func TestWatchOfAKnownFormNamesItsOwnColumns(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	for _, form := range []string{
		"FROM requests SELECT count(*) FILTER (WHERE status >= %s)",
		"SELECT count(*) FILTER (path IS DISTINCT FROM host) + count(*) FILTER (WHERE status >= %s) FROM requests",
	} {
		for _, status := range []string{"400", "500"} {
			s := h.Subscribe(fmt.Sprintf(form, status), "", 0)
			if name := s.Want("[[0]]").Columns[0].Name; !strings.Contains(name, status) {
				t.Errorf("%s has the column %s", s.SQL, name)
			}
		}
	}
}

func TestAnswerThatIsTooLargeIsNotDraftedForEachUpload(t *testing.T) {
	h := open(t, db.Options{}, timedTables...)
	large := h.Subscribe("SELECT status, count(*) FROM requests GROUP BY 1", "", 0)
	small := h.Subscribe("SELECT count(*) FROM requests", "", 0)
	large.Want("[]")
	small.Want("[[0]]")
	const groups, uploads = 50_000, 5
	h.Run(fmt.Sprintf("INSERT INTO requests (host, status) SELECT 'a', range FROM range(%d)", groups))
	small.Want(fmt.Sprintf("[[%d]]", groups))
	if e := large.Event(); e.Degraded == "" {
		t.Fatalf("got %+v", e)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range uploads {
		h.Send(db.UploadOptions{Source: "a"}, "requests", "status\n1")
		small.Want(fmt.Sprintf("[[%d]]", groups+i+1))
	}
	runtime.ReadMemStats(&after)
	if each := (after.Mallocs - before.Mallocs) / uploads; each > groups {
		t.Errorf("an upload of one row takes %d allocations", each)
	}
}
