package query_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func TestEveryTypeAtEveryStage(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, `CREATE TABLE "it's ""t""" (k INT PRIMARY KEY, b BOOL, f DOUBLE PRECISION, `+
		`"se""lect" VARCHAR(3), ts TIMESTAMP WITH TIME ZONE, j JSONB)`,
		`INSERT INTO "it's ""t""" VALUES (9007199254740993, true, '-Infinity', 'é"',
			TIMESTAMPTZ '2006-03-15 14:20:05.000001-06', '{"a": [1, "\ud800"]}'),
			(-1, NULL, NULL, NULL, NULL, NULL)`)
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged, manifest.Authority, manifest.Authority} {
		h.WantRows(`SELECT *, j->>'$.a[0]' FROM "IT'S ""T""" ORDER BY k`,
			`[-1,null,null,null,null,null,null] [9007199254740993,true,"-Infinity","é\"",`+
				`"2006-03-15T20:20:05.000001Z",{"a":[1,"\ufffd"]},"1"]`)
		got := fmt.Sprint(h.Query(`FROM "it's ""t"""`).Answer.Columns)
		if got != `[{k BIGINT} {b BOOLEAN} {f DOUBLE} {se"lect TEXT} {ts TIMESTAMPTZ} {j JSON}]` {
			t.Errorf("columns %s", got)
		}
		h.Flush(stage)
		h.Reopen()
	}
}

func TestValuesOfAnswers(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for expression, want := range map[string]string{
		"1::TINYINT, 65535::USMALLINT, 18446744073709551615::UBIGINT, " +
			"-170141183460469231731687303715884105727": "1,65535,18446744073709551615," +
			"-170141183460469231731687303715884105727",
		"-0.05, 12.30, 1.5::DECIMAL(38, 20), 0.1::FLOAT, 1e21, " +
			"'nan'::FLOAT": `-0.05,12.30,1.50000000000000000000,0.1,1e+21,"NaN"`,
		"DATE '2006-03-15', TIMESTAMP '2006-03-15 01:02:03', " +
			"'infinity'::TIMESTAMPTZ, '-infinity'::DATE": `"2006-03-15","2006-03-15T01:02:03Z","Infinity","-Infinity"`,
		"[[1, NULL], NULL, []], {'a': 'more than twelve bytes', 'b': " +
			"[true]}, NULL": `[[1,null],null,[]],{"a":"more than twelve ` +
			`bytes","b":[true]},null`,
		"INTERVAL 90 MINUTE, TIME '01:02:03', 'a'::BLOB, MAP {'k': 1}, " +
			"[INTERVAL 1 DAY], 'x'::ENUM('x')": `"01:30:00","01:02:03","a",{"k":1},["1 day"],"x"`,
		"to_json('nan'::DOUBLE)": `"NaN"`,
	} {
		h.WantRows("SELECT "+expression+" -- a comment", "["+want+"]")
	}
	a := h.Query("SELECT i, to_seconds(i) AS i FROM range(300000) r(i) ORDER BY 1 DESC;")
	for n, row := range a.Rows {
		if !strings.HasPrefix(row, fmt.Sprintf("[%d,", 299999-n)) {
			t.Fatalf("row %d is %s", n, row)
		}
	}
	if got := fmt.Sprint(len(a.Rows), a.Answer.Columns); got != "300000 [{i BIGINT} {i INTERVAL}]" {
		t.Errorf("got %s", got)
	}
}

