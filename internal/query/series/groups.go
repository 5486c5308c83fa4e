package series

import (
	"context"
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
	keys       []schema.Vector
	indexes    []index
	aggregates []aggregate
	count      int32

	// These are only kept for their memory.
	page, values  stretches
	firsts, fresh []int32
}

func (q Query) newGroups() *groups {
	n := len(q.Items)
	g := &groups{
		items: q.Items, first: q.Table.SortOrder()[0], inOrder: q.groupsInOrder(),
		keys: make([]schema.Vector, n), indexes: make([]index, n), aggregates: make([]aggregate, n),
	}
	for i, item := range q.Items {
		if item.Column != schema.None {
			g.keys[i].Type, g.indexes[i].texts = q.Table.Columns[item.Column].Type, map[string]int64{}
		}
		g.aggregates[i] = aggregate{function: item.Function, floats: g.keys[i].Type == schema.Double}
	}
	return g
}

func (g *groups) size() (size int) {
	for i := range g.items {
		size += 2*g.keys[i].Size() + g.indexes[i].size() + 16*len(g.aggregates[i].states)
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
	numbers := slices.Grow(g.page.numbers[:0], len(rows))[:len(rows)]
	clear(numbers)
	for i, item := range g.items {
		if !item.IsAggregate() {
			g.indexes[i].refine(numbers, item, vectorOf(i), rows)
		}
	}
	g.fresh = g.fresh[:0]
	for k, number := range numbers {
		if int(number) == int(g.count)+len(g.fresh) {
			g.fresh = append(g.fresh, rows[k])
		}
	}
	g.open(vectorOf, g.fresh)
	return numbers
}

// open adds a group for each of some rows.
func (g *groups) open(vectorOf func(item int) *schema.Vector, rows []int32) {
	for i, item := range g.items {
		if item.IsAggregate() {
			g.aggregates[i].states = append(g.aggregates[i].states, make([]state, len(rows))...)
			continue
		}
		keys := &g.keys[i]
		keys.AppendRows(vectorOf(i), rows)
		for k := int(g.count); item.Function == sqltree.Bucket && k < keys.Len(); k++ {
			if !keys.IsNull(k) {
				keys.Words[k] = bucketOf(item, keys.Words[k])
			}
		}
	}
	g.count += int32(len(rows))
}

func (g *groups) add(page storage.Page) {
	vectorOf := func(i int) *schema.Vector { return &page.Vectors[g.items[i].Column] }
	g.page.rows = page.Live
	if g.inOrder && !g.alternates(page) {
		g.cut(page, vectorOf)
		g.page.numbers = g.number(vectorOf, g.firsts)
	} else {
		g.eachRow(page, vectorOf)
	}
	for i, item := range g.items {
		switch {
		case !item.IsAggregate():
		case item.Column == schema.None:
			g.aggregates[i].add(&g.page, nil)
		case len(vectorOf(i).Nulls) == 0:
			g.aggregates[i].add(&g.page, vectorOf(i).Words)
		default:
			g.values.keepValues(&g.page, vectorOf(i))
			g.aggregates[i].add(&g.values, vectorOf(i).Words)
		}
	}
}

// alternates reports whether the first column is a key that changes at once, as where an upload has many sources.
func (g *groups) alternates(page storage.Page) bool {
	const few = 4
	isKey := slices.Contains(g.items, sqltree.Item{Column: g.first})
	return isKey && !page.Sorted && len(page.Live) > few && stretch(&page.Vectors[g.first], page.Live[:few], false) == 1
}

// eachRow makes each of a page's rows a stretch.
func (g *groups) eachRow(page storage.Page, vectorOf func(item int) *schema.Vector) {
	g.page.rows, g.page.numbers = page.Live, g.number(vectorOf, page.Live)
	g.page.ends = resized(g.page.ends, len(page.Live))
	for i := range g.page.ends {
		g.page.ends[i] = int32(i + 1)
	}
}

// cut finds the ends of a page's stretches, and the first row of each.
func (g *groups) cut(page storage.Page, vectorOf func(item int) *schema.Vector) {
	g.page.ends, g.firsts = g.page.ends[:0], g.firsts[:0]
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
			g.page.ends = append(g.page.ends, int32(len(page.Live)-len(rows)-len(same)))
			g.firsts = append(g.firsts, group[0])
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

func (q Query) aggregate(ctx context.Context, where schema.Predicate, pieces []storage.Piece) (*schema.Batch, error) {
	all, err := read(ctx, q, where, pieces, q.newGroups)
	if err != nil {
		return nil, err
	}
	return q.joined(all)
}

// joined returns the answer's vectors from the groups of all cores.
func (q Query) joined(all []*groups) (*schema.Batch, error) {
	g := all[0]
	for _, other := range all[1:] {
		numbers := g.number(func(i int) *schema.Vector { return &other.keys[i] }, ascending(int(other.count)))
		for i := range g.aggregates {
			g.aggregates[i].join(&other.aggregates[i], numbers)
		}
	}
	// With no key there is a row even if there were none.
	if g.count == 0 && !slices.ContainsFunc(q.Items, func(item sqltree.Item) bool { return !item.IsAggregate() }) {
		g.open(nil, []int32{0})
	}
	return g.finish()
}

// earliest is the least time that is written as others are.
const earliest = -62135596800e6

// finish returns the answer's vectors.
func (g *groups) finish() (*schema.Batch, error) {
	for i, item := range g.items {
		v := &g.keys[i]
		if item.Function == sqltree.Bucket && len(v.Words) > 0 && slices.Min(v.Words) < earliest {
			return nil, ErrDeclined
		}
		if err := g.aggregates[i].finish(v); err != nil {
			return nil, err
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
