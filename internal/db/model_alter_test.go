package db_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// alter changes a table's names, columns or types, or reads it through a view. The model knows a table and its first
// columns by their names, so those get them back before it goes on. It takes turns, so that each case comes up.
func (m *model) alter(name string) {
	actions := []func(table string){
		m.addWithDefault, m.renameAndBack, m.convert, m.swapColumns, m.dropAndAdd, m.readThroughView, m.setDefault,
		m.convertKey, m.underWatch, m.underRollups,
	}
	m.seen["alter"]++
	actions[m.seen["alter"]%len(actions)](name)
	m.checkWhole(name, name, m.head().tables[name].columns)
}

// checkWhole compares all that some names give with a table, after a step or a restart or neither.
func (m *model) checkWhole(table, as string, columns []string) {
	switch m.r.IntN(8) {
	case 0:
		m.restart()
	case 1, 2:
		if as == table { // the model's expiries go by the names
			m.step()
		}
	}
	t, want := m.head().tables[table], []string{}
	for _, row := range t.rows {
		want = append(want, t.values(row, t.columns))
	}
	a := m.Query("SELECT * FROM " + as)
	var names []string
	for _, c := range a.Answer.Columns {
		names = append(names, c.Name)
	}
	slices.Sort(want)
	slices.Sort(a.Rows)
	if !slices.Equal(a.Rows, want) || !slices.Equal(names, columns) {
		m.T.Errorf("%s, as %s\n got %v %v\nwant %v %v", table, as, names, a.Rows, columns, want)
	}
	if table != "reference" && !maps.Equal(a.Listed(), m.head().recencies(table)) {
		m.T.Errorf("recency in %s, as %s\n got %v\nwant %v", table, as, a.Listed(), m.head().recencies(table))
	}
}

func (t *plainTable) fillDefaults(row plainRow) {
	for column, value := range t.defaults {
		if _, given := row[column]; !given {
			row[column] = value
		}
	}
}

func (t *plainTable) setDefault(column string, value any) {
	defaults := plainRow{}
	maps.Copy(defaults, t.defaults)
	defaults[column], t.defaults = value, defaults
}

// change edits a copy of each row, as the earlier worlds share them.
func (t *plainTable) change(edit func(plainRow)) {
	for key, row := range t.rows {
		t.rows[key] = maps.Clone(row)
		edit(t.rows[key])
	}
}

func (m *model) addWithDefault(name string) {
	column, value := fmt.Sprint("extra", len(m.history)), float64(m.r.IntN(9))/2
	t := m.statement(fmt.Sprintf("ALTER TABLE %s ADD %s DOUBLE DEFAULT %v", name, column, value)).tables[name]
	t.columns = append(t.columns, column)
	t.setDefault(column, value)
	t.change(func(row plainRow) { row[column] = value })
	m.noteReshaped(name)
}

// someExtra returns one of the columns that were added.
func (m *model) someExtra(name string) string {
	if len(m.head().tables[name].columns) == 4 {
		m.addWithDefault(name)
	}
	return dbtest.Pick(m.r, m.head().tables[name].columns[4:]...)
}

func (m *model) setDefault(name string) {
	column, value := m.someExtra(name), float64(len(m.history))
	if m.head().tables[name].defaults[column] != nil && m.r.IntN(2) == 0 {
		m.statement("ALTER TABLE " + name + " ALTER " + column + " DROP DEFAULT").tables[name].setDefault(column, nil)
		return
	}
	w := m.statement(fmt.Sprintf("ALTER TABLE %s ALTER %s SET DEFAULT %v", name, column, value))
	w.tables[name].setDefault(column, value)
}

func (m *model) dropAndAdd(name string) {
	column := m.someExtra(name)
	t := m.statement("ALTER TABLE " + name + " DROP " + column).tables[name]
	t.columns = slices.DeleteFunc(t.columns, func(c string) bool { return c == column })
	t.setDefault(column, nil)
	t.change(func(row plainRow) { delete(row, column) })
	m.noteRemade(name)
	if m.checkWhole(name, name, t.columns); m.r.IntN(3) > 0 {
		t = m.statement("ALTER TABLE " + name + " ADD " + column + " DOUBLE").tables[name]
		t.columns = append(t.columns, column)
	}
}

