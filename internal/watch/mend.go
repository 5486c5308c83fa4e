package watch

import (
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// maxMendRows is how many rows may be gone through while all watches wait. For more, a summary is loaded anew.
const maxMendRows = 2_000_000

var errSpoiled = errors.New("rows of its groups were deleted or replaced, and it is being read again")

// mend reads the groups again that have lost rows to some uploads, once for each table.
// It lets go of the lock meanwhile, but not of the turn.
func (ss *summaries) mend(changes storage.Changes) {
	spoiled, where := map[*tap][]*summary{}, map[*summary]schema.Predicate{}
	for _, s := range ss.due {
		p, is := s.Spoiled()
		if s.following && is {
			spoiled[s.uses[0].tap], where[s] = append(spoiled[s.uses[0].tap], s), p
		}
	}
	for _, all := range spoiled {
		selected := selection(all, func(s *summary) schema.Predicate { return where[s] })
		selected.Most = maxMendRows
		ss.mu.Unlock()
		done := ss.follower.beginRead()
		b, rows, err := selected.Read(ss.life, changes.Snapshot)
		done()
		ss.mu.Lock()
		if errors.Is(err, series.ErrTooMany) {
			err = errSpoiled
		}
		for _, s := range all {
			if err != nil {
				s.end(err, changes.Head().Seq)
			} else if s.following {
				s.Mend(b, slices.Clone(rows))
			}
		}
	}
}
