package manifest

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Widens reports whether a fold makes the oldest of an authority's windows one, if it has so many.
func Widens(t *schema.Table, windows int) bool {
	const spared = 4
	return windows >= Widening(t)+spared
}

// MayWiden reports whether a window counts among those. Each expiry that cuts into a wide one has all of it rewritten,
// so with a retention it may be no wider than the time from one expiry to the next.
func MayWiden(t *schema.Table, f *tablefile.File) bool {
	width := float64(f.Times.Greatest) - float64(f.Times.Least)
	kept := t.LeastRetention()
	return kept == 0 || width*float64(Widening(t)) <= float64(ExpiryGrain(kept).Microseconds())
}

// Widening returns how many windows become one.
// One of samples pays for each series' id and first value, and in a large fleet has only a few samples of each.
func Widening(t *schema.Table) int {
	if t.Extends(schema.Samples) {
		return 32
	}
	return 8
}

// InOrder reports whether one of the run's files is in a table's present order.
func (r Run) InOrder(f *tablefile.File, t *schema.Table) bool {
	return f.Traits.Layout != tablefile.Unordered && slices.Equal(r.Order, t.SortOrder())
}

func (r Run) chained() bool {
	return len(r.Files) == 0 || r.Files[0].Traits.Layout == tablefile.Chained
}

// ChainedIn reports whether the run's files, one after another, are in an order.
func (r Run) ChainedIn(order schema.Order) bool { return r.chained() && slices.Equal(r.Order, order) }

// MayHaveDeletes is for one of the run's files.
func (r Run) MayHaveDeletes(f *tablefile.File) bool {
	return r.Stage != Authority && !f.Traits.NoDeletes
}

// FileSuits reports whether one of the run's files has the order, layout, text index and values that a table now wants.
func (r Run) FileSuits(f *tablefile.File, t *schema.Table) bool {
	if !r.InOrder(f, t) || f.LacksIndex(t) || f.LacksInitial(t) {
		return false
	}
	switch f.Traits.Layout {
	case tablefile.Chained:
		return !t.Windowed()
	case tablefile.Window, tablefile.Partial, tablefile.Wide:
		return t.Windowed() && f.Times.Column == t.Time
	default:
		return false
	}
}

// Suits reports whether all do.
func (r Run) Suits(t *schema.Table) bool {
	return !slices.ContainsFunc(r.Files, func(f tablefile.File) bool { return !r.FileSuits(&f, t) })
}

// Untidy reports whether a fold would improve the authority of a table with windows, even with no updates.
// It would leave alone the files that are unreadable.
func (r Run) Untidy(t *schema.Table, unreadable func(tablefile.File) bool) bool {
	narrow := 0
	for i := 0; t.Windowed() && i < len(r.Files); i++ {
		switch f := &r.Files[i]; {
		case !r.FileSuits(f, t) && !unreadable(*f):
			return true
		case f.Traits.Layout == tablefile.Window && !unreadable(*f) && MayWiden(t, f):
			narrow++
		}
	}
	return Widens(t, narrow)
}
