package db_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

var modelTables = map[string]struct {
	definition string
	key        []string
	orders     []string
}{
	"owned": {
		", PRIMARY KEY (src, k)) WITH (source = 'src', time = 'at', text = 'v', history = '1m')",
		[]string{"src", "k"}, []string{"k, src", "src, k"},
	},
	"shared": {", PRIMARY KEY (k)) WITH (source = 'src')", []string{"k"}, nil},
	"timed":  {", PRIMARY KEY (k)) WITH (source = 'src', time = 'at')", []string{"k"}, nil},
	"log": {
		") WITH (source = 'src', time = 'at', text = 'v', history = '90s', retain = '20s' WHERE v = 'x' OR src = 'b')",
		nil, []string{"v, k", "src", ""},
	},
	"reference": {", PRIMARY KEY (k, src))", []string{"k", "src"}, nil},
}

var (
	modelTableNames = slices.Sorted(maps.Keys(modelTables))
	modelSources    = []string{"a", "b", "c", "d'"}
)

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
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		m := &model{
			r: r, policy: policy, history: []world{{}}, batches: map[[2]string]sentBatch{}, seen: map[string]int{},
			claimed: map[[2]string]recency.Instant{}, modelPast: newModelPast(),
		}
		m.harness = open(t, db.Options{
			// Tiny limits give small tables many files, sorts that spill, marks, and a reason to be stale.
			Store: storage.Options{
				FS: &m.disk, SortBytes: 1 << r.IntN(12), FileBytes: 256 << r.IntN(4), CacheBytes: 1 << r.IntN(20),
			},
			Query: query.Options{Leeway: 1},
		})
		for _, name := range modelTableNames {
			m.create(name)
		}
		m.expect("absent", "shared") // who is among the others of the other tables
		// Looking back takes most of the time, and a cluster and the race detector have their own tests of that.
		looksBack := m.Peer == nil && !testing.Short()
		for range 400 {
			m.SetClock(m.Now().Add(time.Duration(1+r.IntN(900_000)) * time.Microsecond))
			if m.Peer != nil && r.IntN(4) == 0 {
				m.roam()
			}
			m.act()
			if looksBack {
				m.pause()
			}
			if t.Failed() {
				t.FailNow()
			}
		}
		cases := []string{
			"stale", "duplicate", "expiry", "authority", "sorted", "unsorted", "lookup", "indexed",
			"late after a report", "in time", "others", "superseded row", "superseded delete", "kept out",
			"retracted", "updated by key", "conflict", alsoSeen,
		}
		if looksBack {
			cases = append(cases, "past from the history", "past refused", "answer again", "changes", "reader refused")
		}
		for _, what := range cases {
			if m.seen[what] == 0 {
				t.Errorf("no case of %q came up: %v", what, m.seen)
			}
		}
		if m.Peer == nil && m.seen["kill"] == 0 {
			t.Error("no restart was after a kill")
		}
		m.checkBackup()
		m.checkNothingIsLeftOver()
	})
}

type model struct {
	*harness
	modelPast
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
	receipt db.Receipt
}

func (m *model) act() {
	switch n := m.r.IntN(100); {
	case n < 34:
		m.uploadRows()
	case n < 36:
		m.retry()
	case n < 43:
		m.edit(dbtest.Pick(m.r, append(modelTableNames, "log", "log")...))
	case n < 46:
		m.redefine(dbtest.Pick(m.r, modelTableNames...))
	case n < 48:
		m.expectOrRetire()
	case n < 50:
		m.restart()
	case n < 55:
		m.alter(dbtest.Pick(m.r, modelTableNames...))
	case n < 70:
		m.step()
	case n < 80:
		m.check()
		m.checkLookup()
	default:
		m.check()
		m.checkRecency(dbtest.Pick(m.r, sourcedTables...))
	}
}

func (m *model) head() world { return m.history[len(m.history)-1] }

// next adds the world for the upload that was just given seq.
func (m *model) next(seq schema.Seq) world {
	if int(seq) != len(m.history) {
		m.T.Fatalf("got seq %d, want %d", seq, len(m.history))
	}
	w := m.head().clone()
	w.acknowledged = m.Now()
	m.history = append(m.history, w)
	return w
}

