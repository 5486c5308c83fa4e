// Package feed serves feeds from the items that a node holds. The server and
// the relays differ only in where their items come from.
//
// Every reading says which bound holds, and a feed stays silent only while it
// does. A subscriber that is slow gets the latest readings, and delays nobody.
package feed

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

// A Node holds copies of items, and serves the closest that it has of each.
//
// Failover is no more than that: when a parent's copies go, the standby's are
// the closest. Copies are never merged, since each sender's filter relies on
// what it last sent being kept.
type Node struct {
	epoch  wire.Epoch
	id     coherency.NodeID
	counts *Counts
	closed chan struct{}
	// absent stands for the copy of an item that has none.
	absent supplied

	mu    sync.RWMutex
	items map[coherency.Item]*item
	// handovers counts the times that some item came to be served from another supply.
	handovers    int
	feeds, terms int
}

// Counts are what feeds have sent. They may outlive a node.
type Counts struct {
	Open atomic.Int64
	// Messages and Readings leave out KeepAlives.
	Messages, Readings, KeepAlives atomic.Int64
}

type item struct {
	copies []supplied // oldest first
	// readers lists, for each feed, the parts that use the item.
	readers map[*Feed][]int
}

// A Copy stays within Bound of the truth until its supply sets another.
type Copy struct {
	Item         coherency.Item
	Value, Bound float64
}

type supplied struct {
	value, bound float64
	from         *Supply
}

func (n *Node) closest(id coherency.Item) supplied {
	best := n.absent
	for i, c := range n.items[id].copies {
		if i == 0 || c.bound < best.bound {
			best = c
		}
	}
	return best
}

// NewNode returns a node that holds nothing.
func NewNode(epoch wire.Epoch, id coherency.NodeID, counts *Counts) *Node {
	return &Node{
		epoch: epoch, id: id, counts: counts, closed: make(chan struct{}),
		absent: supplied{value: math.NaN(), bound: math.Inf(1)}, items: map[coherency.Item]*item{},
	}
}

// NewRoot returns the server's node and its one supply. What that has not set is known to be NaN,
// so that items which are gone take no room.
func NewRoot(epoch wire.Epoch, counts *Counts) (*Node, *Supply) {
	n := NewNode(epoch, coherency.Server, counts)
	n.absent.bound, n.absent.from = 0, n.Supply()
	return n, n.absent.from
}

// Close ends all feeds.
func (n *Node) Close() { close(n.closed) }

func (n *Node) item(id coherency.Item) *item {
	it := n.items[id]
	if it == nil {
		it = &item{}
		n.items[id] = it
	}
	return it
}

func (n *Node) dropIfUnused(id coherency.Item) {
	it := n.items[id]
	if len(it.copies) == 0 && len(it.readers) == 0 {
		delete(n.items, id)
	}
}

// replace changes the copy that a supply has of an item, and tells whom it concerns.
// A copy that says no more than its absence would is not kept.
func (n *Node) replace(id coherency.Item, c supplied) {
	it := n.item(id)
	before, needless := n.closest(id), math.IsInf(c.bound, 1) || math.IsNaN(c.value) && c.bound == n.absent.bound
	switch i := slices.IndexFunc(it.copies, func(old supplied) bool { return old.from == c.from }); {
	case i >= 0 && needless:
		it.copies = slices.Delete(it.copies, i, i+1)
	case i >= 0:
		it.copies[i] = c
	case !needless:
		it.copies = append(it.copies, c)
	}
	after := n.closest(id)
	if after.from != before.from {
		n.handovers++
	}
	if after.bound != before.bound || !coherency.Within(after.value, before.value, 0) {
		for f, parts := range it.readers {
			f.touch(parts)
		}
	}
	n.dropIfUnused(id)
}

// A Supply is one stream of copies into a node.
type Supply struct {
	node *Node
	// seq is kept for each supply since two relays may feed each other:
	// if each passed on the least that it has of any item, neither's would ever move.
	seq int64
}

// Supply returns a new supply.
func (n *Node) Supply() *Supply { return &Supply{node: n} }

// Set replaces some copies, all at once. With them, all of the supply's take account of the uploads through seq.
func (s *Supply) Set(seq int64, copies []Copy) {
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	s.seq = seq
	for _, c := range copies {
		s.node.replace(c.Item, supplied{c.Value, c.Bound, s})
	}
}

// Withdraw takes back the supply's copies of items.
func (s *Supply) Withdraw(items []coherency.Item) {
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	for _, id := range items {
		s.node.replace(id, supplied{bound: math.Inf(1), from: s})
	}
}
