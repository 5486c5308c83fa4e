package db_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

const (
	readingsTable = `CREATE TABLE readings (host TEXT, time TIMESTAMPTZ, v DOUBLE, n BIGINT, cost DECIMAL(9,2),
		tag TEXT, doc JSON) WITH (source = 'host', time = 'time')`
	hourlyView = `CREATE MATERIALIZED VIEW hourly AS
		SELECT host, date_trunc('hour', time) AS hour, count(*) AS rows, avg(v) AS mean FROM readings GROUP BY ALL`
)

// addReadings adds so many rows of four hosts, a step apart.
func (h *harness) addReadings(rows int, from string, step time.Duration) {
	h.Run(fmt.Sprintf(`INSERT INTO readings (host, time, v, n) SELECT 'h' || range %% 4,
		TIMESTAMPTZ '%s' + to_microseconds(range * %d), range %% 100, range FROM range(%d)`,
		from, step.Microseconds(), rows))
}

// beside runs a query with rollups and from all rows, and returns which rollups it has read.
func (h *harness) beside(request query.Request) []string {
	h.T.Helper()
	request.Report = dbtest.ListAll
	got, err := h.Try(request)
	again, _ := h.Try(request) // which may be a series query
	request.Unpruned = true
	want, wantErr := h.Try(request)
	if err != nil || wantErr != nil {
		h.T.Fatalf("%s: %v, and from all rows %v", request.SQL, err, wantErr)
	}
	slices.Sort(got.Rows)
	slices.Sort(want.Rows)
	slices.Sort(again.Rows)
	if !slices.Equal(again.Rows, got.Rows) || !slices.Equal(again.Answer.Stats.Rollups, got.Answer.Stats.Rollups) {
		h.T.Fatalf("%s in %q, again by %v\n got %.600s\nwant %.600s", request.SQL, request.TimeZone,
			again.Answer.Stats.Rollups, fmt.Sprint(again.Rows), fmt.Sprint(got.Rows))
	}
	if !slices.Equal(got.Rows, want.Rows) || !slices.Equal(got.Answer.Columns, want.Answer.Columns) {
		h.T.Fatalf("%s in %q, by %v\n got %.600s %v\nwant %.600s %v", request.SQL, request.TimeZone,
			got.Answer.Stats.Rollups, fmt.Sprint(got.Rows), got.Answer.Columns,
			fmt.Sprint(want.Rows), want.Answer.Columns)
	}
	if !reflect.DeepEqual(got.Answer.Report.Public(), want.Answer.Report.Public()) {
		h.T.Errorf("the report of %s\n got %s\nwant %s", request.SQL,
			dbtest.JSON(got.Answer.Report.Public()), dbtest.JSON(want.Answer.Report.Public()))
	}
	if again.Answer.Stats.Series && again.Answer.Stats.Rollups != nil {
		return append(got.Answer.Stats.Rollups, "series")
	}
	return got.Answer.Stats.Rollups
}

