package compact

import (
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A large tail is hashed before it is sorted.
func TestLargeTailHasItsOneDeadRow(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.worker.SortBytes = 32 << 20
	for _, last := range []struct {
		key     int64
		deleted bool
		dead    []int64
	}{{-1, false, nil}, {7, false, []int64{7}}, {-1, true, []int64{leastHashed}}} {
		rows := schema.NewBatch(pairs)
		for k := range int64(leastHashed) {
			rows.Append([]schema.Value{schema.IntValue(k), {}}, false)
		}
		rows.Append([]schema.Value{schema.IntValue(last.key), {}}, last.deleted)
		tail, err := b.worker.Extend(t.Context(), pairs, Tail{},
			func(yield func(*schema.Batch, error) bool) { yield(rows, nil) }, leastHashed+1)
		dead := slices.Collect(tail.Dead.Slice(0, tail.Rows).All())
		if err != nil || !slices.Equal(dead, last.dead) {
			t.Errorf("with %+v at the end, the dead rows are %v, %v", last, dead, err)
		}
	}
}
