package compact

import (
	"errors"
	"runtime"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestReadingAheadChangesNothing(t *testing.T) {
	table, broken := schema.NewTable("t", schema.Column{Type: schema.BigInt}), errors.New("broken")
	for _, wanted := range []int64{3, 1000} {
		ended := false
		rows := func(yield func(*schema.Batch, error) bool) {
			defer func() { ended = true }()
			b := schema.NewBatch(table)
			for n := range int64(100) {
				b.Reset()
				if b.Append([]schema.Value{schema.IntValue(n)}, false); !yield(b, nil) {
					return
				}
			}
			fail(yield, broken)
		}
		var got int64
		var failure error
		for b, err := range new(Worker).ahead(table, rows, aheadRows) {
			failure = err
			if err != nil || got == wanted {
				break
			}
			if runtime.Gosched(); b.Column(0).Words[0] != got {
				t.Fatalf("batch %d has %v", got, b.Column(0).Words)
			}
			got++
		}
		if !ended || got != min(wanted, 100) || errors.Is(failure, broken) != (wanted > 100) {
			t.Errorf("wanting %d gave %d and %v; the stream has ended: %t", wanted, got, failure, ended)
		}
	}
}
