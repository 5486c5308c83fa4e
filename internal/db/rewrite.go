package db

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// To change a column's type, one upload drops the table's id and brings all its rows under a new one. So no file
// ever has a column of another type than its table's. The rows are read at the commit, behind the table's gate.
// They are no news of their sources, and none is late or superseded: they only stay.

// rewrite is how to make the new rows of a table from the stored ones.
type rewrite struct {
	// rows is an item of FROM with the columns of as, in which those that are converted still lack their new types.
	rows      string
	as        *schema.Table
	converted []int
	timeZone  string
}

// planRewrite adds a statement's conversions to the draft, and returns the table under its new id.
func (tx *Transaction) planRewrite(
	ctx context.Context, old *schema.Table, altered statement.Altered, request query.Request,
) (*schema.Table, error) {
	d, t := &tx.draft, altered.Table
	for _, using := range altered.Using {
		probe := fmt.Sprintf("SELECT 1 FROM %s WHERE (%s\n) IS NULL", schema.QuoteName(old.Name), using)
		if _, err := tx.describeIn(ctx, d, probe); err != nil {
			return nil, err
		}
	}
	if old.ID.Provisional() && old.Origin == 0 { // it has no rows
		return t, nil
	}
	r, again := d.rewrites[old.ID]
	if !again {
		stored := tx.stored(old)
		r = rewrite{rows: schema.QuoteName(stored.Name), as: stored, timeZone: request.TimeZone}
		t.Origin, t.Tag = old.FirstID(), old.DeletesTag()
	}
	for column, using := range altered.Using {
		reads := func(earlier int) bool { return earlier == column || mentions(using, old.Columns[earlier].Name) }
		if slices.ContainsFunc(r.converted, reads) || r.timeZone != request.TimeZone {
			return nil, refusal.Errorf(refusal.InTransaction,
				"columns of table %s are converted only at the end of this transaction; commit first", old.Name)
		}
		if slices.Contains(t.Key, column) { // the deletes that are remembered are of other keys
			t.Tag = newTag()
		}
	}
	if !again {
		t = d.provisional(t)
	}
	r.rows, r.as = rowsAs(t, old, rowsAs(old, r.as, r.rows, nil), altered.Using), t
	r.converted = slices.Concat(r.converted, slices.Sorted(maps.Keys(altered.Using)))
	if d.rewrites == nil {
		d.rewrites = map[schema.TableID]rewrite{}
	}
	d.rewrites[t.ID] = r
	return t, nil
}

// rewrite adds the stored rows of old to the upload, as rows of t.
func (tx *Transaction) rewrite(ctx context.Context, old, t *schema.Table) error {
	u, r := tx.upload, tx.draft.rewrites[t.ID]
	if _, err := u.appender(t); err != nil {
		return err
	}
	if t.Keyed() {
		u.noteEdit(t)
	}
	c := newConverter(t, r.converted)
	request := derived("SELECT "+c.selectList()+" FROM "+rowsAs(t, r.as, r.rows, nil), query.Request{})
	request.TimeZone = r.timeZone
	answer, err := tx.db.queries.Run(ctx, request)
	if err != nil {
		return err
	}
	count, err := c.copy(answer, u.body)
	answer.Close()
	if problem, ok := errors.AsType[*format.RowError](err); ok {
		return refusal.Errorf(refusal.BadRow, "table %s cannot be converted: column %q: %w",
			old.Name, problem.Column, problem.Cause)
	}
	if err != nil || !slices.ContainsFunc(c.converted, t.Identifies) {
		return err
	}
	return tx.checkKeysDiffer(ctx, t, count)
}

// checkKeysDiffer refuses a rewrite of so many rows in which some would replace others.
func (tx *Transaction) checkKeysDiffer(ctx context.Context, t *schema.Table, rows int64) error {
	request := derived("SELECT count(*) FROM "+schema.QuoteName(t.Name), query.Request{})
	request.Uncommitted = &query.Uncommitted{
		Body:   func() (*wal.Body, error) { return tx.upload.body, nil },
		Tables: []*schema.Table{t}, Defined: tx.draft.byName,
	}
	answer, err := tx.db.queries.Run(ctx, request)
	if err != nil {
		return err
	}
	defer answer.Close()
	if answer.Next() && answer.Int(0) < rows {
		return refusal.Errorf(refusal.DuplicateKey, "table %s cannot be converted: its %d rows would have only %d keys",
			t.Name, rows, answer.Int(0))
	}
	return answer.Err()
}

// converter makes rows of a table from an answer that has first the converted columns, and then those that are kept.
// The first are read as an INSERT's are, so that a value is refused where a cast would round it.
type converter struct {
	table           *schema.Table
	converted, kept []int
}

func newConverter(t *schema.Table, converted []int) converter {
	c := converter{table: t}
	for i := range t.Visible() {
		if slices.Contains(converted, i) {
			c.converted = append(c.converted, i)
		} else {
			c.kept = append(c.kept, i)
		}
	}
	return c
}

func (c converter) selectList() string {
	var items []string
	for i, column := range slices.Concat(c.converted, c.kept) {
		item := c.table.QuotedNames([]int{column})
		if i >= len(c.converted) {
			item = asValue(item, c.table.Columns[column].Type)
		}
		items = append(items, item)
	}
	return strings.Join(items, ", ")
}

// copy counts the rows.
func (c converter) copy(answer *query.Answer, body *wal.Body) (count int64, _ error) {
	t := c.table
	rows, row, rules, size := schema.NewBatch(t), make([]schema.Value, len(t.Columns)), t.Rules(""), 0
	flush := func() error {
		defer rows.Reset()
		if err := body.Add(t.ID, rows); err != nil {
			return storage.Unwritable(err)
		}
		return nil
	}
	for values, err := range convertedRows(t, c.converted, answer) {
		if err != nil {
			return 0, err
		}
		for i, column := range c.converted {
			row[column] = values[i]
		}
		for i, column := range c.kept {
			row[column] = answer.Value(len(c.converted)+i, t.Columns[column].Type)
		}
		if column, err := c.check(rules, row); err != nil {
			return 0, &format.RowError{Column: t.Columns[column].Name, Cause: err}
		}
		rows.Append(row, false)
		if count, size = count+1, size+format.SizeOf(row); size >= chunkBytes {
			if err := flush(); err != nil {
				return 0, err
			}
			size = 0
		}
	}
	return count, flush()
}

// check returns the column to blame. The engine has values that no column may hold, such as infinite times.
func (c converter) check(rules *schema.Rules, row []schema.Value) (int, error) {
	for _, column := range c.converted {
		if err := row[column].Validate(); err != nil {
			return column, err
		}
	}
	if format.SizeOf(row) > format.MaxRecordBytes {
		return slices.Concat(c.converted, c.kept)[0], format.ErrTooLong
	}
	return rules.Check(row, false)
}
