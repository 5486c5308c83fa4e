package db_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const revisions = "SELECT source, table_name, rows, strftime(earliest, '%H:%M'), strftime(latest, '%H:%M'), " +
	"basis FROM hitherto.revisions ORDER BY seq, 1, 2"

func openFleet(t *testing.T) *harness {
	return open(t, db.Options{Watch: watch.Options{Tick: 20 * time.Millisecond}},
		"CREATE TABLE errs (host TEXT, time TIMESTAMPTZ, n BIGINT) WITH (source = 'host', time = 'time')",
		"CREATE TABLE cpu (host TEXT, time TIMESTAMPTZ, n BIGINT) WITH (source = 'host', time = 'time')")
}

// at is a time on the harness's first day, such as 06:00.
func at(clock string) *recency.Instant { return new(dbtest.Instant("2006-03-15T" + clock + ":00Z")) }

func rowsAt(clocks ...string) (rows string) {
	for _, clock := range clocks {
		rows += `{"time": "2006-03-15T` + clock + `:00Z", "n": 1}` + "\n"
	}
	return rows
}

func from(source string) db.UploadOptions { return db.UploadOptions{Source: source} }

// summary gives a report as its sources with their times, and what else is not zero.
func summary(r *report.Report) string {
	var words []string
	for _, group := range []recency.Group{r.NeverReported, r.Exceptional, r.Normal} {
		for _, e := range group.Sources {
			if e.Recency == recency.Never {
				words = append(words, e.Source+"@never")
			} else {
				words = append(words, e.Source+"@"+e.Recency.Time().Format("15:04"))
			}
		}
	}
	words = append(words, string(r.Basis))
	if r.Others > 0 {
		words = append(words, fmt.Sprint("others=", r.Others))
	}
	if r.Rejected > 0 {
		words = append(words, fmt.Sprint("rejected=", r.Rejected))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (h *harness) wantReport(sql, want string) {
	h.T.Helper()
	if got := summary(h.Query(sql).Answer.Report); got != want {
		h.T.Errorf("the report of %s\n got %s\nwant %s", sql, got, want)
	}
}

// waitThroughEight gives up after a moment, or after longer on a machine that is too slow to run the query in that.
func (h *harness) waitThroughEight(sql string) error {
	for timeout := 100 * time.Millisecond; ; timeout *= 2 {
		result, err := h.Exec(h.T.Context(), query.Request{SQL: sql, Wait: query.Wait{WaitThrough: at("08:00")}},
			timeout)
		if err == nil {
			result.Close()
		}
		if refusal.CodeOf(err) != refusal.Timeout {
			return err
		}
	}
}

func (h *harness) wantLate(receipt db.Receipt, want int64) {
	h.T.Helper()
	if receipt.Late != want {
		h.T.Errorf("upload %d has %d late rows, want %d", receipt.Seq, receipt.Late, want)
	}
}

func (h *harness) sendThrough(o db.UploadOptions, through string, parts ...string) (db.Receipt, error) {
	u, err := h.NewUpload(o)
	h.Must(err)
	defer u.Close()
	err = u.AddThrough(format.CSV, charset.UTF8, strings.NewReader("table_name,through,basis\n"+through))
	if err != nil {
		return db.Receipt{}, err
	}
	if len(parts) > 0 {
		h.Must(u.AddRows(parts[0], format.Unknown, charset.UTF8, strings.NewReader(parts[1])))
	}
	return u.Commit(h.T.Context())
}

func TestOneTableDoesNotVouchForAnother(t *testing.T) {
	dbtest.Parallel(t)
	for _, o := range []db.UploadOptions{from("a"), {Source: "a", Stream: "s", Interval: 24 * time.Hour}} {
		h := openFleet(t)
		h.Send(o, "errs", rowsAt("06:00"))
		h.Send(o, "cpu", rowsAt("09:00"))
		h.wantReport("FROM errs", "a@06:00 assumed")
		h.wantReport("FROM cpu", "a@09:00 assumed")
		h.WantRows(recencies, `["a","15 06:00","reporting"]`)
		h.WantRefusal(h.waitThroughEight("FROM errs"), refusal.Incomplete,
			`"a" has reported only through 2006-03-15T06:00:00Z`)
		h.Must(h.waitThroughEight("FROM cpu"))
		h.wantLate(h.Send(o, "errs", rowsAt("07:00")), 0)
	}
}

func TestJoinHasTheLeastRecencyOfItsTables(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Run("INSERT INTO errs VALUES ('a', '2006-03-15 06:00', 1)",
		"INSERT INTO cpu VALUES ('a', '2006-03-15 09:00', 1), ('b', '2006-03-15 09:00', 1)")
	for sql, want := range map[string]string{
		"FROM cpu JOIN errs USING (host)":                                     "a@06:00 b@09:00 assumed",
		"FROM cpu LEFT JOIN errs USING (host)":                                "a@06:00 b@09:00 assumed",
		"FROM cpu JOIN errs USING (host) WHERE host = 'a'":                    "a@06:00 assumed",
		"FROM cpu c WHERE NOT EXISTS (FROM errs e WHERE e.host = c.host)":     "a@06:00 b@09:00 assumed",
		"FROM cpu UNION ALL FROM errs":                                        "a@06:00 b@09:00 assumed",
		"FROM cpu WHERE host = 'a' UNION ALL FROM errs WHERE host LIKE 'b%'":  "a@09:00 assumed others=1",
		"FROM cpu WHERE host = 'a' AND n > (SELECT count(*) FROM errs)":       "a@06:00 assumed others=1",
		"FROM errs WHERE host = 'b'":                                          "b@never",
		"FROM hitherto.sources":                                               "a@06:00 b@09:00 assumed",
		"FROM hitherto.source_tables WHERE source = 'b' AND table_name = 'x'": "b@09:00 assumed",
	} {
		h.wantReport(sql, want)
		explained, err := h.Explain(t.Context(), query.Request{SQL: sql, Report: dbtest.ListAll}, 0)
		if h.Must(err); summary(explained.Report) != want {
			t.Errorf("%s is explained with %s, want %s", sql, summary(explained.Report), want)
		}
	}
}

func TestLateRowIsRecorded(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(db.UploadOptions{Source: "a", Through: at("09:00")})
	h.Send(from("b"), "errs", rowsAt("09:00"))
	h.Must(h.waitThroughEight("FROM errs"))
	batch := db.UploadOptions{Source: "a", Stream: "s", Batch: 1}
	h.wantLate(h.Send(batch, "errs", rowsAt("07:00", "09:00", "07:30")), 2)
	h.wantLate(h.Send(from("b"), "errs", rowsAt("08:50")), 1)
	h.Run("INSERT INTO cpu SELECT * FROM errs WHERE host = 'a'")
	for range 2 {
		h.wantLate(h.Send(batch, "errs", rowsAt("07:00", "09:00", "07:30")), 2)
		h.WantRows(revisions, `["a","errs",2,"07:00","07:30","promised"] ["b","errs",1,"08:50","08:50","assumed"] `+
			`["a","cpu",2,"07:00","07:30","promised"]`)
		h.WantRows("SELECT source, problem FROM hitherto.sources ORDER BY 1",
			`["a","late rows for errs, from as early as 2006-03-15T07:00:00Z, broke its promise"] ["b",null]`)
		h.Flush(manifest.Authority)
		h.Reopen()
	}
	h.SetClock(h.Now().Add(25 * time.Hour))
	h.WantRows("SELECT count(problem) FROM hitherto.sources", "[0]")
	_, err := h.Upload(from("a"), "hitherto.revisions", `{"seq": 1}`)
	h.WantRefusal(err, refusal.BadRequest, "cannot be uploaded to")
}

// The mark moves between the reading of an upload's rows and its commit.
func TestLateRowsAreCountedAtTheCommit(t *testing.T) {
	dbtest.Parallel(t)
	for through, want := range map[string]int64{"05:00": 0, "07:30": 2, "09:00": 3} {
		h := openFleet(t)
		u, err := h.NewUpload(from("a"))
		h.Must(err)
		h.Must(u.AddRows("errs", format.Unknown, charset.UTF8, strings.NewReader(rowsAt("06:00", "08:00", "07:00"))))
		h.Send(db.UploadOptions{Source: "a", Through: at(through)})
		receipt, err := u.Commit(t.Context())
		u.Close()
		h.Must(err)
		h.wantLate(receipt, want)
	}
}

func TestAssumedRecencyIsHeldBackByLateness(t *testing.T) {
	dbtest.Parallel(t)
	const state = "SELECT strftime(recency, '%H:%M'), lateness_seconds FROM hitherto.source_tables WHERE table_name " +
		"= 'errs'"
	h := openFleet(t)
	h.Send(from("a"), "errs", rowsAt("10:00", "09:00"), "cpu", rowsAt("10:00"))
	h.WantRows(state, `["10:00",0]`)
	// a backfill teaches nothing
	h.wantLate(h.Send(db.UploadOptions{Source: "a", Through: new(recency.Never)}, "errs", rowsAt("01:00")), 1)
	h.wantLate(h.Send(from("a"), "errs", rowsAt("09:50")), 1)
	h.WantRows(state, `["09:50",600]`)
	h.wantReport("FROM cpu", "a@10:00 assumed")
	h.Reopen()
	h.wantLate(h.Send(from("a"), "errs", rowsAt("09:55", "10:30")), 1) // a report has said 10:00
	h.wantLate(h.Send(from("a"), "errs", rowsAt("10:25")), 0)
	for _, want := range []string{`["10:20",600]`, `["10:30",0]`} {
		h.SetClock(h.Now().Add(25 * time.Hour))
		h.Send(from("a"), "errs", rowsAt("10:30"))
		h.WantRows(state, want)
	}
}

func TestRowFromTheFutureMakesNobodyCurrent(t *testing.T) {
	dbtest.Parallel(t)
	const future = `{"time": "2038-01-19T03:14:07Z"}` + "\n"
	h := openFleet(t)
	h.Send(from("a"), "errs", future+rowsAt("06:00"))
	h.Send(from("b"), "errs", future)
	h.Send(from("skewed"), "errs", rowsAt("20:42"))
	h.WantRows(recencies, `["a","15 06:00","reporting"] ["b",null,"reporting"] ["skewed","15 20:41","reporting"]`)
	h.WantRows("SELECT problem FROM hitherto.sources WHERE source = 'b'",
		`["a row for errs is dated 2038-01-19T03:14:07Z, in the future, and does not count for its recency"]`)
	h.wantLate(h.Send(from("a"), "errs", rowsAt("06:01")), 0)
	h.wantReport("FROM errs WHERE host = 'a'", "a@06:01 assumed")
}

func TestSourcesOfAnotherTableHoldNothingBack(t *testing.T) {
	dbtest.Parallel(t)
	h, others := openFleet(t), "host,time\n"
	for i := range 298 {
		others += fmt.Sprintf("m%d,1984-01-01\n", i)
	}
	h.Send(from("a"), "errs", rowsAt("09:00"))
	h.Send(db.UploadOptions{}, "cpu", others)
	h.wantReport("FROM errs", "a@09:00 assumed others=298")
	h.wantReport("FROM errs WHERE host LIKE 'm29_'", "others=8")
	r := h.Query("FROM errs").Answer.Report
	if !r.Open || r.Known != 299 {
		t.Errorf("got %+v", r)
	}
	h.Must(h.waitThroughEight("FROM errs"))

	_, err := h.Expect(t.Context(), []string{"m7"}, "ERRS")
	h.Must(err)
	h.wantReport("FROM errs", "m7@never a@09:00 assumed others=297")
	_, err = h.Expect(t.Context(), []string{"m8"}, "ers")
	h.WantRefusal(err, refusal.NotFound, `no table "ers"`)
	h.Run("DROP TABLE errs", "CREATE TABLE errs (host TEXT) WITH (source = 'host')")
	h.Reopen()
	h.wantReport("FROM errs", "others=299")
}

func TestWhatAnUploadVouchesFor(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	stream := func(source, name string, through *recency.Instant, tables ...string) db.UploadOptions {
		return db.UploadOptions{
			Source: source, Stream: name, Interval: 24 * time.Hour, Through: through, Tables: tables,
		}
	}
	h.Send(from("beats"))
	h.Send(db.UploadOptions{Source: "named", Tables: []string{"CPU"}, Through: at("05:00")}, "errs", rowsAt("04:00"))
	h.Send(from("empty"), "errs", "")
	h.Send(stream("all", "s", at("06:00")))
	h.Send(stream("two", "slow", at("01:00"), "errs"))
	h.Send(stream("two", "fast", at("02:00")), "cpu", rowsAt("03:00"))
	h.Send(stream("two", "fast", at("07:00"), "unmade"))
	h.Send(stream("two", "fast", nil))
	h.Send(db.UploadOptions{Source: "two", Through: at("12:00")})
	const want = `["all","cpu","15 06:00","promised"] ["all","errs","15 06:00","promised"] ` +
		`["beats","cpu","15 20:41","promised"] ["beats","errs","15 20:41","promised"] ["empty","errs","15 ` +
		`20:41","promised"] ` +
		`["named","cpu","15 05:00","promised"] ["named","errs","15 04:00","assumed"] ` +
		`["two","cpu","15 20:41","promised"] ["two","errs","15 01:00","promised"] ["two","unmade","15 ` +
		`20:41","promised"]`
	for range 2 {
		h.WantRows(tableRecencies, want)
		h.Flush(manifest.Authority)
		h.Reopen()
	}

	// Once it has written one table it feeds no other, but what it has promised still makes a row late.
	h.Send(stream("all", "s", nil), "cpu", rowsAt("08:00"))
	h.wantReport("FROM errs WHERE host LIKE 'a%'", "others=1")
	h.wantLate(h.Send(from("all"), "errs", rowsAt("05:00")), 1)

	// Retiring a source ends its place in the tables that it has never written.
	_, err := h.Retire(t.Context(), []string{"beats"})
	h.Must(err)
	h.Send(from("beats"), "cpu", rowsAt("20:41"))
	h.wantReport("FROM errs WHERE host LIKE 'b%'", "others=1")

	_, err = h.Upload(db.UploadOptions{Source: "a", Tables: []string{"ers"}})
	h.WantRefusal(err, refusal.NotFound, `no table "ers"`)
}

func TestSenderSaysHowFarItHasRead(t *testing.T) {
	dbtest.Parallel(t)
	h, agent := openFleet(t), db.UploadOptions{Source: "a", Interval: time.Minute, Through: at("20:00")}
	send := func(through string, parts ...string) db.Receipt {
		receipt, err := h.sendThrough(agent, through, parts...)
		h.Must(err)
		return receipt
	}
	send("errs,2006-03-15T20:30:00Z,assumed\ncpu,2006-03-15T20:35:00Z,")
	h.wantLate(send("errs,2006-03-15T20:41:00Z,assumed\ncpu,2006-03-15T20:41:00Z,", "errs", rowsAt("20:20")), 1)
	h.WantRows(tableRecencies, `["a","cpu","15 20:41","promised"] ["a","errs","15 20:31","assumed"]`)
	h.WantRows("SELECT state, problem FROM hitherto.sources", `["reporting",null]`) // holding back is no lag
	for through, want := range map[string]string{
		"errs,,sure": "not promised or assumed", ",,assumed": "needs a table_name",
	} {
		_, err := h.sendThrough(agent, through)
		h.WantRefusal(err, refusal.BadRow, want)
	}
}

func TestUploadCanRequireItsTable(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	pinned := db.UploadOptions{Source: "a", TableIDs: []schema.TableID{h.Tables().ByName("errs").ID}}
	h.Send(pinned, "errs", rowsAt("06:00"))
	begun, err := h.NewUpload(pinned)
	h.Must(err)
	defer begun.Close()
	h.Run("DROP TABLE errs", "CREATE TABLE errs (host TEXT, time TIMESTAMPTZ, n BIGINT) WITH (source = 'host')")
	_, err = begun.Commit(t.Context())
	h.WantRefusal(err, refusal.Conflict, "has been dropped")
	_, err = h.Upload(pinned, "errs", rowsAt("07:00"))
	h.WantRefusal(err, refusal.Conflict, "has been dropped")
}

func TestEditsThatAStreamCannotKnowOfAreNoted(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE files (host TEXT, path TEXT, PRIMARY KEY (host, path)) WITH (source = 'host')")
	const remove = `{"path": "/a", "_op": "delete"}`
	want := func(seq schema.Seq) {
		t.Helper()
		if got := h.Edited(h.Tables().ByName("files")); got != seq {
			t.Errorf("it was edited at %d, want %d", got, seq)
		}
	}
	h.Send(db.UploadOptions{Source: "a", Interval: time.Minute}, "files", `{"path": "/b"}`+remove)
	h.Send(from("b"), "files", `{"path": "/a"}`)
	want(0)
	want(h.Send(from("a"), "files", remove).Seq)
	seq := h.insert("DELETE FROM files")
	h.Reopen()
	want(seq)
}

func TestWatchReportsOnItsOwnTables(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(from("a"), "errs", rowsAt("06:00"))
	h.Send(from("b"), "cpu", rowsAt("09:00"))
	s := h.Subscribe("SELECT count(*) FROM errs", "", 0)
	want := func(rows, report string) {
		t.Helper()
		if got := summary(s.Want(rows).Report); got != report {
			t.Errorf("got %s, want %s", got, report)
		}
	}
	want("[[1]]", "a@06:00 assumed others=1")
	h.Send(from("b"), "errs", rowsAt("06:01"))
	want("[[2]]", "a@06:00 b@06:01 assumed")
	h.Send(db.UploadOptions{Source: "b", Quarantine: true}, "errs", `{"n": 1.5}`)
	want("[[2]]", "a@06:00 b@06:01 assumed rejected=1")
	h.Run("DELETE FROM hitherto.rejects")
	want("[[2]]", "a@06:00 b@06:01 assumed")
}

func TestRestoreShowsTheGapOfASenderWithoutBatchNumbers(t *testing.T) {
	dbtest.Parallel(t)
	const gaps = "SELECT source FROM hitherto.rejects WHERE error LIKE 'possible gap: " +
		"the database was restored%' ORDER BY 1"
	h := openFleet(t)
	numbered := func(batch int64) db.UploadOptions {
		return db.UploadOptions{Source: "numbered", Stream: "s", Batch: batch}
	}
	h.Send(from("plain"), "errs", rowsAt("06:00"))
	h.Send(from("rare"), "cpu", rowsAt("06:00"))
	h.Send(numbered(1), "errs", rowsAt("06:00"))
	backup := h.backup()
	h.Send(from("plain"), "errs", rowsAt("07:00"))
	h.Send(from("young"), "cpu", rowsAt("07:00"))

	r, _ := h.restore(backup)
	r.Send(numbered(2), "errs", rowsAt("08:00"))
	r.wantReport("FROM errs", "plain@06:00 numbered@08:00 assumed others=1")
	for range 2 {
		r.Send(from("plain"), "errs", rowsAt("08:00"))
		r.Reopen()
	}
	r.WantRefusal(r.waitThroughEight("FROM errs"), refusal.Incomplete, "hitherto rejects")
	r.Must(r.waitThroughEight("FROM errs WHERE host = 'numbered'"))
	r.Send(from("young"), "cpu", rowsAt("08:00"))
	r.SetClock(r.Now().Add(48 * time.Hour))
	r.Send(from("rare"), "cpu", rowsAt("08:00"))
	for range 2 {
		r.Send(from("new"), "cpu", rowsAt("08:00"))
	}
	r.WantRows(gaps, `["plain"] ["rare"] ["young"]`)
	r.Run("DELETE FROM hitherto.rejects")
	r.Must(r.waitThroughEight("FROM errs"))
}

// The sample's data directory and backup were made by the first release,
// which kept one recency for each source and counted no rejects.
func TestOneRecencyBecomesThatOfEachTableWithRows(t *testing.T) {
	dbtest.Parallel(t)
	h := openOneRecencySample(t)
	backup, err := os.ReadFile("testdata/one-recency/backup.tar")
	h.Must(err)
	restored, _ := h.restore(backup)
	// The first release must keep out of what it would misread.
	if format, err := os.ReadFile(h.Dir + "/FORMAT"); string(format) != "hitherto data directory, format 2\n" {
		t.Errorf("the format is %q: %v", format, err)
	}
	for _, h := range []*harness{h, restored} {
		for range 2 {
			h.WantRows("SELECT count(*), (SELECT count(*) FROM cpu), (SELECT record FROM hitherto.rejects) FROM errs",
				`[2,3,"{\"time\":\"2006-03-15T06:00:00Z\",\"n\":1.5}"]`)
			h.wantReport("FROM errs", "due@never streams@07:00 plain@09:00 beats@11:00 assumed others=1 rejected=1")
			h.wantReport("FROM cpu", "due@never streams@07:00 plain@09:00 cpu-only@10:00 beats@11:00 assumed")
			h.Flush(manifest.Authority)
			h.Reopen()
		}
		// A stream holds back all the tables of its source, until it names its own.
		next := func(stream string, tables ...string) db.UploadOptions {
			return db.UploadOptions{
				Source: "streams", Stream: stream, Batch: h.Position("streams", stream).Batch + 1, Through: at("12:00"),
				Tables: tables,
			}
		}
		h.Send(next("one"))
		h.wantReport("FROM cpu WHERE host = 'streams'", "streams@07:00 assumed")
		h.Send(next("two", "errs"))
		h.wantReport("FROM cpu WHERE host = 'streams'", "streams@12:00 promised")
		h.wantLate(h.Send(db.UploadOptions{Source: "plain", Stream: "s", Batch: 1}, "errs", rowsAt("08:00")), 1)
		h.WantRows(revisions, `["plain","errs",1,"08:00","08:00","assumed"]`)
	}
}

func TestSenderThatStartsANewStreamCannotKnowOfARestore(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	run := func(stream string, batch int64) db.UploadOptions {
		return db.UploadOptions{Stream: stream, Batch: batch}
	}
	rows := func(host, clock string) string { return "host,time\n" + host + ",2006-03-15 " + clock }
	h.Send(run("six", 1), "errs", rows("a", "06:00"))
	h.Send(run("six", 2), "errs", rows("b", "06:00"))
	h.Send(run("steady", 1), "errs", rows("c", "06:00"))
	backup := h.backup()
	h.Send(run("seven", 1), "errs", rows("a", "07:00"))
	h.Send(run("seven", 2), "errs", rows("b", "07:00"))

	r, _ := h.restore(backup)
	r.Send(run("eight", 1), "errs", rows("a", "08:00"))
	r.Send(run("steady", 2), "errs", rows("c", "07:00"))
	r.Flush(manifest.Authority)
	r.Reopen()
	r.Send(run("eight", 2), "errs", rows("b", "08:00"))
	r.Send(run("steady", 3), "errs", rows("c", "08:00"))
	r.WantRows("SELECT source FROM hitherto.rejects ORDER BY 1", `["a"] ["b"]`)
}

func TestLatenessCanBeCenturies(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Run("INSERT INTO errs VALUES ('a', '2006-01-01', 1)", "INSERT INTO errs VALUES ('a', '0001-01-01', 1)")
	h.WantRows("SELECT round(lateness_seconds / 86400 / 365.25) FROM hitherto.source_tables", "[2005]")
}

func TestTableThatATransactionMakesAnewHasNoRecencyYet(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(from("a"), "errs", rowsAt("09:00"))
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	var last dbtest.Answer
	for _, sql := range []string{
		"DROP TABLE errs", "CREATE TABLE errs (host TEXT) WITH (source = 'host')", "FROM errs",
	} {
		result, err := tx.Exec(t.Context(), query.Request{SQL: sql, Report: dbtest.ListAll}, 0)
		h.Must(err)
		last, err = dbtest.Drain(result)
		h.Must(err)
	}
	if got := summary(last.Answer.Report); got != "others=1" {
		t.Errorf("got %s", got)
	}
}

func openOneRecencySample(t *testing.T) *harness {
	h := open(t, db.Options{})
	h.Shut()
	h.Dir = t.TempDir()
	h.Must(os.CopyFS(h.Dir, os.DirFS("testdata/one-recency/data")))
	h.Reopen()
	return h
}

// Such streams never name their tables, and never promise anything for those that they have inherited.
func TestStreamsThatSendOnlyRowsGoOnAfterTheUpgrade(t *testing.T) {
	dbtest.Parallel(t)
	h := openOneRecencySample(t)
	send := func(stream, table, clock string) {
		h.Send(db.UploadOptions{Source: "streams", Stream: stream}, table, rowsAt(clock))
	}
	want := func(errs, cpu string) {
		t.Helper()
		h.wantReport("FROM errs WHERE host = 'streams'", "streams@"+errs+" assumed")
		h.wantReport("FROM cpu WHERE host = 'streams'", "streams@"+cpu+" assumed")
	}
	send("one", "cpu", "12:00")
	send("two", "cpu", "13:00")
	want("07:00", "12:00") // rows for one table do not vouch for another
	h.Send(from("streams"), "errs", rowsAt("11:00"))
	want("11:00", "12:00")
	h.Reopen()
	send("two", "errs", "15:00")
	want("12:00", "12:00")
	send("one", "cpu", "16:00")
	want("15:00", "13:00")
}

func TestSourceCanBeRetiredFromOneTable(t *testing.T) {
	dbtest.Parallel(t)
	h, agent := openFleet(t), db.UploadOptions{Source: "a", Interval: 24 * time.Hour}
	retire := func(source, table string) error {
		_, err := h.Retire(t.Context(), []string{source}, table)
		return err
	}
	h.Send(agent, "errs", rowsAt("06:00"), "cpu", rowsAt("09:00"))
	h.Send(from("b"), "errs", rowsAt("09:00"))
	h.Must(retire("a", "ERRS"))
	h.Send(agent)
	h.Reopen()
	h.wantReport("FROM errs", "b@09:00 assumed others=1")
	h.wantReport("FROM cpu", "a@20:41 promised others=1")
	h.Must(h.waitThroughEight("FROM errs"))
	h.WantRefusal(retire("a", "errs"), refusal.NotFound, "not a source of table")

	// What it had reached still makes a row late, but not in the next table of that name.
	h.wantLate(h.Send(agent, "errs", rowsAt("05:00", "07:00")), 1)
	h.wantReport("FROM errs", "a@07:00 b@09:00 assumed")
	h.Must(retire("a", "errs"))
	h.Run("DROP TABLE errs",
		"CREATE TABLE errs (host TEXT, time TIMESTAMPTZ, n BIGINT) WITH (source = 'host', time = 'time')")
	h.wantLate(h.Send(agent, "errs", rowsAt("05:00")), 0)

	h.Send(from("a"))
	h.WantRefusal(retire("a", "errs"), refusal.BadRequest, "for all tables")
}

func TestRetrySaysThatAStoredRejectHasNoFields(t *testing.T) {
	dbtest.Parallel(t)
	h := openOneRecencySample(t)
	for range 2 {
		h.wantRetried("", "", 0, 1)
		h.WantRows("SELECT error FROM hitherto.rejects",
			`["\"1.5\" is not a BIGINT; it has no fields to retry, so send it again and clear it"]`)
	}
}
