package pgwire_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// The texts are what PostgreSQL writes for the same values.
func TestBothFormatsOfEveryType(t *testing.T) {
	c := start(t).connect("timezone=Asia/Kolkata")
	for _, cell := range []struct{ sql, typeName, text string }{
		{"true", "bool", "t"},
		{"-5::TINYINT", "int2", "-5"},
		{"7", "int4", "7"},
		{"4294967295::UINTEGER", "int8", "4294967295"},
		{"-9223372036854775807::BIGINT - 1", "int8", "-9223372036854775808"},
		{"170141183460469231731687303715884105727::HUGEINT", "numeric", "170141183460469231731687303715884105727"},
		{"-0.050::DECIMAL(5,3)", "numeric", "-0.050"},
		{"0.1::REAL", "float4", "0.1"},
		{"'inf'::REAL", "float4", "Infinity"},
		{"0.1::DOUBLE + 0.2", "float8", "0.30000000000000004"},
		{"'-inf'::DOUBLE", "float8", "-Infinity"},
		{"''", "text", ""},
		{"'é\n'", "text", "é\n"},
		{`'{"a": [1]}'::JSON`, "json", `{"a": [1]}`},
		{"{'a': 1}", "json", `{"a":1}`},
		{"[[1], [2, 3]]", "json", "[[1],[2,3]]"},
		{"DATE '2006-03-15'", "date", "2006-03-15"},
		{"date_add(DATE '1957-03-15', to_years(-2000))::DATE", "date", "0044-03-15 BC"},
		{"TIMESTAMP '1969-12-31 23:59:59.5'", "timestamp", "1969-12-31 23:59:59.5"},
		{"TIMESTAMPTZ '2006-03-15 14:20:05.000001Z'", "timestamptz", "2006-03-15 19:50:05.000001+05:30"},
		{"TIMESTAMPTZ '1800-01-01 00:00:00Z'", "timestamptz", "1800-01-01 05:53:28+05:53:28"},
		{"TIMESTAMPTZ '-infinity'", "timestamptz", "-infinity"},
		{"TIME '14:20:05.25'", "time", "14:20:05.25"},
		{"INTERVAL '14 months 3 days 4 hours'", "interval", "1 year 2 mons 3 days 04:00:00"},
		{"-INTERVAL '90 seconds'", "interval", "-00:01:30"},
		{`'a\xFF\x5C'::BLOB`, "bytea", `\x61ff5c`},
		{"'00000000-0000-0000-0000-000000000007'::UUID", "uuid", "00000000-0000-0000-0000-000000000007"},
		{`['a b', NULL, 'null', '', '"\']`, "_text", `{"a b",NULL,"null","","\"\\"}`},
		{"[1.5::DOUBLE, NULL]", "_float8", "{1.5,NULL}"},
		{"[true]", "_bool", "{t}"},
		{"[]::BIGINT[]", "_int8", "{}"},
		{"[TIMESTAMPTZ '2006-03-15 14:20:05Z']", "_timestamptz", `{"2006-03-15 19:50:05+05:30"}`},
		{"[INTERVAL 1 MONTH]", "_interval", `{"1 mon"}`},
	} {
		var values [2]string
		for format := range int16(2) {
			result := c.PgConn().ExecParams(t.Context(), "SELECT "+cell.sql, nil, nil, nil, []int16{format}).Read()
			if result.Err != nil {
				t.Fatalf("%s in format %d: %v", cell.sql, format, result.Err)
			}
			field, data := result.FieldDescriptions[0], result.Rows[0][0]
			kind, _ := c.TypeMap().TypeForOID(field.DataTypeOID)
			if kind.Name != cell.typeName || field.Format != format || format == 0 && string(data) != cell.text {
				t.Errorf("%s is the %s %q in format %d, want the %s %q",
					cell.sql, kind.Name, data, field.Format, cell.typeName, cell.text)
			}
			value, err := kind.Codec.DecodeValue(c.TypeMap(), kind.OID, format, data)
			must(t, err)
			values[format] = fmt.Sprint(value)
			if instant, ok := value.(time.Time); ok {
				values[format] = instant.UTC().String()
			}
		}
		if values[0] != values[1] {
			t.Errorf("%s is %v as text, and %v in binary", cell.sql, values[0], values[1])
		}
	}
}

