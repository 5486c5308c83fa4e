package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// scan sorts the files of one table in a snapshot by what must be done to read them.
type scan struct {
	table *schema.Table
	// Every row of the intact files is in the snapshot.
	intact []storage.LocalFile
	// thinned files, and unsorted ones, may hold rows that the expiries have removed.
	thinned  []storage.LocalFile
	expiries schema.Expiries
	// base holds files some of whose rows may be superseded, by the updates or as marked.
	base []storage.LocalFile
	// superseded has, by file name, the rows that do not survive the uploads up to markedThrough.
	superseded    map[string]bitset.Set
	markedThrough schema.Seq
	// updates holds the files of updateRuns.
	updates    []storage.LocalFile
	updateRuns []manifest.Run
	// unsorted files count only up to the upload through. With distinct, they have no key twice.
	unsorted []storage.LocalFile
	through  schema.Seq
	distinct bool
	// logged takes the place of those files if they cannot be written.
	logged *storage.LoggedRows
	// uncommitted has the rows of the client's own transaction, which come after all others.
	uncommitted []storage.LocalFile
	search      *search
}

func (s *scan) hasUnsorted() bool { return len(s.unsorted)+len(s.uncommitted) > 0 || s.logged != nil }

func (s *scan) addRuns(ctx context.Context, stored *storage.Snapshot, runs []manifest.Run) error {
	for _, run := range runs {
		fate := func(f tablefile.File) manifest.Fate { return run.Fate(f, s.expiries) }
		files, err := stored.Lend(ctx, slices.DeleteFunc(slices.Clone(run.Files), func(f tablefile.File) bool {
			return fate(f) == manifest.Expired
		}))
		switch {
		case err != nil:
			return err
		case !s.table.Keyed():
			for _, f := range files {
				if fate(f.File) == manifest.Spared {
					s.intact = append(s.intact, f)
				} else {
					s.thinned = append(s.thinned, f)
				}
			}
		case run.Stage == manifest.Authority:
			s.base = files
		default:
			s.updates, s.updateRuns = append(s.updates, files...), append(s.updateRuns, run)
		}
	}
	return nil
}

// untouched returns the authority files whose key ranges no update reaches, and the others.
func (s *scan) untouched(runs []manifest.Run) (untouched, touched []storage.LocalFile) {
	if s.hasUnsorted() ||
		slices.ContainsFunc(runs, func(r manifest.Run) bool { return !slices.Equal(r.Order, runs[0].Order) }) {
		return nil, s.base
	}
	for _, f := range s.base {
		if slices.ContainsFunc(s.updates, func(u storage.LocalFile) bool {
			return u.Min.Compare(f.Max) <= 0 && f.Min.Compare(u.Max) <= 0
		}) {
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
