package manifest

import (
	"slices"
	"sort"
)

// Reach is the files of an authority, From one and up To another, whose ranges some updates overlap.
type Reach struct{ From, To int }

// With returns the least reach that covers both.
func (r Reach) With(other Reach) Reach {
	switch {
	case other.From == other.To:
		return r
	case r.From == r.To:
		return other
	}
	return Reach{min(r.From, other.From), max(r.To, other.To)}
}

// ReachOf returns which of an authority's files lie between the least and the greatest key of a later run.
func (r Run) ReachOf(updates Run) Reach {
	switch {
	case len(updates.Files) == 0:
		return Reach{}
	case !slices.Equal(r.Order, updates.Order):
		return Reach{0, len(r.Files)}
	}
	least, greatest := updates.Files[0].Min, updates.Files[len(updates.Files)-1].Max
	return Reach{
		sort.Search(len(r.Files), func(i int) bool { return r.Files[i].Max.Compare(least) >= 0 }),
		sort.Search(len(r.Files), func(i int) bool { return r.Files[i].Min.Compare(greatest) > 0 }),
	}
}
