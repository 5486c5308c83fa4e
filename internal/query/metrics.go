package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// The view metrics is one table to the analysis. To all else a query of it reads two, which are joined as it is bound.

// maxMatched is how many names, instances or series are worth listing in a condition on samples.
const maxMatched = 1000

// metricsView returns the view, if a name is that, its tables are there, and no view of the user's has the name.
func (s *snapshot) metricsView(name string) *schema.Table {
	_, hidden := s.views[schema.MetricsName]
	if hidden || schema.FoldCase(name) != schema.MetricsName {
		return nil
	}
	return cmp.Or(s.metrics, schema.NewMetrics(s.storedTable(schema.Samples.Name), s.storedTable(schema.Series.Name)))
}

// resolveMetrics adds the view's tables. The series come first, since they tell which samples are needed.
func (s *snapshot) resolveMetrics(view *schema.Table) {
	s.metrics = view
	s.tables = slices.Insert(slices.DeleteFunc(s.tables, s.behindMetrics), 0, view.Parts.Series, view.Parts.Samples)
}

// behindMetrics reports whether the query reads a table through the view.
func (s *snapshot) behindMetrics(t *schema.Table) bool {
	return s.metrics != nil && (t == s.metrics.Parts.Samples || t == s.metrics.Parts.Series)
}

// wantedByMetrics returns what the query's conditions on the view say of the rows of schema.Samples or schema.Series.
func (s *snapshot) wantedByMetrics(base *schema.Table) schema.Predicate {
	return s.plan.Condition(s.metrics).MapLeaves(func(leaf schema.Predicate) schema.Predicate {
		leaf.Column = schema.Ref{Column: base.Find(s.metrics.Columns[leaf.Column.Column].Name)}
		if leaf.Column.Column == schema.None {
			return schema.AllOf()
		}
		return leaf
	})
}

// narrowByMetrics adds the conditions on the view to what is wanted of one of its tables.
func (s *snapshot) narrowByMetrics(ctx context.Context, want *storage.Want) {
	where := s.wantedByMetrics(schema.Series)
	if want.Table == s.metrics.Parts.Samples {
		s.matched = s.matchingSeries(ctx, where)
		where = schema.AllOf(s.wantedByMetrics(schema.Samples), s.matched)
	} else if slices.Contains(where.Refs(), schema.Ref{Column: schema.SeriesLabels}) {
		where = schema.AllOf() // the report judges an instance's labels by all of its series
	}
	if s.query.tree.Mentions(want.Table.Name) > 0 {
		where = schema.AnyOf(where, want.Where)
	}
	want.Where, want.Last = where, nil
}

// saysLittle reports whether a condition may rule out more than the ranges of keys that it gives.
func saysLittle(p schema.Predicate) bool {
	return p.Expression != nil || p.Op == schema.Like || slices.ContainsFunc(p.Terms, saysLittle)
}

// matchingSeries turns a condition on series, as on their labels, into one on the keys of samples.
// If the engine fails, nothing is skipped, and it is for the query itself to say why.
func (s *snapshot) matchingSeries(ctx context.Context, where schema.Predicate) schema.Predicate {
	if !saysLittle(where) {
		return schema.AllOf()
	}
	t := s.metrics.Parts.Series
	session, err := s.session.Beside(ctx)
	if err != nil {
		return schema.AllOf()
	}
	defer session.Close()
	var params []schema.Value
	sql := fmt.Sprintf("SELECT %s FROM (%s) WHERE %s", t.QuotedNames(t.Key),
		reading{scan: s.scanOf(t), session: session}.sql(), where.SQL(columnsOf(t), schema.Parameters(&params)))
	found := make([]valueSet, len(t.Key))
	err = session.Scan(sql, params, func(page []schema.Vector) (few bool) {
		for i := range found {
			few = found[i].add(&page[i]) || few
		}
		return few
	})
	if err != nil {
		return schema.AllOf()
	}
	var terms []schema.Predicate
	for column, set := range found {
		if len(set.values) == 0 {
			return schema.AnyOf()
		} else if len(set.values) <= maxMatched {
			terms = append(terms, schema.InList(schema.Ref{Column: column}, set.values))
		}
	}
	return schema.AllOf(terms...)
}

// valueSet has the distinct values of a column in order, or one more than maxMatched of them.
type valueSet struct{ values []schema.Value }

// add reports whether they are still few.
func (s *valueSet) add(v *schema.Vector) bool {
	for i := 0; i < v.Len() && len(s.values) <= maxMatched; i++ {
		value := v.At(i)
		if place, found := slices.BinarySearchFunc(s.values, value, schema.Compare); !found {
			value.Bytes = slices.Clone(value.Bytes)
			s.values = slices.Insert(s.values, place, value)
		}
	}
	return len(s.values) <= maxMatched
}

func columnsOf(t *schema.Table) func(schema.Ref) string {
	return func(r schema.Ref) string { return schema.QuoteName(t.Columns[r.Column].Name) }
}

func (s *snapshot) scanOf(t *schema.Table) scan {
	return s.scans[slices.IndexFunc(s.scans, func(sc scan) bool { return sc.table == t })]
}

// addMetricsViews adds the SQL of the view, and of those that stand for its mentions.
func (s *snapshot) addMetricsViews(views map[string]string, session *engine.Session, withSeq bool) {
	views[schema.MetricsName] = s.metricsSQL(session, withSeq, nil)
	if session != s.session { // a report's, which is bound while the query may drop its paths
		return
	}
	for _, view := range s.paths.Views {
		if view.Table == s.metrics {
			views[view.Name] = s.metricsSQL(session, withSeq, view.Paths)
		}
	}
}

// metricsSQL takes the paths from the labels before the join, so once for a series and not for each of its samples.
func (s *snapshot) metricsSQL(session *engine.Session, withSeq bool, paths []sqltree.HiddenPath) string {
	samples := reading{scan: s.scanOf(s.metrics.Parts.Samples), session: session, withSeq: withSeq}
	series := reading{scan: s.scanOf(s.metrics.Parts.Series), session: session, paths: slices.Clone(paths)}
	samples.search, series.search = nil, nil
	samples.mark, series.mark = s.markOf(samples.table, session), s.markOf(series.table, session)
	items := []string{"a.time", "instance", "name", "b.labels", "a.value"}
	if withSeq {
		items = append(items, "a."+schema.SeqName)
	}
	for i, p := range paths {
		series.paths[i].Column, items = schema.SeriesLabels, append(items, p.Value)
		if p.Document != "" {
			items = append(items, p.Document)
		}
	}
	return fmt.Sprintf("SELECT %s FROM (FROM (%s) WHERE %s) a JOIN (%s) b USING (%s)", strings.Join(items, ", "),
		samples.sql(), s.matched.SQL(columnsOf(schema.Samples), schema.Value.SQL), series.sql(),
		schema.Series.QuotedNames(schema.Series.Key))
}
