package db_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func (h *harness) wantCount(sql string, want int64) {
	h.T.Helper()
	if got := h.Query(sql).Receipt.Rows; got != want {
		h.T.Errorf("%s counts %d rows, want %d", sql, got, want)
	}
}

// wantAtEachStage checks an answer as the uploads so far go through the pipeline, and after a restart.
func (h *harness) wantAtEachStage(sql, want string) {
	h.T.Helper()
	h.WantRows(sql, want)
	h.Reopen()
	h.WantRows(sql, want)
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged, manifest.Authority} {
		h.Flush(stage)
		h.WantRows(sql, want)
	}
}

func inTransaction(t *testing.T, tx *db.Transaction, sql string) string {
	t.Helper()
	result, err := tx.Exec(t.Context(), query.Request{SQL: sql}, 0)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	a, err := dbtest.Drain(result)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return strings.Join(a.Rows, " ")
}

func TestEachDeleteTakesOneOfRowsThatAreTheSame(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (line TEXT, who TEXT)")
	first := h.Send(db.UploadOptions{}, "t", "line,who\nx,ann\nx,bob\nx,bob\ny,cy\ny,cy").Seq
	h.Send(db.UploadOptions{}, "t", "line,who\ny,cy")
	h.wantCount("DELETE FROM t WHERE who = 'ann'", 1)
	h.wantCount(fmt.Sprint("UPDATE t SET line = 'z' WHERE line = 'y' AND _seq = ", first), 2)
	h.Run("ALTER TABLE t DROP COLUMN who")
	h.wantAtEachStage("SELECT line, count(*) FROM t GROUP BY 1 ORDER BY 1", `["x",2] ["y",1] ["z",2]`)

	h.Run("INSERT INTO t SELECT 'same' FROM range(1000)")
	deleted := h.Query("DELETE FROM t WHERE line = 'same' AND random() < 0.5").Receipt.Rows
	h.wantAtEachStage("SELECT count(*) FROM t WHERE line = 'same'", fmt.Sprintf("[%d]", 1000-deleted))
}

func TestEditsKeepEveryValue(t *testing.T) {
	dbtest.Parallel(t)
	const columns = "n BIGINT, ok BOOLEAN, f DOUBLE, s TEXT, seen TIMESTAMPTZ, j JSON, " +
		"d DECIMAL(9, 2), wide DECIMAL(38, 9), day DATE, u UUID, b BYTEA, words TEXT[], ns BIGINT[], oks BOOLEAN[], " +
		"fs DOUBLE[], times TIMESTAMPTZ[]"
	h := open(t, db.Options{}, "CREATE TABLE kept (k BIGINT, "+columns+")",
		`INSERT INTO kept (k, n, ok, f, s, seen, j) VALUES
		(1, -9223372036854775807, true, 'NaN', '', '0001-01-01', 'null'),
		(2, 0, false, '-0', 'é''\', '9999-12-31 23:59:59.999999Z', '{"a":1.50,"a":[1e400]}'),
		(3, NULL, NULL, NULL, NULL, NULL, NULL), (4, 1, true, 0.1, 'NULL', '2006-03-15', '"text"')`,
		`INSERT INTO kept (k, d, wide, day, u, b, words, ns, oks, fs, times) VALUES
		(5, -1.5, -12345678901234567890.123456789, '0001-01-01', 'f0000000-0000-0000-0000-000000000001',
			unhex('00ff5c'), ['', NULL, 'a"b'], [NULL, -1], [true, NULL], ['NaN'::DOUBLE, '-0', 0.1],
			['2006-03-15 01:02:03.4Z']),
		(6, 0, 1, '9999-12-31', '00000000-0000-0000-0000-000000000000', unhex(''), [], [], [], [], [])`,
		"CREATE TABLE log (k BIGINT, "+columns+")", "CREATE TABLE keyed (k BIGINT PRIMARY KEY, "+columns+")")
	want := strings.Join(h.Query("FROM kept ORDER BY k").Rows, " ")
	var sets []string
	for _, c := range h.Tables().ByName("kept").Columns[1:] {
		sets = append(sets, c.Name+" = "+c.Name)
	}
	itself := strings.Join(sets, ", ")
	for _, table := range []string{"log", "keyed"} {
		h.Run("INSERT INTO " + table + " FROM kept")
		for range 2 {
			h.wantCount("UPDATE "+table+" SET k = k::INTEGER", 6)
			h.wantCount("UPDATE "+table+" SET "+itself, 6)
			h.wantCount("INSERT INTO keyed FROM "+table+" ON CONFLICT DO UPDATE SET n = keyed.n + 0", 6)
			h.wantCount("UPDATE "+table+" SET k = k::INTEGER, "+itself, 6)
			h.WantRows("FROM "+table+" ORDER BY k", want)
			h.Flush(manifest.Authority)
		}
		got := h.Query("DELETE FROM " + table + " WHERE k IN (FROM range(9) ORDER BY 1) RETURNING *").Rows
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s returned %v, want %s", table, got, want)
		}
		h.wantAtEachStage("SELECT count(*) FROM "+table, "[0]")
	}
}