func (m *model) statement(sql string) world { return m.next(m.Query(sql).Receipt.Seq) }

func (m *model) create(name string) {
	w := m.statement("CREATE TABLE " + name + ` (src TEXT, k BIGINT, v TEXT, "at" TIMESTAMPTZ` +
		modelTables[name].definition)
	w.tables[name] = &plainTable{
		columns: []string{"src", "k", "v", "at"}, key: modelTables[name].key, rows: map[string]plainRow{},
		byTime: name == "owned" || name == "timed", deletes: map[string]plainDelete{},
	}
	if m.noteRemade(name); name == "log" {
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
		m.retain(dbtest.Pick(m.r, 10*time.Second, 40*time.Second, time.Hour))
	case n < 4 && name == "timed":
		wins := map[bool]string{true: "upload", false: "time"}[m.head().tables[name].byTime]
		m.statement("ALTER TABLE timed SET (wins = '" + wins + "')").tables[name].byTime = wins == "time"
	case n < 4 && modelTables[name].orders != nil:
		sql := fmt.Sprintf("ALTER TABLE %s SET (order = '%s')", name, dbtest.Pick(m.r, modelTables[name].orders...))
		if seq := m.Query(sql).Receipt.Seq; int(seq) >= len(m.history) {
			m.next(seq)
		}
	default:
		column := fmt.Sprint("extra", len(m.history))
		t := m.statement("ALTER TABLE " + name + " ADD COLUMN " + column + " DOUBLE").tables[name]
		t.columns = append(t.columns, column)
	}
}

func (m *model) someTime() recency.Instant {
	return recency.At(m.Now().Add(time.Duration(m.r.IntN(70)-60) * time.Second))
}

func (m *model) randomRow(table, source string) plainRow {
	row := plainRow{"src": source, "k": m.r.IntN(24)}
	if modelTables[table].key != nil && m.r.IntN(4) == 0 {
		row["_op"], row["at"] = "delete", dbtest.Pick[any](m.r, nil, m.someTime().Time())
		return row
	}
	for _, column := range m.head().tables[table].columns[2:] {
		switch {
		case m.r.IntN(5) == 0:
		case m.head().tables[table].defaults[column] != nil && m.r.IntN(3) == 0:
			row[column] = nil
		case column == "v":
			row[column] = dbtest.Pick(m.r, "", "x", "y", "a longer text, é")
		case column == "at":
			row[column] = m.someTime().Time()
		default:
			row[column] = float64(m.r.IntN(9)) / 4
		}
	}
	return row
}

func (m *model) randomOptions() db.UploadOptions {
	o := db.UploadOptions{
		Source: dbtest.Pick(m.r, append([]string{""}, modelSources...)...), Stream: dbtest.Pick(m.r, "", "s1", "s2"),
	}
	o.Through = dbtest.Pick(m.r, nil, nil, new(recency.Never), new(m.someTime()))
	o.UploadWins, o.Undelete = m.r.IntN(12) == 0, m.r.IntN(6) == 0
	if m.r.IntN(3) == 0 {
		o.Tables = slices.Compact([]string{dbtest.Pick(m.r, sourcedTables...), dbtest.Pick(m.r, sourcedTables...)})
	}
	if o.Stream != "" {
		o.Batch = m.batches[[2]string{o.Source, o.Stream}].options.Batch + 1
		o.Interval = dbtest.Pick(m.r, 0, 0, 0, 0, 0, time.Minute)
	}
	return o
}

func (m *model) uploadRows() {
	o := m.randomOptions()
	var parts []string
	rows := map[string][]plainRow{}
	for range m.r.IntN(3) + dbtest.Pick(m.r, 0, 1, 1) + max(0, 1-len(o.Source)) {
		table, text := dbtest.Pick(m.r, modelTableNames...), ""
		for range 1 + m.r.IntN(dbtest.Pick(m.r, 3, 30)) {
			source := o.Source
			if source == "" {
				source = dbtest.Pick(m.r, modelSources...)
			}
			row := m.randomRow(table, source)
			rows[table], text = append(rows[table], row), text+dbtest.JSON(row)+"\n"
		}
		parts = append(parts, table, text)
	}
	if m.r.IntN(12) == 0 {
		_, err := m.Upload(o, append(parts, "log", `{"src": "a", "k": 1.5}`)...)
		m.WantRefusal(err, refusal.BadRow, "table log, line 1")
		return
	}
	receipt := m.Send(o, parts...)
	m.batches[[2]string{o.Source, o.Stream}] = sentBatch{o, parts, receipt}
	m.apply(m.next(receipt.Seq), o, rows, receipt)
}

