package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// constraints returns what is true of all rows, present and future, of a goal's occurrences.
func (a *analysis) constraints(g goal) schema.Predicate {
	var terms []schema.Predicate
	mentioned := g.where.Refs()
	for _, occurrence := range slices.Concat(g.given, g.own) {
		t := a.table(occurrence)
		for column := range t.Columns {
			switch ref := (schema.Ref{Occurrence: occurrence, Column: column}); {
			case column == t.Source:
				terms = append(terms, sourceConstraints(t, ref)...)
			case !t.Nullable(column) && (len(t.Checks) > 0 || slices.Contains(mentioned, ref)):
				terms = append(terms, schema.Predicate{Op: schema.NotNull, Column: ref})
			}
		}
		for _, check := range bindingChecks(t, occurrence, mentioned) {
			terms = append(terms, check.MapLeaves(func(leaf schema.Predicate) schema.Predicate {
				return notFalse(leaf, occurrence)
			}))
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
			slices.ContainsFunc(check.Refs(), func(r schema.Ref) bool {
				return asked[r.Column] || !t.Nullable(r.Column)
			})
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
