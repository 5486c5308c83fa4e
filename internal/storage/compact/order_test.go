package compact

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// awkward returns values that tie often, in their first bytes or as a whole.
func awkward(r *rand.Rand, t schema.Type) schema.Value {
	switch t {
	case schema.Text:
		return schema.TextValue(strings.Repeat("a", []int{0, 6, 7, 13, radixDepth + 9}[r.IntN(5)]) +
			[]string{"", "\x00", "a", "\x00\x00", "é", "ab"}[r.IntN(6)])
	case schema.Double:
		return schema.FloatValue(
			[]float64{
				0, math.Copysign(0, -1), math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1), -2.5, -1,
				1e-300, r.NormFloat64(),
			}[r.IntN(10)])
	}
	return schema.IntValue(
		[]int64{math.MinInt64, -1, 0, 256, math.MaxInt64, r.Int64N(1000), int64(r.Uint64())}[r.IntN(7)])
}

func TestRadixSortAgreesWithComparing(t *testing.T) {
	for seed := range uint64(60) {
		r, table := rand.New(rand.NewPCG(seed, 0)), &schema.Table{Source: schema.None, Time: schema.None}
		for i := range 1 + r.IntN(3) {
			table.Columns = append(table.Columns, schema.Column{
				Type: []schema.Type{schema.Text, schema.Double, schema.BigInt}[r.IntN(3)],
			})
			if seed%2 == 0 {
				table.Key = append(table.Key, i)
			} else {
				table.Order = append(table.Order, i)
			}
		}
		b, row := schema.NewBatch(table), make([]schema.Value, len(table.Columns))
		var want []int32
		for n := range r.Int32N(6000) {
			for i, c := range table.Columns {
				row[i] = awkward(r, c.Type)
				if !table.Keyed() && r.IntN(9) == 0 {
					row[i] = schema.Value{}
				}
			}
			b.Append(row, false)
			want = append(want, n)
		}
		compare := func(i, j int32) int { return table.SortOrder().Compare(b, int(i), b, int(j)) }
		if slices.SortStableFunc(want, compare); table.Keyed() {
			slices.Reverse(want)
			want = slices.CompactFunc(want, func(i, j int32) bool { return compare(i, j) == 0 })
			slices.Reverse(want)
		}
		if !slices.Equal(sortedRows(table, b, nil), want) {
			t.Errorf("seed %d: %d rows of %v are out of order", seed, b.Len(), table.Columns)
		}
	}
}
