package coherency

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

// links returns each relay's parent and, if it has one, its standby.
func links(tree *Tree) map[NodeID][]NodeID {
	all := map[NodeID][]NodeID{}
	for _, n := range tree.Relays() {
		parent, _ := tree.Parent(n.ID)
		all[n.ID] = []NodeID{parent}
		if standby, ok := tree.Standby(n.ID); ok {
			all[n.ID] = append(all[n.ID], standby)
		}
	}
	return all
}

func checkTree(t *testing.T, tree *Tree, nodes map[NodeID]Node) {
	t.Helper()
	all := links(tree)
	if len(all) != len(nodes)-1 {
		t.Fatalf("%d relays, want %d", len(all), len(nodes)-1)
	}
	children := map[NodeID]int{}
	for id, feeders := range all {
		for _, f := range feeders {
			n, ok := nodes[f]
			if !ok || compareNodes(n, nodes[id]) >= 0 {
				t.Fatalf("%v is fed by %d, %v", nodes[id], f, n)
			}
		}
		parent := feeders[0]
		if children[parent]++; children[parent] > nodes[parent].Fanout {
			t.Fatalf("%v has too many children", nodes[parent])
		}
		if tree.Depth(id) != tree.Depth(parent)+1 {
			t.Fatalf("%d is at depth %d and its parent at %d", id, tree.Depth(id), tree.Depth(parent))
		}
		if (parent == Server) != (len(feeders) == 1) {
			t.Fatalf("%d is fed by %v", id, feeders)
		}
		for up := feeders[len(feeders)-1]; up != Server; up = all[up][0] {
			if up == parent {
				t.Fatalf("the standby of %d depends on its parent", id)
			}
		}
	}
}

func TestTreeKeepsItsInvariants(t *testing.T) {
	for seed := range 30 {
		r := seeded(seed)
		nodes := map[NodeID]Node{Server: {Fanout: 1 + r.IntN(4)}}
		tree := NewTree(nodes[Server].Fanout)
		for range 150 {
			clone, before := tree.Clone(), links(tree)
			n := Node{NodeID(1 + r.IntN(50)), float64(r.IntN(6)), 1 + r.IntN(4)}
			if tree.Remove(n.ID) {
				delete(nodes, n.ID)
			} else if err := tree.Insert(n); err != nil {
				t.Fatal(err)
			} else {
				nodes[n.ID] = n
			}
			checkTree(t, tree, nodes)
			if !reflect.DeepEqual(links(clone), before) {
				t.Fatal("a clone differs from the tree it was taken of")
			}
		}
	}
}

func TestTreeStaysShallow(t *testing.T) {
	r, tree := seeded(1), NewTree(4)
	for i := range 1000 {
		id := NodeID(1 + i%100)
		tree.Remove(id)
		if err := tree.Insert(Node{id, r.Float64(), 4}); err != nil {
			t.Fatal(err)
		}
		// Three levels hold 84.
		for _, n := range tree.Relays() {
			if d := tree.Depth(n.ID); d > 4 {
				t.Fatalf("depth %d after %d insertions", d, i+1)
			}
		}
	}
}

func TestTreeRefusals(t *testing.T) {
	tree := NewTree(2)
	for _, n := range []Node{{Server, 1, 1}, {1, -1, 1}, {1, math.NaN(), 1}, {1, math.Inf(1), 1}, {1, 1, 0}} {
		if tree.Insert(n) == nil {
			t.Errorf("inserted %v", n)
		}
	}
	if tree.Remove(Server) || tree.Remove(1) {
		t.Error("removed what is no relay")
	}
}
