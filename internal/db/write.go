package db

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

var noReport = report.Options{Mode: report.Off}

func (tx *Transaction) insert(ctx context.Context, s statement.Insert, request query.Request, r *Result) error {
	if s.OnConflict != nil || s.Returning != "" {
		return tx.upsert(ctx, s, request, r)
	}
	t, err := tx.writable(s.Table)
	if err != nil {
		return err
	}
	rows, err := tx.rowsOf(ctx, t, s, request)
	if err == nil {
		defer rows.close()
		r.Receipt, err = tx.write(ctx, t, rows.news, rows.fill)
	}
	return err
}

// insertion is rows that are ready to be appended.
type insertion struct {
	// news is set if they vouch for their sources.
	news  bool
	fill  func(*Appender) error
	close func()
}

// rowsOf starts the query of an INSERT. Values of another type than their column are decoded from
// their text, so that one is refused where the engine's casts would have rounded it.
func (tx *Transaction) rowsOf(
	ctx context.Context, t *schema.Table, s statement.Insert, request query.Request,
) (insertion, error) {
	clocks, err := tx.db.queries.Clocks(ctx, request.TimeZone)
	if err != nil {
		return insertion{}, err
	}
	names := namesOrAll(t, s.Columns)
	s.Rows = withDefaults(t, names, s.Rows, tx.db.Now())
	if records, ok := plainRecords(t, names, s.Rows, request.Params); ok {
		return insertion{true, func(a *Appender) error { return a.appendRecords(records, nil, clocks) }, func() {}}, nil
	}
	if s.Rows != nil {
		if s.Query, err = valuesAsText(t, names, s.Rows, clocks != nil); err != nil {
			return insertion{}, err
		}
	}
	answer, err := tx.run(ctx, sourceOf(s.Query, request))
	if err != nil {
		return insertion{}, err
	}
	return rowsFrom(t, names, answer)
}

// Copy uploads the records that read gives for some columns of a table, or for all.
func (tx *Transaction) Copy(
	ctx context.Context, table string, columns []string, read func([]schema.Column) (Records, error),
) (Receipt, error) {
	if err := tx.db.CatchUp(ctx); err != nil {
		return Receipt{}, err
	}
	t, err := tx.writable(table)
	if err != nil {
		return Receipt{}, err
	}
	var fields []schema.Column
	for _, name := range namesOrAll(t, columns) {
		switch column := t.Find(name); {
		case column != schema.None:
			fields = append(fields, t.Columns[column])
		case name == schema.OpName:
			fields = append(fields, schema.Column{Name: name, Type: schema.Text})
		default:
			return Receipt{}, errNoColumn(t, name)
		}
	}
	records, err := read(fields)
	if err != nil {
		return Receipt{}, err
	}
	return tx.write(ctx, t, true, func(a *Appender) error {
		return a.appendRecords(func() (*format.Record, error) {
			if err := a.upload.reserve(a.upload.body.Size()); err != nil {
				return nil, err
			}
			return records()
		}, nil, nil)
	})
}

func errNoColumn(t *schema.Table, name string) error {
	return refusal.Errorf(refusal.NoColumn, "table %s has no such column as %s", t.Name, refusal.Excerpt(name))
}

func namesOrAll(t *schema.Table, names []string) []string {
	if names == nil {
		for _, c := range t.Visible() {
			names = append(names, c.Name)
		}
	}
	return names
}

// derived returns the request for a query that is part of a statement.
// Rows that are known to be incomplete are never stored.
func derived(sql string, whole query.Request) query.Request {
	request := query.Request{
		SQL: sql, Params: whole.Params, Derived: true, Report: noReport, Wait: whole.Wait,
	}
	request.Local, request.TimeZone = whole.Local, whole.TimeZone
	return request
}

// sourceOf is derived for the query whose rows a statement stores. Only that can be as of the past.
func sourceOf(sql string, whole query.Request) query.Request {
	request := derived(sql, whole)
	request.AsOf = whole.AsOf
	return request
}

// part is derived for a query that may have only some of the statement's parameters.
func part(sql string, whole query.Request) query.Request {
	request := derived(sql, whole)
	if len(whole.Params) == 0 {
		return request
	}
	_, all := sqltext.Renumber(whole.SQL)
	if len(all) != len(whole.Params) || slices.Min(all) < 1 || slices.Max(all) > len(all) {
		return request // the engine will say what is amiss
	}
	renumbered, numbers := sqltext.Renumber(sql)
	request.SQL, request.Params = renumbered, nil
	for _, number := range numbers {
		request.Params = append(request.Params, whole.Params[number-1])
	}
	return request
}

