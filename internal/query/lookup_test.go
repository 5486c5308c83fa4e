package query_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// The files have several row groups and many pages, of integers that compress and that do not, with NULLs and without.
func TestLookupsInLargeFiles(t *testing.T) {
	dbtest.Parallel(t)
	const rows = 300_000
	r := rand.New(rand.NewPCG(1, 0))
	h := open(t, db.Options{Store: storage.Options{CacheBytes: 4 << 20}},
		"CREATE TABLE t (name TEXT, k BIGINT, noise BIGINT, same BIGINT, gaps BIGINT, x DOUBLE, doc JSON, "+
			"PRIMARY KEY (name, k))",
		"CREATE TABLE pairs (k BIGINT PRIMARY KEY, v BIGINT)")
	h.Run(fmt.Sprintf(`INSERT INTO t SELECT printf('n%%03d', i // 1000), i * 3, (hash(i) >> 1)::BIGINT `+
		`- 4611686018427387904, i // 5000, if(i %% 20000 > 0, i, NULL), i / 8, [i %% 3] FROM range(%d) t(i)`, rows),
		fmt.Sprintf("INSERT INTO pairs SELECT (hash(i) >> 1)::BIGINT * if(i %% 2 = 0, 1, -1), i FROM range(%d) t(i)",
			rows))
	h.Flush(manifest.Authority)
	for i := range 3 {
		h.Run(fmt.Sprintf("INSERT INTO t (name, k, same) SELECT name, k + %d, -%[1]d FROM t WHERE k %% 70 = %[1]d", i),
			fmt.Sprintf("DELETE FROM t WHERE k %% 110 = %d", i))
		if i < 2 {
			h.Flush(manifest.Sorted)
		}
	}
	want := map[string]map[string]string{"t": {}, "pairs": {}}
	for table, byKey := range want {
		for _, row := range h.Query("SELECT k, * FROM " + table).Rows {
			k, rest, _ := strings.Cut(row[1:], ",")
			byKey[k] = "[" + rest
		}
	}
	lookups := 0
	check := func(sql string, want []string) {
		t.Helper()
		got := h.Query(sql)
		if !slices.Equal(got.Rows, want) {
			t.Fatalf("%s\n got %v\nwant %v", sql, got.Rows, want)
		}
		if got.Answer.Stats.LookedUp {
			lookups++
		}
	}
	between := func(name string, from, to int) (found []string) {
		for k := from; k <= to; k++ {
			if row := want["t"][fmt.Sprint(k)]; strings.HasPrefix(row, `["`+name) {
				found = append(found, row)
			}
		}
		return found
	}
	const tries = 600
	for range tries {
		// Most are at the edges of extents, pages and row groups.
		unit := dbtest.Pick(r, 1, 128, 8192, 60*2048)
		k := 3*unit*r.IntN(1+rows/unit) + r.IntN(9) - 4
		name := fmt.Sprintf("n%03d", k/3000)
		check(fmt.Sprintf("FROM t WHERE name = '%s' AND k = %d", name, k), between(name, k, k))
		to := k + r.IntN(900)
		check(fmt.Sprintf("FROM t WHERE name = '%s' AND k BETWEEN %d AND %d ORDER BY k", name, k, to),
			between(name, k, to))
	}
	keys := slices.Sorted(maps.Keys(want["pairs"]))
	for range tries {
		k := dbtest.Pick(r, keys...)
		check("SELECT * FROM pairs WHERE k = "+k, []string{want["pairs"][k]})
	}
	// The first of each form makes the plan.
	if lookups != 3*(tries-1) {
		t.Errorf("only %d of the queries were lookups", lookups)
	}
}

func TestLargeRowsAreLeftToTheEngine(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, a TEXT, b TEXT)",
		"INSERT INTO t SELECT range, repeat('a', 30000), repeat('b', 30000) FROM range(100)")
	h.Flush(manifest.Authority)
	for _, from := range []int{99, 90, 0} {
		a := h.Query(fmt.Sprintf("FROM t WHERE k >= %d LIMIT 1", from))
		if len(a.Rows) != 1 || a.Answer.Stats.LookedUp != (from == 90) {
			t.Errorf("from key %d came %d rows, with %+v", from, len(a.Rows), a.Answer.Stats)
		}
	}
}

