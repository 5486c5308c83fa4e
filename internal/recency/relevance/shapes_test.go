package relevance_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func openShapes(t *testing.T) *harness {
	h := openPaperGrid(t, ownersTable,
		"CREATE TABLE racks (host TEXT, rack BIGINT)", "INSERT INTO racks VALUES ('m2', 1), ('m9', 1), ('m4', 2)",
		"CREATE TABLE odd (src TEXT CHECK (src <> 'm1'), n BIGINT NOT NULL CHECK (n > 0), f DOUBLE, "+
			"b BOOLEAN) WITH (source = 'src', sources = 'm_')")
	h.addPaperRows()
	return h
}

func (h *harness) wantEachRelevant(cases map[string]string) {
	h.T.Helper()
	for sql, want := range cases {
		h.wantRelevant(sql, want)
	}
}

func TestConditions(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	h.wantEachRelevant(map[string]string{
		"FROM activity WHERE value IS NULL AND mach_id = 'm2'":        "m2",
		"FROM activity WHERE mach_id NOT IN ('m1', 'm2')":             "m3 m4 open",
		"FROM activity WHERE mach_id = 'm99' OR value = 'idle'":       "m1 m2 m3 m4 m99 open",
		"FROM activity WHERE mach_id BETWEEN 'm2' AND 'm3'":           "m2 m3 open",
		"FROM activity WHERE mach_id BETWEEN 'm2' AND 'm2'":           "m2",
		"FROM activity WHERE mach_id LIKE '%4'":                       "m4 open",
		"FROM activity WHERE mach_id IS NOT DISTINCT FROM 'm2'":       "m2",
		"FROM activity WHERE mach_id = ANY (['m1', 'm7'])":            "m1 m7",
		"FROM activity WHERE 1 = 1 AND (1 = 2 OR mach_id = 'm' || 2)": "m2",
		"FROM activity WHERE mach_id = ''":                            "",

		"FROM routing WHERE neighbor LIKE 'a%' AND neighbor LIKE 'b_c'":                     "",
		"FROM routing WHERE neighbor LIKE 'ab%' AND neighbor NOT LIKE 'a%'":                 "",
		"FROM routing WHERE neighbor LIKE 'b%' AND neighbor < 'b'":                          "",
		"FROM routing WHERE neighbor LIKE 'a%' AND neighbor LIKE '%b'":                      all,
		"FROM routing WHERE mach_id < neighbor AND neighbor = 'm3'":                         "m1 m2 open",
		"FROM routing WHERE mach_id < neighbor AND neighbor <= mach_id":                     "",
		"FROM activity WHERE event_time > '2006-01-02' AND event_time < '2006-01-01 12:00'": "",
		"FROM odd":                                        "m2 m3 m4 open",
		"FROM odd WHERE n IS NULL OR n < 0":               "",
		"FROM odd WHERE n < 3 AND n NOT IN (1, 2)":        "",
		"FROM odd WHERE f > 'inf'::DOUBLE AND src = 'm2'": "m2",
		"FROM odd WHERE b AND NOT b":                      "",

		"FROM activity WHERE upper(mach_id) = 'M2'":                                        "m2 open",
		"FROM activity WHERE mach_id COLLATE nocase = 'M1'":                                "m1 open",
		"FROM activity WHERE NOT regexp_matches(mach_id, '[12]$')":                         "m3 m4 open",
		"FROM activity WHERE mach_id ILIKE 'M%' AND substr(mach_id, 2)::INT > 3":           "m4 open",
		"FROM odd WHERE replace(src, 'm4', '4')::INT > 9":                                  "m2 m3 open",
		"FROM activity WHERE mach_id IN ('m1', 'm2') AND right(mach_id, 1) = '2'":          "m2",
		"FROM activity WHERE lower(value) = 'idle' AND mach_id = 'm3'":                     "m3 inexact",
		"FROM activity WHERE NOT (lower(value) = 'idle' AND mach_id = 'm3')":               all + " inexact",
		"FROM activity WHERE mach_id = 'm' || (random() * 4)::INT":                         all + " inexact",
		"FROM activity WHERE event_time > now() - INTERVAL 1 HOUR AND mach_id = 'm1'":      "m1",
		"FROM activity WHERE event_time > current_timestamp AND event_time < current_date": "",
	})
	h.wantRelevant("FROM activity WHERE mach_id = $1 AND event_time > $2", "m4", schema.TextValue("m4"),
		schema.TextValue("2006-01-01T00:00:00Z"))
	for _, name := range []string{"M1", "M3"} {
		h.wantRelevant("FROM activity WHERE $1 = '' OR upper(mach_id) = $1", strings.ToLower(name)+" open",
			schema.TextValue(name))
	}
	h.Send(db.UploadOptions{Source: "M2"})
	h.wantRelevant("FROM activity WHERE upper(mach_id) = 'M2'", "M2 m2 open")
}

