package db_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const dailyView = `CREATE MATERIALIZED VIEW "daily" WITH (retain = '10d') AS ` +
	`SELECT host, date_trunc('day', time) AS day, count(*) AS rows, approx_count_distinct(v % 3) ` +
	`FROM readings GROUP BY ALL`

func openOutlived(t *testing.T) *harness {
	h := open(t, db.Options{}, readingsTable, "ALTER TABLE readings SET (retain = '2d')", dailyView)
	h.addReadings(96*5, "2006-03-10 00:00:00Z", 15*time.Minute)
	return h
}

func TestTotalsOutliveTheirRows(t *testing.T) {
	dbtest.Parallel(t)
	h := openOutlived(t)
	const days = "SELECT day(day AT TIME ZONE 'UTC'), sum(rows) FROM daily GROUP BY 1 ORDER BY 1"
	all := strings.Join(h.Query("FROM daily ORDER BY ALL").Rows, " ")
	watch := h.Subscribe("SELECT sum(rows) FROM daily", "", 0)
	watch.Want("[[480]]")
	h.Flush(manifest.Authority)
	h.WantRows("SELECT count(*) FROM readings", "[109]")
	h.WantRows("FROM daily ORDER BY ALL", all)
	watch.WantQuiet()
	watch.Close()

	// A late row counts at once, and once.
	h.Run("INSERT INTO readings (host, time) VALUES ('h0', '2006-03-10 05:00:00Z')")
	h.wantAtEachStage(days, "[10,97] [11,96] [12,96] [13,96] [14,96]")
	h.Reopen()
	h.WantRows(strings.Replace(days, "GROUP", "WHERE day BETWEEN '2006-03-11' AND '2006-03-13' GROUP", 1),
		"[11,96] [12,96] [13,96]")
	restored, _ := h.restore(h.backup())
	restored.WantRows(days, "[10,97] [11,96] [12,96] [13,96] [14,96]")

	// The view's own days go whole.
	h.pass(6 * 24 * time.Hour)
	h.Flush(manifest.Authority)
	h.Flush(manifest.Authority)
	h.WantRows(days, "[12,96] [13,96] [14,96]")
	h.Run("DELETE FROM daily_expired WHERE host = 'h1'", "ALTER TABLE daily_expired SET (retain = '20d')")
	h.WantRows(days, "[12,72] [13,72] [14,72]")
	purged, err := h.Purge(t.Context(), "readings", false)
	if h.Must(err); fmt.Sprint(purged.Outliving) != "[daily_expired]" {
		t.Errorf("a purge says that it has not reached %v", purged.Outliving)
	}
	h.WantRows("SHOW CREATE VIEW daily", "["+dbtest.JSON(strings.Replace(dailyView, "10d", "20d", 1))+"]")

	for _, sql := range []string{
		"DROP TABLE daily_expired", "ALTER TABLE daily_expired ADD COLUMN more TEXT",
		"ALTER TABLE daily_expired RENAME TO other", "ALTER TABLE readings SET (time = '', retain = '')",
		"ALTER TABLE readings RENAME TO other", "DROP TABLE readings",
	} {
		h.Refuse(sql, refusal.BadSQL, "daily")
	}
	h.Run("DROP TABLE readings CASCADE")
	h.WantRows("SHOW TABLES", "")
}

func TestKeptSnapshotGivesNoViewTheTotalsOfAnother(t *testing.T) {
	dbtest.Parallel(t)
	const create = "CREATE MATERIALIZED VIEW total WITH (retain = '') AS SELECT count(*) AS n FROM readings"
	h := openOutlived(t)
	h.Run(create)
	h.Flush(manifest.Authority)
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	tx.KeepSnapshot(true)
	read := func() error {
		result, err := tx.Exec(t.Context(), query.Request{SQL: "FROM total"}, 0)
		if err == nil {
			result.Close()
		}
		return err
	}
	h.Must(read())
	h.Run("DROP MATERIALIZED VIEW total", create+" WHERE host = 'h1'")
	h.WantRefusal(read(), refusal.Conflict, "was made again during the transaction")
}

