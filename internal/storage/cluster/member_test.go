package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// These tests force orders of events that the tests of package db meet too seldom.

type testMember struct {
	*storage.Store
	log    *tappedLog
	runner *stallingRunner
	t      *testing.T
	table  *schema.Table
}

func (m testMember) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tappedLog gives a group to tap instead of committing it, while that is set.
type tappedLog struct {
	*log
	tap func([]*storage.Request)
}

func (l *tappedLog) Append(requests []*storage.Request) (time.Duration, error) {
	if l.tap == nil {
		return l.log.Append(requests)
	}
	l.tap(requests)
	return 0, nil
}

// group returns the requests for some uploads, uncommitted.
func (m testMember) group(uploads ...storage.Upload) (requests []*storage.Request) {
	m.log.tap = func(taken []*storage.Request) { requests = append(requests, taken...) }
	defer func() { m.log.tap = nil }()
	for _, u := range uploads {
		_, err := m.Commit(m.t.Context(), u)
		m.must(err)
	}
	return requests
}

// stallingRunner calls stall, if that is set, between a step's jobs and its commit.
// It then takes itself for the leader.
type stallingRunner struct {
	*runner
	stall func()
}

func (r *stallingRunner) TakeLead(ctx context.Context) error {
	if r.stall != nil {
		return nil
	}
	return r.runner.TakeLead(ctx)
}

func (r *stallingRunner) Run(
	ctx context.Context, v *storage.Snapshot, w compact.Worker, jobs []*storage.Job,
) (func(), error) {
	end, err := r.runner.Run(ctx, v, w, jobs)
	if r.stall != nil {
		r.stall()
	}
	return end, err
}

func joinForTest(t *testing.T, c Backend, o storage.Options) testMember {
	o.Paused = true
	l, r, err := c.parts(t.Context(), t.TempDir(), o)
	must(t, err)
	m := testMember{log: &tappedLog{log: l}, runner: &stallingRunner{runner: r}, t: t}
	s, err := storage.Open(t.Context(), l.replica, m.log, m.runner)
	must(t, err)
	m.Store = s
	l.start()
	r.start(s)
	t.Cleanup(func() { m.must(s.Close()) })
	if s.Head().Seq == 0 {
		definition, err := statement.ParseTable("CREATE TABLE t (v TEXT)", 1, 1)
		m.must(err)
		_, err = s.Commit(t.Context(), storage.Upload{
			Body: s.NewBody(), Definitions: []storage.Definition{{New: definition}},
		})
		m.must(err)
	}
	m.table = s.Head().Tables.ByName("t")
	return m
}

func (m testMember) body(size int) *wal.Body {
	body, rows := m.NewBody(), schema.NewBatch(m.table)
	rows.Append([]schema.Value{schema.TextValue(strings.Repeat("x", size))}, false)
	m.must(body.Add(m.table.ID, rows))
	return body
}

func (m testMember) upload(body *wal.Body) {
	_, err := m.Commit(m.t.Context(), storage.Upload{Body: body})
	m.must(err)
}

