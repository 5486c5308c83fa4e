package db_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const (
	beatsTable = "CREATE TABLE beats (host TEXT, time TIMESTAMPTZ) WITH (source = 'host', time = 'time')"
	states     = "SELECT source, state FROM hitherto.sources ORDER BY 1"
	oneDay     = 24 * time.Hour
)

func (h *harness) pass(d time.Duration) { h.SetClock(h.Now().Add(d)) }

func (h *harness) beatOf(host string, ago time.Duration) string {
	return host + "," + h.Now().Add(-ago).UTC().Format(time.RFC3339Nano) + "\n"
}

// beat sends a row for each host, from some time ago, and says nothing else.
func (h *harness) beat(ago time.Duration, hosts ...string) db.Receipt {
	rows := "host,time\n"
	for _, host := range hosts {
		rows += h.beatOf(host, ago)
	}
	return h.Send(db.UploadOptions{}, "beats", rows)
}

func (h *harness) tell(say func(*db.Appender) error) {
	u, err := h.NewUpload(db.UploadOptions{})
	h.Must(err)
	defer u.Close()
	a, err := u.Table("beats")
	h.Must(err)
	h.Must(say(a))
	_, err = u.Commit(h.T.Context())
	h.Must(err)
}

func (h *harness) end(host string) {
	h.tell(func(a *db.Appender) error { return a.End([]byte(host), recency.At(h.Now())) })
}

// later lets time pass in which only some hosts report.
func (h *harness) later(d time.Duration, hosts ...string) {
	h.pass(d)
	h.beat(0, hosts...)
	h.Must(h.EndSources(h.T.Context()))
}

// until returns a query for the rows from before some time ago.
func (h *harness) until(ago time.Duration) string {
	return "FROM beats WHERE time < '" + h.Now().Add(-ago).UTC().Format(time.RFC3339Nano) + "'"
}

func (h *harness) wantVerdict(sql, start, end string) {
	h.T.Helper()
	got := h.Query(sql).Answer.Report.Public().String()
	if !strings.HasPrefix(got, start) || !strings.HasSuffix(got, end) {
		h.T.Errorf("got %q, want %q…%q", got, start, end)
	}
}

func TestSourceThatKeptARhythmFallsSilent(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, beatsTable)
	for range 6 {
		h.later(15*time.Second, "a", "b")
	}
	h.beat(0, "once")
	h.Reopen()
	down := func(a *db.Appender) error {
		return a.AppendAbout([]schema.Value{schema.TextValue("b"), recency.At(h.Now()).Value()})
	}
	for range 3 {
		h.WantRows(states, `["a","reporting"] ["b","reporting"] ["once","reporting"]`)
		h.later(15*time.Second+time.Millisecond, "a")
		h.tell(down)
	}
	h.WantRows(states, `["a","reporting"] ["b","silent"] ["once","reporting"]`)
	if h.Peer != nil {
		h.Peer.WantRows(states, `["a","reporting"] ["b","silent"] ["once","reporting"]`)
	}
	h.WantRows("SELECT source FROM recency('FROM beats') WHERE exceptional", `["b"]`)
	h.WantRows("SELECT period_seconds FROM hitherto.source_tables ORDER BY source", "[15] [15] [null]")
	h.WantRows("SELECT count(*) FROM beats WHERE host = 'b'", "[9]")
	h.beat(0, "b")
	h.WantRows(states, `["a","reporting"] ["b","reporting"] ["once","reporting"]`)

	// The server's own absence costs nobody their rhythm.
	h.pass(time.Hour)
	h.Reopen()
	h.beat(0, "a", "b")
	h.WantRows(states, `["a","reporting"] ["b","reporting"] ["once","reporting"]`)
	h.later(time.Minute, "b")
	h.WantRows(states, `["a","silent"] ["b","reporting"] ["once","reporting"]`)

	// A rhythm that it has given up does not make it silent between its other uploads.
	h.Run("CREATE TABLE rare (host TEXT, time TIMESTAMPTZ) WITH (source = 'host', time = 'time')")
	h.Send(db.UploadOptions{}, "rare", "host,time\n"+h.beatOf("a", 0))
	h.later(time.Minute, "b")
	h.WantRows(states, `["a","behind"] ["b","reporting"] ["once","reporting"]`)
}