// TestReportAndRowsShareOneNow lets the microsecond choose a source, once for the report and once for the rows.
func TestReportAndRowsShareOneNow(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	for range 20 {
		a := h.Query("SELECT 'm' || (microsecond(now()) % 4 + 1) FROM racks LEFT JOIN activity ON mach_id = 'm' " +
			"|| (right(strftime(now(), '%f'), 2)::INT % 4 + 1) LIMIT 1")
		_, listed := a.Listed()[strings.Trim(a.Rows[0], `["]`)]
		if !listed || len(a.Listed()) != 1 {
			t.Fatalf("the rows are about %s, and the report about %v", a.Rows, a.Listed())
		}
	}
}

func TestShapes(t *testing.T) {
	dbtest.Parallel(t)
	const latest = "(FROM activity QUALIFY row_number() OVER (PARTITION BY %s ORDER BY event_time) = 1)"
	openShapes(t).wantEachRelevant(map[string]string{
		"SELECT 1":               "",
		"FROM racks":             "",
		"DESCRIBE FROM activity": "",
		"SUMMARIZE FROM activity WHERE mach_id = 'm1'": "m1 inexact",
		"FROM hitherto.sources WHERE source = 'm2'":    "m2",
		"FROM hitherto.rejects WHERE source = 'm2'":    all + " inexact",

		"SELECT value AS mach_id FROM activity WHERE mach_id = 'm1'":                         "m1",
		"SELECT mach_id AS m FROM activity WHERE m = 'm1'":                                   "m1",
		"FROM activity a(value, mach_id) WHERE value = 'm1' AND mach_id = 'idle'":            "m1",
		"FROM (SELECT neighbor AS mach_id FROM routing) WHERE mach_id = 'm1'":                all,
		"FROM (SELECT unnest({'mach_id': 'm1'}), mach_id FROM routing) WHERE mach_id = 'm1'": all + " inexact",
		"FROM (SELECT neighbor x, neighbor x, mach_id x_1 FROM routing) WHERE x_1 = 'm3'":    all + " inexact",
		"FROM (SELECT *, _seq FROM activity) t(m) WHERE m = 'm1'":                            "m1",

		"FROM activity a WHERE EXISTS (SELECT * RENAME (host AS mach_id) FROM racks WHERE mach_id = 'm2')": all +
			" inexact",
		"FROM (SELECT DISTINCT ON (mach_id) r.mach_id AS m, * REPLACE (neighbor AS mach_id) FROM routing r) WHERE " +
			"m = 'm2'": all + " inexact",
		"FROM activity a, LATERAL (SELECT a.*, count(*) FROM racks WHERE rack = 7)": all +
			" inexact",
		"SELECT * EXCLUDE (host, rack), count(*), (SELECT count(*) FROM activity) FROM racks WHERE rack = 7": all +
			" inexact",

		"FROM routing r JOIN routing s USING (mach_id) JOIN activity a ON a.mach_id = r.neighbor WHERE " +
			"mach_id = 'm1'": "m1 m3",
		"FROM unnest(['m1']) v(mach_id) JOIN routing r USING (mach_id) JOIN activity a ON a.mach_id = r.neighbor " +
			"WHERE mach_id = 'm1' AND r.mach_id = 'm1'": "m1 m3 inexact",
		"FROM unnest(['m1']) v(mach_id) SEMI JOIN (SELECT 'm1' mach_id) USING (mach_id), " +
			"activity WHERE mach_id = 'm1'": all + " inexact",
		"FROM (SELECT 'm1' mach_id, 1 t) x ASOF JOIN (SELECT 'm1' mach_id, 1 t) y USING (mach_id, t), " +
			"activity WHERE mach_id = 'm1'": all + " inexact",
		"FROM activity JOIN (VALUES ('m1', 1), ('m7', 2)) v(h, n) ON mach_id = h":              "m1 m7 inexact",
		"WITH p AS (SELECT 'm2' AS h) FROM activity WHERE mach_id IN (FROM p)":                 "m2 inexact",
		"FROM activity WHERE mach_id = (SELECT neighbor FROM routing WHERE mach_id = 'm1')":    "m1 m3 inexact",
		"FROM activity JOIN routing USING (mach_id) WHERE mach_id = 'm2'":                      "m2",
		"FROM activity NATURAL JOIN routing WHERE routing.mach_id = 'm2'":                      "m2",
		"FROM activity FULL JOIN routing USING (mach_id) WHERE mach_id = 'm2'":                 "m2 inexact",
		"FROM activity a JOIN racks r ON r.host = a.mach_id WHERE rack = 1":                    "m2 m9",
		"FROM activity a POSITIONAL JOIN routing r WHERE a.mach_id = 'm1'":                     all + " inexact",
		"FROM routing r LEFT JOIN activity a ON a.mach_id = 'm1' WHERE r.neighbor = 'm3'":      all + " inexact",
		"FROM routing r LEFT JOIN activity a ON r.mach_id = 'm1' AND a.mach_id = 'm1'":         all + " inexact",
		"FROM activity a LEFT JOIN routing r ON r.neighbor = a.mach_id WHERE r.mach_id = 'm1'": "m1 m3 inexact",
		"FROM racks k LEFT JOIN routing r ON r.mach_id = k.host LEFT JOIN activity a ON a.mach_id = r.neighbor " +
			"WHERE rack = 1": "m2 m3 m9 inexact",
		"FROM routing r ANTI JOIN activity a ON a.mach_id = r.neighbor " +
			"WHERE r.mach_id = 'm2'": "m2 m3 inexact",
		"FROM routing r, LATERAL (FROM activity WHERE mach_id = neighbor " +
			"LIMIT 1) WHERE r.mach_id = 'm2'": "m2 m3 inexact",

		"FROM activity WHERE mach_id IN (SELECT neighbor FROM routing " +
			"WHERE mach_id = 'm1')": "m1 m3 inexact",
		"FROM routing WHERE mach_id = 'm1' AND neighbor NOT IN (SELECT " +
			"mach_id FROM activity)": "m1 m3 inexact",
		"FROM routing WHERE mach_id = 'm1' AND NOT EXISTS (FROM activity " +
			"WHERE mach_id = neighbor)": "m1 m3 inexact",
		"SELECT (SELECT value FROM activity WHERE mach_id = neighbor) FROM " +
			"routing WHERE mach_id = 'm2'": "m2 m3 inexact",
		"SELECT (SELECT count(*) FROM routing) FROM activity WHERE mach_id = 'm1'": all +
			" inexact",
		"SELECT count(*), (SELECT count(*) FROM routing WHERE mach_id = " +
			"'m1') FROM activity WHERE mach_id = 'm4'": "m1 m4 inexact",

		"SELECT value, count(*) FROM activity WHERE mach_id = 'm2' GROUP BY 1 LIMIT 1":             "m2",
		"SELECT mach_id FROM activity GROUP BY 1 HAVING mach_id = 'm2' AND count(*) > 1":           "m2",
		"SELECT count(*) FROM activity GROUP BY ROLLUP (mach_id) HAVING mach_id IS NULL":           all,
		"WITH n AS (SELECT count(*), mach_id AS m FROM activity GROUP BY m) FROM n WHERE m = 'm2'": "m2",
		"SELECT (SELECT count(*) FROM activity WHERE mach_id = neighbor) " +
			"FROM routing WHERE mach_id = 'm2'": "m2 m3 inexact",
		"FROM (SELECT mach_id, count(*) FROM activity GROUP BY ALL) WHERE mach_id = 'm2'": "m2",
		"FROM " + fmt.Sprintf(latest, "mach_id") + " WHERE mach_id = 'm2'":                "m2",
		"FROM " + fmt.Sprintf(latest, "value") + " WHERE mach_id = 'm2'": all +
			" inexact",
		"FROM activity WHERE mach_id = 'm1' USING SAMPLE 1 ROWS": all +
			" inexact",
		"FROM activity TABLESAMPLE 1 ROWS WHERE mach_id = 'm1'": all +
			" inexact",
		"FROM (PIVOT activity ON value IN ('idle') USING count(*)) WHERE mach_id = 'm1'": all +
			" inexact",

		"FROM activity WHERE mach_id = 'm1' EXCEPT FROM routing WHERE mach_id = 'm2'": "m1 m2",
		"FROM (FROM activity UNION ALL FROM routing) WHERE mach_id = 'm2'":            "m2",
		"WITH activity AS (FROM routing) FROM activity WHERE mach_id = 'm1'":          "m1",
		"WITH unused AS (FROM routing), a AS (FROM activity) FROM a x, " +
			"a y WHERE x.mach_id = 'm1' AND y.mach_id = 'm2'": "m1 m2",
		"WITH RECURSIVE near(m) AS (SELECT 'm1' UNION SELECT neighbor FROM routing, " +
			"near WHERE mach_id = m) FROM near": all + " inexact",
	})
}

