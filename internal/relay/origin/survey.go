package origin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// surveyedTrees and surveyedItems limit what a survey lists.
const surveyedTrees, surveyedItems = 24, 3

// Survey shows people how the relays are arranged.
type Survey struct {
	Relays []SurveyedRelay `json:"relays"`
	// Trees are those of the TreeCount that carry the most items.
	Trees     []SurveyedTree `json:"trees"`
	TreeCount int            `json:"tree_count"`
}

// SurveyedRelay is a registered relay. Problems say which of its holds come to nothing.
type SurveyedRelay struct {
	URL      string   `json:"url"`
	Problems []string `json:"problems,omitempty"`
}

// SurveyedTree is the way of some items from the server. Items names the first of the ItemCount.
type SurveyedTree struct {
	Items     []string `json:"items"`
	ItemCount int      `json:"item_count"`
	Fed       []Branch `json:"fed"`
}

// Branch is a relay in a tree, and those that it feeds.
type Branch struct {
	URL       string   `json:"url"`
	Tolerance float64  `json:"tolerance"`
	Fed       []Branch `json:"fed,omitempty"`
}

// Survey describes the relays as they are now.
func (o *Origin) Survey() Survey {
	k := o.directory.market()
	items := map[*coherency.Tree][]coherency.Item{}
	for _, item := range slices.Sorted(maps.Keys(k.trees)) {
		items[k.trees[item]] = append(items[k.trees[item]], item)
	}
	largest := slices.SortedFunc(maps.Values(items), func(a, b []coherency.Item) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a[0], b[0]))
	})
	s := Survey{Relays: o.directory.survey(), Trees: []SurveyedTree{}, TreeCount: len(largest)}
	for _, carried := range largest[:min(len(largest), surveyedTrees)] {
		tree := SurveyedTree{ItemCount: len(carried), Fed: k.branches(k.trees[carried[0]])}
		for _, item := range carried[:min(len(carried), surveyedItems)] {
			tree.Items = append(tree.Items, o.hub.Name(item))
		}
		slices.Sort(tree.Items)
		s.Trees = append(s.Trees, tree)
	}
	return s
}

// branches returns those that the server feeds.
func (k *market) branches(tree *coherency.Tree) []Branch {
	fed := map[coherency.NodeID][]Branch{}
	// Backwards, each relay comes before its parent.
	for _, n := range slices.Backward(tree.Relays()) {
		parent, _ := tree.Parent(n.ID)
		fed[parent] = slices.Insert(fed[parent], 0, Branch{k.relays[n.ID].URL, n.Tolerance, fed[n.ID]})
	}
	return fed[coherency.Server]
}

func (d *directory) survey() []SurveyedRelay {
	d.mu.Lock()
	defer d.mu.Unlock()
	relays := []SurveyedRelay{}
	for _, id := range slices.Sorted(maps.Keys(d.members)) {
		relays = append(relays, SurveyedRelay{d.members[id].URL, d.members[id].problems()})
	}
	return relays
}
