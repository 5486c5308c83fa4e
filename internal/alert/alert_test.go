package alert_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/alert"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

const minute, second = time.Minute, time.Second

func TestLastingRowFiresAtOnceAndResolvesOnlyWhenFinal(t *testing.T) {
	h := open(t, "a", "b")
	h.add("busy", busy)
	h.log("a", 0, 1, 1, 1)
	delete(h.up, "a")
	h.wantAnnotation(h.after(minute, "+busy/a")[0], "n", "3")
	h.after(2*minute, "")
	h.up["a"] = 0
	h.after(10*second, "-busy/a")
	h.WantRows("SELECT strftime(time, '%M:%S'), name, rule, state, labels->>'host', annotations->>'n', "+
		"minute(window_end) FROM hitherto.alert_history ORDER BY time",
		`["42:00","busy","busy","firing","a","3",42] ["44:10","busy","busy","resolved","a","3",42]`)
}

func TestLaggingHostRaisesNoAlarm(t *testing.T) {
	h := open(t, "a", "b")
	h.add("idle", idle)
	h.add("few", "SELECT count(*) FROM logs WHERE"+inWindow+"HAVING count(*) BETWEEN 1 AND 2")
	h.log("a", 0, 1)
	h.log("b", 0, 1)
	delete(h.up, "a")
	h.after(minute, "+idle/b")
	h.after(minute, "-idle/b")
	h.log("a", 2*minute, 9)
	h.up["a"] = 0
	h.after(3*minute, "")
}

func TestFirstRunWaitsForALargeFleetButNotForEver(t *testing.T) {
	h := open(t, strings.Fields("a b c d e f g h i j")...)
	h.add("idle", idle)
	h.log("a", 0, 1)
	h.pass(10 * second)
	h.up = map[string]time.Duration{"a": 0}
	h.after(minute+10*second, "")
	h.after(10*second, "+idle/a")
}

func TestDeadHostNeverLooksHealthy(t *testing.T) {
	h := open(t, "a", "b", "c")
	h.add("idle", idle)
	h.log("a", 0, 1)
	h.after(minute, "+idle/a")
	delete(h.up, "a")
	h.after(minute, "")
	h.after(10*second, "+HithertoSourceSilent/a") // it gave no interval, but had kept a rhythm
	h.after(2*minute+40*second, "")
	h.wantAnnotation(h.after(10*second, "+HithertoIncomplete/idle")[0], "summary", "after 3m: it is waiting for a")
	delete(h.up, "c")
	h.after(5*minute, "+HithertoSourceSilent/c")
	rule, err := h.Alert("IDLE")
	h.Must(err)
	if rule.State != "firing" || len(rule.Firing) != 2 || rule.Firing[1].Annotations["sources"] != "a, c" {
		t.Errorf("got %+v", rule)
	}
	_, err = h.Retire(t.Context(), []string{"a", "c"})
	h.Must(err)
	h.after(minute, "-HithertoIncomplete/idle -HithertoSourceSilent/a -HithertoSourceSilent/c -idle/a")
}

func TestIncidentBehindAPartitionFiresWhenItsRowsCome(t *testing.T) {
	h := open(t, "a", "b")
	h.add("idle", idle)
	delete(h.up, "a")
	h.after(20*minute, "+HithertoIncomplete/idle")
	h.log("a", 15*minute, 1)
	h.log("a", 14*minute, 1)
	h.up["a"] = 0
	h.after(3*minute, "+idle/a -HithertoIncomplete/idle -idle/a")

	// A restart forgets none of the windows that wait.
	h.interval = 10 * second
	h.beat()
	delete(h.up, "a")
	h.after(10*minute, "+HithertoIncomplete/idle +HithertoSourceSilent/a")
	h.restart(0)
	h.after(10*second, "")
	h.log("a", 10*minute, 1)
	h.up["a"] = 0
	h.after(3*minute, "+idle/a -HithertoIncomplete/idle -HithertoSourceSilent/a -idle/a")
}

func TestIncompleteDoesNotFlap(t *testing.T) {
	h := open(t, "a")
	h.add("idle", idle)
	h.up["a"] = 3*minute + 20*second
	h.after(10*minute, "+HithertoIncomplete/idle")
}

func TestOlderWindowDoesNotResolveWhatANewerHas(t *testing.T) {
	h := open(t, "a")
	h.add("busy", busy)
	h.up["a"] = 150 * second
	h.pass(minute)
	h.log("a", 0, 1, 1, 1)
	h.after(minute, "+busy/a")
	h.after(3*minute, "")
	h.after(minute, "-busy/a")
}

