package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
)

// scan sorts the files of one table in a snapshot by what must be done to read them.
type scan struct {
	table *schema.Table
	// Every row of the settled files is in the snapshot.
	settled []store.LocalFile
	// thinned files, and unsorted ones, may hold rows that the expiries have removed.
	thinned  []store.LocalFile
	expiries schema.Expiries
	// base holds files some of whose rows may be superseded, by the updates or as marked.
	base []store.LocalFile
	// superseded has, by file name, the rows that do not survive the uploads up to markedThrough.
	superseded    map[string]bitset.Set
	markedThrough schema.Seq
	// updates holds the files of updateRuns.
	updates    []store.LocalFile
	updateRuns []catalog.Run
	// unsorted files count only up to the upload through. With distinct, they have no key twice.
	unsorted []store.LocalFile
	through  schema.Seq
	distinct bool
	// logged takes the place of those files if they cannot be written.
	logged *store.LoggedRows
	// uncommitted has the rows of the client's own transaction, which come after all others.
	uncommitted []store.LocalFile
	search      *search
}

func (s *scan) hasUnsorted() bool { return len(s.unsorted)+len(s.uncommitted) > 0 || s.logged != nil }

func (s *scan) addRuns(ctx context.Context, view *store.View, runs []catalog.Run) error {
	for _, run := range runs {
		fate := func(f tablefile.File) catalog.Fate { return run.Fate(f, s.expiries) }
		files, err := view.Lend(ctx, slices.DeleteFunc(slices.Clone(run.Files), func(f tablefile.File) bool { return fate(f) == catalog.Expired }))
		switch {
		case err != nil:
			return err
		case !s.table.Keyed():
			for _, f := range files {
				if fate(f.File) == catalog.Spared {
					s.settled = append(s.settled, f)
				} else {
					s.thinned = append(s.thinned, f)
				}
			}
		case run.Stage == catalog.Authority:
			s.base = files
		default:
			s.updates, s.updateRuns = append(s.updates, files...), append(s.updateRuns, run)
		}
	}
	return nil
}

// untouched returns the authority files whose key ranges no update reaches, and the others.
func (s *scan) untouched(runs []catalog.Run) (untouched, touched []store.LocalFile) {
	if s.hasUnsorted() || slices.ContainsFunc(runs, func(r catalog.Run) bool { return !slices.Equal(r.Order, runs[0].Order) }) {
		return nil, s.base
	}
	for _, f := range s.base {
		if slices.ContainsFunc(s.updates, func(u store.LocalFile) bool { return u.Min.Compare(f.Max) <= 0 && f.Min.Compare(u.Max) <= 0 }) {
			touched = append(touched, f)
		} else {
			untouched = append(untouched, f)
		}
	}
	return untouched, touched
}

// useMarks moves the oldest update runs to the base, as far as the marks know their files.
func (s *scan) useMarks(marks *superseded) {
	s.superseded, s.markedThrough = map[string]bitset.Set{}, marks.through
	for len(s.updateRuns) > 0 && marks.cover(s.updateRuns[0]) {
		n := len(s.updateRuns[0].Files)
		s.base, s.updates, s.updateRuns = append(s.base, s.updates[:n]...), s.updates[n:], s.updateRuns[1:]
	}
	// Those that stay updates must keep their deletes, which hide rows in the runs before them that have no marks.
	for _, f := range s.base {
		s.superseded[f.Name] = marks.files[f.Name]
	}
}
