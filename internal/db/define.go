package db

import (
	"context"
	"errors"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/statement"
	"github.com/hitherto-db/hitherto/internal/store"
)

// define repeats an attempt for as long as other statements get in first.
func define(attempt func() (store.Receipt, error)) (store.Receipt, error) {
	for {
		if receipt, err := attempt(); !errors.Is(err, store.ErrRedefined) {
			return receipt, err
		}
	}
}

// unchanged is the receipt of a statement that had nothing to do.
func (db *DB) unchanged() (store.Receipt, error) { return store.Receipt{Seq: db.Seq()}, nil }

func (db *DB) exists(table string) bool { return db.store.Head().Tables.ByName(table) != nil }

func (db *DB) create(ctx context.Context, s statement.Create) (store.Receipt, error) {
	return define(func() (store.Receipt, error) {
		switch {
		case db.findView(s.Table.Name) != nil:
			return store.Receipt{}, refusal.Errorf(refusal.BadSQL, "there is a view %q", s.Table.Name)
		case !db.exists(s.Table.Name):
			if err := db.limits.checkTables(db.Tables()); err != nil {
				return store.Receipt{}, err
			}
			return db.store.Define(ctx, nil, s.Table, nil)
		case s.IfNotExists:
			return db.unchanged()
		}
		return store.Receipt{}, refusal.Errorf(refusal.BadSQL, "table %q exists already", s.Table.Name)
	})
}

// redefine is define for a statement about a table that is there, or with ifExists need not be.
// Unless only is nil, it must not be another table that has got the name since.
func (db *DB) redefine(name string, ifExists bool, only *schema.Table, attempt func(old *schema.Table) (store.Receipt, error)) (store.Receipt, error) {
	return define(func() (store.Receipt, error) {
		if ifExists && !db.exists(name) {
			return db.unchanged()
		}
		old, err := db.userTable(name)
		if err != nil {
			return store.Receipt{}, err
		}
		if only != nil && only.ID != old.ID {
			return store.Receipt{}, refusal.Errorf(refusal.Conflict, "table %s was dropped and made again during the transaction", old.Name)
		}
		return attempt(old)
	})
}

func (db *DB) drop(ctx context.Context, s statement.Drop, only *schema.Table) (store.Receipt, error) {
	return db.redefine(s.Table, s.IfExists, only, func(old *schema.Table) (store.Receipt, error) { return db.store.Define(ctx, old, nil, nil) })
}

func (db *DB) alter(ctx context.Context, s statement.Alter, only *schema.Table) (store.Receipt, error) {
	return db.redefine(s.Table, s.IfExists, only, func(old *schema.Table) (store.Receipt, error) {
		t, err := s.Apply(old)
		if err != nil {
			return store.Receipt{}, err
		}
		if t.SQL() == old.SQL() {
			return db.unchanged()
		}
		open, err := db.gates.shut(ctx, old)
		if err != nil {
			return store.Receipt{}, err
		}
		defer open()
		return untilUndisturbed(func() (store.Receipt, error) {
			read := store.ReadAt{old: db.Seq()}
			if err := db.checkStoredRows(ctx, old, t); err != nil {
				return store.Receipt{}, err
			}
			return db.store.Define(ctx, old, t, read)
		})
	})
}

// checkStoredRows refuses constraints that t adds and stored rows break.
// The relevance analysis relies on them for all rows, not only for new ones.
func (db *DB) checkStoredRows(ctx context.Context, old, t *schema.Table) error {
	added := schema.AllOf()
	added.Terms = append(added.Terms, t.Checks[len(old.Checks):]...)
	if t.Sources != old.Sources && t.Sources != "" {
		added.Terms = append(added.Terms, schema.Against(schema.Ref{Column: t.Source}, schema.Like, schema.TextValue(t.Sources)))
	}
	columns := "*"
	for i := len(old.Columns); i < len(t.Columns); i++ {
		c := t.Columns[i]
		columns += fmt.Sprintf(", NULL::%s AS %s", c.Type, schema.QuoteName(c.Name))
		if c.NotNull {
			added.Terms = append(added.Terms, schema.Predicate{Op: schema.NotNull, Column: schema.Ref{Column: i}})
		}
	}
	for _, constraint := range added.Terms {
		request := query.Request{Derived: true, Report: noReport}
		broken := constraint.Not().SQL(func(r schema.Ref) string { return schema.QuoteName(t.Columns[r.Column].Name) }, schema.Parameters(&request.Params))
		request.SQL = fmt.Sprintf("SELECT 1 FROM (SELECT %s FROM %s) WHERE %s LIMIT 1", columns, schema.QuoteName(t.Name), broken)
		answer, err := db.queries.Run(ctx, request)
		if err != nil {
			return err
		}
		found, err := answer.Next(), answer.Err()
		answer.Close()
		if found {
			return refusal.Errorf(refusal.BadSQL, "table %s holds rows that do not satisfy %s", t.Name, t.CheckSQL(constraint))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
