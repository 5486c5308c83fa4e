package db

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

var noReport = report.Options{Mode: report.Off}

// insert uploads the rows of a query. Values of another type than their column are decoded from
// their text, so that one is refused where the engine's casts would have rounded it.
func (tx *Transaction) insert(ctx context.Context, s statement.Insert, request query.Request) (Receipt, error) {
	t, err := tx.writable(s.Table)
	if err != nil {
		return Receipt{}, err
	}
	clocks, err := tx.db.queries.Clocks(ctx, request.TimeZone)
	if err != nil {
		return Receipt{}, err
	}
	names := namesOrAll(t, s.Columns)
	s.Rows = withDefaults(t, names, s.Rows, tx.db.Now())
	if records, ok := plainRecords(t, names, s.Rows, request.Params); ok {
		return tx.write(ctx, t, true, func(a *Appender) error { return a.appendRecords(records, nil, clocks) })
	}
	if s.Rows != nil {
		if s.Query, err = valuesAsText(t, names, s.Rows, clocks != nil); err != nil {
			return Receipt{}, err
		}
	}
	answer, err := tx.run(ctx, derived(s.Query, request))
	if err != nil {
		return Receipt{}, err
	}
	return tx.writeAnswer(ctx, t, names, answer)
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
			return Receipt{}, refusal.Errorf(refusal.NoColumn, "table %s has no such column as %s",
				t.Name, refusal.Excerpt(name))
		}
	}
	records, err := read(fields)
	if err != nil {
		return Receipt{}, err
	}
	return tx.write(ctx, t, true, func(a *Appender) error { return a.appendRecords(records, nil, nil) })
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
			pattern := "(%s)::VARCHAR"
			switch column := t.Find(names[j]); {
			case column == schema.None:
			case t.Columns[column].Type == schema.JSON:
				pattern = "if(typeof(%[1]s) = 'VARCHAR', (%[1]s)::VARCHAR, to_json(%[1]s)::VARCHAR)"
			case t.Columns[column].Type == schema.Timestamp && zoned: // the engine prints an offset without its seconds
				pattern = "if(typeof(%[1]s) = 'TIMESTAMP WITH TIME ZONE', timezone('UTC', " +
					"(%[1]s)::TIMESTAMPTZ) || 'Z', (%[1]s)::VARCHAR)"
			}
			values[j] = fmt.Sprintf(pattern, expression)
		}
		tuples[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return "VALUES " + strings.Join(tuples, ",\n"), nil
}

// delete uploads a delete for each row that matches.
func (tx *Transaction) delete(ctx context.Context, s statement.Delete, request query.Request) (Receipt, error) {
	if schema.FoldCase(s.Table) == schema.Rejects.Name {
		return tx.deleteRejects(ctx, s, request)
	}
	t, err := tx.writable(s.Table)
	if err != nil {
		return Receipt{}, err
	}
	if !t.Keyed() {
		return Receipt{}, refusal.Errorf(refusal.Unsupported, "table %s has no key, so its rows cannot be deleted",
			t.Name)
	}
	columns := t.Key
	if t.Kind() == schema.Shared {
		columns = append(slices.Clip(columns), t.Source)
	}
	names := []string{schema.OpName}
	for _, column := range columns {
		names = append(names, t.Columns[column].Name)
	}
	request = derived("SELECT 'delete', "+t.QuotedNames(columns)+" "+s.From(), request)
	if !tx.single {
		return tx.deleteRows(ctx, t, names, request)
	}
	if tx.openGate, err = tx.db.gates.shut(ctx, t); err != nil {
		return Receipt{}, err
	}
	return untilUndisturbed(func() (Receipt, error) {
		if tx.upload != nil {
			tx.upload.Close()
		}
		tx.upload, tx.deletedAt = nil, nil
		return tx.deleteRows(ctx, t, names, request)
	})
}

func (tx *Transaction) deleteRows(
	ctx context.Context, t *schema.Table, names []string, request query.Request,
) (Receipt, error) {
	answer, err := tx.run(ctx, request)
	if err != nil {
		return Receipt{}, err
	}
	_, known := tx.deletedAt[t]
	if !known && !t.ID.Provisional() {
		if tx.deletedAt == nil {
			tx.deletedAt = storage.ReadAt{}
		}
		tx.deletedAt[t] = answer.Snapshot.Seq
	}
	return tx.writeAnswer(ctx, t, names, answer)
}

// writeAnswer writes an answer's rows, whose columns get the given names, and closes it.
func (tx *Transaction) writeAnswer(
	ctx context.Context, t *schema.Table, names []string, answer *query.Answer,
) (Receipt, error) {
	// Its session is given back before the commit, which may have to wait for one.
	done := sync.OnceFunc(answer.Close)
	defer done()
	if len(answer.Columns) != len(names) {
		return Receipt{}, refusal.Errorf(refusal.Syntax, "each row needs one value for each of %s, and has %d",
			strings.Join(names, ", "), len(answer.Columns))
	}
	// Deletes, and rows made from what sources sent earlier, are no news of those sources.
	news := !answer.ReadsLocal() && !slices.ContainsFunc(answer.Tables(), func(t *schema.Table) bool {
		return t.Kind() != schema.Reference || t.IsSystem()
	})
	return tx.write(ctx, t, news, func(a *Appender) error {
		defer done()
		if columns := sameTypes(t, names, answer); columns != nil {
			return appendAnswer(a, columns, answer)
		}
		rows := answerRecords{answer: answer, table: t, names: names}
		return a.appendRecords(rows.next, nil, answer.Clocks())
	})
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
		case f.Kind != format.String:
		case from == "TEXT" && a.goesTo(i, schema.JSON): // in SQL, as in CSV, that is the JSON itself
			f.Kind = format.Nested
		// it is in the query's zone, though JSON writes it as UTC
		case from == "TIMESTAMP" && a.goesTo(i, schema.Timestamp):
			f.Text = bytes.TrimSuffix(f.Text, []byte("Z"))
		}
	}
	return r, nil
}

func (a *answerRecords) goesTo(field int, t schema.Type) bool {
	column := a.table.Find(a.names[field])
	return column != schema.None && a.table.Columns[column].Type == t
}