// TestMisleadingNames has names that seem to stand for a source column, and do not.
func TestMisleadingNames(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	for _, sql := range []string{
		"FROM racks WHERE host IN (SELECT mach_id AS host FROM routing QUALIFY count(*) OVER (PARTITION BY host) = 2)",
		"SELECT mach_id AS user, count(*) FROM routing GROUP BY 1 HAVING user <> 'm3'",
		"FROM (SELECT mach_id AS user FROM routing QUALIFY count(*) OVER (PARTITION BY user) = 2) t WHERE " +
			"t.user = 'm2'",
		"FROM (SELECT #2, mach_id AS neighbor FROM routing) WHERE neighbor = 'm3'",
		`FROM (SELECT NULL, mach_id AS "NULL" FROM routing) WHERE "NULL" IS NULL`,
		"SELECT (SELECT count(*) + count(host || (SELECT 'a' WHERE host = 'm2')) FROM routing) FROM racks WHERE " +
			"rack = 7",
		"SELECT (SELECT count(*) FROM routing WHERE mach_id > coalesce(max(host || (SELECT 'a' WHERE host = 'm2')), " +
			"'')) FROM racks WHERE rack = 7",
		"FROM (SELECT 'm2' h) alias, LATERAL (SELECT 'm3' AS h, value FROM activity WHERE alias.h = mach_id)",
		"FROM (FROM (SELECT 'a' x) t JOIN (SELECT 'a' x) u USING (x), (SELECT 'm2' x) u, routing) z(a, " +
			"b, c, d) WHERE c = 'm3'",
	} {
		if got := h.relevant(sql, report.Joint); !strings.HasPrefix(got, all) {
			t.Errorf("%s\nlists only [%s]", sql, got)
		}
	}
}

