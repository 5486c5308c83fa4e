package db_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

var modelFilters = map[string]func(plainRow) bool{
	"true":                    func(plainRow) bool { return true },
	"k >= 0":                  func(plainRow) bool { return true },
	"v = 'x'":                 func(row plainRow) bool { return row["v"] == "x" },
	"k = 3":                   func(row plainRow) bool { return row["k"] == 3 },
	"src IN ('a', 'c')":       func(row plainRow) bool { return row["src"] == "a" || row["src"] == "c" },
	`"at" IS NULL`:            func(row plainRow) bool { return row["at"] == nil },
	"_seq > 100":              func(row plainRow) bool { return row["_seq"].(int) > 100 },
	"matches(v, 'X OR lon*')": func(row plainRow) bool { return row["v"] != nil && row["v"] != "" && row["v"] != "y" },
	"matches(v, 'NOT x')":     func(row plainRow) bool { return row["v"] != nil && row["v"] != "x" },
}

// checkLate holds an upload's receipt and revisions to the times of its rows, by source and table.
func (m *model) checkLate(w world, times map[string]map[string][]recency.Instant, receipt db.Receipt) {
	var want []string
	var total int64
	for source, tables := range times {
		for table, all := range tables {
			highest := orNever(w.source(source).highest, table)
			var late []recency.Instant
			for _, at := range all {
				reported := at < orNever(m.claimed, [2]string{source, table})
				switch {
				case at >= highest && reported:
					m.T.Errorf("a row of %s at %v is not late, though a report on %s was past it",
						source, at.Time(), table)
				case at >= highest:
					m.seen["in time"]++
				default:
					if late = append(late, at); reported {
						m.seen["late after a report"]++
					}
				}
			}
			if total += int64(len(late)); late != nil {
				want = append(want, dbtest.JSON([]any{source, table, len(late), slices.Min(late), slices.Max(late)}))
			}
		}
	}
	if receipt.Late != total {
		m.T.Errorf("upload %d has %d late rows, want %d", receipt.Seq, receipt.Late, total)
	}
	if m.r.IntN(4) == 0 {
		got := m.Query(fmt.Sprint("SELECT source, table_name, rows, epoch_us(earliest), "+
			"epoch_us(latest) FROM hitherto.revisions WHERE seq = ", receipt.Seq)).Rows
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			m.T.Errorf("the revisions of upload %d\n got %v\nwant %v", receipt.Seq, got, want)
		}
	}
}

// checkRecency holds the report on one table to the sources that are its own, and remembers what it has claimed.
func (m *model) checkRecency(table string) {
	a, err := m.Try(query.Request{
		SQL: "SELECT count(*) FROM " + table, Report: dbtest.ListAll, MaxStaleness: dbtest.Pick(m.r, 0, 0, time.Hour),
	})
	m.Must(err)
	w, r := m.history[a.Answer.Snapshot.Seq], a.Answer.Report
	want := w.recencies(table)
	got, others := a.Listed(), len(w.recencies(allTables))-len(want)
	if !maps.Equal(got, want) || r.Others != others {
		m.T.Errorf("recency in %s at seq %d\n got %v and %d others\nwant %v and %d",
			table, a.Answer.Snapshot.Seq, got, r.Others, want, others)
	}
	m.seen["others"] += r.Others
	for source, at := range a.Listed() {
		if raise(m.claimed, [2]string{source, table}, at); at < r.Stalest.Recency {
			m.T.Errorf("the report is complete through %v, but %s only through %v", r.Stalest.Recency, source, at)
		}
	}
}

// check reads one or two tables in a query, and lets the pipeline move before it reads the rows.
func (m *model) check() {
	var selects []string
	tables := slices.Compact([]string{dbtest.Pick(m.r, modelTableNames...), dbtest.Pick(m.r, modelTableNames...)})
	filter := dbtest.Pick(m.r, slices.Sorted(maps.Keys(modelFilters))...)
	for _, name := range tables {
		columns := `"` + strings.Join(m.head().tables[name].columns, `", "`) + `"`
		selects = append(selects,
			fmt.Sprintf("SELECT row('%s', %s, _seq) AS r FROM %[1]s WHERE %[3]s", name, columns, filter))
	}
	// The tables differ in width, so each gets a cell that lists its rows.
	sql := "SELECT (SELECT list(r) FROM (" + strings.Join(selects, ")), (SELECT list(r) FROM (") + "))"
	request := query.Request{
		SQL: sql, Report: report.Options{Mode: report.All, List: -1},
		MaxStaleness:  dbtest.Pick(m.r, 0, time.Second, 5*time.Second, 30*time.Second, time.Hour),
		TargetLatency: dbtest.Pick(m.r, 0, 0, time.Microsecond, 10*time.Millisecond),
		After:         dbtest.Pick(m.r, 0, m.Seq()-schema.Seq(m.r.IntN(min(30, len(m.history))))),
	}
	request.Unpruned = m.r.IntN(4) == 0
	if m.seen["query"]++; m.seen["query"]%4 == 0 { // which then reads unsorted rows from the log
		m.disk.SetSpace(inReserve)
	}
	result, err := m.Exec(m.T.Context(), request, 0)
	m.disk.SetSpace(nil)
	m.Must(err)
	if m.r.IntN(8) == 0 {
		m.step()
	}
	a, err := dbtest.Drain(result)
	m.Must(err)

	w := m.checkSnapshot(request, a.Answer.Snapshot)
	var want []string
	for _, name := range tables {
		t := w.tables[name]
		for _, row := range t.rows {
			if modelFilters[filter](row) {
				want = append(want,
					fmt.Sprintf(`["%s",%s`, name, t.values(row, append(slices.Clip(t.columns), "_seq"))[1:]))
			}
		}
	}
	if got := innerRows(a.Rows[0]); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		m.T.Errorf("%s at seq %d\n got %v\nwant %v",
			sql, a.Answer.Snapshot.Seq, got, slices.Sorted(slices.Values(want)))
	}
	if got, want := a.Listed(), w.recencies(allTables); !maps.Equal(got, want) {
		m.T.Errorf("recency at seq %d\n got %v\nwant %v", a.Answer.Snapshot.Seq, got, want)
	}
	if a.Answer.Stats.Indexed {
		m.seen["indexed"]++
	}
	files := a.Answer.Stats.Files
	for stage, n := range map[string]int{
		"unsorted": files.Unsorted, "sorted": files.Sorted, "merged": files.Merged, "authority": files.Authority,
	} {
		m.seen[stage] += n
	}
}