func TestFullSQL(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)",
		"INSERT INTO t VALUES (1, 'a'), (2, 'b')", "INSERT INTO t (v, k) (SELECT 'c', 2)")
	for sql, want := range map[string]string{
		"SELECT *, _seq FROM t ORDER BY k":                                                     `[1,"a",2] [2,"c",3]`,
		"SELECT -_seq, * FROM t ORDER BY ALL":                                                  `[-3,2,"c"] [-2,1,"a"]`,
		"SELECT * FROM t WHERE _seq > 2":                                                       `[2,"c"]`,
		"SELECT a.*, * EXCLUDE (a.v) FROM t a JOIN t b ON a._seq < b._seq":                     `[1,"a",1,2,"c"]`,
		"FROM t a SEMI JOIN t b ON a._seq < b._seq":                                            `[1,"a"]`,
		"FROM (SELECT k, _seq FROM t) WHERE k = 1":                                             `[1,2]`,
		"WITH t AS (FROM t WHERE _seq = 2) FROM t":                                             `[1,"a"]`,
		"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n, t WHERE i = k) FROM n":    `[1] [2] [3]`,
		"SELECT k, lag(v) OVER (ORDER BY k) FROM t QUALIFY row_number() OVER (ORDER BY k) > 1": `[2,"a"]`,
		"PIVOT t ON v IN ('a', 'c') USING sum(k)":                                              `[1,2]`,
		"SELECT column_name, column_type FROM (DESCRIBE t)": `["k","BIGINT"] ` +
			`["v","VARCHAR"]`,
		"SELECT hour(TIMESTAMPTZ '2006-03-15 14:00:00-06'), u FROM unnest([7]) x(u)": `[20,7]`,
		"SHOW TABLES": `["t","reference","CREATE TABLE \"t\" (\"k\" BIGINT, \"v\" TEXT, PRIMARY KEY (\"k\"))"]`,
		"DESCRIBE T":  `["k","BIGINT","NO","PRI"] ["v","TEXT","YES",""]`,
		"SELECT stage, rows FROM hitherto.storage WHERE table_name = 't'": `["unsorted",3]`,
	} {
		h.WantRows(sql, want)
	}
	h.Refuse("SELECT _seq FROM t NATURAL JOIN t u", refusal.BadSQL, "USING")
	h.Refuse("SELECT nope FROM t", refusal.BadSQL, `"nope" not found`)
	h.Refuse("SELECT 1; SELECT 2", refusal.BadSQL, "one statement")
	h.Refuse("SELECT $1", refusal.BadRequest, "parameters must be 1 for this query, and is 0")
	h.Refuse("SELECT "+strings.Repeat("(", 50_000)+"1"+strings.Repeat(")", 50_000), refusal.BadSQL, "")
	h.Run("DROP TABLE t")
	h.Refuse("FROM t", refusal.BadSQL, `no table "t"`)
	h.WantRows("SHOW TABLES", "")
	h.Run("CREATE TABLE t (at TIMESTAMPTZ)")
	h.Refuse("SELECT at FROM t", refusal.BadSQL, `at is a keyword, so as a name it is written "at"`)
}

func TestQueriesCannotReachFiles(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	h.Flush(manifest.Authority)
	listed := h.Query("SELECT file FROM hitherto.storage WHERE table_name = 't'").Rows[0]
	file := filepath.Join(h.Dir, "tables", strings.Trim(listed, `["]`))
	written := filepath.Join(h.Dir, "scratch", "out.csv")
	expand := strings.NewReplacer("$file", schema.QuoteText(file), "$name", schema.QuoteName(file), "$out",
		schema.QuoteText(written))
	for _, sql := range []string{
		"FROM read_parquet($file)", "FROM read_blob($file)", "SELECT (SELECT count(*) FROM glob($file))",
		"FROM system.main.read_text($file)",
		"DESCRIBE FROM read_parquet($file)", "FROM query('SELECT 1')", "FROM query_table($file)",
		"FROM duckdb_settings()",
		"FROM t ORDER BY (FROM read_text($file))", "FROM range((SELECT count(*) FROM read_text($file)))",
		"WITH $name AS (FROM $name) FROM $name", "SELECT json_serialize_plan('FROM t')",
		"SELECT 'temp_directory'.current_setting()",
		"COPY t TO $out", "WITH x AS (COPY t TO $out) FROM x",
		"WITH x AS (DELETE FROM t RETURNING *) FROM x", "EXPORT DATABASE $out", "ATTACH $out",
		"SET enable_external_access = true", "INSTALL httpfs", "PRAGMA version", "CALL checkpoint()",
		"EXPLAIN ANALYZE FROM read_text($file)", "EXPLAIN ANALYZE COPY t TO $out", "SHOW ALL TABLES",
		"INSERT INTO t SELECT size FROM read_blob($file)",
	} {
		h.Refuse(expand.Replace(sql), refusal.Forbidden, "")
	}
	for _, sql := range []string{
		"FROM $file", "DESCRIBE $file", "FROM duckdb_views", "FROM temp.main.t", "FROM hitherto.streams",
		"WITH duckdb_views AS (FROM duckdb_views) FROM duckdb_views",
		"WITH RECURSIVE pg_views AS (FROM pg_views UNION FROM pg_views) FROM pg_views",
	} {
		h.Refuse(expand.Replace(sql), refusal.BadSQL, "there is no table")
	}
	if _, err := os.Stat(written); err == nil {
		t.Error("a query wrote a file")
	}
}

