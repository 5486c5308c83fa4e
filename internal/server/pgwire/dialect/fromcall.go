package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

const reportFunction = "recencyreport"

// functionSource reads a call in FROM, after the name of its function.
func (c *translator) functionSource(name string) source {
	call := &call{name: name}
	c.arguments(call)
	numbered := c.accept("WITH", "ORDINALITY")
	a := c.alias()
	given := a.name
	a.name = cmp.Or(a.name, name)
	switch {
	case name == reportFunction:
		return c.reportSource(call, a)
	case name == sqltree.RecencyFunction:
		sql := fmt.Sprintf("%s(%s)", name, quoted(c.reported(call).sql).sql)
		return c.engineSource(sql, must(c.session.Describe("FROM "+name+"('SELECT 1')")), a)
	case name == sqltree.ChangesFunction:
		return c.changesSource(call, a)
	case pgcatalog.Has(name) && call.arguments == nil:
		return c.tableSource("", name, a)
	}
	if recordFunctions[name] && len(call.arguments) == 1 {
		return c.recordSource(call, a)
	}
	values := c.setColumns(call)
	if values == nil {
		ordinality := map[bool]string{true: " WITH ORDINALITY"}[numbered]
		write := func(sql []string) string {
			return schema.QuoteName(name) + "(" + call.argumentList(sql) + ")" + ordinality
		}
		sql, columns := c.ask(call.arguments, func(sql []string, from string) string {
			return "SELECT _rows.* FROM " + from + ", " + write(sql) + " AS _rows"
		})
		return c.engineSource(write(sql), columns, a)
	}
	if len(values) == 1 && values[0].name == "" {
		values[0].name = cmp.Or(given, name)
	}
	s := c.derivedSource(c.rowsOf(values, numbered), a)
	s.items[0].scalar = len(s.columns) == 1
	return s
}

// changesSource translates a call of changes, whose columns are those of the table that it names.
func (c *translator) changesSource(call *call, a alias) source {
	var table string
	if len(call.arguments) > 1 {
		table, _ = c.textOf(c.cast(call.arguments[0], text))
	}
	if table == "" {
		failf(syntaxError, "changes takes a table's name as a string, and a seq: changes('jobs', 120)")
	}
	c.readsStored, c.specific = true, true
	start, seqs := call.name+"("+schema.QuoteText(table), ""
	for _, seq := range call.arguments[1:] {
		seqs += ", " + c.cast(seq, int8Type).sql
	}
	return c.engineSource(start+seqs+")", must(c.session.Describe("FROM "+start+", 0)")), a)
}

var recordFunctions = wordsOf("json_to_record jsonb_to_record json_to_recordset jsonb_to_recordset")

// recordSource translates json_to_record and its kin, whose columns are those of the alias.
func (c *translator) recordSource(call *call, a alias) source {
	if a.types == nil || len(a.types) != len(a.labels) {
		failf(syntaxError, "%s needs its columns, as in AS r(a integer, b text)", call.name)
	}
	kind, _, _ := strings.Cut(call.name, "_")
	object := c.cast(call.arguments[0], Type{name: kind})
	if strings.HasSuffix(call.name, "set") {
		object = c.function(kind+"_array_elements", object)
	}
	from, objects := c.derived(c.rowsOf([]expr{object}, false), "_rows")
	values := make([]expr, len(a.labels))
	for i, label := range a.labels {
		value := c.function("->>", objects[0], textValue(label))
		if a.types[i].array {
			failf(notSupported, "%s gives no arrays here; take the column as jsonb", call.name)
		} else if a.types[i].isJSON() {
			member := c.function("->", objects[0], textValue(label))
			value = expr{
				sql: fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", value.sql, member.sql), typ: member.typ,
			}
		}
		values[i] = c.castAs(value, a.types[i]).named(label)
	}
	list, columns := selectList(values)
	return c.derivedSource(relation{sql: "SELECT " + list + " FROM " + from, columns: columns}, alias{name: a.name})
}

