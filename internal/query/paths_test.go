package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

var (
	// usualValues has those of each key.
	usualValues = map[string][]string{
		"s": {`"x"`, `"y"`, `""`, `"\u00e9\n\"\\\/"`, `"\ud83d\ude00"`, `"5"`}, "S": {`"upper"`, `5`, `true`},
		"i": {`5`, `0`, `-7`, `2147483647`}, "l": {`5`, `-9223372036854775808`, `9007199254740993`},
		"f": {`1.50`, `5`, `-0.0`, `1e2`, `0.1234567890123456789`, `9007199254740993`}, "b": {`true`, `false`},
		"o.s": {`"dotted"`, `"x"`}, "é@ x": {`5`, `6`}, "0": {`5`}, `q\"`: {`5`},
	}
	oddValues = []string{
		`"x"`, `"7"`, `5`, `2.5`, `5.0`, `-0`, `3000000000`, `18446744073709551616`, `1e999`, `1e-999`, `true`,
		`[5]`, `{}`, `{"s":1.50}`, `"a\u0000"`, `"{\"s\":5}"`,
	}
	pathKeys = []string{"s", "S", "i", "l", "f", "b", "o.s", "é@ x", "0", `q\"`}
)

// object has the usual keys, and more of them under o. One member in so many is odd.
func object(r *rand.Rand, oddity, depth int) string {
	var members []string
	for _, key := range pathKeys {
		value := dbtest.Pick(r, usualValues[key]...)
		switch r.IntN(3 * oddity) {
		case 0:
			value = dbtest.Pick(r, oddValues...)
		case 1:
			members = append(members, `"`+key+`":`+dbtest.Pick(r, append(usualValues[key], "null")...))
		}
		if r.IntN(20) == 0 && len(key) == 1 {
			key = fmt.Sprintf(`\u%04x`, key[0])
		}
		if r.IntN(8) > 0 {
			members = append(members, `"`+key+`":`+dbtest.Pick(r, value, value, value, value, "null"))
		}
	}
	for n := 0; depth > 0 && (n == 0 || r.IntN(2*oddity) == 0); n++ {
		members = append(members, `"o":`+document(r, oddity, depth-1))
	}
	r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + strings.Join(members, ",") + "}"
}

func document(r *rand.Rand, oddity, depth int) string {
	if r.IntN(10) == 0 {
		return dbtest.Pick(r, `null`, `5`, `"}"`, `[{"s":"x"},"]"]`, `{}`)
	}
	return object(r, oddity, depth)
}