// TestExpiryUnderUploadsLosesNoTotal sends rows that are past their retention while they are expired.
func TestExpiryUnderUploadsLosesNoTotal(t *testing.T) {
	dbtest.Parallel(t)
	h := openOutlived(t)
	const uploads = 150
	var uploading sync.WaitGroup
	done := make(chan struct{})
	for _, to := range []*dbtest.Harness{h.Harness, h.Peer} {
		if to == nil {
			to = h.Harness
		}
		uploading.Go(func() {
			for range uploads {
				time.Sleep(time.Millisecond)
				to.Send(db.UploadOptions{}, "readings", "host,time\nh0,2006-03-11T00:00:00Z")
			}
		})
	}
	go func() { uploading.Wait(); close(done) }()
	for last, more := 0, true; more; {
		select {
		case <-done:
			more = false
		default:
		}
		h.Flush(manifest.Authority)
		var rows int
		_, err := fmt.Sscanf(h.Query("SELECT sum(rows) FROM daily").Rows[0], "[%d]", &rows)
		if h.Must(err); rows < last {
			t.Fatalf("the total has gone from %d to %d", last, rows)
		}
		last = rows
	}
	h.WantRows("SELECT sum(rows), (SELECT count(*) FROM readings) FROM daily", fmt.Sprintf("[%d,109]", 480+2*uploads))
}

// TestRowsStayUntilTheirTotalsCanBeKept has the table of totals without its view, as while a dump is loaded.
func TestRowsStayUntilTheirTotalsCanBeKept(t *testing.T) {
	dbtest.Parallel(t)
	h := openOutlived(t)
	expired, err := h.Table("daily_expired")
	h.Must(err)
	h.Run("DROP MATERIALIZED VIEW daily")
	_, err = h.ExecAs(t.Context(), access.Grant{Role: access.Write}, query.Request{SQL: expired.SQL()}, 0)
	h.WantRefusal(err, refusal.Denied, "outlives")
	h.Run(expired.SQL())
	err = h.Pipeline().Flush(t.Context(), manifest.Authority)
	if err == nil || !strings.Contains(err.Error(), "has no materialized view") {
		t.Errorf("the flush gives %v", err)
	}
	h.WantRows("SELECT count(*) FROM readings", "[480]")
	h.Refuse(strings.Replace(dailyView, "count(*)", "sum(n)", 1), refusal.BadSQL, "daily_expired")
	h.Run(dailyView)
	h.Flush(manifest.Authority)
	h.WantRows("SELECT sum(rows), (SELECT count(*) FROM readings) FROM daily", "[480,109]")
	// A later release must find the same columns in such a table.
	h.WantRows("SELECT string_agg(column_name || ' ' || column_type, ', ') FROM (DESCRIBE FROM daily_expired)",
		`["time TIMESTAMP WITH TIME ZONE, host VARCHAR, count(*) BIGINT, `+
			`sketch_distinct(hash((v % 3))) FILTER (WHERE ((v % 3) IS NOT NULL)) BLOB"]`)
}

func TestLimitedTokenGetsOnlyItsOwnTotals(t *testing.T) {
	dbtest.Parallel(t)
	h := openOutlived(t)
	h.Run("CREATE MATERIALIZED VIEW everyone WITH (retain = '') AS SELECT count(*) AS rows FROM readings")
	h.Flush(manifest.Authority)
	as := func(by access.Grant, sql string) string {
		by.Role = access.Read
		result, err := h.ExecAs(t.Context(), by, query.Request{SQL: sql}, 0)
		if err != nil {
			return err.Error()
		}
		a, err := dbtest.Drain(result)
		h.Must(err)
		return strings.Join(a.Rows, " ")
	}
	for _, c := range []struct {
		by        access.Grant
		sql, want string
	}{
		{access.Grant{}, "FROM everyone", "[480]"},
		{access.Grant{Sources: "h1"}, "SELECT host, sum(rows) FROM daily GROUP BY 1", `["h1",120]`},
		{access.Grant{Sources: "h1"}, "SELECT count(*) FROM readings", "[27]"},
		{access.Grant{Sources: "h1"}, "FROM everyone", "[27]"},
		{access.Grant{Sources: "h1"}, "SELECT count(*) FROM everyone_expired", "[0]"},
		{access.Grant{Tables: "readings,daily%"}, "SELECT sum(rows) FROM daily", "[480]"},
		{access.Grant{Tables: "readings,daily"}, "FROM daily", `there is no table "daily"; SHOW TABLES lists them`},
	} {
		if got := as(c.by, c.sql); got != c.want {
			t.Errorf("%s for %+v gives %s, want %s", c.sql, c.by, got, c.want)
		}
	}
	plan := as(access.Grant{Tables: "readings"}, "EXPLAIN SELECT count(*) FROM readings")
	if strings.Contains(plan, "view") {
		t.Errorf("the plan tells of a view: %s", plan)
	}
}