func TestEndedSourceLeavesOnceItsStragglersAreIn(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, beatsTable)
	for range 6 {
		h.later(10*time.Second, "a", "gone", "back")
	}
	h.pass(10 * time.Second)
	h.end("gone")
	h.end("back")
	h.later(50*time.Second, "a")
	h.WantRows(states, `["a","reporting"] ["back","reporting"] ["gone","reporting"]`)
	h.beat(0, "back")
	if late := h.beat(55*time.Second, "gone").Late; late != 0 {
		t.Errorf("%d rows are late that were waited for", late)
	}
	h.later(50*time.Second, "a", "back")
	h.wantVerdict(h.until(time.Second), "Not final: waiting for gone", ").")
	h.later(3*time.Minute, "a")
	h.beat(0, "back")
	h.Reopen()
	h.WantRows(states, `["a","reporting"] ["back","reporting"] ["gone","ended"]`)
	h.wantVerdict(h.until(time.Second), "Final: all 2 sources", "; not counting 1 source that ended.")
	h.wantVerdict(h.until(time.Second)+" AND host = 'gone'", "Final: no source is left", "1 source that ended.")
	h.wantVerdict("FROM beats WHERE host = 'gone'", "Not final", "1 source that ended.")

	// Answers were final without these, though they are after the recency that it had.
	for _, ago := range []time.Duration{2 * time.Minute, time.Minute} {
		if late := h.beat(ago, "gone").Late; late != 1 {
			t.Errorf("%d rows are late, want 1", late)
		}
	}
	h.WantRows("SELECT source, basis, count(*) FROM hitherto.revisions GROUP BY ALL", `["gone","assumed",2]`)
	h.wantVerdict(h.until(time.Second), "Not final: waiting for gone", ").")
}

func TestSourceLeavesWithItsRows(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, beatsTable, "ALTER TABLE beats SET (retain = '1h')")
	h.beat(0, "gone", "wanted", "quiet")
	h.Send(db.UploadOptions{Source: "promised", Interval: time.Minute}, "beats", "host,time\n"+h.beatOf("promised", 0))
	forAll := db.UploadOptions{Source: "all", Through: new(recency.At(h.Now()))}
	h.Send(forAll, "beats", "host,time\n"+h.beatOf("all", 0))
	_, err := h.Expect(t.Context(), []string{"wanted"}, "beats")
	h.Must(err)
	h.Run("CREATE TABLE other (host TEXT) WITH (source = 'host')")
	const ended = "SELECT source, table_name FROM hitherto.source_tables WHERE ended ORDER BY ALL"
	h.later(59*time.Minute, "a")
	h.Send(db.UploadOptions{Source: "quiet"})
	h.WantRows(ended, "")
	h.later(2*time.Minute, "a")
	h.WantRows(ended, `["all","beats"] ["all","other"] ["gone","beats"]`)
	h.WantRows("SELECT source FROM recency('FROM beats') ORDER BY 1", `["a"] ["promised"] ["quiet"] ["wanted"]`)
	_, err = h.Expect(t.Context(), []string{"gone", "all"})
	h.Must(err)
	h.WantRows(ended, "")
	if late := h.beat(time.Minute, "gone").Late; late != 1 {
		t.Errorf("%d rows are late, want 1", late)
	}
}