func TestRowsOfAPendingSourceFireBeforeTheDeadline(t *testing.T) {
	h := open(t, "a")
	h.add("busy", busy)
	delete(h.up, "a")
	h.after(minute+10*second, "")
	h.log("a", minute, 1, 1, 1)
	h.after(30*second, "+busy/a")
}

func TestLateRowsReviseADecidedWindow(t *testing.T) {
	h := open(t, "a", "b")
	h.add("busy", busy)
	h.add("idle", idle)
	h.log("a", 0, 1)
	h.after(minute, "+idle/a")
	h.log("a", 30*second, 9, 0)
	h.after(20*second, "+busy/a -idle/a")
	h.log("a", 30*second, -9)
	h.after(20*second, "+idle/a")
	h.after(5*minute, "-busy/a -idle/a")

	h.log("b", 4*minute, 9, 9, 9)
	h.log("a", 6*minute, 0) // which people have heard of
	h.after(2*minute, "+busy/b -busy/b")
}

func TestNewSourceIsSeenInTheLastWindow(t *testing.T) {
	h := open(t)
	h.add("busy", busy)
	h.after(3*minute+10*second, "+HithertoIncomplete/busy")
	h.up["a"] = 0
	h.after(minute, "-HithertoIncomplete/busy")
	h.log("new", 30*second, 1, 1, 1)
	h.after(30*second, "+busy/new")
}

func TestRejectsLeaveAWindowUndecided(t *testing.T) {
	h := open(t, "a")
	h.add("idle", idle)
	h.log("a", 0, 1)
	h.Send(db.UploadOptions{Source: "a", Quarantine: true}, "logs", "x\nnine")
	h.wantAnnotation(h.after(4*minute, "+HithertoIncomplete/idle")[0], "summary", "hitherto rejects list")
	h.Run("DELETE FROM hitherto.rejects")
	h.after(minute, "+idle/a -HithertoIncomplete/idle -idle/a")

	// One reject is one page, however many windows have it.
	_, err := h.AddAlert(t.Context(), client.AlertRule{
		Name: "wide", SQL: idle, Window: 3 * minute, Deadline: 4 * minute,
	})
	h.Must(err)
	h.pass(5 * minute)
	h.take()
	h.Send(db.UploadOptions{Source: "a", Quarantine: true}, "logs", "time,x\n"+h.Now().Format(time.RFC3339)+",nine")
	h.after(9*minute,
		"+HithertoIncomplete/idle +HithertoIncomplete/wide -HithertoIncomplete/idle -HithertoIncomplete/wide")
}

func TestGroupsOfAJoinAreDecidedApart(t *testing.T) {
	h := open(t, "a", "b", "c")
	h.Run("CREATE TABLE racks (host TEXT PRIMARY KEY, rack TEXT)",
		"INSERT INTO racks VALUES ('a', 'r1'), ('b', 'r2'), ('c', 'r2')")
	h.add("rack", "SELECT rack FROM logs JOIN racks USING (host) WHERE"+inWindow+"GROUP BY rack HAVING avg(x) > 5")
	h.add("absent", "SELECT host FROM racks WHERE NOT EXISTS (FROM logs WHERE logs.host = racks.host AND"+inWindow+")")
	h.after(10*second, "+absent/a +absent/b +absent/c")
	h.log("a", 0, 9)
	h.log("b", 0, 9)
	delete(h.up, "c")
	h.after(minute, "+rack/r1 -absent/a -absent/b")
	h.after(minute, "+absent/a +absent/b -rack/r1")
}

