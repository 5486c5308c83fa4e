package watch_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// timedTables are a log, a keyed table with the time in its key, and one with each key's latest row.
var timedTables = []string{
	"CREATE TABLE requests (host TEXT, time TIMESTAMPTZ, path TEXT, status BIGINT, took DOUBLE, extra JSON) " +
		"WITH (source = 'host', time = 'time', retain = '3m')",
	"CREATE TABLE readings (host TEXT, time TIMESTAMPTZ, path TEXT, status BIGINT, took DOUBLE, extra JSON, " +
		"PRIMARY KEY (host, time)) WITH (source = 'host', time = 'time', retain = '3m')",
	"CREATE TABLE latest (host TEXT, time TIMESTAMPTZ, path TEXT, status BIGINT, took DOUBLE, extra JSON, " +
		"PRIMARY KEY (host, path)) WITH (source = 'host', time = 'time')",
}

// timedQueries are for any of those, and all compile. With ORDER BY, they leave no ties.
var timedQueries = []string{
	"SELECT host, avg(took) AS took, count(*) FROM %s WHERE time > now() - INTERVAL 1 MINUTE GROUP BY host " +
		"HAVING avg(took) > 3.3 ORDER BY took DESC, host LIMIT 2",
	"SELECT host, avg(took) AS took, count(*) FROM %s WHERE time > now() - INTERVAL 1 MINUTE GROUP BY host " +
		"HAVING count(*) > 2 ORDER BY 3, min(status), 1 LIMIT 2 OFFSET 1",
	"SELECT count(*), count(took), sum(took), min(took), max(time) FROM %s WHERE time >= now() - INTERVAL '20 seconds'",
	"SELECT path, round(100.0 * count(*) FILTER (status >= 500) / count(*), 1) AS share, stddev(status) FROM %s " +
		"WHERE ago('45s') < time AND host <> 'h1' GROUP BY ALL HAVING share > 10.01 OR path = '/a'",
	"SELECT time_bucket('10 seconds', time) AS t, status // 100, sum(status * 1.5), max(took) FROM %s " +
		"WHERE time > current_timestamp - INTERVAL 2 MINUTE GROUP BY t, 2 ORDER BY t DESC, 2 NULLS FIRST LIMIT 3",
	"SELECT extra ->> 'zone', sum((extra ->> 'n')::BIGINT) FROM %s " +
		"WHERE time > now() - INTERVAL 30 SECOND AND host IN ('h0', 'h2') AND extra ->> 'zone' <> 'z0' GROUP BY 1",
	"SELECT host, time, took FROM %s WHERE time > now() - INTERVAL 4 SECOND ORDER BY took DESC, time, host LIMIT 4",
	"SELECT path, count(*), sum(status) FROM %s WHERE status > 200 GROUP BY path ORDER BY 2 DESC, 1 LIMIT 2",
	"SELECT host, min(took), sum(took), arg_max(status * 2, status) FROM %s GROUP BY host HAVING max(status) > 200",
}

// randomTimedStep returns something to do to a database: mostly an upload, with late rows and rows that come again.
func randomTimedStep(r *rand.Rand, table string, now time.Time) func(*harness) {
	host := fmt.Sprint("h", r.IntN(5))
	switch r.IntN(16) {
	case 0:
		sql := fmt.Sprintf("DELETE FROM %s WHERE host = '%s' AND status = %d", table, host, dbtest.Pick(r, 200, 500))
		return func(h *harness) { h.Run(sql) }
	case 1:
		sql := fmt.Sprintf("UPDATE %s SET took = %d WHERE host = '%s' AND path = '/a'", table, r.IntN(9), host)
		return func(h *harness) { h.Run(sql) }
	case 2:
		return func(h *harness) { h.Must(h.Pipeline().Advance(h.T.Context(), schedule.ExpireOnce())) }
	}
	rows := "time,path,status,took,extra"
	for range 1 + r.IntN(6) {
		ago := dbtest.Pick(r, 0, 0, 0, 1, 2, -3, r.IntN(70), r.IntN(200))
		took := fmt.Sprint(float64(r.IntN(80)) / 8) // whose sums are exact, so that the order of ties is
		if r.IntN(20) == 0 {
			took = dbtest.Pick(r, "", "", "1e12", "NaN", "-Infinity")
		}
		rows += fmt.Sprintf("\n%s,%s,%s,%s,\"{\"\"zone\"\": \"\"z%d\"\", \"\"n\"\": %d}\"",
			now.Truncate(time.Second).Add(-time.Duration(ago)*time.Second).UTC().Format(time.RFC3339),
			dbtest.Pick(r, "/a", "/b", "/c"), dbtest.Pick(r, "200", "200", "404", "500", ""),
			took, r.IntN(3), r.IntN(9))
	}
	return func(h *harness) {
		h.Send(db.UploadOptions{Source: host, Through: new(recency.Instant(0))}, table, rows)
	}
}

