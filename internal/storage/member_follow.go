package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

const (
	// followPause is the least time between two looks at the catalog that nobody waits for.
	followPause = 20 * time.Millisecond
	// A query that may be stale waits this long for the catalog.
	stalePatience = time.Second
)

// standing is what a member last heard from the catalog. It is immutable, and its own times are by the local, monotonic clock.
type standing struct {
	cluster.Status
	// The state has all that was committed before asOf. The latest look began at tried, and gave err.
	asOf, tried time.Time
	err         error
	// The catalog's clock showed remote at local.
	remote, local time.Time
}

func (s *standing) now() time.Time { return s.remote.Add(time.Since(s.local)) }

// Reach makes sure that the next Snapshot lacks no upload that was acknowledged more than staleness before a request was asked.
// It returns that time by the store's clock, and how far before it the Snapshot may end. Outside a cluster those are the present, and 0.
func (s *Store) Reach(ctx context.Context, asked time.Time, staleness time.Duration) (now time.Time, lag time.Duration, err error) {
	m := s.member
	if m == nil {
		return s.Now(), 0, nil
	}
	if before := m.standing.Load(); asked.Sub(before.asOf) >= max(0, staleness-stalePatience) {
		err = m.sync(ctx, asked)
	} else if before.err == nil && time.Since(asked) < stalePatience {
		patient, cancel := context.WithDeadline(ctx, asked.Add(stalePatience))
		_ = m.sync(patient, asked) // what there is will do
		cancel()
	}
	if now, lag = s.Now(), max(0, asked.Sub(m.standing.Load().asOf)); s.options.Now == nil {
		now = now.Add(-time.Since(asked))
	}
	if lag <= staleness {
		err = nil
	}
	return now, lag, err
}

// OutOfTouch reports whether the store has not heard from its cluster for so long that it may well lack uploads.
func (s *Store) OutOfTouch() bool {
	return s.member != nil && time.Since(s.member.standing.Load().asOf) > max(2*time.Second, s.member.beat())
}

