package db_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/report"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/disk/disktest"
	"github.com/hitherto-db/hitherto/internal/store/schedule"
)

const defaultSeeds = 3

var seeds = flag.Uint64("seeds", defaultSeeds, "how many seeds each property test tries")

func forSeeds(t *testing.T, test func(*testing.T, *rand.Rand)) {
	count := *seeds
	if testing.Short() || backends != nil && count == defaultSeeds {
		count = 1
	}
	for seed := range count {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

var modelTables = map[string]struct {
	definition string
	key        []string
	orders     []string
}{
	"owned":     {", PRIMARY KEY (src, k)) WITH (source = 'src', time = 'at', text = 'v')", []string{"src", "k"}, []string{"k, src", "src, k"}},
	"shared":    {", PRIMARY KEY (k)) WITH (source = 'src')", []string{"k"}, nil},
	"log":       {") WITH (source = 'src', time = 'at', text = 'v')", nil, []string{"v, k", "src", ""}},
	"reference": {", PRIMARY KEY (k, src))", []string{"k", "src"}, nil},
}

var (
	modelTableNames = slices.Sorted(maps.Keys(modelTables))
	modelSources    = []string{"a", "b", "c", "d'"}
)

var modelFilters = map[string]func(plainRow) bool{
	"true":                    func(plainRow) bool { return true },
	"k >= 0":                  func(plainRow) bool { return true },
	"v = 'x'":                 func(row plainRow) bool { return row["v"] == "x" },
	"k = 3":                   func(row plainRow) bool { return row["k"] == 3 },
	"_seq > 100":              func(row plainRow) bool { return row["_seq"].(int) > 100 },
	"matches(v, 'X OR lon*')": func(row plainRow) bool { return row["v"] != nil && row["v"] != "" && row["v"] != "y" },
	"matches(v, 'NOT x')":     func(row plainRow) bool { return row["v"] != nil && row["v"] != "x" },
}

// TestModel does random things to a database, and checks that each answer, at any
// staleness, has the rows and the recency that plain maps had at its seq. No row
// from before a recency that a report has given goes uncounted as late.
func TestModel(t *testing.T) {
	testModel(t, (*model).randomSteps, "merged")
}

// TestModelUnderTheScheduler leaves every step to it.
func TestModelUnderTheScheduler(t *testing.T) {
	testModel(t, (*model).schedule, "step for a goal")
}

func testModel(t *testing.T, policy func(*model) schedule.Policy, alsoSeen string) {
	forSeeds(t, func(t *testing.T, r *rand.Rand) {
		m := &model{r: r, policy: policy, history: []world{{}}, batches: map[[2]string]sentBatch{}, seen: map[string]int{}, claimed: map[[2]string]recency.Instant{}}
		m.harness = open(t, db.Options{
			// Tiny limits give small tables many files, sorts that spill, marks, and a reason to be stale.
			Store: store.Options{FS: &m.disk, SortBytes: 1 << r.IntN(12), FileBytes: 256 << r.IntN(4), CacheBytes: 1 << r.IntN(20)},
			Query: query.Options{MarkRows: 1, Leeway: 1},
		})
		for _, name := range modelTableNames {
			m.create(name)
		}
		m.expect("absent", "shared") // who is among the others of the other tables
		for range 400 {
			m.setClock(m.now().Add(time.Duration(1+r.IntN(900_000)) * time.Microsecond))
			if m.peer != nil && r.IntN(4) == 0 {
				m.roam()
			}
			m.act()
			if t.Failed() {
				t.FailNow()
			}
		}
		for _, what := range []string{"stale", "duplicate", "expiry", "authority", "sorted", "unsorted", "lookup", "indexed", "late after a report", "in time", "others", alsoSeen} {
			if m.seen[what] == 0 {
				t.Errorf("no case of %q came up: %v", what, m.seen)
			}
		}
		m.checkBackup()
		m.checkNothingIsLeftOver()
	})
}

type model struct {
	*harness
	r      *rand.Rand
	disk   disktest.FS
	policy func(*model) schedule.Policy
	// history has the world at each seq.
	history []world
	batches map[[2]string]sentBatch
	seen    map[string]int
	// claimed has the highest recency that any report has given to a source in a table.
	claimed map[[2]string]recency.Instant
}

type sentBatch struct {
	options db.UploadOptions
	parts   []string
	seq     schema.Seq
	late    int64
}

func (m *model) act() {
	switch n := m.r.IntN(100); {
	case n < 36:
		m.uploadRows()
	case n < 39:
		m.retry()
	case n < 42:
		m.deleteWhere()
	case n < 45:
		m.redefine(pick(m.r, modelTableNames...))
	case n < 48:
		m.expectOrRetire()
	case n < 50:
		m.reopen()
	case n < 70:
		m.step()
	case n < 80:
		m.check()
		m.checkLookup()
	default:
		m.check()
		m.checkRecency(pick(m.r, sourcedTables...))
	}
}

func (m *model) head() world { return m.history[len(m.history)-1] }

// next adds the world for the upload that was just given seq.
func (m *model) next(seq schema.Seq) world {
	if int(seq) != len(m.history) {
		m.t.Fatalf("got seq %d, want %d", seq, len(m.history))
	}
	w := m.head().clone()
	w.acknowledged = m.now()
	m.history = append(m.history, w)
	return w
}

func (m *model) statement(sql string) world { return m.next(m.query(sql).Receipt.Seq) }

func (m *model) create(name string) {
	w := m.statement("CREATE TABLE " + name + ` (src TEXT, k BIGINT, v TEXT, "at" TIMESTAMPTZ` + modelTables[name].definition)
	w.tables[name] = &plainTable{columns: []string{"src", "k", "v", "at"}, key: modelTables[name].key, rows: map[string]plainRow{}}
	if name == "log" {
		m.retain(40 * time.Second)
	}
}

func (m *model) retain(keep time.Duration) {
	if keep != m.head().tables["log"].retain {
		m.statement(fmt.Sprintf("ALTER TABLE log SET (retain = '%s')", keep)).tables["log"].retain = keep
	}
}

func (m *model) redefine(name string) {
	switch n := m.r.IntN(8); {
	case n == 0:
		m.statement("DROP TABLE " + name).drop(name)
		maps.DeleteFunc(m.claimed, func(key [2]string, _ recency.Instant) bool { return key[1] == name })
		m.create(name)
	case n < 3 && name == "log":
		m.retain(pick(m.r, 10*time.Second, 40*time.Second, time.Hour))
	case n < 4 && modelTables[name].orders != nil:
		sql := fmt.Sprintf("ALTER TABLE %s SET (order = '%s')", name, pick(m.r, modelTables[name].orders...))
		if seq := m.query(sql).Receipt.Seq; int(seq) >= len(m.history) {
			m.next(seq)
		}
	default:
		column := fmt.Sprint("extra", len(m.history))
		t := m.statement("ALTER TABLE " + name + " ADD COLUMN " + column + " DOUBLE").tables[name]
		t.columns = append(t.columns, column)
	}
}

func (m *model) someTime() recency.Instant {
	return recency.At(m.now().Add(time.Duration(m.r.IntN(70)-60) * time.Second))
}

func (m *model) randomRow(table, source string) plainRow {
	row := plainRow{"src": source, "k": m.r.IntN(24)}
	if modelTables[table].key != nil && m.r.IntN(4) == 0 {
		row["_op"] = "delete"
		return row
	}
	for _, column := range m.head().tables[table].columns[2:] {
		switch {
		case m.r.IntN(5) == 0:
		case column == "v":
			row[column] = pick(m.r, "", "x", "y", "a longer text, é")
		case column == "at":
			row[column] = m.someTime().Time()
		default:
			row[column] = float64(m.r.IntN(9)) / 4
		}
	}
	return row
}

func (m *model) randomOptions() db.UploadOptions {
	o := db.UploadOptions{Source: pick(m.r, append([]string{""}, modelSources...)...), Stream: pick(m.r, "", "s1", "s2")}
	o.Through = pick(m.r, nil, nil, new(recency.Never), new(m.someTime()))
	if m.r.IntN(3) == 0 {
		o.Tables = slices.Compact([]string{pick(m.r, sourcedTables...), pick(m.r, sourcedTables...)})
	}
	if o.Stream != "" {
		o.Batch = m.batches[[2]string{o.Source, o.Stream}].options.Batch + 1
		o.Interval = pick(m.r, 0, 0, 0, 0, 0, time.Minute)
	}
	return o
}

func (m *model) uploadRows() {
	o := m.randomOptions()
	var parts []string
	rows := map[string][]plainRow{}
	for range m.r.IntN(3) + pick(m.r, 0, 1, 1) + max(0, 1-len(o.Source)) {
		table, text := pick(m.r, modelTableNames...), ""
		for range 1 + m.r.IntN(pick(m.r, 3, 30)) {
			source := o.Source
			if source == "" {
				source = pick(m.r, modelSources...)
			}
			row := m.randomRow(table, source)
			rows[table], text = append(rows[table], row), text+toJSON(row)+"\n"
		}
		parts = append(parts, table, text)
	}
	if m.r.IntN(12) == 0 {
		_, err := m.upload(o, append(parts, "log", `{"src": "a", "k": 1.5}`)...)
		m.wantRefusal(err, refusal.BadRow, "table log, line 1")
		return
	}
	receipt := m.send(o, parts...)
	m.batches[[2]string{o.Source, o.Stream}] = sentBatch{o, parts, receipt.Seq, receipt.Late}
	m.apply(m.next(receipt.Seq), o, rows, receipt)
}

func (m *model) apply(w world, o db.UploadOptions, rows map[string][]plainRow, receipt db.Receipt) {
	times := map[string]map[string][]recency.Instant{}
	if o.Source != "" {
		times[o.Source] = map[string][]recency.Instant{}
	}
	for table, sent := range rows {
		for _, row := range sent {
			row["_seq"] = len(m.history) - 1
			w.tables[table].put(row)
			source := row["src"].(string)
			if table == "reference" {
				continue
			}
			if times[source] == nil {
				times[source] = map[string][]recency.Instant{}
			}
			its := times[source][table]
			if at, ok := row["at"].(time.Time); ok && table != "shared" {
				its = append(its, recency.At(at))
			}
			times[source][table] = its
		}
	}
	m.checkLate(w, times, receipt)
	through := o.Through
	if through == nil && len(rows) == 0 {
		through = new(recency.At(m.now()))
	}
	for source, its := range times {
		w.source(source).deliver(plainUpload{o.Stream, o.Interval > 0, through, o.Tables, its}, recency.At(m.now()))
	}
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
					m.t.Errorf("a row of %s at %v is not late, though a report on %s was past it", source, at.Time(), table)
				case at >= highest:
					m.seen["in time"]++
				default:
					if late = append(late, at); reported {
						m.seen["late after a report"]++
					}
				}
			}
			if total += int64(len(late)); late != nil {
				want = append(want, toJSON([]any{source, table, len(late), slices.Min(late), slices.Max(late)}))
			}
		}
	}
	if receipt.Late != total {
		m.t.Errorf("upload %d has %d late rows, want %d", receipt.Seq, receipt.Late, total)
	}
	if m.r.IntN(4) == 0 {
		got := m.query(fmt.Sprint("SELECT source, table_name, rows, epoch_us(earliest), epoch_us(latest) FROM hitherto.revisions WHERE seq = ", receipt.Seq)).rows
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			m.t.Errorf("the revisions of upload %d\n got %v\nwant %v", receipt.Seq, got, want)
		}
	}
}