func openTimed(t *testing.T) *harness {
	return open(t, db.Options{Watch: watch.Options{Tick: 20 * time.Millisecond}}, timedTables...)
}

// request uploads a row for each pair of an age in seconds and a took.
func (h *harness) request(table, host string, pairs ...float64) {
	rows := "time,path,took"
	for i := 0; i < len(pairs); i += 2 {
		at := h.Now().Add(-time.Duration(pairs[i] * float64(time.Second)))
		rows += fmt.Sprintf("\n%s,/,%v", at.UTC().Format(time.RFC3339Nano), pairs[i+1])
	}
	h.Send(db.UploadOptions{Source: host}, table, rows)
}

func (h *harness) wait(d time.Duration) { h.SetClock(h.Now().Add(d)) }

func TestWindowRunsNoQuery(t *testing.T) {
	dbtest.Parallel(t)
	for _, table := range []string{"requests", "readings"} {
		h := openTimed(t)
		h.request(table, "a", 59, 1e300, 30, 1, 10, 2)
		h.request(table, "b", 20, 5, 61, 1000)
		h.Flush(manifest.Sorted)
		s := h.Subscribe("SELECT host, sum(took) AS total FROM "+table+" WHERE time > now() - INTERVAL 1 MINUTE "+
			"GROUP BY host HAVING total > 2 ORDER BY total DESC LIMIT 2", "", 0)
		if v := s.Want(`[["a",1e+300],["b",5]]`); !v.Now.Equal(h.Now()) {
			t.Errorf("its instant is %v", v.Now)
		}
		runs := h.Watches().Stats().Queries

		h.wait(time.Second - time.Microsecond)
		s.WantQuiet()
		h.wait(time.Microsecond)
		s.Want(`[["b",5],["a",3]]`) // and nothing is left of the huge value
		h.request(table, "c", 59.5, 4, 70, 1000)
		s.Want(`[["b",5],["c",4]]`)
		h.wait(500 * time.Millisecond)
		s.Want(`[["b",5],["a",3]]`)
		h.Run("DELETE FROM " + table + " WHERE took = 5")
		s.Want(`[["a",3]]`)
		h.Run("UPDATE " + table + " SET took = 7 WHERE took = 2")
		s.Want(`[["a",8]]`)
		h.Must(h.Pipeline().Advance(t.Context(), schedule.ExpireOnce()))
		h.request(table, "a", 0, 1)
		s.Want(`[["a",9]]`)
		if more := h.Watches().Stats().Queries - runs; more != 0 {
			t.Errorf("%s: %d queries were run", table, more)
		}
	}
}

func TestWatchesShareTheirGroups(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	h.request("requests", "a", 1, 5)
	const above = "SELECT host FROM requests WHERE time > now() - INTERVAL 1 MINUTE GROUP BY host HAVING max(took) > "
	low := h.Subscribe(above+"1", "", 0)
	low.Want(`[["a"]]`)
	kept := h.Watches().Stats().KeptBytes
	high := h.Subscribe(above+"6", "", 0)
	high.Want("[]")
	if kept == 0 || h.Watches().Stats().KeptBytes != kept {
		t.Errorf("%d bytes have become %d", kept, h.Watches().Stats().KeptBytes)
	}
	low.Close()
	h.request("requests", "b", 0, 7)
	high.Want(`[["b"]]`)
	if high.Close(); h.Watches().Stats().KeptBytes != 0 {
		t.Errorf("got %+v", h.Watches().Stats())
	}
}

func TestWindowOverMetrics(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	write := func(series string, value float64) {
		h.WriteMetrics(metrictest.Sample{Series: series, Millis: h.Now().UnixMilli(), Value: value})
	}
	write("cpu instance=m1 job=web", 1)
	write("cpu instance=m2 job=db", 10)
	s := h.Subscribe("SELECT instance, sum(value) FROM metrics WHERE name = 'cpu' AND labels ->> 'job' = 'web' "+
		"AND time > now() - INTERVAL 1 MINUTE GROUP BY 1", "", 0)
	s.Want(`[["m1",1]]`)
	runs := h.Watches().Stats().Queries
	h.wait(time.Second)
	write("cpu instance=m1 job=web", 2)
	s.Want(`[["m1",3]]`)
	write("cpu instance=m1 job=web core=1", 4)
	s.Want(`[["m1",7]]`)
	compiled, why := s.Route()
	if !compiled || h.Watches().Stats().Queries != runs {
		t.Errorf("got %q, and %+v", why, h.Watches().Stats())
	}
	// An instance that had no such series is in the report as soon as it is in the answer.
	write("cpu instance=m2 job=web", 8)
	if names := reported(s.Want(`[["m1",7],["m2",8]]`).Report); !strings.Contains(fmt.Sprint(names), "m2") {
		t.Errorf("the report has %v", names)
	}
}