// The parts of TestRollupsChangeNoAnswer's queries. The first of each list are those that some rollup serves.
var (
	rollupKeys = []string{
		"host", "r.host", "upper(host)", "date_trunc('hour', time)", "date_trunc('day', r.time)", "time::DATE",
		"time_bucket(INTERVAL 2 HOUR, time)", "date_trunc('month', time)", "hour(time)", "dayofweek(time)",
		"floor(epoch(time) / 7200) * 7200", "date_trunc('day', time AT TIME ZONE 'Europe/Paris')",
		"time_bucket(INTERVAL 1 DAY, time, 'America/New_York')", "hour(time AT TIME ZONE 'Asia/Tokyo')",
		// These are rare.
		"time_bucket(INTERVAL 15 MINUTE, time)", "lower(tag)", "doc->>'kind'", "tag",
		"time_bucket(INTERVAL 90 MINUTE, time)",
		"date_trunc('minute', time)", "(time AT TIME ZONE 'Asia/Kathmandu')::DATE", "n % 3",
		"time_bucket(INTERVAL 1 HOUR, time, TIMESTAMPTZ '2000-01-01 00:10:00Z')",
		"date_trunc('hour', time + INTERVAL 1 MINUTE)",
	}
	rollupItems = []string{
		"count(*)", "count(v)", "sum(v)", "avg(r.v)", "min(v)", "max(n)", "sum(n)", "round(avg(n), 9)", "sum(cost)",
		"round(avg(cost), 9)", "round(stddev(v), 6)", "round(var_pop(v), 6)", "arg_max(tag, n)", "max(v) - min(v)",
		"count(*) FILTER (v > 10)", "sum(v) FILTER (host = 'h1')", "count(DISTINCT host)", "min(host)",
		"completeness()",
		"rank() OVER (ORDER BY sum(v))", "bool_or(v > 20)",
		// These are rare.
		"max(time)", "count(*) FILTER (v > 11)", "count(DISTINCT tag)", "median(v)", "sum(length(host))", "count(host)",
		"arg_min(tag, n)", "sum(v) FILTER (time > '2026-03-29 00:10:00Z')", "geomean(length(host))::FLOAT", "sum(1)",
	}
	rollupConditions = []string{
		"true", "host = 'h1'", "r.host IN ('h0', 'h2')", "host LIKE '%1' OR host > 'h2'",
		"time >= '2026-03-29 00:00:00Z'",
		"time > '2026-03-28 22:10:00Z'", "time BETWEEN '2026-03-28 13:00:00' AND '2026-03-29 11:59:59.999999'",
		"time <= $1", "time > now() - INTERVAL 1 DAY", "time < now() - INTERVAL 1 MONTH + INTERVAL 27 DAY",
		"date_trunc('hour', time) >= '2026-03-29 03:30:00Z'", "hour(time) < 9",
		"host IN (SELECT name FROM hosts WHERE rack = 'a')",
		"time::DATE = '2026-03-29'", "date_trunc('day', time) < '2026-03-29 01:00:00Z'",
		// These are rare.
		"n > 0", "v > 10", "time IS NULL", "time <> '2026-03-29 00:00:00Z'",
		"time > '2026-03-29 00:10:00Z' OR host = 'h1'",
		"EXISTS (FROM hosts WHERE name = host AND weight < v)",
		"list_any_value(list_transform([host], lambda tag: lower(tag))) = 'h1'",
	}
	rollupJoins = []string{
		"", "", "", "JOIN hosts ON name = host", "LEFT JOIN hosts ON name = host AND rack = 'a'",
		"JOIN owners USING (host)",
		"SEMI JOIN hosts ON name = host", ", hosts",
		// These are rare.
		"RIGHT JOIN hosts ON name = host", "JOIN hosts ON weight > v", "FULL JOIN owners USING (host)",
	}
)

// randomSeries is for the totals that the server merges itself.
func randomSeries(r *rand.Rand) query.Request {
	keys := dbtest.Pick(r, "", "host,", "host, date_trunc('hour', time),", "time_bucket(INTERVAL 6 HOUR, time),")
	return query.Request{SQL: fmt.Sprintf("SELECT %s %s, %s FROM readings r WHERE %s AND %s GROUP BY ALL", keys,
		dbtest.Pick(r, rollupItems[:7]...), dbtest.Pick(r, "count(*)", "round(avg(n), 6)", "completeness()"),
		dbtest.Pick(r, rollupConditions[:3]...), dbtest.Pick(r, append(rollupConditions[4:7:7], "n > 0", "true")...))}
}

func randomTotals(r *rand.Rand) query.Request {
	pick := func(from []string, usual int) string {
		if r.IntN(12) == 0 {
			return from[r.IntN(len(from))]
		}
		return from[r.IntN(usual)]
	}
	var items []string
	for range r.IntN(3) {
		items = append(items, pick(rollupKeys, 14))
	}
	keys, join := len(items), pick(rollupJoins, 8)
	if strings.Contains(join, "hosts") && !strings.Contains(join, "SEMI") && r.IntN(2) == 0 {
		items, keys = append(items, "rack"), keys+1
	}
	for range 1 + r.IntN(3) {
		items = append(items, pick(rollupItems, 21))
	}
	sql := fmt.Sprintf("SELECT %s FROM readings r %s WHERE (%s) AND (%s)",
		strings.Join(items, ", "), join, pick(rollupConditions, 15), dbtest.Pick(r, "true", pick(rollupConditions, 15)))
	if places := []string{"1", "2", "3"}[:keys]; keys > 0 {
		sql += " GROUP BY " + fmt.Sprintf(dbtest.Pick(r, "%s", "%s", "%s", "ROLLUP (%s)"), strings.Join(places, ", "))
	}
	request := query.Request{SQL: sql + dbtest.Pick(r, "", "", " HAVING count(*) > 20")}
	if strings.Contains(sql, "$1") {
		request.Params = []schema.Value{schema.TimeValue(dbtest.Instant("2026-03-29T07:20:00Z").Time())}
	}
	request.TimeZone = dbtest.Pick(r, "", "", "Europe/Paris", "Asia/Kolkata", "Australia/Lord_Howe")
	request.Now = dbtest.Instant("2026-03-29T20:41:00Z").Time()
	return request
}