// sync returns once the state has all that was committed before a time. Those who wait together share a look, which goes on if they leave.
func (m *member) sync(ctx context.Context, since time.Time) error {
	for {
		looked := m.looked.next()
		switch s := m.standing.Load(); {
		case !s.asOf.Before(since):
			return nil
		case !s.tried.Before(since):
			return s.err
		case m.looking.CompareAndSwap(false, true):
			go func() {
				m.moving.Lock()
				_ = m.follow() // the standing has any error
				m.moving.Unlock()
				m.looking.Store(false)
				m.looked.ring()
			}()
		}
		select {
		case <-looked:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (m *member) keepUp() error {
	err := m.sync(m.life, time.Now())
	_ = await(m.life, nil, followPause) // the caller ends with the life
	return err
}

var errGap = errors.New("the catalog has moved on too far")

// follow moves the state up to the catalog's. It needs moving.
func (m *member) follow() error {
	next := *m.standing.Load()
	next.tried = time.Now()
	status, err := m.applyNews()
	if errors.Is(err, errGap) {
		if err = m.reload(m.life); err == nil {
			status, err = m.applyNews()
		}
	}
	if errors.Is(err, ErrGoneBack) {
		m.halt(status)
	}
	if m.life.Err() != nil {
		err = errClosed
	} else if err != nil && refusal.CodeOf(err) == refusal.Internal {
		err = refusal.Errorf(refusal.Unavailable, "this server cannot keep up with its cluster: %w", err)
	}
	if next.err = err; err == nil {
		next.Status, next.asOf = status, next.tried
	}
	if err == nil || errors.Is(err, ErrGoneBack) {
		// The catalog read its clock some time during the look. Ours is moved only as far as that proves it wrong.
		if earliest := status.Now; next.now().Before(earliest) || next.local.IsZero() {
			next.remote, next.local = earliest, time.Now()
		} else if latest := status.Now.Add(time.Since(next.tried)); next.now().After(latest) {
			next.remote, next.local = latest, time.Now()
		}
	}
	m.standing.Store(&next)
	return err
}

func (m *member) applyNews() (cluster.Status, error) {
	st := m.current()
	status, changes, err := m.catalog.Follow(m.life, cluster.Follower{
		ID: m.id(), After: st.head.Seq, Commits: st.manifest.Commits, Check: m.checkHistory, Visit: m.applyFrame,
	})
	for i := 0; i < len(changes) && err == nil; i++ {
		err = m.applyChange(changes[i])
	}
	if st = m.current(); err == nil && (st.head.Seq < status.Head || st.manifest.Commits < status.Commits) {
		err = errGap
	}
	return status, err
}

func (m *member) applyFrame(f cluster.Frame) error {
	uploads, err := m.log.Take(f.Content, f.Objects)
	if err != nil {
		return fmt.Errorf("the frame that ends with upload %d: %w", f.Last, err)
	}
	head := m.Head()
	sources, tables, err := head.after(uploads)
	if uploads[0].Seq <= head.Seq {
		err = ErrGoneBack
	} else if uploads[0].Seq > head.Seq+1 {
		err = errGap
	}
	if err != nil {
		return errors.Join(err, m.log.Drop(uploads))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.publish(uploads, sources, tables, f.Cut)
	m.stamp = f.Stamp()
	return nil
}

func (m *member) applyChange(told cluster.Change) error {
	st := m.current()
	if told.Commits != st.manifest.Commits+1 || told.Sorted > st.head.Seq {
		return errGap
	}
	change := manifest.Change{Sorted: told.Sorted, Remove: told.Remove, Add: told.Add}
	if change.Sorted > 0 {
		cuts := st.unsortedCuts()
		i := slices.IndexFunc(cuts, func(c Cut) bool { return c.Seq == change.Sorted })
		if i < 0 {
			return fmt.Errorf("a sort has stopped at upload %d, where there is no cut", change.Sorted)
		}
		change.Tables = cuts[i].Tables
	}
	manifest, freed, err := st.manifest.Apply(change)
	if err == nil {
		sorted := st.uploads(0, manifest.Sorted)
		m.setManifest(manifest, freed, func() error { return m.release(manifest, sorted) })
	}
	return err
}

// release notes that no snapshot is older than a manifest, and drops the uploads that were sorted by then.
func (m *member) release(manifest *manifest.Manifest, sorted []*wal.Upload) error {
	m.own.Lock()
	m.own.hold.Commits, m.own.hold.Sorted = max(m.own.hold.Commits, manifest.Commits), max(m.own.hold.Sorted, manifest.Sorted)
	m.own.Unlock()
	return m.log.Drop(sorted)
}

// reload starts from the catalog's manifest: at first, and when what led there is gone since the member was expelled.
// The head does not move until it has all that it had.
func (m *member) reload(ctx context.Context) error {
	manifest, _, err := m.catalog.Load(ctx)
	if err == nil {
		err = m.catalog.Confirm(ctx)
	}
	if err != nil {
		return err
	}
	old, sources := m.current(), recency.NewRegistry()
	if old != nil {
		sources = old.head.Sources.Emptied()
	}
	st, err := m.restoreSorted(manifest, sources)
	if err != nil {
		return err
	}
	var stamp cluster.Stamp
	take := func(f cluster.Frame) error {
		uploads, err := m.log.Take(f.Content, f.Objects)
		if err != nil {
			return err
		} else if uploads[0].Seq != st.head.Seq+1 {
			return errors.Join(errGap, m.log.Drop(uploads))
		}
		sources, tables, err := st.head.after(uploads)
		st, stamp = st.withUploads(uploads, sources, tables, f.Cut), f.Stamp()
		return err
	}
	status, _, err := m.catalog.Follow(ctx, cluster.Follower{ID: m.id(), After: manifest.Sorted, Commits: manifest.Commits, Visit: take})
	if err == nil && old != nil && st.head.Seq < old.head.Seq {
		err = errGap
	}
	if err != nil {
		return errors.Join(err, m.log.Drop(st.unsorted))
	}
	m.stamp = cmp.Or(stamp, status.Stamp)
	m.collect(func(g *garbage) {
		m.mu.state = st
		for _, t := range st.head.Tables.All() {
			m.mu.changed[t.ID] = st.head.Seq
		}
		m.announce()
		g.retire(func() error {
			if old == nil {
				return m.release(manifest, nil)
			}
			return errors.Join(m.worker.Files.Remove(lacking(old.manifest, manifest)...), old.cache.remove(m.worker.Scratch), m.release(manifest, old.unsorted))
		})
	})
	return nil
}

// lacking returns the files of one manifest that a later one does not have.
func lacking(old, next *manifest.Manifest) []tablefile.File {
	return manifest.Change{Remove: []manifest.Run{{Files: next.Files()}}, Add: []manifest.Run{{Files: old.Files()}}}.Written()
}
