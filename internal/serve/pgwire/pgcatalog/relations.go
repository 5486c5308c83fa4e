package pgcatalog

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hitherto-db/hitherto/internal/duration"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/serve/pgwire/pgvalue"
)

const (
	system    = "hitherto"
	temporary = "pg_temp_1"
	// The OIDs of each kind of thing start here. Those of stored tables are the same for as long as they exist.
	firstSystem, firstTemporary, firstView, firstTable, firstCheck = 12_000, 12_100, 13_000, 16_384, 1 << 31
)

// tableSlots is how many tables have room before firstCheck. Of two that want one slot, the older keeps it.
const tableSlots = (firstCheck - firstTable) / 2

var namespaces = map[string]int{"pg_catalog": 11, Schema: 2200, Information: 11_000, system: 11_001, temporary: 11_002}

// relation is a table or a view. The OID after a table's is that of its key.
type relation struct {
	oid         int64
	space, name string
	columns     []column
	// table is nil for a view, and sql is "" for a table.
	table *schema.Table
	sql   string
}

type column struct {
	name    string
	oid     uint32
	notNull bool
}

func (c Catalog) relations() (all []relation) {
	add := func(oid int64, space, name string, t *schema.Table) {
		r := relation{oid: oid, space: space, name: name, table: t}
		for i, c := range t.Columns {
			r.columns = append(r.columns, column{c.Name, pgvalue.OID(c.Type.String()), !t.Nullable(i)})
		}
		all = append(all, r)
	}
	taken := map[int64]bool{}
	for _, t := range c.Tables {
		if name, isSystem := strings.CutPrefix(t.Name, system+"."); isSystem {
			add(firstSystem-2*int64(t.ID), system, name, t)
		} else {
			// An OID has 32 bits, and the id of a table that was made after a restore has more.
			slot := int64(t.ID) % tableSlots
			for taken[slot] {
				slot = (slot + 1) % tableSlots
			}
			taken[slot] = true
			add(firstTable+2*slot, Schema, name, t)
		}
	}
	for i, t := range c.Temporary {
		add(firstTemporary+2*int64(i), temporary, t.Name, t)
	}
	for i, v := range c.Views {
		r := relation{oid: firstView + int64(i), space: Schema, name: v.Name, sql: v.SQL}
		for _, c := range v.Columns {
			r.columns = append(r.columns, column{c.Name, pgvalue.OID(c.Type), false})
		}
		all = append(all, r)
	}
	return all
}

// each returns the rows of a table that has some for each relation.
func each(rowsOf func(relation) []row) func(Catalog) []row {
	return func(c Catalog) (rows []row) {
		for _, r := range c.relations() {
			rows = append(rows, rowsOf(r)...)
		}
		return rows
	}
}

func (r relation) keyed() bool { return r.table != nil && r.table.Keyed() }

func (r relation) keyName() string { return r.name + "_pkey" }

// keyNumbers returns the numbers of the key's columns, from 1, as JSON.
func (r relation) keyNumbers() string {
	numbers := make([]string, len(r.table.Key))
	for i, column := range r.table.Key {
		numbers[i] = fmt.Sprint(column + 1)
	}
	return "[" + strings.Join(numbers, ",") + "]"
}

var isPlainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`).MatchString

func quote(name string) string {
	if isPlainName(name) {
		return name
	}
	return schema.QuoteName(name)
}

// constraint is a key or a CHECK.
type constraint struct {
	relation
	oid              int64
	name, definition string
	isKey            bool
}

func (c Catalog) constraints() (all []constraint) {
	for _, r := range c.relations() {
		if r.table == nil {
			continue
		}
		if r.keyed() {
			var names []string
			for _, column := range r.table.Key {
				names = append(names, quote(r.columns[column].name))
			}
			all = append(all, constraint{r, r.oid + 1, r.keyName(), "PRIMARY KEY (" + strings.Join(names, ", ") + ")", true})
		}
		for i, check := range r.table.Checks {
			all = append(all, constraint{r, firstCheck + int64(len(all)), fmt.Sprintf("%s_check%d", r.name, i+1), "CHECK (" + r.table.CheckSQL(check) + ")", false})
		}
	}
	return all
}

// description says what PostgreSQL has no place for.
func (r relation) description() string {
	t := r.table
	if t == nil || r.space != Schema {
		return ""
	}
	text := string(t.Kind()) + " table"
	if t.Source != schema.None {
		text += "; source: " + t.Columns[t.Source].Name
	}
	if t.Time != schema.None {
		text += "; time: " + t.Columns[t.Time].Name
	}
	if t.Retain > 0 {
		text += "; retain: " + duration.Exact(t.Retain)
	}
	return text
}

// typeNames returns a type's name in pg_type, and its spelling.
func typeNames(oid uint32) (name, spelling string) {
	t, array := pgvalue.Lookup(oid)
	if array {
		return "_" + t.Name, t.Spelling + "[]"
	}
	return t.Name, t.Spelling
}
