package load

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// comparedBytes is the size from which a value is not compared. askedBytes is about how many go in one query.
	comparedBytes = 1 << 10
	askedBytes    = 1 << 20
)

// firstRow is the first row of a file that has no fault. If a table has it, it may have more of the file.
type firstRow struct {
	file *file
	// values is NULL where the row is not compared, as another load might have stored it otherwise.
	values []schema.Value
	// pathColumn has the file's name, or is schema.None.
	pathColumn int
	// dated is set if the row has a time of its own, and so is not likely to come again in another file.
	dated bool
}

func (l *loader) newFirstRow(f *file, row *format.Row) *firstRow {
	t := l.tables[0]
	first := &firstRow{file: f, values: make([]schema.Value, len(t.Columns)), pathColumn: schema.None}
	for i, c := range t.Columns {
		switch v := row.Values[i]; {
		case l.Dialect != nil && c.Name == "file" && string(v.Bytes) == f.name:
			first.pathColumn = i
		case !c.Type.Ordered(), len(v.Bytes) >= comparedBytes, c.Type == schema.Timestamp && row.Undated:
		case slices.Contains(row.Defaulted, i):
		default:
			v.Bytes = bytes.Clone(v.Bytes)
			first.values[i] = v
		}
	}
	first.dated = t.Time != schema.None && !first.values[t.Time].IsNull()
	return first
}

// storedAmong returns the rows that the table has. It asks for many at a time, since each query may scan the table.
func (l *loader) storedAmong(ctx context.Context, rows []*firstRow) (stored []*firstRow, err error) {
	for len(rows) > 0 {
		n := 0
		for size := 0; n < len(rows) && size < askedBytes; n++ {
			for _, v := range rows[n].values {
				size += len(v.Bytes) + 16
			}
		}
		found, err := l.queryNumbers(ctx, storedQuery(l.tables[0], rows[:n]))
		if err != nil {
			return nil, err
		}
		for _, i := range found {
			stored = append(stored, rows[i])
		}
		rows = rows[n:]
	}
	return stored, nil
}

// storedQuery gives the positions of the rows that t has, in order.
func storedQuery(t *schema.Table, rows []*firstRow) (q client.Query) {
	lists, same := []string{fmt.Sprintf("unnest(range(%d)) AS n", len(rows))}, []string{"true"}
	for i, c := range t.Columns {
		texts, given := make([]any, len(rows)), []schema.Value{}
		for n, row := range rows {
			if v := row.values[i]; !v.IsNull() {
				texts[n], given = v.String(), append(given, v)
			}
		}
		if len(given) == 0 {
			continue
		}
		list, _ := json.Marshal(texts) // strings always can be
		q.Params = append(q.Params, string(list))
		lists = append(lists,
			fmt.Sprintf(`unnest(from_json($%d::TEXT, '["TEXT"]'))::%s AS c%d`, len(q.Params), c.Type, i))
		equal := fmt.Sprintf("r.%s = f.c%d", schema.QuoteName(c.Name), i)
		if len(given) < len(rows) {
			equal = fmt.Sprintf("(f.c%d IS NULL OR %s)", i, equal)
		} else if i == t.Time { // which spares it the files from other times
			q.Params = append(q.Params, slices.MinFunc(given, schema.Compare).String(),
				slices.MaxFunc(given, schema.Compare).String())
			equal += fmt.Sprintf(" AND r.%s BETWEEN $%d::%s AND $%d::%[3]s",
				schema.QuoteName(c.Name), len(q.Params)-1, c.Type, len(q.Params))
		}
		same = append(same, equal)
	}
	q.SQL = fmt.Sprintf("SELECT DISTINCT f.n FROM %s r, (SELECT %s) f WHERE %s ORDER BY 1",
		schema.QuoteName(t.Name), strings.Join(lists, ", "), strings.Join(same, " AND "))
	return q
}

// rowsFrom counts the rows that could be from a file, if the table has its first row, and is otherwise 0.
func (l *loader) rowsFrom(ctx context.Context, first *firstRow) (int64, error) {
	t := l.tables[0]
	same, kin, params := []string{"true"}, []string{"r._seq >= f.seq"}, []any{}
	picked := []string{"_seq AS seq"}
	for i, c := range t.Columns {
		name := schema.QuoteName(c.Name)
		isSet := i == t.Source && l.Source != "" ||
			slices.ContainsFunc(l.Set, func(s ingest.Setting) bool { return format.FindColumn(t, s.Column) == i })
		if i == first.pathColumn || isSet {
			picked, kin =
				append(picked, fmt.Sprintf("%s AS c%d", name, i)), append(kin, fmt.Sprintf("r.%s = f.c%d", name, i))
		}
		if v := first.values[i]; !v.IsNull() {
			params = append(params, v.String())
			same = append(same, fmt.Sprintf("%s = $%d::%s", name, len(params), c.Type))
		}
	}
	sql := fmt.Sprintf(
		"SELECT count(*) FROM %s r, (SELECT %s FROM %[1]s WHERE %[3]s ORDER BY _seq DESC LIMIT 1) f WHERE %s",
		schema.QuoteName(t.Name), strings.Join(picked, ", "), strings.Join(same, " AND "), strings.Join(kin, " AND "))
	counts, err := l.queryNumbers(ctx, client.Query{SQL: sql, Params: params})
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// queryNumbers runs a query that gives one column of integers.
func (l *loader) queryNumbers(ctx context.Context, q client.Query) (numbers []int64, err error) {
	q.Report = "off"
	rows, err := l.client.Query(ctx, q)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		numbers = append(numbers, 0)
		if err := rows.Scan(&numbers[len(numbers)-1]); err != nil {
			return nil, err
		}
	}
	_, err = rows.Summary()
	return numbers, err
}