// Each of these overflows the engine's stack.
func TestDeepJSONFailsOnlyItsQuery(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (j JSON)", `INSERT INTO t VALUES ('{"a": [1, "\"[["]}'), (NULL), ('2')`)
	const deep = "(repeat('[', 300000) || repeat(']', 300000))"
	for _, sql := range []string{
		"json_contains($deep, $deep)", "json_transform('1', $deep)", "$deep::JSON::VARIANT::VARCHAR",
	} {
		h.Refuse("SELECT "+strings.ReplaceAll(sql, "$deep", deep), refusal.Internal, "nests JSON very deeply")
		h.WantRows(`SELECT json_contains(j, '1'), j.json_transform('{"a": ["VARCHAR"]}').a[1] FROM t`,
			`[true,"1"] [null,null] [false,null]`)
	}
	h.WantRows(`SELECT j::VARIANT FROM t`, `[{"a":[1,"\"[["]}] [null] [2]`)
}

const endless = "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1"

func TestQueryLimits(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Query: query.Options{MemoryBytes: 64 << 20}})
	run := func(ctx context.Context, timeout time.Duration) error {
		result, err := h.Exec(ctx, query.Request{SQL: endless}, timeout)
		if err == nil {
			_, err = dbtest.Drain(result)
		}
		return err
	}
	h.WantRefusal(run(t.Context(), 50*time.Millisecond), refusal.Timeout, "timeout of 50 ms")
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	if err := run(ctx, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled query gave %v", err)
	}
	h.Refuse("SELECT len(list(range)) FROM range(100000000)", refusal.OutOfMemory, "64 MiB")
	// A sort of more than the limit spills.
	h.WantRows("SELECT count(*) FROM (SELECT DISTINCT hash(range) FROM range(5000000))", "[5000000]")

	// An answer that could never be held whole has its first row at once.
	result, err := h.Exec(t.Context(), query.Request{SQL: "FROM range(10000000000000)"}, 0)
	h.Must(err)
	defer result.Close()
	if !result.Answer.Next() {
		t.Errorf("no first row: %v", result.Answer.Err())
	}
}

func TestDamagedFileIsNamed(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT)", "INSERT INTO t SELECT hash(range) % 1000 FROM range(1000)")
	h.Flush(manifest.Authority)
	name := strings.Trim(h.Query("SELECT file FROM hitherto.storage WHERE table_name = 't'").Rows[0], `["]`)
	path := filepath.Join(h.Dir, "tables", name)
	data, err := os.ReadFile(path)
	h.Must(err)
	data[200] ^= 1
	h.Must(os.WriteFile(path, data, 0o600))
	h.Refuse("SELECT sum(k) FROM t", refusal.Internal, name+": it is damaged")
	h.Must(os.Remove(path))
	h.Refuse("SELECT sum(k) FROM t", refusal.Internal, name+": it is missing")
}
