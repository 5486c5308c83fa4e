package query

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Nature is what a watch has to know of a query.
type Nature struct {
	// Tables are those that it reads, by their present definitions.
	Tables []*schema.Table
	// Changing is set if its answer can change with no upload to those, and Ordered if the order of its rows matters.
	Changing, Ordered bool
	// ReadsViews is set if it can change with a view's definition.
	ReadsViews bool
	// Loose is set if its answer may have a Margin.
	Loose bool
	// Identifies reports whether a column of the answer is a key, or is grouped by.
	Identifies func(position int, name string) bool
	// These are the two ways in which it may compile. If both are nil, Why says why.
	Arithmetic *sqltree.Arithmetic
	Standing   *sqltree.Standing
	Why        string
	// Columns are those of its answer, if it is of a known form. Its Arithmetic then has a Finding, and no Listing.
	Columns []engine.Column

	// tree is that of such a form, or nil. params go with that, or else with the query.
	tree   *sqltree.Tree
	params []schema.Value
}

// Inspect works out a query's nature. It does not run it, and so does not find all errors.
func (r *Runner) Inspect(ctx context.Context, sql string, params []schema.Value) (*Nature, error) {
	n, err := r.inspect(ctx, sql, params)
	if err == nil {
		n.tree = nil // it is a hundred times as large as the rest
	}
	return n, err
}

func (r *Runner) inspect(ctx context.Context, sql string, params []schema.Value) (*Nature, error) {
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
		Identifies: tree.Identifying(s.lookup), Loose: s.mayHaveMargin(), tree: tree, params: params,
	}
	n.ReadsViews = len(s.query.views) > 0 || len(s.reported) > 0 || s.metrics != nil
	for _, t := range s.tables {
		n.Changing = n.Changing || derivedTable(t.Name) != nil
	}
	switch {
	case slices.ContainsFunc(s.tables, r.limit.Sifts): // it would follow all the rows of the uploads
		n.Why = "its token sees only some of the rows"
	case n.Loose:
		n.Why = "it uses readings that may have a tolerance at their source"
	default:
		n.compile(s.lookup, session.Unparse)
	}
	return n, nil
}

// compile takes a nil unparse for a form that has compiled before. It then gets no Arithmetic unless it had one.
func (n *Nature) compile(table func(string) *schema.Table, unparse func([]byte) (string, error)) {
	var why, other error
	mayHaveTerms := unparse != nil || n.Arithmetic != nil
	n.Arithmetic = nil
	if n.Standing, why = n.tree.Standing(table, n.params); why != nil {
		n.Standing = nil
	}
	// Only terms can be served by relays. They are of no use for counts, or where rows keep coming.
	s := n.Standing
	if mayHaveTerms && (s == nil || s.Stored.Keyed() && !s.Stored.Windowed() && !onlyCounts(s)) {
		if n.Arithmetic, other = n.tree.Arithmetic(table, n.params, unparse); other != nil {
			n.Arithmetic = nil
		}
	}
	if other != nil && errors.Is(why, sqltree.ErrNotStanding) {
		why = other
	}
	if n.Standing == nil && n.Arithmetic == nil {
		n.Why = why.Error()
	}
}

func onlyCounts(s *sqltree.Standing) bool {
	return s.Grouped &&
		!slices.ContainsFunc(s.Measures, func(m sqltree.Measure) bool { return m.Function != sqltree.Count })
}

// Shed lets go of what a watch of a known form needs only to find its terms, which is most of its size.
func (n *Nature) Shed() {
	if n.Columns != nil && n.Arithmetic != nil {
		n.params, n.Arithmetic.Finding = nil, nil
	}
}

// Slides reports whether the query is a Standing one over a window that moves with the time.
func (n *Nature) Slides() bool { return n.Standing != nil && n.Standing.Sliding != nil }

// Analysis is who could change a query's answer, as of an upload.
type Analysis struct {
	Seq      schema.Seq
	Sources  recency.Fleet
	Relevant relevance.Result
}

// Analysis returns that of an answer whose report is on.
func (a *Answer) Analysis() Analysis { return Analysis{a.Snapshot.Seq, a.Sources(), a.Relevant} }

// Analyse makes the joint analysis of a query that compiles, without running it. now is as in Wait.
// Unless it is nil, read is then called with the snapshot.
func (r *Runner) Analyse(
	ctx context.Context, n *Nature, sql string, params []schema.Value, now time.Time,
	read func(*storage.Snapshot, storage.Cut) error,
) (_ Analysis, err error) {
	request := Request{
		SQL: sql, Params: params, Derived: true, Report: report.Options{Mode: report.Joint}, Wait: Wait{Now: now},
	}
	a := r.analyseForm(ctx, n, request)
	if a != nil {
		defer a.snapshot.stored.Leave()
	} else {
		if a, err = r.open(ctx, request, false); err != nil {
			return Analysis{}, err
		}
		defer a.Close()
		err = a.report(ctx, request)
	}
	if err == nil && read != nil {
		err = read(a.snapshot.stored, a.snapshot.cut)
	}
	return a.Analysis(), err
}

// analyseForm returns nil if the engine is needed.
func (r *Runner) analyseForm(ctx context.Context, n *Nature, request Request) *Answer {
	if n.tree == nil {
		return nil
	}
	now, lag, err := r.reach(ctx, request)
	if err != nil {
		return nil
	}
	a, params := &Answer{request: request}, n.params
	if params == nil {
		_, params, _ = r.formOf(request.SQL, request.Params)
	}
	s := &a.snapshot
	r.lease(s)
	s.query.tree, s.tables, s.cut, s.lag, s.now = n.tree, n.Tables, s.stored.Head(), lag, schema.TimeValue(request.Now)
	a.Snapshot = r.describeCut(s, now)
	if !areCurrent(n.Tables, s.cut) || !r.reportWithoutEngine(ctx, a, params) {
		s.stored.Leave()
		return nil
	}
	return a
}

func areCurrent(tables []*schema.Table, cut storage.Cut) bool {
	return !slices.ContainsFunc(tables, func(t *schema.Table) bool { return cut.Tables.ByID(t.ID) != t })
}
