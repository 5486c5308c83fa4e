package db

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// ErrWritten refuses to alter or drop a table for which the transaction has rows.
var ErrWritten = refusal.Errorf(refusal.InTransaction,
	"a transaction cannot alter or drop a table that it has written to; commit in between")

// unchanged is the receipt of a statement that had nothing to do.
func (db *DB) unchanged() Receipt { return Receipt{Receipt: storage.Receipt{Seq: db.Seq()}} }

func (db *DB) exists(table string) bool { return db.Tables().ByName(table) != nil }

func (tx *Transaction) create(ctx context.Context, s statement.Create) (Receipt, error) {
	if !s.IfNotExists || tx.Table(s.Table.Name) == nil {
		if _, err := tx.addTable(s.Table); err != nil {
			return Receipt{}, err
		}
	}
	return tx.finish(ctx)
}

// addTable returns the table under its provisional id.
func (tx *Transaction) addTable(t *schema.Table) (*schema.Table, error) {
	if err := tx.db.checkNoView(t.Name); err != nil {
		return nil, err
	}
	if tx.Table(t.Name) != nil {
		return nil, refusal.Errorf(refusal.NameTaken, "table %q exists already", t.Name)
	}
	if err := tx.db.limits.checkTables(append(tx.tables(), tx.db.hiddenTables()...)); err != nil {
		return nil, err
	}
	t = tx.draft.provisional(t)
	return t, tx.define(nil, t)
}

func (db *DB) checkNoView(name string) error {
	if err := db.checkOwnName(name); err != nil {
		return err
	}
	if db.whole.isView(name) {
		return refusal.Errorf(refusal.NameTaken, "there is a view %q", name)
	}
	return nil
}

func (tx *Transaction) drop(ctx context.Context, s statement.Drop) (Receipt, error) {
	return tx.change(ctx, s.Table, s.IfExists, func(*schema.Table) (*schema.Table, error) { return nil, nil })
}

func (tx *Transaction) alter(ctx context.Context, s statement.Alter) (Receipt, error) {
	return tx.change(ctx, s.Table, s.IfExists, func(old *schema.Table) (*schema.Table, error) {
		altered, err := s.Apply(old, tx.db.Now())
		if err == nil && (len(altered.Using) > 0 || !strings.HasPrefix(altered.SQL(), strings.SplitN(old.SQL(), "(", 2)[0]) ||
			len(altered.Checks) < len(old.Checks) || !slices.Equal(altered.Columns[:len(old.Columns)], old.Columns)) {
			err = refusal.Errorf(refusal.Unsupported, "only ADD and SET are supported")
		}
		return altered.Table, err
	})
}

// change replaces a table that is there, or with ifExists need not be, with what apply makes of it.
// That is nil to drop it.
func (tx *Transaction) change(
	ctx context.Context, name string, ifExists bool, apply func(*schema.Table) (*schema.Table, error),
) (Receipt, error) {
	if ifExists && tx.Table(name) == nil {
		return tx.finish(ctx)
	}
	old, err := tx.userTable(name)
	if err != nil {
		return Receipt{}, err
	}
	t, err := apply(old)
	if err == nil && (t == nil || t.SQL() != old.SQL()) {
		err = tx.define(old, t)
	}
	if err != nil {
		return Receipt{}, err
	}
	return tx.finish(ctx)
}

func (tx *Transaction) define(old, t *schema.Table) error {
	if err := tx.beginUpload(); err != nil {
		return err
	}
	if old != nil &&
		slices.ContainsFunc(tx.upload.tables, func(written *schema.Table) bool { return written.ID == old.ID }) {
		return ErrWritten
	}
	tx.draft.replace(old, t)
	tx.writes++
	return nil
}

// checkDefinitions makes sure at the commit of what the sequencer cannot. The gates of the altered tables must be shut.
func (tx *Transaction) checkDefinitions(ctx context.Context) (err error) {
	for _, d := range tx.draft.definitions {
		switch {
		case d.Old == nil:
			err = tx.db.checkNoView(d.New.Name)
		case tx.db.Tables().ByID(d.Old.ID) != d.Old:
			err = storage.ErrRedefined
		case d.New != nil:
			err = tx.db.checkStoredRows(ctx, d.Old, d.New)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkStoredRows refuses constraints that t adds and stored rows break.
// The relevance analysis relies on them for all rows, not only for new ones.
func (db *DB) checkStoredRows(ctx context.Context, old, t *schema.Table) error {
	added := schema.AllOf()
	added.Terms = append(added.Terms, t.Checks[len(old.Checks):]...)
	if t.Sources != old.Sources && t.Sources != "" {
		added.Terms = append(added.Terms,
			schema.Against(schema.Ref{Column: t.Source}, schema.Like, schema.TextValue(t.Sources)))
	}
	columns := "*"
	for i := len(old.Columns); i < len(t.Columns); i++ {
		c := t.Columns[i]
		columns += fmt.Sprintf(", %s AS %s", c.UnstoredSQL(), schema.QuoteName(c.Name))
		if c.NotNull {
			added.Terms = append(added.Terms, schema.Predicate{Op: schema.NotNull, Column: schema.Ref{Column: i}})
		}
	}
	for _, constraint := range added.Terms {
		request := query.Request{Derived: true, Report: noReport}
		broken := constraint.Not().SQL(func(r schema.Ref) string {
			return schema.QuoteName(t.Columns[r.Column].Name)
		}, schema.Parameters(&request.Params))
		request.SQL = fmt.Sprintf("SELECT 1 FROM (SELECT %s FROM %s) WHERE %s LIMIT 1",
			columns, schema.QuoteName(t.Name), broken)
		answer, err := db.queries.Run(ctx, request)
		if err != nil {
			return err
		}
		found, err := answer.Next(), answer.Err()
		answer.Close()
		if found {
			return refusal.Errorf(refusal.UnsatisfiedCheck, "table %s holds rows that do not satisfy %s",
				t.Name, t.CheckSQL(constraint))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
