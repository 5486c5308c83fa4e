package cluster

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// withFile returns the one file of the table.
func (m testMember) withFile() tablefile.File {
	m.upload(m.body(10))
	m.must(m.Pipeline().Flush(m.t.Context(), manifest.Sorted))
	return m.log.replica.State().Manifest.Runs[m.table.ID][0].Files[0]
}

// spoil flips a bit of a file's object.
func (m testMember) spoil(f tablefile.File) {
	content, err := m.log.bucket.Get(m.t.Context(), catalog.TableObject(f))
	m.must(err)
	data, err := io.ReadAll(content)
	m.must(err)
	m.must(content.Close())
	data[len(data)/2] ^= 1
	m.must(m.log.bucket.Put(m.t.Context(), catalog.TableObject(f), bytes.NewReader(data), f.Bytes))
}

func wantProblems(t *testing.T, c Backend, want int) {
	t.Helper()
	checked, err := c.Check(t.Context())
	if err != nil || len(checked.Problems) != want {
		t.Fatalf("a check gave %v, %v", checked.Problems, err)
	}
}

func scrubMendsOrNamesAnObject(t *testing.T, c Backend) {
	var f tablefile.File
	var archive bytes.Buffer
	t.Run("with a copy", func(t *testing.T) {
		m := joinForTest(t, c, storage.Options{})
		f = m.withFile()
		m.must(m.Backup(t.Context(), &archive))
		m.spoil(f)
		wantProblems(t, c, 1)
		m.Scrub(f)
		wantProblems(t, c, 0)
		m.spoil(f)
	})
	leader := joinForTest(t, c, storage.Options{ScrubEvery: 50 * time.Millisecond})
	must(t, leader.runner.TakeLead(t.Context()))
	for began := time.Now(); leader.Damage() == nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("the scrub has found nothing")
		}
	}
	if got := fmt.Sprint(leader.Damage()); !strings.Contains(got, "it held rows of table t from upload 2") {
		t.Errorf("the damage is %s", got)
	}

	err := c.Repair(t.Context(), storage.Remedies{AcceptLoss: true, Say: t.Logf})
	if !strings.Contains(fmt.Sprint(err), "stop every server and worker first") {
		t.Errorf("beside a server, to accept the loss gave %v", err)
	}
	must(t, c.Repair(t.Context(), storage.Remedies{Spares: backup.SparesIn(&archive), Say: t.Logf}))
	wantProblems(t, c, 0)
	if leader.Scrub(f); leader.Damage() != nil {
		t.Errorf("after the repair, the damage is %v", leader.Damage())
	}
}

func lossIsAccepted(t *testing.T, c Backend) {
	t.Run("harm", func(t *testing.T) {
		m := joinForTest(t, c, storage.Options{})
		f := m.withFile()
		m.spoil(f)
		m.must(m.log.replica.Worker.Files.Remove(f))
		// Only the worker reads it, and tells the leader.
		leader := joinForTest(t, c, storage.Options{Workers: storage.NoWorkers})
		err := leader.Pipeline().Flush(t.Context(), manifest.Authority)
		if !strings.Contains(fmt.Sprint(err), f.Name) || len(leader.Damage()) != 1 {
			t.Errorf("a fold gave %v, and the damage is %v", err, leader.Damage())
		}
	})
	must(t, c.Repair(t.Context(), storage.Remedies{AcceptLoss: true, Say: t.Logf}))
	wantProblems(t, c, 0)
	if gaps := joinForTest(t, c, storage.Options{}).Head().Sources.Rejected(); gaps != 1 {
		t.Errorf("there are %d gaps", gaps)
	}
}
