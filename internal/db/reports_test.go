package db_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
)

func TestRecencyGivesAReportAsRows(t *testing.T) {
	h := open(t, db.Options{}, activityTable, routingTable, "CREATE TABLE racks (host TEXT, rack BIGINT)", "INSERT INTO racks VALUES ('m2', 7)")
	for name, through := range map[string]string{"m1": "15T14:20:05", "m2": "12T17:23:00", "m3": "15T14:40:05", "a-name-of-some-length": "15T14:30:00"} {
		h.send(db.UploadOptions{Source: name, Through: new(instant("2006-03-" + through + "Z"))})
	}
	h.addPaperRows()
	const few = "recency($$FROM activity WHERE mach_id IN ('m1', 'm9') AND _seq > 0$$)"
	h.wantRows("FROM "+few, `["m9",null,false] ["m1","2006-03-15T14:20:05Z",false]`)
	h.wantRelevant("FROM "+few+" WHERE exceptional", "m1 m9 inexact")
	h.wantRows("SELECT source, rack, racks.* FROM RECENCY('FROM activity') LEFT JOIN racks ON host = source WHERE exceptional OR len(source) > 2 ORDER BY 1",
		`["a-name-of-some-length",null,null,null] ["m2",7,"m2",7]`)
	h.wantRows("SELECT (SELECT count(*) FROM "+few+"), (SELECT list(source) FROM recency($$"+neighbours+"$$)), * FROM racks", `[2,["m1","m3"],"m2",7]`)
	h.wantRows("FROM recency('SELECT 1')", "")
	for sql, text := range map[string]string{
		"FROM recency('SELECT nope FROM activity')":  `in recency(): Binder Error: Referenced column "nope"`,
		"FROM recency('FROM nowhere')":               `no table "nowhere"`,
		"FROM recency('FROM ' || 'activity')":        "written out as a string",
		"FROM recency($$FROM recency('SELECT 1')$$)": "cannot use recency() itself",
	} {
		h.refuse(sql, refusal.BadSQL, text)
	}
	h.refuse("FROM recency($$FROM read_text('x')$$)", refusal.Forbidden, "not available")
	h.refuse("FROM hitherto_rows(1)", refusal.Forbidden, "not available")
}

func TestSourcesTableNamesTheSilent(t *testing.T) {
	h := open(t, db.Options{}, activityTable)
	var rows strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&rows, `{"mach_id": "node-with-a-long-name-%d"}`+"\n", i)
	}
	beat := db.UploadOptions{Interval: time.Second, Through: new(instant("2030-01-01T00:00:00Z"))}
	h.send(beat, "activity", `{"mach_id": "dead"}`+"\n"+rows.String())
	h.setClock(h.now().Add(time.Minute))
	h.send(beat, "activity", rows.String())
	h.send(db.UploadOptions{Source: "slow", Interval: time.Second, Through: new(instant("2006-01-01T00:00:00Z"))})
	h.send(db.UploadOptions{Source: "gone"})
	h.send(db.UploadOptions{Stream: "s", Batch: 1})
	_, err := h.Expect(t.Context(), []string{"new"})
	h.must(err)
	_, err = h.Retire(t.Context(), []string{"gone"})
	h.must(err)
	h.wantRows("SELECT source FROM hitherto.sources WHERE state = 'silent'", `["dead"]`)
	h.wantRows("SELECT state, count(*), count(recency) FROM hitherto.sources GROUP BY 1 ORDER BY 1",
		`["behind",1,1] ["expected",1,0] ["reporting",5000,5000] ["retired",1,1] ["silent",1,1]`)
}

// TestExplainedQueriesFindTheirSources runs each recency query, as a user could.
func TestExplainedQueriesFindTheirSources(t *testing.T) {
	h := openShapes(t)
	e, err := h.Explain(t.Context(), query.Request{Report: listAll, SQL: neighbours + `
		UNION SELECT src FROM odd, racks WHERE upper(src) <> 'M4' AND rack = 2
		UNION SELECT file FROM owners, racks WHERE rack = 3`}, 0)
	h.must(err)
	var got []string
	for _, reason := range e.Reasons {
		var names []string
		for _, s := range reason.Sources.Sources {
			names = append(names, fmt.Sprintf("[%q]", s.Source))
		}
		if rows := h.query(reason.SQL).rows; !slices.Equal(slices.Compact(slices.Sorted(slices.Values(rows))), slices.Sorted(slices.Values(names))) {
			t.Errorf("%s\ngives %v, and is said to give %v", reason.SQL, rows, names)
		}
		got = append(got, fmt.Sprint(reason.Alias, ":", reason.Sources.Count))
	}
	if want := "[r:1 a:1 odd:2 owners:0] 3 5"; fmt.Sprint(got, e.Report.Relevant(), len(e.Tables)) != want {
		t.Errorf("got %v, %d sources and %d tables, want %s", got, e.Report.Relevant(), len(e.Tables), want)
	}
	for _, sql := range []string{"DROP TABLE odd", "SELECT nope FROM odd"} {
		if _, err := h.Explain(t.Context(), query.Request{SQL: sql}, 0); err == nil {
			t.Errorf("%s was explained", sql)
		}
	}
}

