package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// readLogged is read for the unsorted rows that are in no file.
func (r reading) readLogged() string {
	rows := &schema.Rowset{Len: r.logged.Len, Columns: append(slices.Clip(r.table.Columns),
		schema.Column{Name: schema.SeqName, Type: schema.BigInt},
		schema.Column{Name: schema.DeletedName, Type: schema.Boolean},
		schema.Column{Name: engine.RowNumber, Type: schema.BigInt},
	)}
	rows.Page = func(row int) (schema.RowFunc, int, error) {
		b, first, err := r.logged.Page(row)
		if err != nil {
			return nil, 0, err
		}
		return func(i int, cells []schema.Value) bool {
			for v := range b.Vectors {
				cells[v] = b.Vectors[v].At(i - first)
			}
			cells[len(b.Vectors)] = schema.IntValue(int64(i))
			return true
		}, first + b.Len(), nil
	}
	items := make([]string, len(rows.Columns))
	for i, c := range rows.Columns {
		items[i] = fmt.Sprintf("%s::%s AS %[1]s", schema.QuoteName(c.Name), c.Type) // JSON comes as text
	}
	sql := "SELECT " + strings.Join(items, ", ") + " FROM " + r.session.ReadRows(rows)
	if r.search != nil {
		return "FROM (" + sql + ") WHERE " + r.search.condition
	}
	return sql
}
