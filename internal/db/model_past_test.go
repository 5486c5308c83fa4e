package db_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// modelHistories has those that are shorter than a run.
var modelHistories = map[string]time.Duration{"owned": time.Minute, "log": 90 * time.Second}

// modelPast is what the model knows of as_of and changes.
type modelPast struct {
	// pauses has the moments between two acts. Within one, the plain maps do not follow every rename.
	pauses []storage.AsOf
	// A table cannot be read from before it was remade, nor its changes from before it was reshaped.
	// From before it was purged, either may be refused.
	remade, reshaped, purged map[string]schema.Seq
	answers                  []freshAnswer
	readers                  map[string]*reader
}

func newModelPast() modelPast {
	return modelPast{
		remade: map[string]schema.Seq{}, reshaped: map[string]schema.Seq{}, purged: map[string]schema.Seq{},
		readers: map[string]*reader{},
	}
}

// freshAnswer is all that a query gave.
type freshAnswer struct {
	at               storage.AsOf
	table, sql, gave string
}

func (m *model) noteRemade(name string)   { m.remade[name], m.reshaped[name] = m.Seq(), m.Seq() }
func (m *model) noteReshaped(name string) { m.reshaped[name] = m.Seq() }

// pause ends an act, and in turns looks back or has a reader go on.
func (m *model) pause() {
	now := storage.AsOf{Seq: m.Seq(), Time: m.Now()}
	m.pauses = append(m.pauses, now)
	name := dbtest.Pick(m.r, append(modelTableNames, "log")...)
	switch len(m.pauses) % 5 {
	case 0:
		m.checkPast(name)
	case 1:
		m.keepFreshAnswer(name, now)
	case 2:
		m.checkAnswerAgain()
	}
	if m.r.IntN(3) == 0 {
		m.readChanges(name)
	}
}

// someAge picks among the last n, and more often the recent ones.
func (m *model) someAge(n int) int { return m.r.IntN(min(n, dbtest.Pick(m.r, 10, 40, n))) }

// mayBeGone and mustBeGone take the last time at which a table was as of an upload.
func (m *model) mayBeGone(name string, seq schema.Seq, lasted time.Time) bool {
	length, short := modelHistories[name]
	return seq < m.remade[name] || seq < m.purged[name] || short && m.Now().Sub(lasted) > length
}

func (m *model) mustBeGone(name string, seq schema.Seq, lasted time.Time) bool {
	length, short := modelHistories[name]
	return seq < m.remade[name] || short && m.Now().Sub(lasted) > length+time.Second
}

func (m *model) lasted(seq schema.Seq) time.Time {
	if seq == m.Seq() {
		return m.Now()
	}
	return m.history[seq+1].acknowledged
}

var horizonPattern = regexp.MustCompile(`only (to (\S+) \(|since )seq (\d+)`)

// tryPast asks by a pause's time, or else its seq. It reports false if that is refused, as it may be.
func (m *model) tryPast(name, sql string, at storage.AsOf, byTime bool) (dbtest.Answer, bool) {
	asOf, lasted := storage.AsOf{Seq: at.Seq}, m.lasted(at.Seq)
	if byTime {
		asOf, lasted = storage.AsOf{Time: at.Time}, at.Time
	}
	a, err := m.Try(query.Request{SQL: sql, AsOf: &asOf, Report: dbtest.ListAll})
	if err == nil {
		if m.mustBeGone(name, at.Seq, lasted) || a.Answer.Snapshot.Seq != at.Seq {
			m.T.Errorf("%s as of %+v is answered at %d; it is seq %d", sql, asOf, a.Answer.Snapshot.Seq, at.Seq)
		}
		return a, true
	}
	found := horizonPattern.FindStringSubmatch(err.Error())
	if refusal.CodeOf(err) != refusal.Gone || found == nil || !m.mayBeGone(name, at.Seq, lasted) {
		m.T.Fatalf("%s as of %+v, at seq %d: %v", sql, asOf, m.Seq(), err)
	}
	for _, named := range found[2:] {
		furthest, err := query.ParseAsOf(named, m.Now(), nil)
		m.Must(err)
		// Within an act, it may have had another name.
		_, err = m.Try(query.Request{SQL: "SELECT count(*) FROM " + name, AsOf: furthest})
		if err != nil && !strings.Contains(err.Error(), "was called away") {
			m.T.Errorf("%s cannot be read as far back as %s, where it was said to start: %v", name, named, err)
		}
	}
	m.seen["past refused"]++
	return a, false
}