func TestStuckHostIsNamedBeforeThoseThatEnded(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, beatsTable)
	rows := []string{"host,time\n", h.beatOf("stuck", 30*oneDay), h.beatOf("stuck", 2*time.Hour)}
	for i := range 3000 {
		pod, ago := fmt.Sprint("pod", i), 30*oneDay*time.Duration(i+1)/3000
		rows = append(rows, h.beatOf(pod, ago), h.beatOf(pod, ago+time.Duration(i*7%168)*time.Hour))
	}
	live := hosts("host", 19)
	h.Send(db.UploadOptions{}, "beats", strings.Join(rows, ""))
	h.beat(0, live...)
	wantFirst := func(end string) {
		t.Helper()
		h.wantVerdict(h.until(time.Second), "Not final: waiting for stuck", end)
		r := h.Query("FROM beats").Answer.Report
		first := []string{r.Exceptional.Sources[0].Source, r.Worst().Source, h.Sources()[0].Name}
		if fmt.Sprint(first) != "[stuck stuck stuck]" {
			t.Errorf("the report, the notice and the list begin with %q", first)
		}
		said := terminal.Report(r.Public(), client.Snapshot{}, h.Now(), false)
		if !strings.Contains(said, "\nFar behind: stuck (") {
			t.Errorf("the terminal says %q", said)
		}
		unasked := report.Options{Mode: report.Off}
		answer, err := h.Try(query.Request{SQL: "FROM beats LIMIT 1", Warn: true, Report: unasked})
		if h.Must(err); answer.Answer.Warning.Worst().Source != "stuck" {
			t.Errorf("the warning names %v", answer.Answer.Warning.Worst())
		}
	}
	wantFirst("2998 more.")
	if got := h.Query("FROM beats").Answer.Report.Stalest.Source; got != "pod2999" {
		t.Errorf("the answer is complete through the recency of %s", got)
	}

	// While nobody is heard from, nobody is given up.
	h.pass(time.Hour)
	h.Must(h.EndSources(t.Context()))
	wantFirst("3017 more.")
	h.later(3*time.Minute, live...)
	wantFirst("sources that ended.")
	h.wantVerdict(h.until(7*oneDay+time.Hour), "Final", "sources that ended.")

	// The last pods leave once others have come in their place. The host is waited for as long as it had been there.
	live = append(live, hosts("new", 32)...)
	h.later(20*oneDay, live...)
	h.wantVerdict(h.until(time.Second), "Not final: waiting for stuck", "); not counting 3000 sources that ended.")
}

func hosts(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func TestMachinesThatAreCutOffStay(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, beatsTable)
	east, west := hosts("east", 50), hosts("west", 50)
	h.beat(0, slices.Concat(east, west)...)
	h.later(100*oneDay, west...)
	h.wantVerdict(h.until(time.Second), "Not final: waiting for east", "47 more.")
	if late := h.beat(50*oneDay, east...).Late; late != 0 {
		t.Errorf("%d rows are late", late)
	}

	// Nor does their rows' expiry end them, while nobody at all is heard from.
	h.Run("ALTER TABLE beats SET (retain = '1h')")
	h.pass(1000 * oneDay)
	h.Must(h.EndSources(t.Context()))
	h.wantVerdict(h.until(time.Second), "Not final: waiting for east", "97 more.")
	h.later(time.Second, west...)
	h.wantVerdict(h.until(time.Second), "Not final: waiting for east", "47 more.")
	h.later(3*time.Minute, west...)
	h.wantVerdict(h.until(time.Second), "Final", "not counting 50 sources that ended.")
}

func TestRetireByPatternAndSilence(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, beatsTable)
	h.beat(0, "p%", "p1", "p2", "q1", "q2", "r1")
	h.later(time.Hour, "p2", "q2")
	for _, c := range []struct {
		silentFor time.Duration
		names     []string
		want      string
	}{
		{0, []string{"p%"}, "p%"},
		{2 * time.Hour, nil, "p%"},
		{time.Hour, []string{"p*", "q2"}, "p% p1"},
		{0, []string{"q%"}, "p% p1 q1 q2"},
		{time.Minute, nil, "p% p1 q1 q2 r1"},
	} {
		_, _, err := h.RetireSilent(t.Context(), c.silentFor, c.names)
		h.Must(err)
		h.WantRows("SELECT string_agg(source, ' ' ORDER BY source) FROM hitherto.sources WHERE state = 'retired'",
			`["`+c.want+`"]`)
	}
	for _, name := range []string{"p_", "z%"} {
		_, err := h.Retire(t.Context(), []string{name})
		h.WantRefusal(err, refusal.NotFound, "there is no source")
	}
}
