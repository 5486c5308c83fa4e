package db_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func quarantined(source string) db.UploadOptions {
	return db.UploadOptions{Source: source, Quarantine: true}
}

func (h *harness) wantRetried(table, source string, rows, left int64) {
	h.T.Helper()
	retried, err := h.RetryRejects(h.T.Context(), table, source)
	h.Must(err)
	if retried.Rows != rows || retried.Left != left {
		h.T.Errorf("a retry stored %d and left %d, want %d and %d", retried.Rows, retried.Left, rows, left)
	}
}

func TestRejectsShowInTheReportAndEndAWait(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Run("CREATE TABLE racks (n BIGINT)")
	h.Send(from("b"))
	h.Send(db.UploadOptions{Source: "a", Quarantine: true, Through: at("20:41")}, "errs", "n\n10\n500.5\n1\nx")
	h.wantReport("FROM errs", "a@20:41 b@20:41 promised rejected=2")
	h.wantReport("FROM errs WHERE host = 'b'", "b@20:41 promised")
	h.wantReport("FROM cpu", "a@20:41 b@20:41 promised")

	// An hour's wait ends at once, whether the reject comes before it or during it.
	for _, sql := range []string{"SELECT sum(n) FROM errs", "FROM cpu WHERE host IN ('a', 'absent')"} {
		var sender sync.WaitGroup
		sender.Go(func() { h.Send(quarantined("a"), "cpu", "n\nx") })
		_, err := h.Exec(t.Context(), query.Request{SQL: sql, Wait: query.Wait{WaitThrough: at("20:00")}}, time.Hour)
		h.WantRefusal(err, refusal.Incomplete, "hitherto rejects list")
		sender.Wait()
	}
	a, err := h.Try(query.Request{SQL: "FROM errs", Wait: query.Wait{WaitThrough: at("20:00")}, AllowIncomplete: true})
	h.Must(err)
	if !slices.Equal(a.Answer.Missed, []string{"wait_through", "rejected"}) {
		t.Errorf("got %+v", a.Answer)
	}

	// Where it is not known whose they are, or for which table, they count for all.
	h.Run("DELETE FROM hitherto.rejects")
	h.Send(quarantined(""), "cpu", "host,n\nnobody,x", "racks", "n\nx")
	h.Send(from("a"), "hitherto.rejects", `{"error": "gap"}`)
	h.wantReport("FROM cpu WHERE host = 'b'", "b@20:41 promised rejected=1")
	h.wantReport("FROM errs WHERE host = 'b'", "b@20:41 promised")
	h.wantReport("FROM errs WHERE host = 'a'", "a@20:41 promised rejected=1")
	h.wantReport("FROM racks", "rejected=1")
	h.wantReport("SELECT 1", "")
	h.WantRows("SELECT count(*) FROM hitherto.sources", "[2]")
}

func TestRejectsEndAWaitThatWouldTakeAStaleAnswer(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(quarantined("a"), "errs", "n\nx")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err := h.Exec(ctx,
		query.Request{SQL: "FROM errs", Wait: query.Wait{WaitThrough: at("20:00")}, MaxStaleness: time.Minute},
		time.Hour)
	h.WantRefusal(err, refusal.Incomplete, "hitherto rejects list")
}