// TestRollupsChangeNoAnswer has random queries give the rows, columns and reports that they give from all rows.
// The rows are around a change of the clocks, and some are from when zones had odd offsets.
func TestRollupsChangeNoAnswer(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{Store: storage.Options{FileBytes: 16 << 10}}, readingsTable,
			"CREATE TABLE hosts (name TEXT, rack TEXT, weight DOUBLE)", "CREATE TABLE owners (host TEXT, owner TEXT)",
			"INSERT INTO hosts VALUES ('h0', 'a', 5), ('h1', 'a', 9), ('h1', 'b', 20), ('h9', 'c', 1)",
			"INSERT INTO owners VALUES ('h0', 'x'), ('h2', 'y'), ('h2', 'z'), ('h7', 'z')",
			`CREATE MATERIALIZED VIEW hourly AS SELECT host, date_trunc('hour', time) AS hour, count(*) AS a,
				stddev(v) AS b,
				sum(n) AS c, avg(cost) AS d, arg_max(tag, n) AS e, count(*) FILTER (v > 10) AS f, bool_or(v > 20) AS g
				FROM readings GROUP BY ALL`,
			`CREATE MATERIALIZED VIEW kinds AS SELECT lower(tag) AS tag, doc->>'kind' AS kind, rack,
				time_bucket(INTERVAL 15 MINUTE, time) AS quarter, count(*) AS a, avg(v) AS b
				FROM readings JOIN hosts ON name = host GROUP BY ALL`,
			`CREATE MATERIALIZED VIEW positive AS
				SELECT host, count(*) AS a, sum(v) AS b FROM readings WHERE n > 0 GROUP BY 1`)
		h.SetClock(dbtest.Instant("2026-03-30T00:00:00Z").Time())
		used, serial := map[string]int{}, 0
		for round := range 6 {
			var rows strings.Builder
			for range 400 {
				start := dbtest.Pick(r, "2026-03-28T12:00:00Z", "2026-03-29T00:00:00Z", "1911-03-10T12:00:00Z")
				at := dbtest.Instant(start).Time().Add(time.Duration(r.IntN(24*12)) * 5 * time.Minute)
				serial++
				row := map[string]any{
					"host": fmt.Sprint("h", r.IntN(4)), "time": at.Add(time.Duration(r.IntN(3)-1) * time.Microsecond),
					"v": float64(r.IntN(100)) / 4, "n": serial * dbtest.Pick(r, 1, -1),
					"tag":  dbtest.Pick(r, "a", "A", "b"),
					"cost": json.Number(fmt.Sprintf("%d.%02d", r.IntN(9), r.IntN(100))),
					"doc":  map[string]any{"kind": r.IntN(2)},
				}
				delete(row, dbtest.Pick(r, "time", "v", "cost", "tag", "doc", "", "", "", "", "", ""))
				rows.WriteString(dbtest.JSON(row) + "\n")
			}
			h.Send(db.UploadOptions{}, "readings", rows.String())
			if round == 4 {
				h.Run("DELETE FROM readings WHERE host = 'h3' AND n % 5 = 0 AND time > '2026-03-29 12:00:00Z'")
			}
			if round%2 == 0 {
				h.Flush([]manifest.Stage{manifest.Authority, manifest.Authority, manifest.Sorted}[round/2])
			}
			for range 25 {
				views := h.beside(dbtest.Pick(r, randomTotals, randomTotals, randomTotals, randomSeries)(r))
				used[strings.Join(views, ",")]++
			}
		}
		for _, sql := range []string{
			"FROM kinds WHERE quarter BETWEEN '2026-03-29 00:10:00Z' AND '2026-03-29 07:00:00Z'",
			"SELECT host, sum(v) AS v FROM readings r WHERE r.n > 0 AND host <> 'h0' GROUP BY host " +
				"HAVING v > 0 ORDER BY v",
			"SELECT host, sum(v), max(b) FROM positive JOIN readings USING (host) WHERE v > 3 GROUP BY 1",
		} {
			used[strings.Join(h.beside(query.Request{SQL: sql}), ",")]++
		}
		if used["hourly"] < 30 || used["hourly,series"] < 5 || used["kinds"] < 1 || used["positive"] < 2 ||
			used[""] < 10 {
			t.Errorf("the queries have read %v", used)
		}
	})
}

