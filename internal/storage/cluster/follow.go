package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// followPause is the least time between two looks at the catalog that nobody waits for.
const followPause = 20 * time.Millisecond

// heard is what a member last heard from the catalog.
// It is immutable, and its own times are by the local, monotonic clock.
type heard struct {
	catalog.Status
	// The state has all that was committed before asOf. The latest look began at tried, and gave err.
	asOf, tried time.Time
	err         error
	// The catalog's clock showed remote at local.
	remote, local time.Time
}

func (h *heard) now() time.Time { return h.remote.Add(time.Since(h.local)) }

// sync returns once the state has all that was committed before a time.
// Those who wait together share a look, which goes on if they leave.
func (m *member) sync(ctx context.Context, since time.Time) error {
	for {
		looked := m.looked.Next()
		switch s := m.heard.Load(); {
		case !s.asOf.Before(since):
			return nil
		case !s.tried.Before(since):
			return s.err
		case m.looking.CompareAndSwap(false, true):
			go func() {
				m.moving.Lock()
				_ = m.follow() // it leaves any error in heard
				m.moving.Unlock()
				m.looking.Store(false)
				m.looked.Ring()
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
	err := m.sync(m.replica.Life, time.Now())
	_ = bell.Sleep(m.replica.Life, followPause) // the caller ends with the life
	return err
}

var errGap = errors.New("the catalog has moved on too far")

// follow moves the state up to the catalog's. It needs moving.
func (m *member) follow() error {
	next := *m.heard.Load()
	next.tried = time.Now()
	status, err := m.applyNews()
	if errors.Is(err, errGap) {
		if err = m.reload(m.replica.Life); err == nil {
			status, err = m.applyNews()
		}
	}
	if errors.Is(err, storage.ErrGoneBack) {
		m.halt(status)
	}
	if m.replica.Life.Err() != nil {
		err = storage.ErrClosed
	} else if err != nil && refusal.CodeOf(err) == refusal.Internal {
		err = refusal.Errorf(refusal.Unavailable, "this server cannot keep up with its cluster: %w", err)
	}
	if next.err = err; err == nil {
		next.Status, next.asOf = status, next.tried
	}
	if err == nil || errors.Is(err, storage.ErrGoneBack) {
		// The catalog read its clock some time during the look. Ours is moved only as far as that proves it wrong.
		earliest := status.Now
		if next.now().Before(earliest) || next.local.IsZero() {
			next.remote, next.local = earliest, time.Now()
		} else if latest := status.Now.Add(time.Since(next.tried)); next.now().After(latest) {
			next.remote, next.local = latest, time.Now()
		}
	}
	m.heard.Store(&next)
	return err
}

func (m *member) applyNews() (catalog.Status, error) {
	st := m.replica.State()
	status, changes, err := m.catalog.Follow(m.replica.Life, catalog.Follower{
		ID: m.id(), After: st.Head.Seq, Commits: st.Manifest.Commits, Check: m.checkHistory, Visit: m.applyFrame,
	})
	for i := 0; i < len(changes) && err == nil; i++ {
		err = m.applyChange(changes[i])
	}
	st = m.replica.State()
	if err == nil && (st.Head.Seq < status.Head || st.Manifest.Commits < status.Commits) {
		err = errGap
	}
	return status, err
}

// take calls apply on the uploads of a frame, if those come next after a head.
func (m *member) take(f catalog.Frame, head schema.Seq, apply func([]*wal.Upload) error) error {
	uploads, err := m.wal.Take(f.Content, f.Objects)
	switch {
	case err != nil:
		return fmt.Errorf("the frame that ends with upload %d: %w", f.Last, err)
	case uploads[0].Seq <= head:
		err = storage.ErrGoneBack
	case uploads[0].Seq > head+1:
		err = errGap
	default:
		err = apply(uploads)
	}
	if err != nil {
		return errors.Join(err, m.wal.Drop(uploads))
	}
	return nil
}

func (m *member) applyFrame(f catalog.Frame) error {
	apply := func(uploads []*wal.Upload) error { return m.replica.ApplyUploads(uploads, f.Cut) }
	if err := m.take(f, m.replica.State().Head.Seq, apply); err != nil {
		return err
	}
	m.stamp = f.Stamp()
	return nil
}

func (m *member) applyChange(told catalog.Change) error {
	st := m.replica.State()
	if told.Commits != st.Manifest.Commits+1 || told.Sorted > st.Head.Seq {
		return errGap
	}
	change := manifest.Change{Sorted: told.Sorted, Remove: told.Remove, Add: told.Add}
	if change.Sorted > 0 {
		cuts := st.UnsortedCuts()
		i := slices.IndexFunc(cuts, func(c storage.Cut) bool { return c.Seq == change.Sorted })
		if i < 0 {
			return fmt.Errorf("a sort has stopped at upload %d, where there is no cut", change.Sorted)
		}
		change.Tables = cuts[i].Tables
	}
	return m.replica.ApplyStep(change, m.release)
}

// release implements storage.Release.
func (m *member) release(oldest *manifest.Manifest, sorted []*wal.Upload) error {
	m.own.Lock()
	needs := &m.own.needs
	needs.Commits, needs.Sorted = max(needs.Commits, oldest.Commits), max(needs.Sorted, oldest.Sorted)
	m.own.Unlock()
	return m.wal.Drop(sorted)
}

// reload starts from the catalog's manifest: at first, and when what led there is gone since the member was expelled.
// The head does not move until it has all that it had.
func (m *member) reload(ctx context.Context) error {
	listed, _, err := m.catalog.Load(ctx)
	if err == nil {
		err = m.catalog.Confirm(ctx)
	}
	if err != nil {
		return err
	}
	st, err := m.replica.Load(listed)
	if err != nil {
		return err
	}
	var stamp catalog.Stamp
	by := catalog.Follower{ID: m.id(), After: listed.Sorted, Commits: listed.Commits}
	by.Visit = func(f catalog.Frame) error {
		return m.take(f, st.Head.Seq, func(uploads []*wal.Upload) (err error) {
			st, err = st.With(uploads, f.Cut)
			stamp = f.Stamp()
			return err
		})
	}
	status, _, err := m.catalog.Follow(ctx, by)
	if err == nil && st.Head.Seq < m.replica.State().Head.Seq {
		err = errGap
	}
	if err != nil {
		return errors.Join(err, m.wal.Drop(st.Unsorted))
	}
	m.stamp = cmp.Or(stamp, status.Stamp)
	m.replica.Reset(st, m.release)
	return nil
}
