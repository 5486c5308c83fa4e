package db_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const createStates = "CREATE TABLE states (id BIGINT PRIMARY KEY, host TEXT, state TEXT) WITH (source = 'host')"

// afterwards runs statements a minute apart, and returns the moment after the last.
func (h *harness) afterwards(statements ...string) (bySeq, byTime storage.AsOf) {
	for _, sql := range statements {
		h.SetClock(h.Now().Add(time.Minute))
		h.Run(sql)
	}
	return storage.AsOf{Seq: h.Seq()}, storage.AsOf{Time: h.Now()}
}

func (h *harness) wantPast(asOf storage.AsOf, sql, want string) {
	h.T.Helper()
	a, err := h.Try(query.Request{SQL: sql, AsOf: &asOf})
	got := strings.Join(a.Rows, " ")
	if err != nil || got != want {
		h.T.Errorf("%s as of %+v\n got %s, %v\nwant %s", sql, asOf, got, err, want)
	}
}

func (h *harness) refusePast(asOf storage.AsOf, sql string, code refusal.Code, text string) {
	h.T.Helper()
	_, err := h.Try(query.Request{SQL: sql, AsOf: &asOf})
	h.WantRefusal(err, code, text)
}

// atEachStage checks, and moves all uploads on.
func (h *harness) atEachStage(check func()) {
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged, manifest.Authority} {
		check()
		h.Flush(stage)
	}
	h.Reopen()
	check()
}

func TestPastOnCluster(t *testing.T) {
	dbtest.OnCluster(t, TestTimeNamesOneUpload, TestPastHasTheDefinitionsOfThen, TestHistoryLapses)
}

func TestTimeNamesOneUpload(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE numbers (n BIGINT)")
	start := h.Now()
	for n := range 10 {
		h.SetClock(start.Add(time.Duration(n+1) * 2 * time.Microsecond))
		if h.Send(db.UploadOptions{}, "numbers", fmt.Sprint("n\n", n)); n < 9 {
			h.Flush(manifest.Sorted)
		}
	}
	h.atEachStage(func() {
		for micros := range 21 {
			at := start.Add(time.Duration(micros) * time.Microsecond)
			h.wantPast(storage.AsOf{Time: at}, "SELECT count(*), epoch_us(now()) FROM numbers",
				fmt.Sprintf("[%d,%d]", micros/2, at.UnixMicro()))
		}
		h.wantPast(storage.AsOf{Seq: 4}, "SELECT count(*), epoch_us(now()) FROM numbers",
			fmt.Sprintf("[3,%d]", start.UnixMicro()+6))
	})
	h.refusePast(storage.AsOf{Time: start.Add(-time.Microsecond)}, "FROM numbers", refusal.Gone, "(seq 1)")
	h.refusePast(storage.AsOf{Time: start.Add(time.Hour)}, "FROM numbers", refusal.BadRequest, "still to come")
	h.refusePast(storage.AsOf{Seq: 12}, "FROM numbers", refusal.BadRequest, "there is no upload 12")
}

func TestTimeThatCameTwiceIsRefused(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE numbers (n BIGINT)")
	_, once := h.afterwards("INSERT INTO numbers VALUES (1)")
	bySeq, twice := h.afterwards("INSERT INTO numbers VALUES (2)", "INSERT INTO numbers VALUES (3)")
	h.afterwards("INSERT INTO numbers VALUES (4)")
	h.SetClock(once.Time.Add(30 * time.Second))
	h.afterwards("INSERT INTO numbers VALUES (5)", "SELECT 1", "SELECT 1")
	h.atEachStage(func() {
		h.wantPast(once, "FROM numbers", "[1]")
		h.refusePast(twice, "FROM numbers", refusal.BadRequest, "the server's clock was set back")
		h.wantPast(bySeq, "SELECT max(n) FROM numbers", "[3]")
	})
}