func TestGroupingByAllOfNoColumnKeepsEachRow(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, readingsTable, hourlyView)
	h.addReadings(100, "2006-03-10 00:00:00Z", time.Second)
	for _, items := range []string{"1", "count(*) OVER ()", "'a', 1 + 1"} {
		h.WantRows("SELECT count(*) FROM (SELECT "+items+" FROM readings GROUP BY ALL)", "[100]")
	}
	if used := h.beside(query.Request{SQL: "SELECT 1, upper(host) FROM readings GROUP BY ALL"}); used == nil {
		t.Error("a query that has a key reads no rollup")
	}
}

func TestNameOfAnAliasAndAColumnMeansTheSameThroughARollup(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, readingsTable, hourlyView,
		"CREATE MATERIALIZED VIEW negated AS SELECT -n AS k, count(*) FROM readings GROUP BY 1")
	h.addReadings(4, "2006-03-10 00:00:00Z", time.Hour)
	const means = "SELECT host, avg(v) AS v FROM readings GROUP BY host "
	const negated = "SELECT -n AS n, count(*) FROM readings GROUP BY 1 "
	for _, sql := range []string{
		means + "ORDER BY v + 1", means + "QUALIFY rank() OVER (ORDER BY v) = 1", negated + "ORDER BY n + 1",
	} {
		h.Refuse(sql, refusal.BadSQL, "must appear in the GROUP BY")
	}
	for _, sql := range []string{
		means + "HAVING v + 1 > 2 ORDER BY v DESC LIMIT 1", negated + "HAVING -n > 1", negated + "ORDER BY -n LIMIT 1",
		"SELECT min(host) AS tag FROM readings GROUP BY host ORDER BY tag COLLATE NOCASE LIMIT 1",
	} {
		if h.beside(query.Request{SQL: sql}) == nil {
			t.Errorf("%s reads no rollup", sql)
		}
	}
}

// The partials of a view with a condition are made by the engine.
func TestPartialsAreTheSameWithoutTheEngine(t *testing.T) {
	dbtest.Parallel(t)
	const totals = `SELECT tag, time_bucket(INTERVAL 7 HOUR, time), count(*), count(v), sum(v), min(v), max(n), sum(n),
		round(stddev(v), 6), round(var_pop(n % 7), 6), approx_quantile(v, 0.9), approx_quantile(n, 0.5) FROM `
	plain := strings.Replace(totals, "n % 7", "small", 1)
	h := open(t, db.Options{}, readingsTable, "ALTER TABLE readings ADD small BIGINT",
		strings.Replace(readingsTable, "readings", "others", 1),
		"CREATE MATERIALIZED VIEW ours AS "+plain+"readings GROUP BY ALL",
		"CREATE MATERIALIZED VIEW engines AS "+totals+"others WHERE host <> '' GROUP BY ALL")
	for _, rows := range []string{
		`SELECT 'h' || range % 3, CASE WHEN range % 1000 > 0 THEN TIMESTAMPTZ '1969-12-30' + to_seconds(range) END,
			nullif(range % 101, 5) / 4, nullif(range * 31 % 5003, 9) - 2500, nullif('t' || range % 4, 't3')
			FROM range(130000)`, // two row groups
		"VALUES ('h0', '2006-01-01', NULL, NULL, 'none')",
		"VALUES ('h0', '2007-01-01', 1, 9223372036854775807, 'large'), ('h0', '2007-01-01', 1, 5, 'large')",
	} {
		h.Run("INSERT INTO others (host, time, v, n, tag) "+rows,
			"INSERT INTO readings SELECT *, n % 7 FROM others EXCEPT ALL FROM readings")
		h.Flush(manifest.Authority)
		got, want := h.Query("FROM ours ORDER BY 1, 2"), h.Query("FROM engines ORDER BY 1, 2")
		if !slices.Equal(got.Rows, want.Rows) || got.Answer.Stats.Rollups == nil || len(got.Rows) < 20 {
			t.Fatalf("got %s\nwant %s", got.Rows, want.Rows)
		}
	}
}

