package dialect_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

const fleet = `
	CREATE TABLE machines (host TEXT PRIMARY KEY, cores BIGINT, load DOUBLE PRECISION, seen TIMESTAMPTZ, labels JSONB);
	INSERT INTO machines VALUES ('web_1', 14, 0.9996, '2026-03-01 23:30Z', '{"disk": {"sda": 5}, "zone": "a"}'),
		('web-1', 7, 2.5, '2026-03-02 00:10Z', '{"zone": "b", "tags": ["x", "y"]}'), ('db1', NULL, NULL, NULL, NULL)`

// cases has queries with PostgreSQL's answers in Asia/Kolkata: | is between cells and ;
// between rows, and an error is its SQLSTATE.
// Most leave out their SELECT.
var cases = [][2]string{
	// The engine has another answer for each of these.
	{`round(0.9996::float8::numeric * 100, 2)`, "99.96"},
	{`63988350421::float`, "63988350421"},
	{`7 / 2, -7 / 2, 7 / 2.0`, "3|-3|3.5000000000000000"},
	{`extract(epoch FROM seen)::bigint / 900 * 900 FROM machines WHERE host = 'web-1'`, "1772409600"},
	{`1 / 0`, "22012"},
	{`1 / 0::float`, "22012"},
	{`host FROM machines WHERE host LIKE 'web\_1'`, "web_1"},
	{`'web-1' SIMILAR TO '(web|db)%'`, "t"},
	{`E'ERROR\nretrying' ~ 'ERROR.*retrying', 'an ERROR' ~ 'ERR'`, "t|t"},
	{`cores FROM machines ORDER BY cores DESC`, "∅;14;7"},
	{`generate_series(1, 3)`, "1;2;3"},
	{`format('%s has %s cores', 'n1', 14)`, "n1 has 14 cores"},
	{`regexp_matches('took 153ms', 'took (\d+)ms')`, "{153}"},
	{`'{"/api/x":3}'::json ->> '/api/x'`, "3"},
	{
		`'{"a":1}'::jsonb || '{"b":2}'::jsonb, '{"a":1,"b":2}'::jsonb = '{"b":2.0, "a":1}', '10'::jsonb > '9'`,
		`{"a": 1, "b": 2}|t|t`,
	},
	{`'2026-10-25 00:00:00 BST'::timestamptz AT TIME ZONE 'UTC'`, "2026-10-24 23:00:00"},
	{`'2026-07-25 00:00:00 PST'::timestamptz AT TIME ZONE 'UTC'`, "2026-07-25 08:00:00"},
	{`substr('abcdef', -2), (ARRAY[1,2,3])[-1], 'abcdef'::varchar(3)`, "abcdef|∅|abc"},
	{`round(2.5::float8), round(2.5), 2.5::int, 2.5::float::int`, "2|3|3|2"},
	{`-cores AS cores FROM machines WHERE cores > 0 ORDER BY cores + 0`, "-7;-14"},
	{`(1, NULL::int) = (1, NULL::int), (1, 2) IN (SELECT 1, NULL::int), 1 = ANY (NULL::int[])`, "∅|∅|∅"},
	{`2 ^ 3 ^ 2, - 2 ^ 2, 1 + 2 || 'a', 5 # 1, 3*-1`, "64|4|3a|4|-3"},
	{`round(avg(n), 2) FROM (VALUES (2.675), (2.675)) v(n)`, "2.68"},
	{`count(*) FROM (SELECT 1 / n::numeric * n FROM generate_series(1, 2) n UNION SELECT 1) u`, "1"},
	{
		`n % 2 / 2.0, count(*) FROM generate_series(1, 3) n GROUP BY 1 ORDER BY 1`,
		"0.00000000000000000000|1;0.50000000000000000000|2",
	},
	{
		`WITH RECURSIVE r(n) AS (SELECT 1.0 UNION ALL SELECT n / 4 FROM r WHERE n > 0.5) SELECT n FROM r`,
		"1.0;0.25000000000000000000",
	},
	{`WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 0.5 FROM r WHERE n < 2) SELECT n FROM r`, "42804"},
	{
		`string_agg(host, NULL ORDER BY host), string_agg(host, cores::text ORDER BY host) FROM machines`,
		"db1web-1web_1|db17web-114web_1",
	},
	{
		`count(*), row_to_json(ROW(a.*))::jsonb -> 'f1' FROM machines a, machines b WHERE a = b AND a.cores IS ` +
			`NULL GROUP BY a.host`, `1|"db1"`,
	},
	{`(1, (2, NULL::int)) = (1, (2, NULL::int))`, "t"},
	{
		`md5(string_agg(n::text, ',')) FROM (SELECT n FROM generate_series(1, 400000) n ORDER BY n DESC) s`,
		"6fb92eb7edb5165a96621f5000709131",
	},
	{`md5(string_agg(n::text, c)) FROM (SELECT n FROM generate_series(1, 400000) n ORDER BY n DESC) s,
		(SELECT ',' AS c) one`,
		"6fb92eb7edb5165a96621f5000709131"},
	{`WITH s AS (SELECT n FROM generate_series(1, 400000) n ORDER BY n DESC)
		SELECT md5(string_agg(t, ',')) FROM (SELECT n::text AS t FROM s WHERE n > 0) u`,
		"6fb92eb7edb5165a96621f5000709131"},
	{`array_agg(host) FROM (TABLE machines ORDER BY host DESC) s
		JOIN generate_series(1, 20) n ON n % 7 = cores % 7 AND n < 8`,
		"{web_1,web-1}"},
	{`'1259'::text::regclass`, "42P01"},
	{`n::regclass FROM unnest(ARRAY['1259']) n`, "42P01"},
	{`least(interval '36 hours', '1 day'), greatest(interval '1 mon', '31 days')`, "1 day|31 days"},
	{`pg_typeof(sum(cores)), 'abc'::"char" FROM machines`, "numeric|a"},

	// Equal numerics can be spelled differently.
	{`'1.55' IN (SELECT 1.6), '1.5' IN (SELECT 3 / 2.0), '9' IN (SELECT '9.0'::jsonb)`, "f|t|t"},
	{`10 UNION SELECT 2.50 UNION SELECT 10 ORDER BY 1`, "2.50;10"},
	{`n FROM (VALUES (1.50), (1.50), (2), (3.0)) v(n) EXCEPT ALL VALUES (1.5), (2.0) ORDER BY 1`, "1.50;3.0"},
	{`count(*) FROM (VALUES (1.50), (1.5), (2) INTERSECT (VALUES (1.500), (1.5), (3) EXCEPT SELECT 3.0)) s`, "1"},
	{`n FROM (VALUES (1)) a(n) JOIN (VALUES (1.0)) b(n) USING (n)`, "1.0"},

	// The engine would take these names for others.
	{`-cores AS "Cores" FROM machines WHERE cores > 0 ORDER BY cores`, "-7;-14"},
	{`-cores AS cores FROM machines WHERE cores > 0 ORDER BY (cores)`, "-14;-7"},
	{`(SELECT count(*) FROM machines WHERE cores = labels.n) FROM (SELECT 7 AS n) labels`, "1"},
	{`(SELECT m.n FROM (SELECT 1 AS n) "M") FROM (SELECT 2 AS n) m`, "2"},
	{`WITH "Machines" AS (SELECT 1) SELECT count(*) FROM machines`, "3"},
	{`WITH machines AS (SELECT 1) SELECT count(*) FROM machines, public.machines m`, "3"},

	// These go by the session's zone.
	{
		`date_trunc('day', seen), count(*) FROM machines WHERE seen >= '2026-03-02 05:00' GROUP BY 1`,
		"2026-03-02 00:00:00+05:30|2",
	},
	{`seen::date, seen::time, extract(hour FROM seen) FROM machines WHERE host = 'web_1'`, "2026-03-02|05:00:00|5"},
	{`host FROM machines WHERE host = 'web_1' AND seen = '2026-03-02 05:00'`, "web_1"},
	{`'yesterday'::date = current_date - 1, 'today'::timestamptz = date_trunc('day', now())`, "t|t"},

	// The engine refuses these.
	{`host FROM machines WHERE host = 'web_1' AND labels->'disk'->>'sda' = '5'`, "web_1"},
	{
		`labels @> '{"zone": "b"}', labels ? 'tags', labels #>> '{tags,1}', labels['tags'][0] FROM machines WHERE ` +
			`cores = 7`, `t|t|y|"x"`,
	},
	{
		`jsonb_agg(json_build_object('h', host, 'c', cores) ORDER BY host) FROM machines WHERE host <> 'web-1'`,
		`[{"c": null, "h": "db1"}, {"c": 14, "h": "web_1"}]`,
	},
	{
		`json_agg(m)::jsonb FROM (SELECT host, seen FROM machines WHERE cores = 7) m`,
		`[{"host": "web-1", "seen": "2026-03-02T05:40:00+05:30"}]`,
	},
	{`key, value FROM machines, jsonb_each_text(labels) WHERE cores = 7 ORDER BY 1`, `tags|["x", "y"];zone|b`},
	{
		`tag, place FROM machines LEFT JOIN LATERAL jsonb_array_elements_text(labels->'tags') WITH ORDINALITY t(tag, ` +
			`place) ON true ORDER BY 2 LIMIT 3`, "x|1;y|2;∅|∅",
	},
	{`e ->> 'a', n + 1 FROM jsonb_array_elements('[{"a": 1}]') e, generate_series(1, 1) n(x)`, "1|2"},
	{
		`jsonb_typeof(labels), jsonb_set(labels, '{zone}', '1') - 'tags', jsonb_array_length(labels->'tags') FROM ` +
			`machines WHERE cores = 7`, `object|{"zone": 1}|2`,
	},
	{
		`to_char(seen, 'Dy DD Mon HH24:MI'), to_date('01.03.2026', 'DD.MM.YYYY') FROM machines WHERE cores = 7`,
		"Mon 02 Mar 05:40|2026-03-01",
	},
	{
		`date_bin('15 min', seen, '2001-01-01'), date_trunc('day', seen, 'UTC') FROM machines WHERE cores = 7`,
		"2026-03-02 05:30:00+05:30|2026-03-02 05:30:00+05:30",
	},
	{
		`make_interval(days => 1, mins => -30), '2026-07-01 12:00 PDT'::timestamptz - '2026-07-01 12:00 CEST'`,
		"1 day -00:30:00|09:00:00",
	},
	{
		`sum(d), percentile_cont(0.25) WITHIN GROUP (ORDER BY d) FROM (VALUES (interval '1 hour'), ('1 day')) v(d)`,
		"1 day 01:00:00|06:45:00",
	},
	{
		`substring('took 153ms' FROM '\d+'), regexp_match('a=1', '(\w)=(\d)'), 'db1' LIKE ANY (ARRAY['web%', 'db%'])`,
		"153|{a,1}|t",
	},
	{`btrim('xax', 'x'), initcap('the WEB_one'), octet_length('é'), width_bucket(5.35, 0, 10, 5)`, "a|The Web_One|2|3"},
	{
		`parse_ident('Public."A b"'), 'pg_catalog.pg_class'::regclass::int8, to_regclass('nothing')::text`,
		`{public,"A b"}|1259|∅`,
	},
	{`1 WHERE false AND 'nothing'::regclass > 0`, "42P01"},
	{`host, load FROM machines GROUP BY host ORDER BY 1 LIMIT 1 OFFSET 1`, "web-1|2.5"},
	{`count(*) FROM machines GROUP BY ROLLUP (cores > 7) ORDER BY count DESC LIMIT 1`, "3"},
	{`host, (SELECT m.cores + 1) FROM machines m GROUP BY host HAVING load > 1`, "web-1|8"},
	{
		`extract(year FROM seen::date), count(*) FROM machines WHERE cores > 0 GROUP BY ROLLUP (1) ORDER BY 1`,
		"2026|2;∅|2",
	},
	{
		`count(m), jsonb_agg(to_jsonb(m) -> 'host' ORDER BY n) FROM generate_series(6, ` +
			`7) n LEFT JOIN machines m ON cores = n`, `1|[null, "web-1"]`,
	},
	{
		`jsonb_agg(DISTINCT n / 2 * 1.5), array_agg(DISTINCT to_jsonb(n / 10 + 9)) FROM generate_series(8, 10) n`,
		"[6.0, 7.5]|{9,10}",
	},
	{`count(*) FROM machines a LEFT JOIN machines b JOIN machines c ON b.cores = c.cores ON a.host = b.host`, "3"},
	{
		`(seen, interval '1 hour') OVERLAPS (t, t), (seen, t) OVERLAPS (t, now()) FROM machines, ` +
			`to_timestamp(1772410800) t WHERE cores = 7`, "t|f",
	},
	{
		`to_char(load, 'FM990.00'), regexp_substr(host, '(b).'), n FROM machines, generate_series(0, 0.5, ` +
			`0.5) n WHERE cores = 7 ORDER BY n`, "2.50|b-|0;2.50|b-|0.5",
	},
	{
		`* FROM jsonb_to_recordset('[{"a": 1, "b": "x"}, {"b": null}]') AS r(a int, b jsonb), json_to_record('{"c": ` +
			`"1 day"}') AS (c interval)`, `1|"x"|1 day;∅|∅|1 day`,
	},
	{`host FROM machines WHERE (cores, host) > (7, 'web-1')`, "web_1"},
	{
		`sum(cores) OVER w FROM machines WINDOW w AS (ORDER BY seen RANGE BETWEEN '1 hour' PRECEDING AND CURRENT ` +
			`ROW) ORDER BY seen`, "14;21;∅",
	},
}