// extraction words a random path in one of the ways that there are. The key has the last step.
func extraction(r *rand.Rand, column, key string) (sql string, postgres bool) {
	key = strings.ReplaceAll(key, `\`, "")
	forms := []string{
		"(C ->> 'K')", `(C ->> '$."K"')`, "(C ->> '$.K')", "json_extract_string(C, 'K')", "(C -> 'o' ->> 'K')",
		"((C -> 'o') ->> 'K')", "(C ->> '$.o.K')", "(C -> 'o' -> 'o' ->> 'K')", "(C ->> '/K')",
		"json_extract_string(json_extract(C, '$.o'), 'K')", "((C ->> 'o') ->> 'K')",
		"hitherto_pg_minusgtgt_json_text_text(C, 'K')",
		"hitherto_pg_minusgtgt_json_text_text(hitherto_pg_minusgt_json_text_json(C, 'o'), 'K')",
		"hitherto_pg_hashgtgt_json_texts_text(C, ['o', 'K']::VARCHAR[])",
	}
	form := dbtest.Pick(r, forms...)
	return strings.NewReplacer("'K", "'"+key, ".K", "."+key, `"K`, `"`+key, "/K", "/"+key, "(C", "("+column).
		Replace(form), strings.HasPrefix(form, "hitherto")
}

// pathExpression is an extraction, which is mostly cast to a type that suits it if at all.
func pathExpression(r *rand.Rand, column string) string {
	key := dbtest.Pick(r, pathKeys...)
	sql, postgres := extraction(r, column, key)
	to := map[string]string{"i": "int4", "l": "int8", "f": "float8", "b": "bool"}[key]
	if r.IntN(6) == 0 {
		to = dbtest.Pick(r, "", "int4", "int8", "float8", "bool")
	}
	switch {
	case to == "":
		return sql
	case postgres:
		return "hitherto_pg_cast_text_" + to + "(" + sql + ")"
	case r.IntN(5) == 0:
		sql = strings.Replace(sql, "->>", "->", 1)
	}
	return dbtest.Pick(r, "CAST(", "TRY_CAST(") + sql + " AS " + to + ")"
}

// pathForms have {} for an expression on j, {t} for the same on t.j, and {u} for another on u.j.
// Those that start with SELECT must use stored paths.
var pathForms = []string{
	"SELECT k, {} FROM t",
	"SELECT *, {t}, {} FROM t",
	"SELECT t.* EXCLUDE (j), _seq FROM t WHERE {} = '5'",
	"SELECT k FROM t WHERE k % 3 > 0 AND {} IN ('5', '1') ORDER BY ALL",
	"SELECT k FROM t WHERE {} = $1",
	"SELECT {}, count(*) FROM t GROUP BY {t} HAVING {} IS NOT NULL ORDER BY {}",
	"SELECT {}, count(*) FROM t GROUP BY ALL",
	"SELECT {}, count(*) FROM t GROUP BY ROLLUP (1)",
	"SELECT DISTINCT {} FROM t ORDER BY {}",
	"SELECT CASE WHEN k % 50 = 0 THEN {} END, TRY({}) FROM t",
	"SELECT k, count(*) OVER (PARTITION BY {}) FROM t",
	"SELECT * FROM (SELECT {}, {}, * FROM t) s",
	"SELECT s, (SELECT count({}) FROM t) FROM (SELECT k, {} FROM t) s",
	"SELECT *, {t}, {u} FROM t FULL JOIN t u ON t.k = u.k + 150",
	"SELECT r.k, {t} IS NULL FROM range(-5, 900) r(k) LEFT JOIN t ON t.k = r.k AND {t} = '5'",
	"SELECT *, {} FROM t JOIN plain USING (k)",
	"SELECT k, {} FROM t WHERE matches(words, 'even')",
	"SELECT {} FROM t UNION ALL BY NAME SELECT {} FROM t",
	"SELECT unnest({'a': k}), unnest(json_transform(to_json({}), '{\"a\":\"INT\"}')) FROM t",
	"FROM t SELECT now() IS NULL, {} GROUP BY j",
	"FROM t SELECT now() IS NULL, {}",
	"FROM t SELECT {}::TEXT || count(*) GROUP BY ALL",
	"FROM t SELECT (j ->> 'i')::INT + 0, count(*) GROUP BY j ->> 'i'",
	"FROM t SELECT j ->> '$.s' GROUP BY j ->> 's'",
	"FROM t SELECT t, {}",
	"FROM t SELECT t.to_json(), {}",
	"FROM t SELECT COLUMNS('.*'), {}",
	"FROM t SELECT * LIKE '%', {}",
	"FROM t SELECT #4, {}",
	"FROM t SELECT k, {} ORDER BY * EXCLUDE (k, j), k LIMIT 9",
	"FROM t SELECT alias({}), struct_pack({})",
	"FROM t SELECT list_transform(['{\"s\":1}'::JSON], lambda j: {})",
	"FROM t SELECT k, '{}'::JSON AS j ORDER BY {}, k LIMIT 9",
	"FROM t SELECT (SELECT {} FROM (SELECT '{\"s\":1}'::JSON AS j)), (SELECT {t})",
	"FROM t, t u SELECT {}",
	"FROM t, (SELECT '{}'::JSON AS j) SELECT {}",
	"FROM t NATURAL JOIN t u SELECT *, {t}",
	"FROM t RIGHT JOIN (SELECT '{\"s\":1}'::JSON AS j) USING (j) SELECT {}",
	"FROM t u(j, k) SELECT {u}",
	"FROM plain SEMI JOIN t ON {t} = '5' AND t.k = plain.k",
	"FROM (UNPIVOT (SELECT k, {} AS v FROM t) ON v)",
	"WITH t AS (SELECT '{\"s\":1}'::JSON AS j) SELECT {} FROM t",
	"DESCRIBE SELECT *, {} FROM t",
	"FROM t SELECT {}, nothing",
}

// outcome has all that a user sees of an answer. Which row an error meets first is up to the engine.
func (h *harness) outcome(request query.Request) (_ string, stored bool) {
	a, err := h.Try(request)
	switch {
	case err == nil:
		slices.Sort(a.Rows)
		return fmt.Sprint(a.Answer.Columns, a.Listed(), "\n", strings.Join(a.Rows, "\n")), a.Answer.Stats.Paths
	case strings.Contains(err.Error(), sqltree.HiddenPrefix):
		h.T.Errorf("%s: %v", request.SQL, err)
	case strings.HasPrefix(err.Error(), "Binder"):
		return err.Error(), false
	}
	return string(refusal.CodeOf(err)), false
}

// Stored paths change no answer, while some files have them and others do not.
func TestPathsAgainstTheDocuments(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{}, "CREATE TABLE plain AS SELECT range AS k FROM range(20)",
			"CREATE TABLE t (k BIGINT PRIMARY KEY, words TEXT) WITH (text = 'words')",
			"INSERT INTO t SELECT -range, 'even' FROM range(1, 4)")
		h.Flush(manifest.Authority)
		h.Run("ALTER TABLE t ADD COLUMN j JSON")
		used, shift := map[string]bool{}, r.IntN(3)
		for round, oddity := range []int{1 << 20, 300, 100, 3} {
			var rows string
			for k := range []int{200, 200, 200, 9}[round] {
				rows += fmt.Sprintf(`{"k":%d,"words":"%s","j":%s}`+"\n",
					170*round+k, []string{"even", "odd"}[k%2], document(r, oddity, 2))
			}
			if h.Send(db.UploadOptions{}, "t", rows); round < 3 {
				h.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Sorted, manifest.Authority))
			}
			for i, form := range pathForms {
				if round > 0 && (i+shift)%3 != round-1 {
					continue
				}
				// In the first round, it goes on until it has drawn a path that is stored.
				for try := 0; try == 0 || try < 30 && strings.HasPrefix(form, "SELECT") && !used[form]; try++ {
					same := pathExpression(r, "t.j")
					request := query.Request{Report: dbtest.ListAll, SQL: strings.NewReplacer(
						"'{}'", "'{}'", "{}", strings.Replace(same, "t.j", "j", 1), "{t}", same,
						"{u}", pathExpression(r, "u.j")).Replace(form)}
					if strings.Contains(form, "$1") {
						request.Params = []schema.Value{schema.TextValue("5")}
					}
					got, stored := h.outcome(request)
					request.Unpruned = true
					if want, _ := h.outcome(request); got != want {
						t.Fatalf("%s\n got %.600s\nwant %.600s", request.SQL, got, want)
					}
					used[form] = used[form] || stored
				}
				if !used[form] && strings.HasPrefix(form, "SELECT") {
					t.Fatalf("no stored path was used for %s", form)
				}
			}
		}
	})
}

// Each odd value comes after the rows by which the paths are chosen, in a column of its own.
func TestPathsAgainstEachOddValue(t *testing.T) {
	dbtest.Parallel(t)
	const usual = `{"s":"x","i":5,"f":1.5,"b":true,"o":{"s":"x"}}`
	odd := []string{
		`{"s":"x","s":"y","i":5,"i":null}`, `{"o":{"i":5},"o":{"s":"y"}}`, `{"\u0073":"y","s":"z"}`,
		`{"other":"\u0000","s":"x"}`,
	}
	for _, value := range oddValues {
		odd = append(odd, strings.ReplaceAll(`{"s":V,"i":V,"f":V,"b":V,"o":V}`, "V", value))
	}
	var columns []string
	for i, document := range odd {
		columns = append(columns, fmt.Sprintf("if(range = 99, '%s', '%s')::JSON AS j%d", document, usual, i))
	}
	h := open(t, db.Options{}, "CREATE TABLE t AS SELECT "+strings.Join(columns, ", ")+" FROM range(100)")
	h.Flush(manifest.Sorted)
	check := func(i int, items ...string) string {
		request := query.Request{SQL: "FROM t SELECT DISTINCT " + strings.Join(items, ", "), Report: dbtest.ListAll}
		got, _ := h.outcome(request)
		request.Unpruned = true
		if want, _ := h.outcome(request); got != want {
			t.Errorf("with %s\n got %s\nwant %s", odd[i], got, want)
		}
		return got
	}
	for i := range odd {
		var ours, theirs []string
		for _, use := range []string{"s", "o.s", "i", "b", "i:int4", "i:int8", "i:float8", "f:float8", "b:bool"} {
			path, to, _ := strings.Cut(use, ":")
			our := fmt.Sprintf("j%d ->> '$.%s'", i, path)
			their := fmt.Sprintf("hitherto_pg_hashgtgt_json_texts_text(j%d, ['%s']::VARCHAR[])",
				i, strings.ReplaceAll(path, ".", "', '"))
			if to != "" {
				our, their = "TRY_CAST("+our+" AS "+to+")", "TRY(hitherto_pg_cast_text_"+to+"("+their+"))"
			}
			ours, theirs = append(ours, our), append(theirs, their)
		}
		if got := check(i, ours...); !strings.Contains(got, `["x","x","5","true",5,5,5,1.5,true]`) {
			t.Errorf("with %s the usual row is not in %s", odd[i], got)
		}
		check(i, theirs...)
	}
}

// The table's own view is not bound for such a query, until the wait has it checked.
func TestWaitOnPathsIsIncomplete(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Alone: true}, "CREATE TABLE t (host TEXT, j JSON) WITH (source = 'host')")
	h.Send(db.UploadOptions{}, "t", strings.Repeat(`{"host":"m1","j":{"a":1}}`+"\n", 100))
	h.Flush(manifest.Sorted)
	later := dbtest.Instant("2200-01-01T00:00:00Z")
	_, err := h.Try(query.Request{SQL: "SELECT j ->> 'a' FROM t", Wait: query.Wait{WaitThrough: &later}})
	h.WantRefusal(err, refusal.Incomplete, "m1")
}

// The first rows are on their way before the engine meets the last.
func TestPathsFailAsTheDocumentsDo(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t AS SELECT range AS k, "+
		`if(range = 19999, '{"s":"x"}', '{"s":"5"}')::JSON AS j FROM range(20000)`)
	h.Flush(manifest.Sorted)
	for _, sql := range []string{
		"SELECT sum((j->>'s')::HUGEINT), now() FROM t", "SELECT (j->>'s')::HUGEINT, repeat('wide', 200 + k % 2) FROM t",
	} {
		_, got := h.Try(query.Request{SQL: sql})
		_, want := h.Try(query.Request{SQL: sql, Unpruned: true})
		if want == nil || !strings.Contains(want.Error(), "LINE 1") || fmt.Sprint(got) != want.Error() {
			t.Errorf("%s\n got %v\nwant %v", sql, got, want)
		}
	}
}