func TestRollupKeepsACollation(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, readingsTable,
		"CREATE MATERIALIZED VIEW tags AS SELECT host, tag COLLATE NOCASE AS t, count(*) FROM readings GROUP BY ALL",
		"INSERT INTO readings (host, tag) VALUES ('h0', 'a'), ('h1', 'A'), ('h1', 'B')")
	h.wantAtEachStage("SELECT count(*) FROM readings GROUP BY tag COLLATE NOCASE ORDER BY 1", "[1] [2]")
	h.WantRows("SELECT count(*) FROM readings WHERE tag COLLATE NOCASE = 'b'", "[1]")
	h.WantRows("SELECT lower(max(tag COLLATE NOCASE)) FROM readings", `["b"]`)
}

func TestRollupKeepsTheSignOfZero(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, f DOUBLE) WITH (source = 'host')",
		"CREATE MATERIALIZED VIEW each_f AS SELECT f, count(*) AS n FROM t GROUP BY ALL",
		"INSERT INTO t VALUES ('h0', '0.0'), ('h0', '-0.0'), ('h0', '-0.0'), ('h0', NULL)")
	const signs = "SELECT f::TEXT, count(*) FROM t GROUP BY 1 ORDER BY 1"
	h.wantAtEachStage(signs, `["-0.0",2] ["0.0",1] [null,1]`)
	if h.Query(signs).Answer.Stats.Rollups == nil {
		t.Error("the rollup was not read")
	}
	h.WantRows("SELECT n FROM each_f ORDER BY 1", "[1] [3]")
}

func TestWhatCannotBeMaterializedIsRefusedWithTheReason(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, readingsTable, hourlyView, "CREATE TABLE hosts (host TEXT, price DOUBLE)",
		"CREATE TABLE events (host TEXT, n BIGINT) WITH (source = 'host')", "CREATE VIEW plain AS FROM readings")
	for sql, reason := range map[string]string{
		"SELECT host, v FROM readings":                                      "no GROUP BY",
		"SELECT 1 AS one FROM readings GROUP BY ALL":                        "no GROUP BY",
		"SELECT min(tag COLLATE NOCASE) FROM readings":                      "cannot take COLLATE",
		"SELECT host, median(v) FROM readings GROUP BY 1":                   "use approx_quantile",
		"SELECT host, count(DISTINCT tag) FROM readings GROUP BY 1":         "use approx_count_distinct",
		"SELECT host, string_agg(tag) FROM readings GROUP BY 1":             "string_agg() cannot be merged",
		"SELECT host, rate(v, time) FROM readings GROUP BY 1":               "rate() cannot be merged",
		"SELECT approx_quantile(v, [0.5, 0.9]) FROM readings":               "one number from 0 to 1",
		"SELECT avg(time) FROM readings":                                    "only numbers can be added up",
		"SELECT count(*) FROM readings WHERE time > now() - INTERVAL 1 DAY": "depends on the clock",
		"SELECT count(*) FROM readings WHERE random() < 0.5":                "random() can give another value",
		"SELECT count(*) FROM readings JOIN events USING (host)":            "reads both readings and events",
		"SELECT sum(v * price) FROM readings JOIN hosts USING (host)":       "only columns of readings",
		"SELECT count(*) FROM hosts LEFT JOIN readings USING (host)":        "on the left of a LEFT JOIN",
		"SELECT count(*) FROM plain":                                        "reads the view plain",
		"SELECT count(*) FROM hitherto.rejects":                             "system table",
		"SELECT max(_seq) FROM readings":                                    "_seq",
		"SELECT max(to_seconds(n)) FROM readings":                           "INTERVAL, which no table can hold",
		"SELECT count(*) FROM readings USING SAMPLE 1%":                     "no sample",
		"SELECT 1": "must read a table",
		"SELECT count(*), (SELECT max(price) FROM hosts) AS highest FROM readings": "subquery only in WHERE",
	} {
		_, err := h.Try(query.Request{SQL: "CREATE MATERIALIZED VIEW v AS " + sql})
		if err == nil || !strings.Contains(err.Error(), "cannot be materialized") ||
			!strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", sql, err, reason)
		}
	}
	for sql, reason := range map[string]string{
		"CREATE MATERIALIZED VIEW v WITH (retain = '1y') AS SELECT count(*) FROM events": "the time option",
		"CREATE MATERIALIZED VIEW v WITH (text = 'a') AS SELECT count(*) FROM events":    "only option",
		"CREATE OR REPLACE MATERIALIZED VIEW hourly AS SELECT count(*) FROM events":      "drop it",
		"CREATE OR REPLACE VIEW hourly AS SELECT 1":                                      "is materialized",
		"REFRESH MATERIALIZED VIEW hourly":                                               "needs no refresh",
		"DROP VIEW hourly":                                                               "use DROP MATERIALIZED VIEW",
		"DROP MATERIALIZED VIEW plain":                                                   "use DROP VIEW",
		"ALTER TABLE readings DROP COLUMN v":                                             "depends on it",
		"SELECT hitherto_sketch_moments(1.0)":                                            "not available",
		"SELECT nothing, count(*) FROM hourly":                                           "nothing",
		"SELECT v, count(*) FROM readings GROUP BY host":                                 "GROUP BY",
	} {
		_, err := h.Try(query.Request{SQL: sql})
		if err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", sql, err, reason)
		}
	}
	h.WantRows("SELECT name FROM hitherto.views WHERE materialized", `["hourly"]`)
}