func TestParameters(t *testing.T) {
	s := start(t)
	seen := time.Date(2006, 3, 15, 20, 20, 5, 1000, time.UTC)
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		c := s.connect("default_query_exec_mode=" + mode)
		c.exec("INSERT INTO kinds VALUES ($1, $2, $3, $4, $5, $6)", int64(math.MaxInt64), true, 0.1, "'",
			seen, `{"a":1}`)
		c.expect("FROM kinds", `9223372036854775807|t|0.1|'|2006-03-15 20:20:05.000001+00|{"a":1}`)
		for _, q := range []struct {
			sql, want string
			params    []any
		}{
			{
				"SELECT note FROM kinds WHERE id = $2 AND seen = $1 AND x < $3 AND yes = $4 AND note = $5", "[']",
				[]any{seen, int64(math.MaxInt64), 0.5, true, "'"},
			},
			{
				"SELECT mach_id FROM activity WHERE mach_id = ANY($1) ORDER BY 1 LIMIT $2",
				"[m1]", []any{[]string{"m2", "m1", "'"}, 1},
			},
			{"SELECT count(*) FROM activity WHERE mach_id <> ALL($1)", "[11]", []any{[]string{}}},
			{"SELECT count(*) FROM range(5) t(i) WHERE i = ANY($1::int8[])", "[2]", []any{[]int64{1, 2, 9}}},
			{"SELECT $1, $2::int + 1, $1 || 'b'", "[a 3 ab]", []any{"a", 2}},
			{
				"SELECT (TIMESTAMPTZ '2006-03-15' + $1::interval)::TEXT, $2::date::TEXT",
				"[2006-03-15 01:30:00+00 2006-03-15]", []any{90 * time.Minute, seen},
			},
			{
				"SELECT count(*) FROM activity WHERE event_time > now() - $1::interval AND mach_id LIKE $2", "[0]",
				[]any{time.Hour, "m%"},
			},
			{"SELECT $1::TEXT IS NULL, len($2::text[])", "[true 2]", []any{nil, []string{"a,b", "c"}}},
			{
				"SELECT count(*) FROM range(5) t(i) WHERE i = ANY($1::float8[])",
				"[1]", []any{[]float64{1.5, 3, math.NaN()}},
			},
			{"SELECT set_config($1, $2, $3)", "[x]", []any{"app.user", "x", false}},
		} {
			rows, _ := c.Query(t.Context(), q.sql, q.params...)
			got, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() })
			if fmt.Sprint(got) != q.want {
				t.Errorf("%s: %s gives %v, %v, want %s", mode, q.sql, got, err, q.want)
			}
		}
		// The simple protocol has no parameters, and pgx writes them into the SQL as strings.
		if mode != "simple_protocol" {
			var x float64
			err := c.QueryRow(t.Context(),
				"SELECT i * $1::float8 + $3 FROM range($4) t(i) WHERE $2 IS NOT NULL AND i = 1", 0.5,
				"a", 5, 2).Scan(&x)
			if x != 5.5 {
				t.Errorf("%s: got %v, %v", mode, x, err)
			}
		}
		if tag := c.exec("DELETE FROM kinds WHERE seen = $1", seen); tag.String() != "DELETE 1" {
			t.Errorf("%s: got %s", mode, tag)
		}
	}
}

// run sends parameters as text, with the types that are given, and returns the first cell.
func (c *conn) run(sql string, types []uint32, params ...string) string {
	c.t.Helper()
	values := make([][]byte, len(params))
	for i, p := range params {
		if p != "∅" {
			values[i] = []byte(p)
		}
	}
	result := c.PgConn().ExecParams(c.t.Context(), sql, values, types, nil, nil).Read()
	if e, ok := errors.AsType[*pgconn.PgError](result.Err); ok {
		return e.Code
	} else if len(result.Rows) == 0 {
		return result.CommandTag.String()
	}
	return fmt.Sprintf("%s of %d", result.Rows[0][0], result.FieldDescriptions[0].DataTypeOID)
}