// checkRecency holds the report on one table to the sources that are its own, and remembers what it has claimed.
func (m *model) checkRecency(table string) {
	a, err := m.try(query.Request{SQL: "SELECT count(*) FROM " + table, Report: listAll, MaxStaleness: pick(m.r, 0, 0, time.Hour)})
	m.must(err)
	w, r := m.history[a.Answer.Snapshot.Seq], a.Answer.Report
	want := w.recencies(table)
	if got, others := a.listed(), len(w.recencies(allTables))-len(want); !maps.Equal(got, want) || r.Others != others {
		m.t.Errorf("recency in %s at seq %d\n got %v and %d others\nwant %v and %d", table, a.Answer.Snapshot.Seq, got, r.Others, want, others)
	}
	m.seen["others"] += r.Others
	for source, at := range a.listed() {
		if raise(m.claimed, [2]string{source, table}, at); at < r.Stalest.Recency {
			m.t.Errorf("the report is complete through %v, but %s only through %v", r.Stalest.Recency, source, at)
		}
	}
}

func (m *model) retry() {
	sent, ok := m.batches[[2]string{pick(m.r, modelSources...), pick(m.r, "s1", "s2")}]
	if !ok {
		return
	}
	if receipt := m.send(sent.options, sent.parts...); !receipt.Duplicate || receipt.Seq != sent.seq || receipt.Late != sent.late {
		m.t.Errorf("a retry of upload %d gave %+v", sent.seq, receipt)
	}
	sent.options.Batch += 2
	_, err := m.upload(sent.options, sent.parts...)
	m.wantRefusal(err, refusal.WrongBatch, fmt.Sprint("the last was ", sent.options.Batch-2))
	m.seen["duplicate"]++
}