// setColumns returns the columns of a call of one of PostgreSQL's functions, or nil for one of the engine's.
func (c *translator) setColumns(given *call) (values []expr) {
	name, arguments := given.name, given.arguments
	switch doc, each, _ := strings.Cut(name, "_each"); {
	case (doc == "json" || doc == "jsonb") && len(arguments) == 1:
		object := c.cast(arguments[0], Type{name: doc})
		return []expr{
			c.function(doc+"_object_keys", object).named("key"),
			c.function("_object_values"+each, object).named("value"),
		}
	case name == "unnest" && !slices.ContainsFunc(arguments, func(a expr) bool { return !a.typ.array }):
		for _, a := range arguments {
			if values = append(values, c.function(name, a)); len(arguments) > 1 {
				values[len(values)-1].name = name
			}
		}
		return values
	case slices.ContainsFunc(table()[name], func(f *entry) bool { return f.params == nil }) ||
		resolve(name, arguments) != nil:
		e := c.dispatch(given).named("")
		if strings.Contains(name, "_array_elements") {
			e.name = "value"
		}
		return []expr{e}
	}
	return nil
}

// listOf returns the list whose items are the rows of a value, or "" for a value that has one row.
func listOf(e expr) string {
	sql := e.sql
	if inside, ok := strings.CutSuffix(sql, " AS "+e.typ.engine()+")"); ok {
		sql = strings.TrimPrefix(inside, "CAST(")
	}
	if list, ok := strings.CutPrefix(sql, "unnest("); ok {
		return list[:len(list)-1]
	}
	return ""
}

// rowsOf returns a query for values that may have several rows, side by side.
func (c *translator) rowsOf(values []expr, numbered bool) relation {
	var from string
	lengths := make([]string, len(values))
	for i, v := range values {
		if lengths[i] = "1"; listOf(v) != "" {
			lengths[i] = "len(" + listOf(v) + ")"
		}
	}
	switch list := listOf(values[0]); {
	case numbered:
		values = append(values, expr{
			sql: "unnest(generate_series(1, greatest(" + strings.Join(lengths, ", ") + ")))", typ: int8Type,
			name: "ordinality",
		})
	case strings.HasPrefix(list, "generate_series("): // which then need not fit in memory
		from, values[0].sql = " FROM "+list+" AS _series(_number)", castSQL("_number", values[0].typ.engine())
	}
	list, columns := selectList(values)
	return relation{sql: "SELECT " + list + from, columns: columns}
}

func (c *translator) engineSource(sql string, described []engine.Column, a alias) source {
	alias, i := c.newAlias(a.name), item{name: a.name}
	var names []string
	for _, column := range described {
		if column.Name == "_rows" { // the only column takes the name of the alias
			column.Name = a.name
		}
		names = append(names, schema.QuoteName(column.Name))
		i.columns = append(i.columns, fromEngine(alias+"."+names[len(names)-1], column.Type).named(column.Name))
	}
	return sourceOf(sql+" AS "+alias+"("+strings.Join(names, ", ")+")", i, a.labels)
}

// reported translates the query that is the argument of recency or recencyReport.
func (c *translator) reported(of *call) (r relation) {
	name := strings.Replace(of.name, "report", "Report", 1)
	var sql string
	if len(of.arguments) == 1 {
		sql, _ = c.textOf(c.cast(of.arguments[0], text))
	}
	statements := sqltext.Statements(sql)
	switch {
	case len(statements) != 1:
		failf(syntaxError, "%s takes one query, written out as a string: %[1]s($$SELECT …$$)", name)
	case pgsql.CountParams(sql) > 0:
		failf(notSupported,
			"the query of %s cannot have parameters; SET hitherto.report = 'joint' reports on any query", name)
	}
	outer := c.scope
	defer func() { c.scope = outer }()
	c.scope = &scope{}
	err := try(func() { c.reading(newCursor(statements[0]), func() { r = c.wholeQuery(len(c.tokens)) }) })
	if err != nil {
		panic(failure{fmt.Errorf("in %s: %w", name, err)})
	}
	return r
}

// reportSource makes a call of recencyReport a subquery. The report is then that of the whole statement.
func (c *translator) reportSource(call *call, a alias) source {
	c.Report = true
	r := c.reported(call)
	if r.columns == nil {
		return c.engineSource("("+r.sql+"\n)", must(c.session.Describe(r.sql)), a)
	}
	if a.labels != nil && len(a.labels) != len(r.columns) {
		failf(mismatch, "the query of recencyReport has %d columns, and the list after it has %d",
			len(r.columns), len(a.labels))
	}
	if len(a.types) == len(r.columns) {
		r = c.mapColumns(r, func(i int, column expr) expr { return c.castAs(column, a.types[i]) })
		a.types = nil
	}
	return c.derivedSource(r, a)
}
