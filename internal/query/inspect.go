package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Nature is what a watch has to know of a query.
type Nature struct {
	// Tables are those that it reads, by their present definitions.
	Tables []*schema.Table
	// Changing is set if its answer can change with no upload to those, and Ordered if the order of its rows matters.
	Changing, Ordered bool
	// ReadsViews is set if it can change with a view's definition.
	ReadsViews bool
	// Identifies reports whether a column of the answer is a key, or is grouped by.
	Identifies func(position int, name string) bool
	// Arithmetic is nil if the query does not compile, and then Why says why.
	Arithmetic *sqltree.Arithmetic
	Why        string
}

// Inspect works out a query's nature. It does not run it, and so does not find all errors.
func (r *Runner) Inspect(ctx context.Context, sql string, params []schema.Value) (*Nature, error) {
	session, err := r.session(ctx, Request{})
	if err != nil {
		return nil, err
	}
	s := r.newSnapshot(session, Private{})
	defer s.close()
	if err := r.parseAll(&s, sql); err != nil {
		return nil, err
	}
	tree := s.query.tree
	n := &Nature{
		Tables: s.tables, Changing: tree.Changing() || len(s.reported) > 0, Ordered: tree.Ordered(),
		Identifies: tree.Identifying(s.lookup),
	}
	n.ReadsViews = len(s.query.views) > 0 || len(s.reported) > 0 || s.metrics != nil
	for _, t := range s.tables {
		n.Changing = n.Changing || derivedTable(t.Name) != nil
	}
	if n.Arithmetic, err = tree.Arithmetic(s.lookup, params, session.Unparse); err != nil {
		n.Arithmetic, n.Why = nil, err.Error()
	} else if slices.ContainsFunc(s.tables, r.limit.Sifts) { // a program would follow all the rows of the uploads
		n.Arithmetic, n.Why = nil, "its token sees only some of the rows"
	}
	return n, nil
}
