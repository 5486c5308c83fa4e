package query_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

var (
	finalQueries = flag.Int("final-queries", 200, "how many random queries the test of final answers tries")
	finalSeed    = flag.Uint64("final-seed", 1, "its seed")
)

const (
	queriesPerWorld = 25
	// The brute force for timidity takes as long as all the rest, so it gets only a fifth of a long run.
	forcedQueries = 1000
)

var timedSources = []string{"a", "b", "c"}

var timedTables = [][2]string{
	{"logs", ""}, {"errs", ""}, {"gauges", ", PRIMARY KEY (src, time)"}, {"claims", ", PRIMARY KEY (n, time)"},
	{"state", ", PRIMARY KEY (src)"},
}

// The clocks of one of the timedZones change at each of these but the last.
var timedAnchors = []string{
	"2025-11-02T06:00:00Z", "2025-03-09T07:00:00Z", "2025-10-04T15:30:00Z", "2025-04-05T15:00:00Z",
	"2025-11-02T05:00:00Z", "2025-03-09T05:00:00Z", "2025-07-01T00:00:00Z",
}

// timedWorld is a database in which each source has got to some time in each table.
type timedWorld struct {
	*harness
	timedGenerator
	// grid has the times of rows.
	grid    []time.Time
	recency map[recency.Pair]time.Time
}

func newTimedWorld(t *testing.T, seed uint64) *timedWorld {
	options := db.Options{Query: query.Options{MemoryBytes: enginetest.OneThread}}
	w := &timedWorld{harness: open(t, options, "CREATE TABLE racks (src TEXT, rack TEXT)",
		"INSERT INTO racks VALUES ('a', 'left'), ('b', 'left'), ('b', 'right')")}
	w.r = rand.New(rand.NewPCG(seed, 0))
	w.SetClock(dbtest.Instant("2026-01-01T00:00:00Z").Time())
	return w
}

// shuffle starts again, at another time.
func (w *timedWorld) shuffle() {
	anchor := dbtest.Instant(w.pick(timedAnchors...)).Time()
	step := dbtest.Pick(w.r, 30*time.Minute, 30*time.Minute, 2*time.Hour, 11*time.Hour)
	w.grid, w.recency = nil, map[recency.Pair]time.Time{}
	for i := -7; i <= 7; i++ {
		w.grid = append(w.grid, anchor.Add(time.Duration(i)*step))
	}
	w.times, w.zone = w.grid[:10], w.pick(timedZones...)
	for _, t := range timedTables {
		for _, source := range timedSources {
			w.recency[recency.Pair{Source: source, Table: t[0]}] =
				dbtest.Pick(w.r, w.grid[5:12]...).Add(dbtest.Pick(w.r, 0, 0, time.Microsecond))
		}
	}
	w.fill(100)
}

// fill makes the tables anew, with rows for one of some percents of the times up to each recency.
func (w *timedWorld) fill(percents ...int) {
	for _, t := range timedTables {
		percent := dbtest.Pick(w.r, percents...)
		w.Run("DROP TABLE IF EXISTS "+t[0],
			"CREATE TABLE "+t[0]+" (src TEXT, time TIMESTAMPTZ, n BIGINT"+t[1]+") WITH (source = 'src', time = 'time')")
		for _, source := range timedSources {
			pair := recency.Pair{Source: source, Table: t[0]}
			w.send(pair, slices.DeleteFunc(slices.Clone(w.grid), func(t time.Time) bool {
				return w.recency[pair].Before(t) || !w.chance(percent)
			}), 0, "")
		}
	}
}

// send has a source write rows, and returns how many were late. It promises what it did before.
func (w *timedWorld) send(by recency.Pair, times []time.Time, least int, op string) int64 {
	var rows strings.Builder
	for _, t := range times {
		fmt.Fprintf(&rows, `{"time": %q, "n": %d%s}`+"\n", t.Format(time.RFC3339Nano), least+w.r.IntN(2), op)
	}
	if by.Table == "logs" || by.Table == "errs" {
		fmt.Fprintln(&rows, `{"n": 1}`)
	}
	options := db.UploadOptions{Source: by.Source, Through: new(recency.At(w.recency[by])), Tables: []string{by.Table}}
	return w.Send(options, by.Table, rows.String()).Late
}