// engineCases use what only the engine has, and their parts still mean what they do to PostgreSQL.
var engineCases = [][2]string{
	{`arg_max(cores, seen) / 2, median(cores / 2.0), round(max(load), 1) FROM machines`, "3|5.25|2.5"},
	{`FROM machines SELECT host QUALIFY row_number() OVER (ORDER BY cores DESC) = 1`, "db1"},
	{`* EXCLUDE (load, seen, labels) REPLACE (cores / 2 AS cores) FROM machines WHERE load > 1`, "web-1|3"},
	{`host[1:3] AS kind, count(*) FROM machines WHERE kind <> '' GROUP BY ALL ORDER BY ALL DESC`, "web|2;db1|1"},
	{
		`list_transform([7, 9], lambda n: n / 2), [n / 2 FOR n IN [7, 9] IF n > 7], {'a': 7}.a / 2, 'a'.upper()`,
		"{3,4}|{4}|3|A",
	},
	{
		`time_bucket(INTERVAL 1 HOUR, seen, 'UTC'), strftime(seen, '%H:%M'), 7 // 2, ` +
			`1_000 FROM machines WHERE cores = 7`, "2026-03-02 05:30:00+05:30|05:40|3|1000",
	},
	{
		`TRY_CAST(host AS float), TRY_CAST('63988350421' AS float), json_extract_string(labels, ` +
			`'$.zone') FROM machines WHERE cores = 7`, "∅|63988350421|b",
	},
	{`a.host FROM machines a ASOF JOIN machines b ON a.seen > b.seen ANTI JOIN range(7) r(n) ON n = a.cores`, "web-1"},
	{`host, median(load) FROM machines WHERE cores = 7 GROUP BY host`, "web-1|2.5"},
	{`max(COLUMNS('cores|load')) FROM machines`, "14|2.5"},
	{`FROM (SELECT host, cores FROM machines) PIVOT (sum(cores) FOR host IN ('web-1'))`, "7"},
	{`count(*) FROM machines WHERE matches(host, 'web') AND under('a/b', 'a') AND _seq > 0`, "2"},
}

