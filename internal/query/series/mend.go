package series

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// spoilage is the groups that have lost rows, and the times of those. They have to be read again.
type spoilage struct {
	groups      map[int32]struct{}
	first, last int64
}

func (s *Summary) spoil(g int32, time int64) {
	if s.spoiled == nil {
		s.spoiled = &spoilage{map[int32]struct{}{}, time, time}
	}
	s.spoiled.groups[g] = struct{}{}
	s.spoiled.first, s.spoiled.last = min(s.spoiled.first, time), max(s.spoiled.last, time)
}

// Spoiled returns a condition that is true of the rows with which it has to be mended, if it has to.
func (s *Summary) Spoiled() (where schema.Predicate, spoiled bool) {
	if s.spoiled == nil {
		return where, false
	}
	return schema.AllOf(s.Where, s.spoiledGroups(), s.spoiledTimes()), true
}

// storedKey returns the stored column that a key is, or whose buckets it is. Otherwise it is None.
func (s *Summary) storedKey(key *sqltree.Scalar) int {
	if key.Operator == sqltree.ToBucket {
		key = key.Operands[0]
	}
	if key.Operator != sqltree.OfInput || key.Index >= len(s.Stored.Columns) || !key.Type.Ordered() {
		return schema.None
	}
	return key.Index
}

// spoiledKey returns a condition on the column of key i. It is true of the rows of the spoiled groups,
// and of a row just if it is of the row's key.
func (s *Summary) spoiledKey(i int) schema.Predicate {
	ref, key := schema.Ref{Column: s.storedKey(s.Keys[i])}, s.Keys[i]
	if ref.Column == schema.None {
		return schema.AllOf()
	}
	var values []schema.Value
	for g := range s.spoiled.groups {
		values = append(values, s.keysOf(g)[i])
	}
	either := schema.AnyOf()
	if slices.ContainsFunc(values, schema.Value.IsNull) {
		either.Terms = append(either.Terms, schema.Predicate{Op: schema.IsNull, Column: ref})
	}
	switch values = slices.DeleteFunc(values, schema.Value.IsNull); {
	case len(values) == 0:
	case key.Operator == sqltree.ToBucket:
		first, last := slices.MinFunc(values, schema.Compare), slices.MaxFunc(values, schema.Compare)
		either.Terms = append(either.Terms, Strip{first.Word, last.Word + key.Bucket.Width}.Of(ref.Column))
	default:
		either.Terms = append(either.Terms, schema.InList(ref, values))
	}
	return either
}

func (s *Summary) spoiledGroups() (where schema.Predicate) {
	for i := range s.Keys {
		where.Terms = append(where.Terms, s.spoiledKey(i))
	}
	return where
}

// spoiledTimes takes whole panes.
func (s *Summary) spoiledTimes() schema.Predicate {
	if p, ok := s.ledger.(*panes); ok {
		return p.spoiledPanes().Of(s.Sliding.Column)
	}
	return schema.AllOf()
}

func (p *panes) spoiledPanes() Strip {
	return Strip{bucketOf(p.grid, p.spoiled.first), bucketOf(p.grid, p.spoiled.last) + p.grid.Width}
}

// Of returns the condition that a column is in the strip.
func (s Strip) Of(column int) schema.Predicate {
	ref := schema.Ref{Column: column}
	return schema.AllOf(
		schema.Against(ref, schema.Ge, schema.Value{Type: schema.Timestamp, Word: s.From}),
		schema.Against(ref, schema.Lt, schema.Value{Type: schema.Timestamp, Word: s.To}))
}

// Mend takes a batch that has the rows for which Spoiled has asked, as of the last upload that it has taken.
func (s *Summary) Mend(b *schema.Batch, rows []int32) {
	byKey := s.spoiledGroups()
	where := schema.AllOf(byKey, s.spoiledTimes())
	p, _ := s.ledger.(*panes)
	for _, g := range s.numbers {
		if !hasKeys(&byKey, s.keysOf(g)) {
			continue
		}
		if s.touch(g); p == nil {
			clear(s.totalOf(g))
		} else {
			strip := p.spoiledPanes()
			p.dropPanes(g, strip.From, strip.To)
		}
	}
	if p != nil && p.spoiledPanes().From < p.stocked {
		for i := range p.stock {
			l := &p.stock[i]
			l.rows = slices.DeleteFunc(l.rows, func(row int32) bool {
				return where.EvalAt(l.Batch, int(row)) == schema.True
			})
		}
		p.built = p.built && p.spoiledPanes().From > p.start
	}
	s.spoiled = nil
	s.add(Unshared(b), s.filter.apply(&where, storage.Page{Batch: b, Live: rows}))
}

// hasKeys reports whether each key of a group meets its term of a condition.
func hasKeys(byKey *schema.Predicate, keys []schema.Value) bool {
	for i, key := range keys {
		if !meets(&byKey.Terms[i], key) {
			return false
		}
	}
	return true
}

func meets(p *schema.Predicate, v schema.Value) bool {
	if p.IsLeaf() {
		return p.Test(v) == schema.True
	}
	for i := range p.Terms {
		if meets(&p.Terms[i], v) == (p.Op == schema.Or) {
			return p.Op == schema.Or
		}
	}
	return p.Op == schema.And
}
