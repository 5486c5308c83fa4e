package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// batch is the naming probes of several disjuncts that differ only in what they ask of single columns.
// They run as one, so the tables are read and joined once.
type batch struct {
	// shape is the probe with only its terms between columns, and key its SQL.
	shape probe
	key   string
	// alternatives has the other terms of each probe, and seen their SQL.
	alternatives []schema.Predicate
	seen         map[string]bool
	steps        []step
}

func (a *analysis) postpone(s step, naming probe) {
	var links, tests []schema.Predicate
	for _, term := range naming.where.Terms {
		if term.Other != nil {
			links = append(links, term)
		} else {
			tests = append(tests, term)
		}
	}
	naming.where = schema.AllOf(links...)
	key := a.probeKey(naming)
	i := slices.IndexFunc(a.batches, func(b *batch) bool {
		return b.key == key && b.steps[0].occurrence == s.occurrence && b.steps[0].rows == s.rows
	})
	if i < 0 {
		i, a.batches = len(a.batches), append(a.batches, &batch{shape: naming, key: key, seen: map[string]bool{}})
	}
	b := a.batches[i]
	b.steps = append(b.steps, s)
	if sql := schema.AllOf(tests...).SQL(a.columnSQL, schema.Value.Key); !b.seen[sql] {
		b.alternatives, b.seen[sql] = append(b.alternatives, schema.AllOf(tests...)), true
	}
}

// runBatches passes on what it finds to the later steps, if those have these steps' earlier occurrences among theirs.
func (a *analysis) runBatches(passOn bool) error {
	for _, b := range a.batches {
		p := b.shape
		if len(b.alternatives) == 1 {
			p.where.Terms = slices.Concat(b.alternatives[0].Terms, p.where.Terms)
		} else {
			p.where.Terms = slices.Concat([]schema.Predicate{schema.AnyOf(b.alternatives...)}, p.where.Terms)
		}
		result, err := a.run(p)
		if err != nil {
			return err
		}
		for _, s := range b.steps {
			if result.whole && passOn && len(result.values) <= fewValues {
				s.disjunct.learn(s.writers, result.values, p.occurrences, len(b.alternatives) == 1)
			}
		}
		a.add(b.steps, func(to *recency.Scope) {
			to.Name(b.steps[0].rows, result.names)
			for i := 0; !result.whole && i < len(b.steps); i++ {
				a.addAdmitted(to, b.steps[i])
			}
		}, func() string { return a.probeSQL(p, schema.Value.SQL) })
	}
	a.batches = nil
	return nil
}

// learn records that beside rows of these occurrences a class can hold only some values. If it can hold each of
// them, and nothing else links the occurrences to the others, later probes need not read those again.
// So each link of a chain of joins costs one lookup.
func (c *conjunction) learn(named *class, values []schema.Value, occurrences []int, each bool) {
	if len(values) > 0 {
		named.tests = append(named.tests, schema.InList(schema.Ref{}, values))
	}
	c.exhausted = len(values) == 0 || !named.solve()

	inside := probe{occurrences: occurrences}.reads
	straddles := func(refs []schema.Ref) bool {
		return slices.ContainsFunc(refs, inside) &&
			slices.ContainsFunc(refs, func(r schema.Ref) bool {
				return !inside(r) && !slices.Contains(c.resolved, r.Occurrence)
			})
	}
	if each && !slices.ContainsFunc(c.classes, func(other *class) bool {
		return other != named && straddles(other.members)
	}) &&
		!slices.ContainsFunc(c.comparisons, func(p schema.Predicate) bool { return straddles(p.Refs()) }) {
		c.resolved = append(c.resolved, occurrences...)
	}
}