// checkPast holds a table's rows and its report, at an earlier pause, to the plain maps.
func (m *model) checkPast(name string) {
	at := m.pauses[len(m.pauses)-1-m.someAge(len(m.pauses))]
	filter := dbtest.Pick(m.r, slices.Sorted(maps.Keys(modelFilters))...)
	sql := fmt.Sprintf("SELECT *, _seq FROM %s WHERE %s", name, filter)
	a, answered := m.tryPast(name, sql, at, m.r.IntN(2) == 0)
	if !answered {
		return
	}
	w, want := m.history[at.Seq], []string(nil)
	t := w.tables[name]
	for _, row := range t.rows {
		if modelFilters[filter](row) {
			want = append(want, t.values(row, append(slices.Clip(t.columns), "_seq")))
		}
	}
	slices.Sort(want)
	if slices.Sort(a.Rows); !slices.Equal(a.Rows, want) {
		m.T.Errorf("%s as of %d, at seq %d\n got %v\nwant %v", sql, at.Seq, m.Seq(), a.Rows, want)
	}
	if filter == "true" && name != "reference" && !maps.Equal(a.Listed(), w.recencies(name)) {
		m.T.Errorf("recency in %s as of %d\n got %v\nwant %v", name, at.Seq, a.Listed(), w.recencies(name))
	}
	inRun := fmt.Sprintf("FROM hitherto.storage WHERE table_name = '%s' AND stage = 'history' "+
		"AND first_seq <= %d AND %[2]d < last_seq", name, at.Seq)
	if m.Query(inRun).Rows != nil {
		m.seen["past from the history"]++
	}
}

func wholeAnswer(a dbtest.Answer) string {
	return dbtest.JSON([]any{a.Answer.Columns, slices.Sorted(slices.Values(a.Rows)), a.Answer.Report.Public()})
}

// keepFreshAnswer runs a query whose rows, verdict or completeness go by the clock and the sources.
func (m *model) keepFreshAnswer(name string, now storage.AsOf) {
	sql := fmt.Sprintf(dbtest.Pick(m.r,
		`SELECT src, count(*), sum(k) FROM %s WHERE "at" < now() - INTERVAL 55 SECOND GROUP BY src`,
		`SELECT time_bucket(INTERVAL 20 SECOND, "at"), count(*), completeness() FROM %s GROUP BY 1`,
		`SELECT *, now() FROM %s WHERE src IN ('a', 'b') AND "at" > now() - INTERVAL 30 SECOND`,
		`SELECT s.*, (SELECT count(*) FROM %s WHERE src = s.source) FROM hitherto.sources s`,
	), name)
	a, err := m.Try(query.Request{SQL: sql, Report: dbtest.ListAll, Wait: query.Wait{Now: m.Now()}})
	m.Must(err)
	m.answers = append(m.answers, freshAnswer{now, name, sql, wholeAnswer(a)})
}

func (m *model) checkAnswerAgain() {
	fresh := m.answers[len(m.answers)-1-m.someAge(4*len(m.answers))/4]
	a, answered := m.tryPast(fresh.table, fresh.sql, fresh.at, true)
	if !answered {
		return
	}
	if m.seen["answer again"]++; wholeAnswer(a) != fresh.gave {
		m.T.Errorf("%s as of %+v\n got %s\nwant %s", fresh.sql, fresh.at, wholeAnswer(a), fresh.gave)
	}
}

// reader rebuilds a table from its changes. Its rows have no NULLs, so that a new column changes none.
type reader struct {
	since schema.Seq
	rows  map[string][]string
	// last is the query of its last read, and gave what that gave.
	last string
	gave []string
}

// apply takes the rows of an answer, of which the last columns are _op and _seq.
func (r *reader) apply(m *model, name string, a dbtest.Answer, rows []string) {
	for _, text := range rows {
		var cells []any
		m.Must(json.Unmarshal([]byte(text), &cells))
		row := plainRow{}
		for i, cell := range cells[:len(cells)-2] {
			row[a.Answer.Columns[i].Name] = cell
		}
		key, whole := readerKey(name, row)
		switch op := cells[len(cells)-2]; {
		case op == "insert" && name == "log":
			r.rows[key] = append(r.rows[key], whole)
		case op == "upsert" && name != "log":
			r.rows[key] = []string{whole}
		case op != "delete" || name == "log" && len(r.rows[key]) == 0:
			m.T.Fatalf("the reader of %s cannot apply %s", name, text)
		case len(r.rows[key]) > 0:
			r.rows[key] = r.rows[key][1:]
		}
	}
}