// future has every source send rows for every time from its recency on. Some of those with keys are deletes.
func (w *timedWorld) future() {
	for _, t := range timedTables {
		for _, source := range timedSources {
			pair, op := recency.Pair{Source: source, Table: t[0]}, ""
			if t[1] != "" && w.chance(15) {
				op = `, "_op": "delete"`
			}
			times := append(slices.DeleteFunc(slices.Clone(w.grid), w.recency[pair].After), w.recency[pair])
			if late := w.send(pair, times, w.r.IntN(2), op); late > 0 {
				w.T.Fatalf("%d rows of the future are late", late)
			}
		}
	}
}

// past has them send late rows.
func (w *timedWorld) past() {
	for _, t := range timedTables {
		for _, source := range timedSources {
			w.send(recency.Pair{Source: source, Table: t[0]}, w.grid, 1, "")
		}
	}
}

// claim is what has been said of a query.
type claim struct {
	timedQuery
	rows  []string
	final bool
	// shares speaks of the rows of a query that is not grouped.
	shares            *report.Shares
	changed, mistaken bool
}

// ask takes the verdict from the query as a mistake would see it.
func (w *timedWorld) ask(q timedQuery, mistake func(*query.Request)) *claim {
	result, err := w.Exec(w.T.Context(), q.Request, 0)
	if err != nil {
		w.T.Fatalf("%v: %v", q, err)
	}
	c := &claim{timedQuery: q, final: result.Answer.Report.Final}
	if !q.grouped {
		c.shares, err = result.Answer.RowShares(w.T.Context())
	}
	a, drainErr := dbtest.Drain(result)
	w.Must(cmp.Or(err, drainErr))
	if c.rows = a.Rows; mistake != nil {
		mistake(&q.Request)
		c.final, c.mistaken = w.ask(q, nil).final, true
	}
	return c
}

func (w *timedWorld) rowsNow(c *claim) []string {
	request := c.Request
	request.SQL = strings.Replace(request.SQL, "completeness()", "2", 1)
	request.Report.Mode, request.Unpruned = report.Off, true
	a, err := w.Try(request)
	if err != nil {
		w.T.Fatalf("%v: %v", c, err)
	}
	return a.Rows
}

// isFinal reports whether a row was said to be, or would have been.
func (c *claim) isFinal(row string) bool {
	if c.grouped {
		return strings.HasSuffix(row, ",1]")
	}
	var cells []any
	if err := json.Unmarshal([]byte(row), &cells); err != nil {
		panic(err)
	}
	var values []schema.Value
	for _, key := range c.shares.Keys() {
		v, _ := schema.StringLiteralIn(fmt.Sprint(cells[key.Item]), key.Type, nil)
		if cells[key.Item] == nil {
			v = schema.Value{}
		}
		values = append(values, v)
	}
	return c.shares.Of(values) == 1
}

func (c *claim) finalRows() []string {
	return slices.DeleteFunc(slices.Clone(c.rows), func(row string) bool { return !c.isFinal(row) })
}

// plain returns rows without their completeness(), sorted.
func (c *claim) plain(rows []string) []string {
	rows = slices.Clone(rows)
	for i := 0; c.grouped && i < len(rows); i++ {
		rows[i] = rows[i][:strings.LastIndex(rows[i], ",")]
	}
	slices.Sort(rows)
	return rows
}

// broken describes how the rows break the claim, or returns "".
func (c *claim) broken(now []string) string {
	c.changed = !slices.Equal(c.plain(c.rows), c.plain(now))
	was, is := c.plain(c.finalRows()), c.plain(now)
	if c.grouped { // of which rows that are new say nothing
		is = slices.DeleteFunc(is, func(row string) bool { return !slices.Contains(was, row) })
		was, is = slices.Compact(was), slices.Compact(is)
	} else {
		is = slices.DeleteFunc(is, func(row string) bool { return !c.isFinal(row) })
	}
	switch {
	case c.final && c.changed:
		return fmt.Sprintf("%v\nwas final with %v\nand now has %v", c, c.rows, now)
	case c.final && !c.mistaken && c.grouped && len(c.finalRows()) < len(c.rows):
		return fmt.Sprintf("%v\nis final, and has incomplete rows: %v", c, c.rows)
	case !slices.Equal(was, is):
		return fmt.Sprintf("%v\nhad the final rows %v\nand now has %v", c, was, is)
	}
	return ""
}

