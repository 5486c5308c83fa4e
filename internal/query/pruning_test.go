package query_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// timeline uploads rows whose times go on through a change of the clocks, some of them late, and keeps them in maps.
type timeline struct {
	*harness
	r   *rand.Rand
	now time.Time
	// rows has each table's values of v, which are all different, by their keys.
	rows   map[string]map[string]int
	serial int
}

var timelineTables = map[string]string{
	"log":     ") WITH (source = 'host', time = 'ts')",
	"ordered": ") WITH (source = 'host', time = 'ts', order = 'k, host')",
	"timed":   ") WITH (time = 'ts')",
	"series":  ", PRIMARY KEY (host, ts)) WITH (source = 'host', time = 'ts')",
	"state":   ", PRIMARY KEY (k, host)) WITH (source = 'host')",
}

var timelineNames = slices.Sorted(maps.Keys(timelineTables))

func (l *timeline) host() string { return fmt.Sprintf("h%02d", l.r.IntN(12)) }

// gauge returns values whose sums are exact in any order.
func (l *timeline) gauge() string {
	if l.r.IntN(1000) == 0 {
		return dbtest.Pick(l.r, "NaN", "Infinity", "-Infinity")
	}
	return dbtest.Pick(l.r, "", fmt.Sprint(l.r.IntN(9)-4), fmt.Sprint(float64(l.r.IntN(99))/4))
}

// past returns a time up to so many minutes ago.
func (l *timeline) past(minutes int) time.Time {
	return l.now.Add(-time.Duration(l.r.IntN(minutes)) * time.Minute)
}

func (l *timeline) upload(name string) {
	csv := "host,ts,k,v,f,_op\n"
	for range 1 + l.r.IntN(60) {
		host, k, op := l.host(), l.r.IntN(9), ""
		at := l.past(dbtest.Pick(l.r, 5, 5, 5, 5, 5, 5, 60, 3000)).Format(time.RFC3339)
		l.serial++
		key := map[string]string{"series": host + at, "state": fmt.Sprint(host, k)}[name]
		switch {
		case key != "" && l.r.IntN(8) == 0:
			op = "delete"
			delete(l.rows[name], key)
		case key != "":
			l.rows[name][key] = l.serial
		default:
			l.rows[name][fmt.Sprint(l.serial)] = l.serial
		}
		if name != "series" && l.r.IntN(30) == 0 {
			at = ""
		}
		csv += fmt.Sprintf("%s,%s,%d,%d,%s,%s\n", host, at, k, l.serial, l.gauge(), op)
	}
	l.Send(db.UploadOptions{}, name, csv)
}

func (l *timeline) instant() string {
	at := l.past(dbtest.Pick(l.r, 20, 600, 3000))
	return dbtest.Pick(l.r, at.Format("'2006-01-02 15:04:05'"), at.Format("'2006-01-02T15:04:05Z'"),
		at.Format("TIMESTAMP '2006-01-02 15:04'"), at.Format("DATE '2006-01-02'"), at.Format("'2006-01-02'"),
		at.Format("TIMESTAMPTZ '2006-01-02 15:04:05-03'")+" + INTERVAL 1 DAY",
		at.Format("'2006-01-02 15:04:05Z'::TIMESTAMPTZ")+" - INTERVAL '90 minutes'", "NULL")
}

func (l *timeline) condition(alias string, depth int) string {
	if depth > 0 && l.r.IntN(4) > 0 {
		return fmt.Sprintf(dbtest.Pick(l.r, "(%s AND %s)", "(%s AND %s)", "(%s OR %s)", "NOT (%s OR %s)"),
			l.condition(alias, depth-1), l.condition(alias, depth-1))
	}
	op := dbtest.Pick(l.r, "=", "<", "<=", ">", ">=", "<>", "IS DISTINCT FROM")
	return alias + dbtest.Pick(l.r, "ts "+op+" "+l.instant(), "ts "+op+" "+l.instant(),
		"ts BETWEEN "+l.instant()+" AND "+l.instant(), "ts IS NULL", "ts IS NOT NULL",
		"host = '"+l.host()+"'", "host "+op+" '"+l.host()+"'", "host IN ('"+l.host()+"', '"+l.host()+"', NULL)",
		"host NOT IN ('"+l.host()+"')", "host LIKE '"+dbtest.Pick(l.r, "h0%", "h1_", "%3", "h04")+"'",
		fmt.Sprint("k ", op, " ", l.r.IntN(9)), fmt.Sprint("v % 3 ", op, " 1"),
		fmt.Sprint("f ", op, dbtest.Pick(l.r, " 0", " -2", " 7.25", " -0.0")), "k "+op+" "+alias+"v")
}

