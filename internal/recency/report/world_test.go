package report_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

var (
	queries = flag.Int("queries", 400, "how many random queries each property test tries")
	seed    = flag.Uint64("seed", 1, "the seed of the property tests")
)

var sources = []string{"a1", "a2", "b1", "b2", "c1"}

// All tables have the same columns, so that any can stand anywhere in a query.
const (
	src = iota
	peer
	k
	n
)

var definitions = map[string]string{
	"owned":  "PRIMARY KEY (src, k), CHECK (n <> 2 OR k = 1)) WITH (source = 'src')",
	"state":  "PRIMARY KEY (src)) WITH (source = 'src')",
	"log":    "CHECK (k >= 0)) WITH (source = 'src')",
	"fenced": "PRIMARY KEY (src, k)) WITH (source = 'src', sources = 'a%')",
	"shared": "PRIMARY KEY (k)) WITH (source = 'src')",
	"byhand": "PRIMARY KEY (src))",
	// twin always has the rows of shared, but claims that each source owns its own.
	"twin": "PRIMARY KEY (src, k)) WITH (source = 'src')",
}

type row [4]schema.Value

// contents holds rows by table. Its slices are never changed in place.
type contents map[string][]row

// world is tables in memory, which the real engine reads. It has no store, so that a query takes only milliseconds.
type world struct {
	t        *testing.T
	r        *rand.Rand
	tables   map[string]*schema.Table
	contents contents
	session  *engine.Session
	reporter report.Reporter
	// postgres is set if questions are written in PostgreSQL's SQL, and translated.
	postgres bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, r: rand.New(rand.NewPCG(*seed, 0)), tables: map[string]*schema.Table{}}
	e, err := engine.Open(engine.Config{MemoryBytes: enginetest.OneThread, ScratchDir: t.TempDir()})
	w.must(err)
	t.Cleanup(e.Close)
	session, err := e.Session(t.Context())
	w.must(err)
	t.Cleanup(session.Close)
	views := map[string]string{}
	for name, rest := range definitions {
		w.tables[name], err = statement.ParseTable("CREATE TABLE "+name+
			" (src TEXT, peer TEXT, k BIGINT, n BIGINT, "+rest, 1, 1)
		w.must(err)
		views[name] = "FROM " + session.ReadRows(&schema.Rowset{
			Columns: w.tables[name].Columns, Len: 64, Row: func(i int, cells []schema.Value) bool {
				rows := w.contents[strings.Replace(name, "twin", "shared", 1)]
				return i < len(rows) && copy(cells, rows[i][:]) > 0
			},
		})
		w.must(session.Bind(name, views[name]))
	}
	edit := recency.NewRegistry().Edit()
	edit.Expect(sources, nil)
	connect := func(ctx context.Context) (report.Session, error) {
		second, err := session.Beside(ctx)
		w.must(err)
		for name, sql := range views {
			w.must(second.Bind(name, sql))
		}
		return second, nil
	}
	w.session, w.reporter = session, report.Reporter{
		Connect: connect, Sources: recency.Fleet{Registry: edit.Done()}, Filters: report.NewFilters(),
		Patience: time.Hour,
		Table:    func(name string) *schema.Table { return w.tables[name] },
	}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (w *world) randomRow(source string) row {
	name, number := schema.TextValue(pick(w.r, "a1", "a2", "b1", "b2", "c1", "z1")), schema.IntValue(w.r.Int64N(3))
	return row{
		schema.TextValue(source), pick(w.r, name, name, name, name, schema.Value{}), schema.IntValue(w.r.Int64N(3)),
		pick(w.r, number, number, number, schema.Value{}),
	}
}

// allows reports whether a table's constraints allow a row.
func allows(t *schema.Table, r row) bool {
	return (t.Sources == "" || schema.Matches(r[src].Bytes, []byte(t.Sources))) &&
		!slices.ContainsFunc(t.Checks, func(check schema.Predicate) bool { return check.Eval(r[:]) == schema.False })
}

// write inserts or replaces a row, or deletes the one with its key.
func (w *world) write(table string, r row, remove bool) {
	t := w.tables[table]
	if !allows(t, r) {
		return
	}
	rows := slices.DeleteFunc(slices.Clone(w.contents[table]), func(old row) bool {
		return t.Keyed() &&
			!slices.ContainsFunc(t.Key, func(column int) bool { return schema.Compare(old[column], r[column]) != 0 })
	})
	if !remove || !t.Keyed() {
		rows = append(rows, r)
	}
	w.contents = maps.Clone(w.contents)
	w.contents[table] = rows
}

