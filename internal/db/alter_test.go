package db_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/ingest/influx"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// everywhere runs a check now, on the cluster's other server, and after a restart.
func (h *harness) everywhere(check func(h *harness)) {
	h.T.Helper()
	if check(h); h.Peer != nil {
		check(&harness{h.Peer})
	}
	h.Reopen()
	check(h)
}

func (h *harness) filesOf(table string) []tablefile.File {
	h.Must(h.CatchUp(h.T.Context()))
	for _, t := range h.Pipeline().State().Tables {
		if t.Name == table {
			return manifest.Files(t.Runs)
		}
	}
	return nil
}

func TestDropAndRenamesRewriteNothing(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, secret JSON, k BIGINT, a TEXT, b TEXT, doc JSON, "+
		"file_index BIGINT, PRIMARY KEY (host, k)) WITH (source = 'host', text = 'b')")
	const rows = `INSERT INTO t SELECT 'h', '{"s": "hush"}', range, 'a' || range, 'b' || range, ` +
		`json_object('n', range), 7 FROM range(%d, %d)`
	h.Run(fmt.Sprintf(rows, 0, 300))
	h.Flush(manifest.Authority)
	h.Run(fmt.Sprintf(rows, 200, 400))
	h.Flush(manifest.Sorted)
	h.Run(fmt.Sprintf(rows, 399, 410))
	const files = "SELECT file, bytes FROM hitherto.storage WHERE file IS NOT NULL " +
		"AND table_name IN ('t', 'u') ORDER BY 1"
	before := strings.Join(h.Query(files).Rows, " ")
	h.Run("ALTER TABLE t DROP COLUMN secret, ADD COLUMN secret JSON", "ALTER TABLE t RENAME a TO c",
		"ALTER TABLE t RENAME COLUMN b TO a", "ALTER TABLE t RENAME c TO b", "ALTER TABLE t RENAME doc TO d",
		"ALTER TABLE t RENAME k TO id", "ALTER TABLE t RENAME file_index TO place", "ALTER TABLE t RENAME TO u",
		`ALTER TABLE u ADD COLUMN since JSON DEFAULT '{"n": 2}'`)
	check := func(h *harness) {
		for range 2 { // the second does without the engine
			h.WantRows("SELECT * FROM u WHERE host = 'h' AND id = 5", `["h",5,"a5","b5",{"n":5},7,null,{"n":2}]`)
			h.WantRows("SELECT * FROM u WHERE under(b, 'a5')", `["h",5,"a5","b5",{"n":5},7,null,{"n":2}]`)
			h.WantRows("SELECT count(secret), min(a), max(b), count(since) FROM u", `[0,"b0","a99",410]`)
		}
		h.WantRows("SELECT count(*), sum(place) FROM u WHERE secret ->> 's' IS NULL AND b || '' LIKE 'a%'",
			"[410,2870]")
		h.WantRows("SELECT sum((d ->> 'n')::BIGINT), sum((since ->> 'n')::BIGINT) FROM u", "[83845,820]")
		h.WantRows("SELECT b FROM u WHERE matches(a, 'b7 OR b250 OR b405') ORDER BY id", `["a7"] ["a250"] ["a405"]`)
		h.WantRows("SELECT y FROM u v(x, y) WHERE y = 3", "[3]")
		h.Refuse("FROM t", refusal.BadSQL, "no table")
	}
	h.everywhere(check)
	h.WantRows(files, before)

	holdsDropped := func(f tablefile.File) bool { return f.HoldsDropped(h.Tables().ByName("u")) }
	old := h.filesOf("u")
	if len(old) != 2 || !holdsDropped(old[0]) || !holdsDropped(old[1]) {
		t.Errorf("the files %v should both hold the dropped column", old)
	}
	h.Flush(manifest.Authority)
	folded := h.filesOf("u")
	if len(folded) != 1 || holdsDropped(folded[0]) || len(folded[0].Traits.Paths) != 2 {
		t.Errorf("after a fold there are %v", folded)
	}
	check(h)
}