func (m *model) deleteWhere() {
	table, v := pick(m.r, "owned", "shared", "reference"), pick(m.r, "x", "y")
	w := m.statement(fmt.Sprintf("DELETE FROM %s WHERE v = '%s'", table, v))
	maps.DeleteFunc(w.tables[table].rows, func(_ string, row plainRow) bool { return row["v"] == v })
}

func (m *model) expectOrRetire() {
	name := pick(m.r, append([]string{"late"}, modelSources...)...)
	_, known := m.head().sources[name]
	if known && m.r.IntN(2) == 0 {
		receipt, err := m.Retire(m.t.Context(), []string{name})
		m.must(err)
		m.next(receipt.Seq).source(name).retire()
		return
	}
	m.expect(name, pick(m.r, nil, []string{pick(m.r, sourcedTables...)})...)
}

func (m *model) expect(name string, tables ...string) {
	receipt, err := m.Expect(m.t.Context(), []string{name}, tables...)
	m.must(err)
	s := m.next(receipt.Seq).source(name)
	s.retired, s.forAll = false, s.forAll || tables == nil
	for _, table := range tables {
		s.own[table] = true
	}
	s.noteHighest()
}

// step runs a policy, and follows the expiries that it makes.
func (m *model) step() {
	m.must(m.Pipeline().Advance(m.t.Context(), m.policy(m)))
	for int(m.Seq()) >= len(m.history) {
		m.next(schema.Seq(len(m.history))).tables["log"].expire(m.now())
		m.seen["expiry"]++
	}
}

