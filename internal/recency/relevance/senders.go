package relevance

import (
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Any instance could begin to send any name, just as any source could begin to write any table. A report treats the
// two alike: an instance that has sent no name which satisfies the conditions is among its others.
//
// New labels are an everyday thing, such as those of a server's first error. So labels rule an instance out only if
// each of its series contradicts the conditions, as one of another job does. One that lacks the label does not.

// senders is what the series say of a step in the view of metrics.
type senders struct {
	// absent has the instances that have series, and are ruled out by those. sql is the query for the rest.
	absent recency.Set
	sql    string
}

// findSenders leaves a step as it is unless it is in that view, and asks something of the names or the labels.
func (a *analysis) findSenders(s *step) error {
	t := a.table(s.occurrence)
	if t.Parts == nil || s.writers.finite {
		return nil
	}
	own := probe{occurrences: []int{s.occurrence}, selected: new(a.sourceOf(s.occurrence)), from: t.Parts.Series}
	byColumn := map[int][]schema.Predicate{}
	for _, term := range s.disjunct.termsOver(own) {
		switch column := schema.Series.Find(t.Columns[term.Column.Column].Name); {
		case term.Other != nil || term.Op == schema.NotNull:
		case column != schema.SeriesLabels:
			byColumn[column] = append(byColumn[column], term)
		case term.Expression != nil:
			byColumn[column] = append(byColumn[column], uncontradicted(term))
		}
	}
	for _, column := range []int{schema.MetricName, schema.SeriesLabels} {
		terms := byColumn[column]
		if terms == nil {
			continue
		}
		own.where = schema.AllOf(slices.Concat(terms, byColumn[schema.MetricInstance])...)
		result, err := a.run(own)
		if err != nil || !result.whole {
			return err
		}
		s.keepSenders(a.sources.Writers(t.Written().Name), result.names, a.probeSQL(own, schema.Value.SQL))
		if c := s.disjunct.classOf(terms[0].Column); column == schema.MetricName { // a series has passed them
			c.proven = c.proven || len(result.values) > 0
		}
	}
	return nil
}

// keepSenders rules out those of the writers that a query has not found.
func (s *step) keepSenders(writers, found recency.Set, sql string) {
	writers.Remove(found)
	if s.senders != nil {
		writers.Include(s.senders.absent)
		sql = s.senders.sql + " INTERSECT " + sql
	}
	s.senders = &senders{writers, sql}
}

// uncontradicted returns a term that also holds where an expression is NULL.
func uncontradicted(term schema.Predicate) schema.Predicate {
	term.Expression = slices.Concat([]schema.Piece{{SQL: "coalesce(", Hole: schema.NoHole}}, term.Expression,
		[]schema.Piece{{SQL: ", " + strconv.FormatBool(term.Op == schema.Holds) + ")", Hole: schema.NoHole}})
	return term
}
