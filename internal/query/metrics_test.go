package query_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

var metricsNoon = time.Date(2006, 3, 15, 12, 0, 0, 0, time.UTC)

// scrape stores a sample of each series, whose value is the minute past noon at which it is taken.
func (h *harness) scrape(minute int, series ...string) {
	h.T.Helper()
	samples := make([]metrictest.Sample, len(series))
	for i, s := range series {
		samples[i] = metrictest.Sample{
			Series: s, Millis: metricsNoon.UnixMilli() + int64(minute)*60_000, Value: float64(minute),
		}
	}
	h.WriteMetrics(samples...)
}

func openMetrics(t *testing.T) *harness {
	h := open(t, db.Options{})
	h.SetClock(metricsNoon.Add(time.Hour))
	return h
}

func TestConditionsOnMetricsNarrowTheReport(t *testing.T) {
	dbtest.Parallel(t)
	h := openMetrics(t)
	for minute := range 4 {
		h.scrape(minute, "load instance=a job=api", "requests instance=a job=api code=200", "load instance=b job=api")
	}
	h.scrape(1, "load instance=c job=db", "queries instance=c job=db")
	const early = " AND time < '2006-03-15 12:02'"
	for where, want := range map[string]string{
		"name = 'load'" + early:                                      "a b c, 0 others, 1 pending, open",
		"name = 'requests'" + early:                                  "a, 2 others, final, open",
		"name = 'requests'":                                          "a, 2 others, 1 pending, open",
		"name LIKE '%quer%'" + early:                                 "c, 2 others, 1 pending, open",
		"name = 'load' AND labels->>'job' = 'api'" + early:           "a b, 1 others, final, open",
		"labels->>'job' IN ('db', 'web')" + early:                    "c, 2 others, 1 pending, open",
		"(labels->>'code' LIKE '2%' OR name = 'queries')" + early:    "a b c, 0 others, 1 pending, open",
		"name = 'load' AND labels->>'code' = '500'" + early:          "a b c, 0 others, 1 pending, open",
		"name = 'requests' AND labels->>'code' = '500'":              "a, 2 others, 1 pending, open",
		"labels->>'job' = 'api' AND labels->>'code' = '500'" + early: "a b, 1 others, final, open",
		"labels->>'job' = 'api' AND instance <> 'a'" + early:         "b, 1 others, final, open",
		"name = 'none'" + early:                                      ", 3 others, 0 pending, open",
		"name = 'requests' AND instance IN ('b', 'c')" + early:       "b c, 0 others, 1 pending",
		"name = 'requests' AND labels->>'code' IS NULL" + early:      "a, 2 others, final, open",
		"name = 'requests' AND value > length(labels)" + early:       "a, 2 others, final, open",
		"NOT (labels->>'job' = 'api') AND name >= 'load'" + early:    "c, 2 others, 1 pending, open",
		"name = 'requests' AND instance = labels->>'job'" + early:    "a, 2 others, final, open",
		"json_extract_string(labels, '$.job') = 'api'" + early:       "a b, 1 others, final, open",
		"name = 'load' AND (labels->>'job' = 'api' OR value = 1) ":   "a b c, 0 others, 3 pending, open",
	} {
		a := h.Query("SELECT count(*) FROM metrics WHERE " + where)
		r := a.Answer.Report
		got := fmt.Sprintf("%s, %d others, ", strings.Join(slices.Sorted(maps.Keys(a.Listed())), " "), r.Others)
		if r.Final {
			got += "final"
		} else {
			got += fmt.Sprint(r.Pending.Count, " pending")
		}
		if r.Open {
			got += ", open"
		}
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", where, got, want)
		}
	}
	h.WantRows(`SELECT minute(time), count(*), completeness() FROM metrics WHERE name = 'load' AND value < 2
		GROUP BY time ORDER BY 1`, "[0,2,1] [1,3,0.6666666666666666]")
	h.WantRows(`SELECT labels->>'job' AS job, count(*), completeness() FROM metrics WHERE labels->>'job' = 'api'`+
		early+" GROUP BY 1", `["api",6,1]`)
	h.WantRows("SELECT source FROM recency($$ FROM metrics WHERE name = 'queries' $$)", `["c"]`)
	if got := h.Query("FROM series").Listed(); len(got) != 3 {
		t.Errorf("the sources of series are %v", got)
	}

	// One that is expected has sent nothing by which to tell.
	_, err := h.Expect(t.Context(), []string{"d"}, "samples")
	h.Must(err)
	if _, listed := h.Query("FROM metrics WHERE name = 'requests'").Listed()["d"]; !listed {
		t.Error("an expected instance is left out")
	}
}

