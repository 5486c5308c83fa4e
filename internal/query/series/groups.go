package series

import (
	"context"
	"encoding/binary"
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
	table *schema.Table
	items []sqltree.Item
	// keys and states have a place for each item, of which each uses one.
	keys   []schema.Vector
	states [][]state
	byKey  map[string]int
	// overflow is negative once a sum of integers has.
	overflow int64

	key   []byte
	spare []int32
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
	g := &groups{
		table: q.Table, items: q.Items, byKey: map[string]int{},
		keys: make([]schema.Vector, len(q.Items)), states: make([][]state, len(q.Items)),
	}
	for i, item := range q.Items {
		if item.Column != schema.None {
			g.keys[i].Type = q.Table.Columns[item.Column].Type
		}
	}
	return g
}

func (g *groups) size() (size int) {
	for i := range g.items {
		size += 3*g.keys[i].Size() + 16*len(g.states[i])
	}
	return size + 32*len(g.byKey)
}

func bucketOf(item sqltree.Item, time int64) int64 {
	into := (time - item.Origin) % item.Width
	if into < 0 {
		into += item.Width
	}
	return time - into
}

// find returns the number of a row's group. The vector of each item's key is given.
func (g *groups) find(vectorOf func(item int) *schema.Vector, row int) int {
	g.key = g.key[:0]
	for i, item := range g.items {
		if item.Function == sqltree.Itself || item.Function == sqltree.Bucket && vectorOf(i).IsNull(row) {
			g.key = vectorOf(i).AppendKey(g.key, row)
		} else if item.Function == sqltree.Bucket {
			g.key = binary.LittleEndian.AppendUint64(append(g.key, 1), uint64(bucketOf(item, vectorOf(i).Words[row])))
		}
	}
	number, known := g.byKey[string(g.key)]
	if known {
		return number
	}
	number = len(g.byKey)
	g.byKey[string(g.key)] = number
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
	return number
}

func (g *groups) add(page storage.Page) {
	vectorOf, first := func(i int) *schema.Vector { return &page.Vectors[g.items[i].Column] }, g.table.SortOrder()[0]
	for rows := page.Live; len(rows) > 0; {
		// The columns come first, since to find where they change may take only a search.
		same := rows
		for i, item := range g.items {
			if item.Function == sqltree.Itself {
				same = same[:stretch(vectorOf(i), same, page.Sorted && item.Column == first)]
			}
		}
		for rows = rows[len(same):]; len(same) > 0; {
			group := same
			for i, item := range g.items {
				if item.Function == sqltree.Bucket {
					group = group[:inBucket(item, vectorOf(i), group)]
				}
			}
			number := g.find(vectorOf, int(group[0]))
			for i, item := range g.items {
				if item.IsAggregate() {
					g.join(i, number, g.reduce(item, page.Batch, group))
				}
			}
			same = same[len(group):]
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

// reduce aggregates some rows.
func (g *groups) reduce(item sqltree.Item, b *schema.Batch, rows []int32) state {
	if item.Column == schema.None {
		return state{count: int64(len(rows))}
	}
	v := &b.Vectors[item.Column]
	if len(v.Nulls) > 0 {
		g.spare = withoutNulls(v, append(g.spare[:0], rows...))
		rows = g.spare
	}
	if len(rows) == 0 || item.Function == sqltree.Count {
		return state{count: int64(len(rows))}
	}
	return state{g.reduceWords(item.Function, v.Type == schema.Double, v.Words, rows), int64(len(rows))}
}

func (g *groups) reduceWords(f sqltree.Function, floats bool, words []int64, rows []int32) int64 {
	switch {
	case f == sqltree.Min:
		return extreme(words, rows, floats, -1)
	case f == sqltree.Max:
		return extreme(words, rows, floats, 0)
	case floats:
		var sum float64
		for _, row := range rows {
			sum += math.Float64frombits(uint64(words[row]))
		}
		return int64(math.Float64bits(sum))
	}
	var sum, overflow int64
	for _, row := range rows {
		next := sum + words[row]
		sum, overflow = next, overflow|(sum^next)&(words[row]^next)
	}
	g.overflow |= overflow
	return sum
}

// extreme returns the greatest of some words, or with a flip of -1 the least.
func extreme(words []int64, rows []int32, floats bool, flip int64) int64 {
	best, most := words[rows[0]], int64(math.MinInt64)
	for _, row := range rows {
		place := words[row]
		if floats {
			place = schema.FloatRank(place)
		}
		if place ^= flip; place > most {
			best, most = words[row], place
		}
	}
	return best
}

var pair = []int32{0, 1}

// join adds an aggregate of more rows to a group's.
func (g *groups) join(i, number int, more state) {
	s, item := &g.states[i][number], g.items[i]
	if s.count == 0 {
		s.word = more.word
	} else if more.count > 0 && item.Function != sqltree.Count {
		s.word = g.reduceWords(item.Function, g.keys[i].Type == schema.Double, []int64{s.word, more.word}, pair)
	}
	s.count += more.count
}

func (q Query) aggregate(ctx context.Context, where schema.Predicate, pieces []storage.Piece) (*schema.Batch, error) {
	all, err := read(ctx, q, where, pieces, q.newGroups)
	if err != nil {
		return nil, err
	}
	g := all[0]
	for _, other := range all[1:] {
		g.overflow |= other.overflow
		for row := range len(other.byKey) {
			number := g.find(func(i int) *schema.Vector { return &other.keys[i] }, row)
			for i, states := range other.states {
				if states != nil {
					g.join(i, number, states[row])
				}
			}
		}
	}
	// With no key there is a row even if there were none.
	if !slices.ContainsFunc(q.Items, func(item sqltree.Item) bool { return !item.IsAggregate() }) {
		g.find(nil, 0)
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