func TestParametersAreNeverRounded(t *testing.T) {
	c := start(t).connect()
	for expression, want := range map[string]string{
		"coalesce($2, 0.0)": "0.25", "$2 * 1000": "", "$2 * 1000.0": "250", "$2 * 1.8 + 32": "32.45",
		"$2::float8": "0.25", "coalesce($2, 0)": "",
	} {
		got := c.run("INSERT INTO kinds (id, x) VALUES ($1, "+expression+")", nil, "1", "+0.25")
		if (got == "22P02") != (want == "") {
			t.Errorf("%s: got %s", expression, got)
		}
		c.expect("SELECT x FROM kinds", want)
		c.exec("DELETE FROM kinds")
	}
	c.exec("INSERT INTO kinds (id, x, seen) VALUES ($1::bigint, round(1.25::float8, $2), to_timestamp($3))", 7, 1, 1.5)
	c.expect("SELECT x, seen FROM kinds", "1.3|1970-01-01 00:00:01.5+00")

	// A result's type does not depend on the values.
	const int2, float8, numeric = 21, 701, 1700
	for _, q := range []struct {
		sql, param, want string
		oid              uint32
	}{
		{"SELECT id * $1 FROM kinds", "2", "14 of 1700", numeric},
		{"SELECT id * $1 FROM kinds", "2.55", "17.85 of 1700", numeric},
		{"SELECT coalesce($1, id) FROM kinds", "∅", "7 of 701", float8},
		{"SELECT DATE '2006-03-15' - $1", "1", "2006-03-14 of 1082", int2},
	} {
		if got := c.run(q.sql, []uint32{q.oid}, q.param); got != q.want {
			t.Errorf("%s with %s gives %s, want %s", q.sql, q.param, got, q.want)
		}
	}
}

