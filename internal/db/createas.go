package db

import (
	"context"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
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
	answer, err := tx.run(ctx, derived(s.Query, request))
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
		if strings.HasPrefix(c.Type, "DECIMAL") && !strings.HasSuffix(c.Type, "]") {
			return nil, refusal.Errorf(refusal.BadSQL,
				"column %q is a DECIMAL, which a table cannot hold; "+
					"cast it to DOUBLE, or to BIGINT in the smallest unit", c.Name)
		}
		columns[i] = schema.Column{Name: c.Name, Type: storedType(c.Type)}
	}
	create, err := s.With(columns)
	if err != nil {
		return nil, err
	}
	return tx.addTable(create.Table)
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