func TestRenameKeepsReports(t *testing.T) {
	dbtest.Parallel(t)
	const columns = " (host TEXT, time TIMESTAMPTZ, n BIGINT, PRIMARY KEY (host, n)) " +
		"WITH (source = 'host', time = 'time')"
	h := open(t, db.Options{}, "CREATE TABLE a"+columns, "CREATE TABLE b"+columns)
	h.Send(from("x"), "a", rowsAt("06:00"), "b", rowsAt("09:00"))
	h.Send(db.UploadOptions{Source: "y", Stream: "s", Interval: time.Hour}, "a", rowsAt("07:00"))
	h.Send(from("x"), "a", `{"_op": "delete", "n": 2, "time": "2006-03-15T06:00:00Z"}`)
	h.Send(db.UploadOptions{Source: "x", Quarantine: true}, "a", `{"n": 3, "time": "2006-03-15T06:00:00Z", "new": 1}`)
	report := func(h *harness, table string) string {
		return summary(h.Query("SELECT count(*) FROM " + table).Answer.Report)
	}
	a, b := report(h, "a"), report(h, "b")
	pinned := h.Begin(access.Grant{})
	defer pinned.Close()
	pinned.KeepSnapshot(true)
	inPinned := func(sql string) error {
		result, err := pinned.Exec(t.Context(), query.Request{SQL: sql}, 0)
		if err == nil {
			result.Close()
		}
		return err
	}
	h.Must(inPinned("FROM a"))

	_, err := h.transact(func() {}, "ALTER TABLE a RENAME TO c", "ALTER TABLE b RENAME TO a",
		"ALTER TABLE c RENAME n TO number", "ALTER TABLE c RENAME time TO seen", "ALTER TABLE c ADD new BIGINT")
	h.Must(err)
	h.WantRefusal(inPinned("FROM c"), refusal.BadSQL, "no table") // it would have a report with no sources
	pinned.Close()
	h.Run("CREATE TABLE b" + columns)
	h.everywhere(func(h *harness) {
		got := []string{report(h, "c"), report(h, "a")}
		if a == b || !slices.Equal(got, []string{a, b}) {
			t.Errorf("the reports are %q, and were %q and %q", got, a, b)
		}
		h.WantRows("SELECT source, table_name FROM hitherto.source_tables ORDER BY ALL",
			`["x","a"] ["x","c"] ["y","c"]`)
	})
	stale := db.UploadOptions{Source: "x", TableIDs: []schema.TableID{h.Tables().ByName("c").ID}}
	_, err = h.Upload(stale, "a", rowsAt("10:00"))
	h.WantRefusal(err, refusal.Conflict, "renamed")
	const old = `{"%s": 2, "%s": "2006-03-15T05:00:00Z"}`
	r := h.Send(from("x"), "c", fmt.Sprintf(old, "number", "seen"), "b", fmt.Sprintf(old, "n", "time"))
	if r.Superseded != 1 {
		t.Errorf("the delete has kept out %d rows, and should only that of its own table", r.Superseded)
	}
	h.WantRows("SELECT n FROM b", "[2]")
	_, err = h.RetryRejects(t.Context(), "c", "")
	h.Must(err)
	h.WantRows("SELECT table_name, error FROM hitherto.rejects", "")
	h.WantRows("SELECT number, new FROM c WHERE host = 'x' ORDER BY 1", "[1,null] [3,1]")
}

