package db

import (
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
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
			t := old.Clone()
			t.Origin, t.FirstName, t.Tag = 0, "", ""
			tx.draft.replace(old, tx.draft.provisional(t))
		}
		return nil
	})
}

// reviseEmptied counts as revisions the rows that go with the tables which the transaction empties.
// Each call reads only what has come since the last, so little is left for when the gates are shut.
func (tx *Transaction) reviseEmptied(ctx context.Context) error {
	for _, d := range tx.draft.definitions {
		seen, counted := tx.counted[d.Old]
		if !d.Empties() || counted && tx.db.store.Written(d.Old) <= seen {
			continue
		}
		through, err := tx.reviseSince(ctx, d.Old, seen)
		if tx.db.Tables().ByID(d.Old.ID) != d.Old {
			return storage.ErrRedefined
		} else if err != nil {
			return err
		}
		if tx.counted == nil {
			tx.counted = map[*schema.Table]schema.Seq{}
		}
		tx.counted[d.Old] = through
	}
	return nil
}

// reviseSince counts a table's rows that are from after an upload, and returns the one as of which it has read.
func (tx *Transaction) reviseSince(ctx context.Context, t *schema.Table, after schema.Seq) (schema.Seq, error) {
	source, at := "''", "NULL::TIMESTAMPTZ"
	if t.Source != schema.None {
		source = t.QuotedNames([]int{t.Source})
	}
	if t.Time != schema.None {
		at = t.QuotedNames([]int{t.Time})
	}
	sql := fmt.Sprintf("SELECT %s, count(*), min(%s), max(%[2]s) FROM %s WHERE %s > %d GROUP BY 1",
		source, at, schema.QuoteName(t.Name), schema.SeqName, after)
	answer, err := tx.db.queries.Run(ctx, derived(sql, query.Request{}))
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	for answer.Next() {
		r := tx.upload.revised.of(t, answer.Value(0, schema.Text).Bytes)
		r.Rows += answer.Int(1)
		r.Include(instantOf(answer.Value(2, schema.Timestamp)))
		r.Include(instantOf(answer.Value(3, schema.Timestamp)))
	}
	return answer.Snapshot.Seq, answer.Err()
}
