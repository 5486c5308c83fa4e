package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
)

func administer(t *testing.T, c Backend, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), c.Catalog)
	must(t, err)
	for _, sql := range statements {
		_, err = conn.Exec(t.Context(), sql)
		must(t, err)
	}
	must(t, conn.Close(t.Context()))
}

func (m testMember) send(batch int64) (storage.Receipt, error) {
	if _, _, err := m.Reach(m.t.Context(), time.Now(), 0); err != nil {
		return storage.Receipt{}, err
	}
	return m.Commit(m.t.Context(), storage.Upload{
		Body: m.body(1), Delivery: recency.Delivery{Source: "m", Stream: "s", Batch: batch},
	})
}

// loseStandby has every commit wait for a standby that is not there, and cancels those waits,
// as a timeout or an admin does.
func loseStandby(t *testing.T, c Backend) (regain func()) {
	conn, err := pgx.Connect(t.Context(), c.Catalog)
	must(t, err)
	administer(t, c, "ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
	ctx, stop := context.WithCancel(t.Context())
	var cancelling sync.WaitGroup
	cancelling.Go(func() {
		for bell.Sleep(ctx, 5*time.Millisecond) == nil {
			// it fails at the end
			_, _ = conn.Exec(ctx, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
		}
		_ = conn.Close(ctx)
	})
	return sync.OnceFunc(func() {
		administer(t, c, "ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
		stop()
		cancelling.Wait()
	})
}

func absentStandby(t *testing.T, c Backend) {
	first, second := joinForTest(t, c, storage.Options{}), joinForTest(t, c, storage.Options{})
	regain := loseStandby(t, c)
	defer regain()
	// The setting takes a moment to reach all of PostgreSQL's processes.
	var batch int64
	for err := error(nil); err == nil; {
		if batch++; batch == 1000 {
			t.Fatal("commits were acknowledged, though they had not reached the standby")
		}
		_, err = first.send(batch)
	}
	for _, m := range []testMember{first, second} {
		receipt, err := m.send(batch)
		if refusal.CodeOf(err) != refusal.Unavailable || m.Head().Sources.Position("m", "s").Batch == batch {
			t.Errorf("a retry gave %+v, %v", receipt, err)
		}
	}
	regain()
	receipt, err := second.send(batch)
	if err != nil || !receipt.Duplicate {
		t.Errorf("with no standby to wait for, a retry gave %+v, %v", receipt, err)
	}
}

func weakCommits(t *testing.T, c Backend) {
	for _, level := range []string{"off", "local", "remote_write"} {
		weak := c
		weak.Catalog += "&synchronous_commit=" + level
		_, err := weak.Open(t.Context(), t.TempDir(), storage.Options{})
		if err == nil || !strings.Contains(err.Error(), "synchronous_commit = "+level) {
			t.Errorf("%s gave %v", level, err)
		}
	}
}

// goBack leaves the catalog as a standby would have it that lacks the uploads after one.
func goBack(t *testing.T, c Backend, to schema.Seq) {
	administer(t, c, fmt.Sprintf("DELETE FROM frames WHERE last_seq > %d", to))
}

func (m testMember) wantHalted() {
	m.t.Helper()
	_, sent := m.Commit(m.t.Context(), storage.Upload{Body: m.body(1)})
	_, _, reached := m.Reach(m.t.Context(), time.Now(), 0)
	for _, err := range []error{sent, reached, m.Health()} {
		if !errors.Is(err, storage.ErrGoneBack) {
			m.t.Errorf("got %v, want the cluster halted", err)
		}
	}
}

func goneBack(t *testing.T, c Backend) {
	m := joinForTest(t, c, storage.Options{})
	m.upload(m.body(1))
	goBack(t, c, 1)
	m.wantHalted()
	joinForTest(t, c, storage.Options{}).wantHalted()

	var taken bytes.Buffer
	m.must(m.Backup(t.Context(), &taken))
	contents, err := backup.Verify(&taken)
	if err != nil || contents.Seq != 2 {
		t.Errorf("its backup ends at upload %d: %v", contents.Seq, err)
	}
}

// Another server gives out the lost seq again, in a group of some uploads, before the first has looked.
func goneBackAndOn(uploads int) func(*testing.T, Backend) {
	return func(t *testing.T, c Backend) {
		m := joinForTest(t, c, storage.Options{})
		other := joinForTest(t, c, storage.Options{})
		other.log.moving.Lock()
		m.upload(m.body(1))
		m.log.moving.Lock()
		goBack(t, c, 1)
		var requests []*storage.Request
		for range uploads {
			requests = append(requests, other.group(storage.Upload{Body: other.body(2)})...)
		}
		err := other.log.tryCommit(other.log.id(), 1<<62, requests)
		other.log.moving.Unlock()
		m.log.moving.Unlock()
		m.must(err)
		m.wantHalted()
		other.wantHalted()
	}
}

func goneBackUnseen(t *testing.T, c Backend) {
	t.Run("before", func(t *testing.T) {
		m := joinForTest(t, c, storage.Options{})
		m.upload(m.body(1))
	})
	goBack(t, c, 1)
	joinForTest(t, c, storage.Options{}).wantHalted()
}