var writable = []string{"owned", "state", "log", "fenced", "shared"}

// senders has those of each table.
type senders map[string][]string

func inAllTables(names []string) senders {
	all := senders{}
	for _, table := range writable {
		all[table] = names
	}
	return all
}

// send has each table's senders write so many rows to it, of which this share are deletes.
func (w *world) send(by senders, rows int, deletes float64) {
	for _, table := range writable {
		for i := 0; i < rows && len(by[table]) > 0; i++ {
			w.write(table, w.randomRow(pick(w.r, by[table]...)), w.r.Float64() < deletes)
		}
	}
}

// shuffle starts again with new rows: sometimes none, sometimes many.
func (w *world) shuffle() {
	w.contents = contents{}
	w.send(inAllTables(sources), pick(w.r, 0, 1, 2, 4, 4, 8, 8, 16), 0)
	for range 3 {
		w.write("byhand", w.randomRow(pick(w.r, sources...)), false)
	}
}

// question is a query with its parameters.
type question struct {
	sql    string
	params []schema.Value
}

func (q question) String() string { return fmt.Sprint(q.sql, " ", q.params) }

// answer returns a query's rows, sorted.
func (w *world) answer(q question) ([]string, error) {
	rows, err := w.session.Query(q.sql, q.params)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var lines []string
	for rows.Next() {
		var line []byte
		for i := range rows.Columns {
			line = append(rows.AppendJSON(line, i), ',')
		}
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return lines, rows.Err()
}

func (w *world) relevant(q question, mode report.Mode) relevance.Result {
	w.t.Helper()
	serialized, err := w.session.Parse(q.sql)
	w.must(err)
	tree, _, err := sqltree.Parse(serialized, func(string) bool { return false })
	w.must(err)
	relevant, err := w.reporter.Relevant(w.t.Context(), report.Question{Tree: tree, Params: q.params}, mode, false)
	w.must(err)
	return relevant
}

// listed returns the names in a query's report, sorted, and whether that claims to be exact.
func (w *world) listed(q question, mode report.Mode) (names []string, exact bool) {
	w.t.Helper()
	relevant := w.relevant(q, mode)
	return w.namesIn(relevant), relevant.Exact()
}

func (w *world) namesIn(relevant relevance.Result) (names []string) {
	// No source has reported here.
	for _, e := range w.reporter.Describe(relevant, report.Options{List: -1}).NeverReported.Sources {
		names = append(names, e.Source)
	}
	return names
}

// listedThrough returns the sources whose recency in one table a report goes by.
func (w *world) listedThrough(relevant relevance.Result, table string) (names []string) {
	const behind, current = recency.Instant(1), recency.Instant(2)
	edit := w.reporter.Sources.Edit()
	for _, source := range sources {
		vouch := recency.Vouch{Source: source, Through: recency.Never}
		for _, name := range append([]string{"twin"}, writable...) {
			through := current
			if name == table || name == "twin" && table == "shared" {
				through = behind
			}
			vouch.Tables = append(vouch.Tables, recency.TableVouch{
				Table: name, Basis: recency.Promised, Through: through,
			})
		}
		edit.Deliver(recency.Delivery{Vouches: []recency.Vouch{vouch}}, 1, current, recency.Never)
	}
	for _, e := range (recency.Fleet{Registry: edit.Done(), Now: current}).Stalest(relevant.Scope, -1).Sources {
		if e.Recency == behind {
			names = append(names, e.Source)
		}
	}
	return names
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

// sameFor reports whether each table whose name is anywhere in a query has the same rows in other.
func (c contents) sameFor(sql string, other contents) bool {
	sql = strings.ReplaceAll(strings.ToLower(sql), "twin", "shared")
	for table := range definitions {
		if strings.Contains(sql, table) && !reflect.DeepEqual(c[table], other[table]) {
			return false
		}
	}
	return true
}

func (c contents) String() string {
	var b strings.Builder
	for _, table := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintln(&b, " ", table, c[table])
	}
	return b.String()
}
