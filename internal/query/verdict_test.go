package query_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func today(clock string) *recency.Instant { return new(dbtest.Instant("2006-03-15T" + clock + ":00Z")) }

// openRacks has a through 14:00, b through 13:00 and c through 12:00, each with a row at every half hour before.
func openRacks(t *testing.T) *harness {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE logs (host TEXT, time TIMESTAMPTZ, n BIGINT) WITH (source = 'host', time = 'time')",
		"CREATE TABLE cpu (host TEXT, time TIMESTAMPTZ, PRIMARY KEY (host, time)) WITH (source = 'host', "+
			"time = 'time')",
		"CREATE TABLE state (host TEXT PRIMARY KEY, time TIMESTAMPTZ) WITH (source = 'host', time = 'time')",
		"CREATE TABLE racks (host TEXT, rack BIGINT)", "INSERT INTO racks VALUES ('a', 7), ('b', 7), ('c', 8)")
	for i, host := range []string{"c", "b", "a"} {
		var rows string
		for hour := 11; hour < 12+i; hour++ {
			rows += fmt.Sprintf(`{"time": "2006-03-15T%d:30:00Z"}`+"\n", hour)
		}
		h.Send(db.UploadOptions{Source: host, Through: today(fmt.Sprint(12+i, ":00"))}, "logs", rows, "cpu", rows)
	}
	return h
}

func verdictOf(a dbtest.Answer) string {
	return a.Answer.Report.Public().Verdict(func(t time.Time) string { return t.Format("15:04") })
}

