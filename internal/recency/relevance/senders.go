package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Any instance could begin to send any series, just as any source could begin to write any table. A report treats the
// two alike: an instance that has sent no series which satisfies the conditions is among its others.

// senders is what the series say of a step in the view of metrics.
type senders struct {
	// absent has the instances that have series, but none that matters. sql is the query for those that have one.
	absent recency.Set
	sql    string
}

// findSenders leaves a step as it is unless it is in that view, and asks something of the names or the labels.
func (a *analysis) findSenders(s *step) error {
	t := a.table(s.occurrence)
	if t.Parts == nil || s.writers.finite {
		return nil
	}
	series, own := t.Parts.Series, probe{occurrences: []int{s.occurrence}}
	terms := slices.DeleteFunc(s.disjunct.termsOver(own), func(term schema.Predicate) bool {
		column := schema.Series.Find(t.Columns[term.Column.Column].Name)
		return term.Other != nil || term.Op == schema.NotNull || column == schema.None
	})
	if !slices.ContainsFunc(terms, func(term schema.Predicate) bool { return term.Column.Column != t.Source }) {
		return nil
	}
	own.where, own.selected, own.from = schema.AllOf(terms...), new(a.sourceOf(s.occurrence)), series
	result, err := a.run(own)
	if err != nil || !result.whole {
		return err
	}
	s.senders = &senders{a.sources.Writers(t.Written().Name), a.probeSQL(own, schema.Value.SQL)}
	s.senders.absent.Remove(result.names)
	for _, term := range terms { // a series has passed them
		c := s.disjunct.classOf(term.Column)
		c.proven = c.proven || len(result.values) > 0
	}
	return nil
}