func TestPastHasTheDefinitionsOfThen(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates, "CREATE TABLE emptied (n BIGINT)", "CREATE TABLE dropped (n BIGINT)",
		"CREATE TABLE narrowed (n BIGINT, m BIGINT)", "CREATE VIEW changed AS FROM states",
		"CREATE TABLE old (n BIGINT)", "CREATE TABLE heir (n BIGINT)")
	then, _ := h.afterwards("INSERT INTO states VALUES (1, 'a', 'queued')")
	h.afterwards("UPDATE states SET state = 'done'", "ALTER TABLE states ADD cpus BIGINT DEFAULT 4",
		"CREATE OR REPLACE VIEW changed AS SELECT 1", "ALTER TABLE states RENAME state TO phase",
		"ALTER TABLE states RENAME TO jobs", "CREATE VIEW newer AS SELECT count(*) FROM hitherto.sources",
		"DROP TABLE dropped", "DROP TABLE old", "ALTER TABLE heir RENAME TO old")
	narrowed, _ := h.afterwards("ALTER TABLE narrowed DROP m")
	emptied, _ := h.afterwards("TRUNCATE emptied")
	created, _ := h.afterwards("CREATE TABLE fresh (n BIGINT)")
	h.atEachStage(func() {
		h.wantPast(then, "SELECT s FROM states s WHERE state = 'queued'", `[{"id":1,"host":"a","state":"queued"}]`)
		h.wantPast(then, "FROM newer", "[1]")
		h.wantPast(then, "SELECT sql FROM hitherto.views", `["FROM states"]`)
		h.refusePast(then, "FROM jobs", refusal.BadSQL, "table jobs was called states then")
		h.refusePast(then, "FROM changed", refusal.Gone, "view changed has been replaced since")
		h.refusePast(then, "FROM dropped", refusal.Gone, "has been dropped since")
		h.refusePast(then, "FROM narrowed", refusal.Gone,
			fmt.Sprintf("(seq %d), since table narrowed drop", narrowed.Seq))
		h.refusePast(then, "FROM states, emptied, narrowed", refusal.Gone, fmt.Sprintf("(seq %d)", emptied.Seq))
		h.refusePast(then, "FROM fresh", refusal.Gone,
			fmt.Sprintf("(seq %d), since table fresh was created", created.Seq))
		h.refusePast(then, "FROM old", refusal.Gone, "has been dropped since")
		h.Refuse(fmt.Sprintf("FROM changes('old', %d)", then.Seq), refusal.Gone, "read the table again")
		h.refusePast(then, "FROM nothing", refusal.BadSQL, "there is no table")
		h.refusePast(then, "SELECT current_time FROM states", refusal.BadRequest, "would give the present time")
	})
}

func TestHistoryLapses(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates, "CREATE TABLE quiet (n BIGINT)", "INSERT INTO quiet VALUES (1)")
	then, at := h.afterwards("INSERT INTO states VALUES (1, 'a', 'queued')")
	h.afterwards("UPDATE states SET state = 'done'", "INSERT INTO quiet VALUES (2)")
	h.Flush(manifest.Authority)
	const kept = "SELECT DISTINCT table_name FROM hitherto.storage WHERE stage = 'history' ORDER BY 1"
	h.WantRows(kept, `["hitherto.sources"] ["states"]`)

	h.SetClock(at.Time.Add(24 * time.Hour))
	h.Must(h.Pipeline().Advance(t.Context(), schedule.Default))
	h.wantPast(at, "SELECT state FROM states", `["queued"]`)
	h.SetClock(at.Time.Add(26 * time.Hour))
	h.refusePast(then, "FROM states", refusal.Gone, "since the history of table states is 1d")
	h.Must(h.Pipeline().Advance(t.Context(), schedule.Default))
	h.WantRows(kept, "")

	h.Run("ALTER TABLE states SET (history = '7d')")
	h.refusePast(then, "FROM states", refusal.Gone, "starts there")
	h.wantPast(storage.AsOf{Time: h.Now().Add(-25 * time.Hour)}, "SELECT state FROM states", `["done"]`)
	h.Refuse(fmt.Sprintf("FROM changes('states', %d)", then.Seq), refusal.Gone, "read the table again")
	h.Refuse("FROM changes('states', 0)", refusal.Gone, "read the table again")
	// A table that has lost no row has all its changes for ever.
	h.WantRows("FROM changes('quiet', 0) ORDER BY _seq", `[1,"insert",3] [2,"insert",6]`)
}

func TestNoHistory(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, strings.Replace(createStates, "'host'", "'host', history = '0s'", 1))
	then, _ := h.afterwards("INSERT INTO states VALUES (1, 'a', 'queued')")
	h.afterwards("UPDATE states SET state = 'done'", "SELECT 1")
	h.Flush(manifest.Authority)
	h.WantRows("FROM hitherto.storage WHERE stage = 'history'", "")
	h.refusePast(then, "FROM states", refusal.Gone, "as_of can go back only to")
	h.Refuse("FROM changes('states', 1)", refusal.Gone, "only since seq 3")
	h.Refuse("ALTER TABLE states SET (history = 'long')", refusal.BadSQL, "is not a duration")
}

