package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxDisjuncts caps the normal form, which can grow exponentially. Past it, terms are dropped.
const maxDisjuncts = 128

// disjunctsOf returns the satisfiable disjuncts of a block's predicate and its tables'
// constraints. If they are not complete, terms were dropped, and they admit more rows.
func disjunctsOf(b Block) (disjuncts []*conjunction, complete bool) {
	e := expansion{tables: b.Tables, complete: true}
	for _, leaves := range e.expand(schema.AllOf(b.Where, constraints(b))) {
		if c := newConjunction(b.Tables, leaves); c != nil {
			disjuncts = append(disjuncts, c)
		}
	}
	return disjuncts, e.complete
}

type expansion struct {
	tables   []*schema.Table
	complete bool
}

// expand returns p in disjunctive normal form. Dropping a term only weakens p,
// because its negations are all at the leaves.
func (e *expansion) expand(p schema.Predicate) [][]schema.Predicate {
	always := [][]schema.Predicate{nil}
	switch p.Op {
	case schema.Opaque:
		e.complete = false
		return always
	case schema.And:
		return e.expandAnd(flatten(p))
	case schema.Or:
		var disjuncts [][]schema.Predicate
		for _, term := range mergeEqualities(flatten(p)) {
			if disjuncts = append(disjuncts, e.expand(term)...); len(disjuncts) > maxDisjuncts {
				e.complete = false
				return always
			}
		}
		return disjuncts
	}
	return [][]schema.Predicate{{p}}
}

func (e *expansion) expandAnd(terms []schema.Predicate) [][]schema.Predicate {
	// Terms without alternatives go first, as they prune the others' early.
	var certain []schema.Predicate
	var choices [][][]schema.Predicate
	for _, term := range terms {
		if alternatives := e.expand(term); len(alternatives) == 1 {
			certain = append(certain, alternatives[0]...)
		} else {
			choices = append(choices, alternatives)
		}
	}
	disjuncts := [][]schema.Predicate{certain}
	for _, alternatives := range choices {
		if len(disjuncts)*len(alternatives) > maxDisjuncts {
			e.complete = false
			continue
		}
		var product [][]schema.Predicate
		for _, d := range disjuncts {
			for _, alternative := range alternatives {
				if both := slices.Concat(d, alternative); newConjunction(e.tables, both) != nil {
					product = append(product, both)
				}
			}
		}
		disjuncts = product
	}
	return disjuncts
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

// constraints returns what is true of all rows, present and future, of the block's occurrences.
func constraints(b Block) schema.Predicate {
	var terms []schema.Predicate
	mentioned := b.Where.Refs()
	for occurrence, t := range b.Tables {
		for column := range t.Columns {
			switch ref := (schema.Ref{Occurrence: occurrence, Column: column}); {
			case column == t.Source:
				terms = append(terms, sourceConstraints(t, ref)...)
			case !t.Nullable(column) && (len(t.Checks) > 0 || slices.Contains(mentioned, ref)):
				terms = append(terms, schema.Predicate{Op: schema.NotNull, Column: ref})
			}
		}
		for _, check := range bindingChecks(t, occurrence, mentioned) {
			terms = append(terms, check.MapLeaves(func(leaf schema.Predicate) schema.Predicate { return notFalse(leaf, occurrence) }))
		}
	}
	return schema.AllOf(terms...)
}

func sourceConstraints(t *schema.Table, source schema.Ref) []schema.Predicate {
	terms := []schema.Predicate{{Op: schema.NotNull, Column: source}}
	if t.Sources != "" {
		terms = append(terms, schema.Against(source, schema.Like, schema.TextValue(t.Sources)))
	}
	return terms
}

// bindingChecks leaves out the checks that a row passes by having NULL in columns of which
// nothing else is asked. Each would double the disjuncts, and rule nothing out.
func bindingChecks(t *schema.Table, occurrence int, mentioned []schema.Ref) []schema.Predicate {
	asked, nulls := map[int]bool{}, make([]schema.Value, len(t.Columns))
	for _, ref := range mentioned {
		asked[ref.Column] = asked[ref.Column] || ref.Occurrence == occurrence
	}
	binds := func(check schema.Predicate) bool {
		return check.Eval(nulls) == schema.False ||
			slices.ContainsFunc(check.Refs(), func(r schema.Ref) bool { return asked[r.Column] || !t.Nullable(r.Column) })
	}
	var binding []schema.Predicate
	for rest := slices.Clone(t.Checks); ; {
		i := slices.IndexFunc(rest, binds)
		if i < 0 {
			return binding
		}
		for _, ref := range rest[i].Refs() {
			asked[ref.Column] = true
		}
		binding = append(binding, rest[i])
		rest = slices.Delete(rest, i, i+1)
	}
}

// notFalse returns what is true of an occurrence's row when a leaf of a CHECK is true or unknown.
func notFalse(leaf schema.Predicate, occurrence int) schema.Predicate {
	leaf.Column.Occurrence = occurrence
	if leaf.Other != nil {
		leaf.Other = &schema.Ref{Occurrence: occurrence, Column: leaf.Other.Column}
	}
	hasNull := len(leaf.Values) > 0 && leaf.Values[0].IsNull()
	switch {
	case leaf.Op == schema.IsNull || leaf.Op == schema.NotNull:
		return leaf
	case hasNull && (leaf.Op != schema.NotIn || len(leaf.Values) == 1):
		return schema.AllOf()
	case hasNull:
		leaf.Values = leaf.Values[1:]
	}
	alternatives := []schema.Predicate{leaf}
	for _, ref := range leaf.Refs() {
		alternatives = append(alternatives, schema.Predicate{Op: schema.IsNull, Column: ref})
	}
	return schema.AnyOf(alternatives...)
}