func TestAlterRefusals(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, k BIGINT, time TIMESTAMPTZ, a BIGINT CHECK (a > 0), "+
		"b BIGINT, v TEXT, w DOUBLE, g BIGINT, CHECK (a < b), PRIMARY KEY (k)) WITH (source = 'host', time = 'time')",
		"CREATE TABLE other (a BIGINT, x BIGINT)",
		"INSERT INTO t VALUES ('h', 1, NULL, 1, 2, 'x', 2.5, 0), ('h', 2, NULL, 5, 6, '7', 1, 0)",
		"CREATE VIEW seen AS SELECT a FROM other WHERE EXISTS (SELECT 1 FROM t WHERE b = x)")
	h.Run("CREATE TABLE log (host TEXT, time TIMESTAMPTZ, n BIGINT) WITH (source = 'host', time = 'time')")
	_, err := h.AddAlert(t.Context(), client.AlertRule{
		Name: "high", SQL: "SELECT host FROM log WHERE log.n > 1 AND time >= $from AND time < $to",
	})
	h.Must(err)
	_, err = h.AddGoal(t.Context(), db.Goal{Name: "quick", SQL: "SELECT sum(t.g) FROM t", TargetLatency: time.Second})
	h.Must(err)
	h.Refuse("ALTER TABLE log RENAME n TO m", refusal.BadSQL, `alert "high" depends`)
	definition := h.Query("SHOW CREATE TABLE t").Rows
	for action, why := range map[string]string{
		"DROP k":                               "in the table's key",
		"DROP host":                            "source column",
		"DROP time":                            "SET (time = '')",
		"DROP a":                               `CHECK ("a" < "b")`,
		"DROP nothing":                         "no column",
		"DROP g":                               `goal "quick" depends`,
		"RENAME b TO c":                        `view "seen" depends`,
		"RENAME v TO x":                        `view "seen" depends`, // which would then compare two columns of t
		"RENAME v TO W":                        "already a column",
		"RENAME v TO _seq":                     "reserved",
		"RENAME TO other":                      "exists already",
		"RENAME TO seen":                       "there is a view",
		"RENAME TO u":                          "depends on it",
		"ALTER k DROP NOT NULL":                "cannot be NULL",
		"ALTER time SET NOT NULL":              "do not satisfy",
		"ADD n BIGINT NOT NULL":                "do not satisfy",
		"ALTER host SET DEFAULT 'h'":           "source column",
		"ALTER a SET DEFAULT 1.5":              `"1.5" is not a BIGINT`,
		"ALTER time TYPE TEXT":                 "recency",
		"ALTER a TYPE TEXT":                    "CHECK",
		"ALTER b TYPE BIGINT USING b + 1":      `view "seen" depends`,
		"ALTER v TYPE BIGINT USING nothing":    "nothing",
		"ALTER v TYPE BIGINT USING count(*)":   "aggregate",
		"ALTER k TYPE BIGINT USING k // 3":     "2 rows would have only 1 keys",
		"ADD n BIGINT DEFAULT 0 CHECK (n > 0)": "do not satisfy",
	} {
		h.Refuse("ALTER TABLE t "+action, refusal.BadSQL, why)
	}
	for action, why := range map[string]string{
		"ALTER v TYPE BIGINT":             `column "v": "x" is not a BIGINT`,
		"ALTER w TYPE BIGINT":             `column "w": "2.5" is not a BIGINT`,
		"ALTER a TYPE BIGINT USING a - 1": `"0" fails CHECK`,
		"ALTER k TYPE TEXT USING NULL":    "needs a value",
	} {
		h.Refuse("ALTER TABLE t "+action, refusal.BadRow, why)
	}
	h.WantRows("SHOW CREATE TABLE t", definition[0])
	h.Run("ALTER TABLE t DROP b CASCADE, DROP IF EXISTS b")
	h.WantRows("SELECT name FROM hitherto.views", "")
	h.Refuse("INSERT INTO t (host, k, a) VALUES ('h', 3, 0)", refusal.BadRow, "fails CHECK")
	h.Run("ALTER TABLE t DROP a")
	h.WantRows("SHOW CREATE TABLE t", `["CREATE TABLE \"t\" (\"host\" TEXT, \"k\" BIGINT, \"time\" TIMESTAMPTZ, `+
		`\"v\" TEXT, \"w\" DOUBLE, \"g\" BIGINT, PRIMARY KEY (\"k\")) WITH (source = 'host', time = 'time')"]`)
	h.Refuse("CREATE TABLE u (a TEXT DROPPED, b TEXT)", refusal.BadSQL, "DROPPED")
	h.Refuse("CREATE TABLE u (a TEXT) WITH (origin = '1')", refusal.BadSQL, "the options are")
}

