package query

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Describe returns a query's columns. With exact, their types are as a cast names them.
// It reads no rows, and takes no Pin.
func (r *Runner) Describe(ctx context.Context, request Request, exact bool) ([]engine.Column, error) {
	session, err := r.session(ctx, Request{})
	if err != nil {
		return nil, err
	}
	s := r.newSnapshot(session, request.Private)
	defer s.close()
	if err := s.rewind(request.AsOf); err != nil {
		return nil, err
	}
	if err := r.parseAll(&s, request.SQL); err != nil {
		return nil, err
	}
	for _, t := range s.tables {
		if !s.isLocal(t) {
			s.scans = append(s.scans, noRows(t))
		}
	}
	if err := s.bind(session, s.query.tree.UsesSeq); err != nil {
		return nil, err
	}
	if len(s.reported) > 0 {
		empty := map[string]*schema.Rowset{}
		for _, text := range s.query.tree.Reported {
			empty[text] = &schema.Rowset{Columns: recencyColumns}
		}
		if err := session.BindFunction(sqltree.RecencyFunction, empty); err != nil {
			return nil, err
		}
	}
	if exact {
		return session.DescribeExactly(s.query.sql)
	}
	columns, err := session.Describe(s.query.sql)
	return s.named(request.SQL, columns), err
}