// schedule is the scheduler, with goals from those that cannot be met to those that need nothing.
func (m *model) schedule() schedule.Policy {
	var goals []schedule.Goal
	for i := range m.r.IntN(4) {
		g := schedule.Goal{Name: fmt.Sprint("g", i), Priority: m.r.IntN(2)}
		g.Tables = slices.Compact([]string{pick(m.r, modelTableNames...), pick(m.r, modelTableNames...)})
		g.MaxStaleness, g.TargetLatency = pick(m.r, 0, 3*time.Second, time.Minute), time.Duration(1+m.r.IntN(12))*time.Millisecond
		goals = append(goals, g)
	}
	m.Pipeline().Declare(goals)
	return func(s schedule.State) []schedule.Step {
		steps := schedule.Default(s)
		for _, step := range steps {
			if strings.HasPrefix(step.Why, "goal") {
				m.seen["step for a goal"]++
			}
		}
		return steps
	}
}

// randomSteps is one round of a random policy, or a real one.
func (m *model) randomSteps() schedule.Policy {
	asked := false
	policy := schedule.Policy(func(s schedule.State) (steps []schedule.Step) {
		if asked {
			return nil
		}
		if asked = true; m.r.IntN(3) > 0 {
			steps = append(steps, schedule.Step{Task: schedule.Task{Kind: schedule.Sort}})
		}
		for _, t := range s.Tables {
			for _, stretch := range t.Stretches {
				updates := stretch.Updates()
				if len(updates) == 0 {
					continue
				}
				from := m.r.IntN(len(updates))
				switch n := m.r.IntN(8); {
				case n == 0 && stretch.First:
					steps = append(steps, schedule.Step{Task: schedule.Task{Kind: schedule.Fold, Table: t.ID}, Runs: stretch.Runs[:len(stretch.Runs)-from], Workers: m.r.IntN(4)})
				case n == 1:
					steps = append(steps, schedule.Step{Task: schedule.Task{Kind: schedule.Merge, Table: t.ID}, Runs: updates[from : from+1+m.r.IntN(len(updates)-from)]})
				}
			}
		}
		return steps
	})
	switch m.r.IntN(16) {
	case 0:
		return m.schedule()
	case 1:
		return schedule.Flush(pick(m.r, catalog.Merged, catalog.Authority), m.Seq())
	case 2, 3, 4:
		return schedule.ExpireOnce()
	}
	return policy
}

