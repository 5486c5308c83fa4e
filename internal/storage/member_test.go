package storage

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// These tests force orders of events that the tests of package db meet too seldom.

type testMember struct {
	*Store
	t     *testing.T
	table *schema.Table
}

func (m testMember) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func joinForTest(t *testing.T, c Cluster, o Options) testMember {
	o.Cluster, o.Paused = &c, true
	s, err := Open(t.Context(), t.TempDir(), o)
	m := testMember{Store: s, t: t}
	m.must(err)
	t.Cleanup(func() { m.must(s.Close()) })
	if s.Head().Seq == 0 {
		definition, err := statement.ParseTable("CREATE TABLE t (v TEXT)", 1, 1)
		m.must(err)
		_, err = s.Commit(t.Context(), Upload{Body: s.NewBody(), Definitions: []Definition{{New: definition}}})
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
	_, err := m.Commit(m.t.Context(), Upload{Body: body})
	m.must(err)
}

func TestClusterRaces(t *testing.T) {
	backends := clustertest.For(t)
	for name, test := range map[string]func(*testing.T, Cluster){
		"retried body": retriedBody, "two leaders": twoLeaders, "absent standby": absentStandby, "weak commits": weakCommits,
		"gone back": goneBack, "gone back and on": goneBackAndOn(1), "gone back and past": goneBackAndOn(2), "gone back unseen": goneBackUnseen,
	} {
		catalogURL, storeURL, err := backends.NewCluster(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		// The lease is so long that no chore comes between.
		t.Run(name, func(t *testing.T) { test(t, Cluster{Catalog: catalogURL, Store: storeURL, Lease: time.Hour}) })
	}
}

// A body shares an object with another, is refused, and comes again when that object is gone.
func retriedBody(t *testing.T, c Cluster) {
	m := joinForTest(t, c, Options{})
	small := m.body(10)
	m.member.commitGroup([]*request{
		{body: m.body(2 * defaultInlineBytes), decide: func(*group, *wal.Upload) (schema.Seq, error) { return 0, nil }},
		{body: small, decide: func(*group, *wal.Upload) (schema.Seq, error) { return 0, ErrOvertaken }},
	})
	m.must(errors.Join(m.Pipeline().Flush(t.Context(), manifest.Sorted), m.member.renew(), m.member.collector()()))
	m.upload(small)
	m.must(m.Pipeline().Flush(t.Context(), manifest.Sorted))
}

// A fold takes over a run's file, and stalls. Another leader rewrites that run meanwhile, and so frees the file.
func twoLeaders(t *testing.T, c Cluster) {
	ctx, late := t.Context(), joinForTest(t, c, Options{FileBytes: 4096})
	late.upload(late.body(5000))
	late.must(late.Pipeline().Flush(ctx, manifest.Sorted))
	other, runs := joinForTest(t, c, Options{Workers: NoWorkers}), late.current().manifest.Runs[late.table.ID]
	step := func(kind schedule.Kind, after chan struct{}) Progress {
		return Progress{Step: schedule.Step{Task: schedule.Task{Kind: kind, Table: late.table.ID}, Runs: runs}, after: after}
	}
	stall, folded := make(chan struct{}), make(chan error)
	go func() { folded <- late.runStep(ctx, step(schedule.Fold, stall)).err }()
	for queued := false; !queued; time.Sleep(time.Millisecond) {
		late.member.jobs.Lock()
		jobs := late.member.jobs.awaited
		outcomes, _ := late.member.catalog.Outcomes(ctx, jobs)
		queued = len(outcomes) == 1 && outcomes[0].Result != nil
		late.member.jobs.Unlock()
	}
	late.must(errors.Join(other.runStep(ctx, step(schedule.Merge, nil)).err, late.member.sync(ctx, time.Now())))
	close(stall)
	if err := <-folded; !errors.Is(err, cluster.ErrGivenUp) {
		t.Errorf("the late fold gave %v", err)
	}
}