func TestRejectsCanBeDeleted(t *testing.T) {
	dbtest.Parallel(t)
	const left = "SELECT record FROM hitherto.rejects ORDER BY 1"
	for _, stage := range []manifest.Stage{manifest.Unsorted, manifest.Sorted, manifest.Authority} {
		h := openFleet(t)
		settle := func() {
			if stage != manifest.Unsorted {
				h.Flush(stage)
			}
		}
		h.Send(quarantined("a"), "errs", "n\nx\ny", "cpu", "n\nz")
		h.Send(from("a"), "hitherto.rejects", `{"record": "no time"}`)
		settle()
		if n := h.Query("DELETE FROM hitherto.rejects r WHERE r.record IN ('x', 'no time')").Receipt.Rows; n != 2 {
			t.Errorf("%d were deleted", n)
		}
		for range 2 {
			h.WantRows(left, `["y"] ["z"]`)
			h.wantReport("FROM errs", "a@never rejected=1")
			settle()
			h.Reopen()
		}
		h.Run("DELETE FROM hitherto.rejects WHERE rejects.table_name = 'errs' OR NULL")
		h.WantRows(left, `["z"]`)
		h.Run("DELETE FROM Hitherto.Rejects")
		h.Flush(manifest.Authority)
		h.SetClock(h.Now().Add(26 * time.Hour)) // for their history
		h.Flush(manifest.Authority)
		h.WantRows("SELECT count(*), (SELECT count(*) FROM hitherto.storage WHERE table_name LIKE '%rejects') "+
			"FROM hitherto.rejects", "[0,0]")
	}
}

func TestDeleteOfRejectsSparesThoseThatItNeverSaw(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(quarantined("a"), "errs", "n\nold")
	for _, commit := range []bool{false, true} {
		tx := h.Begin(access.Grant{})
		result, err := tx.Exec(t.Context(), query.Request{SQL: "DELETE FROM hitherto.rejects"}, 0)
		if h.Must(err); result.Receipt.Rows != 1 {
			t.Errorf("%d were deleted", result.Receipt.Rows)
		}
		if result.Close(); commit {
			h.Send(quarantined("a"), "errs", "n\nnew")
			_, err = tx.Commit(t.Context())
		}
		tx.Close()
		h.Must(err)
	}
	h.WantRows("SELECT record FROM hitherto.rejects", `["new"]`)

	var senders sync.WaitGroup
	failures := make([]error, 4)
	for i := range failures {
		senders.Go(func() {
			for range 10 {
				_, err := h.Upload(quarantined("b"), "errs", "n\nkept")
				failures[i] = errors.Join(failures[i], err)
			}
		})
	}
	for range 5 {
		h.Run("DELETE FROM hitherto.rejects WHERE source = 'a'")
	}
	senders.Wait()
	h.Must(errors.Join(failures...))
	h.WantRows("SELECT count(*) FROM hitherto.rejects", "[40]")
	h.wantReport("FROM errs", "a@never b@never rejected=40")

	_, err := h.ExecAs(t.Context(), access.Grant{Name: "w", Role: access.Write},
		query.Request{SQL: "DELETE FROM hitherto.rejects"}, 0)
	h.WantRefusal(err, refusal.Denied, "clearing rejects")
}

func TestRejectsAreRetriedOnceTheTableIsMended(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(quarantined("a"), "errs",
		"time,n\n2006-03-15 06:00,10\n2006-03-15 07:00,500.5\n2006-03-15 08:00,1\n2006-03-15 08:00,x")
	h.Send(quarantined("b"), "cpu", `{"n": 1, "core": 7}`)
	h.Send(from("b"), "hitherto.rejects", `{"table_name": "cpu", "error": "gap"}`)
	h.wantRetried("", "", 0, 4)

	h.Run("CREATE TABLE old AS FROM errs", "DROP TABLE errs")
	h.wantRetried("errs", "", 0, 2)
	h.WantRows("SELECT DISTINCT error FROM hitherto.rejects WHERE table_name = 'errs'", `["there is no table errs"]`)
	h.Run("CREATE TABLE errs (host TEXT, time TIMESTAMPTZ, n DOUBLE) WITH (source = 'host', time = 'time')",
		"INSERT INTO errs FROM old",
		"ALTER TABLE cpu ADD COLUMN core BIGINT")
	h.wantReport("FROM errs", "a@08:00 assumed others=1 rejected=2")
	h.wantRetried("ERRS", "b", 0, 0)
	h.wantRetried("ERRS", "a", 1, 1)
	h.WantRows("SELECT sum(n) FROM errs", "[511.5]")
	h.WantRows(revisions, `["a","errs",1,"07:00","07:00","assumed"]`)
	h.wantRetried("", "", 1, 2)
	h.Reopen()
	h.WantRows("SELECT host, core FROM cpu", `["b",7]`)
	h.WantRows("SELECT table_name, error FROM hitherto.rejects ORDER BY 1",
		`["cpu","gap"] ["errs","\"x\" is not a DOUBLE"]`)
	h.wantReport("FROM errs", "a@08:00 assumed others=1 rejected=1")
}