func TestDroppedTimeBringsNoExpiredRowBack(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (time TIMESTAMPTZ, n BIGINT) WITH (time = 'time', retain = '1h')")
	h.Send(db.UploadOptions{}, "t", rowsAt("06:00", "20:40"))
	h.Flush(manifest.Sorted)
	h.expire()
	h.WantRows("SELECT count(*) FROM t", "[1]")
	h.Refuse("ALTER TABLE t SET (retain = '', time = ''), DROP time", refusal.BadSQL, "a statement of its own")
	h.Run("ALTER TABLE t SET (retain = '', time = '')", "ALTER TABLE t DROP time")
	h.WantRows("FROM t", "[1]")
}

func TestChangeOfTypeLosesNoUpload(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, time TIMESTAMPTZ, n BIGINT, up BOOLEAN DEFAULT true, "+
		"doc JSON, gone TEXT) WITH (source = 'host', time = 'time')", "ALTER TABLE t DROP gone",
		`INSERT INTO t VALUES ('old', '2006-03-15 05:00Z', 1, false, 'null'), ('old', NULL, 1, NULL, '"x"')`)
	_, err := h.Expect(t.Context(), []string{"absent"}, "t")
	h.Must(err)
	edited := h.Edited(h.Tables().ByName("t"))
	first, before := h.Tables().ByName("t").ID, h.Query("FROM t").Listed()
	sender := h.Harness
	if h.Peer != nil {
		sender = h.Peer
	}
	var sent atomic.Int64
	var done atomic.Bool
	var senders sync.WaitGroup
	for range 2 {
		senders.Go(func() {
			for !done.Load() {
				options := db.UploadOptions{Source: "busy", TableIDs: []schema.TableID{first}}
				_, err := sender.Upload(options, "t", `{"n": 1}`)
				if err == nil {
					sent.Add(1)
				} else if refusal.CodeOf(err) != refusal.Unavailable {
					t.Error(err)
					return
				}
			}
		})
	}
	senders.Go(func() {
		for ; !done.Load(); sent.Add(1) {
			if _, err := sender.Try(query.Request{SQL: "INSERT INTO t (host, n) VALUES ('busy', 1)"}); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for _, to := range []string{"TEXT", "DOUBLE USING n::BIGINT", "BIGINT", "TEXT"} {
		for target := sent.Load() + 3; sent.Load() < target && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
		_, err := h.Try(query.Request{SQL: "ALTER TABLE t ALTER n TYPE " + to})
		if err != nil {
			t.Error(err)
		}
	}
	done.Store(true)
	senders.Wait()
	h.everywhere(func(h *harness) {
		h.WantRows("SELECT count(*), min(n), bool_and(up) FROM t WHERE host = 'busy'",
			fmt.Sprintf(`[%d,"1",true]`, sent.Load()))
		h.WantRows("SELECT up, doc::TEXT FROM t WHERE host = 'old' ORDER BY 1", `[false,"null"] [null,"\"x\""]`)
		h.WantRows("FROM hitherto.revisions", "")
		now := h.Edited(h.Tables().ByName("t"))
		if edited == 0 || now != edited {
			t.Errorf("its first edit is upload %d, and was %d", now, edited)
		}
		after := h.Query("FROM t").Listed()
		if delete(after, "busy"); !maps.Equal(after, before) {
			t.Errorf("the recency is %v, and was %v", after, before)
		}
	})
}

func TestTransactionConvertsAtItsCommit(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k TEXT PRIMARY KEY, a TEXT DEFAULT '4', b BIGINT)",
		"CREATE TABLE log (n BIGINT)", "INSERT INTO t VALUES ('01', '2', 3)")
	_, err := h.transact(func() { h.Run("INSERT INTO t VALUES ('5', '6', 7)") },
		"INSERT INTO log VALUES (1)", "ALTER TABLE t RENAME b TO c", "ALTER TABLE t ADD d BIGINT DEFAULT 10",
		"ALTER TABLE t ALTER a TYPE BIGINT, ALTER k TYPE BIGINT", "ALTER TABLE t RENAME TO u",
		"ALTER TABLE u ALTER c TYPE DOUBLE USING (u.c + d) / 2, DROP d", "ALTER TABLE u ALTER a SET NOT NULL",
		"CREATE VIEW v AS FROM u")
	h.Must(err)
	h.Run("INSERT INTO u (k) VALUES (9)")
	h.everywhere(func(h *harness) {
		h.WantRows("FROM v ORDER BY k", "[1,2,6.5] [5,6,8.5] [9,4,null]")
		h.WantRows("FROM log", "[1]")
	})
	h.Run("DROP VIEW v")
	for _, second := range []string{
		"FROM u", "INSERT INTO u (k) VALUES (1)", "ALTER TABLE u ALTER c TYPE TEXT USING a",
	} {
		_, err = h.transact(func() {}, "ALTER TABLE u ALTER a TYPE TEXT", second)
		h.WantRefusal(err, refusal.InTransaction, "commit first")
	}
	_, err = h.transact(func() { h.Run("CREATE VIEW w AS SELECT c FROM u") }, "ALTER TABLE u DROP c")
	h.WantRefusal(err, refusal.Unavailable, storage.ErrRedefined.Error())
	_, err = h.transact(func() { h.Run("ALTER TABLE u DROP a") }, "CREATE VIEW x AS SELECT a FROM u")
	h.WantRefusal(err, refusal.Unavailable, storage.ErrRedefined.Error())
}