func TestHistoryOfTheSourcesIsBounded(t *testing.T) {
	dbtest.Parallel(t)
	const room = 20_000
	h := open(t, db.Options{Store: storage.Options{SourcesHistoryBytes: room}}, createStates)
	var moments []storage.AsOf
	for range 12 {
		h.SetClock(h.Now().Add(time.Minute))
		for source := range 5 {
			h.Send(db.UploadOptions{Source: fmt.Sprint("m", source)})
		}
		moments = append(moments, storage.AsOf{Time: h.Now()})
		h.Flush(manifest.Authority)
	}
	h.WantRows(fmt.Sprint("SELECT sum(bytes) < 1.5 * ", room, " FROM hitherto.storage WHERE stage = 'history'"),
		"[true]")
	h.wantPast(moments[10], "SELECT count(*) FROM hitherto.sources WHERE recency = now()", "[5]")
	h.refusePast(moments[0], "FROM states", refusal.Gone, "the history of the sources starts there")
}

func TestSmallFilesOfTheHistoryAreGathered(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates)
	for n := range 30 {
		h.Run(fmt.Sprintf("INSERT INTO states VALUES (1, 'a', '%d')", n))
		h.Flush(manifest.Authority)
	}
	h.WantRows("SELECT count(*) < 10, sum(rows) FROM hitherto.storage WHERE table_name = 'states'", "[true,30]")
	for n := range 30 {
		h.wantPast(storage.AsOf{Seq: schema.Seq(n + 2)}, "SELECT state::INT FROM states", fmt.Sprintf("[%d]", n))
	}
}

func TestPastAcrossARestore(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates)
	then, at := h.afterwards("INSERT INTO states VALUES (1, 'a', 'queued')")
	h.afterwards("UPDATE states SET state = 'running'")
	h.Flush(manifest.Authority)
	backedUp, _ := h.afterwards("UPDATE states SET state = 'done'")
	backup := h.backup()
	lost, lostAt := h.afterwards("DELETE FROM states")
	h.afterwards("SELECT 1")
	restored, _ := h.restore(backup)
	restored.SetClock(h.Now())
	_, since := restored.afterwards("SELECT 1")
	restored.afterwards("UPDATE states SET state = 'again'")
	restored.atEachStage(func() {
		restored.wantPast(at, "SELECT state FROM states", `["queued"]`)
		restored.wantPast(backedUp, "SELECT state FROM states", `["done"]`)
		restored.wantPast(since, "SELECT state FROM states", `["done"]`)
		restored.refusePast(lost, "FROM states", refusal.BadRequest, "is lost")
		restored.refusePast(lostAt, "FROM states", refusal.Gone, "is lost")
		restored.WantRows(fmt.Sprintf("SELECT state FROM changes('states', %d) ORDER BY _seq", then.Seq),
			`["running"] ["done"] ["again"]`)
		restored.Refuse(fmt.Sprintf("FROM changes('states', %d)", lost.Seq), refusal.BadRequest, "is lost")
	})
}

func TestHistoryStartsWithTheUpgrade(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	h.Shut()
	h.Dir = t.TempDir()
	h.Must(os.CopyFS(h.Dir, os.DirFS("testdata/format1-catalog4")))
	h.Reopen()
	then, _ := h.afterwards("SELECT 1")
	h.afterwards("UPDATE shared SET size = 9", "DELETE FROM texts")
	h.atEachStage(func() {
		h.wantPast(then, "SELECT size, (SELECT count(*) FROM texts) FROM shared ORDER BY 1", "[7,3] [null,3]")
		h.refusePast(storage.AsOf{Seq: 8}, "FROM shared", refusal.Gone, "as_of can go back only to")
		h.Refuse("FROM changes('shared', 0)", refusal.Gone, "its history starts there")
		h.WantRows(fmt.Sprintf("SELECT size FROM changes('shared', %d)", then.Seq), "[9] [9]")
	})
}

func TestPastBringsRowsBack(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates)
	then, _ := h.afterwards("INSERT INTO states VALUES (1, 'a', 'queued'), (2, 'b', 'done')")
	h.afterwards("DELETE FROM states")
	h.wantPast(then, "CREATE TABLE copy AS FROM states WHERE id = 1", "")
	h.wantPast(then, "INSERT INTO states FROM states WHERE id = 2", "")
	h.WantRows("FROM copy UNION ALL FROM states ORDER BY 1", `[1,"a","queued"] [2,"b","done"]`)
	for _, sql := range []string{"DELETE FROM states", "INSERT INTO copy VALUES (3, 'c', '')", "DROP TABLE copy"} {
		h.refusePast(then, sql, refusal.BadRequest, "as_of is for a query")
	}
}