func TestWhatIsALookup(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE t (a TEXT, b BIGINT, c TEXT, seen TIMESTAMPTZ, PRIMARY KEY (a, b)) WITH (source = 'a')",
		"INSERT INTO t SELECT chr(97 + i::INT % 3), i // 3 - 2, if(i % 2 = 0, '', NULL), "+
			"to_timestamp(i) FROM range(15) t(i)",
		"INSERT INTO t SELECT 'many', i, 'x', NULL FROM range(3000) t(i)")
	text, number := schema.TextValue, schema.IntValue
	for _, c := range []struct {
		sql    string
		params []schema.Value
		lookup bool
	}{
		{
			`select x.B as "n", x.*, _seq from T x where x.a = $1 and -1 <= b order by a, b asc limit 2;`,
			[]schema.Value{text("a")}, false,
		},
		{
			`select x.B as "n", C, _seq from T x where x.a = $1 and -1 <= b order by a, b asc limit 2;`,
			[]schema.Value{text("a")}, true,
		},
		{
			"FROM t WHERE a = 'b' AND b > -2 AND b < 2 AND c = '' AND seen >= '1970-01-01 00:00:05' ORDER BY b",
			nil, true,
		},
		{
			"FROM t WHERE a BETWEEN 'b' AND 'c' AND b = $1 ORDER BY a LIMIT $2",
			[]schema.Value{number(0), number(5)}, true,
		},
		{"FROM t WHERE a = 'a' AND a = 'b'", nil, true},
		{"FROM t WHERE a = 'a' AND b > 1 AND b < 0", nil, true},
		{"FROM t WHERE a = 'many' AND b >= 2998 ORDER BY b", nil, true},

		{"FROM t WHERE a = 'many' ORDER BY b", nil, false},
		{"FROM t WHERE a = 'a' AND b = $1", []schema.Value{{}}, false},
		{"FROM t WHERE a = 'a' AND b = $1", []schema.Value{schema.FloatValue(1.5)}, false},
		{"FROM t WHERE a = 'a' AND b = '1'", nil, false},
		{"FROM t WHERE a = 'a' AND b = 1_0 - 9", nil, false},
		{"FROM t WHERE a = 'a' AND b = 1 -1", nil, false},
		{"FROM t WHERE a = 'A' COLLATE nocase ORDER BY b", nil, false},
		{"FROM t WHERE a = 'a' ORDER BY b DESC", nil, false},
		{"SELECT seen AS b, b AS seen FROM t WHERE a = 'a' ORDER BY b", nil, false},
		{"FROM t WHERE a = 'a' ORDER BY b LIMIT 1 OFFSET 1", nil, false},
		{"SELECT DISTINCT c FROM t WHERE a = 'a' ORDER BY c", nil, false},
		{"SELECT * EXCLUDE (c) FROM t WHERE a = 'a' AND b = 0", nil, false},
		{"FROM t x(c, b, a) WHERE a = '' AND b = 0 ORDER BY c", nil, false},
		{"FROM t WHERE b = 0 ORDER BY a", nil, false},
	} {
		var answers [2]dbtest.Answer
		for i := range answers {
			var err error
			answers[i], err = h.Try(query.Request{SQL: c.sql, Params: c.params, Report: dbtest.ListAll})
			h.Must(err)
		}
		first, second := answers[0], answers[1]
		if first.Answer.Stats.LookedUp || second.Answer.Stats.LookedUp != c.lookup {
			t.Errorf("%s: the second run was a lookup: %t", c.sql, second.Answer.Stats.LookedUp)
		}
		show := func(a dbtest.Answer) string { return fmt.Sprint(a.Answer.Columns, a.Rows, *a.Answer.Report) }
		if show(first) != show(second) {
			t.Errorf("%s\n got %s\nwant %s", c.sql, show(second), show(first))
		}
	}
}
