package manifest

import (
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
	case !r.chained():
		return r.reachInTime(updates)
	case !updates.ChainedIn(r.Order):
		return Reach{0, len(r.Files)}
	}
	least, greatest := updates.Files[0].Min, updates.Files[len(updates.Files)-1].Max
	return Reach{
		sort.Search(len(r.Files), func(i int) bool { return r.Files[i].Max.Compare(least) >= 0 }),
		sort.Search(len(r.Files), func(i int) bool { return r.Files[i].Min.Compare(greatest) > 0 }),
	}
}

// reachInTime is ReachOf for windows. New rows leave those alone, unless they can replace or retract rows.
func (r Run) reachInTime(updates Run) (reach Reach) {
	for _, f := range updates.Files {
		if (f.Traits.Keyed || !f.Traits.NoDeletes) && f.Times != nil {
			reach = reach.With(Reach{sort.Search(len(r.Files), func(i int) bool {
				return r.Files[i].TimesOf(f.Times.Column).Greatest >= f.Times.Least
			}), len(r.Files)})
		}
	}
	return reach
}
