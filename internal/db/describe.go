package db

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// Columns returns those of a query, without running it. With exact, their types are as a cast names them.
func (tx *Transaction) Columns(ctx context.Context, request query.Request, exact bool) ([]engine.Column, error) {
	s, err := statement.Parse(request.SQL)
	if err != nil {
		return nil, err
	}
	ctx, cancel := withTimeout(ctx, tx.db.queryTimeout)
	defer cancel()
	if err := tx.db.catchUp(ctx, time.Now(), query.AnyStaleness); err != nil {
		return nil, err
	}
	request.Uncommitted = tx.uncommitted(ctx)
	return tx.db.queries.Describe(ctx, tx.asQuery(s, request), exact)
}

// showTables returns a query that lists the user's tables and views.
func (tx *Transaction) showTables() (string, []schema.Value) {
	var rows [][]string
	for _, t := range tx.tables() {
		if !t.IsSystem() {
			rows = append(rows, []string{t.Name, string(t.Kind()), t.SQL()})
		}
	}
	for _, v := range tx.Selectable() {
		if v.Materialized {
			rows = append(rows, []string{v.Name, "materialized view", v.Statement()})
		} else {
			rows = append(rows, []string{v.Name, "view", v.SQL})
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return literalQuery(rows, "name", "kind", "definition")
}

// showCreate returns a query for the statement that makes a table or a view.
// If there is none of the name, it is one that fails for that.
func (tx *Transaction) showCreate(name string) (string, []schema.Value) {
	tables := append([]*schema.Table{tx.Table(name)}, query.DerivedTables()...)
	for _, t := range tables {
		if t != nil && schema.FoldCase(t.Name) == schema.FoldCase(name) {
			return literalQuery([][]string{{t.SQL()}}, "statement")
		}
	}
	for _, v := range tx.Selectable() {
		if schema.FoldCase(v.Name) == schema.FoldCase(name) {
			return literalQuery([][]string{{v.Statement()}}, "statement")
		}
	}
	return "FROM " + schema.QuoteName(name) + " LIMIT 0", nil
}

// describe returns a query that lists a table's columns.
// The engine would describe the view through which it reads them.
func (tx *Transaction) describe(s statement.Describe) (string, []schema.Value) {
	t := cmp.Or(tx.Table(s.Table), tx.db.metricsView(s.Table))
	if t == nil {
		return s.SQL, nil
	}
	var rows [][]string
	for i, c := range t.Visible() {
		null, key := "NO", ""
		if t.Nullable(i) {
			null = "YES"
		}
		if slices.Contains(t.Key, i) {
			key = "PRI"
		}
		rows = append(rows, []string{c.Name, c.Type.String(), null, key})
	}
	return literalQuery(rows, "column_name", "column_type", "null", "key")
}

// literalQuery returns a query whose answer is these rows.
// Each column is one parameter, since the engine's time grows faster than their number.
func literalQuery(rows [][]string, columns ...string) (sql string, params []schema.Value) {
	parameter, lists := schema.Parameters(&params), make([]string, len(columns))
	for i, name := range columns {
		list := []byte("[")
		for n, row := range rows {
			if n > 0 {
				list = append(list, ',')
			}
			list = schema.AppendJSONString(list, row[i])
		}
		lists[i] = fmt.Sprintf(`unnest(from_json(%s::TEXT, '["TEXT"]')) AS %s`,
			parameter(schema.TextValue(string(list)+"]")), schema.QuoteName(name))
	}
	return "SELECT " + strings.Join(lists, ", "), params
}
