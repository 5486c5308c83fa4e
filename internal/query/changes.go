package query

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// changed is a table whose changes a query reads, by one or more calls that spell its name alike.
type changed struct {
	of    *schema.Table
	calls []sqltree.Changes
	// scan has no rows until it is gathered.
	scan scan
}

// resolveChanges adds the tables that are passed to changes().
func (s *snapshot) resolveChanges() error {
	if slices.ContainsFunc(s.reported, func(q parsed) bool { return len(q.tree.Changes) > 0 }) {
		return inRecency(refusal.Errorf(refusal.BadSQL, "the query cannot use changes()"))
	}
	for _, call := range s.query.tree.Changes {
		i := slices.IndexFunc(s.changed, func(c changed) bool { return c.calls[0].Table == call.Table })
		if i >= 0 {
			s.changed[i].calls = append(s.changed[i].calls, call)
			continue
		}
		t := s.lookup(call.Table)
		_, isView := s.views[schema.FoldCase(call.Table)]
		if t == nil && isView || t != nil && t != s.storedTable(call.Table) {
			return refusal.Errorf(refusal.WrongKind, "changes: %s is not a stored table", refusal.Excerpt(call.Table))
		}
		if err := s.resolve([]string{call.Table}); err != nil {
			return err
		}
		s.changed = append(s.changed, changed{s.lookup(call.Table), []sqltree.Changes{call}, noRows(t.Changes())})
	}
	if len(s.changed) > 0 && s.query.tree.Completenesses() > 0 {
		return refusal.Errorf(refusal.Unsupported, "completeness() cannot be used in a query with changes()")
	}
	return nil
}

// readsChanges reports whether a table is passed to changes().
func (s *snapshot) readsChanges(t *schema.Table) bool {
	return slices.ContainsFunc(s.changed, func(c changed) bool { return c.of == t })
}

// latestSince returns the last upload that a reader of changes has. No snapshot may be older, or it would go back.
func (s *snapshot) latestSince(params []schema.Value) (latest schema.Seq, _ error) {
	for _, call := range s.query.tree.Changes {
		since, _, err := call.Range(params)
		if latest = max(latest, since); err != nil {
			return 0, err
		}
	}
	return latest, nil
}

// gatherChanges reads what any of each table's calls needs.
func (s *snapshot) gatherChanges(ctx context.Context, params []schema.Value) (err error) {
	for i := range s.changed {
		c, first, last := &s.changed[i], schema.Seq(math.MaxInt64), schema.Seq(0)
		for _, call := range c.calls {
			since, through, _ := call.Range(params) // latestSince has checked them
			if err := s.stored.CheckChanges(c.of, since); err != nil {
				return err
			}
			first, last = min(first, since), max(last, through)
		}
		if c.scan.Scan, err = s.stored.ScanChanges(ctx, c.of, first, min(last, s.cut.Seq)); err != nil {
			return err
		}
		// Any upload to the table is a change, whatever its times.
		relevant := relevance.Everyone(s.cut.Sources, []*schema.Table{c.of})
		relevant.Scope = relevant.During(recency.Always)
		s.behindReports.Include(relevant)
	}
	return nil
}

// bindChanges defines changes(). Its views are numbered, since the engine keeps each name that was ever bound.
func (s *snapshot) bindChanges(session *engine.Session) error {
	if len(s.changed) == 0 {
		return nil
	}
	var cases string
	for i, c := range s.changed {
		view := fmt.Sprint("_changes", i)
		cases += fmt.Sprintf(" WHEN %s THEN '%s'", schema.QuoteText(c.calls[0].Table), view)
		if err := session.Bind(view, reading{scan: c.scan, session: session, withSeq: true}.sql()); err != nil {
			return err
		}
	}
	return session.BindMacro(sqltree.ChangesFunction,
		fmt.Sprint("hitherto_table, hitherto_since, hitherto_through := ", math.MaxInt64),
		"TABLE FROM query_table(CASE hitherto_table"+cases+" END) "+
			"WHERE _seq > hitherto_since::BIGINT AND _seq <= hitherto_through::BIGINT")
}