func (h *harness) partialFiles() []string {
	names, err := filepath.Glob(strings.NewReplacer("[", `\[`, "*", `\*`).Replace(h.Dir) + "/rollups/*")
	h.Must(err)
	return names
}

func (h *harness) rowsRead(sql string) (rows int64, notes string) {
	e, err := h.Explain(h.T.Context(), query.Request{SQL: sql}, 0)
	h.Must(err)
	return e.Tables[0].RowsRead, strings.Join(e.Plan.Notes, " ")
}

// TestRollupReadsNoRowsThatItHasAddedUp also after a restart, and whatever becomes of its files.
func TestRollupReadsNoRowsThatItHasAddedUp(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Alone: true}, readingsTable, hourlyView)
	h.addReadings(500_000, "2006-03-01 00:00:00Z", time.Second)
	h.Flush(manifest.Authority)
	const sql = "SELECT host, date_trunc('day', time), count(*), sum(v) FROM readings GROUP BY ALL"
	if views := h.beside(query.Request{SQL: sql}); !slices.Equal(views, []string{"hourly", "series"}) {
		t.Errorf("it has read %v", views)
	}
	h.Reopen()
	rows, notes := h.rowsRead(sql)
	if rows != 0 || !strings.Contains(notes, "materialized view hourly. Its totals stand for 500000 rows") {
		t.Errorf("it reads %d rows: %s", rows, notes)
	}

	// Only the row group with a dead row is read.
	h.Run("DELETE FROM readings WHERE n = 200003")
	h.beside(query.Request{SQL: sql})
	if _, notes := h.rowsRead(sql); !strings.Contains(notes, "stand for 377120 rows") {
		t.Errorf("after a delete: %s", notes)
	}

	// They are damaged before they are found sound, and then after.
	before := h.partialFiles()
	for _, checked := range []bool{false, true} {
		if h.Reopen(); checked {
			h.rowsRead(sql)
		}
		for _, path := range before {
			h.Must(os.WriteFile(path, []byte("torn by a power cut"), 0o600))
		}
		h.beside(query.Request{SQL: sql})
	}

	_, err := h.Purge(t.Context(), "readings", false)
	h.Must(err)
	if len(before) == 0 || len(h.partialFiles()) >= len(before) {
		t.Errorf("the purge has left %v of %v", h.partialFiles(), before)
	}
}

