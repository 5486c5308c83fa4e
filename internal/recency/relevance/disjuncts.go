package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// The normal form can grow exponentially. Past either limit, terms are dropped.
const (
	maxDisjuncts = 128
	// maxWork counts the tests and constants of the conjunctions that are tried, in a whole query.
	maxWork = 1_000_000
)

// disjuncts returns the satisfiable disjuncts of a goal's predicate and its tables' constraints.
func (a *analysis) disjuncts(g goal) []*conjunction {
	var disjuncts []*conjunction
	for _, leaves := range a.expand(schema.AllOf(g.where, a.constraints(g))) {
		if c := a.newConjunction(leaves); c != nil {
			c.supplies, disjuncts = g.supplies, append(disjuncts, c)
		}
	}
	return disjuncts
}

// expand returns p in disjunctive normal form. Dropping a term only weakens p,
// because its negations are all at the leaves.
func (a *analysis) expand(p schema.Predicate) [][]schema.Predicate {
	switch p.Op {
	case schema.Opaque:
		a.doubt(OpaqueTerm)
		return [][]schema.Predicate{nil}
	case schema.And:
		return a.expandAnd(flatten(p))
	case schema.Or:
		var disjuncts [][]schema.Predicate
		for _, term := range mergeEqualities(flatten(p)) {
			disjuncts = append(disjuncts, a.expand(term)...)
		}
		if len(disjuncts) > maxDisjuncts {
			a.doubt(ManyDisjuncts)
			return [][]schema.Predicate{hull(disjuncts)}
		}
		return disjuncts
	}
	return [][]schema.Predicate{{p}}
}

func (a *analysis) expandAnd(terms []schema.Predicate) [][]schema.Predicate {
	// Terms without alternatives go first, as they prune the others' early.
	var certain []schema.Predicate
	var choices [][][]schema.Predicate
	for _, term := range terms {
		if alternatives := a.expand(term); len(alternatives) == 1 {
			certain = append(certain, alternatives[0]...)
		} else {
			choices = append(choices, alternatives)
		}
	}
	disjuncts := [][]schema.Predicate{certain}
	var hulls []schema.Predicate
	for _, alternatives := range choices {
		n := len(disjuncts) * len(alternatives)
		if n > maxDisjuncts || n*weight(certain) > a.work {
			a.doubt(ManyDisjuncts)
			hulls = append(hulls, hull(alternatives)...)
			continue
		}
		var product [][]schema.Predicate
		for _, d := range disjuncts {
			for _, alternative := range alternatives {
				if both := slices.Concat(d, alternative); a.newConjunction(both) != nil {
					product = append(product, both)
				}
			}
		}
		disjuncts = product
	}
	for i := range disjuncts {
		disjuncts[i] = append(disjuncts[i], hulls...)
	}
	return disjuncts
}

func weight(leaves []schema.Predicate) int {
	n := len(leaves)
	for _, leaf := range leaves {
		n += len(leaf.Values)
	}
	return n
}

// hull returns leaves that follow from each of the disjuncts: a list for every column that all of them enumerate.
func hull(disjuncts [][]schema.Predicate) []schema.Predicate {
	var columns []schema.Ref
	values, listed := map[schema.Ref][]schema.Value{}, map[schema.Ref]int{}
	for i, leaves := range disjuncts {
		for _, leaf := range leaves {
			if enumerates(leaf) && listed[leaf.Column] == i {
				values[leaf.Column], listed[leaf.Column] = append(values[leaf.Column], leaf.Values...), i+1
				if i == len(disjuncts)-1 {
					columns = append(columns, leaf.Column)
				}
			}
		}
	}
	lists := make([]schema.Predicate, len(columns))
	for i, column := range columns {
		lists[i] = schema.InList(column, values[column])
	}
	return lists
}

// flatten returns the terms of p, and of its terms with the same connective.
func flatten(p schema.Predicate) []schema.Predicate {
	var terms []schema.Predicate
	for _, term := range p.Terms {
		if term.Op == p.Op {
			terms = append(terms, flatten(term)...)
		} else {
			terms = append(terms, term)
		}
	}
	return terms
}

// mergeEqualities turns the alternatives a = 1 and a = 2 into one IN list.
func mergeEqualities(alternatives []schema.Predicate) []schema.Predicate {
	var merged []schema.Predicate
	var columns []schema.Ref
	values := map[schema.Ref][]schema.Value{}
	for _, p := range alternatives {
		if !enumerates(p) {
			merged = append(merged, p)
			continue
		}
		if values[p.Column] == nil {
			columns = append(columns, p.Column)
		}
		values[p.Column] = append(values[p.Column], p.Values...)
	}
	for _, column := range columns {
		merged = append(merged, schema.InList(column, values[column]))
	}
	return merged
}

// enumerates reports whether p holds only for the values that it lists.
func enumerates(p schema.Predicate) bool {
	return p.Op == schema.In || p.Op == schema.Eq && p.Other == nil
}