// TestRowsOfRetiredSourcesStillJoin follows m1 to its neighbour m3, who is retired, and on to m3's.
func TestRowsOfRetiredSourcesStillJoin(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	h.Run("INSERT INTO routing (mach_id, neighbor) VALUES ('m3', 'm4')")
	_, err := h.Retire(t.Context(), []string{"m3"})
	h.Must(err)
	h.wantRelevant("FROM routing r, routing s, activity a WHERE r.mach_id = 'm1' AND s.mach_id = r.neighbor AND "+
		"a.mach_id = s.neighbor", "m1 m4")
}

// TestBareColumnsMeanRows pins what the analysis takes from the engine:
// a SELECT with a bare column is no aggregate over all rows.
func TestBareColumnsMeanRows(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	for _, sql := range []string{
		"SELECT mach_id, count(*) FROM activity", "SELECT *, geomean(1) FROM activity",
		"SELECT mach_id FROM activity HAVING true",
		"SELECT mach_id FROM activity ORDER BY count(*)", "SELECT mach_id, (SELECT max(value)) FROM activity",
		"SELECT value FROM activity GROUP BY mach_id",
	} {
		if _, err := h.Try(query.Request{SQL: sql}); err == nil {
			t.Errorf("%s was accepted", sql)
		}
	}
}

