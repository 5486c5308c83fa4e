package db

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/statement"
	"github.com/hitherto-db/hitherto/internal/store"
)

// A definition takes a seq of its own, so it cannot be part of a transaction's upload. CREATE TABLE loses
// nothing, and takes effect at once. ALTER and DROP wait for the commit, in a transaction that has no rows.

type change func(ctx context.Context, only *schema.Table) (store.Receipt, error)

type deferredChange struct {
	table *schema.Table
	apply change
}

var errMixed = refusal.Errorf(refusal.InTransaction, "a transaction can write rows, or alter and drop tables, but not both; commit in between")

func (tx *Transaction) checkNotDeferred(table string) error {
	if slices.ContainsFunc(tx.deferred, func(d deferredChange) bool { return schema.Fold(d.table.Name) == schema.Fold(table) }) {
		return refusal.Errorf(refusal.InTransaction, "table %s is altered or dropped only at the end of this transaction; commit first", table)
	}
	return nil
}

func (tx *Transaction) create(ctx context.Context, s statement.Create) (store.Receipt, error) {
	if err := tx.checkNotDeferred(s.Table.Name); err != nil {
		return store.Receipt{}, err
	}
	existed := tx.db.exists(s.Table.Name)
	receipt, err := tx.db.create(ctx, s)
	if err == nil && !existed {
		tx.created, tx.writes = append(tx.created, s.Table.Name), tx.writes+1
	}
	return receipt, err
}

func (tx *Transaction) alter(ctx context.Context, s statement.Alter) (store.Receipt, error) {
	if t := tx.db.Tables().ByName(s.Table); t != nil && !t.IsSystem() {
		if _, err := s.Apply(t); err != nil {
			return store.Receipt{}, err
		}
	}
	return tx.change(ctx, s.Table, s.IfExists, func(ctx context.Context, only *schema.Table) (store.Receipt, error) { return tx.db.alter(ctx, s, only) })
}

func (tx *Transaction) drop(ctx context.Context, s statement.Drop) (store.Receipt, error) {
	return tx.change(ctx, s.Table, s.IfExists, func(ctx context.Context, only *schema.Table) (store.Receipt, error) { return tx.db.drop(ctx, s, only) })
}

func (tx *Transaction) change(ctx context.Context, table string, ifExists bool, apply change) (store.Receipt, error) {
	t, err := tx.db.userTable(table)
	switch {
	case tx.single:
		return apply(ctx, nil)
	case ifExists && !tx.db.exists(table):
		return store.Receipt{}, nil
	case err != nil:
		return store.Receipt{}, err
	case tx.upload != nil:
		return store.Receipt{}, errMixed
	}
	tx.deferred, tx.writes = append(tx.deferred, deferredChange{t, apply}), tx.writes+1
	return store.Receipt{}, nil
}

func (tx *Transaction) applyDeferred(ctx context.Context) (r Receipt, err error) {
	for i, d := range tx.deferred {
		if r.Receipt, err = d.apply(ctx, d.table); err != nil && i > 0 {
			return r, refusal.Errorf(refusal.CodeOf(err), "%w; the transaction's earlier changes of tables have taken effect", err)
		} else if err != nil {
			return r, err
		}
	}
	return r, nil
}

// createAs makes a table for a query's rows, and inserts them.
func (tx *Transaction) createAs(ctx context.Context, s statement.CreateAs, request query.Request) (Receipt, error) {
	switch {
	case len(tx.deferred) > 0:
		return Receipt{}, errMixed
	case s.IfNotExists && tx.db.exists(s.Table):
		receipt, err := tx.db.unchanged()
		return Receipt{Receipt: receipt}, err
	}
	answer, err := tx.run(ctx, derived(s.Query, request))
	if err != nil {
		return Receipt{}, err
	}
	t, err := tx.createFor(ctx, s, answer.Columns)
	if err != nil {
		answer.Close()
		return Receipt{}, err
	}
	receipt, err := tx.writeAnswer(ctx, t, namesOrAll(t, nil), answer)
	if err != nil {
		tx.created = tx.created[:len(tx.created)-1]
		_, undone := tx.db.store.Define(context.WithoutCancel(ctx), t, nil, nil)
		err = errors.Join(err, undone)
	}
	return receipt, err
}

func (tx *Transaction) createFor(ctx context.Context, s statement.CreateAs, from []engine.Column) (*schema.Table, error) {
	columns := make([]schema.Column, len(from))
	for i, c := range from {
		if strings.HasPrefix(c.Type, "DECIMAL") && !strings.HasSuffix(c.Type, "]") {
			return nil, refusal.Errorf(refusal.BadSQL, "column %q is a DECIMAL, which a table cannot hold; cast it to DOUBLE, or to BIGINT in the smallest unit", c.Name)
		}
		columns[i] = schema.Column{Name: c.Name, Type: storedType(c.Type)}
	}
	create, err := s.With(columns)
	if err == nil {
		_, err = tx.create(ctx, create)
	}
	if err != nil {
		return nil, err
	}
	return tx.db.userTable(s.Table)
}

// storedType returns the type of column that holds values of one of the engine's types.
func storedType(name string) schema.Type {
	switch {
	case name == "JSON" || strings.HasSuffix(name, "]"):
		return schema.JSON
	case name == "BOOLEAN":
		return schema.Boolean
	case strings.HasSuffix(name, "INT") || strings.HasSuffix(name, "INTEGER"):
		return schema.BigInt
	case name == "DOUBLE" || name == "FLOAT":
		return schema.Double
	case name == "DATE" || strings.HasPrefix(name, "TIMESTAMP"):
		return schema.Timestamp
	}
	return schema.Text
}