func TestPartialsAreMadeInTheBackgroundAndGoWithTheirView(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{FileBytes: 16 << 10}}, readingsTable)
	h.addReadings(5000, "2006-03-01 00:00:00Z", time.Minute)
	h.Flush(manifest.Authority)
	for sql, wanted := range []struct {
		sql  string
		some bool
	}{{hourlyView, true}, {"DROP MATERIALIZED VIEW hourly", false}} {
		h.Run(wanted.sql)
		for deadline := time.Now().Add(time.Minute); len(h.partialFiles()) > 0 != wanted.some; {
			if time.Sleep(time.Millisecond); time.Now().After(deadline) {
				t.Fatalf("after statement %d there are %v", sql, h.partialFiles())
			}
		}
	}
}

// TestRowThatFailsInARollupFailsNoOtherQuery has a text that the view cannot cast.
func TestRowThatFailsInARollupFailsNoOtherQuery(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, readingsTable,
		"CREATE MATERIALIZED VIEW sizes AS SELECT host, count(*), sum(tag::INT) FROM readings GROUP BY host",
		"INSERT INTO readings (host, tag) VALUES ('a', '1'), ('a', '2'), ('b', 'many')")
	h.Flush(manifest.Authority)
	h.WantRows("SELECT count(*) FROM readings", "[3]")
	h.WantRows("SELECT sum(tag::INT) FROM readings WHERE host = 'a'", "[3]")
	h.Refuse("FROM sizes", refusal.BadSQL, "many")
	h.Run("DELETE FROM readings WHERE host = 'b'")
	h.WantRows("FROM sizes", `["a",2,3]`)
}

func TestApproximateTotalsAreCloseAndStayAsTheyAre(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, readingsTable, `CREATE MATERIALIZED VIEW spread AS SELECT host, date_trunc('hour', time),
		approx_count_distinct(n), approx_quantile(n, 0.99), stddev(n + 1e12) FROM readings GROUP BY ALL`)
	h.addReadings(50_000, "2006-03-01 00:00:00Z", time.Second)
	const sql = `SELECT approx_count_distinct(n), approx_quantile(n, 0.25), approx_quantile(n, 1),
		round(stddev(n + 1e12), 2) FROM readings`
	first := h.Query(sql).Rows[0]
	var got [4]float64
	h.Must(json.Unmarshal([]byte(first), &got))
	if math.Abs(got[0]/50_000-1) > 0.05 || math.Abs(got[1]-12_500) > 5 || got[2] != 49_999 || got[3] != 14433.9 {
		t.Errorf("got %s", first)
	}
	h.wantAtEachStage(sql, first)
	h.WantRows(sql+" WHERE host = 'nobody'", "[0,null,null,null]")
	// The sketches in tables of expired totals have these hashes.
	h.WantRows("SELECT hash('a')::TEXT, hash(1::BIGINT)::TEXT", `["12561829011207016135","4717996019076358352"]`)
}

func TestRollupOfMetrics(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	var samples []metrictest.Sample
	for i := range 600 {
		series := fmt.Sprintf(`cpu{instance="h%d",mode="m%d"}`, i%2, i%3)
		at := h.Now().UnixMilli() - int64(i)*30_000
		samples = append(samples, metrictest.Sample{Series: series, Millis: at, Value: float64(i)})
	}
	h.WriteMetrics(samples...)
	h.Run(`CREATE MATERIALIZED VIEW modes AS SELECT name, labels->>'mode' AS mode, date_trunc('hour', time) AS hour,
		avg(value) FROM metrics GROUP BY ALL`)
	for range 2 {
		for _, sql := range []string{
			"FROM modes WHERE mode = 'm1'",
			`SELECT instance, max(value), completeness() FROM metrics m WHERE name = 'cpu' AND m.labels->>'mode' <> 'm0'
				AND time > '2006-03-15 17:20:00Z' GROUP BY 1`,
			"SELECT name, count(value) FROM samples GROUP BY 1",
		} {
			if views := h.beside(query.Request{SQL: sql}); len(views) == 0 {
				t.Errorf("%s has read %v", sql, views)
			}
		}
		h.Flush(manifest.Authority)
	}
}
