package httpapi_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

func (s server) execAll(statements ...string) {
	s.t.Helper()
	for _, sql := range statements {
		_, err := s.Exec(s.t.Context(), sql)
		s.must(err)
	}
}

// lines returns an answer of one column, or its error.
func (s server) lines(sql string, params ...any) string {
	rows, err := s.Query(s.t.Context(), client.Query{SQL: sql, Params: params})
	if err != nil {
		return err.Error()
	}
	var text, line string
	for rows.Next() {
		s.must(rows.Scan(&line))
		text += line + "\n"
	}
	_, err = rows.Summary()
	s.must(err)
	return text
}

var internals = regexp.MustCompile(`(?i)hitherto_|parquet|/tables|_path_|__internal|file_(index|row)|count_star`)

func TestExplain(t *testing.T) {
	s := start(t)
	s.execAll("CREATE TABLE docs (host TEXT, line TEXT, doc JSON) WITH (source = 'host', text = 'line')",
		"INSERT INTO docs SELECT 'm' || i % 2, 'word' || i, json_object('a', i) FROM range(20000) t(i)",
		"INSERT INTO jobs SELECT 'm' || i % 2, i, to_timestamp(1e9 + i) FROM range(9000) t(i)",
		"INSERT INTO notes SELECT 'm' || i % 2, 'note' FROM range(9000) t(i)",
		"CREATE VIEW noted AS SELECT host, count(*) FROM notes GROUP BY 1")
	s.must(s.Flush(t.Context(), client.Authority))
	s.must(s.Pause(t.Context()))
	s.execAll("DELETE FROM jobs WHERE job = 2", "INSERT INTO notes VALUES ('m0', 'new')")
	const lookup = `SELECT "at" FROM jobs WHERE host = 'm1' AND job = 1`
	const series = "SELECT host, max(job) FROM jobs GROUP BY 1"
	// They run in this order. A case with no pattern is only run.
	for _, c := range [][2]string{
		{"EXPLAIN SELECT count(*) FROM jobs JOIN noted USING (host) WHERE job % 2 = 0",
			`(?s)^Aggregate.*count\(\*\).*join`},
		{"EXPLAIN FROM jobs JOIN notes USING (host)", `Scan on jobs, from files  \(estimated rows=\d+\)`},
		{"EXPLAIN FROM jobs JOIN notes USING (host)", `(?s)Scan on notes, from files.*Scan on notes, from memory`},
		{"EXPLAIN (COSTS off, VERBOSE, FORMAT text) (FROM hitherto.sources)",
			`^Scan on hitherto.sources, from memory\n`},
		{"EXPLAIN (ANALYZE, TIMING false) SELECT upper(note) FROM notes WHERE note = 'new'", `\(actual rows=1\)\n`},
		{"EXPLAIN ANALYZE FROM docs WHERE matches(line, 'word7') AND (doc->>'a')::INT > 3",
			`(?s)actual rows=1 time=.*The text index.*JSON paths.*Execution time`},
		{"EXPLAIN FROM docs ORDER BY line LIMIT 1", `Top N`},
		{"EXPLAIN FROM jobs WHERE \"at\" < '1999-01-01'", `The conditions skip 1 file`},
		{"EXPLAIN " + lookup, `Once it has run.*by a lookup`}, {lookup},
		{"EXPLAIN ANALYZE " + lookup, `^Lookup on jobs  \(actual rows=1 `},
		{"EXPLAIN " + series, `Once it has run.*by a series scan`}, {series},
		{"EXPLAIN " + series, `^Series scan on jobs\n`},
		{"EXPLAIN ANALYZE " + series, `^Series scan on jobs  \(actual rows=2 `},
		{"EXPLAIN SELECT error(note) FROM notes", `Scan on notes`},
		{"EXPLAIN ANALYZE SELECT note::INT FROM notes", `^Conversion Error`},
		{"EXPLAIN DELETE FROM notes", `(?s)^Delete from notes\n.*Scan on notes`},
		{"EXPLAIN UPDATE notes SET note = job::TEXT FROM jobs j WHERE j.host = notes.host",
			`(?s)^Update notes\n.*on jobs`},
		{"EXPLAIN DELETE FROM notes n USING jobs j WHERE j.host = n.host", `(?s)^Delete from notes\n.*on jobs`},
		{"EXPLAIN DELETE FROM notes USING jobs j WHERE j.host = host", `^Binder Error: Ambiguous`},
		{"EXPLAIN UPDATE notes SET note = host FROM jobs", `^Binder Error: Ambiguous`},
		{"EXPLAIN UPDATE notes SET note = nope", `^Binder Error.*"nope".*\nCandidate bindings.*$`},
		{"EXPLAIN DELETE FROM notes RETURNING nope", `^Binder Error.*"nope"`},
		{"EXPLAIN DELETE FROM hitherto.rejects WHERE line = 1", `^Delete from hitherto.rejects\n`},
		{"EXPLAIN INSERT INTO notes (nope) VALUES (1)", "no such column"},
		{"EXPLAIN INSERT INTO jobs (job) VALUES (1) ON CONFLICT (job) DO NOTHING", "must name the key"},
		{"EXPLAIN CREATE TABLE notes AS FROM jobs", "exists already"},
		{"SHOW CREATE TABLE notes", `^CREATE TABLE "notes" \("host" TEXT, "note" TEXT\) WITH \(source = 'host'\)\n$`},
		{"SHOW CREATE TABLE hitherto.sources", `^CREATE TABLE "hitherto.sources" \("source" TEXT`},
		{"EXPLAIN INSERT INTO notes VALUES ('a', 'b')", `^Insert into notes\n$`},
		{"EXPLAIN CREATE TABLE made AS FROM notes", `^Create table made\n`},
		{"EXPLAIN ANALYZE DELETE FROM notes", "runs only queries"},
		{"EXPLAIN DROP TABLE notes", "EXPLAIN takes a query"},
		{"EXPLAIN (FORMAT json) FROM notes", "only FORMAT TEXT"}, {"EXPLAIN (QUICK) FROM notes", `no option "QUICK"`},
		{"EXPLAIN EXPLAIN FROM notes", "a statement to explain"}, {"EXPLAIN FROM none", "no table"},
		{"EXPLAIN FROM read_csv('a.csv')", "read_csv"}, {"FROM made", "no table"},
	} {
		if c[1] == "" {
			s.execAll(c[0])
			continue
		}
		got := s.lines(c[0])
		if !regexp.MustCompile(c[1]).MatchString(got) || internals.MatchString(got) {
			t.Errorf("%s\ngot\n%s\nwant %s", c[0], got, c[1])
		}
	}
	if got := s.lines("EXPLAIN UPDATE notes SET note = $2 WHERE host = $1", "m1", "x"); !strings.Contains(got, "'m1'") {
		t.Errorf("with parameters, got %s", got)
	}
	s.wantRows("SELECT count(*), count(DISTINCT note) FROM notes", "[[9001,2]]")
}

