package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// A query that may be stale waits this long for the catalog.
const stalePatience = time.Second

func (l *log) Reach(ctx context.Context, asked time.Time, staleness time.Duration) (time.Time, time.Duration, error) {
	var err error
	if before := l.heard.Load(); asked.Sub(before.asOf) >= max(0, staleness-stalePatience) {
		err = l.sync(ctx, asked)
	} else if before.err == nil && time.Since(asked) < stalePatience {
		patient, cancel := context.WithDeadline(ctx, asked.Add(stalePatience))
		_ = l.sync(patient, asked) // what there is will do
		cancel()
	}
	now, lag := l.replica.Now(), max(0, asked.Sub(l.heard.Load().asOf))
	if l.replica.Options.Now == nil {
		now = now.Add(-time.Since(asked))
	}
	if lag <= staleness {
		err = nil
	}
	return now, lag, err
}

func (l *log) OutOfTouch() bool {
	return time.Since(l.heard.Load().asOf) > max(2*time.Second, l.beat())
}

func (l *log) Changed(t *schema.Table) schema.Seq { return l.replica.Changed(t) }

func (l *log) Health() error {
	if l.goneBack() {
		return storage.ErrGoneBack
	}
	return l.replica.Dir.Check()
}

func (l *log) AskToWait(ctx context.Context, tables []*schema.Table) (open func()) {
	l.setGates(ctx, tables, true)
	return func() { l.setGates(l.replica.Life, tables, false) }
}

func (l *log) setGates(ctx context.Context, tables []*schema.Table, shut bool) {
	l.gating.Lock()
	defer l.gating.Unlock()
	for _, t := range tables {
		if l.gates = slices.DeleteFunc(l.gates, func(id schema.TableID) bool { return id == t.ID }); shut {
			l.gates = append(l.gates, t.ID)
		}
	}
	_ = l.catalog.SetGates(ctx, l.id(), l.gates) // it is told again at each beat
}

// retellGates makes up for a change of them that failed, or that came late.
func (l *log) retellGates() error {
	l.setGates(l.replica.Life, nil, false)
	return nil
}

func (l *log) WaitIfAsked(ctx context.Context, tables []*schema.Table) (err error) {
	shut := func(t *schema.Table) bool { return slices.Contains(l.heard.Load().Gates, t.ID) }
	for err == nil && slices.ContainsFunc(tables, shut) {
		if err = bell.Sleep(ctx, followPause); err == nil {
			err = l.sync(ctx, time.Now())
		}
	}
	return err
}

func (l *log) Meters() []storage.Meter {
	h, cache := l.heard.Load(), l.cache.Counts()
	gauge := func(name string, value float64, help string) storage.Meter {
		return storage.Meter{Name: "cluster_" + name, Help: help, Value: value}
	}
	total := func(name string, value int64, help string) storage.Meter {
		return storage.Meter{Name: "cluster_" + name + "_total", Help: help, Counter: true, Value: float64(value)}
	}
	return []storage.Meter{
		gauge("silence_seconds", time.Since(h.asOf).Seconds(), "How long ago this server last heard from the catalog."),
		gauge("workers", float64(h.Slots), "How many steps the whole cluster can do at once."),
		gauge("cache_bytes", float64(cache.Bytes), "The size of this server's copies of files."),
		total("commits", l.commits.Load(), "Groups of uploads that it has committed."),
		total("lost_commits", l.lost.Load(), "Those that it had to try again, since another server's came first."),
		total("stored_objects", cache.Stored, "Objects that it has sent to the store."),
		total("stored_bytes", cache.StoredBytes, "Their size."),
		total("fetched_bytes", cache.FetchedBytes, "The size of those that it has fetched."),
	}
}