func (m *model) apply(w world, o db.UploadOptions, rows map[string][]plainRow, receipt db.Receipt) {
	times := map[string]map[string][]recency.Instant{}
	if o.Source != "" {
		times[o.Source] = map[string][]recency.Instant{}
	}
	by := plainSender{seq: receipt.Seq, received: m.Now(), uploadWins: o.UploadWins, undelete: o.Undelete}
	if o.Batch > 0 {
		by.stream = o.Source + "/" + o.Stream
	}
	stored, superseded := map[string]map[string][]recency.Instant{}, int64(0)
	for table, sent := range rows {
		for _, row := range sent {
			row["_seq"] = len(m.history) - 1
			won, source := w.tables[table].put(row, by), row["src"].(string)
			if !won {
				superseded++
				m.noteSuperseded(w.tables[table], row)
			}
			if table == "reference" {
				continue
			}
			if times[source] == nil {
				times[source] = map[string][]recency.Instant{}
			}
			if stored[source] == nil {
				stored[source] = map[string][]recency.Instant{}
			}
			its := times[source][table]
			at, ok := row["at"].(time.Time)
			if ok && table != "shared" {
				if its = append(its, recency.At(at)); won {
					stored[source][table] = append(stored[source][table], recency.At(at))
				}
			}
			times[source][table] = its
		}
	}
	if m.checkLate(w, stored, receipt); receipt.Superseded != superseded {
		m.T.Errorf("upload %d has %d rows superseded, want %d", receipt.Seq, receipt.Superseded, superseded)
	}
	through := o.Through
	if through == nil && len(rows) == 0 {
		through = new(recency.At(m.Now()))
	}
	for source, its := range times {
		w.source(source).deliver(plainUpload{o.Stream, o.Interval > 0, through, o.Tables, its}, recency.At(m.Now()))
	}
}

func (m *model) noteSuperseded(t *plainTable, row plainRow) {
	switch {
	case row["_op"] == "delete":
		m.seen["superseded delete"]++
	case t.rows[t.values(row, t.key)] == nil:
		m.seen["kept out"]++
	default:
		m.seen["superseded row"]++
	}
}

func (m *model) retry() {
	sent, ok := m.batches[[2]string{dbtest.Pick(m.r, modelSources...), dbtest.Pick(m.r, "s1", "s2")}]
	if !ok {
		return
	}
	receipt, want := m.Send(sent.options, sent.parts...), sent.receipt
	if want.Duplicate, want.Revisions = true, nil; !reflect.DeepEqual(receipt, want) {
		m.T.Errorf("a retry gave %+v, want %+v", receipt, want)
	}
	sent.options.Batch += 2
	_, err := m.Upload(sent.options, sent.parts...)
	m.WantRefusal(err, refusal.WrongBatch, fmt.Sprint("the last was ", sent.options.Batch-2))
	m.seen["duplicate"]++
}

func (m *model) expectOrRetire() {
	name := dbtest.Pick(m.r, append([]string{"late"}, modelSources...)...)
	_, known := m.head().sources[name]
	if known && m.r.IntN(2) == 0 {
		receipt, err := m.Retire(m.T.Context(), []string{name})
		m.Must(err)
		m.next(receipt.Seq).source(name).retire()
		return
	}
	m.expect(name, dbtest.Pick(m.r, nil, []string{dbtest.Pick(m.r, sourcedTables...)})...)
}

func (m *model) expect(name string, tables ...string) {
	receipt, err := m.Expect(m.T.Context(), []string{name}, tables...)
	m.Must(err)
	s := m.next(receipt.Seq).source(name)
	s.retired, s.forAll = false, s.forAll || tables == nil
	for _, table := range tables {
		s.own[table] = true
	}
	s.noteHighest()
}
