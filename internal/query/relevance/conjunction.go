package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// conjunction is one disjunct, with the columns that it makes equal gathered into classes.
type conjunction struct {
	classes []*class
	// comparisons are the terms between two columns that are not equalities.
	comparisons []schema.Predicate
	// proven is set if every class is known to have a value that passes its tests.
	proven bool
}

// newConjunction returns nil if the leaves certainly cannot all hold.
func newConjunction(tables []*schema.Table, leaves []schema.Predicate) *conjunction {
	c := &conjunction{proven: true}
	for _, leaf := range leaves {
		left := c.classOf(leaf.Column)
		if leaf.Other == nil {
			left.tests = append(left.tests, leaf)
			continue
		}
		right := c.classOf(*leaf.Other)
		left.tests = append(left.tests, schema.Predicate{Op: schema.NotNull})
		right.tests = append(right.tests, schema.Predicate{Op: schema.NotNull})
		switch {
		case leaf.Op != schema.Eq:
			c.comparisons = append(c.comparisons, leaf)
		case left != right:
			left.members, left.tests = append(left.members, right.members...), append(left.tests, right.tests...)
			c.classes = slices.DeleteFunc(c.classes, func(other *class) bool { return other == right })
		}
	}
	for _, p := range c.comparisons {
		if c.classOf(p.Column) == c.classOf(*p.Other) && p.Op != schema.Le && p.Op != schema.Ge {
			return nil
		}
	}
	for _, class := range c.classes {
		member := class.members[0]
		switch class.solve(tables[member.Occurrence].Columns[member.Column].Type) {
		case schema.False:
			return nil
		case schema.Unknown:
			c.proven = false
		}
	}
	return c
}

func (c *conjunction) classOf(column schema.Ref) *class {
	for _, class := range c.classes {
		if slices.Contains(class.members, column) {
			return class
		}
	}
	c.classes = append(c.classes, &class{members: []schema.Ref{column}})
	return c.classes[len(c.classes)-1]
}

// decidedBy reports whether probes of these occurrences settle every comparison between columns.
func (c *conjunction) decidedBy(occurrences []int) bool {
	p := Probe{Occurrences: occurrences}
	return !slices.ContainsFunc(c.comparisons, func(term schema.Predicate) bool { return !p.reads(term.Column) || !p.reads(*term.Other) })
}

// probes returns all that the conjunction asks of these occurrences. Those that no
// term links get a probe each, which spares the engine their cross product.
func (c *conjunction) probes(occurrences []int) []Probe {
	whole := Probe{Occurrences: occurrences}
	var terms []schema.Predicate
	for _, class := range c.classes {
		members := slices.DeleteFunc(slices.Clone(class.members), func(r schema.Ref) bool { return !whole.reads(r) })
		if len(members) == 0 {
			continue
		}
		for _, test := range class.tests {
			test.Column = members[0]
			terms = append(terms, test)
		}
		for i := range members[1:] {
			terms = append(terms, schema.Predicate{Op: schema.Eq, Column: members[0], Other: &members[i+1]})
		}
	}
	for _, term := range c.comparisons {
		if whole.reads(term.Column) && whole.reads(*term.Other) {
			terms = append(terms, term)
		}
	}

	probes := make([]Probe, len(occurrences))
	for i, occurrence := range occurrences {
		probes[i].Occurrences = []int{occurrence}
	}
	find := func(r schema.Ref) int { return slices.IndexFunc(probes, func(p Probe) bool { return p.reads(r) }) }
	for _, term := range terms {
		i := find(term.Column)
		probes[i].Where.Terms = append(probes[i].Where.Terms, term)
		if term.Other == nil {
			continue
		}
		if j := find(*term.Other); j != i {
			probes[i].Occurrences = append(probes[i].Occurrences, probes[j].Occurrences...)
			probes[i].Where.Terms = append(probes[i].Where.Terms, probes[j].Where.Terms...)
			probes = slices.Delete(probes, j, j+1)
		}
	}
	return probes
}