func (l *timeline) query() string {
	a, b := dbtest.Pick(l.r, timelineNames...), dbtest.Pick(l.r, timelineNames...)
	plain := "SELECT v, _seq, ts FROM " + a + " WHERE " + l.condition("", 2)
	return dbtest.Pick(l.r, plain, plain,
		"SELECT count(*) FROM "+a+" WHERE host = '"+l.host()+"' AND "+l.condition("", 1),
		fmt.Sprintf("SELECT count(*), sum(a.v), sum(b.v) FROM %s a %s JOIN %s b ON a.v %% 50 = b.v %% 50 AND %s "+
			"WHERE %s",
			a, dbtest.Pick(l.r, "", "LEFT", "RIGHT", "FULL"), b, l.condition(dbtest.Pick(l.r, "a.", "b."), 1),
			l.condition(dbtest.Pick(l.r, "a.", "b."), 1)),
		fmt.Sprintf("SELECT v FROM (FROM %s WHERE %s UNION ALL FROM %s) WHERE %s",
			a, l.condition("", 1), b, l.condition("", 1)),
		fmt.Sprintf("SELECT v FROM (FROM %s ORDER BY v LIMIT 100) WHERE %s", a, l.condition("", 1)))
}

// series returns a query that package series may take, in an order that leaves no ties.
func (l *timeline) series() string {
	bucket := dbtest.Pick(l.r, "date_trunc('hour', ts)", "date_trunc('DAY', ts)", "date_trunc('week', ts)",
		"time_bucket(INTERVAL '7 minutes', ts)", "time_bucket(INTERVAL 2 DAY, ts)")
	values := dbtest.Pick(l.r, "count(*), sum(v), avg(f)", "min(f), max(f), count(f), sum(f)",
		"min(ts), max(k), avg(k)")
	from := " FROM " + dbtest.Pick(l.r, timelineNames...) + " WHERE " + l.condition("", l.r.IntN(3))
	direction := dbtest.Pick(l.r, "", " DESC", " DESC", " DESC NULLS FIRST", " NULLS FIRST")
	return dbtest.Pick(l.r, "SELECT "+values+from,
		"SELECT "+bucket+" AS b, "+values+from+" GROUP BY b ORDER BY b"+direction+" LIMIT 3",
		"SELECT "+bucket+" AS ts, "+values+from+" GROUP BY 1 ORDER BY ts"+direction,
		"SELECT host, "+values+", "+bucket+from+" GROUP BY ALL ORDER BY "+bucket+direction+", 1 LIMIT 20",
		"SELECT k, host, "+values+from+" GROUP BY host, k ORDER BY host"+direction+", k",
		"SELECT k, "+bucket+", "+values+from+" GROUP BY 1, 2 ORDER BY 3"+direction+", 1, 2 LIMIT 4",
		"SELECT round(avg(f), 1) AS f, sum(v)::TEXT, count(*) + 1"+from,
		"SELECT host, max(v) - min(v) AS v"+from+" GROUP BY ALL HAVING count(f) > 1 ORDER BY v"+direction+", host",
		"SELECT epoch("+bucket+") AS e, sum(sum(k)) OVER (ORDER BY "+bucket+")"+from+" GROUP BY "+bucket+" ORDER BY e",
		"SELECT *"+from+" ORDER BY f"+direction+", v LIMIT 40")
}

// last returns a query for the last rows, or one that only looks like that.
func (l *timeline) last() string {
	from := " FROM " + dbtest.Pick(l.r, "log", "series", "series", "ordered", "timed") +
		dbtest.Pick(l.r, "", "", "", " WHERE k < 4", " WHERE "+l.condition("", 1))
	by := dbtest.Pick(l.r, "host", "host", "k", "host, k")
	newest := "ts" + dbtest.Pick(l.r, " DESC", " DESC NULLS FIRST", "")
	rank := "row_number() OVER (PARTITION BY " + by + " ORDER BY " + newest + ", v)"
	first := dbtest.Pick(l.r, " = 1", " = 1", " = 1", " = 2")
	return dbtest.Pick(l.r, "SELECT DISTINCT ON ("+by+") *"+from+" ORDER BY "+by+", "+newest+", v",
		"SELECT "+by+", max(ts), arg_max(host, ts) IS NULL, arg_max(f, ts) IS NULL"+
			dbtest.Pick(l.r, "", "", ", count(*)")+from+" GROUP BY "+by+" ORDER BY ALL",
		"SELECT v"+from+" QUALIFY "+rank+first+" ORDER BY v",
		"SELECT v FROM (SELECT *, "+rank+" AS n"+from+") WHERE f > 0 AND n"+first+" ORDER BY v",
		"WITH r AS (SELECT v, "+rank+" AS n"+from+") SELECT v FROM r WHERE n"+first+" ORDER BY v")
}