func readerKey(name string, row plainRow) (key, whole string) {
	row = maps.Clone(row)
	maps.DeleteFunc(row, func(column string, value any) bool { return value == nil || strings.HasPrefix(column, "_") })
	if name == "log" {
		return dbtest.JSON(row), dbtest.JSON(row)
	}
	return (&plainTable{}).values(row, modelTables[name].key), dbtest.JSON(row)
}

func (r *reader) check(m *model, name string, seq schema.Seq) {
	var want []string
	for _, row := range m.history[seq].tables[name].rows {
		_, whole := readerKey(name, row)
		want = append(want, whole)
	}
	got := slices.Concat(slices.Collect(maps.Values(r.rows))...)
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		m.T.Fatalf("a reader of %s since %d has at seq %d\n%v\nwant\n%v", name, r.since, seq, got, want)
	}
}

// readChanges has a table's reader go on, to the head or to some pause. At each on its way, it must have the table.
func (m *model) readChanges(name string) {
	r := m.readers[name]
	if r == nil {
		r = &reader{rows: map[string][]string{}}
		m.readers[name] = r
	}
	if r.since >= m.remade[name] { // or else those since 0 are another table's
		r.checkSameAgain(m)
	}
	through := max(r.since, m.reshaped[name], m.pauses[len(m.pauses)-1-m.someAge(len(m.pauses))].Seq)
	sql := fmt.Sprintf("FROM changes('%s', %d, %d) ORDER BY _seq, _op", name, r.since, through)
	a, err := m.Try(query.Request{SQL: sql})
	barred := r.since > 0 && r.since < m.reshaped[name]
	if barred || err != nil {
		if refusal.CodeOf(err) != refusal.Gone || !barred && !m.mayBeGone(name, r.since, m.lasted(r.since)) {
			m.T.Fatalf("%s, at seq %d: %v", sql, m.Seq(), err)
		}
		m.seen["reader refused"]++
		op := map[bool]string{true: "insert", false: "upsert"}[name == "log"]
		a := m.Query("SELECT *, '" + op + "', 0 FROM " + name)
		*r = reader{since: a.Answer.Snapshot.Seq, rows: map[string][]string{}}
		r.apply(m, name, a, a.Rows)
		return
	}
	left := a.Rows
	for _, at := range slices.Concat(m.pauses, []storage.AsOf{{Seq: through}}) {
		if at.Seq <= r.since || at.Seq > through || at.Seq < m.reshaped[name] {
			continue
		}
		n := 0
		for n < len(left) && seqOfChange(left[n]) <= at.Seq {
			n++
		}
		r.apply(m, name, a, left[:n])
		r.check(m, name, at.Seq)
		left = left[n:]
	}
	if len(left) > 0 || a.Answer.Report.Final && name != "reference" {
		m.T.Errorf("%s gives %v after its end, or is called final", sql, left)
	}
	m.seen["changes"] += len(a.Rows)
	r.since, r.gave = through, nil
	r.last = fmt.Sprintf(`SELECT src, k, v, "at", _op, _seq %s, 1, 2, 3, 4`, sql)
	r.gave = m.Query(r.last).Rows
}

// checkSameAgain wants the last changes to be the same wherever the steps have since put them.
func (r *reader) checkSameAgain(m *model) {
	if r.last == "" {
		return
	}
	again, err := m.Try(query.Request{SQL: r.last})
	if refusal.CodeOf(err) == refusal.Gone {
		return
	}
	if m.Must(err); !slices.Equal(again.Rows, r.gave) {
		m.T.Errorf("%s\n gives %v\nand gave %v", r.last, again.Rows, r.gave)
	}
}

func seqOfChange(row string) schema.Seq {
	seq, _ := strconv.Atoi(row[strings.LastIndexByte(row, ',')+1 : len(row)-1])
	return schema.Seq(seq)
}
