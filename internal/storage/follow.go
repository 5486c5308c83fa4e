package storage

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// maxSavedViews bounds the log that a follower which is stuck can keep on disk.
const maxSavedViews = 4

// Follower reads each upload once, in order. It holds up no upload: if it falls far behind, it misses some.
type Follower struct {
	store *Store
	// These are guarded by the store's lock. saved has views from before the sorts that overtook it.
	after schema.Seq
	saved []*View
}

// Follow returns a follower that starts after the head, and that head. Close it before the store.
func (s *Store) Follow() (*Follower, Cut) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &Follower{store: s, after: s.mu.state.head.Seq}
	s.mu.followers = append(s.mu.followers, f)
	return f, s.mu.state.head
}

// saveForFollowers keeps the uploads that a sort is about to take from them. It needs the lock.
func (s *Store) saveForFollowers(sorted schema.Seq) {
	for _, f := range s.mu.followers {
		if sorted > s.mu.state.manifest.Sorted && f.after < sorted && len(f.saved) < maxSavedViews {
			f.saved = append(f.saved, s.view())
		}
	}
}

// Changes are some consecutive uploads. Release them.
type Changes struct {
	*View
	After schema.Seq
}

// Next waits for the uploads after those that it last returned.
func (f *Follower) Next(ctx context.Context) (Changes, error) {
	for s := f.store; ; {
		s.mu.Lock()
		var v *View
		if len(f.saved) > 0 {
			v, f.saved = f.saved[0], f.saved[1:]
		} else if s.mu.state.head.Seq > f.after {
			v = s.view()
		}
		after := f.after
		if v != nil {
			f.after = max(after, v.Head().Seq)
		}
		s.mu.Unlock()

		switch {
		case v == nil:
			if _, err := s.HeadAfter(ctx, after); err != nil {
				return Changes{}, err
			}
		case v.Head().Seq > after:
			return Changes{v, after}, nil
		default:
			v.Release()
		}
	}
}

// Close stops following.
func (f *Follower) Close() {
	s := f.store
	s.mu.Lock()
	s.mu.followers = slices.DeleteFunc(s.mu.followers, func(other *Follower) bool { return other == f })
	saved := f.saved
	s.mu.Unlock()
	for _, v := range saved {
		v.Release()
	}
}

// Missed reports whether the rows of some of the uploads can no longer be read.
func (c Changes) Missed() bool { return c.After < c.state.manifest.Sorted }

// Tables returns the size of the rows for each table that has any.
func (c Changes) Tables() map[schema.TableID]Size { return sizesIn(c.uploads()) }

// Expired returns the tables that have lost old rows.
func (c Changes) Expired() []schema.TableID { return expiredIn(c.uploads()) }

func (c Changes) uploads() []*wal.Upload { return c.state.uploads(c.After, c.Head().Seq) }

// Rows streams a table's rows and deletes in the order of their arrival.
func (c Changes) Rows(t *schema.Table) compact.Stream {
	return c.store.readUploads(t, c.uploads())
}
