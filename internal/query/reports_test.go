package query_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
)

func TestPaperSection51(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, dbtest.ActivityTable)
	h.Send(db.UploadOptions{}, "activity", `mach_id,value,event_time
m1,idle,2006-03-15 14:20:05-06
m2,busy,2006-03-12 17:23:00-06
m3,idle,2006-03-15 14:40:05-06`)
	for i := 4; i <= 11; i++ {
		h.Send(db.UploadOptions{
			Source: fmt.Sprint("m", i), Through: new(dbtest.Instant(fmt.Sprintf("2006-03-15T14:%d:05-06:00", 17+i))),
		})
	}
	for _, rule := range []recency.OutlierRule{recency.Robust, recency.ZScore} {
		a, err := h.Try(query.Request{
			SQL:    "SELECT mach_id, value FROM Activity A WHERE value = 'idle' ORDER BY 1",
			Report: report.Options{Outliers: rule, List: -1},
		})
		h.Must(err)
		r := a.Answer.Report
		got := fmt.Sprintln(a.Rows, r.Relevant(), r.Known, r.Exact, r.Normal.Count, r.Exceptional.Count,
			r.Exceptional.Sources[0].Source, r.Stalest.Recency.Time(),
			r.LeastRecent.Source, r.MostRecent.Source,
			r.MostRecent.Recency.Time().Sub(r.LeastRecent.Recency.Time()).Seconds())
		want := `[["m1","idle"] ["m3","idle"]] 11 11 true 10 1 m2 2006-03-12 23:23:00 +0000 UTC m1 m3 1200` + "\n"
		if got != want {
			t.Errorf("%s\n got %swant %s", rule, got, want)
		}
	}
}

func TestSourcesTableNamesTheSilent(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, dbtest.ActivityTable)
	var rows strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&rows, `{"mach_id": "node-with-a-long-name-%d"}`+"\n", i)
	}
	beat := db.UploadOptions{Interval: time.Second, Through: new(dbtest.Instant("2030-01-01T00:00:00Z"))}
	h.Send(beat, "activity", `{"mach_id": "dead"}`+"\n"+rows.String())
	h.SetClock(h.Now().Add(time.Minute))
	h.Send(beat, "activity", rows.String())
	h.Send(db.UploadOptions{
		Source: "slow", Interval: time.Second, Through: new(dbtest.Instant("2006-01-01T00:00:00Z")),
	})
	h.Send(db.UploadOptions{Source: "gone"})
	h.Send(db.UploadOptions{Stream: "s", Batch: 1})
	_, err := h.Expect(t.Context(), []string{"new"})
	h.Must(err)
	_, err = h.Retire(t.Context(), []string{"gone"})
	h.Must(err)
	h.WantRows("SELECT source FROM hitherto.sources WHERE state = 'silent'", `["dead"]`)
	h.WantRows("SELECT state, count(*), count(recency) FROM hitherto.sources GROUP BY 1 ORDER BY 1",
		`["behind",1,1] ["expected",1,0] ["reporting",5000,5000] ["retired",1,1] ["silent",1,1]`)
}

func TestWaitThrough(t *testing.T) {
	dbtest.Parallel(t)
	const noon = "2006-03-15T12:00:00Z"
	h := open(t, db.Options{Alone: true}, dbtest.ActivityTable, dbtest.RoutingTable)
	beat := func(source, through string) {
		h.Send(db.UploadOptions{Source: source, Through: new(dbtest.Instant(through))})
	}
	beat("m1", noon)
	beat("m3", "2006-03-15T11:00:00Z")
	h.Send(db.UploadOptions{}, "routing", "mach_id,neighbor\nm1,m3")
	ask := func(ctx context.Context, request query.Request, timeout time.Duration) (dbtest.Answer, error) {
		request.WaitThrough = new(dbtest.Instant(noon))
		result, err := h.Exec(ctx, request, timeout)
		if err != nil {
			return dbtest.Answer{}, err
		}
		return dbtest.Drain(result)
	}
	for sql, want := range map[string]string{
		dbtest.IdleNeighbours: `not complete through 2006-03-15T12:00:00Z: ` +
			`"m3" has reported only through 2006-03-15T11:00:00Z`,
		"FROM activity WHERE mach_id = 'm9'":    `"m9" has never reported`,
		"FROM activity WHERE mach_id LIKE 'x%'": "a new one could",
	} {
		_, err := ask(t.Context(), query.Request{SQL: sql, Report: report.Options{Mode: report.Off}}, time.Hour)
		h.WantRefusal(err, refusal.Incomplete, want)
	}
	for sql, incomplete := range map[string]bool{
		dbtest.IdleNeighbours:                true,
		"FROM activity WHERE mach_id = 'm1'": false, "FROM activity WHERE value = 'off'": false,
	} {
		a, err := ask(t.Context(), query.Request{SQL: sql, AllowIncomplete: true}, time.Hour)
		if err != nil || (a.Answer.Missed != nil) != incomplete {
			t.Errorf("%s: want incomplete to be %v, got %v", sql, incomplete, err)
		}
	}

	h.Options.Alone = false
	h.Reopen()
	const brief = 100 * time.Millisecond
	_, err := ask(t.Context(), query.Request{SQL: dbtest.IdleNeighbours}, 2*time.Second)
	h.WantRefusal(err, refusal.Incomplete, "m3")
	_, err = ask(t.Context(), query.Request{SQL: "SELECT nope FROM activity"}, time.Hour)
	h.WantRefusal(err, refusal.BadSQL, "nope")
	_, err = ask(t.Context(), query.Request{SQL: "DROP TABLE activity"}, time.Hour)
	h.WantRefusal(err, refusal.BadRequest, "only a query")
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	_, err = ask(ctx, query.Request{SQL: dbtest.IdleNeighbours}, time.Hour)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a query whose client left gave %v", err)
	}

	// Each of these ends an hour's wait, whether it comes before the query starts to wait or after.
	for _, c := range []struct {
		sql, want string
		release   func()
	}{
		{dbtest.IdleNeighbours, "", func() { h.Send(db.UploadOptions{}, "routing", "mach_id,neighbor\nm1,m1") }},
		{"SELECT value FROM activity WHERE mach_id = 'm3'", `["idle"]`, func() {
			beat("m3", "2006-03-15T11:59:59Z")
			h.Send(db.UploadOptions{}, "activity", "mach_id,value,event_time\nm3,idle,"+noon)
		}},
		{"SELECT count(*) FROM activity WHERE mach_id IN ('m1', 'm8')", "[0]", func() {
			beat("m8", "2006-01-01T00:00:00Z")
			_, err := h.Retire(t.Context(), []string{"m8"})
			h.Must(err)
		}},
	} {
		released := make(chan struct{})
		time.AfterFunc(brief, func() {
			defer close(released)
			c.release()
		})
		a, err := ask(t.Context(), query.Request{SQL: c.sql, MaxStaleness: time.Hour}, time.Hour)
		<-released
		if err != nil || a.Answer.Missed != nil || strings.Join(a.Rows, " ") != c.want {
			t.Errorf("%s gave %v, %v", c.sql, a.Rows, err)
		}
	}
}