// refusedCases have an answer in PostgreSQL that the engine would not give.
var refusedCases = [][2]string{
	{`(SELECT cores FROM (SELECT 1 AS "Cores") s) FROM machines`, "42702"},
	{`* FROM (SELECT 1 AS "N") a NATURAL JOIN (SELECT 2 AS n) b`, "42702"},
	{`WITH RECURSIVE a AS (TABLE machines), machines AS (SELECT 1) TABLE a`, "0A000"},
	{`WITH RECURSIVE r(n) AS (SELECT 1.0 UNION SELECT (n + 1.50) % 3 FROM r) TABLE r`, "0A000"},
	{`round(random()::numeric, 1) AS n FROM machines ORDER BY n`, "0A000"},
	{`DISTINCT ON (host) host, generate_series(1, 2) FROM machines ORDER BY host`, "0A000"},
	{`array_agg(n) FROM machines, LATERAL (SELECT n FROM generate_series(1, cores) n ORDER BY n DESC) s`, "0A000"},
	{`array_agg(host) FROM (SELECT * FROM (TABLE machines ORDER BY host) a, generate_series(1, 2)) s`, "0A000"},
	{`array_agg(host) FROM ((TABLE machines ORDER BY host) UNION ALL TABLE machines) s`, "0A000"},
	{`(ARRAY['abc'])[1][1]`, "0A000"},
	{`to_json(coalesce((1, 2), (3, 4)))`, "0A000"},
}

