package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
)

const (
	// To find orphans the whole store is listed, once in so many leases, and so many objects at a time.
	sweepLeases  = 20
	sweepObjects = 10_000
)

// collector returns the leader's chore of removing what nobody needs.
func (m *member) collector() func() error {
	var swept time.Time
	return func() error {
		if !m.leads() {
			return nil
		}
		// After an outage of the catalog, all leases have run out.
		if m.steady(m.self.Patience) {
			expelled, err := m.catalog.Expel(m.replica.Life)
			if err != nil {
				return err
			}
			for _, name := range expelled {
				swept = time.Time{} // it has most likely left orphans
				m.replica.Options.Log.Warn("a process has fallen silent, and is expelled", "name", name)
			}
		}
		err := m.removeReleased(m.replica.Life)
		if err == nil && time.Since(swept) > sweepLeases*m.self.Lease {
			swept, err = time.Now(), m.sweep()
		}
		return err
	}
}

func (m *member) removeReleased(ctx context.Context) error {
	released, err := m.catalog.Release(ctx)
	if err != nil || len(released) == 0 {
		return err
	}
	return m.bucket.Remove(ctx, released...)
}

// Wipe waits for every member, each of which removes its own copies before it says that it needs them no more.
func (l *log) Wipe(ctx context.Context) error {
	listed := l.replica.State().Manifest
	for {
		behind, err := l.catalog.Needing(ctx, listed.Commits)
		if err != nil {
			return err
		} else if len(behind) == 0 {
			break
		}
		if err := bell.Sleep(ctx, 5*followPause); err != nil {
			return fmt.Errorf("the old files are still in use on %s: %w", strings.Join(behind, ", "), err)
		}
	}
	if err := l.catalog.EndGraces(ctx); err != nil {
		return err
	}
	if err := l.removeReleased(ctx); err != nil {
		return err
	}
	return l.sweep()
}

// sweep removes the objects that were never committed, or whose removal failed.
func (m *member) sweep() error {
	var listed []string
	removeOrphans := func() error {
		orphans, err := m.catalog.Orphans(m.replica.Life, listed)
		listed = listed[:0]
		if err != nil || len(orphans) == 0 {
			return err
		}
		m.replica.Options.Log.Info("removing orphaned objects", "count", len(orphans))
		return m.bucket.Remove(m.replica.Life, orphans...)
	}
	for _, prefix := range catalog.Prefixes {
		for name, err := range m.bucket.List(m.replica.Life, prefix) {
			listed = append(listed, name)
			if err == nil && len(listed) == sweepObjects {
				err = removeOrphans()
			}
			if err != nil {
				return err
			}
		}
	}
	return removeOrphans()
}