// check reads one or two tables in a query, and lets the pipeline move before it reads the rows.
func (m *model) check() {
	var selects []string
	tables := slices.Compact([]string{pick(m.r, modelTableNames...), pick(m.r, modelTableNames...)})
	filter := pick(m.r, slices.Sorted(maps.Keys(modelFilters))...)
	for _, name := range tables {
		columns := `"` + strings.Join(m.head().tables[name].columns, `", "`) + `"`
		selects = append(selects, fmt.Sprintf("SELECT row('%s', %s, _seq) AS r FROM %[1]s WHERE %[3]s", name, columns, filter))
	}
	// The tables differ in width, so each gets a cell that lists its rows.
	sql := "SELECT (SELECT list(r) FROM (" + strings.Join(selects, ")), (SELECT list(r) FROM (") + "))"
	request := query.Request{
		SQL: sql, Report: report.Options{Mode: report.All, List: -1},
		MaxStaleness:  pick(m.r, 0, time.Second, 5*time.Second, 30*time.Second, time.Hour),
		TargetLatency: pick(m.r, 0, 0, time.Microsecond, 10*time.Millisecond),
		After:         pick(m.r, 0, m.Seq()-schema.Seq(m.r.IntN(min(30, len(m.history))))),
	}
	if m.seen["query"]++; m.seen["query"]%4 == 0 { // which then reads unsorted rows from the log
		m.disk.SetSpace(inReserve)
	}
	result, err := m.Exec(m.t.Context(), request, 0)
	m.disk.SetSpace(nil)
	m.must(err)
	if m.r.IntN(8) == 0 {
		m.step()
	}
	a, err := drain(result)
	m.must(err)

	w := m.checkSnapshot(request, a.Answer.Snapshot)
	var want []string
	for _, name := range tables {
		t := w.tables[name]
		for _, row := range t.rows {
			if modelFilters[filter](row) {
				want = append(want, fmt.Sprintf(`["%s",%s`, name, t.values(row, append(slices.Clip(t.columns), "_seq"))[1:]))
			}
		}
	}
	if got := innerRows(a.rows[0]); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		m.t.Errorf("%s at seq %d\n got %v\nwant %v", sql, a.Answer.Snapshot.Seq, got, slices.Sorted(slices.Values(want)))
	}
	if got, want := a.listed(), w.recencies(allTables); !maps.Equal(got, want) {
		m.t.Errorf("recency at seq %d\n got %v\nwant %v", a.Answer.Snapshot.Seq, got, want)
	}
	if a.Answer.Stats.Indexed {
		m.seen["indexed"]++
	}
	files := a.Answer.Stats.Files
	for stage, n := range map[string]int{"unsorted": files.Unsorted, "sorted": files.Sorted, "merged": files.Merged, "authority": files.Authority} {
		m.seen[stage] += n
	}
}

