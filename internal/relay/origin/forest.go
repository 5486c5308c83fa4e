package origin

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	// serverFanout is how many relays the server feeds with any one item, standbys aside.
	serverFanout = 4
	// maxLinkItems keeps the snapshot of a link small enough to be asked for and sent within wire.Patience.
	maxLinkItems = 5_000
)

// tolerances says how closely a relay holds each of its items. It is never modified.
type tolerances map[coherency.Item]float64

// A demand is what a relay wants of the trees.
type demand struct {
	wire.Peer
	fanout int
	items  tolerances
}

// A forest has each item's tree. Items with the same holders share one.
type forest map[coherency.Item]*coherency.Tree

// regrow returns the forest for new demands, which are in order of ID.
// Each tree is made from one that its items had, so that few relays are moved.
func (f forest) regrow(demands []demand) (forest, error) {
	holders := map[coherency.Item][]coherency.Node{}
	for _, d := range demands {
		for item, tolerance := range d.items {
			holders[item] = append(holders[item], coherency.Node{ID: d.ID, Tolerance: tolerance, Fanout: d.fanout})
		}
	}
	// Items that have a tree go first, so that a newcomer joins theirs.
	var known, newcomers []coherency.Item
	for _, item := range slices.Sorted(maps.Keys(holders)) {
		if f[item] != nil {
			known = append(known, item)
		} else {
			newcomers = append(newcomers, item)
		}
	}
	grown, groups := make(forest, len(holders)), map[string]*coherency.Tree{}
	var key []byte
	for _, item := range append(known, newcomers...) {
		key = key[:0]
		for _, n := range holders[item] {
			key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, uint64(n.ID)),
				math.Float64bits(n.Tolerance))
		}
		if groups[string(key)] == nil {
			tree, err := reshape(f[item], holders[item])
			if err != nil {
				return nil, err
			}
			groups[string(key)] = tree
		}
		grown[item] = groups[string(key)]
	}
	return grown, nil
}

// reshape returns a tree like old, which may be nil, of just these nodes.
func reshape(old *coherency.Tree, nodes []coherency.Node) (*coherency.Tree, error) {
	tree := coherency.NewTree(serverFanout)
	if old != nil {
		tree = old.Clone()
	}
	had := tree.Relays()
	for _, n := range had {
		if !slices.Contains(nodes, n) {
			tree.Remove(n.ID)
		}
	}
	for _, n := range nodes {
		if !slices.Contains(had, n) {
			if err := tree.Insert(n); err != nil {
				return nil, err
			}
		}
	}
	return tree, nil
}

// links returns where a relay is to get its items. Each link has one tolerance, which
// orders all links as it does each tree, so that no link's seq waits for its own.
func (f forest) links(d demand, peers map[coherency.NodeID]wire.Peer) []wire.Link {
	type route struct {
		parent, standby coherency.NodeID
		hasStandby      bool
		tolerance       float64
	}
	var links []wire.Link
	routes, filling := map[*coherency.Tree]route{}, map[route]int{}
	for _, item := range slices.Sorted(maps.Keys(d.items)) {
		tree := f[item]
		r, ok := routes[tree]
		if !ok {
			r.tolerance = d.items[item]
			r.parent, _ = tree.Parent(d.ID)
			r.standby, r.hasStandby = tree.Standby(d.ID)
			routes[tree] = r
		}
		i, ok := filling[r]
		if !ok || len(links[i].Items) == maxLinkItems {
			link := wire.Link{Parent: peers[r.parent], Tolerance: r.tolerance}
			if r.hasStandby {
				link.Standby = new(peers[r.standby])
			}
			filling[r], links = len(links), append(links, link)
		}
		links[filling[r]].Items = append(links[filling[r]].Items, item)
	}
	return links
}
