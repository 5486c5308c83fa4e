// Package pgcatalog shows Hitherto's tables as PostgreSQL's catalog would: the tables, columns and
// functions of pg_catalog and information_schema that clients use to find their way about.
package pgcatalog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/version"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// What the server is called, and whose version it passes for.
const (
	Database      = "hitherto"
	Schema        = "public"
	Information   = "information_schema"
	Version       = "15.0"
	VersionNumber = "150000"
)

// Banner is the value of version().
var Banner = fmt.Sprintf("PostgreSQL %s (Hitherto %s)", Version, version.String())

// Catalog is what there is to list.
type Catalog struct {
	Tables []*schema.Table
	Views  []View
	// Temporary has the session's own tables.
	Temporary []*schema.Table
	Settings  []Setting
	// Sizes returns the bytes that each stored table takes, with its key.
	Sizes func() map[*schema.Table]int64
	// Grant is the session's.
	Grant access.Grant
}

// View is a named watch.
type View struct {
	Name, SQL string
	Columns   []engine.Column
}

// Setting is one of a session's.
type Setting struct{ Name, Value, About string }

// row has values as text, by column. One that it lacks has the column's default, or is NULL.
type row map[string]string

// table is one of the catalog's.
type table struct {
	// columns has a word for each: its name, then :int, :regproc, :bool, :ints, :vector or :texts unless it is text,
	// then any =default.
	columns string
	rows    func(c Catalog) []row
}

// field is a column of a table.
type field struct {
	name, fallback string
	// typ is that of the items of a list.
	typ    schema.Type
	isList bool
}

var fieldTypes = map[string]schema.Type{
	"": schema.Text, "int": schema.BigInt, "regproc": schema.BigInt, "bool": schema.Boolean,
	"ints": schema.BigInt, "vector": schema.BigInt, "texts": schema.Text,
}

func (t table) fields() (all []field) {
	for word := range strings.FieldsSeq(t.columns) {
		word, fallback, _ := strings.Cut(word, "=")
		name, kind, _ := strings.Cut(word, ":")
		all = append(all, field{
			name, fallback, fieldTypes[kind], kind == "ints" || kind == "vector" || kind == "texts",
		})
	}
	return all
}

// Columns returns those of one of the catalog's tables, as the engine would describe them,
// or nil if there is none or a view hides it.
func (c Catalog) Columns(table string) (columns []engine.Column) {
	if slices.ContainsFunc(c.Views, func(v View) bool { return schema.FoldCase(v.Name) == table }) {
		return nil
	}
	for _, f := range tables[table].fields() {
		columns = append(columns, engine.Column{Name: f.name, Type: f.typ.String() + when(f.isList, "[]", "")})
	}
	return columns
}

// Has reports whether the catalog has a table of this folded name.
func Has(name string) bool { return tables[name].columns != "" }

// ListsColumns reports whether a query may ask about the columns of views, which only the engine can tell.
func ListsColumns(sql string) bool {
	names := []string{"pg_attribute", Information + ".columns", "relnatts"}
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(sql, name) })
}

// IsVector reports whether a column is an array whose first subscript is 0.
func IsVector(table, column string) bool {
	return strings.Contains(tables[table].columns, " "+column+":vector")
}

// IsRegproc reports whether a column has the OIDs of functions, which are shown by their names.
func IsRegproc(table, column string) bool {
	return slices.Contains(strings.Fields(tables[table].columns), column+":regproc")
}

// Table returns one, or nil.
func (c Catalog) Table(name string) *query.Local {
	t, ok := tables[name]
	if !ok {
		return nil
	}
	var rows []row
	if t.rows != nil {
		rows = t.rows(c)
	}
	local := &query.Local{Rowset: &schema.Rowset{Len: len(rows)}, Lists: map[int]schema.Type{}}
	fields := t.fields()
	for i, f := range fields {
		if local.Columns = append(local.Columns, schema.Column{Name: f.name, Type: f.typ}); f.isList {
			local.Columns[i].Type, local.Lists[i] = schema.JSON, f.typ
		}
	}
	local.Row = func(i int, cells []schema.Value) bool {
		for j, column := range local.Columns {
			cells[j] = cell(cmp.Or(rows[i][column.Name], fields[j].fallback), column.Type)
		}
		return true
	}
	return local
}

// empty stands for the empty text, since "" is NULL.
const empty = "''"

func cell(text string, t schema.Type) schema.Value {
	switch {
	case text == "":
		return schema.Value{}
	case text == empty:
		return schema.TextValue("")
	case t == schema.Boolean:
		return schema.BoolValue(text == "true")
	case t == schema.BigInt:
		n, _ := strconv.ParseInt(text, 10, 64) // the text is our own
		return schema.IntValue(n)
	}
	return schema.TextValue(text)
}