// check compares a query's answer with that from all the rows, by the engine alone.
func (l *timeline) check(sql string) query.Stats {
	request := query.Request{SQL: sql, TimeZone: dbtest.Pick(l.r, "", "", "Europe/Berlin", "America/St_Johns")}
	request.Unpruned = true
	whole, err := l.Try(request)
	l.Must(err)
	request.Unpruned = false
	pruned, err := l.Try(request)
	l.Must(err)
	if !strings.Contains(sql, "ORDER BY") || strings.Contains(sql, "LIMIT 100") {
		slices.Sort(pruned.Rows)
		slices.Sort(whole.Rows)
	}
	if !slices.Equal(pruned.Rows, whole.Rows) || !slices.Equal(pruned.Answer.Columns, whole.Answer.Columns) ||
		!maps.Equal(pruned.Listed(), whole.Listed()) || whole.Answer.Stats.Skipped > 0 || whole.Answer.Stats.Series {
		l.T.Fatalf("%s in %q\n got %v\nwant %v", request.SQL, request.TimeZone, pruned.Rows, whole.Rows)
	}
	return pruned.Answer.Stats
}

// TestPruningChangesNoAnswer also holds the rows to plain maps, through every step and some changes of layout.
func TestPruningChangesNoAnswer(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		l := &timeline{r: r, now: time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC), rows: map[string]map[string]int{}}
		l.harness = open(t, db.Options{Store: storage.Options{FileBytes: 2048 << r.IntN(3), SortBytes: 4096}})
		for name, rest := range timelineTables {
			l.Run("CREATE TABLE " + name + " (host TEXT, ts TIMESTAMPTZ, k BIGINT, v BIGINT, f DOUBLE" + rest)
			l.rows[name] = map[string]int{}
		}
		seen := map[string]int64{}
		for round := range 40 {
			l.now = l.now.Add(time.Duration(r.IntN(60)) * time.Minute)
			for _, name := range timelineNames {
				l.upload(name)
			}
			if r.IntN(3) > 0 {
				l.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Sorted, manifest.Merged, manifest.Authority))
			}
			if round%12 == 9 {
				l.Run(dbtest.Pick(r, "ALTER TABLE series SET (order = 'ts, host')", "ALTER TABLE log SET (order = 'v')",
					"ALTER TABLE timed SET (time = '')", "ALTER TABLE ordered SET (order = '')"))
			}
			seen["skipped files"] += l.check(l.query()).Skipped
			seen["files skipped for last rows"] += l.check(l.last()).Skipped
			if l.check(l.series()).Series {
				seen["series queries"]++
			}
			name := dbtest.Pick(r, timelineNames...)
			want := strings.ReplaceAll(fmt.Sprint(slices.Sorted(maps.Values(l.rows[name]))), " ", "] [")
			l.WantRows("SELECT v FROM "+name+" ORDER BY v", strings.Replace(want, "[]", "", 1))
		}
		for _, what := range []string{"skipped files", "files skipped for last rows", "series queries"} {
			if seen[what] < 15 {
				t.Errorf("too few %s to prove much: %v", what, seen)
			}
		}
	})
}

func TestSeriesAveragesLargeIntegersAsTheEngineDoes(t *testing.T) {
	dbtest.Parallel(t)
	l := &timeline{r: rand.New(rand.NewPCG(0, 0))}
	l.harness = open(t, db.Options{}, "CREATE TABLE t (k BIGINT, v BIGINT)",
		"INSERT INTO t SELECT range % 20, 1700000000000000 + range * 7919 % 1013 FROM range(1000)")
	if !l.check("SELECT k, avg(v) FROM t GROUP BY k ORDER BY k").Series {
		t.Error("the engine has answered")
	}
}
