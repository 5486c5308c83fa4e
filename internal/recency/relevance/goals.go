package relevance

import (
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// goal is a block with all that surrounds it: a select-project-join query, of whose
// occurrences only the block's own are asked about.
//
// The given occurrences are earlier than all those. That is enough, from the outside in: if
// the unlisted sources cannot change the outer combinations, these are the ones that exist now.
type goal struct {
	given, own []int
	// where mentions no other occurrences.
	where schema.Predicate
	// optional holds the optional blocks that hang from this one and those around it.
	optional []*sqltree.Block
	// supplies has the Supplies of all those blocks.
	supplies map[schema.Ref]schema.Ref
	// keys are columns that are taken not to be NULL.
	keys []schema.Ref
}

// goalsOf returns the goals of a block and of all inside it.
func goalsOf(b *sqltree.Block, outer goal) []goal {
	g := goal{given: slices.Concat(outer.given, outer.own), own: b.Occurrences}
	g.optional = slices.DeleteFunc(slices.Clone(outer.optional), func(other *sqltree.Block) bool { return other == b })
	g.supplies = outer.supplies
	g.supply(b)
	for _, key := range outer.keys {
		g.keys = append(g.keys, suppliedFor(b, key))
	}
	where, inner := b.Where, b.Inner
	// An outer join is an inner one to whoever has no use for its NULLs.
	for {
		notNull := func(other *sqltree.Block) bool {
			return rejectsNulls(schema.AllOf(where...), other) ||
				slices.ContainsFunc(g.keys, func(key schema.Ref) bool { return other.Has(key.Occurrence) })
		}
		needed := func(other *sqltree.Block) bool { return other.Optional && notNull(other) }
		keptSide := func(other *sqltree.Block) bool { return other.AsLeft != nil && notNull(other) }
		if joined := take(&inner, needed); joined != nil {
			g.own, where, inner = slices.Concat(g.own, joined.Occurrences), slices.Concat(where, joined.Where),
				slices.Concat(inner, joined.Inner)
		} else if side := take(&inner, keptSide); side != nil {
			inner = slices.DeleteFunc(inner, func(other *sqltree.Block) bool {
				return slices.Contains(side.Rest, other)
			})
			g.supply(side)
			g.own, inner = slices.Concat(g.own, side.Occurrences), slices.Concat(inner, side.Inner, side.AsLeft)
			where = append(slices.Clone(side.Where), supplied(side, schema.AllOf(where...)))
		} else if joined := take(&g.optional, needed); joined != nil {
			g.given, where, g.optional = slices.Concat(g.given, joined.Occurrences), slices.Concat(where, joined.Where),
				slices.Concat(g.optional, joined.Inner)
		} else {
			break
		}
	}
	g.optional = slices.Concat(g.optional, inner)
	outside := func(r schema.Ref) bool {
		return !slices.Contains(g.own, r.Occurrence) && !slices.Contains(g.given, r.Occurrence)
	}
	g.where = schema.AllOf(supplied(b, outer.where), schema.AllOf(where...)).
		MapLeaves(func(leaf schema.Predicate) schema.Predicate {
			if slices.ContainsFunc(leaf.Refs(), outside) {
				return schema.Predicate{Op: schema.Opaque}
			}
			return leaf
		})
	goals := []goal{g}
	for _, block := range inner {
		goals = append(goals, goalsOf(block, g)...)
	}
	return goals
}

func (g *goal) supply(b *sqltree.Block) {
	if b.Supplies != nil {
		both := maps.Clone(b.Supplies)
		maps.Copy(both, g.supplies)
		g.supplies = both
	}
}

// take removes and returns the first block that passes a test, or nil. It leaves the slice's array alone.
func take(blocks *[]*sqltree.Block, test func(*sqltree.Block) bool) *sqltree.Block {
	i := slices.IndexFunc(*blocks, test)
	if i < 0 {
		return nil
	}
	b := (*blocks)[i]
	*blocks = slices.Concat((*blocks)[:i], (*blocks)[i+1:])
	return b
}

// supplied returns p with the block's own columns in place of those that it supplies.
func supplied(b *sqltree.Block, p schema.Predicate) schema.Predicate {
	return p.MapLeaves(func(leaf schema.Predicate) schema.Predicate {
		if leaf.Column = suppliedFor(b, leaf.Column); leaf.Other != nil {
			leaf.Other = new(suppliedFor(b, *leaf.Other))
		}
		return leaf
	})
}

func suppliedFor(b *sqltree.Block, r schema.Ref) schema.Ref {
	if own, ok := b.Supplies[r]; ok {
		return own
	}
	return r
}

// rejectsNulls reports whether p is certainly not true when all of a block's columns are NULL.
func rejectsNulls(p schema.Predicate, b *sqltree.Block) bool {
	switch p.Op {
	case schema.And:
		return slices.ContainsFunc(p.Terms, func(term schema.Predicate) bool { return rejectsNulls(term, b) })
	case schema.Or:
		return !slices.ContainsFunc(p.Terms, func(term schema.Predicate) bool { return !rejectsNulls(term, b) })
	case schema.IsNull, schema.Holds, schema.Fails, schema.Opaque:
		return false
	}
	return slices.ContainsFunc(p.Refs(), func(r schema.Ref) bool { return b.Has(r.Occurrence) })
}