// Here each pane has many rows, and windows of several lengths want the same strips from the store.
func TestWindowsOfManyLengthsSlideOverFiles(t *testing.T) {
	dbtest.Parallel(t)
	h, r := openTimed(t), rand.New(rand.NewPCG(1, 2))
	send := func(rows int, oldest float64) {
		for host := range 3 {
			var pairs []float64
			for range rows {
				pairs = append(pairs, r.Float64()*oldest, float64(r.IntN(1000)))
			}
			h.request("readings", fmt.Sprint("h", host), pairs...)
		}
	}
	send(2000, 60)
	h.Flush(manifest.Authority)
	var all []*observer
	for i, span := range []int{15, 27, 28, 50} {
		sql := fmt.Sprintf("SELECT host, count(*), sum(took), max(took) FROM readings "+
			"WHERE time > now() - INTERVAL %d SECOND AND %s GROUP BY 1",
			span, []string{"took > 5", "host IN ('h0', 'h2')"}[i%2])
		o := &observer{Subscription: h.Subscribe(sql, "", 0)}
		all = append(all, o)
		go o.run(t.Context())
	}
	for step := range 25 {
		h.wait(time.Duration(r.IntN(1500)) * time.Millisecond)
		if send(30, 60); step%8 == 7 {
			h.Run(fmt.Sprint("UPDATE readings SET took = 1000 WHERE took = ", r.IntN(1000)))
		}
		for _, o := range all {
			if problem := o.comesNear(h.askEngine(o.SQL, h.Now()).Rows); problem != "" {
				t.Fatalf("%s, at step %d: %s", o.SQL, step, problem)
			}
		}
	}
	if stats := h.Watches().Stats(); stats.Runs > 3*int64(len(all)) {
		t.Errorf("got %+v", stats)
	}
}

func (h *harness) observe(sql string) *observer {
	o := &observer{Subscription: h.Subscribe(sql, "", 0)}
	go o.run(h.T.Context())
	return o
}

// wantEngine waits until each watch has the engine's present answer.
func (h *harness) wantEngine(all ...*observer) {
	h.T.Helper()
	for _, o := range all {
		want := h.askEngine(o.SQL, h.Now()).Rows
		for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(5 * time.Millisecond) {
			problem := "there is no value"
			if o.mu.Lock(); len(o.values) > 0 {
				problem = differ(o.SQL, o.values[len(o.values)-1].Rows, want, 0)
			}
			if o.mu.Unlock(); problem == "" {
				break
			} else if time.Now().After(deadline) {
				h.T.Fatalf("%s: %s", o.SQL, problem)
			}
		}
	}
}

func TestWindowFollowsAClockThatIsSetBack(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	h.request("requests", "a", 100, 1)
	o := h.observe("SELECT count(*) FROM requests WHERE time > now() - INTERVAL 1 MINUTE")
	h.wantEngine(o)
	h.wait(-time.Hour)
	h.wantEngine(o) // the row is back, with no upload
	h.request("requests", "a", 0, 1)
	h.wantEngine(o)
}

// Among many windows a strip is read for all, and is kept for the longer ones.
func TestExpiredRowsStayOutOfManyWindows(t *testing.T) {
	dbtest.Parallel(t)
	h := openTimed(t)
	var pairs []float64
	for age := 170; age < 260; age++ {
		pairs = append(pairs, float64(age), 1)
	}
	h.request("requests", "a", pairs...)
	h.Flush(manifest.Sorted)
	var all []*observer
	for span := 210; span < 260; span += 5 {
		all = append(all, h.observe(fmt.Sprintf("SELECT count(*) FROM requests WHERE time > ago('%ds')", span)))
	}
	h.wait(10 * time.Second)
	h.wantEngine(all...)
	h.Must(h.Pipeline().Advance(t.Context(), schedule.ExpireOnce()))
	h.WantRows("SELECT count(*) FROM requests", "[1]")
	for range 15 {
		h.wantEngine(all...)
		h.wait(2 * time.Second)
	}
}