func TestRollupsHaveAPast(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createEvents, "ALTER TABLE events SET (history = '7d')",
		"CREATE MATERIALIZED VIEW total WITH (retain = '1y') AS "+
			`SELECT date_trunc('month', "at"), sum(n) FROM events GROUP BY 1`)
	h.addEvent(1, 23*time.Hour)
	first, _ := h.afterwards()
	h.addEvent(2, time.Hour)
	h.Flush(manifest.Authority)
	second, _ := h.afterwards()
	h.SetClock(h.Now().Add(2 * time.Hour))
	h.expire()
	third, _ := h.afterwards()
	h.afterwards("DELETE FROM events")
	h.atEachStage(func() {
		for asOf, want := range map[storage.AsOf]string{first: "[1,1]", second: "[3,3]", third: "[3,2]"} {
			h.wantPast(asOf, "SELECT #2, (SELECT sum(n) FROM events) FROM total", want)
		}
	})
}

func TestPastOfAViewThatHasLostItsTotalsIsRefused(t *testing.T) {
	dbtest.Parallel(t)
	const sql, total = "SELECT count(*) AS n FROM readings", "FROM total"
	h := openOutlived(t)
	h.Run("CREATE MATERIALIZED VIEW total WITH (retain = '') AS " + sql)
	h.Flush(manifest.Authority)
	then, _ := h.afterwards()
	h.wantPast(then, total, "[480]")
	plain, _ := h.afterwards("DROP MATERIALIZED VIEW total", "CREATE VIEW total AS "+sql)
	h.refusePast(then, total, refusal.Gone, "view total has been replaced since")
	h.afterwards("DROP VIEW total", "CREATE MATERIALIZED VIEW total WITH (retain = '') AS "+sql)
	h.wantPast(plain, total, "[109]")
}

func TestExpiredTotalsCanHaveALongerHistory(t *testing.T) {
	dbtest.Parallel(t)
	h := openOutlived(t)
	h.Run("ALTER TABLE readings SET (history = '7d')", "ALTER TABLE daily_expired SET (history = '7d')")
	h.Flush(manifest.Authority)
	_, then := h.afterwards()
	h.afterwards("DELETE FROM daily_expired WHERE host = 'h1'")
	h.pass(3 * 24 * time.Hour)
	h.atEachStage(func() { h.wantPast(then, "SELECT sum(rows) FROM daily", "[480]") })

	// A dump has the table first.
	var table []string
	h.Must(json.Unmarshal([]byte(h.Query("SHOW CREATE TABLE daily_expired").Rows[0]), &table))
	open(t, db.Options{}, readingsTable, table[0], dailyView)
}

// TestRetractionOfAnExpiredRow has a transaction delete a row that expires, and is folded away, before its commit.
func TestRetractionOfAnExpiredRow(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createEvents)
	h.addEvent(1, 23*time.Hour)
	then, _ := h.afterwards()
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	result, err := tx.Exec(t.Context(), query.Request{SQL: "DELETE FROM events"}, 0)
	h.Must(err)
	result.Close()
	h.SetClock(h.Now().Add(2 * time.Hour))
	h.Flush(manifest.Authority)
	_, err = tx.Commit(t.Context())
	h.Must(err)
	h.atEachStage(func() {
		h.wantPast(then, "SELECT n FROM events", "[1]")
		h.WantRows("SELECT n, _op, _seq FROM changes('events', 0) ORDER BY _seq", `[1,"insert",2] [1,"delete",3]`)
	})
}

func TestChangesHaveOnlyWhatAnUploadLeaves(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates, "CREATE TABLE notes (note TEXT)")
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	for _, sql := range []string{
		"INSERT INTO states VALUES (1, 'a', 'queued')", "UPDATE states SET state = 'done'",
		"INSERT INTO notes VALUES ('brief'), ('lasting')", "DELETE FROM notes WHERE note = 'brief'",
	} {
		result, err := tx.Exec(t.Context(), query.Request{SQL: sql}, 0)
		h.Must(err)
		result.Close()
	}
	_, err := tx.Commit(t.Context())
	h.Must(err)
	h.Run("UPDATE notes SET note = 'edited'", "DELETE FROM states")
	h.atEachStage(func() {
		h.WantRows("FROM changes('states', 0) ORDER BY _seq", `[1,"a","done","upsert",3] [1,"a",null,"delete",5]`)
		h.WantRows("FROM changes('notes', 0) ORDER BY _seq, _op",
			`["lasting","insert",3] ["lasting","delete",4] ["edited","insert",4]`)
		h.WantRows("SELECT count(*) FROM changes('notes', 3) a, changes('Notes', 0, 3) b, changes('notes', 0) c", "[6]")
		h.wantPast(storage.AsOf{Seq: 3}, "SELECT note FROM changes('notes', 0)", `["lasting"]`)
	})
}