// Each query has a row for a host that has not passed the window.
func TestWhichRowsFireAtOnce(t *testing.T) {
	h := open(t, "a")
	h.Run("CREATE TABLE gauges (time TIMESTAMPTZ, host TEXT, x BIGINT, PRIMARY KEY (host, time)) "+
		"WITH (source = 'host', time = 'time')",
		"CREATE TABLE racks (host TEXT PRIMARY KEY, rack TEXT)", "INSERT INTO racks VALUES ('a', 'r')")
	const logs, groups = " FROM logs WHERE" + inWindow, "SELECT host FROM logs WHERE" + inWindow + "GROUP BY 1 HAVING "
	var want []string
	for i, c := range []struct {
		lasting bool
		sql     string
	}{
		{true, logs},
		{true, "SELECT DISTINCT upper(msg)" + logs + "AND x > 0 ORDER BY 1"},
		{true, "SELECT host, epoch(time)" + logs},
		{true, "SELECT rack FROM logs JOIN racks USING (host) WHERE" + inWindow},
		{true, "WITH recent AS (" + logs + ") SELECT count(*) FROM (FROM recent) HAVING count(*) >= 1"},
		{true, "SELECT host, avg(x), count(*) AS n" + logs + "GROUP BY ALL HAVING n > 0 AND host <> 'z'"},
		{true, groups + "max(x) > 6 OR min(x) < 0"},
		{true, groups + "9 > min(x) AND 0 < count(DISTINCT msg) FILTER (x = 7)"},
		{true, groups + "sum(CASE WHEN x > 0 THEN 1 ELSE 0 END) > 0 AND bool_or(x = 7)"},
		{false, groups + "sum(CASE WHEN x > 0 THEN 1 ELSE -1 END) > 0"},
		{false, groups + "sum(x) > 0"},
		{false, groups + "avg(x) > 0"},
		{false, groups + "count(*) < 5"},
		{false, groups + "count(*) = 1"},
		{false, groups + "NOT count(*) > 5"},
		{false, groups + "min(x) > 0"},
		{false, groups + "max(x) < 9 OR count(*) > 9"},
		{false, groups + "max(x) > count(*)"},
		{false, "SELECT host, count(*) AS n" + logs + "GROUP BY 1 HAVING n < 5"},
		{false, "SELECT host, count(*) AS n" + logs + "GROUP BY 1 HAVING max(x) > n"},
		{false, "SELECT max(msg)" + logs + "HAVING count(*) > 0"},
		{false, "SELECT string_agg(msg)" + logs + "HAVING count(*) > 0"},
		{false, "SELECT count(*) AS n, n::TEXT" + logs + "HAVING n > 0"},
		{false, "SELECT host" + logs + "ORDER BY x LIMIT 1"},
		{false, "SELECT DISTINCT ON (host) msg" + logs},
		{false, "SELECT host" + logs + "QUALIFY count(*) OVER () = 1"},
		{false, "SELECT host, lag(msg) OVER (ORDER BY x)" + logs},
		{false, "SELECT host FROM (SELECT host, count(*) AS n" + logs + "GROUP BY 1) WHERE n = 1"},
		{false, "WITH c AS (SELECT count(*) AS n" + logs + ") FROM c WHERE n = 1"},
		{false, "SELECT host" + logs + "AND x >= (SELECT max(x)" + logs + ")"},
		{false, "SELECT host" + logs + "EXCEPT SELECT msg" + logs},
		{false, "SELECT l.host FROM (" + logs + ") l LEFT JOIN (" + logs + ") r ON r.x > l.x WHERE r.x IS NULL"},
		{false, "SELECT host FROM gauges WHERE" + inWindow + "AND x > 0"},
	} {
		name := fmt.Sprintf("r%02d", i)
		if h.add(name, c.sql); c.lasting {
			want = append(want, name)
		}
	}
	h.log("a", 0, 7)
	h.Send(db.UploadOptions{Source: "a"}, "gauges", "time,x\n2006-03-15T20:41:00Z,7")
	delete(h.up, "a")
	fired := func() (names []string) {
		for _, n := range h.take() {
			names = append(names, n.Labels["alertname"])
		}
		return slices.Sorted(slices.Values(names))
	}
	h.pass(minute)
	if got := fired(); !slices.Equal(got, want) {
		t.Errorf("%v fired at once, want %v", got, want)
	}
	h.up["a"] = 0
	h.pass(10 * second)
	if got := fired(); len(got) != 33-len(want) {
		t.Errorf("only %v fired when they were final", got)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	h := open(t, "a")
	h.Run("CREATE TABLE disks (host TEXT PRIMARY KEY, used DOUBLE) WITH (source = 'host')")
	h.add("busy", busy)
	for _, c := range []struct {
		rule client.AlertRule
		code refusal.Code
		text string
	}{
		{client.AlertRule{Name: "BUSY", SQL: busy}, refusal.Exists, "remove it first"},
		{client.AlertRule{Name: "hithertoX", SQL: busy}, refusal.BadRequest, "built-in"},
		{client.AlertRule{Name: "r", SQL: busy, Every: time.Millisecond}, refusal.BadRequest, "at least"},
		{client.AlertRule{Name: "r", SQL: busy, Deadline: 100 * time.Hour}, refusal.BadRequest, "3600 times"},
		{client.AlertRule{Name: "r", SQL: "SELEC 1"}, refusal.BadSQL, "SELEC"},
		{client.AlertRule{Name: "r", SQL: "SELECT nope FROM logs WHERE" + inWindow}, refusal.BadSQL, "nope"},
		{client.AlertRule{Name: "r", SQL: "FROM logs WHERE time < $1"}, refusal.BadSQL, "$from and $to"},
		{client.AlertRule{Name: "r", SQL: "FROM logs WHERE time < $end"}, refusal.BadSQL, "$from and $to"},
		{client.AlertRule{Name: "r", SQL: "DROP TABLE logs"}, refusal.BadRequest, "only a query"},
		{client.AlertRule{Name: "r", SQL: "FROM logs WHERE time > $from"}, refusal.BadRequest, "limit on logs.time"},
		{client.AlertRule{Name: "r", SQL: "FROM disks WHERE used > 0.9"}, refusal.BadRequest, "can always be replaced"},
	} {
		_, err := h.AddAlert(t.Context(), c.rule)
		h.WantRefusal(err, c.code, c.text)
	}
	h.WantRows(`SELECT name, "window", every, deadline FROM hitherto.alerts`, `["busy","1m","1m","3m"]`)
	for _, table := range []string{"hitherto.alerts", "hitherto.alert_history"} {
		_, err := h.Upload(db.UploadOptions{}, table, "name\nx")
		h.WantRefusal(err, refusal.BadRequest, "cannot be uploaded to")
	}
}

func TestColumnsBecomeLabelsAndAnnotations(t *testing.T) {
	h := open(t, "a")
	h.add("r", `SELECT '$to' AS "my host", 'b' AS my_host, 'c' AS alertname, 'd' AS "9", '' AS empty,
		NULL::TEXT AS none, repeat('é', 600) AS __long, $TO AS "to", now() = $to AS stopped, count(*) -- $x
		FROM logs WHERE time >= now() - INTERVAL 1 MINUTE AND time < now();`)
	h.pass(10 * second)
	n := h.take()[0]
	labels := map[string]string{
		"alertname": "r", "my_host": "$to", "my_host_": "b", "alertname_": "c", "column_9": "d",
		"long": strings.Repeat("é", 512) + "…",
	}
	annotations := map[string]string{"to": "2006-03-15T20:41:00Z", "stopped": "true", "count": "0"}
	if !maps.Equal(n.Labels, labels) || !maps.Equal(n.Annotations, annotations) {
		t.Errorf("got %#v", n)
	}
}

func TestRuleThatStartsToFailFiresAnAlert(t *testing.T) {
	h := open(t, "a")
	h.add("busy", busy)
	h.log("a", 0, 1, 1, 1)
	h.after(minute, "+busy/a")
	h.Run("DROP TABLE logs")
	h.wantAnnotation(h.after(3*minute, "+HithertoRuleFailed/busy")[0], "summary", "no table")
	h.Run("CREATE TABLE logs (time TIMESTAMPTZ, host TEXT) WITH (source = 'host', time = 'time')")
	h.after(minute, "-HithertoRuleFailed/busy -busy/a")
}

func TestTooManyRowsFireOnlySoMany(t *testing.T) {
	h := open(t, "a")
	h.add("each", "SELECT msg FROM logs WHERE"+inWindow)
	var values []int
	for x := range 1500 {
		values = append(values, x)
	}
	h.log("a", 0, values...)
	const counts = "SELECT name, state, count(*) FROM hitherto.alert_history GROUP BY ALL ORDER BY ALL"
	h.pass(minute)
	h.WantRows(counts, `["HithertoRuleFailed","firing",1] ["each","firing",1000]`)
	h.pass(minute)
	h.WantRows(counts, `["HithertoRuleFailed","firing",1] ["HithertoRuleFailed","resolved",1] `+
		`["each","firing",1000] ["each","resolved",1000]`)
}

func TestRemovedRuleIsResolved(t *testing.T) {
	h := open(t, "a")
	h.add("busy", busy)
	h.log("a", 0, 1, 1, 1)
	h.after(minute, "+busy/a")
	remove := func() {
		_, err := h.RemoveAlert(t.Context(), "busy")
		h.Must(err)
	}
	remove()
	h.after(10*second, "-busy/a")
	h.add("busy", busy)
	h.after(10*second, "+busy/a")
	remove()
	h.restart(0)
	h.after(10*second, "-busy/a")
}

func TestRestartNeitherRepeatsNorForgets(t *testing.T) {
	h := open(t, "a", "b")
	h.add("idle", idle)
	h.log("a", 0, 1)
	h.log("b", 0, 1)
	h.after(minute, "+idle/a +idle/b")
	delete(h.up, "b")
	h.after(70*second, "+HithertoSourceSilent/b -idle/a")
	h.restart(0)
	h.after(10*second, "")

	h.refuse(true)
	h.up["b"] = 0
	h.log("a", 0, 1)
	h.pass(2 * minute)
	h.refuse(false)
	if h.Alerting().Refused.Load() == 0 {
		t.Error("no failure was counted")
	}
	h.restart(0)
	h.after(minute, "+idle/a -HithertoSourceSilent/b -idle/a -idle/b")
}

func TestSenderWithNoReceiversLeavesAResolutionToTheNext(t *testing.T) {
	h := open(t, "a")
	h.add("idle", idle)
	h.log("a", 0, 1)
	h.after(minute, "+idle/a")
	var err error
	h.monitor, err = h.Alerting().NewMonitor(nil)
	h.Must(err)
	h.after(70*second, "")
	h.start()
	h.after(10*second, "-idle/a")
}

func TestDowntimeIsNotReplayed(t *testing.T) {
	h := open(t, "a")
	h.add("idle", idle)
	h.interval = 10 * second
	h.after(10*second, "")
	h.restart(5 * time.Hour)
	delete(h.up, "a")
	h.after(minute, "")
	h.log("a", 4*time.Hour, 1)
	h.up["a"] = 0
	h.after(5*minute, "")

	h.SetClock(h.Now().Add(30 * minute))
	delete(h.up, "a")
	h.after(minute, "")
}

func TestClockThatIsSetBackStopsNothing(t *testing.T) {
	h := open(t, "a")
	h.add("busy", busy)
	h.log("a", 0, 1, 1, 1)
	h.after(minute, "+busy/a")
	h.SetClock(h.Now().Add(-time.Hour))
	h.after(minute, "-busy/a")
	h.log("a", 0, 1, 1, 1)
	h.after(minute, "+busy/a")
}

func TestAlertmanagerIsRemindedAndSeesAShortAlert(t *testing.T) {
	h := openWith(t, alert.Alertmanager, "a")
	h.add("idle", idle)
	delete(h.up, "a")
	h.log("a", 0, 1)
	h.pass(2 * minute)
	h.up["a"] = 0
	want := func(d time.Duration, ends ...time.Duration) {
		t.Helper()
		h.pass(d)
		var got []time.Duration
		for _, n := range h.take() {
			got = append(got, n.EndsAt.Sub(h.Now()))
		}
		if !slices.Equal(got, ends) {
			t.Fatalf("got alerts that end in %v, want %v", got, ends)
		}
	}
	want(10*second, 4*minute)
	want(50 * second)
	want(10*second, -minute)

	h.add("always", "SELECT 1")
	want(10*second, 4*minute)
	want(2*minute, 3*minute, 4*minute)
	h.restart(0)
	want(10*second, 4*minute)
}

func TestSilentSourcesAreNamedUnlessMostGoTogether(t *testing.T) {
	h := open(t, strings.Fields("a b c d e f g h")...)
	h.interval = 10 * second
	h.pass(10 * second)
	down := func(hosts ...string) {
		for _, host := range hosts {
			delete(h.up, host)
		}
	}
	down("a")
	h.after(30*second, "")
	h.after(10*second, "+HithertoSourceSilent/a")
	h.restart(time.Hour)
	h.after(2*minute, "")

	down("b")
	h.pass(10 * second)
	down("c", "d", "e")
	h.wantAnnotation(h.after(3*minute, "+HithertoFleetSilent")[0], "summary", "4 of 7")
	down("f")
	h.after(minute, "+HithertoSourceSilent/f")
	h.up["b"], h.up["c"] = 0, 0
	h.after(minute, "-HithertoFleetSilent")
	h.up["d"], h.up["a"] = 0, 0
	h.after(minute, "+HithertoSourceSilent/e -HithertoSourceSilent/a")
	_, err := h.Retire(t.Context(), []string{"e"})
	h.Must(err)
	h.after(10*second, "-HithertoSourceSilent/e")
}

func TestReplayFindsWhatFired(t *testing.T) {
	h := open(t, "a", "b")
	began := h.Now()
	h.SetClock(began.Add(10 * minute))
	h.log("a", 9*minute, 1, 1, 1)
	h.log("a", 3*minute, 1, 1, 1)
	h.log("b", minute, 1, 1, 1)
	h.Send(db.UploadOptions{Source: "a", Through: new(recency.At(h.Now()))})
	h.Send(db.UploadOptions{Source: "b", Through: new(recency.At(h.Now().Add(-minute)))})
	seq := h.Seq()
	test, err := h.TestAlert(t.Context(), client.AlertRule{Name: "r", SQL: busy, Window: 2 * minute}, began, h.Now())
	h.Must(err)
	got := fmt.Sprint(test.Windows, test.Undecided, h.Seq()-seq)
	for _, a := range test.Alerts {
		got += fmt.Sprintf(" %s:%s-%s", a.Labels["host"], a.StartsAt.Format("04"), a.EndsAt.Format("04"))
	}
	if want := "11 1 0 a:43-45 a:49-51 b:51-00"; got != want {
		t.Errorf("got %s, want %s: %s", got, want, dbtest.JSON(test))
	}
}

func TestHistoryExpires(t *testing.T) {
	h := open(t, "a")
	h.add("always", "SELECT 1")
	h.after(10*second, "+always")
	h.Flush(manifest.Authority)
	h.WantRows("SELECT count(*) FROM hitherto.alert_history", "[1]")
	h.SetClock(h.Now().Add(100 * 24 * time.Hour))
	// A paused pipeline expires rows only if a user's table asks for it.
	h.Run("CREATE TABLE kept (time TIMESTAMPTZ, host TEXT) WITH (source = 'host', time = 'time', retain = '1d')")
	h.Must(h.Pipeline().Settle(t.Context()))
	h.WantRows("SELECT count(*) FROM hitherto.alert_history", "[0]")
}

func TestRuleOnARate(t *testing.T) {
	h := open(t, "a", "b")
	h.add("fast", "SELECT host, rate(x, time) AS rate FROM logs WHERE"+inWindow+"GROUP BY host HAVING rate > 1")
	h.pass(30 * second)
	for i, ago := range []time.Duration{20 * second, 10 * second, 0} {
		h.log("a", ago, []int{100, 130, 10}[i])
		h.log("b", ago, i)
	}
	h.wantAnnotation(h.after(40*second, "+fast/a")[0], "rate", "2")
}

func TestRulesOnMetrics(t *testing.T) {
	h := open(t)
	const staleMarker = 0x7ff0000000000002
	var requests float64
	scrape := func(times int, series ...string) {
		for range times {
			var samples []metrictest.Sample
			requests += 20
			for _, s := range series {
				value := map[byte]float64{'+': 1, '-': 0, '#': requests, '?': math.Float64frombits(staleMarker)}[s[0]]
				samples = append(samples, metrictest.Sample{Series: s[1:], Millis: h.Now().UnixMilli(), Value: value})
			}
			h.WriteMetrics(samples...)
			h.pass(10 * second)
		}
	}
	scrape(1, "+up instance=a", "+up instance=b")
	const window = " FROM metrics WHERE" + inWindow
	h.add("down", "SELECT instance"+window+"AND name = 'up' AND value = 0")
	h.add("fast", "SELECT instance, rate(value, time) AS r"+window+"AND name = 'requests' GROUP BY 1 HAVING r > 1")
	scrape(7, "+up instance=a", "+up instance=b", "#requests instance=a", "#requests instance=b")
	h.wantAnnotation(h.after(0, "+fast/a +fast/b")[0], "r", "2")

	// A target that is down has no recency to wait for. Once it is removed, nothing waits for it any more.
	scrape(30, "+up instance=a", "-up instance=b")
	h.after(0, "+HithertoIncomplete/down +HithertoIncomplete/fast +HithertoSourceSilent/b +down/b -fast/a")
	scrape(1, "+up instance=a", "?up instance=b")
	scrape(7, "+up instance=a")
	h.Must(h.EndSources(t.Context()))
	scrape(12, "+up instance=a")
	h.after(0, "-HithertoIncomplete/down -HithertoIncomplete/fast -HithertoSourceSilent/b -down/b -fast/b")
}
