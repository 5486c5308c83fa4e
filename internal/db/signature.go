package db

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/sqltext"
	"github.com/hitherto-db/hitherto/internal/schema/statement"
)

// Signature returns what a statement with so many parameters takes and gives, without running it.
func (tx *Transaction) Signature(ctx context.Context, request query.Request, params int) (query.Signature, error) {
	s, err := statement.Parse(request.SQL)
	if err != nil {
		return query.Signature{}, err
	}
	db := tx.db
	request.Uncommitted = tx.uncommitted()
	ctx, cancel := withTimeout(ctx, db.queryTimeout)
	defer cancel()
	if err := db.catchUp(ctx, time.Now(), query.AnyStaleness); err != nil {
		return query.Signature{}, err
	}
	switch s := s.(type) {
	case statement.Query, statement.ShowTables, statement.Describe:
		request = tx.asQuery(s, request)
		signature, err := db.queries.Describe(ctx, request)
		signature.Params = signature.Params[:min(params, len(signature.Params))]
		return signature, err
	case statement.Insert:
		if s.Rows != nil {
			return tx.valuesSignature(ctx, s, request, params)
		}
		request.SQL = s.Query
	case statement.Delete:
		request.SQL = "SELECT 1 " + s.From()
	case statement.CreateAs:
		request.SQL = s.Query
	default:
		return query.Signature{}, nil
	}
	signature, err := db.queries.Describe(ctx, request)
	return query.Signature{Params: signature.Params}, err
}

// valuesSignature gives a parameter that is a whole value the type of its column, and asks the engine about the others.
func (tx *Transaction) valuesSignature(ctx context.Context, s statement.Insert, request query.Request, params int) (query.Signature, error) {
	t, err := tx.userTable(s.Table)
	if err != nil {
		return query.Signature{}, err
	}
	types, names := make([]string, params), namesOrAll(t, s.Columns)
	var expressions []string
	plain := true
	for _, row := range s.Rows {
		for i, expression := range row[:min(len(row), len(names))] {
			p := sqltext.NewParser(expression)
			n, column := p.Advance().Number(), t.Find(names[i])
			switch {
			case p.Finish() != nil:
				expressions, plain = append(expressions, "("+expression+"\n)"), false
			case n >= 1 && n <= params && column != schema.None:
				types[n-1] = t.Columns[column].Type.String()
				expressions = append(expressions, fmt.Sprintf("$%d::%s", n, types[n-1]))
			}
		}
	}
	if plain {
		return query.Signature{Params: types}, nil
	}
	request.SQL = "SELECT " + strings.Join(expressions, ", ")
	signature, err := tx.db.queries.Describe(ctx, request)
	for i, inferred := range signature.Params[:min(params, len(signature.Params))] {
		types[i] = cmp.Or(types[i], inferred)
	}
	return query.Signature{Params: types}, err
}
