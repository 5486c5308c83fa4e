package recency

import (
	"fmt"
	"testing"
	"time"
	"unique"
)

func (t *closedStreams) depth() int {
	if t == nil {
		return 0
	}
	return 1 + max(t.left.depth(), t.right.depth())
}

func TestClosedStreamsStayOutOfAnUploadsWay(t *testing.T) {
	const files = 20_000
	file := func(i int) string { return fmt.Sprintf("load:%05d", i) }
	e, restored := NewRegistry().Edit(), NewRegistry().Edit()
	deliver := func(stream string, batch int64, interval time.Duration) {
		e.Deliver(Delivery{
			Source: "a", Stream: stream, Batch: batch, State: &stream, Interval: interval,
			Vouches: forAll(minute(1), "a"),
		}, 1, minute(1), Never)
	}
	deliver("agent", 1, time.Minute)
	for i := range files {
		deliver(file(i), 1, 0)
	}
	first := e.Done()
	deliver(file(7), 2, 0)
	deliver(file(files), 1, 0)
	// One is opened, and then closed again with the agent's.
	deliver(file(8), 2, time.Minute)
	if err := e.Retire([]string{"a"}); err != nil {
		t.Fatal(err)
	}
	restored.Restore(e.TakeRows())

	open, depth := len(first.openStreams(0)), first.closed.depth()
	if open != 1 || depth > 100 {
		t.Errorf("an upload goes through %d streams and up to %d nodes", open, depth)
	}
	for r, want := range map[*Registry]string{first: "1 1 1 0 0", e.Done(): "1 2 2 1 0", restored.Done(): "1 2 2 1 0"} {
		batch := func(stream string) int64 { return r.Position("a", stream).Batch }
		got := fmt.Sprint(batch("agent"), batch(file(7)), batch(file(8)), batch(file(files)),
			r.Position("b", file(7)).Batch)
		if got != want {
			t.Errorf("got the batches %s, want %s", got, want)
		}
		for i := range files {
			if got := r.Position("a", file(i)).State; got != file(i) {
				t.Fatalf("%s has the state %q", file(i), got)
			}
		}
	}
}

func TestLogServersStreamOfFormat1GoesToItsOwner(t *testing.T) {
	const name = "agent:log1:syslog"
	e := NewRegistry().Edit()
	e.Deliver(Delivery{Stream: name, Interval: time.Hour, Vouches: forAll(minute(1), "log1")}, 1, minute(1), Never)
	e.setPosition("", unique.Make(name), &Position{Batch: 7, Seq: 1}, Never)
	e.CopyStreams(nil)
	restored := NewRegistry().Edit()
	restored.Restore(e.TakeRows())
	for _, r := range []*Registry{e.Done(), restored.Done()} {
		for pattern, want := range map[string]int64{"": 7, "log%": 7, "web%": 0} {
			if got := r.Position(PositionKey(pattern, "", name)).Batch; got != want {
				t.Errorf("%q has batch %d, want %d", pattern, got, want)
			}
		}
	}
}
