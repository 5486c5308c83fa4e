package db_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// restart leaves the directory as a kill would, half of the time.
func (m *model) restart() {
	if m.Peer == nil && m.r.IntN(2) == 0 {
		m.seen["kill"]++
		left := m.Dir + " left"
		for os.CopyFS(left, os.DirFS(m.Dir)) != nil { // a file that was replaced has gone meanwhile
			m.Must(os.RemoveAll(left))
		}
		m.Shut()
		m.Must(os.RemoveAll(m.Dir))
		m.Must(os.Rename(left, m.Dir))
	}
	m.Reopen()
}

// edit runs a statement that changes rows, while two watches follow the table. It takes turns, as alter does.
func (m *model) edit(name string) {
	actions := []func(table string){
		m.delete, m.update, m.upsert, m.update, m.delete, m.upsert, m.update, m.purge, m.delete, m.update, m.truncate,
	}
	totals := func() (compiled, general string) {
		sum, distinct := 0, map[any]bool{}
		for _, row := range m.head().tables[name].rows {
			sum, distinct[row["k"]] = sum+row["k"].(int)+1, true
		}
		return fmt.Sprintf("[[%d]]", sum), fmt.Sprintf("[[%d]]", len(distinct))
	}
	var watches []dbtest.Subscription
	var before, after [2]string
	before[0], before[1] = totals()
	for i, item := range []string{"sum(k + 1)", "count(DISTINCT k)"} {
		if before[0] != "[[0]]" && m.r.IntN(2) == i {
			watches = append(watches, m.Subscribe("SELECT "+item+" FROM "+name, "", 0))
			watches[len(watches)-1].Want(before[i])
		} else {
			watches = append(watches, dbtest.Subscription{})
		}
	}
	m.seen["edit"]++
	actions[m.seen["edit"]%len(actions)](name)
	after[0], after[1] = totals()
	for i, w := range watches {
		if w.Subscription == nil {
			continue
		}
		if i == 0 && after[0] == "[[0]]" {
			after[0] = "[[null]]"
		}
		for got := before[i]; got != after[i]; {
			if e := w.Event(); e.Value != nil {
				got = string(e.Value.Rows)
			}
			if got != before[i] && got != after[i] {
				m.T.Fatalf("%s gives %s between %s and %s", w.SQL, got, before[i], after[i])
			}
		}
		w.Close()
	}
	m.checkWhole(name, name, m.head().tables[name].columns)
}

// chosen returns a condition, and the keys of the rows that meet it.
func (m *model) chosen(name string) (where string, keys []string) {
	where = dbtest.Pick(m.r, "v = 'x'", "k = 3", "src IN ('a', 'c')", `"at" IS NULL`, "matches(v, 'X OR lon*')")
	for key, row := range m.head().tables[name].rows {
		if modelFilters[where](row) {
			keys = append(keys, key)
		}
	}
	return where, keys
}

// write runs a statement that is to give some rows back, of which so many were stored, and returns the next table.
// That is nil if it has changed nothing.
func (m *model) write(name, sql string, rows []plainRow, revised int) *plainTable {
	returning := m.r.IntN(2) == 0
	if returning {
		sql += " RETURNING *"
	}
	a, t, want := m.Query(sql), m.head().tables[name], []string(nil)
	for i := 0; returning && i < len(rows); i++ {
		want = append(want, t.values(rows[i], t.columns))
	}
	slices.Sort(want)
	slices.Sort(a.Rows)
	if !slices.Equal(a.Rows, want) || a.Receipt.Rows != int64(len(rows)) {
		m.T.Errorf("%s\n got %d %v\nwant %d %v", sql, a.Receipt.Rows, a.Rows, len(rows), want)
	}
	if len(rows) == 0 {
		return nil
	}
	t = m.next(a.Receipt.Seq).tables[name]
	m.wantRevised(a.Receipt.Seq, revised)
	return t
}

func (m *model) wantRevised(seq schema.Seq, rows int) {
	m.WantRows(fmt.Sprintf("SELECT coalesce(sum(rows), 0) FROM hitherto.revisions "+
		"WHERE seq = %d AND basis = 'statement'", seq), fmt.Sprintf("[%d]", rows))
}

func (m *model) sender() plainSender {
	return plainSender{seq: schema.Seq(len(m.history) - 1), received: m.Now(), uploadWins: true}
}

