package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// conjunction is one disjunct, with the columns that it makes equal gathered into classes.
type conjunction struct {
	classes []*class
	byRef   map[schema.Ref]*class
	// comparisons are the terms between two classes.
	comparisons []schema.Predicate
	// leaves has all its terms, of which those on loose columns say only what is not NULL. supplies is its goal's.
	leaves   []schema.Predicate
	supplies map[schema.Ref]schema.Ref

	// As probes run, the tests come to say all that the rows of the resolved occurrences do.
	resolved []int
	// exhausted is set once it is known that the occurrences so far have no fitting rows.
	exhausted bool
}

// newConjunction returns nil if the leaves certainly cannot all hold.
func (a *analysis) newConjunction(leaves []schema.Predicate) *conjunction {
	a.work -= weight(leaves)
	c := &conjunction{leaves: leaves, byRef: map[schema.Ref]*class{}}
	classOf := func(r schema.Ref) *class {
		if t := a.table(r.Occurrence); c.byRef[r] == nil {
			c.byRef[r] = &class{
				members: []schema.Ref{r}, kind: t.Columns[r.Column].Type, isSource: r.Column == t.Source,
			}
			c.classes = append(c.classes, c.byRef[r])
		}
		return c.byRef[r]
	}
	for _, leaf := range leaves {
		if a.isLoose(leaf.Column) || leaf.Other != nil && a.isLoose(*leaf.Other) {
			a.doubt(OpaqueTerm)
			for _, r := range leaf.Refs() {
				if stored := classOf(a.Stored(r)); leaf.Op != schema.IsNull {
					stored.tests = append(stored.tests, schema.Predicate{Op: schema.NotNull})
				}
			}
			continue
		}
		left := classOf(leaf.Column)
		if leaf.Other == nil {
			left.tests = append(left.tests, leaf)
			continue
		}
		right := classOf(*leaf.Other)
		left.tests = append(left.tests, schema.Predicate{Op: schema.NotNull})
		right.tests = append(right.tests, schema.Predicate{Op: schema.NotNull})
		if leaf.Op != schema.Eq {
			c.comparisons = append(c.comparisons, leaf)
		} else if left != right {
			c.merge(left, right)
		}
	}
	if !c.comparisonsAgree() || slices.ContainsFunc(c.classes, func(cl *class) bool { return !cl.solve() }) ||
		!c.propagate() {
		return nil
	}
	return c
}

// isLoose reports whether a column is a time of which only bounds are worked out.
func (a *analysis) isLoose(r schema.Ref) bool {
	return sqltree.IsDerived(r) ||
		a.Occurrences[r.Occurrence].Free && a.table(r.Occurrence).Columns[r.Column].Type == schema.Timestamp
}

func (c *conjunction) classOf(column schema.Ref) *class { return c.byRef[column] }

func (c *conjunction) merge(kept, gone *class) {
	kept.members, kept.tests = append(kept.members, gone.members...), append(kept.tests, gone.tests...)
	kept.isSource = kept.isSource || gone.isSource
	for _, member := range gone.members {
		c.byRef[member] = kept
	}
	c.classes = slices.DeleteFunc(c.classes, func(cl *class) bool { return cl == gone })
}

// The ways in which two values can be ordered, as bits.
const (
	less = 1 << iota
	equal
	greater
)

var excludedOrders = map[schema.Op]int{
	schema.Ne: equal, schema.Lt: equal | greater, schema.Le: greater, schema.Gt: less | equal, schema.Ge: less,
}

// comparisonsAgree reports whether some order is left for each pair of classes.
// It drops the comparisons of a class with itself.
func (c *conjunction) comparisonsAgree() bool {
	excluded := map[[2]*class]int{}
	for _, p := range c.comparisons {
		left, right := c.classOf(p.Column), c.classOf(*p.Other)
		excluded[[2]*class{left, right}] |= excludedOrders[p.Op]
		excluded[[2]*class{right, left}] |= excludedOrders[p.Op.Mirror()]
		orders := excluded[[2]*class{left, right}]
		if orders == less|equal|greater || left == right && orders&equal != 0 {
			return false
		}
	}
	c.comparisons = slices.DeleteFunc(c.comparisons, func(p schema.Predicate) bool {
		return c.classOf(p.Column) == c.classOf(*p.Other)
	})
	return true
}

// propagate carries constants across the comparisons, and reports false if that leaves a class no value.
func (c *conjunction) propagate() bool {
	// Each round carries them one class further. Chains longer than this are too rare to pay for.
	for range min(4, len(c.comparisons)) {
		var remaining []schema.Predicate
		for _, p := range c.comparisons {
			left, right := c.classOf(p.Column), c.classOf(*p.Other)
			single := len(left.values) == 1 || len(right.values) == 1
			if !left.bound(p.Op, right) || !right.bound(p.Op.Mirror(), left) {
				return false
			}
			if !single {
				remaining = append(remaining, p)
			}
		}
		c.comparisons = remaining
	}
	return true
}

// bound adds the tests that follow from "c op other", and reports false if no value is left.
func (c *class) bound(op schema.Op, other *class) bool {
	strict := map[schema.Op]schema.Op{
		schema.Lt: schema.Lt, schema.Le: schema.Lt, schema.Gt: schema.Gt, schema.Ge: schema.Gt,
	}
	before := len(c.tests)
	add := func(op schema.Op, v schema.Value) {
		if !c.has(op, v) {
			c.tests = append(c.tests, schema.Predicate{Op: op, Values: []schema.Value{v}})
		}
	}
	switch {
	case len(other.values) == 1, other.finite && strict[op] == schema.Gt:
		add(op, other.values[0])
	case op == schema.Ne:
	case other.finite:
		add(op, other.values[len(other.values)-1])
	default:
		for _, p := range other.tests {
			if p.Op == strict[op] {
				add(p.Op, p.Values[0])
			} else if strict[p.Op] == strict[op] {
				add(op, p.Values[0])
			}
		}
	}
	return len(c.tests) == before || c.solve()
}

// decidedBy reports whether probes of these occurrences settle every comparison between columns.
func (c *conjunction) decidedBy(occurrences []int) bool {
	p := probe{occurrences: occurrences}
	return !slices.ContainsFunc(c.comparisons, func(term schema.Predicate) bool {
		return !p.reads(term.Column) || !p.reads(*term.Other)
	})
}
