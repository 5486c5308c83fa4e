package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func TestMatches(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{FileBytes: 1}},
		"CREATE TABLE logs (host TEXT, message TEXT) WITH (source = 'host')",
		"INSERT INTO logs VALUES ('m1', 'Disk: read error'), ('m2', 'disk is full'), ('m3', NULL)")
	const sql = `SELECT host FROM logs WHERE matches(message, 'disk AND "read error"') ORDER BY 1`
	h.Flush(manifest.Authority)
	h.WantRows(sql, `["m1"]`)
	h.Run("ALTER TABLE logs SET (text = 'MESSAGE')", "INSERT INTO logs VALUES ('m4', 'read error on DISK')")
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Authority} {
		h.WantRows(sql, `["m1"] ["m4"]`)
		h.Flush(stage)
		h.Reopen()
	}
	h.Query("FROM logs WHERE matches(message, 'disk')")
	if a := h.Query("FROM logs WHERE matches(message, 'full')"); !a.Answer.Stats.LookedUp {
		t.Error("the fold has left the older rows without an index")
	}
	a := h.Query(sql)
	if !a.Answer.Stats.Indexed || len(a.Listed()) != 4 {
		t.Errorf("got %+v, and a report of %v", a.Answer.Stats, a.Listed())
	}
	h.WantRows("SELECT host FROM (SELECT 'dísk is full' COLLATE NOACCENT AS message) JOIN logs USING (message) "+
		"WHERE matches(message, 'dísk')", `["m2"]`)
	name := h.Query("SELECT (SELECT count(*) FROM logs WHERE matches(message, 'disk'))").Answer.Columns[0].Name
	if !strings.Contains(name, "matches(") {
		t.Errorf("a column is named %s", name)
	}
	h.Run("ALTER TABLE logs SET (text = 'host')")
	h.Flush(manifest.Authority)
	h.Query("FROM logs WHERE matches(host, 'm1')")
	if !h.Query("FROM logs WHERE matches(host, 'm2')").Answer.Stats.LookedUp {
		t.Error("a flush has not indexed a table with no updates")
	}
	h.WantRows("SELECT matches(NULL, 'a'), matches('a', NULL), matches('a b', x) FROM (VALUES ('b'), ('c')) t(x)",
		"[null,null,true] [null,null,false]")
	h.Refuse("FROM logs WHERE matches(message, '\"disk')", refusal.BadSQL, "quote is never closed")
	h.Refuse("FROM logs WHERE matches(host, 'a OR')", refusal.BadSQL, "a word is needed")
	h.Refuse("FROM logs WHERE hitherto_searched(message, 'a')", refusal.Forbidden, "hitherto_searched")
	h.Refuse("CREATE TABLE t (a BIGINT) WITH (text = 'a')", refusal.BadSQL, "must be TEXT")
}

// searchForms has {} for a call of matches. Only those that start with SELECT must use the index.
var searchForms = []string{
	"SELECT k, body FROM docs WHERE {}",
	"SELECT k FROM docs WHERE k > 20 AND {} AND tag = 1",
	"SELECT tag, count(*) FROM docs WHERE {} GROUP BY tag",
	"SELECT k, row_number() OVER (ORDER BY k) FROM docs WHERE {}",
	"SELECT k, t FROM docs JOIN range(2) r(t) ON t = tag WHERE {}",
	"SELECT k, t FROM range(2) r(t), docs WHERE {}",
	"SELECT k, t FROM docs LEFT JOIN range(1) r(t) ON t = tag WHERE {}",
	"SELECT t FROM range(40) r(t) WHERE EXISTS (FROM docs WHERE k = t AND {})",
	"FROM docs WHERE NOT {}",
	"FROM docs WHERE {} OR tag = 1",
	"FROM docs WHERE {} AND matches(body, 'b')",
	"FROM docs WHERE {} AND k < (SELECT count(*) FROM docs)",
	"FROM docs WHERE EXISTS (FROM range(3) r(t) WHERE t = tag AND {})",
	"FROM docs d(k, other, body) WHERE {}",
	"FROM range(40) r(t) LEFT JOIN docs ON k = t WHERE {}",
	"FROM range(40) r(t) ASOF JOIN docs ON t >= k WHERE {}",
	"FROM docs FULL JOIN (SELECT range AS k, 'a b' AS body FROM range(9)) USING (k, body) WHERE {}",
	"FROM (FROM docs ORDER BY k LIMIT 9) WHERE {}",
	"WITH docs AS (SELECT 'c' AS body) FROM docs WHERE {}",
}

// The index changes no answer, wherever the call stands, while rows change and the option comes and goes.
func TestSearchesAgainstTheUnindexed(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{Store: storage.Options{FileBytes: 512 << r.IntN(4)}},
			"CREATE TABLE docs (k BIGINT PRIMARY KEY, body TEXT, other TEXT, tag BIGINT) WITH (text = 'body')")
		words := func() string { return dbtest.Pick(r, "a", "B", "c") + " " + dbtest.Pick(r, "a", "b", "cd") }
		indexed, used := "body", map[string]bool{}
		for round := range 6 * len(searchForms) {
			var rows string
			for range 1 + r.IntN(20) {
				rows += dbtest.JSON(map[string]any{
					"k": r.IntN(60), "body": dbtest.Pick[any](r, nil, words(), words()), "other": words(),
					"tag": r.IntN(3), "_op": dbtest.Pick(r, "", "", "", "delete"),
				}) + "\n"
			}
			h.Send(db.UploadOptions{}, "docs", rows)
			if r.IntN(2) == 0 {
				h.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Sorted, manifest.Merged, manifest.Authority))
			}
			if indexed != "body" || r.IntN(12) == 0 {
				indexed = dbtest.Pick(r, "body", "body", "other", "")
				h.Run(fmt.Sprintf("ALTER TABLE docs SET (text = '%s')", indexed))
			}
			form, search := searchForms[round%len(searchForms)], dbtest.Pick(r, "a", "NOT a", `"b c"*`,
				"cd OR b NOT c", "nothing")
			want := h.Query(strings.Replace(form, "{}", fmt.Sprintf("matches(body || '', '%s')", search), 1))
			slices.Sort(want.Rows)
			for range 2 {
				got := h.Query(strings.Replace(form, "{}", fmt.Sprintf("matches(body, '%s')", search), 1))
				slices.Sort(got.Rows)
				if !slices.Equal(got.Rows, want.Rows) ||
					want.Answer.Stats.Indexed && !strings.Contains(form, "matches") {
					t.Fatalf("%s with %s\n got %v\nwant %v", form, search, got.Rows, want.Rows)
				}
				used[form] = used[form] || got.Answer.Stats.Indexed
				used["lookup"] = used["lookup"] || got.Answer.Stats.LookedUp
			}
		}
		for _, form := range append(slices.Clip(searchForms), "lookup") {
			if !used[form] && (form == "lookup" || strings.HasPrefix(form, "SELECT")) {
				t.Errorf("the index was never used for %s", form)
			}
		}
	})
}