func TestWrongChanges(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates, "CREATE VIEW plain AS FROM states")
	for sql, why := range map[string]string{
		"FROM changes('states')":                                                  "changes takes a table's name",
		"FROM changes(states, 1)":                                                 "changes takes a table's name",
		"FROM changes('states', (SELECT 1))":                                      "changes takes a table's name",
		"FROM changes('states', 1.5)":                                             "a seq is a whole number",
		"FROM changes('states', NULL)":                                            "a seq is a whole number",
		"FROM changes('states', $1)":                                              "a seq is a whole number",
		"FROM changes('plain', 0)":                                                "is not a stored table",
		"FROM changes('hitherto.sources', 0)":                                     "is not a stored table",
		"FROM changes('hitherto.tokens', 0)":                                      "there is no table",
		"FROM _changes0":                                                          "there is no table",
		"SELECT completeness() FROM changes('states', 0)":                         "completeness() cannot",
		"FROM recency($$FROM changes('states', 0)$$)":                             "cannot use changes()",
		"CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM changes('states', 0)": "materialized",
	} {
		h.Refuse(sql, refusal.BadSQL, why)
	}
	h.Refuse("FROM changes('states', 99)", refusal.BadRequest, "there is no upload 99")
	h.Run("INSERT INTO states VALUES (1, 'a', 'up')")
	for _, err := range h.Follow(t.Context(), access.Grant{}, db.Following{
		Table: "states", Since: &storage.AsOf{Seq: 99_999},
	}) {
		if err != nil {
			h.WantRefusal(err, refusal.BadRequest, "there is no upload 99999")
		}
	}
}

func TestWatchOfChanges(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates, "INSERT INTO states VALUES (1, 'a', 'queued')")
	watch := h.Subscribe("SELECT count(*) FROM changes('states', 0)", "", 0)
	watch.Want("[[1]]")
	h.Run("UPDATE states SET state = 'done'")
	watch.Want("[[2]]")
}

func TestLimitedReaderLosesTheRowThatAnotherSourceTakes(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createStates)
	before, _ := h.afterwards("INSERT INTO states VALUES (1, 'a', 'queued'), (2, 'b', 'secret')")
	h.afterwards("INSERT INTO states VALUES (1, 'b', 'secret'), (2, 'a', 'taken')",
		"UPDATE states SET state = 'x' WHERE id = 1")
	reader := access.Grant{Name: "r", Role: access.Read, Source: "a"}
	h.atEachStage(func() {
		sql := fmt.Sprintf("FROM changes('states', %d) ORDER BY id", before.Seq)
		result, err := h.ExecAs(t.Context(), reader, query.Request{SQL: sql}, 0)
		h.Must(err)
		a, err := dbtest.Drain(result)
		if h.Must(err); !slices.Equal(a.Rows, []string{`[1,"a","queued","delete",3]`, `[2,"a","taken","upsert",3]`}) {
			t.Errorf("got %v", a.Rows)
		}
	})
}

// TestManyRowsOfThePast has more than are kept in memory.
func TestManyRowsOfThePast(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE wide (id BIGINT PRIMARY KEY, doc JSON, tags TEXT[])")
	const fill = "INSERT INTO wide SELECT i, {'round': %d}::JSON, ['t'] FROM range(150000) r(i)"
	then, _ := h.afterwards(fmt.Sprintf(fill, 1))
	h.afterwards(fmt.Sprintf(fill, 2))
	h.Flush(manifest.Authority)
	h.wantPast(then, "SELECT count(tags[1]), sum((doc->>'round')::INT) FROM wide", "[150000,150000]")
	h.WantRows("SELECT count(*), sum((doc->>'round')::INT) FROM changes('wide', 0)", "[300000,450000]")
	var pages, rows int
	for page, err := range h.Follow(t.Context(), access.Grant{}, db.Following{Table: "wide", Since: &storage.AsOf{}}) {
		if h.Must(err); page.Answer == nil {
			continue
		}
		for pages++; page.Next(); rows++ {
			continue
		}
		if page.Current {
			break
		}
	}
	if pages != 2 || rows != 300_000 {
		t.Errorf("a reader got %d rows in %d pages", rows, pages)
	}
}
