package db

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/statement"
)

// showTables returns a query that lists the user's tables.
func (tx *Transaction) showTables() (string, []schema.Value) {
	var rows [][]string
	for _, t := range tx.tables() {
		if !t.IsSystem() {
			rows = append(rows, []string{t.Name, string(t.Kind()), t.SQL()})
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return literalQuery(rows, "name", "kind", "definition")
}

// describe returns a query that lists a table's columns. The engine would describe the view through which it reads them.
func (tx *Transaction) describe(s statement.Describe) (string, []schema.Value) {
	t := tx.Table(s.Table)
	if t == nil {
		return s.SQL, nil
	}
	rows := make([][]string, len(t.Columns))
	for i, c := range t.Columns {
		null, key := "NO", ""
		if t.Nullable(i) {
			null = "YES"
		}
		if slices.Contains(t.Key, i) {
			key = "PRI"
		}
		rows[i] = []string{c.Name, c.Type.String(), null, key}
	}
	return literalQuery(rows, "column_name", "column_type", "null", "key")
}

// literalQuery returns a query whose answer is these rows.
func literalQuery(rows [][]string, columns ...string) (sql string, params []schema.Value) {
	parameter, limit := schema.Parameters(&params), ""
	if len(rows) == 0 {
		rows, limit = [][]string{columns}, " LIMIT 0"
	}
	list := func(texts []string, write func(string) string) string {
		items := make([]string, len(texts))
		for i, text := range texts {
			items[i] = write(text)
		}
		return "(" + strings.Join(items, ", ") + ")"
	}
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = list(row, func(text string) string { return parameter(schema.TextValue(text)) + "::TEXT" })
	}
	return "FROM (VALUES " + strings.Join(tuples, ", ") + ") t" + list(columns, schema.QuoteName) + limit, params
}
