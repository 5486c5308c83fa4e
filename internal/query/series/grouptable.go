package series

import (
	"bytes"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const stateBytes, valueBytes = 16, 40

// groupTable has the groups of a Summary, by their numbers. That of one which has gone is used again.
//
// Most of a row's cost is in missing the processor's cache, so what every row needs lies in a few flat lists.
type groupTable struct {
	numbers map[string]int32
	free    []int32
	groups  []group

	// Each group has two partials of this width, and so many keys.
	width, keyCount int
	partials        []state
	keys            []schema.Value
	// touched has those whose rows have changed since the last Settle.
	touched bitset.Set
	// kept counts for each the rests that have a Row of it.
	kept []int32
}

// group has the rows that agree in all keys.
type group struct {
	key string
	// parts has a partial for each of its panes or shelves.
	parts []state
	panes []int64
	held  *shelves
}

func (g *group) size() int {
	return 2*len(g.key) + stateBytes*cap(g.parts) + 8*cap(g.panes) + g.held.size()
}

// size leaves out what the groups have of their own.
func (t *groupTable) size() int {
	return 128*len(t.groups) + stateBytes*cap(t.partials) + valueBytes*cap(t.keys)
}

// A group's rows are those of its total and of its edge, which only panes use.
func (t *groupTable) totalOf(g int32) []state { return t.partials[2*int(g)*t.width:][:t.width] }
func (t *groupTable) edgeOf(g int32) []state  { return t.partials[(2*int(g)+1)*t.width:][:t.width] }

func (t *groupTable) keysOf(g int32) []schema.Value { return t.keys[int(g)*t.keyCount:][:t.keyCount] }

func (t *groupTable) touch(g int32) { t.touched.Add(int64(g)) }

// open adds a group with no rows.
func (t *groupTable) open(key string, keyOf func(i int) schema.Value) int32 {
	if len(t.free) == 0 {
		t.grow()
	}
	g := t.free[len(t.free)-1]
	t.free, t.numbers[key], t.groups[g].key = t.free[:len(t.free)-1], g, key
	for i := range t.keyCount {
		v := keyOf(i)
		v.Bytes = bytes.Clone(v.Bytes)
		t.keysOf(g)[i] = v
	}
	t.touch(g)
	return g
}

func (t *groupTable) grow() {
	if len(t.groups)%64 == 0 {
		t.touched = append(t.touched, 0)
	}
	t.free, t.groups, t.kept = append(t.free, int32(len(t.groups))), append(t.groups, group{}), append(t.kept, 0)
	t.partials = append(t.partials, make([]state, 2*t.width)...)
	t.keys = append(t.keys, make([]schema.Value, t.keyCount)...)
}

// close takes out a group of which no rest has a Row.
func (t *groupTable) close(g int32) {
	delete(t.numbers, t.groups[g].key)
	clear(t.totalOf(g))
	clear(t.edgeOf(g))
	clear(t.keysOf(g))
	t.groups[g], t.free = group{}, append(t.free, g)
}

// resized returns a list of some length, in the memory of another if that is enough.
func resized[T any](old []T, length int) []T { return slices.Grow(old[:0], length)[:length] }