func TestRetriedRowMakesItsSourceTheTables(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(quarantined(""), "cpu", `{"host": "a", "core": 7}`)
	h.wantReport("FROM cpu", "rejected=1")
	h.Run("ALTER TABLE cpu ADD COLUMN core BIGINT")
	h.wantRetried("", "", 1, 0)
	h.wantReport("FROM cpu", "a@never")
}

func TestRetryReplacesNoLaterRow(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE jobs (host TEXT, job DOUBLE, live BOOLEAN, state TEXT, "+
		"PRIMARY KEY (host, job, live)) WITH (source = 'host')")
	send := func(rows string) { h.Send(quarantined("a"), "jobs", rows) }
	send("job,live,state\n1,true,idle\n2,true,idle")
	send("job,live,state,cpu\n1,true,running,1\n2,true,running,1\n3,true,running,1")
	send("job,live,state\n2,true,done")
	send("job,live,state,cpu\n3,true,done,2")
	// which writes the rejects anew
	h.Run("DELETE FROM hitherto.rejects WHERE false", "ALTER TABLE jobs ADD COLUMN cpu BIGINT")
	h.wantRetried("", "", 3, 1)
	h.WantRows("SELECT job, state FROM jobs ORDER BY 1", `[1,"running"] [2,"done"] [3,"done"]`)
	h.WantRows("SELECT error FROM hitherto.rejects",
		`["a row with its key has been written since, which it would replace"]`)
}

func TestRetryWritesNothingThatItsSenderCouldNot(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Run("CREATE TABLE racks (n BIGINT)")
	forged := []string{
		`{"table_name": "errs", "fields": {"host": "victim"}}`, `{"table_name": "racks", "fields": {"n": 1}}`,
	}
	for _, by := range []access.Grant{
		{Name: "one", Role: access.Write, Source: "a"}, {Name: "some", Role: access.Write, Sources: "a%"},
	} {
		for row := range slices.Values(forged) {
			h.Send(db.UploadOptions{By: by}, "hitherto.rejects", row)
		}
	}
	h.wantRetried("", "", 0, 4)
}

func TestRetryBringsBackNoDeletedRow(t *testing.T) {
	dbtest.Parallel(t)
	for key, left := range map[string]string{"host, job": `["b",1]`, "job": ""} {
		h := open(t, db.Options{},
			"CREATE TABLE jobs (host TEXT, job BIGINT, PRIMARY KEY ("+key+")) WITH (source = 'host')")
		h.Send(from("b"), "jobs", "job,_op\n7,delete")
		h.Send(quarantined("a"), "jobs", "job,cpu\n2,1")
		h.Send(quarantined("b"), "jobs", "job,cpu\n1,1")
		h.Send(db.UploadOptions{Source: "a", Interval: time.Hour}, "jobs", "job,_op\n2,delete")
		h.Run("ALTER TABLE jobs ADD COLUMN cpu BIGINT")
		h.Flush(manifest.Authority)
		h.Reopen()
		_, err := h.RetryRejects(t.Context(), "", "")
		h.Must(err)
		h.WantRows("SELECT host, job FROM jobs", left)
		h.WantRows("SELECT DISTINCT error LIKE '%deleted since%' FROM hitherto.rejects", "[true]")
	}
}
