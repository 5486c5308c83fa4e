package feed_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
)

func newNode() *feed.Node { return feed.NewNode(1, 2, new(feed.Counts)) }

func open(t *testing.T, n *feed.Node, parts ...coherency.Part) *feed.Feed {
	t.Helper()
	f, err := n.Open(wire.FeedRequest{Epoch: 1, Node: 2, Parts: parts})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Close)
	return f
}

func TestFailoverSaysWhichBoundHolds(t *testing.T) {
	n := newNode()
	f := open(t, n, coherency.Single(7, 3))
	parent, standby, rescue := n.Supply(), n.Supply(), n.Supply()
	set := func(s *feed.Supply, seq int64, value, bound float64) {
		s.Set(seq, []feed.Copy{{Item: 7, Value: value, Bound: bound}})
	}
	expect := func(want string) {
		t.Helper()
		if got := fmt.Sprint(f.Take()); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	expect("{0 [{0 NaN +Inf}]}")
	set(parent, 1, 10, 2)
	expect("{1 [{0 10 3}]}")
	set(parent, 2, 11, 2)
	set(standby, 3, 13, 4)
	expect("{2 []}")
	parent.Withdraw([]coherency.Item{7})
	expect("{3 [{0 13 4}]}")
	set(rescue, 4, 13, 2)
	expect("{4 [{0 13 3}]}")
	set(rescue, 5, 14.5, 2)
	expect("{5 [{0 14.5 3}]}")
	set(rescue, 6, math.NaN(), math.Inf(1))
	standby.Withdraw([]coherency.Item{7})
	expect("{0 [{0 NaN +Inf}]}")
}

// A link copies items from one node to another when it is asked to.
type link struct {
	feed   *feed.Feed
	supply *feed.Supply
}

func (l link) deliver() {
	u := l.feed.Take()
	var copies []feed.Copy
	for _, r := range u.Readings {
		copies = append(copies, feed.Copy{
			Item: coherency.Item(r.Part), Value: float64(r.Value), Bound: float64(r.Bound),
		})
	}
	l.supply.Set(u.Seq, copies)
}

// Each relay has a parent and a standby, and either link breaks and comes back at random.
func TestReadingsKeepTheirWordAtAnyDepth(t *testing.T) {
	items := []coherency.Item{0, 1, 2}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes, tolerance := []*feed.Node{newNode()}, 0.0
		var links []link
		var dial []func() *feed.Feed
		for depth := 1; depth <= 5; depth++ {
			tolerance += float64(random.IntN(3)) / 4
			nodes = append(nodes, newNode())
			for k, from := range []*feed.Node{nodes[depth-1], nodes[random.IntN(depth)]} {
				c := float64(k+1) * tolerance
				dial = append(dial, func() *feed.Feed {
					return open(t, from, coherency.Single(0, c), coherency.Single(1, c), coherency.Single(2, c))
				})
				links = append(links, link{supply: nodes[depth].Supply()})
			}
		}
		terms := []coherency.Term{{Item: 0, Weight: 2}, {Item: 1, Weight: -3}, {Item: 2, Weight: 1}}
		parts := []coherency.Part{
			{Terms: terms, Bound: 7 * tolerance}, {Op: coherency.Max, Terms: terms, Bound: 4 * tolerance},
		}
		client, told := open(t, nodes[5], parts...), make([]wire.Reading, 2)
		source, truth := nodes[0].Supply(), make([]feed.Copy, 3)
		for seq := range int64(500) {
			for i := range truth {
				truth[i] = feed.Copy{
					Item:  items[i],
					Value: truth[i].Value + float64(random.IntN(5)-2)/8*float64(1+random.IntN(30)/29*99),
				}
			}
			source.Set(seq, truth)
			whole := true
			for i := range links {
				switch l := &links[i]; {
				case l.feed == nil && random.IntN(5) == 0:
					l.feed = dial[i]()
				case random.IntN(60) == 0:
					l.feed = nil
					l.supply.Withdraw(items)
				}
				if links[i].feed != nil {
					links[i].deliver()
				} else if i%2 == 0 {
					whole = false
				}
			}
			u := client.Take()
			for _, r := range u.Readings {
				told[r.Part] = r
			}
			for i, r := range told {
				want := parts[i].Value(func(item coherency.Item) float64 { return truth[item].Value })
				bound := float64(r.Bound)
				if !math.IsInf(bound, 1) && !coherency.Within(float64(r.Value), want, bound) ||
					whole && (bound != parts[i].Bound || u.Seq != seq) {
					t.Fatalf("seed %d, upload %d: part %d is %v, and the client has %+v as of %d",
						seed, seq, i, want, r, u.Seq)
				}
			}
		}
	}
}

func TestSlowSubscriberGetsTheLatestAndThenKeepAlives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode()
		source, f, sent := n.Supply(), open(t, n, coherency.Single(1, 0)), make(chan wire.Update)
		source.Set(0, []feed.Copy{{Item: 1}})
		go func() {
			defer close(sent)
			f.Stream(context.Background(), func(u wire.Update) error { sent <- u; return nil })
		}()
		for seq := range int64(1000) {
			synctest.Wait()
			source.Set(seq, []feed.Copy{{Item: 1, Value: float64(seq)}})
		}
		began := time.Now()
		got := fmt.Sprint(<-sent, <-sent, <-sent, time.Since(began))
		if got != "{0 [{0 0 0}]} {999 [{0 999 0}]} {999 []} 500ms" {
			t.Error(got)
		}
		n.Close()
		if u, open := <-sent; open {
			t.Errorf("a closed node sent %v", u)
		}
	})
}

func TestRefusals(t *testing.T) {
	one := []coherency.Part{coherency.Single(1, 1)}
	for want, requests := range map[refusal.Code][]wire.FeedRequest{
		refusal.Unavailable: {{Epoch: 9, Node: 2, Parts: one}, {Epoch: 1, Node: 9, Parts: one}},
		refusal.BadRequest: {
			{Epoch: 1, Node: 2},
			{Epoch: 1, Node: 2, Parts: []coherency.Part{{}}},
			{Epoch: 1, Node: 2, Parts: []coherency.Part{coherency.Single(1, -1)}},
			{Epoch: 1, Node: 2, Parts: []coherency.Part{{Op: 9, Terms: one[0].Terms}}},
			{Epoch: 1, Node: 2, Parts: []coherency.Part{{Terms: make([]coherency.Term, feed.MaxTerms+1)}}},
		},
	} {
		for i, r := range requests {
			if _, err := newNode().Open(r); refusal.CodeOf(err) != want {
				t.Errorf("request %d gave %v, want %s", i, err, want)
			}
		}
	}
}