// swapColumns leaves files in which each of two has the other's name.
func (m *model) swapColumns(name string) {
	m.addWithDefault(name)
	a := m.someExtra(name)
	b := dbtest.Pick(m.r, "fresh"+a, m.someExtra(name))
	rename := func(from, to string) {
		t := m.statement(fmt.Sprintf("ALTER TABLE %s RENAME %s TO %s", name, from, to)).tables[name]
		t.columns[slices.Index(t.columns, from)] = to
		t.setDefault(to, t.defaults[from])
		t.setDefault(from, nil)
		t.change(func(row plainRow) { row[to], row[from] = row[from], nil })
	}
	rename(a, "aside")
	if a != b && slices.Contains(m.head().tables[name].columns, b) {
		rename(b, a)
	}
	rename("aside", b)
	m.noteReshaped(name)
}

func (m *model) renameAndBack(name string) {
	columns := slices.Clone(m.head().tables[name].columns)
	i := m.r.IntN(4)
	column := schema.QuoteName(columns[i])
	m.statement("ALTER TABLE " + name + " RENAME TO away")
	m.statement("ALTER TABLE away RENAME " + column + " TO other")
	columns[i] = "other"
	m.checkWhole(name, "away", columns)
	m.statement("ALTER TABLE away RENAME other TO " + column)
	m.statement("ALTER TABLE away RENAME TO " + name)
	m.noteReshaped(name)
}

// rewrite takes two seqs, of which the second has the rows.
func (m *model) rewrite(name, action string, edit func(plainRow)) *plainTable {
	seq := m.Query("ALTER TABLE " + name + " ALTER " + action).Receipt.Seq
	m.next(seq - 1)
	t := m.next(seq).tables[name]
	t.change(func(row plainRow) {
		edit(row)
		row["_seq"] = int(seq)
	})
	m.noteRemade(name)
	return t
}

// convert has a watch follow it.
func (m *model) convert(name string) {
	column := m.someExtra(name)
	total := func() string {
		sum := 0.0
		for _, row := range m.head().tables[name].rows {
			value, _ := row[column].(float64)
			sum += value
		}
		return dbtest.JSON([][]float64{{sum}})
	}
	watch := m.Subscribe(fmt.Sprintf("SELECT coalesce(sum(%s::DOUBLE), 0) FROM %s", column, name), "", 0)
	defer watch.Close()
	before := string(watch.Want(total()).Rows)
	m.rewrite(name, column+" TYPE TEXT", func(plainRow) {})
	m.rewrite(name, fmt.Sprintf("%s TYPE DOUBLE USING %[1]s::DOUBLE + 1", column), func(row plainRow) {
		if value, given := row[column].(float64); given {
			row[column] = value + 1
		}
	})
	for got := before; got != total(); {
		e := watch.Event()
		if e.Value == nil {
			continue
		}
		got = string(e.Value.Rows)
		if got != before && got != total() {
			m.T.Fatalf("a watch has %s between %s and %s", got, before, total())
		}
	}
}

func (m *model) convertKey(name string) {
	m.rewrite(name, "k TYPE TEXT USING 'k' || k", func(plainRow) {})
	clear(m.rewrite(name, "k TYPE BIGINT USING k[2:]", func(plainRow) {}).deletes)
}

func (m *model) readThroughView(name string) {
	columns := m.head().tables[name].columns
	m.statement("CREATE VIEW seen AS SELECT 1")
	m.statement(`CREATE OR REPLACE VIEW seen AS SELECT "` + strings.Join(columns, `", "`) + `" FROM ` + name)
	m.checkWhole(name, "seen", columns)
	m.statement("DROP VIEW seen")
}

// underWatch has one watch outlast the changes that move no row, and then follow the rows again.
func (m *model) underWatch(name string) {
	count := func() string { return fmt.Sprintf("[[%d]]", len(m.head().tables[name].rows)) }
	watch := m.Subscribe("SELECT count(k) FROM "+name, "", 0)
	defer watch.Close()
	before := string(watch.Want(count()).Rows)
	for _, action := range []string{
		"ADD brief TEXT DEFAULT ''", "ALTER brief SET NOT NULL", "RENAME brief TO briefer",
		"ALTER briefer DROP NOT NULL", "DROP briefer", "RENAME TO away",
	} {
		m.statement("ALTER TABLE " + name + " " + action)
	}
	m.statement("ALTER TABLE away RENAME TO " + name)
	m.noteReshaped(name)
	m.purged[name] = m.Seq() // the column that it has dropped came after any earlier pause
	m.delete(name)
	for got := before; got != count(); {
		if e := watch.Event(); e.Value != nil {
			got = string(e.Value.Rows)
		}
		if got != before && got != count() {
			m.T.Fatalf("a watch has %s between %s and %s", got, before, count())
		}
	}
}