// finality counts queries and rows.
type finality struct{ queries, calledFinal, foundByTime, missedByTime, finalRows int }

// play tries some queries in a new world, and returns the first claim that is broken.
func (w *timedWorld) play(count *finality, wanted *regexp.Regexp, mistake func(*query.Request)) string {
	w.shuffle()
	var claims []*claim
	for len(claims) < queriesPerWorld {
		q := w.query()
		if wanted == nil || wanted.MatchString(q.SQL) {
			claims = append(claims, w.ask(q, mistake))
		}
	}
	w.future()
	forced := count.queries%(5*forcedQueries) < forcedQueries && mistake == nil
	for _, c := range claims {
		switch count.queries++; {
		case c.final:
			count.calledFinal++
		case forced || len(c.finalRows()) > 0:
			count.finalRows += len(c.finalRows())
		default:
			continue
		}
		if broken := c.broken(w.rowsNow(c)); broken != "" {
			return fmt.Sprintf("%s\nwith %v", broken, w.recency)
		}
	}
	if forced {
		w.tally(count, claims)
	}
	return ""
}

// tally takes an answer for final by its times if late rows change it, and others do not.
// One that was not called final may have stayed as it was by luck, so it is also tried with other rows, at more times.
func (w *timedWorld) tally(count *finality, claims []*claim) {
	var missed []*claim
	w.past()
	for _, c := range claims {
		switch {
		case c.changed || strings.Contains(c.SQL, "state"): // whose times are no bound
		case slices.Equal(c.plain(c.rows), c.plain(w.rowsNow(c))):
		case c.final:
			count.foundByTime++
		default:
			missed = append(missed, c)
		}
	}
	for i := 0; i < 12 && len(missed) > 0; i++ {
		for range 2 {
			w.grid = append(w.grid, w.grid[0].Add(w.grid[14].Sub(w.grid[0])/84*time.Duration(w.r.IntN(84))))
		}
		w.fill(0, 10, 50, 100, 100)
		for _, c := range missed {
			c.rows = w.rowsNow(c)
		}
		w.future()
		missed = slices.DeleteFunc(missed, func(c *claim) bool {
			return !slices.Equal(c.plain(c.rows), c.plain(w.rowsNow(c)))
		})
	}
	for _, c := range missed {
		w.T.Log("not called final:", c)
	}
	count.missedByTime += len(missed)
}

func TestFinalAnswersDoNotChange(t *testing.T) {
	dbtest.Parallel(t)
	w, count := newTimedWorld(t, *finalSeed), finality{}
	for count.queries < *finalQueries {
		if broken := w.play(&count, nil, nil); broken != "" {
			t.Fatalf("after %d queries: %s", count.queries, broken)
		}
	}
	t.Logf("%+v", count)
	if count.calledFinal < count.queries/5 || count.finalRows < count.queries {
		t.Error("so few claims prove too little")
	}
	sample := float64(count.foundByTime + count.missedByTime)
	allowed := 0.05 * sample
	if sample < 1000 { // too few to tell 95% from what is two standard errors below
		allowed += 2 * math.Sqrt(0.95*allowed)
	}
	if float64(count.missedByTime) > allowed {
		t.Error("under 95% of the answers that are final by their times are called so")
	}
}

// TestFinalityCatchesMistakes shows that the test above can fail.
func TestFinalityCatchesMistakes(t *testing.T) {
	dbtest.Parallel(t)
	for mistaken, plain := range map[string]string{
		`^(.* WHERE t\d+\.time) <= ('[^']*')$`: "$1 < $2", `\bstate\b`: "gauges",
		`date_trunc\('day', (t\d+\.time)\) <`: "$1 <",
	} {
		// Any seed catches each within a few worlds, and this one in the first.
		w, pattern, broken := newTimedWorld(t, 2), regexp.MustCompile(mistaken), ""
		for count := (finality{}); broken == "" && count.queries < 1000; {
			broken = w.play(&count, pattern, func(r *query.Request) { r.SQL = pattern.ReplaceAllString(r.SQL, plain) })
		}
		if !strings.Contains(broken, "was final") {
			t.Errorf("%s as %s was not caught: %s", mistaken, plain, broken)
		}
	}
}
