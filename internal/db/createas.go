package db

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// createAs makes a table for a query's rows, and inserts them.
func (tx *Transaction) createAs(ctx context.Context, s statement.CreateAs, request query.Request) (Receipt, error) {
	if s.IfNotExists && tx.Table(s.Table) != nil {
		return tx.finish(ctx)
	}
	answer, err := tx.run(ctx, sourceOf(s.Query, request))
	if err != nil {
		return Receipt{}, err
	}
	t, err := tx.createFor(s, answer.Columns)
	if err != nil {
		answer.Close()
		return Receipt{}, err
	}
	return tx.writeAnswer(ctx, t, namesOrAll(t, nil), answer)
}

func (tx *Transaction) createFor(s statement.CreateAs, from []engine.Column) (*schema.Table, error) {
	columns := make([]schema.Column, len(from))
	for i, c := range from {
		columns[i] = schema.Column{Name: c.Name, Type: query.StoredType(c.Type)}
	}
	create, err := s.With(columns)
	if err != nil {
		return nil, err
	}
	return tx.addTable(create.Table)
}
