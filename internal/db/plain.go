package db

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// plainRecords returns the rows of VALUES, if they have nothing for the engine to work out.
// Drivers send a statement for each row, and the engine would take a hundred times as long over it.
func plainRecords(t *schema.Table, names []string, rows [][]string, params []schema.Value) (Records, bool) {
	records, used := make([]format.Record, len(rows)), make([]bool, len(params))
	for i, row := range rows {
		if len(row) != len(names) {
			return nil, false
		}
		r := &records[i]
		r.Line = int64(i + 1)
		for j, expression := range row {
			column := t.Find(names[j])
			if column == schema.None {
				return nil, false
			}
			v, ok := plainValue(expression, params, used)
			if digits := numberIn(expression, t.Columns[column].Type); digits != "" {
				v = schema.TextValue(digits)
			} else if !ok {
				return nil, false
			}
			f := format.Field{Name: []byte(names[j]), Kind: format.String, Text: v.AppendText(nil)}
			switch want := t.Columns[column].Type; {
			case v.IsNull():
				f.Kind, f.Text = format.Null, nil
			case v.Type == schema.Text && want == schema.JSON:
				f.Kind = format.Nested
			case v.Type.IsNumber() && want.IsDecimal(), v.Type == schema.BigInt && want == schema.Double:
			case v.Type != schema.Text && v.Type != want:
				return nil, false
			}
			r.Fields, r.Raw = append(r.Fields, f), append(r.Raw, f.Text...)
		}
		if len(r.Raw) > format.MaxRecordBytes {
			return nil, false
		}
	}
	next := 0
	return func() (*format.Record, error) {
		if next++; next > len(records) {
			return nil, nil
		}
		return &records[next-1], nil
	}, len(rows) > 0 && !slices.Contains(used, false)
}

// numberIn returns the number that an expression for a DECIMAL is, or "". The engine would round a long one.
func numberIn(expression string, t schema.Type) string {
	if !t.IsDecimal() {
		return ""
	}
	_, err := decimal.Parse([]byte(strings.TrimSpace(expression)), t.Precision(), t.Scale())
	if errors.Is(err, decimal.ErrSyntax) {
		return ""
	}
	return strings.TrimSpace(expression)
}

func plainValue(expression string, params []schema.Value, used []bool) (schema.Value, bool) {
	p := sqltext.NewParser(expression)
	switch token := p.Advance(); {
	case p.Finish() != nil:
	case token.Is("NULL"):
		return schema.Value{}, true
	case token.Kind == sqltext.String:
		return schema.TextValue(token.Text), true
	case token.Kind == sqltext.Number:
		n, err := strconv.ParseInt(token.Text, 10, 64)
		return schema.IntValue(n), err == nil
	case token.Kind == sqltext.Parameter:
		n := token.Number()
		if n >= 1 && n <= len(params) {
			used[n-1] = true
			return params[n-1], true
		}
	}
	return schema.Value{}, false
}