func (a answer) text() string {
	if a.err != nil {
		return a.err.Code
	}
	rows := make([]string, len(a.rows))
	for i, row := range a.rows {
		rows[i] = strings.Join(row, "|")
	}
	return strings.Join(rows, ";")
}

func expectCases(t *testing.T, address string, cases [][2]string) {
	conn := connect(t, address)
	must(t, conn.Exec(t.Context(), "SET TimeZone = 'Asia/Kolkata';"+fleet).Close())
	for _, c := range cases {
		sql := c[0]
		if !strings.HasPrefix(sql, "WITH") && !strings.HasPrefix(sql, "FROM") {
			sql = "SELECT " + sql
		}
		if got := ask(t, conn, sql); got.text() != c[1] {
			t.Errorf("%s\n got %v\nwant %s", sql, got, c[1])
		}
	}
}

func TestCases(t *testing.T) {
	expectCases(t, serve(t), slices.Concat(cases, engineCases, refusedCases))
}

func TestCasesArePostgreSQLs(t *testing.T) { expectCases(t, clustertest.Postgres(t), cases) }

func TestWritesHaveTheSameMeaning(t *testing.T) {
	conn := connect(t, serve(t))
	expect := func(sql, want string, params ...string) {
		t.Helper()
		if got := ask(t, conn, sql, params...); got.text() != want {
			t.Errorf("%s\n got %v\nwant %s", sql, got, want)
		}
	}
	must(t, conn.Exec(t.Context(), "SET TimeZone = 'Asia/Kolkata';"+fleet).Close())
	expect(`DELETE FROM machines WHERE host LIKE 'web\_1'`, "")
	expect(`INSERT INTO machines (host, cores, load, seen) VALUES ('a', 7 / 2, 1 / 4.0, '2026-03-01 09:00'), ($1, `+
		`DEFAULT, 0.1, $2)`, "", "b", "2026-03-01")
	expect(`INSERT INTO machines (host, cores, seen, labels) SELECT 'c', avg(cores), DATE '2026-03-01', `+
		`jsonb_build_array(1) FROM machines`, "")
	expect(`SELECT host, cores, load, seen AT TIME ZONE 'UTC', labels FROM machines WHERE host <> 'db1' ORDER BY 1`,
		`a|3|0.25|2026-03-01 03:30:00|∅;b|∅|0.1|2026-02-28 18:30:00|∅;c|5|∅|2026-02-28 `+
			`18:30:00|[1];web-1|7|2.5|2026-03-02 00:10:00|{"zone":"b","tags":["x","y"]}`)
	expect(`CREATE TABLE days AS SELECT seen::date AS day, avg(cores), sum(cores) FROM machines WHERE cores < `+
		`6 GROUP BY 1`, "")
	expect(`SELECT * FROM days`, "2026-03-01|4|8")

	expect(`CREATE TABLE docs AS SELECT 1 AS n, 'null'::jsonb AS doc UNION ALL SELECT 2, NULL`, "")
	expect(`INSERT INTO docs VALUES (3, 'null')`, "")
	expect(`INSERT INTO docs VALUES (2 + 2, '[null]'::jsonb -> 0)`, "")
	_, err := conn.CopyFrom(t.Context(), strings.NewReader("5\tnull\n6\t\\N\n"), "COPY docs FROM STDIN")
	must(t, err)
	expect(`SELECT doc FROM docs ORDER BY n`, "null;∅;null;null;null;∅")

	expect(`CREATE TABLE shifts (begins TIMESTAMP CHECK (begins >= '2026-03-01 09:00'), load FLOAT, `+
		`CHECK (load BETWEEN 0 AND 0.1 OR load IN (7)))`, "")
	expect(`INSERT INTO shifts VALUES ('2026-03-01 03:30Z', 0.1)`, "")
	expect(`INSERT INTO shifts VALUES ('2026-03-01 03:29Z', 7)`, "23514")
	expect(`ALTER TABLE shifts ADD COLUMN team TEXT CHECK (team NOT LIKE 'x%' OR begins < '2026-03-02')`, "")
	expect(`INSERT INTO shifts VALUES ('2026-03-01 18:30Z', 0, 'x')`, "23514")
	expect(`CREATE TABLE names (name TEXT CHECK (name LIKE 'web\_%'))`, "0A000")
}

