package series

import (
	"context"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// groups has the keys of those that one core has met, and the state of each aggregate in them.
type groups struct {
	items []sqltree.Item
	// first is the first column of the table's order. If inOrder, a group is mostly a long stretch of rows.
	first   int
	inOrder bool
	// These have a place for each item. A key uses the first two, and an aggregate the last.
	keys    []schema.Vector
	indexes []index
	states  [][]state
	count   int32
	// overflow is negative once a sum of integers has.
	overflow int64

	// A page's live rows are cut into stretches that are each of one group.
	// These have where each starts among those, with the end of the last; its first row; and its group.
	starts, firsts, numbers []int32
	spare                   []int32
}

// state is an aggregate of count values, as a word of their type.
type state struct{ word, count int64 }

// mean is for a sum of integers. Like the engine, it divides before it rounds that to a float.
func (s state) mean() float64 {
	var sum, count big.Float
	mean, _ := sum.SetInt64(s.word).Quo(&sum, count.SetInt64(s.count)).Float64()
	return mean
}

func (q Query) newGroups() *groups {
	n := len(q.Items)
	g := &groups{
		items: q.Items, first: q.Table.SortOrder()[0], inOrder: q.groupsInOrder(),
		keys: make([]schema.Vector, n), indexes: make([]index, n), states: make([][]state, n),
	}
	for i, item := range q.Items {
		if item.Column != schema.None {
			g.keys[i].Type, g.indexes[i].texts = q.Table.Columns[item.Column].Type, map[string]int64{}
		}
	}
	return g
}

func (g *groups) size() (size int) {
	for i := range g.items {
		size += 2*g.keys[i].Size() + g.indexes[i].size() + 16*len(g.states[i])
	}
	return size
}

func bucketOf(item sqltree.Item, time int64) int64 {
	into := (time - item.Origin) % item.Width
	if into < 0 {
		into += item.Width
	}
	return time - into
}

// number returns the group of each of some rows, and adds those that are new. The vector of each item's key is given.
func (g *groups) number(vectorOf func(item int) *schema.Vector, rows []int32) []int32 {
	g.numbers = append(g.numbers[:0], make([]int32, len(rows))...)
	for i, item := range g.items {
		if !item.IsAggregate() {
			g.indexes[i].refine(g.numbers, item, vectorOf(i), rows)
		}
	}
	for k, number := range g.numbers {
		if number == g.count {
			g.open(vectorOf, int(rows[k]))
		}
	}
	return g.numbers
}

// open adds the group of a row.
func (g *groups) open(vectorOf func(item int) *schema.Vector, row int) {
	g.count++
	for i, item := range g.items {
		if item.IsAggregate() {
			g.states[i] = append(g.states[i], state{})
			continue
		}
		key := vectorOf(i).At(row)
		if item.Function == sqltree.Bucket && !key.IsNull() {
			key.Word = bucketOf(item, key.Word)
		}
		g.keys[i].Append(key)
	}
}

func (g *groups) add(page storage.Page) {
	vectorOf := func(i int) *schema.Vector { return &page.Vectors[g.items[i].Column] }
	firsts := page.Live
	if g.inOrder {
		g.cut(page, vectorOf)
		firsts = g.firsts
	}
	numbers := g.number(vectorOf, firsts)
	for i, item := range g.items {
		if !item.IsAggregate() {
			continue
		}
		v, states, fold := &schema.Vector{}, g.states[i], g.foldOf(i)
		if item.Column != schema.None {
			v = vectorOf(i)
		}
		for k, number := range numbers {
			rows := page.Live[k : k+1]
			if g.inOrder {
				rows = page.Live[g.starts[k]:g.starts[k+1]]
			}
			if len(v.Nulls) > 0 {
				g.spare = withoutNulls(v, append(g.spare[:0], rows...))
				rows = g.spare
			}
			fold(&states[number], v.Words, rows)
			states[number].count += int64(len(rows))
		}
	}
}

// cut finds a page's stretches.
func (g *groups) cut(page storage.Page, vectorOf func(item int) *schema.Vector) {
	g.starts, g.firsts = append(g.starts[:0], 0), g.firsts[:0]
	for rows := page.Live; len(rows) > 0; {
		// The columns come first, since to find where they change may take only a search.
		same := rows
		for i, item := range g.items {
			if item.Function == sqltree.Itself {
				same = same[:stretch(vectorOf(i), same, page.Sorted && item.Column == g.first)]
			}
		}
		for rows = rows[len(same):]; len(same) > 0; {
			group := same
			for i, item := range g.items {
				if item.Function == sqltree.Bucket {
					group = group[:inBucket(item, vectorOf(i), group)]
				}
			}
			same = same[len(group):]
			g.starts, g.firsts = append(g.starts, int32(len(page.Live)-len(rows)-len(same))), append(g.firsts, group[0])
		}
	}
}

// inBucket counts the first of some rows that are in one.
func inBucket(item sqltree.Item, v *schema.Vector, rows []int32) int {
	if v.IsNull(int(rows[0])) {
		return 1
	}
	start := bucketOf(item, v.Words[rows[0]])
	for n, row := range rows {
		if uint64(v.Words[row]-start) >= uint64(item.Width) || v.IsNull(int(row)) {
			return n
		}
	}
	return len(rows)
}

// fold takes some words into a state, whose count it leaves to the caller.
type fold func(s *state, words []int64, rows []int32)

func (g *groups) foldOf(item int) fold {
	switch f, floats := g.items[item].Function, g.keys[item].Type == schema.Double; {
	case f == sqltree.Count:
		return func(*state, []int64, []int32) {}
	case f == sqltree.Min:
		return extreme(floats, -1)
	case f == sqltree.Max:
		return extreme(floats, 0)
	case floats:
		return addFloats
	}
	return g.addIntegers
}

func addFloats(s *state, words []int64, rows []int32) {
	sum := math.Float64frombits(uint64(s.word))
	for _, row := range rows {
		sum += math.Float64frombits(uint64(words[row]))
	}
	s.word = int64(math.Float64bits(sum))
}

func (g *groups) addIntegers(s *state, words []int64, rows []int32) {
	sum, overflow := s.word, g.overflow
	for _, row := range rows {
		next := sum + words[row]
		sum, overflow = next, overflow|(sum^next)&(words[row]^next)
	}
	s.word, g.overflow = sum, overflow
}

// extreme keeps the greatest word, or with a flip of -1 the least.
func extreme(floats bool, flip int64) fold {
	rank := func(word int64) int64 {
		if floats {
			word = schema.FloatRank(word)
		}
		return word ^ flip
	}
	return func(s *state, words []int64, rows []int32) {
		best := s.word
		if s.count == 0 && len(rows) > 0 {
			best = words[rows[0]]
		}
		most := rank(best)
		for _, row := range rows {
			if place := rank(words[row]); place > most {
				best, most = words[row], place
			}
		}
		s.word = best
	}
}

// join adds the groups of another core.
func (g *groups) join(other *groups) {
	g.overflow |= other.overflow
	numbers := g.number(func(i int) *schema.Vector { return &other.keys[i] }, ascending(int(other.count)))
	word, first := []int64{0}, []int32{0}
	for i, states := range other.states {
		fold := g.foldOf(i)
		for k, more := range states {
			if s := &g.states[i][numbers[k]]; more.count > 0 {
				word[0] = more.word
				fold(s, word, first)
				s.count += more.count
			}
		}
	}
}

func (q Query) aggregate(ctx context.Context, where schema.Predicate, pieces []storage.Piece) (*schema.Batch, error) {
	all, err := read(ctx, q, where, pieces, q.newGroups)
	if err != nil {
		return nil, err
	}
	g := all[0]
	for _, other := range all[1:] {
		g.join(other)
	}
	// With no key there is a row even if there were none.
	if g.count == 0 && !slices.ContainsFunc(q.Items, func(item sqltree.Item) bool { return !item.IsAggregate() }) {
		g.open(nil, 0)
	}
	return g.finish()
}

// earliest is the least time that is written as others are.
const earliest = -62135596800e6

// finish returns the answer's vectors. It declines values for which the engine has rules of its own.
func (g *groups) finish() (*schema.Batch, error) {
	for i, item := range g.items {
		v, floats := &g.keys[i], g.keys[i].Type == schema.Double
		sums := item.Function == sqltree.Sum || item.Function == sqltree.Avg
		switch item.Function {
		case sqltree.Bucket:
			if len(v.Words) > 0 && slices.Min(v.Words) < earliest {
				return nil, ErrDeclined
			}
		case sqltree.Count:
			v.Type = schema.BigInt
		case sqltree.Avg:
			v.Type = schema.Double
		default:
		}
		for _, s := range g.states[i] {
			value := schema.Value{Type: v.Type, Word: s.word}
			switch {
			case item.Function == sqltree.Count:
				value.Word = s.count
			case s.count == 0:
				value = schema.Value{}
			case g.overflow < 0, floats && sums && !schema.IsFinite(value.Float()):
				return nil, ErrDeclined
			case item.Function == sqltree.Avg && floats:
				value = schema.FloatValue(value.Float() / float64(s.count))
			case item.Function == sqltree.Avg:
				value = schema.FloatValue(s.mean())
			}
			v.Append(value)
		}
	}
	return &schema.Batch{Vectors: g.keys}, nil
}

// widen gives the sums of integers the form in which the engine has them: the digits of a HUGEINT.
func (q Query) widen(b *schema.Batch) {
	for i, item := range q.Items {
		sums := b.Vectors[i]
		if item.Function == sqltree.Sum && sums.Type == schema.BigInt {
			b.Vectors[i] = schema.Vector{Type: schema.JSON, Nulls: sums.Nulls}
			for _, sum := range sums.Words {
				v := &b.Vectors[i]
				v.Data = strconv.AppendInt(v.Data, sum, 10)
				v.Ends = append(v.Ends, uint32(len(v.Data)))
			}
		}
	}
}