func TestMetricsIsLikeATable(t *testing.T) {
	dbtest.Parallel(t)
	h := openMetrics(t)
	h.Refuse("FROM metrics", refusal.BadSQL, "no table")
	h.scrape(0, "load instance=a", "disk instance=b")
	h.WantRows("FROM Metrics ORDER BY name LIMIT 1", `["2006-03-15T12:00:00Z","b","disk",{"instance":"b"},0]`)
	h.WantRows("SELECT count(*) FROM metrics WHERE _seq > 0 AND name = 'load'", "[1]")
	h.WantRows("SELECT count(*) FROM metrics m, series s WHERE m.name = 'load' AND s.name = 'disk'", "[1]")
	h.WantRows("WITH series AS (SELECT 1), samples AS (SELECT 2) SELECT count(*) FROM metrics, series", "[2]")
	h.WantRows("DESCRIBE metrics", `["time","TIMESTAMPTZ","NO",""] ["instance","TEXT","NO",""] `+
		`["name","TEXT","NO",""] ["labels","JSON","NO",""] ["value","DOUBLE","NO",""]`)
	rows := h.Query("SHOW TABLES").Rows
	if len(rows) != 3 || !strings.HasPrefix(rows[0], `["metrics","view",`) {
		t.Errorf("the tables are %v", rows)
	}
	h.Refuse("ALTER TABLE metrics SET (retain = '1d')", refusal.BadSQL, "in the table samples")
	h.Refuse("CREATE TABLE metrics (a TEXT)", refusal.BadSQL, "there is a view")
	h.Refuse("FROM metrics WHERE labels->>'job' = 1 + 'x'", refusal.BadSQL, "")

	watch := h.Subscribe("SELECT count(*) FROM metrics WHERE name = 'load'", "", 0)
	watch.Want("[[1]]")
	h.scrape(1, "load instance=b")
	if v := watch.Want("[[2]]"); v.Report.Relevant() != 2 {
		t.Errorf("the watch's report is %+v", v.Report)
	}

	waited := make(chan string)
	go func() {
		a, err := h.Try(query.Request{
			SQL:  "SELECT count(*) FROM metrics WHERE name = 'load' AND time < '2006-03-15 12:02'",
			Wait: query.Wait{WaitFinal: true},
		})
		waited <- fmt.Sprint(a.Rows, err)
	}()
	h.scrape(1, "load instance=a")
	h.scrape(2, "load instance=a", "load instance=b")
	if got := <-waited; got != "[[3]] <nil>" {
		t.Errorf("the wait gave %s", got)
	}
}

func TestConditionsOnMetricsSkipData(t *testing.T) {
	t.Parallel()
	h := openMetrics(t)
	for file, job := range []string{"api", "db"} {
		var series []string
		for i := range 2000 {
			series = append(series, fmt.Sprintf("m%d instance=%s%d job=%[2]s disk=%[4]d", i%20, job, i/20%10, i))
		}
		h.scrape(file, series...)
		h.Flush(manifest.Sorted)
	}
	for where, want := range map[string][2]int64{
		"true": {0, 4000}, "name = 'm7'": {0, 200}, "instance = 'db3'": {1, 2000}, "name LIKE '%7'": {0, 400},
		"labels->>'job' = 'db' AND name IN ('m1', 'm2')": {1, 200}, "labels->>'disk' = '41'": {0, 4},
		"labels->>'job' LIKE 'web%'": {2, 0},
	} {
		e, err := h.Explain(t.Context(), query.Request{SQL: "FROM metrics WHERE " + where}, 0)
		h.Must(err)
		read := e.Tables[1]
		if read.Skipped.Files != want[0] || read.RowsRead > want[1] || read.RowsRead < want[1]/2 {
			t.Errorf("%s skips %d files and reads %d rows; want %v", where, read.Skipped.Files, read.RowsRead, want)
		}
	}
}