func TestVerdicts(t *testing.T) {
	h := openRacks(t)
	const (
		final     = "Final: all 3 sources have reported past 12:00."
		waitsForC = "Not final: waiting for c (through 12:00)."
		rackSeven = "Final: all 2 sources have reported past 13:00."
		all       = "Not final: 3 of 3 sources could change this answer, as "
	)
	for _, c := range [][2]string{
		{"FROM logs WHERE time < @12:00", final},
		{"FROM cpu WHERE time < @12:00", final},
		{"FROM logs WHERE time <= @12:00", waitsForC},
		{"FROM logs WHERE time < @13:30", "Not final: waiting for c (through 12:00) and b (through 13:00)."},
		{"FROM logs WHERE time < @12:00 AND host = 'z'", "Not final: waiting for z (never reported)."},
		{"FROM logs WHERE host = 'c' AND time < @12:00 OR host = 'a' AND time < @14:00",
			"Final: all 2 sources have reported past 14:00."},
		{"FROM logs WHERE date_trunc('hour', time) = @11:00", final},
		{"FROM logs WHERE date_trunc('hour', time) <= @12:00", waitsForC},
		{"FROM logs WHERE time + INTERVAL 1 HOUR < @13:00", final},
		{"FROM logs WHERE time::DATE < '2006-03-15'", "Final: all 3 sources have reported past 00:00."},
		{"SELECT time_bucket('1 hour', time) AS h, count(*) FROM logs GROUP BY h HAVING h < @12:00", final},
		{"FROM (SELECT date_trunc('hour', time) AS h, count(*) FROM logs GROUP BY 1) WHERE h < @12:00", final},
		{"FROM logs l JOIN cpu USING (host, time) WHERE l.time < @12:00", final},
		{"FROM logs l JOIN cpu c ON c.time <= l.time + INTERVAL 1 HOUR WHERE l.time < @12:00", waitsForC},
		{"FROM logs JOIN racks USING (host) WHERE rack = 7 AND time < @13:00", rackSeven},
		{"FROM logs LEFT JOIN racks USING (host) WHERE rack = 7 AND time < @13:00", rackSeven},
		{"FROM logs WHERE host IN (SELECT host FROM racks WHERE rack = 7) AND time < @13:00", rackSeven},
		{"SELECT rack, count(*) FROM logs JOIN racks USING (host) WHERE time < @13:00 GROUP BY 1 HAVING rack = 7",
			rackSeven},
		{"FROM logs WHERE date_trunc('hour', time AT TIME ZONE 'Europe/Paris') < '2006-03-15 13:00'", final},
		{"FROM range(@11:00::TIMESTAMPTZ, @12:00::TIMESTAMPTZ, INTERVAL 1 MINUTE) g(t) " +
			"LEFT JOIN logs ON date_trunc('minute', time) = t", final},
		{"FROM logs WHERE date_trunc('hour', time) IN (@11:00, @13:30)", final},
		{"FROM logs WHERE date_trunc('hour', time) <> @13:30 AND time < @12:30", waitsForC},
		// Beside an instant, the text is one too, and so at 15:00 on the clocks.
		{"FROM logs WHERE time::TIMESTAMP IN ('2006-03-15 10:00:00-05', @11:00::TIMESTAMPTZ)",
			"Not final: up to 3 of 3 sources could change this answer, as no upper limit on logs.time was found."},
		{"FROM racks", "Final: no source could change this answer."},
		{"FROM logs", all + "no upper limit on logs.time was found."},
		{"FROM logs WHERE time < @12:00 OR time IS NULL", all + "no upper limit on logs.time was found."},
		{"FROM state WHERE time < @12:00", all + "rows of state can always be replaced."},
		{"FROM logs WHERE host LIKE 'z%' AND time < @12:00",
			"Not final: no known source could change this answer, but a new one could."},
	} {
		if got := verdictOf(h.Query(withTimes(c[0]))); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
	h.WantRows(withTimes("SELECT source FROM recency($$FROM logs WHERE time < @13:00$$) WHERE pending"), `["c"]`)
}

// Havana has two midnights that day. The engine takes the day to start at the second, but not in this condition.
func TestBoundAllowsForARepeatedMidnight(t *testing.T) {
	h := openRacks(t)
	h.SetClock(dbtest.Instant("2026-01-01T00:00:00Z").Time())
	h.Send(db.UploadOptions{Source: "a", Through: new(dbtest.Instant("2025-11-02T12:00:00Z"))})
	for zone, final := range map[string]bool{"America/Havana": false, "America/New_York": true} {
		a, err := h.Try(query.Request{
			SQL: "FROM logs WHERE host = 'a' AND date_trunc('day', time) < '2025-11-02 04:00:00Z'", TimeZone: zone,
		})
		if h.Must(err); a.Answer.Report.Final != final {
			t.Errorf("in %s the report is %+v", zone, a.Answer.Report)
		}
	}
}

// withTimes spells out each @12:00.
func withTimes(sql string) string {
	parts := strings.Split(sql, "@")
	for i := 1; i < len(parts); i++ {
		parts[i] = "'2006-03-15 " + parts[i][:5] + ":00Z'" + parts[i][5:]
	}
	return strings.Join(parts, "")
}

func TestSingleModeDoesNotMakeAnAnswerFinal(t *testing.T) {
	h := openRacks(t)
	request := query.Request{SQL: "FROM state s JOIN logs l ON l.time = s.time WHERE s.host = 'a' AND l.n = 1"}
	request.Report.Mode = "single"
	a, err := h.Try(request)
	h.Must(err)
	if a.Answer.Report.Relevant() != 0 || a.Answer.Report.Final {
		t.Errorf("the report is %+v", a.Answer.Report)
	}
}

func TestCompleteness(t *testing.T) {
	h := openRacks(t)
	const hour, third = "strftime(date_trunc('hour', time), '%H')", "round(completeness(), 1)"
	for _, c := range [][2]string{
		{"SELECT completeness() FROM logs", "[0]"},
		{"SELECT " + third + " FROM logs WHERE time < @13:00", "[0.7]"},
		{"SELECT " + third + " FROM logs GROUP BY date_trunc('hour', time) ORDER BY 1 DESC", "[1] [0.7] [0.3]"},
		{"SELECT " + third + " FROM cpu GROUP BY floor(epoch(time) / 3600) * 3600 ORDER BY 1 LIMIT 2", "[0.3] [0.7]"},
		{"SELECT count(*) FROM logs GROUP BY date_trunc('hour', time) HAVING completeness() = 1", "[3]"},
		{"SELECT host, completeness() FROM logs GROUP BY host, time_bucket('2 hours', time) ORDER BY ALL",
			`["a",1] ["a",1] ["b",0] ["b",1] ["c",1]`},
		{
			"SELECT host, completeness() FROM logs WHERE time < @13:00 GROUP BY ALL ORDER BY 1",
			`["a",1] ["b",1] ["c",0]`,
		},
		{"SELECT rack, completeness() FROM logs JOIN racks USING (host) WHERE time < @14:00 GROUP BY 1 ORDER BY 1",
			"[7,0.5] [8,0]"},
		{"SELECT rack, completeness() FROM logs LEFT JOIN racks USING (host) " +
			"GROUP BY rack, date_trunc('hour', time) ORDER BY ALL", "[7,0.5] [7,1] [7,1] [8,1]"},
		{"SELECT r.host, count(l.time), completeness() FROM racks r LEFT JOIN logs l " +
			"ON l.host = r.host AND time >= @12:00 AND time < @13:00 GROUP BY 1 ORDER BY 1",
			`["a",1,1] ["b",1,1] ["c",0,0]`},
		{
			"SELECT count(time), " + third +
				" FROM generate_series(@11:00::TIMESTAMPTZ, @14:00::TIMESTAMPTZ, INTERVAL 1 HOUR) " +
				"g(t) LEFT JOIN logs ON date_trunc('hour', time) = t GROUP BY t ORDER BY t",
			"[3,1] [2,0.7] [1,0.3] [0,0]",
		},
		// A later hour would take its place, and a later row change what the outer query gives it.
		{"SELECT DISTINCT ON (host) completeness() FROM logs WHERE host = 'a' " +
			"GROUP BY host, date_trunc('hour', time) ORDER BY host, max(time) DESC", "[0]"},
		{"SELECT c FROM (SELECT max(time) AS top FROM cpu), " +
			"(SELECT completeness() AS c FROM logs WHERE time < @12:00 AND n < epoch(top))", "[0]"},
		{
			"SELECT c FROM (SELECT max(time) AS top FROM cpu), (SELECT completeness() AS c FROM logs l WHERE l.time " +
				"< @12:00)",
			"[1]",
		},
		// A text of the hour could be that of any day, and a total depends on all groups.
		{"SELECT DISTINCT completeness() FROM logs GROUP BY " + hour, "[0]"},
		{"SELECT DISTINCT sum(count(*)) OVER (), completeness() FROM logs GROUP BY date_trunc('hour', time)", "[6,0]"},
		{"SELECT DISTINCT completeness() FROM logs GROUP BY ROLLUP (date_trunc('hour', time))", "[0]"},
		{"SELECT DISTINCT completeness() FROM state GROUP BY date_trunc('hour', time)", ""},
		{"WITH h AS (SELECT date_trunc('hour', time) AS t, completeness() AS c FROM logs GROUP BY 1) " +
			"SELECT a.c, round(b.c, 1) FROM h a JOIN h b ON b.t = a.t + INTERVAL 1 HOUR WHERE a.c = 1", "[1,0.7]"},
	} {
		for range 2 { // the second may be a series query
			h.WantRows(withTimes(c[0]), c[1])
		}
	}
	for run := range 2 {
		a := h.Query("SELECT host, time_bucket(INTERVAL 2 HOUR, time), completeness(), 1 - completeness() " +
			"FROM logs WHERE host = 'b' GROUP BY ALL ORDER BY 2 DESC LIMIT 1")
		names := a.Answer.Columns[2].Name + a.Answer.Columns[3].Name
		if a.Answer.Stats.Series != (run == 1) ||
			names != "completeness()1 - completeness()" || a.Rows[0] != `["b","2006-03-15T12:00:00Z",0,1]` {
			t.Errorf("run %d has %v in %s, and %+v", run, a.Rows, names, a.Answer.Stats)
		}
	}
	h.Refuse("SELECT host, completeness() FROM logs", refusal.BadSQL, "SELECT host, completeness() FROM logs\n ")
	h.Refuse("SELECT sum(n), (SELECT completeness()) FROM logs", refusal.BadSQL, "has no FROM")
	h.Refuse("SELECT hitherto_pg_date_trunc_text_timestamptz_text_timestamptz('day', time) FROM logs", refusal.BadSQL,
		"No function matches")
	h.Refuse("SELECT hitherto_completeness_0('', 1)", refusal.Forbidden, "not available")
}

func TestRejectsCountOnlyForTheirTimes(t *testing.T) {
	h := openRacks(t)
	reject := func(row string) {
		h.Send(db.UploadOptions{Source: "a", Through: today("14:00"), Quarantine: true}, "logs", row)
	}
	want := func(where string, rejected int64) {
		t.Helper()
		a := h.Query(withTimes("SELECT completeness() FROM logs WHERE host = 'a' AND " + where))
		r := a.Answer.Report
		if r.Rejected != rejected || r.Final != (rejected == 0) || r.Final != (a.Rows[0] == "[1]") {
			t.Errorf("%s has %v, and %+v", where, a.Rows, r)
		}
	}
	reject(`{"time": "2006-03-15T12:10:00Z", "n": "many"}`)
	for range 2 {
		want("time < @12:00", 0)
		want("time < @13:00", 1)
		want("time >= @13:00 AND time < @14:00", 0)
		h.Reopen()
	}
	// With no time of its own, it could be of any up to when it came.
	reject(`{"time": "noon"}`)
	want("time < @12:00", 2)
	h.SetClock(today("23:00").Time())
	h.Send(db.UploadOptions{Source: "a"})
	h.Reopen()
	want("time >= @20:00 AND time < @22:00", 2)
	want("time >= @21:00 AND time < @22:00", 0)
}

func TestWaitFinal(t *testing.T) {
	h := openRacks(t)
	wait := func(sql string, timeout time.Duration, allow bool) (dbtest.Answer, error) {
		request := query.Request{SQL: withTimes(sql), Wait: query.Wait{WaitFinal: true}, AllowIncomplete: allow}
		result, err := h.Exec(t.Context(), request, timeout)
		if err != nil {
			return dbtest.Answer{}, err
		}
		return dbtest.Drain(result)
	}
	for sql, reason := range map[string]string{
		"FROM logs": "no upper limit on logs.time", "FROM state WHERE time < @12:00": "can always be replaced",
		"FROM hitherto.sources":                          "any upload",
		"SELECT localtime FROM logs WHERE time < @12:00": "localtime would move on",
	} {
		_, err := wait(sql, time.Hour, true)
		h.WantRefusal(err, refusal.BadRequest, reason)
	}
	_, err := wait("FROM logs WHERE time < @12:00 AND host LIKE 'z%'", time.Second, false)
	h.WantRefusal(err, refusal.Incomplete, "no known source matters")
	const count = "SELECT count(*) FROM logs WHERE time < @13:00"
	_, err = wait(count, time.Second, false)
	h.WantRefusal(err, refusal.Incomplete, `not final: "c" has reported only through 2006-03-15T12:00:00Z`)
	a, err := wait(count, time.Second, true)
	if h.Must(err); !slices.Equal(a.Answer.Missed, []string{"wait_final"}) {
		t.Errorf("it missed %v", a.Answer.Missed)
	}

	// The second has a bound that would move on with each attempt, were its clock not stopped.
	for _, sql := range []string{
		count, "SELECT count(*), now() IS NULL FROM logs WHERE time < ago(INTERVAL 0 SECOND) " +
			"AND ago('0s') = now() AND localtimestamp = now()",
	} {
		done := make(chan struct{})
		go func() {
			defer close(done)
			a, err = wait(sql, time.Minute, false)
		}()
		h.Send(db.UploadOptions{Source: "c", Through: today("12:00")}, "logs", `{"time": "2006-03-15T12:59:00Z"}`)
		for waiting := true; waiting; {
			h.SetClock(time.Now())
			for _, host := range []string{"a", "b", "c"} {
				h.Send(db.UploadOptions{Source: host})
			}
			select {
			case <-done:
				waiting = false
			case <-time.After(20 * time.Millisecond):
			}
		}
		h.Must(err)
		if !a.Answer.Report.Final || a.Rows[0] != "[6]" && a.Rows[0] != "[8,false]" {
			t.Errorf("%s has %v, and %+v", sql, a.Rows, a.Answer.Report)
		}
	}
	if name := a.Answer.Columns[1].Name; name != "now() IS NULL" {
		t.Errorf("a column is called %s", name)
	}
}