// valuesAsText returns a query for the rows of VALUES with each value as text. As typed,
// the engine would first cast the values of a column to one type, and so round some.
func valuesAsText(t *schema.Table, names []string, rows [][]string, zoned bool) (string, error) {
	tuples := make([]string, len(rows))
	for i, row := range rows {
		if len(row) != len(names) {
			return "", refusal.Errorf(refusal.Syntax, "row %d needs one value for each of %s, and has %d",
				i+1, strings.Join(names, ", "), len(row))
		}
		values := make([]string, len(row))
		for j, expression := range row {
			want := schema.Text
			if column := t.Find(names[j]); column != schema.None {
				want = t.Columns[column].Type
			}
			values[j] = asText(expression, want, zoned)
		}
		tuples[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return "VALUES " + strings.Join(tuples, ",\n"), nil
}

// writeAnswer writes an answer's rows, whose columns get the given names, and closes it.
func (tx *Transaction) writeAnswer(
	ctx context.Context, t *schema.Table, names []string, answer *query.Answer,
) (Receipt, error) {
	rows, err := rowsFrom(t, names, answer)
	if err != nil {
		return Receipt{}, err
	}
	defer rows.close()
	return tx.write(ctx, t, rows.news, rows.fill)
}

// rowsFrom takes over an answer.
func rowsFrom(t *schema.Table, names []string, answer *query.Answer) (insertion, error) {
	// Its session is given back before the commit, which may have to wait for one.
	done := sync.OnceFunc(answer.Close)
	if len(answer.Columns) != len(names) {
		defer done()
		return insertion{}, refusal.Errorf(refusal.Syntax, "each row needs one value for each of %s, and has %d",
			strings.Join(names, ", "), len(answer.Columns))
	}
	// Rows made from what sources sent earlier are no news of those sources.
	news := !answer.ReadsLocal() && !slices.ContainsFunc(answer.Tables(), func(t *schema.Table) bool {
		return t.Kind() != schema.Reference || t.IsSystem()
	})
	return insertion{news: news, close: done, fill: func(a *Appender) error {
		defer done()
		if columns := sameTypes(t, names, answer); columns != nil {
			return appendAnswer(a, columns, answer)
		}
		rows := answerRecords{answer: answer, table: t, names: names}
		return a.appendRecords(rows.next, nil, answer.Clocks())
	}}, nil
}

// sameTypes returns the column for each of an answer's, if its values need no conversion, and otherwise nil.
func sameTypes(t *schema.Table, names []string, answer *query.Answer) (columns []int) {
	for i, name := range names {
		column := t.Find(name)
		if column == schema.None || slices.Contains(columns, column) {
			return nil
		}
		// An answer does not give a BOOLEAN as a value.
		want := t.Columns[column].Type
		if want == schema.Boolean || answer.Columns[i].Type != want.String() {
			return nil
		}
		columns = append(columns, column)
	}
	return columns
}

// asValue returns how to select a column so that the answer gives it as a value, which it does not a BOOLEAN.
func asValue(column string, t schema.Type) string {
	if t == schema.Boolean {
		return column + "::BIGINT"
	}
	return column
}

func appendAnswer(a *Appender, columns []int, answer *query.Answer) error {
	row := make([]schema.Value, len(a.table.Columns))
	a.decoder.FillNulls(row) // which stay in the columns that the answer lacks
	for answer.Next() {
		for i, column := range columns {
			row[column] = answer.Value(i, a.table.Columns[column].Type)
		}
		if format.SizeOf(row) > format.MaxRecordBytes {
			return rowTooLarge(a.appended + 1)
		}
		if err := a.Append(row, false); err != nil {
			return err
		}
	}
	return answer.Err()
}

func rowTooLarge(number int64) error {
	return refusal.Errorf(refusal.TooLarge, "row %d is larger than %d MiB", number, format.MaxRecordBytes>>20)
}

// answerRecords reads an answer's rows as records, numbered like lines.
type answerRecords struct {
	answer *query.Answer
	table  *schema.Table
	names  []string

	parser format.ObjectParser
	record format.Record
}

func (a *answerRecords) next() (*format.Record, error) {
	if !a.answer.Next() {
		return nil, a.answer.Err()
	}
	r := &a.record
	r.Line, r.Raw = r.Line+1, r.Raw[:0]
	for i, name := range a.names {
		r.Raw = a.answer.AppendJSON(append(schema.AppendJSONString(append(r.Raw, ','), name), ':'), i)
	}
	if len(r.Raw) > format.MaxRecordBytes {
		return nil, rowTooLarge(r.Line)
	}
	r.Raw = append(r.Raw, '}')
	r.Raw[0] = '{'
	r.Fields, r.Problem = a.parser.Parse(r.Raw)
	for i := range r.Fields {
		switch f, from := &r.Fields[i], a.answer.Columns[i].Type; {
		case f.Kind == format.Null && from == "JSON" && a.goesTo(i, schema.JSON) && !a.answer.IsNull(i):
			f.Kind, f.Text = format.Nested, []byte("null")
		case from == "TIMESTAMP[]" && !a.goesTo(i, schema.JSON) && !a.goesTo(i, schema.Text): // see below
			f.Text = bytes.ReplaceAll(f.Text, []byte(`Z"`), []byte(`"`))
		case f.Kind != format.String:
		case from == "TEXT" && a.goesTo(i, schema.JSON): // in SQL, as in CSV, that is the JSON itself
			f.Kind = format.Nested
		// it is in the query's zone, though JSON writes it as UTC
		case from == "TIMESTAMP" && (a.goesTo(i, schema.Timestamp) || a.goesTo(i, schema.Date)):
			f.Text = bytes.TrimSuffix(f.Text, []byte("Z"))
		}
	}
	return r, nil
}

func (a *answerRecords) goesTo(field int, t schema.Type) bool {
	column := a.table.Find(a.names[field])
	return column != schema.None && a.table.Columns[column].Type == t
}