func TestDeleteFindsRowsThatOnlyHaveADefault(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t AS FROM range(2) r(k)")
	h.Flush(manifest.Authority)
	h.Run(`ALTER TABLE t ADD f DOUBLE DEFAULT 'NaN', ADD fs DOUBLE[] DEFAULT '{0.1,NaN,NULL,-0}',
		ADD j JSON DEFAULT '{"a":  1.0}', ADD b BYTEA DEFAULT '\x00ff', ADD seen TIMESTAMPTZ DEFAULT now()`,
		"DELETE FROM t WHERE k = 0", "UPDATE t SET fs = DEFAULT, j = DEFAULT, b = DEFAULT")
	h.wantAtEachStage("SELECT k, fs[:3], j, hex(b) FROM t", `[1,[0.1,"NaN",null],{"a":1.0},"00FF"]`)
}

func TestOldSnapshotEditsNoTableThatWasReplaced(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT, n BIGINT)", "INSERT INTO t VALUES (1, 1)")
	for _, replace := range []string{"ALTER TABLE t ALTER n TYPE TEXT", "TRUNCATE t"} {
		tx := h.Begin(access.Grant{})
		tx.KeepSnapshot(true)
		inTransaction(t, tx, "FROM t")
		h.Run(replace)
		_, err := tx.Exec(t.Context(), query.Request{SQL: "UPDATE t SET k = k + 1"}, 0)
		tx.Close()
		h.WantRefusal(err, refusal.CodeOf(storage.ErrRedefined), "definition changed")
	}
}

func TestTruncateRevisesAllThatItRemoves(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, seen TIMESTAMPTZ) WITH (source = 'host', time = 'seen')",
		"INSERT INTO t VALUES ('a', '2006-03-15 10:00Z')")
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	inTransaction(t, tx, "TRUNCATE t")
	inTransaction(t, tx, "ALTER TABLE t RENAME TO u")
	inTransaction(t, tx, "INSERT INTO u VALUES ('a', '2006-03-15 01:00Z')")
	h.Run("INSERT INTO t VALUES ('a', '2006-03-15 11:00Z'), ('b', '2006-03-15 12:00Z')")
	_, err := tx.Commit(t.Context())
	h.Must(err)
	h.WantRows("SELECT table_name, source, rows, hour(earliest), hour(latest) FROM hitherto.revisions ORDER BY ALL",
		`["t","a",2,10,11] ["t","b",1,12,12] ["u","a",1,1,1]`)
}

