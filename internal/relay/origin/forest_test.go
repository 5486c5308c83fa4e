package origin

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

func TestForestRepairsItself(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	someItems := func() tolerances {
		items := tolerances{}
		for range 12 {
			items[coherency.Item(random.IntN(8))] = float64(random.IntN(4))
		}
		return items
	}
	var trees forest
	var demands []demand
	for id := coherency.NodeID(1); id < 400; id++ {
		switch i := random.IntN(30); {
		case i >= len(demands):
			demands = append(demands, demand{wire.Peer{ID: id}, 1 + random.IntN(3), someItems()})
		case i%2 == 0:
			demands = slices.Delete(demands, i, i+1)
		default:
			demands[i].items = someItems()
		}
		var err error
		if trees, err = trees.regrow(demands); err != nil {
			t.Fatal(err)
		}
		again, err := trees.regrow(demands)
		if err != nil {
			t.Fatal(err)
		}
		peers, byID := map[coherency.NodeID]wire.Peer{}, map[coherency.NodeID]demand{
			coherency.Server: {fanout: serverFanout},
		}
		for _, d := range demands {
			peers[d.ID], byID[d.ID] = d.Peer, d
		}
		children := map[[2]uint64]int{}
		for _, d := range demands {
			links, linked := trees.links(d, peers), 0
			if !slices.EqualFunc(links, again.links(d, peers), wire.Link.Equal) {
				t.Fatalf("step %d: relay %d was moved for no reason", id, d.ID)
			}
			for _, l := range links {
				for _, item := range l.Items {
					linked++
					precedes := func(p wire.Peer) bool {
						c, holds := byID[p.ID].items[item]
						return p.ID == coherency.Server || holds && (c < l.Tolerance || c == l.Tolerance && p.ID < d.ID)
					}
					key := [2]uint64{uint64(l.Parent.ID), uint64(item)}
					children[key]++
					if children[key] > byID[l.Parent.ID].fanout || l.Tolerance != d.items[item] ||
						!precedes(l.Parent) ||
						(l.Standby == nil) != (l.Parent.ID == coherency.Server) ||
						l.Standby != nil && (!precedes(*l.Standby) || *l.Standby == l.Parent) {
						t.Fatalf("step %d: relay %d gets item %d by %+v", id, d.ID, item, l)
					}
				}
			}
			if linked != len(d.items) {
				t.Fatalf("step %d: relay %d gets %d of its %d items", id, d.ID, linked, len(d.items))
			}
		}
	}
}