// checkLookup asks for a few rows twice, so that there is a plan, and then in a form that the engine takes, with no index.
func (m *model) checkLookup() {
	name, source, k := pick(m.r, modelTableNames...), pick(m.r, modelSources...), m.r.IntN(26)-1
	where := pick(m.r, "src = %[1]s AND k = %[2]d", "k = %[2]d", "src = %[1]s", "k BETWEEN %[2]d AND 20 AND v <> 'x'", "src = %[1]s AND %[2]d < k", "src > %[1]s AND k <= %[2]d AND k > 3",
		"under(src, %[1]s)", "matches(v, 'É OR y') AND k > %[2]d", "matches(v, 'NOT y') AND src = %[1]s")
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE ", pick(m.r, "*", "_seq, v", "count(*)"), name) + fmt.Sprintf(where, schema.QuoteText(source), k)
	m.query(sql)
	got, want := m.query(sql), m.query(strings.Replace(sql, "matches(v", "matches(v || ''", 1)+" AND true")
	if slices.Sort(want.rows); !slices.Equal(slices.Sorted(slices.Values(got.rows)), want.rows) || !slices.Equal(got.Answer.Columns, want.Answer.Columns) ||
		!maps.Equal(got.listed(), want.listed()) || want.Answer.Stats.LookedUp {
		m.t.Errorf("%s at seq %d\n got %v, %v\nwant %v, %v", sql, m.Seq(), got.rows, got.listed(), want.rows, want.listed())
	}
	if got.Answer.Stats.LookedUp {
		m.seen["lookup"] += len(got.rows)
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
	asOf := m.now()
	if int(s.Seq)+1 < len(m.history) {
		asOf = m.history[s.Seq+1].acknowledged
		m.seen["stale"]++
	}
	if s.Seq < request.After || m.now().Sub(asOf) > request.MaxStaleness || !s.AsOf.Equal(asOf) || s.Staleness != m.now().Sub(asOf) {
		m.t.Errorf("%+v gave %+v, which should be as of %v", request, s, asOf)
	}
	return m.history[s.Seq]
}

// checkBackup compares a restored copy with the original, whose answers have proved right.
func (m *model) checkBackup() {
	restored, _ := m.restore(m.backup())
	for _, name := range modelTableNames {
		sql := "SELECT _seq, * FROM " + name
		got, want := restored.query(sql), m.query(sql)
		slices.Sort(got.rows)
		if slices.Sort(want.rows); !slices.Equal(got.rows, want.rows) || !maps.Equal(got.listed(), want.listed()) {
			m.t.Errorf("restored, %s has %v as of %v, want %v as of %v", name, got.rows, got.listed(), want.rows, want.listed())
		}
	}
}

// checkNothingIsLeftOver folds everything, after which only authority files may remain.
func (m *model) checkNothingIsLeftOver() {
	m.flush(catalog.Authority)
	files := m.query("SELECT file FROM hitherto.storage").rows
	if m.peer != nil {
		m.checkBucketComesToHold(files)
		return
	}
	m.close() // waits for any marking in the background, whose view holds files
	var found []string
	for _, dir := range []string{"log", "scratch", "tables"} {
		entries, err := os.ReadDir(filepath.Join(m.dir, dir))
		m.must(err)
		for _, e := range entries {
			if !strings.HasPrefix(e.Name(), fmt.Sprintf("t%d_", schema.Streams.ID)) {
				found = append(found, toJSON([]string{e.Name()}))
			}
		}
	}
	if slices.Sort(files); !slices.Equal(found, files) {
		m.t.Errorf("the directory holds %v, want %v", found, files)
	}
}