func TestHugeQueriesGetCompleteReports(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	list := func(n int, separator string, item func(i int) string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = item(i + 1)
		}
		return strings.Join(items, separator)
	}
	h.Run("INSERT INTO routing (mach_id, neighbor) VALUES ('m3', 'm1')")
	h.wantEachRelevant(map[string]string{
		"FROM routing WHERE mach_id IN ('m1', 'm2') AND " + list(40, " AND ", func(i int) string {
			return fmt.Sprintf("(neighbor <> 'x%d' OR event_time > '%d-01-01')", i, 2000+i)
		}): "m1 m2 inexact",
		"FROM routing r JOIN activity a ON a.mach_id = r.neighbor WHERE r.mach_id = 'm1' AND " +
			list(40, " AND ", func(i int) string {
				return fmt.Sprintf("(r.neighbor <> 'x%d' OR a.event_time > '%d-01-01')", i, 2000+i)
			}): "m1 m3 inexact",
		"FROM routing WHERE " + list(500, " OR ", func(i int) string {
			return fmt.Sprintf("mach_id = 'm%d' AND neighbor = 'x%d'", 1+i%2, i)
		}): "m1 m2 inexact",
		"SELECT count(*) FROM routing r0 " + list(11, " ", func(i int) string {
			return fmt.Sprintf("JOIN routing r%d ON r%[1]d.mach_id = r%d.neighbor", i, i-1)
		}) + " WHERE r0.mach_id = 'm2'": "m1 m2 m3",
		"WITH c0 AS (FROM activity WHERE mach_id = 'm1'), " + list(11, ", ", func(i int) string {
			return fmt.Sprintf("c%d AS MATERIALIZED (FROM c%d UNION FROM c%[2]d)", i, i-1)
		}) + " FROM c11": all + " inexact",
	})
	a := h.Query("FROM activity WHERE mach_id IN (" + list(10_000, ", ", func(i int) string {
		return fmt.Sprintf("'m%d'", i)
	}) + ")")
	r := a.Answer.Report
	if r.Relevant() != 10_000 || r.NeverReported.Count != 9996 || !r.Exact {
		t.Errorf("%d are relevant, of which %d never reported", r.Relevant(), r.NeverReported.Count)
	}
}

// TestCostlyProbeIsAbandoned has a probe that joins a table with itself three times,
// where the query finds no row at once.
func TestCostlyProbeIsAbandoned(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Query: query.Options{Patience: time.Millisecond}}, dbtest.ActivityTable,
		"CREATE TABLE l (src TEXT, k BIGINT, peer TEXT) WITH (source = 'src')",
		"INSERT INTO l SELECT 'm1', 1, 'm2' FROM range(5000)")
	h.Send(db.UploadOptions{Source: "m3"})
	h.wantRelevant(`SELECT count(*) FROM l a, l b, l c, activity WHERE a.src = 'm1' AND b.src = 'm1' AND c.src = 'm1'
		AND a.k <= b.k AND b.k <= c.k AND mach_id = c.peer AND event_time < now()`, "m1 m3 open inexact")
}