func TestPreparedLookup(t *testing.T) {
	s := start(t)
	c := s.connect()
	c.exec("CREATE TABLE spans (k BIGINT PRIMARY KEY, low BIGINT, high BIGINT); INSERT INTO spans VALUES (1, 10, 99)")
	_, err := c.Prepare(t.Context(), "span", "SELECT * FROM public.spans WHERE k = $1")
	must(t, err)
	lookUp := messages{
		&pgproto3.Bind{PreparedStatement: "span", Parameters: [][]byte{[]byte("1")}}, &pgproto3.Execute{},
	}
	expect := func(want string) {
		t.Helper()
		for range 3 {
			if got := c.exchange(batch(lookUp)...); got != "BindComplete, "+want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
	expect("1 rows, SELECT 1, I")
	c.exec("BEGIN; DELETE FROM spans")
	expect("SELECT 0, T")
	c.exec("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
	expect("1 rows, SELECT 1, T")
	s.connect().exec("DELETE FROM spans")
	expect("1 rows, SELECT 1, T")
	c.exec("COMMIT")
	expect("SELECT 0, I")
	c.exec("DROP TABLE spans; CREATE TABLE spans (k BIGINT PRIMARY KEY, high BIGINT, low BIGINT)")
	expect("0A000, I")
}

func TestPreparedStatementNoticesANewDefinition(t *testing.T) {
	c := start(t).connect()
	_, err := c.Prepare(t.Context(), "all", "FROM kinds")
	must(t, err)
	c.exec("ALTER TABLE kinds ADD COLUMN more TEXT")
	if got := c.exchange(batch(bindAndRun("all"))...); got != "BindComplete, 0A000, I" {
		t.Errorf("got %s", got)
	}
}

func TestCopyInBinary(t *testing.T) {
	c := start(t).connect()
	n, err := c.CopyFrom(t.Context(), pgx.Identifier{"public", "kinds"},
		[]string{"id", "yes", "x", "note", "seen", "doc"}, pgx.CopyFromRows([][]any{
			{1, true, math.NaN(), "", time.Unix(1, 1000), map[string]int{"a": 1}}, {2, nil, nil, nil, nil, nil},
		}))
	if n != 2 || err != nil {
		t.Fatal(n, err)
	}
	c.expect("FROM kinds ORDER BY id", `1|t|NaN||1970-01-01 00:00:01.000001+00|{"a":1};2|∅|∅|∅|∅|∅`)
}

func TestSettings(t *testing.T) {
	c := start(t).connect("application_name=first")
	for _, sql := range []string{
		"SET extra_float_digits = 3", "SET application_name = 'x'", "SET TimeZone TO 'UTC'", "SET TIME ZONE -6",
		"SET DateStyle TO ISO, US", "SET NAMES 'utf8'",
		`SET search_path TO "$user", public`, "SELECT pg_catalog.set_config('search_path', '', false)",
		"SET SESSION hitherto.max_staleness = 5m",
		"SET hitherto.target_latency TO '200ms'", "SET hitherto.outliers = zscore",
		"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED",
	} {
		c.exec(sql)
	}
	c.expect("SELECT TIMESTAMPTZ '2006-03-15 06:00:00Z', current_setting('hitherto.max_staleness'), "+
		"current_setting('no.such', true)", "2006-03-15 00:00:00-06|5m|∅")
	c.expect("SHOW TRANSACTION ISOLATION LEVEL", "read committed")
	if got := c.PgConn().ParameterStatus("application_name"); got != "x" {
		t.Errorf("the client was told of %q", got)
	}
	for sql, state := range map[string]string{
		"SET hitherto.max_stalenes = '5m'": "42704", "SHOW nothing": "42704",
		"SET hitherto.max_staleness = '5'": "22023", "SET TimeZone = 'Mars'": "22023",
		"SET hitherto.wait_through = 'soon'": "22023", "SET server_version = '9'": "55P02",
		"SET client_encoding = 'LATIN1'": "0A000", "SET hitherto.progressive = on": "0A000",
		"SET DateStyle TO ISO, DMY": "0A000", "SET DateStyle = German": "0A000",
		"SET IntervalStyle = sql_standard": "0A000", "SET bytea_output = escape": "0A000",
		"SET search_path = other": "0A000", "SET search_path = hitherto, public": "0A000",
		"SET transform_null_equals = on": "0A000", "SET array_nulls = off": "0A000",
		"SET extra_float_digits = 0": "0A000", "SET lc_numeric = 'de_DE.UTF-8'": "0A000",
		"SET lc_collate = 'en_US'": "55P02",
	} {
		c.refused(sql, state)
	}

	c.exec("BEGIN; SET application_name = 'undone'; ROLLBACK; BEGIN; SET LOCAL application_name = 'local'")
	c.expect("SHOW application_name", "local")
	c.expect("COMMIT; SHOW application_name", "x")
	c.expect("RESET application_name; SHOW application_name", "first")
	c.exec("DISCARD ALL")
	c.expect("SELECT setting FROM pg_settings WHERE name IN ('TimeZone', 'hitherto.outliers') ORDER BY 1", "UTC;robust")
}

func TestNoSessionStartsInAnUnknownZone(t *testing.T) {
	t.Parallel()
	_, err := pgx.Connect(t.Context(), start(t).address()+" timezone=Mars")
	expectState(t, err, "22023")
}

func TestColumnNames(t *testing.T) {
	c := start(t).connect()
	for sql, want := range map[string]string{
		"SELECT count(*), max(id) AS top, min(id) low, sum(id) FILTER (id " +
			"> 1)::int, 1 + 1 FROM kinds": "count|top|low|sum|?column?",
		"SELECT DISTINCT ON (1) version(), k.*, id::text, current_user " +
			"FROM kinds k": "version|id|yes|x|note|seen|doc|id|current_user",
		`SELECT max(COLUMNS('id|x')), lower('a') AS "lower(a)" FROM kinds`: "id|x|lower(a)",
		"WITH a AS (SELECT 1 n) SELECT max(n) FROM a UNION SELECT 2":       "max",
		"SELECT * FROM recencyReport($$SELECT count(*) FROM activity$$)":   "count",
		"SHOW timezone": "TimeZone",
	} {
		described, err := c.Prepare(t.Context(), "", sql)
		must(t, err)
		var names []string
		for _, f := range described.Fields {
			names = append(names, f.Name)
		}
		if got := strings.Join(names, "|"); got != want {
			t.Errorf("%s has %s, want %s", sql, got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	s := start(t)
	c := s.connect()
	internal := regexp.MustCompile(
		`read_parquet|hitherto_rows|hitherto_pg_|SET error|CAST\(|::VARCHAR|\.parquet|_deleted|temp\.main|` +
			regexp.QuoteMeta(s.dir))
	for _, e := range []struct{ sql, state, words string }{
		{"SELEC 1", "42601", "SELEC"},
		{"SELECT 'open", "42601", "not closed"},
		{"SELECT (1", "42601", "not closed"},
		{"FROM nothing", "42P01", `"nothing"`},
		{"SELECT n.id FROM kinds", "42P01", `"n"`},
		{"SELECT nothing FROM activity", "42703", "nothing"},
		{"SELECT a.nothing FROM activity a", "42703", "nothing"},
		{"SELECT id FROM kinds a, kinds b", "42702", "id"},
		{"SELECT nothing(1)", "42883", "nothing"},
		{"SELECT 1::nothing", "42704", "nothing"},
		{"SELECT value, count(*) FROM activity", "42803", "value"},
		{"SELECT value::INT FROM activity", "22P02", "integer"},
		{"SELECT 1 // 0", "22012", "zero"},
		{"SELECT 2147483647 + 1", "22003", "2147483647"},
		{"SELECT $1", "42P02", "$1"},
		{"CREATE TABLE activity (a INT)", "42P07", "activity"},
		{"CREATE TABLE t (a NUMERIC(39))", "0A000", "DECIMAL"},
		{"CREATE TABLE t (a JSON[])", "0A000", "no lists of JSON"},
		{"DROP TABLE nothing", "42P01", "nothing"},
		{"INSERT INTO activity VALUES ('m1', 'asleep', now())", "23514", "table activity"},
		{"INSERT INTO kinds (note) VALUES ('a')", "23502", "table kinds"},
		{"INSERT INTO kinds (id) VALUES (2.5)", "22P02", "table kinds"},
		{"INSERT INTO kinds (id) VALUES (nothing)", "42703", "nothing"},
		{"INSERT INTO kinds (id, nothing) VALUES (1, 1)", "42703", "table kinds"},
		{"DELETE FROM activity WHERE nothing", "42703", "nothing"},
		{"UPDATE activity SET (value) = (SELECT 'idle')", "0A000", "UPDATE … FROM"},
		{"FROM read_csv('a.csv')", "0A000", "read_csv"},
		{"COPY kinds (nothing) FROM STDIN", "42703", "nothing"},
		{"FROM recencyReport($$DROP TABLE kinds$$)", "42601", "expected a query"},
		{"FROM recencyReport($$SELECT 1) a, (SELECT 2$$) b, kinds", "42601", "recencyReport"},
		{"SELECT * FROM recencyReport($$FROM activity$$) AS t(a TEXT)", "42804", "3 columns"},
		{"SELECT to_char(seen, 'YYYY') || note, count(*) FROM kinds", "42803", "seen"},
		{"SELECT id FROM kinds WHERE sum(id % 2) > 1", "42803", "aggregate"},
		{"SELECT id * 9223372036854775807 FROM (SELECT 2::int8 AS id) t", "22003", "9223372036854775807"},
		{"SELECT (SELECT mach_id FROM activity)", "21000", "one row"},
		{"CREATE TABLE t (a TEXT CHECK (initcap(a) = a))", "0A000", "CHECK"},
		{"CREATE TABLE t (a BIGINT CHECK (a / 2 = 1))", "0A000", "CHECK"},
		{"SELECT id / (id - id) FROM (SELECT 2 AS id) t", "22012", "division by zero"},
		{"SELECT initcap(mach_id)::HUGEINT FROM activity", "22P02", "'M"},
		{"SELECT hitherto_pg_initcap('a')", "42883", "does not exist"},
		{"SELECT error('a' || chr(27) || '[2J')", "22023", `a\x1b[2J`},
	} {
		_, err := c.PgConn().Exec(t.Context(), e.sql).ReadAll()
		got := expectState(t, fmt.Errorf("%s: %w", e.sql, err), e.state)
		if !strings.Contains(got.Message, e.words) || internal.MatchString(got.Message+got.Detail) {
			t.Errorf("%s: %s\n%s", e.sql, got.Message, got.Detail)
		}
	}
	c.expect("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'", "2")
}

func TestDamageShowsNoPath(t *testing.T) {
	s := start(t)
	must(t, s.db.Pipeline().Flush(t.Context(), manifest.Authority))
	c := s.connect()
	files, err := filepath.Glob(filepath.Join(s.dir, "data", "tables",
		c.text("SELECT file FROM hitherto.storage WHERE table_name = 'activity'")))
	if len(files) != 1 {
		t.Fatal(files, err)
	}
	must(t, os.Remove(files[0]))
	e := c.refused("FROM activity", "XX000")
	if strings.Contains(e.Message, "/") || !strings.Contains(s.complaints.String(), filepath.Base(files[0])) {
		t.Errorf("the client got %q, and the log %q", e.Message, s.complaints)
	}
	s.complaints.Reset()
}

// Grafana's editor lists tables and columns in this way.
func TestSearchPathAsAnArray(t *testing.T) {
	start(t).connect().expect(`
		SELECT quote_ident(table_name) FROM information_schema.tables
		WHERE quote_ident(table_schema) IN (
			SELECT CASE trim(path[n]) WHEN '"$user"' THEN user ELSE trim(path[n]) END
			FROM string_to_array(current_setting('search_path'), ',') path,
				generate_series(array_lower(path, 1), array_upper(path, 1)) AS n)
		ORDER BY 1`, "activity;kinds")
}

func TestCatalogLeavesUsersNamesAlone(t *testing.T) {
	c := start(t).connect()
	c.exec(`CREATE TABLE pg_class ("user" TEXT, version TEXT); INSERT INTO pg_class VALUES ('version() public.x $1', ` +
		`'pg_catalog.')`)
	c.refused("SELECT user FROM public.pg_class", "42702")
	c.expect(`SELECT "user", public.version /* current_user */ FROM public.pg_class public`,
		"version() public.x $1|pg_catalog.")
}

func TestCopyInANamedEncoding(t *testing.T) {
	c := start(t).connect()
	const rows = "1,\x80 \xe9\n"
	_, err := c.PgConn().CopyFrom(t.Context(), strings.NewReader(rows), "COPY kinds (id, note) FROM STDIN CSV")
	if err == nil || !strings.Contains(err.Error(), "line 1: the text is not valid UTF-8") {
		t.Errorf("with no ENCODING: %v", err)
	}
	const options = " (FORMAT csv, ENCODING 'WIN1252')"
	_, err = c.PgConn().CopyFrom(t.Context(), strings.NewReader(rows), "COPY kinds (id, note) FROM STDIN"+options)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	_, err = c.PgConn().CopyTo(t.Context(),
		&out, "COPY (SELECT id, note FROM kinds WHERE note = '€ é') TO STDOUT"+options)
	if out.String() != rows || err != nil {
		t.Errorf("got %q, %v", out.String(), err)
	}
	if _, err = c.PgConn().CopyTo(t.Context(), &out, "COPY (SELECT 'й') TO STDOUT"+options); err == nil {
		t.Error("a character was written that the encoding lacks")
	}
}