// checkLookup asks for a few rows twice, so that there is a plan, and then in a form that the engine takes,
// with no index.
func (m *model) checkLookup() {
	name, source, k := dbtest.Pick(m.r, modelTableNames...), dbtest.Pick(m.r, modelSources...), m.r.IntN(26)-1
	where := dbtest.Pick(m.r, "src = %[1]s AND k = %[2]d", "k = %[2]d", "src = %[1]s",
		"k BETWEEN %[2]d AND 20 AND v <> 'x'", "src = %[1]s AND %[2]d < k", "src > %[1]s AND k <= %[2]d AND k > 3",
		"under(src, %[1]s)", "matches(v, 'É OR y') AND k > %[2]d", "matches(v, 'NOT y') AND src = %[1]s")
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE ", dbtest.Pick(m.r, "*", "_seq, v", "count(*)"), name) +
		fmt.Sprintf(where, schema.QuoteText(source), k)
	m.Query(sql)
	got, want := m.Query(sql), m.Query(strings.Replace(sql, "matches(v", "matches(v || ''", 1)+" AND true")
	slices.Sort(want.Rows)
	if !slices.Equal(slices.Sorted(slices.Values(got.Rows)), want.Rows) ||
		!slices.Equal(got.Answer.Columns, want.Answer.Columns) ||
		!maps.Equal(got.Listed(), want.Listed()) || want.Answer.Stats.LookedUp {
		m.T.Errorf("%s at seq %d\n got %v, %v\nwant %v, %v",
			sql, m.Seq(), got.Rows, got.Listed(), want.Rows, want.Listed())
	}
	if got.Answer.Stats.LookedUp {
		m.seen["lookup"] += len(got.Rows)
	}
}

func innerRows(row string) (rows []string) {
	var cells [][]json.RawMessage
	if err := json.Unmarshal([]byte(row), &cells); err != nil {
		panic(err)
	}
	for _, inner := range slices.Concat(cells...) {
		rows = append(rows, string(inner))
	}
	slices.Sort(rows)
	return rows
}

func (m *model) checkSnapshot(request query.Request, s query.Snapshot) world {
	asOf := m.Now()
	if int(s.Seq)+1 < len(m.history) {
		asOf = m.history[s.Seq+1].acknowledged
		m.seen["stale"]++
	}
	if s.Seq < request.After || m.Now().Sub(asOf) > request.MaxStaleness || !s.AsOf.Equal(asOf) ||
		s.Staleness != m.Now().Sub(asOf) {
		m.T.Errorf("%+v gave %+v, which should be as of %v", request, s, asOf)
	}
	return m.history[s.Seq]
}

// checkBackup compares a restored copy with the original, whose answers have proved right.
func (m *model) checkBackup() {
	restored, _ := m.restore(m.backup())
	for _, name := range modelTableNames {
		sql := "SELECT _seq, * FROM " + name
		got, want := restored.Query(sql), m.Query(sql)
		slices.Sort(got.Rows)
		slices.Sort(want.Rows)
		if !slices.Equal(got.Rows, want.Rows) || !maps.Equal(got.Listed(), want.Listed()) {
			m.T.Errorf("restored, %s has %v as of %v, want %v as of %v",
				name, got.Rows, got.Listed(), want.Rows, want.Listed())
		}
	}
}

func isOfHiddenTable(file string) bool {
	return strings.HasPrefix(file, fmt.Sprintf("t%d_", schema.Streams.ID)) ||
		strings.HasPrefix(file, fmt.Sprintf("t%d_", schema.Deletes.ID))
}

// checkNothingIsLeftOver folds everything, after which only authority files may remain.
func (m *model) checkNothingIsLeftOver() {
	m.Flush(manifest.Authority)
	files := m.Query("SELECT file FROM hitherto.storage WHERE table_name <> 'hitherto.sources'").Rows
	if m.Peer != nil {
		m.checkBucketComesToHold(files)
		return
	}
	m.Shut() // waits for any marking in the background, whose view holds files
	var found []string
	for _, dir := range []string{"log", "scratch", "tables"} {
		entries, err := os.ReadDir(filepath.Join(m.Dir, dir))
		m.Must(err)
		for _, e := range entries {
			name, isCopy := strings.CutSuffix(e.Name(), ".copy") // which must go with its file
			if !isOfHiddenTable(name) && (!isCopy || !slices.Contains(files, dbtest.JSON([]string{name}))) {
				found = append(found, dbtest.JSON([]string{e.Name()}))
			}
		}
	}
	if slices.Sort(files); !slices.Equal(found, files) {
		m.T.Errorf("the directory holds %v, want %v", found, files)
	}
}