// remove takes a row out as a statement does.
func (m *model) remove(t *plainTable, key string) {
	if row := t.rows[key]; t.key != nil {
		t.put(plainRow{"src": row["src"], "k": row["k"], "_op": "delete"}, m.sender())
		return
	}
	m.seen["retracted"]++
	delete(t.rows, key)
}

func (m *model) store(t *plainTable, row plainRow) {
	row["_seq"] = len(m.history) - 1
	for _, column := range t.columns {
		if _, given := row[column]; !given { // or it would get the default
			row[column] = nil
		}
	}
	t.put(row, m.sender())
}

func (m *model) delete(name string) {
	where, keys := m.chosen(name)
	var rows []plainRow
	for _, key := range keys {
		rows = append(rows, m.head().tables[name].rows[key])
	}
	if t := m.write(name, "DELETE FROM "+name+" WHERE "+where, rows, len(rows)); t != nil {
		for _, key := range keys {
			m.remove(t, key)
		}
	}
}

// update moves times back, and the keys of all the rows or of none, so that no two meet.
func (m *model) update(name string) {
	where, keys := m.chosen(name)
	set, turn, v := `v = '%s', "at" = "at" - INTERVAL 2 SECOND`, 0, dbtest.Pick(m.r, "x", "y")
	if old := m.head().tables[name]; m.r.IntN(3) == 0 {
		if set, turn = set+", k = (k + 1) %% 24", 1; old.key != nil {
			where, keys = "true", slices.Collect(maps.Keys(old.rows))
		}
	}
	var rows []plainRow
	for _, key := range keys {
		row := maps.Clone(m.head().tables[name].rows[key])
		if at, dated := row["at"].(time.Time); dated {
			row["at"] = at.Add(-2 * time.Second)
		}
		row["v"], row["k"] = v, (row["k"].(int)+turn)%24
		rows = append(rows, row)
	}
	t := m.write(name, "UPDATE "+name+" SET "+fmt.Sprintf(set, v)+" WHERE "+where, rows, len(rows))
	if t == nil {
		return
	}
	for _, key := range keys {
		m.remove(t, key)
	}
	for _, row := range rows {
		if m.store(t, row); t.key != nil {
			m.seen["updated by key"]++
		}
	}
}

// upsert proposes rows whose keys are there, and in the table that has no sources any others too.
func (m *model) upsert(name string) {
	if name == "log" {
		m.update(name)
		return
	}
	old, values := m.head().tables[name], ""
	action := dbtest.Pick(m.r, "NOTHING", "UPDATE SET v = excluded.v", "UPDATE SET v = excluded.v WHERE t.k % 2 = 0")
	var rows []plainRow
	revised := 0
	for k := range 24 {
		row := plainRow{"src": dbtest.Pick(m.r, modelSources...), "k": k, "v": "y"}
		stored := maps.Clone(old.rows[old.values(row, old.key)])
		if stored == nil && name != "reference" {
			continue
		}
		values += fmt.Sprintf(", (%s, %d, 'y')", schema.QuoteText(row["src"].(string)), k)
		switch {
		case stored == nil:
			old.fillDefaults(row)
			rows = append(rows, row)
		case action != "NOTHING" && (k%2 == 0 || action == "UPDATE SET v = excluded.v"):
			stored["v"], revised = "y", revised+1
			rows = append(rows, stored)
		}
	}
	if values == "" {
		return
	}
	m.seen["conflict"] += revised
	sql := "INSERT INTO " + name + " AS t (src, k, v) VALUES " + values[1:] + " ON CONFLICT DO " + action
	if t := m.write(name, sql, rows, revised); t != nil {
		for _, row := range rows {
			m.store(t, row)
		}
	}
}

// truncate takes two seqs, as a change of a type does.
func (m *model) truncate(name string) {
	seq, rows := m.Query("TRUNCATE "+name).Receipt.Seq, len(m.head().tables[name].rows)
	for schema.Seq(len(m.history)) <= seq {
		t := m.next(schema.Seq(len(m.history))).tables[name]
		clear(t.rows)
		clear(t.deletes)
	}
	m.noteRemade(name)
	m.wantRevised(seq, rows)
}

func (m *model) purge(name string) {
	purged, err := m.Purge(m.T.Context(), name, false)
	m.Must(err)
	m.next(purged.Seq)
	m.followExpiries()
	m.purged[name] = m.Seq()
}
