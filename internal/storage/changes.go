package storage

import (
	"context"
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// maxSaved bounds the log that a follower which is stuck can keep on disk.
const maxSaved = 4

// Changes are the uploads After one and up to the head of a snapshot.
type Changes struct {
	*Snapshot
	After schema.Seq
}

// Changes yields every upload after from, once and in order, until ctx ends or the store closes. Each value is valid
// until the next. End the loop before the store is closed.
//
// The caller holds up no upload: if it falls far behind, it gets changes whose rows are Missed.
func (s *Store) Changes(ctx context.Context, from schema.Seq) iter.Seq[Changes] {
	return func(yield func(Changes) bool) {
		r, f := s.replica, &follower{after: from}
		r.mu.Lock()
		r.mu.followers = append(r.mu.followers, f)
		r.mu.Unlock()
		defer r.unfollow(f)
		for more := true; more; {
			if _, err := s.HeadAfter(ctx, f.after); err != nil {
				return
			}
			c := r.nextChanges(f)
			more = c.Head().Seq <= c.After || yield(c)
			c.Release()
		}
	}
}

// follower is a loop over Changes. It is changed only under the lock.
type follower struct {
	after schema.Seq
	// saved has snapshots from before the sorts that overtook it.
	saved []*Snapshot
}

// saveForFollowers keeps the uploads that a sort is about to take from them. It needs the lock.
func (r *Replica) saveForFollowers(sorted schema.Seq) {
	for _, f := range r.mu.followers {
		if sorted > r.mu.state.Manifest.Sorted && f.after < sorted && len(f.saved) < maxSaved {
			f.saved = append(f.saved, r.snapshot())
		}
	}
}

func (r *Replica) nextChanges(f *follower) Changes {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(f.saved) == 0 {
		f.saved = append(f.saved, r.snapshot())
	}
	c := Changes{f.saved[0], f.after}
	f.saved, f.after = f.saved[1:], max(f.after, c.Head().Seq)
	return c
}

func (r *Replica) unfollow(f *follower) {
	r.mu.Lock()
	r.mu.followers = slices.DeleteFunc(r.mu.followers, func(other *follower) bool { return other == f })
	r.mu.Unlock()
	for _, v := range f.saved {
		v.Release()
	}
}

// Missed reports whether the rows of some of the uploads can no longer be read.
func (c Changes) Missed() bool { return c.After < c.state.Manifest.Sorted }

// Tables returns the size of the rows for each table that has any.
func (c Changes) Tables() map[schema.TableID]Size { return sizesIn(c.uploads()) }

func (c Changes) uploads() []*wal.Upload { return c.state.uploads(c.After, c.Head().Seq) }

func (c Changes) uploadsFor(t *schema.Table) []*wal.Upload {
	return c.state.uploadsFor(t, c.After, c.Head().Seq)
}

// Rows streams a table's rows and deletes in the order of their arrival.
func (c Changes) Rows(t *schema.Table) compact.Stream {
	return c.replica.readUploads(t, c.uploadsFor(t))
}