func TestEditedRowsAreNotCountedAsLate(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for table, key := range map[string]string{"log": "", "keyed": ", PRIMARY KEY (host, seen)"} {
		insert := func(at string) string {
			return "INSERT INTO " + table + " VALUES ('a', '2006-03-15 " + at + "Z', 0)"
		}
		h.Run("CREATE TABLE "+table+" (host TEXT, seen TIMESTAMPTZ, n BIGINT"+key+") "+
			"WITH (source = 'host', time = 'seen')", insert("10:00"))
		tx := h.Begin(access.Grant{})
		for _, sql := range []string{"UPDATE " + table + " SET n = 1", insert("11:00"), insert("13:00")} {
			inTransaction(t, tx, sql)
		}
		h.Run(insert("12:00")) // which has the rows counted again
		receipt, err := tx.Commit(t.Context())
		tx.Close()
		if h.Must(err); receipt.Late != 1 {
			t.Errorf("%d rows of %s are late", receipt.Late, table)
		}
	}
}

func TestUpdate(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		`CREATE TABLE jobs (host TEXT, id BIGINT, n BIGINT DEFAULT 7 CHECK (n < 100), seen TIMESTAMPTZ,
			PRIMARY KEY (host, id)) WITH (source = 'host', time = 'seen')`,
		"CREATE TABLE extra (id BIGINT, more BIGINT)", "INSERT INTO extra VALUES (1, 10), (1, 10), (9, 20)")
	h.Send(db.UploadOptions{}, "jobs", "host,id,n,seen\na,1,1,2006-03-15T10:00Z\na,2,2,2006-03-15T11:00Z")
	const all, recency = "SELECT id, n, hour(seen) FROM jobs ORDER BY 1", "SELECT hour(recency) FROM hitherto.sources"

	updated := h.Query("UPDATE jobs SET seen = seen + (id * 8 - 12) * INTERVAL 1 HOUR")
	h.WantRows(all, "[1,1,6] [2,2,15]")
	h.WantRows(recency, "[11]")
	h.WantRows(fmt.Sprint("SELECT source, rows, hour(earliest), hour(latest), basis FROM hitherto.revisions "+
		"WHERE seq = ", updated.Receipt.Seq), `["a",2,6,15,"statement"]`)
	r := updated.Receipt
	if r.Late != 0 || r.Superseded != 0 {
		t.Errorf("the receipt is %+v", r)
	}

	h.WantRows("UPDATE jobs j SET id = 3 - j.id RETURNING id, n * 2 AS twice", "[2,2] [1,4]")
	h.WantRows(all, "[1,2,15] [2,1,6]")
	h.wantCount("UPDATE jobs SET (n, seen) = (n + e.more, NULL) FROM extra e WHERE e.id = jobs.id", 1)
	h.wantCount("UPDATE jobs SET n = DEFAULT WHERE n IS DISTINCT FROM 12 -- the other", 1)
	seq := h.Seq()
	h.wantCount("UPDATE jobs SET n = 0 WHERE false", 0)

	h.Refuse("UPDATE jobs SET id = 1", refusal.BadSQL, `two rows with host = "a" and id = "1"`)
	h.Refuse("UPDATE jobs SET id = 1 WHERE id = 2", refusal.BadSQL, "two rows")
	h.Refuse("UPDATE jobs SET n = 2.5", refusal.BadRow, "BIGINT")
	h.Refuse("UPDATE jobs SET n = n * 10", refusal.BadRow, "CHECK")
	h.Refuse("UPDATE jobs SET host = NULL", refusal.BadRow, "host")
	h.Refuse("UPDATE jobs SET n = 1, n = 2", refusal.BadSQL, "twice")
	h.Refuse("UPDATE jobs SET m = 1", refusal.BadSQL, "no such column")
	h.Refuse("UPDATE extra SET more = unnest([1, 2])", refusal.BadSQL, "UNNEST")
	h.Refuse("UPDATE extra SET more = 1 WHERE true) OR (true", refusal.BadSQL, "expected")
	h.Refuse("UPDATE jobs SET n = 1 RETURNING error('no')", refusal.BadSQL, "no")
	h.Refuse("UPDATE jobs SET n = max(n)", refusal.BadSQL, "SET and WHERE cannot contain aggregates")
	h.Refuse("UPDATE jobs SET n = id FROM extra e WHERE e.id = jobs.id", refusal.BadSQL, "Ambiguous")
	h.Refuse("UPDATE jobs SET n = 0 FROM extra e WHERE e.id = id", refusal.BadSQL, "Ambiguous")
	h.Refuse("DELETE FROM jobs USING extra e WHERE e.id = id", refusal.BadSQL, "Ambiguous")
	h.Refuse("UPDATE jobs SET n = 1 RETURNING (SELECT max(n) FROM jobs)", refusal.BadSQL, "RETURNING cannot read")
	h.Refuse("UPDATE hitherto.revisions SET rows = 1", refusal.BadSQL, "system tables")
	if h.wantAtEachStage(all, "[1,12,null] [2,7,6]"); h.Seq() != seq {
		t.Errorf("statements that changed nothing made %d uploads", h.Seq()-seq)
	}
	h.wantCount("DELETE FROM extra e USING jobs WHERE jobs.id = e.id", 2)
}