func TestDefaults(t *testing.T) {
	dbtest.Parallel(t)
	// With such small files a fold would take them over as they are.
	h := open(t, db.Options{Store: storage.Options{FileBytes: 256}}, "CREATE TABLE t (k BIGINT PRIMARY KEY, "+
		"n BIGINT DEFAULT -1, "+
		`"at" TIMESTAMPTZ NOT NULL DEFAULT now(), doc JSON DEFAULT '{"a": 1}', up BOOLEAN DEFAULT true)`)
	h.Send(db.UploadOptions{}, "t", `{"k": 1}`+"\n"+`{"k": 2, "n": null, "doc": null}`, "t", "k,n\n3,\n4,\n5,5\n")
	h.Run("INSERT INTO t (k) VALUES (6)", "INSERT INTO t VALUES (7, DEFAULT, default, NULL, DEFAULT)",
		"INSERT INTO t (k, n, doc) VALUES (4 + 4, DEFAULT, DEFAULT)",
		"INSERT INTO t (k, n) SELECT 9::BIGINT, NULL::BIGINT", "INSERT INTO t (k) SELECT 10")
	h.WantRows("SELECT list(n ORDER BY k), list(k ORDER BY k) FILTER (doc IS NULL), "+
		"min(doc), bool_and(up), count(up) FROM t",
		`[[-1,null,null,null,5,-1,-1,-1,null,-1],[2,7],{"a":1},true,10]`)
	h.WantRows(`SELECT DISTINCT "at" FROM t`, `["2006-03-15T20:41:00Z"]`)

	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t (k) VALUES (11)", "ALTER TABLE t ADD since TIMESTAMPTZ NOT NULL DEFAULT now(), ADD x DOUBLE "+
		"DEFAULT 0.1", "ALTER TABLE t ALTER x SET DEFAULT 2, ALTER n DROP DEFAULT")
	h.SetClock(h.Now().Add(time.Hour))
	h.Run("INSERT INTO t (k) VALUES (12)")
	check := func(h *harness) {
		h.WantRows("SELECT hour(since), x, count(*), count(n) FROM t GROUP BY ALL ORDER BY 1",
			"[20,0.1,11,7] [21,2,1,0]")
	}
	h.everywhere(check)
	h.Flush(manifest.Authority)
	check(h)

	h.Run("UPDATE t SET x = DEFAULT WHERE k = 1", "CREATE TABLE one (n BIGINT DEFAULT 1)",
		"INSERT INTO one DEFAULT VALUES")
	h.WantRows("SELECT x, one.n FROM t, one WHERE k = 1", "[2,1]")
	h.Flush(manifest.Authority)

	// Other engines see only the files.
	h.Run("ALTER TABLE t ADD y BIGINT DEFAULT 1")
	lacks := func(f tablefile.File) bool { return f.LacksInitial(h.Tables().ByName("t")) }
	before := slices.ContainsFunc(h.filesOf("t"), lacks)
	h.Must(h.Pipeline().Fold(t.Context(), []*schema.Table{h.Tables().ByName("t")}))
	if !before || slices.ContainsFunc(h.filesOf("t"), lacks) {
		t.Errorf("a fold has not written the column's first value into %v", h.filesOf("t"))
	}
}