func TestWaitThrough(t *testing.T) {
	parallel(t)
	const noon = "2006-03-15T12:00:00Z"
	h := open(t, db.Options{Alone: true}, activityTable, routingTable)
	beat := func(source, through string) { h.send(db.UploadOptions{Source: source, Through: new(instant(through))}) }
	beat("m1", noon)
	beat("m3", "2006-03-15T11:00:00Z")
	h.send(db.UploadOptions{}, "routing", "mach_id,neighbor\nm1,m3")
	ask := func(ctx context.Context, request query.Request, timeout time.Duration) (answer, error) {
		request.WaitThrough = new(instant(noon))
		result, err := h.Exec(ctx, request, timeout)
		if err != nil {
			return answer{}, err
		}
		return drain(result)
	}
	for sql, want := range map[string]string{
		neighbours:                              `not complete through 2006-03-15T12:00:00Z: "m3" has reported only through 2006-03-15T11:00:00Z`,
		"FROM activity WHERE mach_id = 'm9'":    `"m9" has never reported`,
		"FROM activity WHERE mach_id LIKE 'x%'": "a new one could",
	} {
		_, err := ask(t.Context(), query.Request{SQL: sql, Report: report.Options{Mode: report.Off}}, time.Hour)
		h.wantRefusal(err, refusal.Incomplete, want)
	}
	for sql, incomplete := range map[string]bool{neighbours: true, "FROM activity WHERE mach_id = 'm1'": false, "FROM activity WHERE value = 'off'": false} {
		if a, err := ask(t.Context(), query.Request{SQL: sql, AllowIncomplete: true}, time.Hour); err != nil || a.Answer.Incomplete != incomplete {
			t.Errorf("%s: want incomplete to be %v, got %v", sql, incomplete, err)
		}
	}

	h.options.Alone = false
	h.reopen()
	const brief = 100 * time.Millisecond
	_, err := ask(t.Context(), query.Request{SQL: neighbours}, 2*time.Second)
	h.wantRefusal(err, refusal.Incomplete, "m3")
	_, err = ask(t.Context(), query.Request{SQL: "SELECT nope FROM activity"}, time.Hour)
	h.wantRefusal(err, refusal.BadSQL, "nope")
	_, err = ask(t.Context(), query.Request{SQL: "DROP TABLE activity"}, time.Hour)
	h.wantRefusal(err, refusal.BadRequest, "only a query")
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	if _, err = ask(ctx, query.Request{SQL: neighbours}, time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a query whose client left gave %v", err)
	}

	// Each of these ends an hour's wait, whether it comes before the query starts to wait or after.
	for _, c := range []struct {
		sql, want string
		release   func()
	}{
		{neighbours, "", func() { h.send(db.UploadOptions{}, "routing", "mach_id,neighbor\nm1,m1") }},
		{"SELECT value FROM activity WHERE mach_id = 'm3'", `["idle"]`, func() {
			beat("m3", "2006-03-15T11:59:59Z")
			h.send(db.UploadOptions{}, "activity", "mach_id,value,event_time\nm3,idle,"+noon)
		}},
		{"SELECT count(*) FROM activity WHERE mach_id IN ('m1', 'm8')", "[0]", func() {
			beat("m8", "2006-01-01T00:00:00Z")
			_, err := h.Retire(t.Context(), []string{"m8"})
			h.must(err)
		}},
	} {
		released := make(chan struct{})
		time.AfterFunc(brief, func() {
			defer close(released)
			c.release()
		})
		a, err := ask(t.Context(), query.Request{SQL: c.sql, MaxStaleness: time.Hour}, time.Hour)
		if <-released; err != nil || a.Answer.Incomplete || strings.Join(a.rows, " ") != c.want {
			t.Errorf("%s gave %v, %v", c.sql, a.rows, err)
		}
	}
}