func TestLengthDoesNotReplaceItsText(t *testing.T) {
	conn := connect(t, serve(t))
	ask(t, conn, "CREATE TABLE notes (id BIGINT PRIMARY KEY, a TEXT, b TEXT)")
	ask(t, conn, "INSERT INTO notes SELECT n, repeat('a', n % 5), 'b' FROM generate_series(1, 30) n")
	got := ask(t, conn, "SELECT octet_length(a), a || b FROM notes WHERE id % 2 = 0 ORDER BY 1 DESC, id LIMIT 1")
	if got.text() != "4|aaaab" {
		t.Errorf("got %v", got)
	}
}

func TestNowIsTheStartOfTheTransaction(t *testing.T) {
	conn := connect(t, serve(t))
	ask(t, conn, "BEGIN")
	first, second := ask(t, conn, "SELECT now()").text(), ask(t, conn, "SELECT current_timestamp").text()
	ask(t, conn, "COMMIT")
	after := ask(t, conn, "SELECT now()").text()
	if first != second || after == first {
		t.Errorf("now() was %s, then %s, and after the commit %s", first, second, after)
	}
}

func TestViewKeepsItsMeaning(t *testing.T) {
	address, database := serveDatabase(t)
	conn := connect(t, address)
	must(t, conn.Exec(t.Context(), "SET TimeZone = 'Asia/Kolkata';"+fleet).Close())
	_, err := database.AddView(t.Context(), client.View{
		Name: "days",
		SQL:  "SELECT seen::DATE AS day, cores / 2 AS half, sum(cores) AS total FROM machines GROUP BY ALL",
	})
	must(t, err)
	const want = "2026-03-01|7|3.5000000000000000;2026-03-02|3.5|1.7500000000000000"
	if got := ask(t, conn, "SELECT day, half, total / 4 FROM days WHERE half > 0 ORDER BY 1"); got.text() != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
