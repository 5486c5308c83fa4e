package relevance_test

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
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// relevant returns the names in a report, followed by "open" and "inexact" where they apply.
func (h *harness) relevant(sql string, mode report.Mode, params ...schema.Value) string {
	h.T.Helper()
	a, err := h.Try(query.Request{SQL: sql, Params: params, Report: report.Options{Mode: mode, List: -1}})
	if err != nil {
		h.T.Fatalf("%.200s: %v", sql, err)
	}
	got := slices.Sorted(maps.Keys(a.Listed()))
	if a.Answer.Report.Open {
		got = append(got, "open")
	}
	if !a.Answer.Report.Exact {
		got = append(got, "inexact")
	}
	return strings.Join(got, " ")
}

func (h *harness) wantRelevant(sql, want string, params ...schema.Value) {
	h.T.Helper()
	if got := h.relevant(sql, report.Joint, params...); got != want {
		h.T.Errorf("%.300s\n got [%s]\nwant [%s]", sql, got, want)
	}
}

const all = "m1 m2 m3 m4 open"

func openPaperGrid(t *testing.T, statements ...string) *harness {
	h := open(t, db.Options{}, append([]string{dbtest.ActivityTable, dbtest.RoutingTable}, statements...)...)
	for _, name := range []string{"m1", "m2", "m3", "m4"} {
		h.Send(db.UploadOptions{Source: name})
	}
	return h
}

func (h *harness) addPaperRows() {
	h.Run("INSERT INTO activity (mach_id, value) VALUES ('m1', 'idle'), ('m2', 'busy'), ('m3', 'idle')",
		"INSERT INTO routing (mach_id, neighbor) VALUES ('m1', 'm3'), ('m2', 'm3')")
}

const ownersTable = "CREATE TABLE owners (file TEXT PRIMARY KEY, host TEXT) WITH (source = 'host')"

// TestPaperQueries has the examples of the paper's sections 3 and 4, and those on which the modes differ.
func TestPaperQueries(t *testing.T) {
	dbtest.Parallel(t)
	h := openPaperGrid(t, ownersTable, "INSERT INTO owners VALUES ('f', 'm1')")
	want := func(sql, joint, single string) {
		t.Helper()
		if got := h.relevant(sql, report.Single); got != single {
			t.Errorf("%s\nsingle lists [%s], want [%s]", sql, got, single)
		}
		h.wantRelevant(sql, joint)
	}
	want("FROM routing r JOIN activity a ON r.event_time = a.event_time WHERE r.mach_id = 'm1' AND a.mach_id = 'm2'",
		"m1", "")
	want("FROM routing r, routing s WHERE r.mach_id = 'm1' AND s.mach_id = r.neighbor", "m1", "m1")
	h.addPaperRows()
	for sql, both := range map[string]string{
		"FROM activity WHERE mach_id IN ('m1','m2') AND value = 'idle'": "m1 m2",
		"FROM activity WHERE value = 'idle'":                            all,
		"FROM activity WHERE mach_id = 'm1' OR value = 'idle'":          all,
		"FROM activity WHERE NOT (mach_id <> 'm1' AND mach_id <> 'm4')": "m1 m4",
		"FROM activity WHERE value = 'idle' AND value = 'busy'":         "",
		"FROM activity WHERE value = 'off'":                             "",
		"FROM activity WHERE mach_id NOT IN ('m1', NULL)":               "",
		"FROM activity WHERE mach_id = 'm99'":                           "m99",
		"FROM routing WHERE mach_id = neighbor AND neighbor = 'm2'":     "m2",
		dbtest.IdleNeighbours:                                           "m1 m3",
		"FROM routing r LEFT JOIN activity a ON a.mach_id = r.neighbor " +
			"WHERE r.mach_id = 'm1' AND a.mach_id IS NULL": "m1 m3 inexact",
		"FROM (SELECT * FROM activity ORDER BY event_time LIMIT 1) WHERE " +
			"mach_id = 'm1'": all + " inexact",
		"FROM owners WHERE host = 'm1'": all + " inexact",
	} {
		want(sql, both, both)
	}
	if never := h.Query("FROM activity WHERE mach_id = 'm99'").Answer.Report.NeverReported; never.Count != 1 {
		t.Errorf("m99 is not among those that never reported: %v", never)
	}
	h.Run("INSERT INTO activity (mach_id, value) SELECT mach_id, 'busy' FROM activity")
	want(dbtest.IdleNeighbours, "m1 m3", "m3")
}

// TestPaperSection42 follows a job from its scheduler to the machine that runs it.
func TestPaperSection42(t *testing.T) {
	dbtest.Parallel(t)
	const sql = "SELECT r.running FROM s, r WHERE s.sched = 'm1' AND s.job = 7 AND r.job = 7 AND r.running = s.remote"
	h := openPaperGrid(t,
		"CREATE TABLE s (sched TEXT, job BIGINT, remote TEXT, PRIMARY KEY (sched, job)) WITH (source = 'sched')",
		"CREATE TABLE r (running TEXT, job BIGINT, PRIMARY KEY (running, job)) WITH (source = 'running')")
	h.wantRelevant("FROM r WHERE job = 7", "m1 m2 m3 m4 open")
	h.wantRelevant(sql, "m1")
	h.Run("INSERT INTO s VALUES ('m1', 7, 'm2')")
	h.wantRelevant(sql, "m1 m2")
	h.Run("INSERT INTO r VALUES ('m2', 7)")
	h.wantRelevant(sql, "m1 m2")
}

