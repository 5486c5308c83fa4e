package pgcatalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

const (
	catalog   = "pg_catalog"
	system    = "hitherto"
	temporary = "pg_temp_1"
	// The OIDs of each kind of thing start here. Those of stored tables are the same for as long as they exist.
	firstOwn, firstSystem, firstTemporary, firstView, firstTable, firstCheck = 11_100, 12_000, 12_100,
		13_000, 16_384, 1 << 31
	// PostgreSQL's numbers for its first role and for the encoding.
	owner, utf8 = 10, 6
)

// tableSlots is how many tables have room before firstCheck. Of two that want one slot, the older keeps it.
const tableSlots = (firstCheck - firstTable) / 2

var namespaces = map[string]int{catalog: 11, Schema: 2200, Information: 11_000, system: 11_001, temporary: 11_002}

// The kinds of relation, as pg_class has them.
const tableKind, viewKind, indexKind = "r", "v", "i"

// relation is a table, a view or the index of a key. The OID after a table's is that of its key.
type relation struct {
	oid               int64
	space, name, kind string
	columns           []column
	// table is nil unless it is stored or temporary, and sql is "" unless it is a user's view.
	table *schema.Table
	sql   string
}

type column struct {
	name     string
	oid      uint32
	modifier int
	notNull  bool
	// declared is its DEFAULT, or "". A dropped one only keeps the others' numbers.
	declared string
	dropped  bool
}

// fixedOIDs are the same in every PostgreSQL, so clients may know them by heart.
// The catalog's other tables are views there.
var fixedOIDs = map[string]int64{
	"pg_am": 2601, "pg_attrdef": 2604, "pg_attribute": 1249, "pg_auth_members": 1261, "pg_class": 1259,
	"pg_collation": 3456, "pg_constraint": 2606,
	"pg_database": 1262, "pg_depend": 2608, "pg_description": 2609, "pg_enum": 3501, "pg_extension": 3079,
	"pg_index": 2610, "pg_inherits": 2611,
	"pg_namespace": 2615, "pg_opclass": 2616, "pg_policy": 3256, "pg_proc": 1255, "pg_publication": 6104,
	"pg_publication_namespace": 6237,
	"pg_publication_rel":       6106, "pg_range": 3541, "pg_rewrite": 2618, "pg_sequence": 2224,
	"pg_statistic_ext": 3381,
	"pg_tablespace":    1213,
	"pg_trigger":       2620, "pg_type": 1247,
}

// own has the catalog's own tables. It is filled late, since those list it.
var own []relation

func init() {
	for i, name := range slices.Sorted(maps.Keys(tables)) {
		r := relation{oid: firstOwn + int64(i), space: catalog, name: name, kind: viewKind}
		if oid, fixed := fixedOIDs[name]; fixed {
			r.oid, r.kind = oid, tableKind
		} else if name, ok := strings.CutPrefix(name, Information+"."); ok {
			r.space, r.name = Information, name
		}
		r.columns = columnsOf(Catalog{}.Columns(name))
		own = append(own, r)
	}
}

func columnOf(name, engineType string) column {
	return column{name: name, oid: pgvalue.OID(engineType), modifier: pgvalue.Modifier(engineType)}
}

func columnsOf(described []engine.Column) (columns []column) {
	for _, c := range described {
		columns = append(columns, columnOf(c.Name, c.Type))
	}
	return columns
}

// relations returns the tables and views. Of two that have one name, the later hides the earlier.
func (c Catalog) relations() []relation {
	all := slices.Clone(own)
	add := func(oid int64, space, name string, t *schema.Table) {
		r := relation{oid: oid, space: space, name: name, kind: tableKind, table: t}
		for i, c := range t.Columns {
			own := columnOf(c.Name, c.Type.String())
			if own.notNull, own.dropped = !t.Nullable(i), c.Dropped; c.Default != nil {
				own.declared = c.Default.SQL()
			}
			r.columns = append(r.columns, own)
		}
		all = append(all, r)
	}
	taken := map[int64]bool{}
	for _, t := range c.Tables {
		if name, isSystem := strings.CutPrefix(t.Name, system+"."); isSystem {
			add(firstSystem-2*int64(t.ID), system, name, t)
		} else {
			// An OID has 32 bits, and the id of a table that was made after a restore has more.
			slot := int64(t.FirstID()) % tableSlots
			for taken[slot] {
				slot = (slot + 1) % tableSlots
			}
			taken[slot] = true
			add(firstTable+2*slot, Schema, name, t)
		}
	}
	for i, v := range c.Views {
		all = append(all, relation{
			oid: firstView + int64(i), space: Schema, name: v.Name, kind: viewKind,
			columns: columnsOf(v.Columns), sql: v.SQL,
		})
	}
	for i, t := range c.Temporary {
		add(firstTemporary+2*int64(i), temporary, t.Name, t)
	}
	return all
}

// classes returns the indexes, and then the relations.
func (c Catalog) classes() (all []relation) {
	relations := c.relations()
	for _, r := range relations {
		if r.keyed() {
			all = append(all, r.index())
		}
	}
	return append(all, relations...)
}

func (r relation) index() relation {
	index := relation{oid: r.oid + 1, space: r.space, name: r.keyName(), kind: indexKind}
	for _, column := range r.table.Key {
		index.columns = append(index.columns, r.columns[column])
	}
	return index
}

// visible reports whether it can be named without its schema.
func (r relation) visible() bool { return r.space != system && r.space != Information }

func (r relation) fullName() string { return r.space + "." + pgfunc.QuoteIdent(r.name) }

func (r relation) shortName() string {
	return when(r.visible(), pgfunc.QuoteIdent(r.name), r.fullName())
}

func (r relation) keyColumns() string {
	var names []string
	for _, c := range r.index().columns {
		names = append(names, pgfunc.QuoteIdent(c.name))
	}
	return "(" + strings.Join(names, ", ") + ")"
}

func (r relation) indexDefinition(tableName string) string {
	return fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s USING sorted %s",
		pgfunc.QuoteIdent(r.keyName()), tableName, r.keyColumns())
}

// each returns the rows of a table that has some for each relation.
func each(rowsOf func(relation) []row) func(Catalog) []row {
	return func(c Catalog) []row { return rowsOfAll(c.relations(), rowsOf) }
}

// eachClass is each, with the indexes.
func eachClass(rowsOf func(relation) []row) func(Catalog) []row {
	return func(c Catalog) []row { return rowsOfAll(c.classes(), rowsOf) }
}

func rowsOfAll(relations []relation, rowsOf func(relation) []row) (rows []row) {
	for _, r := range relations {
		rows = append(rows, rowsOf(r)...)
	}
	return rows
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
			all = append(all, constraint{r, r.oid + 1, r.keyName(), "PRIMARY KEY " + r.keyColumns(), true})
		}
		for i, check := range r.table.Checks {
			all = append(all, constraint{
				r, firstCheck + int64(len(all)), fmt.Sprintf("%s_check%d", r.name, i+1),
				"CHECK (" + r.table.CheckSQL(check) + ")", false,
			})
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
	if t.UploadWins {
		text += "; wins: upload"
	}
	if t.Retain > 0 {
		text += "; retain: " + duration.Exact(t.Retain)
	}
	for _, r := range t.RetainWhere {
		text += "; retain: " + duration.Exact(r.For) + " where " + t.CheckSQL(r.Where)
	}
	return text
}