func TestAlterWithEveryType(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT, gone TEXT[])", "INSERT INTO t VALUES (1, '{x}')")
	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t VALUES (2, '{y}')", `ALTER TABLE t DROP gone, ADD cost DECIMAL(30, 2) DEFAULT -1.5,
		ADD small DECIMAL(4, 1) DEFAULT '2', ADD day DATE DEFAULT current_date, ADD raw BYTEA DEFAULT '\x00ff27',
		ADD id UUID DEFAULT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, ADD tags TEXT[] DEFAULT '{a,"b, ''c''",NULL}',
		ADD none BIGINT[] DEFAULT '{}', ADD flags BOOLEAN[] DEFAULT ARRAY[true, NULL], ADD nan DOUBLE DEFAULT 'NaN'`,
		"INSERT INTO t (k) VALUES (3)")
	h.Run("INSERT INTO t VALUES (4" + strings.Repeat(", DEFAULT", 9) + ")")
	const sql = "SELECT count(*), cost::TEXT, small::TEXT, day, hex(raw), id, tags, none, flags, nan " +
		"FROM t GROUP BY ALL"
	const want = `[4,"-1.50","2.0","2006-03-15","00FF27","a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",["a","b, 'c'",null],` +
		`[],[true,null],"NaN"]`
	h.everywhere(func(h *harness) { h.WantRows(sql, want) })
	h.Run("ALTER TABLE t ALTER k TYPE DECIMAL(5, 2)", "ALTER TABLE t ALTER cost TYPE TEXT, ALTER id TYPE TEXT",
		"ALTER TABLE t ALTER id TYPE UUID, ALTER tags TYPE JSON", "ALTER TABLE t ALTER tags TYPE TEXT[]")
	h.WantRows(sql, want)
	h.Refuse("ALTER TABLE t ALTER k TYPE DECIMAL(5, 1) USING k * 0.25", refusal.BadRow, "0.25")
	h.Refuse("ALTER TABLE t ALTER k TYPE TIMESTAMPTZ USING 'infinity'::TIMESTAMPTZ", refusal.BadRow, "years")
	h.Refuse("ALTER TABLE t ADD late DECIMAL(4, 1) DEFAULT 0.25", refusal.BadSQL, "is not a DECIMAL(4,1)")
}

func TestPointsGetDefaults(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	send := func(lines string) {
		_, err := h.Collect(t.Context(), db.UploadOptions{}, func(u *db.Upload) error {
			points, _ := influx.NewReader([]byte(lines), "s", h.Now())
			return u.AddPoints(t.Context(), points, "", "")
		})
		h.Must(err)
	}
	send("m,host=h a=1,b=1,c=1 1")
	h.Run("ALTER TABLE m DROP a, ALTER b SET DEFAULT 7")
	send("m,host=h c=2 1\nm,host=h c=3 2\nm,host=h a=4,b=4 3")
	h.WantRows("SELECT a, b, c FROM m ORDER BY time", "[null,1,2] [null,7,3] [4,4,null]")
}

func TestPlainViews(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	h.Send(from("x"), "cpu", rowsAt("06:00", "07:10"))
	h.Flush(manifest.Sorted)
	h.Send(from("y"), "cpu", rowsAt("06:10", "09:00"))
	h.Flush(manifest.Sorted)
	h.Run("CREATE VIEW inner_one (machine) AS SELECT host, time, n FROM cpu",
		"CREATE VIEW v AS SELECT * FROM inner_one WHERE n > 0", "CREATE VIEW IF NOT EXISTS v AS SELECT 1")
	h.everywhere(func(h *harness) {
		for _, sql := range []string{
			"SELECT count(*) FROM %s WHERE %s = 'x'", "SELECT count(%[2]s) FROM %[1]s WHERE time < '2006-03-15 07:00Z'",
			"SELECT count(%[2]s) FROM %[1]s WHERE time > '2006-03-15 08:00Z'",
			"SELECT date_trunc('hour', time), count(%[2]s), completeness() FROM %[1]s GROUP BY 1 ORDER BY 1",
		} {
			got, want := h.Query(fmt.Sprintf(sql, "v", "machine")), h.Query(fmt.Sprintf(sql, "cpu", "host"))
			all := func(a dbtest.Answer) string {
				return dbtest.JSON([]any{a.Rows, a.Answer.Report, a.Answer.Stats.Skipped})
			}
			if all(got) != all(want) {
				t.Errorf("%s\n got %s\nwant %s", sql, all(got), all(want))
			}
		}
		h.WantRows("WITH cpu AS (SELECT 1) SELECT count(*) FROM v, cpu", "[4]")
		h.WantRows("FROM (WITH inner_one AS (SELECT 2), cpu AS (SELECT 1) SELECT count(*) FROM v, inner_one)", "[4]")
		h.wantReport("WITH cpu AS (SELECT 1) FROM v, cpu", summary(h.Query("FROM cpu").Answer.Report))
		h.Refuse("WITH inner_one AS (SELECT 2 AS n) FROM v", refusal.BadSQL, "the name of a view")
		h.WantRows("SHOW CREATE VIEW v", `["CREATE VIEW \"v\" AS SELECT * FROM inner_one WHERE n > 0"]`)
	})
	watch := h.Subscribe("SELECT count(*) FROM v", "", 0)
	watch.Want("[[4]]")
	h.Run("CREATE OR REPLACE VIEW v AS SELECT * FROM inner_one WHERE machine = 'x'")
	watch.Want("[[2]]")
	h.Run("ALTER TABLE cpu ADD more BIGINT")
	h.Send(from("x"), "cpu", rowsAt("08:00"))
	for e := watch.Event(); e.Value == nil || string(e.Value.Rows) != "[[3]]"; {
		e = watch.Event()
	}

	for sql, why := range map[string]string{
		"CREATE VIEW cpu AS SELECT 1":                  "exists already",
		"CREATE OR REPLACE VIEW cpu AS SELECT 1":       "exists already",
		"CREATE VIEW V AS SELECT 1":                    "there is a view",
		"CREATE TABLE v (n BIGINT)":                    "there is a view",
		"CREATE VIEW w AS SELECT $1":                   "no parameters",
		"CREATE VIEW w AS SELECT 1 AS a, 2 AS A":       "two columns",
		"CREATE VIEW w AS SELECT nothing FROM cpu":     "nothing",
		"CREATE VIEW w AS DELETE FROM cpu":             "only a query",
		"CREATE OR REPLACE VIEW inner_one AS FROM v":   "deep",
		"CREATE OR REPLACE VIEW inner_one AS SELECT 1": `view "v" depends`,
		"DROP VIEW inner_one":                          `view "v" depends`,
		"DROP TABLE cpu":                               `view "inner_one" depends`,
		"DROP TABLE v":                                 "is a view",
		"DROP VIEW cpu":                                "is a table",
		"DROP VIEW w":                                  "no view",
		"SHOW CREATE TABLE w":                          "no table",
		"INSERT INTO v VALUES ('x', now(), 1)":         "view",
	} {
		h.Refuse(sql, refusal.BadSQL, why)
	}
	request := query.Request{SQL: "CREATE VIEW days AS SELECT time::DATE FROM cpu"}
	request.TimeZone = "Asia/Tokyo"
	_, err := h.Try(request)
	h.WantRefusal(err, refusal.BadSQL, "AT TIME ZONE")
	_, err = h.RemoveView(t.Context(), "inner_one")
	h.WantRefusal(err, refusal.BadSQL, "depends")
	_, err = h.AddView(t.Context(), client.View{Name: "v", SQL: "SELECT 1"})
	h.WantRefusal(err, refusal.Exists, "exists already")
	_, err = h.AddView(t.Context(), client.View{Name: "watched", SQL: "SELECT count(*) FROM v"})
	h.Must(err)
	h.Run("DROP TABLE cpu CASCADE", "DROP VIEW IF EXISTS v")
	h.everywhere(func(h *harness) { h.WantRows("SELECT name FROM hitherto.views", "") })
}