// TestPromiseHoldsThroughTheStore holds random joins to the promise of a joint report, with real uploads.
// Package report tries all other shapes, on tables in memory.
func TestPromiseHoldsThroughTheStore(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		g := queryGenerator{r, open(t, db.Options{},
			"CREATE TABLE owned (src TEXT, peer TEXT, k BIGINT, n BIGINT CHECK (n <> 2 OR k = 1), PRIMARY KEY (src, "+
				"k)) WITH (source = 'src')",
			"CREATE TABLE log (src TEXT, peer TEXT, k BIGINT, n BIGINT) WITH (source = 'src')",
			"CREATE TABLE shared (src TEXT, peer TEXT, k BIGINT PRIMARY KEY, n BIGINT) WITH (source = 'src')")}
		_, err := g.Expect(t.Context(), generatorSources)
		g.Must(err)
		const queries = 120
		narrowed := 0
		for i := range queries {
			if i%4 == 0 {
				g.Run("DROP TABLE log",
					"CREATE TABLE log (src TEXT, peer TEXT, k BIGINT, n BIGINT) WITH (source = 'src')")
				g.sendAnything(generatorSources, 3)
			}
			sql := g.randomQuery()
			before := g.Query(sql)
			unlisted := slices.DeleteFunc(slices.Clone(generatorSources), func(name string) bool {
				_, listed := before.Listed()[name]
				return listed
			})
			if len(unlisted) == 0 {
				continue
			}
			narrowed++
			g.sendAnything(unlisted, 12)
			if after := g.Query(sql); !slices.Equal(before.Rows, after.Rows) {
				t.Fatalf("%s\nchanged by %v from %v to %v", sql, unlisted, before.Rows, after.Rows)
			}
		}
		if narrowed < queries/3 {
			t.Errorf("only %d of %d queries left a source unlisted", narrowed, queries)
		}
	})
}

var generatorSources = []string{"a", "b", "c", "d"}

type queryGenerator struct {
	r *rand.Rand
	*harness
}

func (g queryGenerator) sendAnything(sources []string, rows int) {
	var parts []string
	for _, table := range []string{"owned", "log", "shared"} {
		text := ""
		for range rows {
			row := map[string]any{
				"src": dbtest.Pick(g.r, sources...), "peer": dbtest.Pick[any](g.r, nil, "a", "b", "c", "d"),
				"k": g.r.IntN(3), "n": dbtest.Pick[any](g.r, nil, 0, 1, 2),
			}
			if table != "log" && g.r.IntN(3) == 0 {
				row["_op"] = "delete"
			}
			text += dbtest.JSON(row) + "\n"
		}
		parts = append(parts, table, text)
	}
	g.Send(db.UploadOptions{Quarantine: true}, parts...)
}

func (g queryGenerator) randomQuery() string {
	var from, terms []string
	n := 1 + g.r.IntN(3)
	for i := range n {
		from = append(from,
			fmt.Sprintf("%s t%d", dbtest.Pick(g.r, "owned", "owned", "owned", "log", "log", "shared"), i))
		anchor := fmt.Sprintf("t%d.src = ", i)
		if i > 0 && g.r.IntN(3) > 0 {
			terms = append(terms, anchor+fmt.Sprintf("t%d.%s", g.r.IntN(i), dbtest.Pick(g.r, "peer", "src")))
		} else if g.r.IntN(4) > 0 {
			terms = append(terms, anchor+dbtest.Pick(g.r, "'a'", "'b'"))
		}
	}
	return "FROM " + strings.Join(from, ", ") + " WHERE " + strings.Join(append(terms, g.condition(n, 2)), " AND ") +
		" ORDER BY ALL"
}

func (g queryGenerator) condition(tables, depth int) string {
	if depth > 0 && g.r.IntN(2) == 0 {
		return fmt.Sprintf("%s(%s %s %s)", dbtest.Pick(g.r, "", "NOT "), g.condition(tables, depth-1),
			dbtest.Pick(g.r, "AND", "OR"), g.condition(tables, depth-1))
	}
	columns, constants := []string{"src", "peer"}, []string{"'a'", "'b'", "'c'", "'a'", "'b'", "NULL"}
	if g.r.IntN(2) == 0 {
		columns, constants = []string{"k", "n"}, []string{"0", "1", "2", "1.5", "'1'", "NULL"}
	}
	column := func() string { return fmt.Sprintf("t%d.%s", g.r.IntN(tables), dbtest.Pick(g.r, columns...)) }
	not := dbtest.Pick(g.r, "", "NOT ")
	switch g.r.IntN(6) {
	case 0:
		return column() + " IS " + not + "NULL"
	case 1:
		return fmt.Sprintf("%s %sIN (%s, %s)",
			column(), not, dbtest.Pick(g.r, constants...), dbtest.Pick(g.r, constants...))
	case 2:
		return fmt.Sprintf("%s %sBETWEEN %s AND %s",
			column(), not, dbtest.Pick(g.r, constants...), dbtest.Pick(g.r, constants...))
	}
	return column() + dbtest.Pick(g.r, " = ", " = ", " <> ", " < ", " >= ") +
		dbtest.Pick(g.r, column(), dbtest.Pick(g.r, constants...), "coalesce("+column()+", "+constants[0]+")")
}
