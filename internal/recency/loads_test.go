package recency

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func TestSeriesOfStreamsNeverHasAHole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	e, restored := NewRegistry().Edit(), NewRegistry().Edit()
	name := func(series, n int) string { return fmt.Sprintf("load-%032x-%d", series, n) }
	lengths := make([]int, 20)
	for range 2000 {
		series := random.IntN(len(lengths))
		n := random.IntN(lengths[series] + 2)
		last := e.next.Position("a", name(series, n))
		d := Delivery{
			Source: "a", Stream: name(series, n), Batch: last.Batch + 1, State: new(strings.Repeat("x", n)),
		}
		_, err := e.Duplicate(d)
		if (refusal.CodeOf(err) == refusal.WrongBatch) != (n > lengths[series]) {
			t.Fatalf("%s got %v in a series of %d", d.Stream, err, lengths[series])
		}
		seen := LoadStream{Owner: "a", Key: d.Stream, Position: last}
		switch {
		case err != nil:
		case last.Batch == 0 || random.IntN(4) == 0:
			e.Deliver(d, last.Seq+1, minute(1), Never)
			if lengths[series] = max(lengths[series], n+1); e.Forget(seen) {
				t.Fatalf("%s was forgotten though it had gone on", d.Stream)
			}
		case e.Forget(seen):
			lengths[series]--
		}
	}
	e.Deliver(Delivery{
		Source: "a", Stream: "load-open", Batch: 1, State: new("open"), Interval: time.Minute,
		Vouches: forAll(minute(1), "a"),
	}, 1, minute(1), Never)
	want, bytes := []string{}, int64(len("open"))
	for series, length := range lengths {
		for n := range length {
			want, bytes = append(want, name(series, n)), bytes+int64(closedBytes+len(name(series, n))+n)
		}
	}
	slices.Sort(want)
	restored.Restore(e.TakeRows())
	for _, r := range []*Registry{e.Done(), restored.Done()} {
		var got []string
		for s := range r.LoadStreams() {
			got = append(got, s.Key)
		}
		if !slices.Equal(got, want) || r.StateBytes() != bytes {
			t.Errorf("got %q in %d bytes, want %q in %d", got, r.StateBytes(), want, bytes)
		}
	}
}