func TestColumnsAreNamedAsTheyAreWritten(t *testing.T) {
	s := start(t)
	s.execAll(`CREATE VIEW totals AS SELECT host, COUNT(*), max(job) + 1 FROM jobs GROUP BY 1 UNION SELECT 'a', 1, 2`,
		`CREATE TABLE counted AS SELECT count(*), 1 AS "count_star()" FROM jobs`)
	for sql, want := range map[string]string{
		"SELECT count(*), COUNT(*), SUM( job ), max(\"at\") FROM jobs": `count(*)|count(*)|sum(job)|max("at")`,
		"SELECT count(*) FROM jobs WHERE host = 'a' AND job = 1":       "count(*)",
		"SELECT host, count(*) FROM jobs GROUP BY 1":                   "host|count(*)",
		"FROM jobs SELECT DISTINCT ON (job, (host)) job /* a */ +\n 1, [job, 2], " +
			"host IS DISTINCT FROM 'a',": "job + 1|" +
			"[job, 2]|host IS DISTINCT FROM 'a'",
		"WITH c AS (SELECT 1 + 2 AS a, 3 b) SELECT a - 1, *, (b), #1, b * 2 FROM c": "a - 1|a|b|b|a|b * 2",
		`SELECT 1 + 1 AS "f(x)", "g(y)": 2 + 2, unnest({'p(': 1, 'q(': 2}), 3 + 3`:  "f(x)|g(y)|p(|q(|3 + 3",
		"FROM (SELECT count(*) FROM jobs)":                                          "count(*)",
		"FROM totals":                                                               "host|count(*)|max(job) + 1",
		`SELECT "count(*)" FROM totals`:                                             "count(*)",
		"FROM counted":                                                              "count(*)|count_star()",
		"INSERT INTO notes VALUES ('a', 'b') RETURNING note || 'c'":                 "note || 'c'",
	} {
		for range 2 { // the second time as a lookup or a series query, if it is one
			rows, err := s.Query(t.Context(), client.Query{SQL: sql})
			s.must(err)
			rows.Close()
			if !slices.EqualFunc(rows.Columns, strings.Split(strings.ReplaceAll(want, "||", "¦"), "|"),
				func(c client.Column, name string) bool { return c.Name == strings.ReplaceAll(name, "¦", "||") }) {
				t.Errorf("%s\n got %v\nwant %s", sql, rows.Columns, want)
			}
		}
	}
}
