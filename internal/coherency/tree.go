package coherency

import (
	"cmp"
	"fmt"
	"slices"
)

// A NodeID names the server or a relay.
type NodeID uint64

// Server is the root of every tree. It holds every item, at tolerance 0.
const Server NodeID = 0

// StandbyFactor is how many times its own tolerance a relay asks of its standby.
// The two streams must be kept apart: a value taken from one voids what the
// other's Filter believes the relay to have.
const StandbyFactor = 3

// A Node is a relay that holds a tree's items within Tolerance, and feeds at
// most Fanout children.
type Node struct {
	ID        NodeID
	Tolerance float64
	Fanout    int
}

func compareNodes(a, b Node) int {
	return cmp.Or(cmp.Compare(a.Tolerance, b.Tolerance), cmp.Compare(a.ID, b.ID))
}

// A Tree says who feeds whom with one group of items.
//
// A node's parent and its standby come strictly before it in the order of
// (Tolerance, ID). So each can serve it, and links taken from different
// versions of a tree form no cycle, as long as no ID changes its tolerance.
//
// Insert and Remove may change the parent or standby of other nodes: compare
// with a Clone to find which.
type Tree struct {
	places map[NodeID]*place
}

type place struct {
	Node
	parent   *place
	children []*place // in order
}

// NewTree returns a tree of the server alone, which will feed at most fanout
// children, but at least one.
func NewTree(fanout int) *Tree {
	return &Tree{map[NodeID]*place{Server: {Node: Node{ID: Server, Fanout: max(1, fanout)}}}}
}

// Clone returns a copy that shares nothing with t.
func (t *Tree) Clone() *Tree {
	c := &Tree{make(map[NodeID]*place, len(t.places))}
	var clone func(p, parent *place) *place
	clone = func(p, parent *place) *place {
		q := &place{Node: p.Node, parent: parent}
		for _, child := range p.children {
			q.children = append(q.children, clone(child, q))
		}
		c.places[q.ID] = q
		return q
	}
	clone(t.places[Server], nil)
	return c
}

// Insert places a new relay as high as there is room, tighter above looser.
func (t *Tree) Insert(n Node) error {
	switch {
	case t.places[n.ID] != nil:
		return fmt.Errorf("node %d is already in the tree", n.ID)
	case n.Tolerance < 0 || !finite(n.Tolerance):
		return fmt.Errorf("tolerance %v is not a number from 0 up", n.Tolerance)
	case n.Fanout < 1:
		return fmt.Errorf("fan-out %d is less than 1", n.Fanout)
	}
	t.places[n.ID] = &place{Node: n}
	t.places[Server].graft(t.places[n.ID])
	return nil
}

// Remove takes a relay out and closes the gap. It reports whether it was there.
func (t *Tree) Remove(id NodeID) bool {
	p := t.places[id]
	if p == nil || id == Server {
		return false
	}
	p.vacate()
	delete(t.places, id)
	return true
}

// Relays returns the relays in the tree, each after its parent and its standby.
func (t *Tree) Relays() []Node {
	nodes := make([]Node, 0, len(t.places))
	for _, p := range t.places {
		nodes = append(nodes, p.Node)
	}
	slices.SortFunc(nodes, compareNodes)
	return nodes[1:]
}

// Parent returns who feeds a relay, or false if it is not in the tree.
func (t *Tree) Parent(id NodeID) (NodeID, bool) {
	p := t.places[id]
	if p != nil && p.parent != nil {
		return p.parent.ID, true
	}
	return Server, false
}

// Standby returns who feeds a relay if its parent fails: the tightest sibling of
// its nearest ancestor to have one that comes before the relay, or else the
// Server. A standby never depends on the parent, and is not counted in a fan-out.
// There is none for a child of the server, or a relay that is not in the tree.
func (t *Tree) Standby(id NodeID) (NodeID, bool) {
	p := t.places[id]
	if p == nil || p.parent == nil || p.parent.ID == Server {
		return Server, false
	}
	for ancestor := p.parent; ancestor.parent != nil; ancestor = ancestor.parent {
		for _, sibling := range ancestor.parent.children {
			if sibling != ancestor && comparePlaces(sibling, p) < 0 {
				return sibling.ID, true
			}
		}
	}
	return Server, true
}

// Depth returns the number of links from the server to a relay, or 0 if it is
// not in the tree.
func (t *Tree) Depth(id NodeID) int {
	depth := 0
	for p := t.places[id]; p != nil && p.parent != nil; p = p.parent {
		depth++
	}
	return depth
}

func comparePlaces(a, b *place) int { return compareNodes(a.Node, b.Node) }

// graft puts q, with whatever is below it, somewhere below p, which comes before it.
func (p *place) graft(q *place) {
	if len(p.children) < p.Fanout {
		p.attach(q)
		return
	}
	k, _, _ := p.roomiest()
	if comparePlaces(k, q) < 0 {
		k.graft(q)
		return
	}
	q.succeed(k)
	q.graft(k)
}

// roomiest returns the child with the shallowest free slot, the smallest if
// several have; how far below p the nearest free slot is; and the size of p's subtree.
func (p *place) roomiest() (best *place, slot, size int) {
	var bestSize int
	for _, child := range p.children {
		_, s, n := child.roomiest()
		if best == nil || s < slot || s == slot && n < bestSize {
			best, slot, bestSize = child, s, n
		}
		size += n
	}
	if len(p.children) < p.Fanout {
		slot = 0
	}
	return best, slot + 1, size + 1
}

// vacate leaves p with no parent or children. Its tightest child moves up, and
// so on down to a leaf, as in a heap: moving whole subtrees would disturb fewer
// relays, but would deepen the tree with every departure.
func (p *place) vacate() {
	if len(p.children) == 0 {
		p.detach()
		return
	}
	heir := p.children[0]
	heir.vacate()
	heir.succeed(p)
}

// succeed gives p, which has no parent, the parent and the children of old.
// It must come before those children.
func (p *place) succeed(old *place) {
	parent, children := old.parent, old.children
	old.detach()
	old.children = nil
	parent.attach(p)
	for _, child := range children {
		p.graft(child)
	}
}

func (p *place) attach(child *place) {
	i, _ := slices.BinarySearchFunc(p.children, child, comparePlaces)
	p.children = slices.Insert(p.children, i, child)
	child.parent = p
}

func (p *place) detach() {
	p.parent.children = slices.DeleteFunc(p.parent.children, func(q *place) bool { return q == p })
	p.parent = nil
}
