package db

import (
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// truncate gives each table a new id, under which it has no rows. It keeps its sources, but is new to senders
// that remember what it had: load stores a file again.
func (tx *Transaction) truncate(ctx context.Context, s statement.Truncate) (Receipt, error) {
	var tables []*schema.Table
	for _, name := range s.Tables {
		t, err := tx.writable(name)
		if err != nil {
			return Receipt{}, err
		}
		if tx.upload != nil && tx.upload.appenders[t.ID] != nil {
			return Receipt{}, ErrWritten
		}
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tx.redraft(ctx, func() error {
		for _, old := range tables {
			if err := tx.reviseAll(ctx, old); err != nil {
				return err
			}
			t := old.Clone()
			t.Origin, t.FirstName, t.Tag = 0, "", ""
			tx.draft.replace(old, tx.draft.provisional(t))
		}
		return nil
	})
}

// reviseAll counts the rows that a table has now as revisions.
func (tx *Transaction) reviseAll(ctx context.Context, t *schema.Table) error {
	source, at := "''", "NULL::TIMESTAMPTZ"
	if t.Source != schema.None {
		source = t.QuotedNames([]int{t.Source})
	}
	if t.Time != schema.None {
		at = t.QuotedNames([]int{t.Time})
	}
	answer, err := tx.run(ctx, derived(fmt.Sprintf("SELECT %s, count(*), min(%s), max(%[2]s) FROM %s GROUP BY 1",
		source, at, schema.QuoteName(t.Name)), query.Request{}))
	if err != nil {
		return err
	}
	defer answer.Close()
	for answer.Next() {
		r := tx.upload.revisionOf(t, answer.Value(0, schema.Text).Bytes)
		r.Rows += answer.Int(1)
		r.Include(instantOf(answer.Value(2, schema.Timestamp)))
		r.Include(instantOf(answer.Value(3, schema.Timestamp)))
	}
	return answer.Err()
}
