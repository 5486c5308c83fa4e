package query

import (
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Arrow sends the words behind NULLs too, and the engine leaves there what its memory had.
func TestPagesHaveNothingBehindTheirNulls(t *testing.T) {
	const stale = 1<<63 - 1 // which as a time is also infinite
	from := schema.Vector{Type: schema.Timestamp, Words: []int64{1, stale, 3}, Nulls: []bool{false, true, false}}
	to := schema.Vector{Type: schema.Timestamp}
	err := appendVector(&to, &from, "TIMESTAMPTZ")
	if err != nil || !slices.Equal(to.Words, []int64{1, 0, 3}) || !to.IsNull(1) {
		t.Errorf("got %+v, %v", to, err)
	}
}