func TestCluster(t *testing.T) {
	backends := clustertest.For(t)
	for name, test := range map[string]func(*testing.T, Backend){
		"a scrub mends or names an object": scrubMendsOrNamesAnObject,
		"a loss is accepted":               lossIsAccepted,
		"retried body":                     retriedBody, "two leaders": twoLeaders, "absent standby": absentStandby,
		"weak commits": weakCommits,
		"parts":        partsMustBelongTogether(backends), "publications": publications,
		"gone back": goneBack, "gone back and on": goneBackAndOn(1), "gone back and past": goneBackAndOn(2),
		"gone back unseen": goneBackUnseen,
	} {
		catalogURL, storeURL, err := backends.NewCluster(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		// The lease is so long that no chore comes between.
		t.Run(name, func(t *testing.T) { test(t, Backend{Catalog: catalogURL, Store: storeURL, Lease: time.Hour}) })
	}
}

// A body shares an object with another, is refused, and comes again when that object is gone.
func retriedBody(t *testing.T, c Backend) {
	m := joinForTest(t, c, storage.Options{})
	small := m.body(10)
	group := m.group(
		storage.Upload{Body: m.body(2 * defaultInlineBytes)}, storage.Upload{Body: small, Needs: []schema.TableID{99}},
	)
	_, err := m.log.Append(group)
	if err != nil || group[0].Err != nil || !errors.Is(group[1].Err, storage.ErrDropped) {
		t.Fatalf("the group gave %v, and its requests %v and %v", err, group[0].Err, group[1].Err)
	}
	m.must(errors.Join(m.Pipeline().Flush(t.Context(), manifest.Sorted), m.log.renew(), m.log.collector()()))
	m.upload(small)
	m.must(m.Pipeline().Flush(t.Context(), manifest.Sorted))
}

// A fold takes over a run's file, and stalls. Another leader rewrites that run meanwhile, and so frees the file.
func twoLeaders(t *testing.T, c Backend) {
	ctx, late := t.Context(), joinForTest(t, c, storage.Options{FileBytes: 4096})
	late.upload(late.body(5000))
	late.must(late.Pipeline().Flush(ctx, manifest.Sorted))
	other := joinForTest(t, c, storage.Options{Workers: storage.NoWorkers})
	runs := late.log.replica.State().Manifest.Runs[late.table.ID]
	step := func(m testMember, kind schedule.Kind) error {
		next := []schedule.Step{{Task: schedule.Task{Kind: kind, Table: late.table.ID}, Runs: runs}}
		return m.Pipeline().Advance(ctx, func(schedule.State) (steps []schedule.Step) {
			steps, next = next, nil
			return steps
		})
	}
	var merged error
	other.runner.stall = func() {}
	late.runner.stall = func() { merged = errors.Join(step(other, schedule.Merge), late.log.sync(ctx, time.Now())) }
	err := step(late, schedule.Fold)
	if merged != nil || !errors.Is(err, storage.ErrGivenUp) {
		t.Errorf("the merge gave %v, and the late fold %v", merged, err)
	}
}

func partsMustBelongTogether(backends *clustertest.Backends) func(*testing.T, Backend) {
	return func(t *testing.T, ours Backend) {
		joinForTest(t, ours, storage.Options{})
		catalogURL, storeURL, err := backends.NewCluster(t.Context())
		must(t, err)
		for want, b := range map[string]Backend{
			"belongs to another catalog": {Catalog: catalogURL, Store: ours.Store},
			"has another store":          {Catalog: ours.Catalog, Store: storeURL},
		} {
			if _, err := b.Open(t.Context(), t.TempDir(), storage.Options{}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

// A lasting publication keeps its files through a fold. A passing one goes when it is withdrawn.
func publications(t *testing.T, c Backend) {
	ctx, m := t.Context(), joinForTest(t, c, storage.Options{})
	fold := func() {
		m.upload(m.body(1))
		m.must(m.Pipeline().Flush(ctx, manifest.Authority))
	}
	fold()
	v := m.Snapshot()
	publisher, p, err := v.Publication(v.Head(), m.Now(), []*schema.Table{m.table})
	m.must(err)
	sources := schema.NewTable("sources", schema.Column{Name: "source", Type: schema.Text})
	m.must(publisher.Publish(ctx, p, sources, func(yield func(*schema.Batch, error) bool) {
		b := schema.NewBatch(sources)
		b.Append([]schema.Value{schema.TextValue("m")}, false)
		yield(b, nil)
	}, 0))
	namespace, withdraw, err := publisher.PublishBriefly(ctx, p)
	m.must(err)
	v.Release()

	conn, err := pgx.Connect(ctx, c.Catalog)
	m.must(err)
	defer func() { m.must(conn.Close(ctx)) }()
	want := func(want ...string) {
		t.Helper()
		m.must(errors.Join(m.log.renew(), m.log.collector()()))
		rows, _ := conn.Query(ctx, "SELECT table_namespace || '.' || table_name FROM iceberg_tables ORDER BY 1")
		got, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("it has published %q, %v; want %q", got, err, want)
		}
	}
	want("hitherto.sources", "public.t", namespace+".t")
	withdraw()
	fold()
	want("hitherto.sources", "public.t")
	content, err := m.log.bucket.Get(ctx, catalog.TableObject(p.Tables[0].Files[0]))
	m.must(err)
	m.must(content.Close())
}