func metricsCondition(r *rand.Rand, table string, depth int) string {
	if depth > 0 && r.IntN(3) > 0 {
		return fmt.Sprintf(dbtest.Pick(r, "(%s AND %s)", "(%s AND %s)", "(%s OR %s)", "(%s AND NOT %s)"),
			metricsCondition(r, table, depth-1), metricsCondition(r, table, depth-1))
	}
	condition := dbtest.Pick(r, "@name = 'm#'", "@name IN ('m#', 'm0')", "@name LIKE '%#'", "upper(@name) < 'M#'",
		"@instance = 'i#'", "@instance LIKE 'i#%'", "@instance > 'i#'", "@labels->>'job' = 'j#'",
		"@labels->>'job' IN ('j#', 'j1')", "@labels->>'disk' LIKE '#%'", "@labels->>'disk' IS NULL",
		"(@labels->>'disk')::INT >= #", "coalesce(@labels->>'disk', '1') <> '#'", "@value > #",
		"@time < '2006-03-15 12:0#'")
	return "(" + strings.NewReplacer("@", table+".", "#", fmt.Sprint(r.IntN(4))).Replace(condition) + ")"
}

func metricsQuery(r *rand.Rand) string {
	const items = "a.time, a.instance, a.name, a.labels->>'job', a.labels, a.value"
	return fmt.Sprintf(dbtest.Pick(r,
		"SELECT "+items+" FROM metrics a WHERE %s AND %.0s true",
		"SELECT a.labels->>'disk', sum(value) FROM metrics a WHERE %s AND %.0s true GROUP BY 1",
		"SELECT a.name, a.value FROM metrics a WHERE %s UNION ALL SELECT b.instance, b.value FROM metrics b WHERE %s",
		"SELECT a.name, sum(b.value) FROM metrics a JOIN metrics b USING (instance, time) WHERE %s AND %s GROUP BY 1",
		"SELECT a.name, count(b.time) FROM (FROM metrics a WHERE %s) a LEFT JOIN metrics b ON a.name = b.name AND %s "+
			"GROUP BY 1",
		"SELECT a.instance, count(*) FROM metrics a WHERE %s AND instance NOT IN "+
			"(SELECT instance FROM metrics b WHERE %s) GROUP BY 1",
	), metricsCondition(r, "a", 2), metricsCondition(r, "b", 1)) + " ORDER BY ALL"
}

// The answers are those of a plain join, and stay the same while the unlisted instances go on with their series.
func TestMetricsPruneAndNarrowSoundly(t *testing.T) {
	const plain = "WITH metrics AS MATERIALIZED (FROM samples JOIN series USING (name, instance, series_id)) "
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h, byInstance := openMetrics(t), map[string][]string{}
		var all []string
		for range 14 {
			instance := fmt.Sprint("i", r.IntN(7))
			series := fmt.Sprintf("m%d instance=%s job=j%d disk=%s", r.IntN(4), instance, r.IntN(3),
				dbtest.Pick(r, "", "1", "2"))
			byInstance[instance], all = append(byInstance[instance], series), append(all, series)
			h.scrape(r.IntN(3), series)
			if r.IntN(4) == 0 {
				h.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Sorted, manifest.Authority))
			}
		}
		narrowed := 0
		for range 12 {
			sql := metricsQuery(r)
			before := h.Query(sql)
			for instance, series := range byInstance {
				if _, listed := before.Listed()[instance]; !listed {
					h.scrape(r.IntN(6), series...)
				}
			}
			narrowed += before.Answer.Report.Others
			after, err := h.Try(query.Request{SQL: plain + sql, Unpruned: true})
			h.Must(err)
			if !slices.Equal(before.Rows, after.Rows) {
				t.Fatalf("%s\nlists %v\n got %v\nwant %v", sql, before.Listed(), before.Rows, after.Rows)
			}
			h.scrape(r.IntN(6), all[r.IntN(len(all))])
		}
		if narrowed == 0 {
			t.Error("no report was narrowed")
		}
	})
}