func TestOnConflict(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE log (n BIGINT)", `CREATE TABLE hits (host TEXT, page TEXT, n BIGINT,
		seen TIMESTAMPTZ, PRIMARY KEY (host, page)) WITH (source = 'host', time = 'seen')`)
	const insert = "INSERT INTO hits AS h (host, page, n) VALUES "
	h.Run("INSERT INTO hits VALUES ('a', 'x', 1, '2006-03-15 12:00Z')")
	h.WantRows(insert+"('a', 'y', 2), ('a', 'x', 3), ('a', 'y', 4) ON CONFLICT DO NOTHING RETURNING page, n", `["y",2]`)
	h.Flush(manifest.Authority)
	a, err := h.Try(query.Request{
		SQL: insert + "('a', 'y', $3), ('a', 'z', 1), ('a', 'x', 1) ON CONFLICT (page, host) DO UPDATE " +
			"SET n = h.n + excluded.n WHERE h.page <> $1 RETURNING page, n + $2",
		Params: []schema.Value{schema.TextValue("x"), schema.IntValue(100), schema.IntValue(5)},
	})
	h.Must(err)
	if strings.Join(a.Rows, " ") != `["y",107] ["z",101]` || a.Receipt.Rows != 2 {
		t.Errorf("got %v, and a count of %d", a.Rows, a.Receipt.Rows)
	}
	// It takes effect though it is older, and is no news of its source though it is later.
	for _, hour := range []string{"9", "15"} {
		h.Run("INSERT INTO hits VALUES ('a', 'x', 0, '2006-03-15 " + fmt.Sprintf("%02s", hour) + ":00Z') " +
			"ON CONFLICT ON CONSTRAINT hits_pkey DO UPDATE SET seen = excluded.seen")
		h.WantRows("SELECT n, hour(seen) FROM hits WHERE page = 'x'", "[1,"+hour+"]")
	}
	h.WantRows("SELECT hour(recency) FROM hitherto.sources", "[12]")

	// A row that is superseded was not stored, and so is not returned.
	const older = "INSERT INTO hits VALUES ('a', 'x', 5, '2006-03-15 01:00Z'), ('a', 'y', 6, NULL) RETURNING n"
	h.WantRows(older, "[6]")
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	for range 2 {
		if got := inTransaction(t, tx, older); got != "[6]" {
			t.Errorf("a transaction is returned %s", got)
		}
	}

	h.Refuse(insert+"('a', 'x', 1), ('a', 'x', 2) ON CONFLICT DO UPDATE SET n = 0", refusal.BadSQL, "two rows")
	h.Refuse(insert+"('a', 'x', 1) ON CONFLICT (page) DO NOTHING", refusal.BadSQL, "must name the key")
	h.Refuse(insert+"('a', 'new', 1) ON CONFLICT DO UPDATE SET n = nothing", refusal.BadSQL, "nothing")
	h.Refuse(insert+"('a', 'x', 1) ON CONFLICT DO UPDATE SET page = 'y'", refusal.BadSQL, "two rows")
	h.Refuse("INSERT INTO log VALUES (1) ON CONFLICT (n) DO NOTHING", refusal.BadSQL, "has no key")
	h.WantRows("INSERT INTO log DEFAULT VALUES RETURNING n", "[null]")
	h.WantRows("INSERT INTO log SELECT * FROM range(2) ON CONFLICT DO NOTHING RETURNING n", "[0] [1]")

	writer := access.Grant{Name: "w", Role: access.Write}
	for sql, allowed := range map[string]bool{
		"ON CONFLICT DO NOTHING RETURNING n": true, "ON CONFLICT DO UPDATE SET n = excluded.n": true,
		"ON CONFLICT DO UPDATE SET n = h.n + 1": false, "RETURNING (SELECT max(n) FROM hits)": false,
		"ON CONFLICT DO UPDATE SET n = excluded.n RETURNING seen": false,
	} {
		result, err := h.ExecAs(t.Context(), writer, query.Request{SQL: insert + "('a', 'x', 1) " + sql}, 0)
		if !allowed {
			h.WantRefusal(err, refusal.Denied, "role")
			continue
		}
		h.Must(err)
		result.Close()
	}
}

func TestTransactionEditsItsOwnRows(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for table, key := range map[string]string{"log": "", "keyed": " PRIMARY KEY"} {
		h.Run("CREATE TABLE "+table+" (k BIGINT"+key+", n BIGINT)", "INSERT INTO "+table+" VALUES (1, 0), (2, 0)")
		tx := h.Begin(access.Grant{})
		run := func(sql string) string { return inTransaction(t, tx, strings.ReplaceAll(sql, "%", table)) }
		run("INSERT INTO % VALUES (3, 0), (4, 0)")
		run("UPDATE % SET n = n + 1")
		run("UPDATE % SET n = n + 1, k = k + 10 WHERE k > 1")
		run("DELETE FROM % WHERE k IN (1, 13)")
		if key != "" {
			run("INSERT INTO % VALUES (1, 5), (12, 5) ON CONFLICT DO UPDATE SET n = %.n + excluded.n")
			run("DELETE FROM % WHERE k = 1 AND n = 5")
			run("UPDATE % SET n = n - 5 WHERE k = 12")
		}
		h.Run("INSERT INTO " + table + " VALUES (9, 9)")
		const want = "[9,9] [12,2] [14,2]"
		if got := run("FROM % ORDER BY k"); got != want {
			t.Errorf("the transaction sees %s in %s", got, table)
		}
		_, err := tx.Commit(t.Context())
		tx.Close()
		h.Must(err)
		h.wantAtEachStage("FROM "+table+" ORDER BY k", want)

		// It must not bring back a row that has gone since it was read.
		tx = h.Begin(access.Grant{})
		run("UPDATE % SET n = 0 WHERE k = 9")
		h.Run("DELETE FROM " + table + " WHERE k = 9")
		_, err = tx.Commit(t.Context())
		tx.Close()
		h.WantRefusal(err, refusal.Conflict, "run it again")
	}
}

// TestConcurrentEditsLoseNothing has statements add to the same counts at once, while uploads and steps go on.
func TestConcurrentEditsLoseNothing(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE log (k BIGINT, n BIGINT)",
		"CREATE TABLE keyed (k BIGINT PRIMARY KEY, n BIGINT)",
		"INSERT INTO log VALUES (1, 0), (1, 0)", "INSERT INTO keyed VALUES (1, 0)")
	const racers, rounds = 4, 6
	var all sync.WaitGroup
	for i := range racers {
		all.Go(func() {
			server := h.Harness
			if i%2 == 1 && h.Peer != nil {
				server = h.Peer
			}
			for round := range rounds {
				for _, sql := range []string{
					"UPDATE log SET n = n + 1 WHERE k = 1", "UPDATE keyed SET n = n + 1 WHERE k = 1",
					"INSERT INTO keyed VALUES (2, 1) ON CONFLICT DO UPDATE SET n = keyed.n + 1",
					fmt.Sprintf("INSERT INTO log VALUES (3, %d)", round),
				} {
					if _, err := server.Try(query.Request{SQL: sql}); err != nil {
						t.Errorf("%s: %v", sql, err)
					}
				}
			}
		})
	}
	h.Flush(manifest.Authority)
	all.Wait()
	const n = racers * rounds
	h.WantRows("FROM log WHERE k = 1", fmt.Sprintf("[1,%d] [1,%[1]d]", n))
	h.WantRows("FROM keyed ORDER BY k", fmt.Sprintf("[1,%d] [2,%[1]d]", n))
}

// TestUploadsGoOnWhileAStatementReads holds an UPDATE in the midst of its query, by a table that it has to wait for.
func TestUploadsGoOnWhileAStatementReads(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)",
		"INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old'), (4, 'old')")
	reading, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(reading)
		<-resume
	})
	request := query.Request{SQL: "UPDATE t SET v = v || '!' WHERE v <> (FROM slow) RETURNING k"}
	request.Local = func(name string) *query.Local {
		if name != "slow" {
			return nil
		}
		return &query.Local{Rowset: &schema.Rowset{
			Columns: []schema.Column{{Name: "v", Type: schema.Text}}, Len: 1,
			Row: func(_ int, cells []schema.Value) bool {
				hold()
				cells[0] = schema.TextValue("spared")
				return true
			},
		}}
	}
	var updating sync.WaitGroup
	updating.Go(func() {
		a, err := h.Try(request)
		if err != nil || len(a.Rows) != 2 || a.Receipt.Rows != 2 {
			t.Errorf("the UPDATE returned %v, %v", a.Rows, err)
		}
	})
	<-reading
	h.Send(db.UploadOptions{}, "t", "k,v,_op\n2,new,\n3,spared,\n4,,delete")
	h.Flush(manifest.Authority)
	close(resume)
	updating.Wait()
	h.WantRows("FROM t ORDER BY k", `[1,"old!"] [2,"new!"] [3,"spared"]`)
}

// TestRetractionsInLargeFiles has more of them than fit in memory, in files that are searched and not read whole.
func TestRetractionsInLargeFiles(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{Store: storage.Options{SortBytes: 1 << 18, FileBytes: 1 << 20}})
		for i, options := range []string{"source = 'host', time = 'seen'", "source = 'host'", "order = 'n, host'"} {
			table := fmt.Sprint("t", i)
			h.Run("CREATE TABLE "+table+" (host TEXT, n BIGINT, seen TIMESTAMPTZ) WITH ("+options+")",
				"INSERT INTO "+table+" SELECT 'h' || i % 20, i // 2, if(i % 999 > 0, to_timestamp(i // 100), NULL) "+
					"FROM range(40000) r(i)")
			h.Flush(manifest.Authority)
			for _, where := range []string{
				fmt.Sprint("n = ", r.IntN(20000)), fmt.Sprintf("host = 'h%d'", r.IntN(20)), "seen IS NULL",
				fmt.Sprint("n % 3 = ", r.IntN(3)),
			} {
				sum := "SELECT count(*), sum(hash(host, n, seen)) FROM " + table
				want := h.Query(sum + " WHERE (" + where + ") IS NOT TRUE").Rows[0]
				h.Run("DELETE FROM " + table + " WHERE " + where)
				h.WantRows(sum, want)
				h.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Merged, manifest.Authority))
				h.WantRows(sum, want)
			}
		}
	})
}
